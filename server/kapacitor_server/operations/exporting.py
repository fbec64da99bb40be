"""A member's own sessions and memories, uncut and with their earlier versions, a page at a time."""

from datetime import datetime
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from kapacitor_server.access.memories import MEMORY_VISIBLE
from kapacitor_server.access.sessions import VISIBLE, readable_session, require_owner
from kapacitor_server.arguments import Arguments, Name, WholeNumber, between
from kapacitor_server.context import Context
from kapacitor_server.memory.recalling import Memory, memories_with_ids, versions_of
from kapacitor_server.sessions.streams import stored_streams
from kapacitor_server.sessions.summary import SUMMARY_TEXT
from kapacitor_server.transcripts.model import Event

_PAGE = 50
_EVENTS_PER_PAGE = 1000
_BYTES_PER_PAGE = 4_000_000

_SESSIONS = f"""
    SELECT s.id, s.public_id, s.title, s.provider, s.repo, s.branch, t.cwd, s.started_at, s.ended_at, s.visibility, s.hidden,
           {SUMMARY_TEXT}, t.plan
    FROM sessions s JOIN session_texts t ON t.tenant_id = s.tenant_id AND t.session_id = s.id
    WHERE {VISIBLE} AND s.owner_id = :member AND s.public_id > :after ORDER BY s.public_id LIMIT {_PAGE}"""
_EVENTS = f"""
    SELECT {", ".join(Event.__struct_fields__)} FROM (
        SELECT *, sum(octet_length(text)) OVER (ORDER BY index) AS bytes_so_far FROM events
        WHERE tenant_id = :tenant AND stream_id = :stream AND index >= :offset AND index < :offset::bigint + {_EVENTS_PER_PAGE}) e
    WHERE bytes_so_far <= {_BYTES_PER_PAGE} OR index = :offset ORDER BY index"""


class PageArguments(Arguments):
    after: Name = Field("", description="The id of the last page's last item. An empty page is the end.")


class EventsArguments(Arguments):
    session_id: Name
    stream: Annotated[int, between(0, 2**62)]
    offset: WholeNumber = 0


class ExportedStream(Struct):
    stream: int
    agent_id: str | None
    agent_type: str | None
    description: str | None
    generation: int
    current: bool
    total_events: int


class ExportedSession(Struct):
    session_id: str
    title: str
    provider: str
    repo: str | None
    branch: str | None
    cwd: str | None
    started_at: datetime
    ended_at: datetime
    visibility: str
    hidden: bool
    summary_text: str
    plan: str | None
    streams: list[ExportedStream] = []


async def own_sessions(ctx: Context, arguments: PageArguments) -> list[ExportedSession]:
    sessions = []
    async with ctx.read() as tx:
        for row in await tx.rows(_SESSIONS, after=arguments.after):
            sessions.append(session := ExportedSession(*row[1:]))
            session.streams = [
                ExportedStream(
                    stream["id"],
                    stream["agent_id"] or None,
                    *(stream[name] for name in ("agent_type", "description", "generation", "live", "event_count")),
                )
                for stream in await stored_streams(tx, row)
            ]
    return sessions


async def own_events(ctx: Context, arguments: EventsArguments) -> list[dict[str, object]]:
    async with ctx.read() as tx:
        session = await readable_session(tx, arguments.session_id)
        require_owner(session, ctx.caller)
        if arguments.stream not in (stream["id"] for stream in await stored_streams(tx, session)):
            return []
        return [dict(row) for row in await tx.rows(_EVENTS, stream=arguments.stream, offset=arguments.offset)]


async def own_memories(ctx: Context, arguments: PageArguments) -> list[Memory]:
    async with ctx.read() as tx:
        ids = await tx.column(
            f"""SELECT m.id FROM memories m WHERE {MEMORY_VISIBLE} AND m.author_id = :member AND m.public_id > :after
                ORDER BY m.public_id LIMIT {_PAGE}""",
            after=arguments.after,
        )
        memories = await memories_with_ids(tx, ids)
        for key, memory in zip(ids, memories, strict=True):
            memory.history = await versions_of(tx, key)
    return memories
