"""Embeds the turns of stored streams, a step at a time. The only writer of `embeddings` and `embedding_progress`."""

import asyncio

from msgspec import Struct
from msgspec.structs import asdict

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.meaning.pieces import READ_CHARS, Speech, SpokenPiece, spoken_pieces
from kapacitor_server.search.meaning.vectors import as_vectors
from kapacitor_server.sessions.streams import OF_THE_SESSIONS_STREAMS
from kapacitor_server.text.embedding import Embedder

_EVENTS_PER_STEP = 200

STREAMS_WITH_PROGRESS = """streams st LEFT JOIN embedding_progress p
    ON p.tenant_id = st.tenant_id AND p.stream_id = st.id AND p.model = :recipe"""

_UNFINISHED = f"""
    {STREAMS_WITH_PROGRESS} WHERE st.tenant_id = :tenant AND st.live AND st.event_count > coalesce(p.events_done, 0)"""
# Looked up by their sessions first, or the planner may walk through all the tenant's streams.
_UNFINISHED_AMONG = f"""{_UNFINISHED}
    AND st.id = ANY(ARRAY(SELECT id FROM streams WHERE tenant_id = :tenant AND session_id = ANY(:sessions)))"""
_EVENTS_LEFT = "st.session_id, sum(st.event_count - coalesce(p.events_done, 0))"
_ALL_EVENTS_LEFT = f"SELECT {_EVENTS_LEFT} FROM {_UNFINISHED} GROUP BY st.session_id"
_EVENTS_LEFT_AMONG = f"SELECT {_EVENTS_LEFT} FROM {_UNFINISHED_AMONG} GROUP BY st.session_id"
_NEXT_STEP = f"""
    SELECT st.id AS stream_id, st.session_id, st.agent_key = '' AS is_main, coalesce(p.events_done, 0) AS start,
           least(st.event_count, coalesce(p.events_done, 0) + {_EVENTS_PER_STEP}) AS end
    FROM {_UNFINISHED_AMONG} ORDER BY st.id DESC LIMIT 1"""
_SPOKEN = f"""
    SELECT index AS event_index, kind AS speaker, left(text, {READ_CHARS}) AS text FROM events
    WHERE tenant_id = :tenant AND stream_id = :stream_id AND kind IN ('user', 'assistant')"""
_SPEECH_OF_STEP = f"{_SPOKEN} AND index >= :start AND index < :end ORDER BY index"
_LAST_SPEECH_BEFORE = f"{_SPOKEN} AND index < :start ORDER BY index DESC LIMIT 1"
_LAST_PROMPT_BEFORE = f"{_SPOKEN} AND kind = 'user' AND index < :start ORDER BY index DESC LIMIT 1"
_KEEP_STREAM = "SELECT 1 FROM streams WHERE tenant_id = :tenant AND id = :stream_id FOR KEY SHARE"
_DELETE_FROM = "DELETE FROM embeddings WHERE tenant_id = :tenant AND stream_id = :stream_id AND event_index >= :first"
_SAVE_STEP = """
    WITH progress AS (
        INSERT INTO embedding_progress (tenant_id, stream_id, model, events_done) VALUES (:tenant, :stream_id, :recipe, :end)
        ON CONFLICT (tenant_id, stream_id) DO UPDATE SET model = :recipe, events_done = :end)
    INSERT INTO embeddings (tenant_id, session_id, stream_id, event_index, piece, kind, vector)
    SELECT :tenant, :session_id, :stream_id, unnest(:indexes::int[]), unnest(:kinds::smallint[]),
           unnest(:speakers::text[]), unnest(:vectors::text[])::halfvec"""
_DELETE_SESSIONS_VECTORS = f"DELETE FROM embeddings WHERE tenant_id = :tenant AND {OF_THE_SESSIONS_STREAMS}"
_DELETE_SESSIONS_PROGRESS = f"DELETE FROM embedding_progress WHERE tenant_id = :tenant AND {OF_THE_SESSIONS_STREAMS}"


class _Step(Struct, frozen=True):
    """The next events of one stream that have not been looked at."""

    stream_id: int
    session_id: int
    is_main: bool
    start: int
    end: int


def recipe_of(model: str) -> str:
    """Names how vectors were made. Those of any other recipe, such as release 0.1.0's, are replaced."""
    return f"{model} by turn"


async def events_without_vectors(tx: Tx, model: str, among: list[int] | None) -> tuple[list[int], list[int]]:
    """The ids of the sessions that have any, and how many each has. With None, it looks at all sessions."""
    rows = await tx.rows(
        _ALL_EVENTS_LEFT if among is None else _EVENTS_LEFT_AMONG, sessions=among, recipe=recipe_of(model)
    )
    return [row[0] for row in rows], [row[1] for row in rows]


async def forget_turn_vectors(tx: Tx, session_id: int) -> None:
    await tx.run(_DELETE_SESSIONS_VECTORS, session=session_id)
    await tx.run(_DELETE_SESSIONS_PROGRESS, session=session_id)


async def embed_next_turns(tx: Tx, embedder: Embedder, session_ids: list[int]) -> bool:
    """False if these sessions had nothing to do."""
    recipe = recipe_of(embedder.name)
    step = await tx.first(_Step, _NEXT_STEP, sessions=session_ids, recipe=recipe)
    if step is None:
        return False
    first_changed, pieces = await _pieces_of(tx, step)
    vectors = await asyncio.to_thread(as_vectors, embedder, [piece.text for piece in pieces])
    if await tx.value(_KEEP_STREAM, stream_id=step.stream_id):  # it may have been deleted meanwhile
        await tx.run(_DELETE_FROM, stream_id=step.stream_id, first=first_changed)
        await tx.run(
            _SAVE_STEP,
            **asdict(step),
            recipe=recipe,
            indexes=[piece.event_index for piece in pieces],
            kinds=[piece.kind for piece in pieces],
            speakers=[piece.speaker for piece in pieces],
            vectors=vectors,
        )
    return True


async def _pieces_of(tx: Tx, step: _Step) -> tuple[int, list[SpokenPiece]]:
    """The pieces from some event on, and that event's index."""
    speech = await tx.all(Speech, _SPEECH_OF_STEP, **asdict(step))
    first_changed, earlier_prompt = step.start, ""
    if speech and speech[0].speaker == "assistant":
        # The turn goes on, so the message that had seemed to end it is embedded afresh.
        if seemed_last := await tx.first(Speech, _LAST_SPEECH_BEFORE, **asdict(step)):
            speech.insert(0, seemed_last)
            first_changed = seemed_last.event_index
        if prompt := await tx.first(Speech, _LAST_PROMPT_BEFORE, **asdict(step)):
            earlier_prompt = prompt.text
    return first_changed, spoken_pieces(speech, earlier_prompt, with_remarks=step.is_main)
