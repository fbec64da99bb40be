"""Phrases and exact words. The index narrows them down to a few events, and the text of those decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.keyword.passages import PASSAGE_EVENTS, SlotKind, location_of
from kapacitor_server.search.keyword.postings import Postings
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.keyword.scoring import bits_by_slot
from kapacitor_server.search.query import Phrase
from kapacitor_server.text.phrases import holds_phrase

_WINDOWS_PER_READ = 60
_READ_GROWTH = 6

Cell = tuple[int, int]
"""A row in an array of windows, and a slot."""


@dataclass(frozen=True)
class Condition:
    """An event meets it by holding any of the phrases."""

    index: IndexReader
    phrases: list[Phrase]
    candidates: Postings

    @classmethod
    async def prepare(cls, index: IndexReader, phrases: list[Phrase]) -> "Condition":
        return cls(index, phrases, Postings.union([await _candidates(index, phrase) for phrase in phrases]))

    @classmethod
    def any_of(cls, conditions: Sequence["Condition"]) -> "Condition":
        phrases = [phrase for condition in conditions for phrase in condition.phrases]
        return cls(conditions[0].index, phrases, Postings.union([condition.candidates for condition in conditions]))

    async def possible_in(self, windows: list[int]) -> NDArray[np.bool_]:
        """By window and slot: the events that have all the terms of a phrase, in whatever order."""
        slots = await self.index.slots(windows, [forms for phrase in self.phrases for forms in phrase.needs])
        possible = np.zeros(len(windows), np.uint32)
        first_term = 0
        for phrase in self.phrases:
            its_masks = slots.masks[:, first_term : first_term + len(phrase.needs)]
            possible |= np.bitwise_and.reduce(its_masks, axis=1)
            first_term += len(phrase.needs)
        is_filled = slots.kinds != SlotKind.EMPTY
        by_slot: NDArray[np.bool_] = bits_by_slot(possible).astype(bool) & is_filled
        return by_slot

    async def confirm(self, windows: list[int], merit: NDArray[Any], sessions: list[int] | None) -> NDArray[np.bool_]:
        """By window and slot: which events with any merit do hold a phrase.

        Given each window's session, it stops at the best such event of each session.
        """
        met = np.zeros(merit.shape, bool)
        queues = _reading_queues(windows, merit, sessions)
        reads_per_queue = 1  # the best candidate is usually right; where it is not, read ever more at once
        while queues:
            next_up = [queue[:reads_per_queue] for queue in queues]
            locations = {cell: location_of(windows[cell[0]], cell[1]) for cells in next_up for cell in cells}
            texts = await self.index.texts(list(locations.values()))
            unfinished = []
            for queue, cells in zip(queues, next_up, strict=True):
                if first_holding := next((cell for cell in cells if self._is_in(texts[locations[cell]])), None):
                    met[first_holding] = True
                elif len(queue) > len(cells):
                    unfinished.append(queue[len(cells) :])
            queues = unfinished
            reads_per_queue *= _READ_GROWTH
        return met

    async def sessions_meeting(self, sessions: NDArray[np.intp]) -> NDArray[np.intp]:
        unread = self.candidates.where(np.isin(self.candidates.sessions, sessions))
        meeting: list[int] = []
        while len(unread):
            is_read_now = np.arange(len(unread)) < _WINDOWS_PER_READ
            reading = unread.where(is_read_now)
            windows = reading.windows.tolist()
            met = await self.confirm(windows, await self.possible_in(windows), reading.sessions.tolist())
            meeting += reading.sessions[met.any(axis=1)].tolist()
            unread = unread.where(~is_read_now & ~np.isin(unread.sessions, meeting))
        return np.unique(np.array(meeting, np.intp))

    def _is_in(self, text: str) -> bool:
        return any(holds_phrase(text, phrase.words) for phrase in self.phrases)


async def _candidates(index: IndexReader, phrase: Phrase) -> Postings:
    if not phrase.needs:  # only stop words, which are not indexed
        return await index.with_words(phrase.words, None)
    with_terms = await index.holding_all(phrase.needs)
    if len(with_terms) and len(phrase.words) > 1:
        return await index.with_words(phrase.words, with_terms)
    return with_terms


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
