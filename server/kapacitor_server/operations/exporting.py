"""A member's own sessions and memories, uncut and with their earlier versions, a page at a time."""

from datetime import datetime
from typing import Annotated

from msgspec import Struct
from msgspec.structs import asdict
from pydantic import Field

from kapacitor_server.access.sessions import VISIBLE, require_owner
from kapacitor_server.arguments import Arguments, Name, WholeNumber, between
from kapacitor_server.context import Context
from kapacitor_server.memory.lookup import memories_with_ids, own_ids_after, versions_of
from kapacitor_server.memory.model import Memory
from kapacitor_server.sessions.events import EVENT_COLUMNS
from kapacitor_server.sessions.lookup import readable_session
from kapacitor_server.sessions.model import SESSION_COLUMNS, WITH_OWNER, Session
from kapacitor_server.sessions.streams import Stream, stored_streams
from kapacitor_server.sessions.texts import SessionTexts, texts_of
from kapacitor_server.transcripts.model import Event

_PAGE = 50
_EVENTS_PER_PAGE = 1000
_BYTES_PER_PAGE = 4_000_000

_PAGE_OF_OWN_SESSIONS = f"""
    SELECT {SESSION_COLUMNS} FROM {WITH_OWNER}
    WHERE {VISIBLE} AND s.owner_id = :member AND s.public_id > :after ORDER BY s.public_id LIMIT {_PAGE}"""
# The first event is sent however large it is, or the export could not get past it.
_PAGE_OF_EVENTS = f"""
    SELECT {EVENT_COLUMNS} FROM (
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
    topics: list[str] = []


async def own_sessions(ctx: Context, arguments: PageArguments) -> list[ExportedSession]:
    async with ctx.read() as tx:
        return [
            _exported(session, await texts_of(tx, session.id), await stored_streams(tx, session))
            for session in await tx.all(Session, _PAGE_OF_OWN_SESSIONS, after=arguments.after)
        ]


def _exported(session: Session, texts: SessionTexts, streams: list[Stream]) -> ExportedSession:
    return ExportedSession(
        session_id=session.public_id,
        title=session.title,
        provider=session.provider,
        repo=session.repo,
        branch=session.branch,
        cwd=texts.cwd,
        started_at=session.started_at,
        ended_at=session.ended_at,
        visibility=session.visibility,
        hidden=session.hidden,
        summary_text=texts.summary,
        topics=texts.written_topics,
        plan=texts.plan,
        streams=[
            ExportedStream(
                stream=stream.id,
                agent_id=stream.agent_id or None,
                agent_type=stream.agent_type,
                description=stream.description,
                generation=stream.generation,
                current=stream.live,
                total_events=stream.event_count,
            )
            for stream in streams
        ],
    )


async def own_events(ctx: Context, arguments: EventsArguments) -> list[dict[str, object]]:
    async with ctx.read() as tx:
        session = await readable_session(tx, arguments.session_id)
        require_owner(session, ctx.caller)
        if arguments.stream not in (stream.id for stream in await stored_streams(tx, session)):
            return []
        events = await tx.all(Event, _PAGE_OF_EVENTS, stream=arguments.stream, offset=arguments.offset)
    return [asdict(event) for event in events]  # an Event by itself would be encoded as an array


async def own_memories(ctx: Context, arguments: PageArguments) -> list[Memory]:
    async with ctx.read() as tx:
        ids = await own_ids_after(tx, arguments.after, _PAGE)
        memories = await memories_with_ids(tx, ids)
        for memory_id, memory in zip(ids, memories, strict=True):
            memory.history = await versions_of(tx, memory_id)
    return memories
