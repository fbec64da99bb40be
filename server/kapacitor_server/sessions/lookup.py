"""The ways to get a `Session` by its id. An id that a caller gives always passes the access predicate."""

from kapacitor.contract.uploads import id_key, is_id
from kapacitor_server.access.sessions import VISIBLE, Change, no_such_session, require_may_change
from kapacitor_server.context import Caller
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid, NotFound
from kapacitor_server.sessions.model import SESSION_COLUMNS, WITH_OWNER, Session
from kapacitor_server.sessions.store import lock_relatives

MIN_PREFIX = 8

# Whole ids come first, so that the limit cannot cut them off.
_MATCHING_ID = f"""
    SELECT {SESSION_COLUMNS} FROM {WITH_OWNER}
    WHERE {VISIBLE} AND (s.public_key BETWEEN :key AND :last OR (s.owner_id = :member AND s.agent_key BETWEEN :key AND :last))
    ORDER BY s.public_key = :key OR (s.owner_id = :member AND s.agent_key = :key) DESC LIMIT 3"""
_OWN = f"""
    SELECT {SESSION_COLUMNS} FROM {WITH_OWNER}
    WHERE s.tenant_id = :tenant AND s.owner_id = :member AND s.agent_key = :key"""
_WITH_INTERNAL_ID = f"SELECT {SESSION_COLUMNS} FROM {WITH_OWNER} WHERE s.tenant_id = :tenant AND s.id = :id"
_LOCKED_WITH_TEXTS = f"""
    SELECT {SESSION_COLUMNS} FROM {WITH_OWNER} JOIN session_texts t ON t.tenant_id = s.tenant_id AND t.session_id = s.id
    WHERE s.tenant_id = :tenant AND s.id = :id FOR NO KEY UPDATE OF s, t"""


async def readable_session(tx: Tx, session_id: str) -> Session:
    return await _find(tx, session_id, prefer_own=False)


async def changeable_session(tx: Tx, caller: Caller, session_id: str, change: Change = "manage") -> Session:
    """The session, locked until the transaction ends."""
    found = await _find(tx, session_id, prefer_own=True)
    await lock_session(tx, found.owner_id, found.agent_key)
    await lock_relatives(tx, found.owner_id)
    session = await readable_session(tx, found.public_id)  # it may have changed while we waited for the lock
    if session.id != found.id:
        raise no_such_session()
    require_may_change(session, caller, change)
    return session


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


async def _find(tx: Tx, session_id: str, *, prefer_own: bool) -> Session:
    """When two members upload one id, it is one session's public id and the other's own. `prefer_own` decides."""
    key = id_key(session_id)
    if not is_id(key):
        raise no_such_session()
    last_key_with_prefix = key + "~" if len(key) >= MIN_PREFIX else key
    found = await tx.all(Session, _MATCHING_ID, key=key, last=last_key_with_prefix)
    by_public_id = [session for session in found if id_key(session.public_id) == key]
    by_own_id = [session for session in found if session.owner_id == tx.member_id and session.agent_key == key]
    if whole_matches := by_own_id + by_public_id if prefer_own else by_public_id + by_own_id:
        return whole_matches[0]
    if len(found) > 1:
        raise Invalid("Several sessions start with that id. Give more of it.", code="ambiguous_id")
    if found:
        return found[0]
    if len(key) < MIN_PREFIX:
        raise NotFound(f"No session has that id. A prefix needs at least {MIN_PREFIX} characters.")
    raise no_such_session()
