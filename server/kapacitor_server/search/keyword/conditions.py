"""Phrases and exact words. The index narrows them down to a few events, and the text of those decides."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.budget import Budget
from kapacitor_server.search.corpus import Sessions
from kapacitor_server.search.keyword.arrays import ROWS_PER_UNIT, marked, places_in_session
from kapacitor_server.search.keyword.passages import PASSAGE_EVENTS, SlotKind, location_of
from kapacitor_server.search.keyword.postings import Postings
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.keyword.scoring import bits_by_slot
from kapacitor_server.search.query import Forms, Phrase
from kapacitor_server.text.phrases import PhraseFinder

_WINDOWS_PER_READ = 60
_READ_GROWTH = 6
_TEXTS_PER_READ = 64
_CHARACTERS_PER_UNIT = 40

Cell = tuple[int, int]
"""A row in an array of windows, and a slot."""


@dataclass(frozen=True)
class Condition:
    """An event meets it by holding any of the phrases. One that the budget leaves unread does not meet it."""

    index: IndexReader
    phrases: list[Phrase]
    candidates: Postings
    budget: Budget

    @classmethod
    async def prepare(cls, index: IndexReader, phrases: list[Phrase], budget: Budget) -> "Condition":
        return cls(index, phrases, Postings.union([await _candidates(index, phrase) for phrase in phrases]), budget)

    @classmethod
    def any_of(cls, conditions: Sequence["Condition"]) -> "Condition":
        phrases = [phrase for condition in conditions for phrase in condition.phrases]
        candidates = Postings.union([condition.candidates for condition in conditions])
        return cls(conditions[0].index, phrases, candidates, conditions[0].budget)

    @property
    def needs(self) -> list[Forms]:
        """The terms of each phrase in turn."""
        return [forms for phrase in self.phrases for forms in phrase.needs]

    def possible_in(self, masks: NDArray[np.uint32], kinds: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """By window and slot: the events that have all the terms of a phrase, in whatever order.

        `masks` is by window and by term of `needs`.
        """
        possible = np.zeros(len(masks), np.uint32)
        first_term = 0
        for phrase in self.phrases:
            its_masks = masks[:, first_term : first_term + len(phrase.needs)]
            possible |= np.bitwise_and.reduce(its_masks, axis=1)
            first_term += len(phrase.needs)
        by_slot: NDArray[np.bool_] = bits_by_slot(possible).astype(bool) & (kinds != SlotKind.EMPTY)
        return by_slot

    async def confirm(
        self, windows: list[int], merit: NDArray[Any], sessions: list[int] | None, budget_share: float = 1
    ) -> tuple[NDArray[np.bool_], bool]:
        """By window and slot: which events with any merit do hold a phrase. Then whether the budget let it finish.

        Given each window's session, it stops at the best such event of each session.
        """
        met = np.zeros(merit.shape, bool)
        queues = _reading_queues(windows, merit, sessions)
        reads_per_queue = 1  # the best candidate is usually right; where it is not, read ever more at once
        while queues:
            unfinished = []
            queues_per_read = max(_TEXTS_PER_READ // reads_per_queue, 1)
            for start in range(0, len(queues), queues_per_read):
                if self.budget.refuses(budget_share):
                    return met, False
                some = queues[start : start + queues_per_read]
                next_up = [queue[:reads_per_queue] for queue in some]
                for queue, first_holding in zip(some, await self._first_holding(windows, next_up), strict=True):
                    if first_holding:
                        met[first_holding] = True
                    elif len(queue) > reads_per_queue:
                        unfinished.append(queue[reads_per_queue:])
            queues = unfinished
            reads_per_queue = min(reads_per_queue * _READ_GROWTH, _TEXTS_PER_READ)
        return met, True

    async def _first_holding(self, windows: list[int], queues: list[list[Cell]]) -> list[Cell | None]:
        locations = {cell: location_of(windows[cell[0]], cell[1]) for queue in queues for cell in queue}
        texts = await self.index.texts(list(locations.values()))
        firsts: list[Cell | None] = [None] * len(queues)
        for number, queue in enumerate(queues):
            for cell in queue:
                text = texts[locations[cell]]
                await self.budget.spend(len(text) // _CHARACTERS_PER_UNIT)
                if self._finder.is_in(text):
                    firsts[number] = cell
                    break
        return firsts

    async def check_sessions(self, sessions: Sessions, budget_share: float = 1) -> tuple[Sessions, bool]:
        """Those of these sessions that are known to meet it, and whether the others are known not to."""
        session_count = len(self.index.corpus)
        await self.budget.spend(len(self.candidates) // ROWS_PER_UNIT)
        unread = self.candidates.where(np.flatnonzero(marked(sessions, session_count)[self.candidates.sessions]))
        # One window settles most sessions, so each session's first is read before any second.
        unread = unread.where(np.argsort(places_in_session(unread.sessions), kind="stable"))
        is_meeting = np.zeros(session_count, bool)
        is_complete = True
        while len(unread) and is_complete:
            if self.budget.refuses(budget_share):
                return np.flatnonzero(is_meeting), False
            is_read_now = np.arange(len(unread)) < _WINDOWS_PER_READ
            reading = unread.where(is_read_now)
            windows = reading.windows.tolist()
            slots = await self.index.slots(windows, self.needs)
            possible = self.possible_in(slots.masks, slots.kinds)
            met, is_complete = await self.confirm(windows, possible, reading.sessions.tolist(), budget_share)
            is_meeting[reading.sessions[met.any(axis=1)]] = True
            unread = unread.where(~is_read_now & ~is_meeting[unread.sessions])
        return np.flatnonzero(is_meeting), is_complete

    async def sessions_meeting(self, sessions: Sessions) -> Sessions:
        meeting, _ = await self.check_sessions(sessions)
        return meeting

    @functools.cached_property
    def _finder(self) -> PhraseFinder:
        return PhraseFinder(phrase.words for phrase in self.phrases)


async def _candidates(index: IndexReader, phrase: Phrase) -> Postings:
    if not phrase.needs:  # only stop words, which are not indexed
        return await index.with_words(phrase.words, None)
    return await index.holding_all(phrase.needs, phrase.words if len(phrase.words) > 1 else None)


def _reading_queues(windows: list[int], merit: NDArray[Any], sessions: list[int] | None) -> list[list[Cell]]:
    """The events with any merit, best first. Each queue is read until one of its events holds the phrase."""
    best_first = np.argsort(-merit.astype(float), axis=None, kind="stable")[: np.count_nonzero(merit)]
    alone: list[list[Cell]] = []
    by_session: dict[int, list[Cell]] = {}
    for flat_index in best_first.tolist():
        row, slot = divmod(flat_index, PASSAGE_EVENTS)
        is_header = windows[row] < 0
        # A match in a title or summary must not end the search for an event, which the caller can open.
        if sessions is None or is_header:
            alone.append([(row, slot)])
        else:
            by_session.setdefault(sessions[row], []).append((row, slot))
    return [*alone, *by_session.values()]
