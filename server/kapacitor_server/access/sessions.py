"""The one predicate that says who may read a session, and the rules for changing one."""

from typing import Literal, Protocol

from kapacitor_server.access.roles import is_admin
from kapacitor_server.context import Caller
from kapacitor_server.problems import Forbidden, NotFound

MY_GROUPS = "SELECT group_id FROM group_members WHERE tenant_id = :tenant AND member_id = :member"

# With EXISTS, the planner may look up one session's shares, or hash all the member's. IN allows only the second.
SHARED_WITH_ME = f"""EXISTS (
    SELECT FROM shares mine WHERE mine.tenant_id = :tenant AND mine.session_id = s.id
    AND (mine.member_id = :member OR mine.group_id IN ({MY_GROUPS})))"""

VISIBLE = f"""(s.tenant_id = :tenant AND (
    s.owner_id = :member
    OR (NOT s.hidden AND s.visibility = 'org')
    OR (NOT s.hidden AND s.visibility = 'shared' AND {SHARED_WITH_ME})
))"""
"""True for the rows of `sessions s` that the transaction's member may read."""

Change = Literal["manage", "hide", "erase"]


class Owned(Protocol):
    """What the rules need to know of a session that has passed `VISIBLE`."""

    @property
    def owner_id(self) -> int: ...

    @property
    def owner(self) -> str: ...


def no_such_session() -> NotFound:
    """The same for a session that is missing and one that the caller may not see."""
    return NotFound("No session with that id is visible to you. Check the id, or ask its owner to share it.")


def is_owner(session: Owned, member_id: int | None) -> bool:
    return session.owner_id == member_id


def may_change(visible_session: Owned, caller: Caller, change: Change) -> bool:
    """Only its owner manages a session. An admin who can see it may also hide or erase it."""
    if is_owner(visible_session, caller.member_id):
        return True
    return is_admin(caller) and change in ("hide", "erase")


def require_may_change(visible_session: Owned, caller: Caller, change: Change) -> None:
    if not may_change(visible_session, caller, change):
        raise Forbidden(f"Only the session's owner, {visible_session.owner}, can do this.")


def require_owner(session: Owned, caller: Caller) -> None:
    """For what only the owner reads: earlier generations, and whom the session is shared with."""
    if not is_owner(session, caller.member_id):
        raise Forbidden(f"Only the session's owner, {session.owner}, can see this.")
