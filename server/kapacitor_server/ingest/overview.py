"""What a member has uploaded, and which of their records were not understood."""

from datetime import datetime

from msgspec import Struct

from kapacitor_server.access.sessions import VISIBLE
from kapacitor_server.context import Context, MeaningStage
from kapacitor_server.search.meaning.availability import is_meaning_expected, meaning_stage, why_no_meaning
from kapacitor_server.search.meaning.embeddings import pending_events
from kapacitor_server.sessions.selection import Selection

_SESSION_COUNTS = f"""
    SELECT count(*) FILTER (WHERE s.owner_id = :member), count(*), max(s.ended_at) FILTER (WHERE s.owner_id = :member)
    FROM sessions s WHERE {VISIBLE}"""
_OWN_SET_ASIDE = """
    SELECT s.provider, r.reason, r.record_type, count(*) FROM sessions s
    JOIN sources so ON so.tenant_id = s.tenant_id AND so.session_id = s.id AND so.state = 'live'
    JOIN stray_records r ON r.tenant_id = so.tenant_id AND r.source_id = so.id
    WHERE s.tenant_id = :tenant AND s.owner_id = :member
    GROUP BY s.provider, r.reason, r.record_type ORDER BY count DESC LIMIT 20"""


class SetAside(Struct):
    provider: str
    reason: str
    record_type: str
    count: int


class Overview(Struct):
    own_sessions: int
    visible_sessions: int
    last_activity: datetime | None
    set_aside: list[SetAside]
    semantic: bool
    """Search by meaning works, or its model is on its way."""
    embeddings_pending: int
    meaning: MeaningStage
    why_no_meaning: str | None


async def overview(ctx: Context) -> Overview:
    services = ctx.services
    async with ctx.read() as tx:
        own, visible, last_activity = await tx.one(_SESSION_COUNTS)
        set_aside = await tx.all(SetAside, _OWN_SET_ASIDE)
        pending = await pending_events(tx, services, Selection())
    return Overview(
        own,
        visible,
        last_activity,
        set_aside,
        semantic=is_meaning_expected(services),
        embeddings_pending=pending,
        meaning=meaning_stage(services),
        why_no_meaning=why_no_meaning(services) or None,
    )
