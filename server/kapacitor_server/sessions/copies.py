"""Where else a session's text is: a fork starts with a copy of its parent's, and keeps it whatever becomes of that."""

from msgspec import Struct

from kapacitor_server.access.sessions import VISIBLE, is_owner
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.lookup import readable_session
from kapacitor_server.sessions.model import SESSION_COLUMNS, WITH_OWNER, Session
from kapacitor_server.sessions.upload_rules import rules_for

_PARENT = f"SELECT {SESSION_COLUMNS} FROM {WITH_OWNER} WHERE {VISIBLE} AND s.id = :predecessor_id"
# A fork that names no parent is linked to the oldest session with its first message, but may be of any earlier one.
# As in a chain, each step passes the access predicate.
_FORKS = f"""
    WITH RECURSIVE forks AS (
        SELECT s.id FROM sessions s WHERE {VISIBLE} AND s.owner_id = :owner_id AND s.copied_events > 0
        AND (s.predecessor_id = :session OR (s.origin = :origin AND s.parent_key IS NULL))
        UNION
        SELECT s.id FROM forks f JOIN sessions s ON s.predecessor_id = f.id WHERE {VISIBLE} AND s.copied_events > 0)
    SELECT {SESSION_COLUMNS} FROM {WITH_OWNER} JOIN forks f ON s.tenant_id = :tenant AND s.id = f.id
    WHERE s.id <> :session AND s.id IS DISTINCT FROM :predecessor_id ORDER BY s.ended_at, s.id"""


class Related(Struct):
    session_id: str
    title: str
    visibility: str


class Copies(Struct):
    is_fork: bool
    """Whether it repeats another session's text. Only its owner is told so of a parent that they cannot see."""
    parent: Related | None
    forks: list[Related]
    """Those that the caller can see, forks of forks included."""


def _related(session: Session) -> Related:
    return Related(session.public_id, session.title, session.shown_visibility)


async def copies_of(tx: Tx, session: Session) -> Copies:
    forks = await tx.all(
        Session,
        _FORKS,
        session=session.id,
        owner_id=session.owner_id,
        origin=session.origin,
        predecessor_id=session.predecessor_id,
    )
    related_forks = [_related(fork) for fork in forks]
    parent = await tx.first(Session, _PARENT, predecessor_id=session.predecessor_id)
    if parent and session.copied_events:
        return Copies(True, _related(parent), related_forks)
    is_fork = is_owner(session, tx.member_id) and await _has_absent_parent(tx, session, parent)
    return Copies(is_fork, None, related_forks)


async def _has_absent_parent(tx: Tx, session: Session, predecessor: Session | None) -> bool:
    """Its parent was never uploaded, or was deleted. Deleting a session leaves a rule under its first message."""
    if not predecessor and (session.parent_key or session.copied_events):
        return True
    return bool(session.origin and await rules_for(tx, session.origin))


async def session_copies(ctx: Context, session_id: str) -> Copies:
    async with ctx.read() as tx:
        return await copies_of(tx, await readable_session(tx, session_id))
