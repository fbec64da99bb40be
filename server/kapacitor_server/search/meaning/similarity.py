"""Has PostgreSQL measure how close pieces are to the query: all of those in scope, or some that were chosen."""

from dataclasses import dataclass
from typing import LiteralString

import numpy as np

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.meaning.pieces import PieceKind
from kapacitor_server.search.meaning.scope import Scope
from kapacitor_server.search.meaning.scoring import Pieces
from kapacitor_server.search.meaning.shortlist import Chosen
from kapacitor_server.search.meaning.turn_vectors import STREAMS_WITH_PROGRESS, recipe_of
from kapacitor_server.search.texts import Header
from kapacitor_server.text.embedding import Embedder

_PACKED = np.dtype([("session", ">i8"), ("stream", ">i8"), ("event", ">i4"), ("kind", ">i2"), ("similarity", ">f4")])

# No vector index is used: it would be shared with what the caller cannot see.
_SIMILARITY = "float4send(-(v.vector <#> (SELECT :vector::text::halfvec))::real)"
_ALL_TURNS = f"""
    embeddings v WHERE v.tenant_id = :tenant AND v.stream_id = ANY(ARRAY(
        SELECT st.id FROM {STREAMS_WITH_PROGRESS}
        WHERE st.tenant_id = :tenant AND st.session_id = ANY(:sessions) AND st.live AND p.events_done > 0))"""
# The limit keeps the planner from joining by a scan of the table.
_CHOSEN_TURNS = """
    unnest(:streams::bigint[], :events::int[], :kinds::smallint[]) chosen (stream_id, event_index, piece),
    LATERAL (SELECT * FROM embeddings e WHERE e.tenant_id = :tenant AND e.stream_id = chosen.stream_id
             AND e.event_index = chosen.event_index AND e.piece = chosen.piece LIMIT 1) v
    WHERE v.tenant_id = :tenant"""
_ALL_OVERVIEWS = """
    session_vectors v
    JOIN session_vector_progress p ON p.tenant_id = v.tenant_id AND p.session_id = v.session_id AND p.model = :model
    JOIN sessions s ON s.tenant_id = v.tenant_id AND s.id = v.session_id AND s.main_stream_id = v.stream_id
    WHERE v.tenant_id = :tenant AND v.session_id = ANY(:sessions)"""
# A session has signs of these only while they are current.
_CHOSEN_OVERVIEWS = "session_vectors v WHERE v.tenant_id = :tenant AND v.session_id = ANY(:sessions)"

_AS_SPOKEN = f"""
    string_agg(int8send(v.session_id) || int8send(v.stream_id) || int4send(v.event_index) || int2send(v.piece)
               || {_SIMILARITY}, '')"""
# A turn's vector stands at its last reply. For the person's own words, it is moved to the prompt.
_AS_PROMPTS = f"""
    string_agg(int8send(v.session_id) || int8send(v.stream_id) || int4send((
        SELECT index FROM events WHERE tenant_id = :tenant AND stream_id = v.stream_id AND index <= v.event_index
        AND kind = 'user' ORDER BY index DESC LIMIT 1)) || int2send(v.piece) || {_SIMILARITY}, '')"""
_AS_OVERVIEWS = f"""
    string_agg(int8send(v.session_id) || int8send(-v.session_id) || int4send(:summary_slot::int)
               || int2send(v.kind) || {_SIMILARITY}, '')"""


def _pieces_sql(scope: Scope, *, of_all: bool) -> LiteralString:
    if scope.plan.speaker == "user":
        return f"SELECT {_AS_PROMPTS} FROM {_ALL_TURNS if of_all else _CHOSEN_TURNS} AND v.piece = :turn"
    if scope.is_about_events:
        return f"""
            SELECT {_AS_SPOKEN} FROM {_ALL_TURNS if of_all else _CHOSEN_TURNS} AND v.kind = coalesce(:speaker, v.kind)"""
    return f"""
        SELECT coalesce((SELECT {_AS_SPOKEN} FROM {_ALL_TURNS if of_all else _CHOSEN_TURNS}), '')
            || coalesce((SELECT {_AS_OVERVIEWS} FROM {_ALL_OVERVIEWS if of_all else _CHOSEN_OVERVIEWS}), '')"""


@dataclass(frozen=True)
class Similarity:
    _tx: Tx
    _scope: Scope
    _embedder: Embedder
    _vector: str

    async def of_all(self) -> Pieces:
        return await self._measure(of_all=True, sessions=self._scope.session_ids.tolist())

    async def of_chosen(self, chosen: Chosen) -> Pieces:
        turns = chosen.rows(np.flatnonzero(chosen.is_spoken))
        with_overviews = np.unique(chosen.sessions[~chosen.is_spoken])
        return await self._measure(
            of_all=False,
            sessions=self._scope.plan.corpus.ids[with_overviews].tolist(),
            streams=turns.stream_ids.tolist(),
            events=turns.event_indexes.tolist(),
            kinds=turns.kinds.tolist(),
        )

    async def _measure(self, *, of_all: bool, **which: list[int]) -> Pieces:
        scope = self._scope
        packed = await self._tx.value(
            _pieces_sql(scope, of_all=of_all),
            **which,
            vector=self._vector,
            model=self._embedder.name,
            recipe=recipe_of(self._embedder.name),
            speaker=scope.plan.speaker,
            turn=PieceKind.TURN,
            summary_slot=Header._fields.index("summary"),
        )
        rows = np.frombuffer(packed or b"", _PACKED)
        sessions = np.searchsorted(scope.plan.corpus.ids, rows["session"])
        is_kept = ~scope.is_in_other_stream(rows["stream"])
        if scope.repeating_forks:
            is_kept &= ~scope.is_copied(sessions, rows["stream"], rows["event"], rows["kind"])
        rows = rows[is_kept]
        return Pieces.closest_first(
            sessions=sessions[is_kept],
            stream_ids=rows["stream"].astype(np.int64),
            event_indexes=rows["event"].astype(np.int32),
            kinds=rows["kind"].astype(np.int16),
            closeness=self._embedder.closeness(rows["similarity"]),
        )
