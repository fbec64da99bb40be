"""The versions that are kept of a session's rewritten files."""

from datetime import datetime

from msgspec import Struct

from kapacitor_server.access.sessions import require_owner
from kapacitor_server.context import Context
from kapacitor_server.sessions.lookup import readable_session
from kapacitor_server.sessions.streams import stored_streams


class Generation(Struct):
    agent_id: str | None
    generation: int
    current: bool
    total_events: int
    stored_at: datetime


async def list_generations(ctx: Context, session_id: str) -> list[Generation]:
    async with ctx.read() as tx:
        session = await readable_session(tx, session_id)
        require_owner(session, ctx.caller)
        streams = await stored_streams(tx, session)
    return [
        Generation(stream.agent_id or None, stream.generation, stream.live, stream.event_count, stream.stored_at)
        for stream in streams
    ]
