"""`get_session_transcript`: a page of a stream, or a window on one of its events."""

from datetime import datetime
from typing import Annotated

from msgspec import UNSET, Struct, UnsetType
from pydantic import Field

from kapacitor_server.access.sessions import readable_session
from kapacitor_server.arguments import Name, WholeNumber, between
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Row, Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.sessions.chains import ChainedSession, chained_sessions
from kapacitor_server.sessions.streams import (
    Subagent,
    live_streams,
    pick_stream,
    streams_of_generation,
    subagents_of,
)
from kapacitor_server.sessions.summary import SessionArguments

CUT_MARK = "… [truncated]"
TOOL_TEXT_CHARS = 1500
LONG_TEXT_CHARS = 30_000

_SHOWN = "tenant_id = :tenant AND stream_id = :stream AND (kind <> 'thinking' OR :thinking)"
_COLUMNS = f"""index, kind, at, model, tool, call_index, failed, files, input_tokens, output_tokens,
               left(text, {LONG_TEXT_CHARS}) AS text, length(text) AS length"""
_PAGE = f"SELECT {_COLUMNS} FROM events WHERE {_SHOWN} AND index >= :start ORDER BY index LIMIT :limit"
_BEFORE = f"SELECT {_COLUMNS} FROM events WHERE {_SHOWN} AND index < :end ORDER BY index DESC LIMIT :limit"
_ANCHOR = f"""SELECT {_COLUMNS.replace("left(text,", "substr(text, :skip + 1,")} FROM events
              WHERE tenant_id = :tenant AND stream_id = :stream AND index = :index"""


class TranscriptArguments(SessionArguments):
    agent_id: Name = Field("", description="Read this subagent's stream. Pass a hit's agent_id.")
    around_event: WholeNumber | None = Field(None, description="Centre on this event. Pass a hit's hit_event_index.")
    before: Annotated[int, between(0, 200)] = 5
    after: Annotated[int, between(0, 200)] = 15
    limit: Annotated[int, between(1, 200)] = Field(50, description="Page size without around_event.")
    offset: WholeNumber = Field(0, description="The event index to page from.")
    offset_chars: WholeNumber = Field(0, description="Read on from here in a long around_event.")
    chain: bool = Field(False, description="Also list the sessions before and after this one.")
    include_thinking: bool = False
    generation: WholeNumber | None = Field(None, description="Owner only: the transcript before a rewrite.")


class ShownEvent(Struct, omit_defaults=True):
    index: int
    speaker: str
    text: str
    timestamp: datetime | None
    tool_name: str | None = None
    call_index: int | None = None
    is_error: bool = False
    files: list[str] = []
    model: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    truncated: bool = False
    next_offset_chars: int | None = None


class Transcript(Struct):
    session_id: str
    title: str
    agent_id: str | None
    events: list[ShownEvent]
    total_events: int
    next_offset: int | None
    subagents: list[Subagent]
    chained_sessions: list[ChainedSession] | UnsetType = UNSET


async def get_session_transcript(
    ctx: Context, arguments: TranscriptArguments, tool_chars: int = TOOL_TEXT_CHARS
) -> Transcript:
    async with ctx.read() as tx:
        session = await readable_session(tx, arguments.session_id)
        if arguments.generation is None:
            streams = await live_streams(tx, session)
        else:
            streams = await streams_of_generation(tx, ctx, session, arguments.generation)
        stream = pick_stream(streams, arguments.agent_id)
        rows, next_offset = await _read_events(tx, stream, arguments)
        return Transcript(
            session_id=session["public_id"],
            title=session["title"],
            agent_id=(stream and stream["agent_id"]) or None,
            events=[_shown(row, arguments, tool_chars) for row in rows],
            total_events=stream["event_count"] if stream else 0,
            next_offset=next_offset,
            subagents=await subagents_of(tx, session, streams),
            chained_sessions=await chained_sessions(tx, session) if arguments.chain else UNSET,
        )


async def _read_events(tx: Tx, stream: Row | None, arguments: TranscriptArguments) -> tuple[list[Row], int | None]:
    where = {"stream": stream["id"] if stream else 0, "thinking": arguments.include_thinking}
    centre = arguments.around_event
    rows: list[Row] = []
    if centre is None:
        if arguments.offset_chars:
            raise Invalid("offset_chars reads on in one event. Pass that event's index as around_event.")
        start, limit = arguments.offset, arguments.limit
    else:
        anchor = await tx.row(_ANCHOR, **where, index=centre, skip=arguments.offset_chars)
        if anchor is None:
            last = max(stream["event_count"] - 1, 0) if stream else 0
            raise Invalid(
                f"around_event must be between 0 and {last} in this stream. For a subagent's hit, pass its agent_id."
            )
        rows = [*reversed(await tx.rows(_BEFORE, **where, end=centre, limit=arguments.before)), anchor]
        start, limit = centre + 1, arguments.after
    following = await tx.rows(_PAGE, **where, start=start, limit=limit + 1)
    return rows + following[:limit], following[limit]["index"] if len(following) > limit else None


def _shown(row: Row, arguments: TranscriptArguments, tool_chars: int) -> ShownEvent:
    is_anchor = row["index"] == arguments.around_event
    text = row["text"] if is_anchor or not row["kind"].startswith("tool") else row["text"][:tool_chars]
    event = ShownEvent(
        row["index"],
        row["kind"],
        text,
        row["at"],
        row["tool"],
        row["call_index"],
        row["failed"],
        row["files"],
        row["model"],
        row["input_tokens"],
        row["output_tokens"],
    )
    end = len(text) + arguments.offset_chars * is_anchor
    if end < row["length"]:
        event.text += CUT_MARK
        event.truncated, event.next_offset_chars = True, end
    return event
