"""The ways to get a `Session` by its id. An id that a caller gives always passes the access predicate.

An id names the same session whether it is read or changed. When two members uploaded one id, it names the caller's
own, and `USERNAME:ID` names that member's.
"""

from typing import NamedTuple

from kapacitor.contract.uploads import id_key, is_id
from kapacitor_server.access.sessions import VISIBLE, Change, is_owner, no_such_session, require_may_change
from kapacitor_server.context import Caller
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid, NotFound
from kapacitor_server.sessions.model import SESSION_COLUMNS, WITH_OWNER, Session
from kapacitor_server.sessions.store import lock_relatives
from kapacitor_server.sessions.upload_rules import rules_for

MIN_PREFIX = 8

# Whole ids come first, so that the limit cannot cut them off.
_MATCHING_ID = f"""
    SELECT {SESSION_COLUMNS} FROM {WITH_OWNER}
    WHERE {VISIBLE} AND (:owner = '' OR o.username = :owner)
    AND (s.public_key BETWEEN :key AND :last OR (s.owner_id = :member AND s.agent_key BETWEEN :key AND :last))
    ORDER BY s.public_key = :key OR (s.owner_id = :member AND s.agent_key = :key) DESC LIMIT 3"""
_VISIBLE_WITH_INTERNAL_ID = f"SELECT {SESSION_COLUMNS} FROM {WITH_OWNER} WHERE {VISIBLE} AND s.id = :id"
_VISIBLE_WITH_PUBLIC_KEY = f"SELECT {SESSION_COLUMNS} FROM {WITH_OWNER} WHERE {VISIBLE} AND s.public_key = :key"
_OWN = f"""
    SELECT {SESSION_COLUMNS} FROM {WITH_OWNER}
    WHERE s.tenant_id = :tenant AND s.owner_id = :member AND s.agent_key = :key"""
_WITH_INTERNAL_ID = f"SELECT {SESSION_COLUMNS} FROM {WITH_OWNER} WHERE s.tenant_id = :tenant AND s.id = :id"
_LOCKED_WITH_TEXTS = f"""
    SELECT {SESSION_COLUMNS} FROM {WITH_OWNER} JOIN session_texts t ON t.tenant_id = s.tenant_id AND t.session_id = s.id
    WHERE s.tenant_id = :tenant AND s.id = :id FOR NO KEY UPDATE OF s, t"""


class Address(NamedTuple):
    """What a caller gave for a session: `ID` or `USERNAME:ID`."""

    owner: str
    """Empty if none was named."""
    key: str

    @classmethod
    def parse(cls, session_id: str) -> "Address":
        owner, _, bare_id = session_id.rpartition(":")
        return cls(owner.strip().lower(), id_key(bare_id))

    def in_full(self, public_id: str) -> str:
        """An id that leads this caller to the same session again."""
        return f"{self.owner}:{public_id}" if self.owner else public_id


async def readable_session(tx: Tx, session_id: str) -> Session:
    owner, key = Address.parse(session_id)
    if not is_id(key) or not owner.isprintable():
        raise no_such_session()
    last_key_with_prefix = key + "~" if len(key) >= MIN_PREFIX else key
    found = await tx.all(Session, _MATCHING_ID, owner=owner, key=key, last=last_key_with_prefix)
    by_own_id = [session for session in found if is_owner(session, tx.member_id) and session.agent_key == key]
    by_public_id = [session for session in found if id_key(session.public_id) == key]
    if whole_matches := by_own_id + by_public_id:
        return whole_matches[0]
    if len(found) > 1:
        raise Invalid("Several sessions start with that id. Give more of it.", code="ambiguous_id")
    if found:
        return found[0]
    if len(key) < MIN_PREFIX:
        raise NotFound(f"No session has that id. A prefix needs at least {MIN_PREFIX} characters.")
    raise no_such_session()


async def changeable_session(tx: Tx, caller: Caller, session_id: str, change: Change = "manage") -> Session:
    """The session, locked until the transaction ends."""
    found = await readable_session(tx, session_id)
    require_may_change(found, caller, change)
    await lock_session(tx, found.owner_id, found.agent_key)
    await lock_relatives(tx, found.owner_id)
    session = await tx.first(Session, _VISIBLE_WITH_INTERNAL_ID, id=found.id)  # it may have changed while we waited
    if session is None:
        raise no_such_session()
    if not is_owner(session, caller.member_id) and not Address.parse(session_id).owner:
        await _refuse_if_own_was_deleted(tx, session)
    return session


async def _refuse_if_own_was_deleted(tx: Tx, teammates: Session) -> None:
    """An admin who repeats the deletion of their own session must not reach a teammate's with the same id."""
    if "deleted" in await rules_for(tx, id_key(teammates.public_id)):
        raise NotFound(
            f"Your session with that id is deleted. For {teammates.owner}'s, give {teammates.owner}:{teammates.public_id}"
        )


async def namesake_of(tx: Tx, session: Session) -> Session | None:
    """A teammate's visible session whose id the caller's own session has too."""
    if not is_owner(session, tx.member_id) or id_key(session.public_id) == session.agent_key:
        return None
    return await tx.first(Session, _VISIBLE_WITH_PUBLIC_KEY, key=session.agent_key)


async def own_session(tx: Tx, agent_key: str) -> Session | None:
    return await tx.first(Session, _OWN, key=agent_key)


async def reloaded(tx: Tx, session: Session) -> Session:
    """The same session, with what this transaction has changed since it was read."""
    return await tx.only(Session, _WITH_INTERNAL_ID, id=session.id)


async def lock_row(tx: Tx, internal_id: int) -> Session | None:
    """For upkeep, on an id that came from the database and not from a caller. None if it was deleted meanwhile."""
    return await tx.first(Session, _LOCKED_WITH_TEXTS, id=internal_id)


async def lock_session(tx: Tx, owner_id: int | None, agent_key: str) -> None:
    """Orders all writes to one session id, whether or not it has a row yet."""
    await tx.lock(f"session {owner_id} {agent_key}")
