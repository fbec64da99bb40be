"""Measures how close each embedded piece of the searched sessions is to the query."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, LiteralString

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.context import Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.corpus import Corpus
from kapacitor_server.search.forks import Fork
from kapacitor_server.search.meaning.availability import ready_embedder, why_no_meaning
from kapacitor_server.search.meaning.pieces import PieceKind
from kapacitor_server.search.meaning.scoring import Pieces
from kapacitor_server.search.meaning.turn_vectors import STREAMS_WITH_PROGRESS, recipe_of
from kapacitor_server.search.meaning.vectors import as_vector
from kapacitor_server.search.plan import Goal, Plan
from kapacitor_server.search.query import without_exclusions
from kapacitor_server.search.texts import Header
from kapacitor_server.text.embedding import Embedder

_PACKED = np.dtype([("session", ">i8"), ("stream", ">i8"), ("event", ">i4"), ("kind", ">i2"), ("similarity", ">f4")])

# These are exact scans of the searched sessions: an approximate index would be shared with what the caller cannot see.
_SIMILARITY = "float4send(-(v.vector <#> (SELECT :vector::text::halfvec))::real)"
_OF_SEARCHED_STREAMS = f"""
    embeddings v WHERE v.tenant_id = :tenant AND v.stream_id = ANY(ARRAY(
        SELECT st.id FROM {STREAMS_WITH_PROGRESS}
        WHERE st.tenant_id = :tenant AND st.session_id = ANY(:sessions) AND st.live AND p.events_done > 0))"""
_SPOKEN = f"""
    SELECT string_agg(int8send(v.session_id) || int8send(v.stream_id) || int4send(v.event_index) || int2send(v.piece)
                      || {_SIMILARITY}, '')
    FROM {_OF_SEARCHED_STREAMS} AND v.kind = coalesce(:speaker, v.kind)"""
# A turn's vector stands at its last reply. For the person's own words, it is moved to the prompt.
_PROMPTS = f"""
    SELECT string_agg(int8send(v.session_id) || int8send(v.stream_id) || int4send((
        SELECT index FROM events WHERE tenant_id = :tenant AND stream_id = v.stream_id AND index <= v.event_index
        AND kind = 'user' ORDER BY index DESC LIMIT 1)) || int2send(v.piece) || {_SIMILARITY}, '')
    FROM {_OF_SEARCHED_STREAMS} AND v.piece = :turn"""
_OF_WHOLE_SESSIONS = f"""
    SELECT string_agg(int8send(v.session_id) || int8send(-v.session_id) || int4send(:summary_slot::int)
                      || int2send(v.kind) || {_SIMILARITY}, '')
    FROM session_vectors v
    JOIN session_vector_progress p ON p.tenant_id = v.tenant_id AND p.session_id = v.session_id AND p.model = :model
    JOIN sessions s ON s.tenant_id = v.tenant_id AND s.id = v.session_id AND s.main_stream_id = v.stream_id
    WHERE v.tenant_id = :tenant AND v.session_id = ANY(:sessions)"""
_SPOKEN_AND_OF_WHOLE_SESSIONS = f"SELECT coalesce(({_SPOKEN}), '') || coalesce(({_OF_WHOLE_SESSIONS}), '')"


def _pieces_sql(plan: Plan) -> LiteralString:
    if plan.speaker == "user":
        return _PROMPTS
    is_about_events = plan.goal is not Goal.SESSIONS or plan.speaker or plan.stream_ids is not None
    return _SPOKEN if is_about_events else _SPOKEN_AND_OF_WHOLE_SESSIONS


@dataclass(frozen=True)
class EmbeddedQuery:
    embedder: Embedder
    vector: "asyncio.Future[str]"
    """Another thread makes it, while the keyword engine reads the index."""


def embed_query(services: Services, arguments: SearchArguments) -> EmbeddedQuery | None:
    """None if this search is by keyword alone."""
    embedder = ready_embedder(services)
    if arguments.mode == "meaning" and not embedder:
        raise Invalid(f'{why_no_meaning(services)} Until then, use mode "keyword".')
    mode = arguments.mode or ("keyword" if arguments.exact else "both")
    text = without_exclusions(arguments.query)
    if not embedder or not text or mode == "keyword":
        return None
    return EmbeddedQuery(embedder, asyncio.get_running_loop().run_in_executor(None, as_vector, embedder, text))


async def read_pieces(
    tx: Tx, plan: Plan, query: EmbeddedQuery, session_ids: list[int], repeating_forks: Mapping[int, Fork]
) -> Pieces:
    """`session_ids` are those of the plan's sessions that its phrases and exclusions leave."""
    packed = await tx.value(
        _pieces_sql(plan),
        vector=await query.vector,
        model=query.embedder.name,
        recipe=recipe_of(query.embedder.name),
        sessions=session_ids,
        speaker=plan.speaker,
        turn=PieceKind.TURN,
        summary_slot=Header._fields.index("summary"),
    )
    rows = np.frombuffer(packed or b"", _PACKED)
    rows = rows[~_is_copied(rows, plan.corpus, repeating_forks)]
    if plan.stream_ids is not None:
        rows = rows[np.isin(rows["stream"], list(plan.stream_ids))]
    rows = rows[np.lexsort((rows["kind"], rows["event"], rows["stream"], -rows["similarity"]))]
    return Pieces(
        sessions=np.searchsorted(plan.corpus.ids, rows["session"]),
        stream_ids=rows["stream"].astype(np.int64),
        event_indexes=rows["event"].astype(np.int32),
        kinds=rows["kind"].astype(np.int16),
        closeness=query.embedder.closeness(rows["similarity"]),
    )


def _is_copied(rows: NDArray[Any], corpus: Corpus, repeating_forks: Mapping[int, Fork]) -> NDArray[np.bool_]:
    is_copied = np.zeros(len(rows), bool)
    for fork in repeating_forks.values():
        is_copied |= (rows["stream"] == fork.main_stream_id) & (rows["event"] < fork.copied_events)
        has_added_nothing = fork.copied_events >= corpus.event_counts[corpus.position_of(fork.session_id)]
        if has_added_nothing:  # then its digest describes the copy
            is_copied |= (rows["session"] == fork.session_id) & (rows["kind"] == PieceKind.DIGEST)
    return is_copied
