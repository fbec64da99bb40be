"""The one predicate that says who may read a memory, and the rule for changing one."""

from typing import Protocol

from kapacitor_server.access.roles import is_admin
from kapacitor_server.access.sessions import MY_GROUPS
from kapacitor_server.context import Caller
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Forbidden, NotFound

FOR_ONE_TEAMMATE = "(m.audience = 'group' AND m.group_id IS NULL AND m.recipient_id IS NOT NULL)"
"""A handoff to a teammate is stored as if for a group with no id, which release 0.1.0 shows only to its author."""

HANDED_TO_ME = f"({FOR_ONE_TEAMMATE} AND m.recipient_id = :member)"

MEMORY_VISIBLE = f"""(m.tenant_id = :tenant AND (
    m.author_id = :member
    OR (NOT m.archived AND m.audience = 'org')
    OR (NOT m.archived AND m.audience = 'group' AND m.group_id IN ({MY_GROUPS}))
    OR (NOT m.archived AND {HANDED_TO_ME})
))"""
"""True for the rows of `memories m` that the transaction's member may read."""


class Authored(Protocol):
    @property
    def author_id(self) -> int: ...

    @property
    def audience(self) -> str: ...


def no_such_memory() -> NotFound:
    """The same for a memory that is missing and one that the caller may not see."""
    return NotFound("No memory with that id is visible to you. Check the id.")


def is_author(tx: Tx, memory: Authored) -> bool:
    """Only the author changes a memory, or reads what it said before."""
    return memory.author_id == tx.member_id


def may_moderate(caller: Caller, audience: str) -> bool:
    """An admin may archive a memory that the whole organisation sees, and do nothing else to it."""
    return is_admin(caller) and audience == "org"


def require_may_change(caller: Caller, memory: Authored, only_archives: bool) -> None:
    if memory.author_id == caller.member_id:
        return
    if only_archives and may_moderate(caller, memory.audience):
        return
    raise Forbidden(
        "Only the memory's author can do this. You can add a correction of your own, "
        "and an admin can archive a memory that the whole organisation sees."
    )
