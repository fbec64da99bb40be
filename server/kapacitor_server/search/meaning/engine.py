"""Ranks by how close each embedded piece of speech is to the query."""

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from kapacitor_server.context import Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.matches import Location, Match
from kapacitor_server.search.meaning.availability import ready_embedder, why_no_meaning
from kapacitor_server.search.meaning.embeddings import STREAMS_WITH_PROGRESS, as_vector
from kapacitor_server.search.plan import Goal, Plan

RUNNER_UP_SHARE = 0.3
"""A session with a second close piece is more likely to be about the question."""
LEAST_SIMILARITY = 0.25
NEAREST_PIECES = 300

# An exact scan of the searched sessions: an approximate index would be shared with what the caller cannot see.
_NEAREST = f"""
    SELECT e.session_id, e.stream_id, e.event_index, -(e.vector <#> (SELECT :vector::text::halfvec)) AS similarity
    FROM embeddings e WHERE e.tenant_id = :tenant AND e.kind = ANY(:kinds) AND e.stream_id = ANY(ARRAY(
        SELECT st.id FROM {STREAMS_WITH_PROGRESS}
        WHERE st.tenant_id = :tenant AND st.session_id = ANY(:sessions) AND st.live AND p.events_done > 0))
    ORDER BY similarity DESC, e.stream_id, e.event_index LIMIT {NEAREST_PIECES}"""


@dataclass(frozen=True)
class EmbeddedQuery:
    model: str
    vector: str


async def embed_query(services: Services, arguments: SearchArguments) -> EmbeddedQuery | None:
    """None if this search is by keyword alone."""
    embedder = ready_embedder(services)
    if arguments.mode == "meaning" and not embedder:
        raise Invalid(f'{why_no_meaning(services)} Or use mode "keyword".')
    mode = arguments.mode or ("keyword" if arguments.exact else "both")
    if not embedder or not arguments.query or mode == "keyword":
        return None
    vector = await asyncio.to_thread(as_vector, embedder, arguments.query)
    return EmbeddedQuery(services.settings.semantic_model, vector)


@dataclass(frozen=True)
class MeaningEngine:
    tx: Tx
    plan: Plan
    query: EmbeddedQuery
    session_ids: list[int]
    """Those of the plan's sessions that its phrases and exclusions leave."""

    async def rank(self, wanted: int) -> list[Match]:
        """It always looks at the same number of pieces, however many matches are wanted."""
        return rank_pieces(await self._nearest_pieces(), per_session=self.plan.goal is Goal.SESSIONS)

    async def _nearest_pieces(self) -> list[Match]:
        kinds = [self.plan.speaker] if self.plan.speaker else ["user", "assistant"]
        nearest = await self.tx.rows(
            _NEAREST, vector=self.query.vector, model=self.query.model, sessions=self.session_ids, kinds=kinds
        )
        pieces = []
        for session_id, stream_id, event_index, similarity in nearest:
            location = Location(stream_id, event_index)
            fork = self.plan.corpus.repeating_forks.get(session_id)
            if not (fork and fork.copied(location)):
                pieces.append(Match(session_id, similarity, location))
        return pieces


def rank_pieces(nearest_first: Sequence[Match], *, per_session: bool) -> list[Match]:
    """One match for each session or event, at its nearest piece. Pure."""
    grouped: dict[Hashable, list[Match]] = {}
    for piece in nearest_first:
        grouped.setdefault(piece.session_id if per_session else piece.location, []).append(piece)
    runner_up_share = RUNNER_UP_SHARE if per_session else 0
    matches = []
    for best, *others in grouped.values():
        runner_up = others[0] if others else nearest_first[-1]  # a piece that was not read is no nearer than the last
        score = (1 - runner_up_share) * best.score + runner_up_share * runner_up.score
        matches.append(Match(best.session_id, score, best.location, is_weak=best.score < LEAST_SIMILARITY))
    return sorted(matches, key=lambda match: -match.score)
