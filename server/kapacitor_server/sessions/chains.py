"""The chain of a session: what it continues or forked from, and what continues it."""

from datetime import datetime

from msgspec import Struct

from kapacitor_server.access.sessions import VISIBLE
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.model import SESSION_COLUMNS, WITH_OWNER, Session

# Each step passes the access predicate, so an invisible session neither shows nor joins two others.
# A fork starts at the same time as its parent, so those with a predecessor are ordered after those without.
_CHAIN = f"""
    WITH RECURSIVE chain AS (
        SELECT id, predecessor_id FROM sessions WHERE tenant_id = :tenant AND id = :session
        UNION
        SELECT s.id, s.predecessor_id FROM chain c
        JOIN sessions s ON s.id = c.predecessor_id OR s.predecessor_id = c.id
        WHERE {VISIBLE})
    SELECT {SESSION_COLUMNS} FROM {WITH_OWNER} JOIN chain c ON s.tenant_id = :tenant AND s.id = c.id
    ORDER BY s.started_at, EXISTS (SELECT FROM chain p WHERE p.id = s.predecessor_id), s.id"""


class ChainedSession(Struct):
    session_id: str
    title: str
    started_at: datetime
    previous_session_id: str | None


async def chain_of(tx: Tx, session: Session) -> list[Session]:
    """Oldest first, the session itself included."""
    return await tx.all(Session, _CHAIN, session=session.id)


async def chained_sessions(tx: Tx, session: Session) -> list[ChainedSession]:
    """Empty for a session that stands alone."""
    chain = await chain_of(tx, session)
    if len(chain) == 1:
        return []
    public_ids: dict[int | None, str] = {link.id: link.public_id for link in chain}
    return [
        ChainedSession(link.public_id, link.title, link.started_at, public_ids.get(link.predecessor_id))
        for link in chain
    ]
