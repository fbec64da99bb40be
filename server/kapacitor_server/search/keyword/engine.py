"""The keyword engine, as the rest of search sees it."""

import asyncio
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.bm25 import Floats, idf
from kapacitor_server.search.corpus import Sessions
from kapacitor_server.search.findings import WordFindings
from kapacitor_server.search.forks import Fork
from kapacitor_server.search.keyword.metering import MeteredReader
from kapacitor_server.search.keyword.notes import note_scores
from kapacitor_server.search.keyword.occurrences import OccurrenceReader, Occurrences
from kapacitor_server.search.keyword.packed_reader import PackedIndex
from kapacitor_server.search.keyword.ranking import NO_CANDIDATE, Ranking
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.keyword.requirements import Requirements, requirements_of
from kapacitor_server.search.keyword.terms import ChosenTerms, choose_terms
from kapacitor_server.search.keyword.widening import Surroundings
from kapacitor_server.search.matches import Match
from kapacitor_server.search.plan import Goal, Plan

_IN_A_THREAD_FROM_POSTINGS = 100_000
_CHECKED_AT_ONCE = 32


@dataclass(frozen=True)
class KeywordEngine:
    _plan: Plan
    _index: IndexReader
    _surroundings: Surroundings
    _terms: ChosenTerms
    _requirements: Requirements

    @classmethod
    async def prepare(cls, tx: Tx, plan: Plan) -> "KeywordEngine":
        """Looks the plan's words up in the index."""
        packed = await PackedIndex.open(tx) if plan.may_use_packed else None
        repo_keys = plan.narrowing.repo.keys
        index = MeteredReader(tx, plan.corpus, plan.tiers, repo_keys, plan.stream_ids, packed, budget=plan.budget)
        surroundings = Surroundings(plan, index)
        terms = await choose_terms(plan, index, surroundings)
        engine = cls(plan, index, surroundings, terms, await requirements_of(plan, index, terms))
        if sum(len(term.postings) for term in terms.scored) >= _IN_A_THREAD_FROM_POSTINGS:
            # numpy releases the GIL. The cached property is filled by hand, as its lock is shared by all engines.
            ranking = await asyncio.to_thread(Ranking, index, terms.scored, engine._weights, engine._requirements)
            vars(engine)["_ranking"] = ranking
        return engine

    async def rank(self, wanted: int) -> list[Match]:
        if not self._has_candidates:
            return []
        if self._plan.goal is Goal.SESSIONS:
            return await self._ranking.best_sessions(wanted)
        return await self._ranking.best_events(wanted)

    def rough_session_scores(self) -> Floats:
        """By position in the corpus, from the postings alone. A session that cannot match has `NO_CANDIDATE`."""
        if not self._has_candidates:
            return np.full(len(self._plan.corpus), NO_CANDIDATE)
        return self._ranking.rough_session_scores()

    async def best_in(self, sessions: Sessions) -> list[Match]:
        """Best first, the match of each of these sessions that has one."""
        return await self._ranking.best_in(sessions) if self._has_candidates else []

    async def note_scores(self) -> Floats:
        """By position in the corpus, how well each session's written note matches."""
        is_about_events = self._plan.speaker or self._plan.stream_ids is not None
        if is_about_events or not self._has_candidates:
            return np.zeros(len(self._plan.corpus))
        return await note_scores(self._index, [term.forms for term in self._terms.scored], self._weights)

    @property
    def word_count(self) -> int:
        return len(self._terms.alternatives)

    @functools.cached_property
    def total_weight(self) -> float:
        """Of the query's own words, without their synonyms. It is never 0."""
        if not self._has_candidates:
            return 1
        return float(sum(self._weights[alternatives[0]] for alternatives in self._terms.alternatives)) or 1

    def held_share(self, session: int) -> float:
        """How much of the query one window of a session holds. A match that has the required words lacks nothing."""
        if not self._has_candidates:
            return 0
        held = self._ranking.most_weight_held(session) / self.total_weight
        return 1 if self.has_requirements and self._ranking.has_candidate_in(session) else held

    @property
    def findings(self) -> WordFindings:
        return self._terms.findings

    @property
    def has_requirements(self) -> bool:
        """Whether a match has to hold certain words."""
        return self._requirements.of_the_hit is not None or self._plan.all_terms

    @property
    def needs_its_words(self) -> bool:
        """Whether meaning may only reorder the matches. Who looks for a name from code has no use for a similar one."""
        terms = self._plan.query.terms
        return self.has_requirements or (bool(terms) and not any(term.is_plain_word for term in terms))

    @property
    def eligible_session_ids(self) -> list[int]:
        """The sessions that no exclusion or requirement rules out, as far as the index can tell."""
        session_ids: list[int] = self._plan.corpus.ids[self._requirements.eligible].tolist()
        return session_ids

    @property
    def repeating_forks(self) -> Mapping[int, Fork]:
        """By id, the forks whose copied history every engine must skip, as an eligible session holds it too."""
        return self._requirements.repeating_forks

    @property
    def term_weights(self) -> dict[str, float]:
        """The terms for a snippet to mark, and how much each matters."""
        weights = self._weights.tolist() if self._has_candidates else [1.0] * len(self._terms.scored)
        return {form: weight for term, weight in zip(self._terms.scored, weights, strict=True) for form in term.forms}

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

    async def count_elsewhere(self, matches: Sequence[Match]) -> dict[str, int]:
        """For a thin result: how many more sessions a wider search would find, in each place where there are any."""
        terms = self._plan.query.main_terms
        missing = self.findings.missing
        if not terms:
            return {}
        if not missing:
            already_found = {match.session_id for match in matches}
            counts = await self._surroundings.count_with_all([term.forms for term in terms], already_found)
        elif self._terms.found_nowhere.issuperset(missing):
            return {}
        else:
            counts = await self._surroundings.count_with_any([term.forms for term in terms if term.word in missing])
        return {place: count for place, count in counts.items() if count}

    @property
    def _has_candidates(self) -> bool:
        has_windows = self._requirements.of_the_hit or any(term.postings for term in self._terms.scored)
        return bool(has_windows and len(self._plan.corpus))

    @functools.cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self._index, self._terms.scored, self._weights, self._requirements)

    @functools.cached_property
    def _weights(self) -> Floats:
        """Each scored term's idf among windows."""
        total = self._index.total_windows
        windows_holding = np.array([term.windows_holding(total) for term in self._terms.scored], float)
        boosts = np.array([term.boost for term in self._terms.scored], float)
        weights: Floats = idf(total, windows_holding) * boosts
        return weights
