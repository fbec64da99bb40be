"""A session's streams: the main one, its subagents', and those of earlier generations."""

from datetime import datetime

from msgspec import Struct

from kapacitor.contract.uploads import id_key
from kapacitor_server.db.pool import Tx
from kapacitor_server.db.text_columns import TextColumns
from kapacitor_server.sessions.model import Session
from kapacitor_server.transcripts.model import MAIN, StreamBatch

STREAM_LABELS = TextColumns("streams", ("description", "agent_type"), "session_id = :session")
OF_THE_SESSIONS_STREAMS = (
    "stream_id = ANY(ARRAY(SELECT id FROM streams WHERE tenant_id = :tenant AND session_id = :session))"
)

_STREAMS = """
    SELECT st.id, st.agent_id, st.agent_key, st.agent_type, st.description, st.started_by, st.live, st.event_count,
           st.input_tokens, st.output_tokens, st.cached_tokens, so.generation, so.created_at AS stored_at
    FROM streams st JOIN sources so ON so.tenant_id = st.tenant_id AND so.id = st.source_id
    WHERE st.tenant_id = :tenant AND st.session_id = :session AND so.state <> 'staged'"""
_LIVE = f"{_STREAMS} AND st.live ORDER BY st.agent_id <> '', st.started_at, st.agent_key"
_OF_EVERY_GENERATION = f"{_STREAMS} ORDER BY st.agent_key, so.generation"
_OF_ONE_GENERATION = f"{_STREAMS} AND so.generation = :generation ORDER BY so.file_key DESC"

_GROW = """
    INSERT INTO streams AS st (tenant_id, session_id, source_id, agent_id, agent_key, agent_type, description, started_by,
                               event_count, input_tokens, output_tokens, cached_tokens, metered_tokens,
                               started_at, ended_at)
    VALUES (:tenant, :session, :source, :agent_id, :agent_key, :agent_type, :description, :started_by,
            :events, :input_tokens, :output_tokens, :cached_tokens, :metered_tokens, :started_at, :ended_at)
    ON CONFLICT (tenant_id, source_id, agent_key) DO UPDATE SET
        agent_type = coalesce(st.agent_type, excluded.agent_type),
        description = coalesce(st.description, excluded.description),
        started_by = coalesce(st.started_by, excluded.started_by),
        event_count = st.event_count + excluded.event_count,
        input_tokens = st.input_tokens + excluded.input_tokens,
        output_tokens = st.output_tokens + excluded.output_tokens,
        cached_tokens = st.cached_tokens + excluded.cached_tokens,
        metered_tokens = st.metered_tokens + excluded.metered_tokens,
        started_at = least(st.started_at, excluded.started_at),
        ended_at = greatest(st.ended_at, excluded.ended_at)
    RETURNING id"""
# A subagent's records may be in its parent's file and in a file of its own. Then its own file is shown.
_SHOW_STREAMS_OF_LIVE_FILES = """
    WITH wanted AS (
        SELECT st.id, st.agent_key = '' AS is_main, st.live AS was_live,
               so.state = 'live' AND (so.file_key = st.agent_key OR NOT EXISTS (
                   SELECT FROM streams own JOIN sources file ON file.tenant_id = own.tenant_id AND file.id = own.source_id
                   WHERE own.tenant_id = :tenant AND own.session_id = :session AND own.agent_key = st.agent_key
                     AND file.file_key = own.agent_key AND file.state = 'live')) AS is_live
        FROM streams st JOIN sources so ON so.tenant_id = st.tenant_id AND so.id = st.source_id
        WHERE st.tenant_id = :tenant AND st.session_id = :session),
    flipped AS (
        UPDATE streams st SET live = w.is_live FROM wanted w
        WHERE st.tenant_id = :tenant AND st.session_id = :session AND st.id = w.id AND w.is_live <> w.was_live)
    SELECT id AS stream_id, is_main, was_live, is_live FROM wanted"""


class Stream(Struct, frozen=True):
    id: int
    agent_id: str
    """Empty for the main stream."""
    agent_key: str
    agent_type: str | None
    description: str | None
    started_by: int | None
    """The index of the parent's call that started this subagent, where its own records say."""
    live: bool
    """It is shown and indexed. A stream of an earlier generation is not."""
    event_count: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    generation: int
    stored_at: datetime


class StreamLabels(Struct, frozen=True):
    agent_id: str = MAIN
    agent_type: str | None = None
    description: str | None = None


class Liveness(Struct, frozen=True):
    """Whether a stream was shown before an upload, and whether it is now."""

    stream_id: int
    is_main: bool
    was_live: bool
    is_live: bool


async def live_streams(tx: Tx, session: Session) -> list[Stream]:
    """The main stream first, then the subagents' as they started."""
    return await tx.all(Stream, _LIVE, session=session.id)


async def stored_streams(tx: Tx, session: Session) -> list[Stream]:
    """Of every generation. Only the owner may read these."""
    return await tx.all(Stream, _OF_EVERY_GENERATION, session=session.id)


async def streams_of_generation(tx: Tx, session: Session, generation: int) -> list[Stream]:
    """Only the owner may read these."""
    return await tx.all(Stream, _OF_ONE_GENERATION, session=session.id, generation=generation)


async def grow_stream(tx: Tx, session: Session, source_id: int, labels: StreamLabels, addition: StreamBatch) -> int:
    """Counts the addition into its stream, which is created if need be. Returns the stream's id."""
    times = [event.at for event in addition.events if event.at]
    stream_id: int = await tx.value(
        _GROW,
        session=session.id,
        source=source_id,
        agent_id=labels.agent_id,
        agent_key=id_key(labels.agent_id),
        agent_type=labels.agent_type,
        description=labels.description or addition.description,
        started_by=addition.started_by,
        events=len(addition.events),
        input_tokens=sum(usage.input_tokens for usage in addition.usage),
        output_tokens=sum(usage.output_tokens for usage in addition.usage),
        cached_tokens=sum(usage.cached_tokens for usage in addition.usage),
        metered_tokens=sum(usage.input_tokens + usage.output_tokens + usage.cached_tokens for usage in addition.usage),
        started_at=min(times, default=None),
        ended_at=max(times, default=None),
    )
    return stream_id


async def show_streams_of_live_files(tx: Tx, session: Session) -> list[Liveness]:
    return await tx.all(Liveness, _SHOW_STREAMS_OF_LIVE_FILES, session=session.id)
