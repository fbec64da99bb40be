"""The keyword engine as a search runs it: on the plan's budget, with excluded phrases checked only where needed."""

import asyncio
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.keyword.metering import MeteredReader
from kapacitor_server.search.keyword.occurrences import OccurrenceReader, Occurrences
from kapacitor_server.search.keyword.ranking import Ranking
from kapacitor_server.search.keyword.requirements import requirements_of
from kapacitor_server.search.keyword.terms import choose_terms
from kapacitor_server.search.keyword.widening import Surroundings
from kapacitor_server.search.plan import Plan

_IN_A_THREAD_FROM_POSTINGS = 100_000
_CHECKED_AT_ONCE = 32


class BudgetedEngine(KeywordEngine):
    @classmethod
    async def prepare(cls, tx: Tx, plan: Plan) -> "BudgetedEngine":
        repo_keys = plan.narrowing.repo.keys
        index = MeteredReader(tx, plan.corpus, plan.tiers, repo_keys, plan.stream_ids, budget=plan.budget)
        surroundings = Surroundings(plan, index)
        terms = await choose_terms(plan, index, surroundings)
        engine = cls(plan, index, surroundings, terms, await requirements_of(plan, index, terms))
        if sum(len(term.postings) for term in terms.scored) >= _IN_A_THREAD_FROM_POSTINGS:
            # numpy releases the GIL. The cached property is filled by hand, as its lock is shared by all engines.
            ranking = await asyncio.to_thread(Ranking, index, terms.scored, engine._weights, engine._requirements)
            vars(engine)["_ranking"] = ranking
        return engine

    def are_eligible(self, session_ids: NDArray[np.int64]) -> NDArray[np.bool_]:
        """For each of these sessions of the corpus, whether the index leaves it in."""
        return self._requirements.eligible[np.searchsorted(self._plan.corpus.ids, session_ids)]

    async def first_allowed(self, session_ids: Sequence[int] | NDArray[np.int64], wanted: int) -> list[int]:
        """The places in this list of the first `wanted` sessions that are known to hold no excluded phrase."""
        sessions = np.searchsorted(self._plan.corpus.ids, session_ids)
        places = np.arange(len(sessions))
        allowed: list[int] = []
        for start in range(0, len(places), _CHECKED_AT_ONCE):
            block = places[start : start + _CHECKED_AT_ONCE]
            allowed += block[await self._requirements.excluded_phrases.are_clear(sessions[block])].tolist()
            if len(allowed) >= wanted:
                break
        return allowed[:wanted]

    async def occurrences(self) -> Occurrences | None:
        """For a timeline. None if nothing matches."""
        if not self._has_candidates:
            return None
        return await OccurrenceReader(self._index.tx, self._plan.corpus, self._ranking, self._plan.budget).read()
