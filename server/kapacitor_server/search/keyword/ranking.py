"""Decides what to read, and in which order. The formulas are in `scoring`.

1. Every candidate window gets a rough score from the postings, which are already in memory.
2. The best windows are read a block at a time, and their events are scored one by one.

Blocks have a fixed size and are sorted only within themselves, so a result's place does not depend on the page.
Once the budget refuses, no further block is read.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.bm25 import Floats
from kapacitor_server.search.corpus import Sessions
from kapacitor_server.search.keyword import scoring
from kapacitor_server.search.keyword.arrays import (
    ROWS_PER_UNIT,
    Rows,
    blocks_best_first,
    marked,
    rows_holding,
    weighed_union,
)
from kapacitor_server.search.keyword.passages import SlotKind, location_of
from kapacitor_server.search.keyword.postings import Postings, ScoredTerm
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.keyword.requirements import Requirements
from kapacitor_server.search.keyword.scoring import ScoredWindows, SessionHit, SessionScores, UnspokenHit
from kapacitor_server.search.matches import Location, Match
from kapacitor_server.search.texts import Header

# Larger blocks were measured, and ranked no better.
BLOCK_SESSIONS = 16
BLOCK_WINDOWS = 48
NO_CANDIDATE = -1.0
_BRANCH_SLOT = Header._fields.index("branch")
_BLOCK_UNITS = 50
_SCORING_UNITS = 600


class Ranking:
    def __init__(
        self, index: IndexReader, terms: Sequence[ScoredTerm], term_weights: Floats, requirements: Requirements
    ) -> None:
        self._index = index
        self._corpus = index.corpus
        self._terms = terms
        self._requirements = requirements
        self._budget = requirements.budget
        self._boosts = np.array([term.boost for term in terms], float)
        self.candidates, self._held_weights = self._candidate_windows(term_weights)
        self._session_scores = SessionScores.of(self._windows_by_term(), self._corpus.term_counts, self._boosts)
        self._rough_scores = self._score_roughly()
        self._best_by_session = np.full(len(self._corpus), NO_CANDIDATE)
        np.maximum.at(self._best_by_session, self.candidates.sessions, self._rough_scores)
        self._most_held: dict[int, float] = {}
        self._was_checked = np.zeros(len(self._corpus), bool)
        self._meets_conditions = np.zeros(len(self._corpus), bool)

    # Step 1

    def _candidate_windows(self, term_weights: Floats) -> tuple[Postings, Floats]:
        """With the summed weight of the terms that each holds."""
        if condition := self._requirements.of_the_hit:
            found = condition.candidates
            held_weights = np.zeros(len(found))
            for term, weight in zip(self._terms, term_weights, strict=True):
                held_weights[rows_holding(found.windows, term.postings.windows)] += weight
        else:
            found, held_weights = weighed_union([term.postings for term in self._terms], term_weights)
        if self._requirements.eligible.all():
            return found, held_weights
        kept = np.flatnonzero(self._requirements.eligible[found.sessions])
        return found.where(kept), held_weights[kept]

    def _windows_by_term(self) -> Floats:
        """By session and term: how many windows hold it. For a term that was not read, the sample's share of them."""
        counts = np.empty((len(self._corpus), len(self._terms)))
        for number, term in enumerate(self._terms):
            if term.sampled_share:
                counts[:, number] = self._index.windows_by_session * term.sampled_share
            else:
                counts[:, number] = np.bincount(term.postings.sessions, minlength=len(self._corpus))
        return counts

    def most_weight_held(self, session: int) -> float:
        """The summed weight of the terms in the session's fullest window."""
        if not self.has_candidate_in(session):
            return 0
        if session not in self._most_held:
            self._most_held[session] = float(self._held_weights[self.candidates.sessions == session].max())
        return self._most_held[session]

    def has_candidate_in(self, session: int) -> bool:
        return bool(self._best_by_session[session] > NO_CANDIDATE)

    def _score_roughly(self) -> Floats:
        candidates = self.candidates
        if not len(candidates):
            return np.zeros(0)
        average_length = max(self._corpus.term_counts.sum() / self._index.total_windows, 1)
        own_scores = scoring.window_scores(self._held_weights, candidates.term_counts, average_length)
        session_scores = self._session_scores.of_all()[candidates.sessions]
        return scoring.with_session(session_scores, own_scores).round(9)  # rounding noise must not break a tie

    def _best_first(self, rows: Rows) -> Rows:
        """Of equal windows, the newest comes first."""
        return rows[np.argsort(self._rough_scores[rows], kind="stable")[::-1]]

    def rough_session_scores(self) -> Floats:
        """By position in the corpus, the rough score of each session's best window, or `NO_CANDIDATE`."""
        return self._best_by_session.copy()

    def rows_with_every_word(self) -> Rows:
        """The candidate windows of events that hold each of the words that a hit must have."""
        windows = self.candidates.windows
        is_possible = windows >= 0
        for alternatives in self._requirements.terms_of_the_hit:
            holding = [rows_holding(windows, self._terms[number].postings.windows) for number in alternatives]
            is_possible &= marked(np.concatenate(holding), len(windows))
        return np.flatnonzero(is_possible)

    # Step 2

    async def best_sessions(self, wanted: int) -> list[Match]:
        """One match for each session."""
        with_candidates = np.flatnonzero(self._best_by_session > NO_CANDIDATE)
        matches: list[Match] = []
        for block in blocks_best_first(with_candidates, self._best_by_session, BLOCK_SESSIONS):
            if self._budget.refuses():
                break
            matches += await self.best_in(block)
            if len(matches) >= wanted:
                break
        return matches

    async def best_in(self, block: Sessions) -> list[Match]:
        """Best first, the match of each of these sessions that has one."""
        block = await self._meeting_conditions(block)
        return sorted(await self._hit_of_each(block), key=_result_order) if len(block) else []

    async def _hit_of_each(self, block: Sessions) -> list[Match]:
        """A session's best windows may have no event that counts, as with a `speaker`. Then its others are read."""
        session_of_row = self.candidates.sessions
        lacks_a_hit = marked(block, len(self._corpus))
        await self._budget.spend(len(session_of_row) // ROWS_PER_UNIT)
        of_block = self._best_first(np.flatnonzero(lacks_a_hit[session_of_row]))
        unread = of_block
        hits: dict[int, SessionHit] = {}
        unspoken: dict[int, UnspokenHit] = {}
        in_derived_text: dict[int, SessionHit] = {}
        while len(unread) and not self._budget.refuses():
            is_read_now = np.arange(len(unread)) < BLOCK_WINDOWS
            _, best_of_each_session = np.unique(session_of_row[unread], return_index=True)
            is_read_now[best_of_each_session] = True
            scored = await self._score_events(unread[is_read_now], one_per_session=True)
            found = scoring.hit_of_each_session(scored)
            hits |= found
            unspoken |= scoring.unspoken_hits(found, scored)
            in_derived_text |= scoring.hits_in_derived_text(found, scored)
            lacks_a_hit[list(found)] = False
            unread = unread[~is_read_now & lacks_a_hit[session_of_row[unread]]]
        hits |= await self._moved_to_speech(unspoken)
        hits |= await self._moved_to_events(in_derived_text, of_block)
        return [
            Match(int(self._corpus.ids[session]), hit.score, location_of(hit.window, hit.slot))
            for session, hit in hits.items()
        ]

    async def _moved_to_speech(self, unspoken: dict[int, UnspokenHit]) -> dict[int, SessionHit]:
        """A tool call shows that something was looked at. The words around it say why."""
        if not unspoken or self._requirements.speaker:
            return {}
        around = [hit.window + step for hit, _ in unspoken.values() for step in (-1, 0, 1)]
        rows = rows_holding(self.candidates.windows, np.unique(around))
        speech = await self._score_events(rows, one_per_session=False, only_speech=True)
        return {session: scoring.speech_near(hit, speech) for session, hit in unspoken.items()}

    async def _moved_to_events(self, in_derived_text: dict[int, SessionHit], best_first: Rows) -> dict[int, SessionHit]:
        """A derived summary quotes events, which can be opened. Longer sessions may have kept those from being read."""
        if not in_derived_text:
            return {}
        session_of_row = self.candidates.sessions
        is_of_these = np.isin(session_of_row[best_first], list(in_derived_text))
        rows = best_first[is_of_these & (self.candidates.windows[best_first] >= 0)]
        if not len(rows):
            return {}
        _, best_of_each_session = np.unique(session_of_row[rows], return_index=True)
        scored = await self._score_events(rows[best_of_each_session], one_per_session=True)
        found = scoring.hit_of_each_session(scored)
        found |= await self._moved_to_speech(scoring.unspoken_hits(found, scored))
        return {session: hit._replace(score=in_derived_text[session].score) for session, hit in found.items()}

    async def best_events(self, wanted: int) -> list[Match]:
        """Every matching event. Headers are left out, as they are no turn."""
        of_events = np.flatnonzero(self.candidates.windows >= 0)
        matches: list[Match] = []
        for block in blocks_best_first(of_events, self._rough_scores, BLOCK_WINDOWS):
            if self._budget.refuses():
                break
            block = await self._in_sessions_meeting_conditions(block)
            if len(block):
                scored = await self._score_events(block, one_per_session=False)
                matches += sorted(self._every_match(scored), key=_result_order)
            if len(matches) >= wanted:
                break
        return matches

    async def matching_events(self, rows: Rows) -> tuple[Rows, NDArray[np.intp]]:
        """The row and the slot of every matching event in these windows."""
        rows = await self._in_sessions_meeting_conditions(rows)
        if not len(rows):
            return rows, rows
        places, slots = np.nonzero((await self._score_events(rows, one_per_session=False)).scores)
        return rows[places], slots

    def _every_match(self, scored: ScoredWindows) -> list[Match]:
        rows, slots = np.nonzero(scored.scores)
        session_ids = self._corpus.ids[scored.sessions[rows]]
        totals = scoring.with_session(scored.session_scores[rows], scored.scores[rows, slots])
        locations = map(location_of, scored.windows[rows].tolist(), slots.tolist())
        return list(map(Match, session_ids.tolist(), totals.tolist(), locations))

    async def _in_sessions_meeting_conditions(self, rows: Rows) -> Rows:
        its_sessions = self.candidates.sessions[rows]
        meeting = marked(await self._meeting_conditions(its_sessions), len(self._corpus))
        return rows[meeting[its_sessions]]

    async def _meeting_conditions(self, sessions: Sessions) -> Sessions:
        await self._budget.spend(_BLOCK_UNITS)
        if self._budget.refuses():
            return sessions[:0]
        sessions = sessions[await self._requirements.excluded_phrases.are_clear(sessions)]
        if not self._requirements.of_the_session:
            return sessions
        # A session comes up again with each block of turns, and is read only the first time.
        unchecked = np.unique(sessions[~self._was_checked[sessions]])
        self._was_checked[unchecked] = True
        for condition in self._requirements.of_the_session:
            if len(unchecked):
                unchecked = await condition.sessions_meeting(unchecked)
        self._meets_conditions[unchecked] = True
        return sessions[self._meets_conditions[sessions]]

    async def _score_events(self, rows: Rows, *, one_per_session: bool, only_speech: bool = False) -> ScoredWindows:
        block = self.candidates.where(rows)
        windows = block.windows.tolist()
        condition = self._requirements.of_the_hit
        scored_forms = [term.forms for term in self._terms]
        slots = await self._index.slots(windows, scored_forms + (condition.needs if condition else []))
        await self._budget.spend(_SCORING_UNITS)
        term_masks, condition_masks = np.hsplit(slots.masks, [len(scored_forms)])
        allowed = self._allowed_slots(block, slots.kinds)
        masks = term_masks & scoring.masks_of(allowed)
        holds = scoring.bits_by_slot(masks).astype(np.float32)

        windows_holding = np.array([term.windows_holding(self._index.total_windows) for term in self._terms])
        weights = scoring.term_weights_among_events(
            masks, windows_holding, float(self._corpus.event_counts.sum()), self._boosts
        )
        presence = holds * scoring.event_strengths(slots.lengths, slots.kinds)[:, None]
        nearby = scoring.with_neighbours(presence, slots.kinds, is_header=block.windows < 0)
        scores = scoring.event_scores(nearby, weights)
        own_weights = (weights @ holds).astype(float)

        # Neighbours add to an event's score, but the event itself must hold a term, or the phrase.
        can_be_hit = condition.possible_in(condition_masks, slots.kinds) & allowed if condition else own_weights > 0
        for alternatives in self._requirements.terms_of_the_hit:
            can_be_hit &= holds[:, alternatives].any(axis=1)
        if only_speech:
            can_be_hit &= scoring.is_speech(slots.kinds)
        if condition:
            sessions = block.sessions.tolist() if one_per_session else None
            can_be_hit, _ = await condition.confirm(windows, scores * can_be_hit, sessions)

        count_corrections = np.bitwise_count(masks).astype(float) - (term_masks > 0)
        return ScoredWindows(
            windows=block.windows,
            sessions=block.sessions,
            session_scores=self._session_scores.refined(block.sessions, count_corrections),
            scores=scores * can_be_hit,
            own_weights=own_weights * can_be_hit,
            kinds=slots.kinds,
        )

    def _allowed_slots(self, block: Postings, kinds: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """Leaves out other speakers, and what a fork copied from another searched session."""
        speaker = self._requirements.speaker
        allowed: NDArray[np.bool_] = kinds == speaker if speaker else kinds != SlotKind.EMPTY
        forks = self._requirements.repeating_forks
        if not forks:
            return allowed
        for row, session_id in enumerate(self._corpus.ids[block.sessions].tolist()):
            if fork := forks.get(session_id):
                first = location_of(int(block.windows[row]), slot=0)
                if fork.copied(first):
                    allowed[row, : fork.copied_events - first.event_index] = False
                may_quote_the_copy = kinds[row] == SlotKind.DERIVED
                may_quote_the_copy[_BRANCH_SLOT] = False
                allowed[row] &= ~may_quote_the_copy
        return allowed


def _result_order(match: Match) -> tuple[float, int, Location]:
    """Best first. Among equals: the newest session, then its earliest event."""
    return -round(match.score, 5), -match.session_id, match.location
