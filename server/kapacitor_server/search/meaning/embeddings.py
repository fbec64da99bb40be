"""Embeds stored events in the background. The only writer of `embeddings` and `embedding_progress`."""

import asyncio
from typing import LiteralString

from msgspec import Struct
from msgspec.structs import asdict

from kapacitor_server.context import Context, Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.meaning.availability import is_meaning_expected, ready_embedder
from kapacitor_server.sessions.selection import Selection
from kapacitor_server.sessions.streams import OF_THE_SESSIONS_STREAMS
from kapacitor_server.settings import Settings
from kapacitor_server.text.embedding import CONTEXT_CHARS, Embedder, load_embedder, pieces_to_embed

_EVENTS_PER_STEP = 200
_STEPS_PER_TURN = 20

STREAMS_WITH_PROGRESS = """streams st LEFT JOIN embedding_progress p
    ON p.tenant_id = st.tenant_id AND p.stream_id = st.id AND p.model = :model"""

_TABLES_EXIST = "SELECT to_regclass('embeddings') IS NOT NULL"
_NEXT_STEP = f"""
    SELECT st.id AS stream_id, st.session_id, coalesce(p.events_done, 0) AS start,
           least(st.event_count, coalesce(p.events_done, 0) + {_EVENTS_PER_STEP}) AS end
    FROM {STREAMS_WITH_PROGRESS} WHERE st.tenant_id = :tenant AND st.live AND st.event_count > coalesce(p.events_done, 0)
    ORDER BY st.id DESC LIMIT 1"""
_IS_SPEECH = "tenant_id = :tenant AND stream_id = :stream_id AND kind IN ('user', 'assistant')"
_SPEECH_WITH_WHAT_IT_ANSWERS = f"""
    SELECT index, kind, left(text, 10000),
           (SELECT right(text, {CONTEXT_CHARS}) FROM events WHERE {_IS_SPEECH} AND index < e.index ORDER BY index DESC LIMIT 1)
    FROM events e WHERE {_IS_SPEECH} AND index >= :start AND index < :end"""
_KEEP_STREAM = "SELECT 1 FROM streams WHERE tenant_id = :tenant AND id = :stream_id FOR KEY SHARE"
_DELETE_FROM_START = (
    "DELETE FROM embeddings WHERE tenant_id = :tenant AND stream_id = :stream_id AND event_index >= :start"
)
_SAVE_STEP = """
    WITH progress AS (
        INSERT INTO embedding_progress (tenant_id, stream_id, model, events_done) VALUES (:tenant, :stream_id, :model, :end)
        ON CONFLICT (tenant_id, stream_id) DO UPDATE SET model = :model, events_done = :end)
    INSERT INTO embeddings (tenant_id, session_id, stream_id, event_index, piece, kind, vector)
    SELECT :tenant, :session_id, :stream_id, unnest(:indexes::int[]), unnest(:numbers::smallint[]),
           unnest(:kinds::text[]), unnest(:vectors::text[])::halfvec"""
_DELETE_SESSIONS_VECTORS = f"DELETE FROM embeddings WHERE tenant_id = :tenant AND {OF_THE_SESSIONS_STREAMS}"
_DELETE_SESSIONS_PROGRESS = f"DELETE FROM embedding_progress WHERE tenant_id = :tenant AND {OF_THE_SESSIONS_STREAMS}"


def _pending_events_sql(selection: Selection) -> LiteralString:
    return f"""
        SELECT coalesce(sum(st.event_count - coalesce(p.events_done, 0)), 0) FROM {STREAMS_WITH_PROGRESS}
        WHERE st.tenant_id = :tenant AND st.live AND st.session_id IN (SELECT s.id FROM sessions s WHERE {selection.sql})"""


class _Step(Struct, frozen=True):
    """The next events of one stream that have no vectors yet."""

    stream_id: int
    session_id: int
    start: int
    end: int


class _Piece(Struct, frozen=True):
    event_index: int
    number: int
    kind: str
    text: str


def embedder_of(settings: Settings) -> Embedder:
    return load_embedder(settings.semantic_model, settings.cache_dir)


def as_vector(embedder: Embedder, text: str) -> str:
    """In pgvector's text form."""
    return "[" + ",".join(f"{number:.4f}" for number in embedder.embed(text).tolist()) + "]"


async def pending_events(tx: Tx, services: Services, selection: Selection) -> int:
    """How many events of these sessions the background work has yet to look at."""
    if not is_meaning_expected(services):
        return 0
    settings = services.settings
    return int(await tx.value(_pending_events_sql(selection), **selection.values, model=settings.semantic_model))


async def forget_embeddings(tx: Tx, session_id: int) -> None:
    """For a session whose text has changed. The background work then starts on it afresh."""
    if await tx.value(_TABLES_EXIST):
        await tx.lock("embedding")
        await tx.run(_DELETE_SESSIONS_VECTORS, session=session_id)
        await tx.run(_DELETE_SESSIONS_PROGRESS, session=session_id)


async def embed_pending(ctx: Context) -> bool:
    """Takes one tenant's turn. True if there may be more to do."""
    settings = ctx.services.settings
    if not ready_embedder(ctx.services):
        return False
    for _ in range(_STEPS_PER_TURN):
        async with ctx.write() as tx:
            if not await tx.try_lock("embedding"):  # another worker is at it
                return False
            step = await tx.first(_Step, _NEXT_STEP, model=settings.semantic_model)
            if step is None:
                return False
            await _embed(tx, settings, step)
    return True


async def _embed(tx: Tx, settings: Settings, step: _Step) -> None:
    pieces = []
    for index, kind, text, before in await tx.rows(_SPEECH_WITH_WHAT_IT_ANSWERS, **asdict(step)):
        texts = pieces_to_embed(kind, text, before or "")
        pieces += [_Piece(index, number, kind, piece) for number, piece in enumerate(texts)]
    vectors = await asyncio.to_thread(lambda: [as_vector(embedder_of(settings), piece.text) for piece in pieces])
    if not await tx.value(_KEEP_STREAM, stream_id=step.stream_id):  # deleted meanwhile
        return
    await tx.run(_DELETE_FROM_START, **asdict(step))  # another model's vectors may be there
    await tx.run(
        _SAVE_STEP,
        **asdict(step),
        model=settings.semantic_model,
        indexes=[piece.event_index for piece in pieces],
        numbers=[piece.number for piece in pieces],
        kinds=[piece.kind for piece in pieces],
        vectors=vectors,
    )
