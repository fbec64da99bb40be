"""When the events that match happened: the first, the last, and how many there were.

Where reading every candidate window is affordable, all is counted. Otherwise a sample gives the estimates, and the first
and the last are found by going through the sessions by their times, from either end.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.bm25 import Floats
from kapacitor_server.search.budget import Budget
from kapacitor_server.search.corpus import Corpus, Sessions
from kapacitor_server.search.keyword.arrays import ROWS_PER_UNIT, Rows, marked, places_in_session
from kapacitor_server.search.keyword.metering import STATEMENT_UNITS
from kapacitor_server.search.keyword.passages import PASSAGE_EVENTS, location_of
from kapacitor_server.search.keyword.ranking import Ranking
from kapacitor_server.search.matches import Match

COUNTING_UNITS = 900_000
SAMPLED_WINDOWS = 384
_BLOCK_WINDOWS = 128
_EVENT_UNITS = 8
_WINDOW_UNITS = 30

Times = NDArray[np.int64]
"""Microseconds since 2000 began, as PostgreSQL sends them."""
EPOCH = np.datetime64("2000-01-01", "us")
_NO_TIME = np.iinfo(np.int64).min  # `-infinity`

_SPAN = np.dtype([("id", ">i8"), ("start", ">i8"), ("end", ">i8")])
_SESSION_SPANS = """
    SELECT string_agg(int8send(id) || timestamptz_send(started_at) || timestamptz_send(ended_at), '')
    FROM sessions WHERE tenant_id = :tenant AND id = ANY(:sessions)"""
# LIMIT keeps each lookup on the primary key, whatever the planner believes about a table that has just been filled.
_EVENT_TIMES = """
    SELECT string_agg(timestamptz_send(coalesce(e.at, '-infinity')), '' ORDER BY wanted.place)
    FROM unnest(:streams::bigint[], :indexes::int[]) WITH ORDINALITY AS wanted(stream_id, index, place)
    LEFT JOIN LATERAL (SELECT at FROM events
                       WHERE tenant_id = :tenant AND stream_id = wanted.stream_id AND index = wanted.index LIMIT 1) e ON true"""
_WINDOW_SPANS = """
    SELECT string_agg(timestamptz_send(coalesce(e.earliest, '-infinity'))
                      || timestamptz_send(coalesce(e.latest, '-infinity')), '' ORDER BY wanted.place)
    FROM unnest(:streams::bigint[], :indexes::int[]) WITH ORDINALITY AS wanted(stream_id, index, place),
         LATERAL (SELECT min(coalesce(at, '-infinity')) AS earliest, max(at) AS latest FROM events
                  WHERE tenant_id = :tenant AND stream_id = wanted.stream_id
                    AND index >= wanted.index AND index < wanted.index + :events::int) e"""


class Events(NamedTuple):
    """Some matching events. One with no time of its own has its session's start."""

    rows: Rows
    """Of their windows, among the candidates."""
    slots: NDArray[np.intp]
    sessions: Sessions
    times: Times


class Candidates(NamedTuple):
    """Every window that may hold a match, for estimating from those that were read."""

    sessions: Sessions
    times: Times
    """Guessed from their sessions' times."""
    was_read: NDArray[np.bool_]
    matches: Floats
    """How many events matched in each window that was read."""


@dataclass(frozen=True)
class Occurrences:
    first: Match
    last: Match
    found: Events
    """It includes the first and the last."""
    estimate_from: Candidates | None
    """None if `found` has every match."""


class OccurrenceReader:
    def __init__(self, tx: Tx, corpus: Corpus, ranking: Ranking, budget: Budget) -> None:
        self._tx = tx
        self._corpus = corpus
        self._ranking = ranking
        self._budget = budget
        self._windows = ranking.candidates.windows
        self._sessions = ranking.candidates.sessions
        self._rows = ranking.rows_with_every_word()
        self._is_unread = marked(self._rows, len(self._windows))
        self._starts = np.zeros(len(corpus), np.int64)
        self._ends = np.zeros(len(corpus), np.int64)
        self._found: list[Events] = []

    async def read(self) -> Occurrences | None:
        if not len(self._rows):
            return None
        sessions = np.flatnonzero(marked(self._sessions[self._rows], len(self._corpus)))
        await self._read_spans(sessions)
        await self._count()
        sample = self._candidates() if self._is_unread.any() else None
        if sample:
            await self._read_outermost(sessions, self._starts, direction=1)
            await self._read_outermost(sessions, self._ends, direction=-1)
        if not self._found:
            return None
        found = self._all_found()
        in_order = np.lexsort((found.slots, found.rows, found.times))
        first, last = self._match(found, in_order[0]), self._match(found, in_order[-1])
        return Occurrences(first, last, found, sample if self._is_unread.any() else None)

    async def _read_spans(self, sessions: Sessions) -> None:
        await self._budget.spend(STATEMENT_UNITS + len(sessions))
        spans = np.frombuffer(await self._tx.value(_SESSION_SPANS, sessions=self._corpus.ids[sessions].tolist()), _SPAN)
        positions = np.searchsorted(self._corpus.ids, spans["id"])
        self._starts[positions] = spans["start"]
        self._ends[positions] = np.maximum(spans["start"], spans["end"])

    async def _count(self) -> None:
        """Reads in a fixed random order, so that wherever it stops, what it has read is a fair sample."""
        shuffled = np.random.default_rng(0).permutation(self._rows)
        spent_before = self._budget.spent
        for start in range(0, len(shuffled), _BLOCK_WINDOWS):
            spent = self._budget.spent - spent_before
            is_unaffordable = start >= SAMPLED_WINDOWS and spent * len(shuffled) / start > COUNTING_UNITS
            if is_unaffordable or spent > COUNTING_UNITS or self._budget.refuses():
                return
            await self._read_windows(np.sort(shuffled[start : start + _BLOCK_WINDOWS]))

    async def _read_outermost(self, sessions: Sessions, bounds: Times, direction: int) -> None:
        """Reads until nothing unread can be earlier than what was found, or with a direction of -1, later.

        A session's times enclose those of its events, which need not be in order themselves.
        """
        sessions = sessions[np.argsort(direction * bounds[sessions], kind="stable")]
        for batch in _growing_batches(sessions, first_size=4):
            batch = batch[self._may_be_outermost(bounds[batch], direction)]
            if not len(batch) or self._budget.refuses():
                return
            await self._budget.spend(len(self._sessions) // ROWS_PER_UNIT)
            rows = np.flatnonzero(marked(batch, len(self._corpus))[self._sessions] & self._is_unread)
            window_bounds = await self._window_bounds(rows, direction)
            for block in _growing_batches(np.argsort(direction * window_bounds, kind="stable"), first_size=4):
                block = block[self._may_be_outermost(window_bounds[block], direction)]
                if not len(block) or self._budget.refuses():
                    break
                await self._read_windows(np.sort(rows[block]))

    def _may_be_outermost(self, bounds: Times, direction: int) -> NDArray[np.bool_]:
        if not self._found:
            return np.ones(len(bounds), bool)
        outermost = min(int((direction * events.times).min()) for events in self._found)
        return direction * bounds <= outermost

    async def _window_bounds(self, rows: Rows, direction: int) -> Times:
        """The time of each window's earliest event, or with a direction of -1, of its latest."""
        if not len(rows):
            return np.zeros(0, np.int64)
        await self._budget.spend(STATEMENT_UNITS + _WINDOW_UNITS * len(rows))
        packed = await self._tx.value(_WINDOW_SPANS, **self._located(rows, np.zeros_like(rows)), events=PASSAGE_EVENTS)
        spans = np.frombuffer(packed, ">i8").reshape(-1, 2)
        return self._or_session_start(spans[:, 0 if direction > 0 else 1], rows)

    async def _read_windows(self, rows: Rows) -> None:
        self._is_unread[rows] = False
        rows, slots = await self._ranking.matching_events(rows)
        if len(rows):
            await self._budget.spend(STATEMENT_UNITS + _EVENT_UNITS * len(rows))
            times = np.frombuffer(await self._tx.value(_EVENT_TIMES, **self._located(rows, slots)), ">i8")
            self._found.append(Events(rows, slots, self._sessions[rows], self._or_session_start(times, rows)))

    def _located(self, rows: Rows, slots: NDArray[np.intp]) -> dict[str, tuple[int, ...]]:
        streams, indexes = zip(*map(location_of, self._windows[rows].tolist(), slots.tolist()), strict=True)
        return {"streams": streams, "indexes": indexes}

    def _or_session_start(self, times: Times, rows: Rows) -> Times:
        return np.where(times == _NO_TIME, self._starts[self._sessions[rows]], times)

    def _all_found(self) -> Events:
        return Events(*map(np.concatenate, zip(*self._found, strict=True)))

    def _match(self, found: Events, number: int) -> Match:
        location = location_of(int(self._windows[found.rows[number]]), int(found.slots[number]))
        return Match(int(self._corpus.ids[found.sessions[number]]), 0, location)

    def _candidates(self) -> Candidates:
        """A session's windows are taken to be spread evenly over its time."""
        sessions = self._sessions[self._rows]
        share_of_session = (places_in_session(sessions) + 0.5) / np.bincount(sessions)[sessions]
        durations = (self._ends - self._starts)[sessions]
        times = self._starts[sessions] + (share_of_session * durations).astype(np.int64)
        matching_rows = self._all_found().rows if self._found else self._rows[:0]
        matches = np.bincount(matching_rows, minlength=len(self._windows))[self._rows]
        return Candidates(sessions, times, ~self._is_unread[self._rows], matches.astype(float))


def _growing_batches(items: NDArray[np.intp], first_size: int) -> Iterator[NDArray[np.intp]]:
    """The first few usually settle it. Where they do not, fewer and larger steps are cheaper."""
    start, size = 0, first_size
    while start < len(items):
        yield items[start : start + size]
        start += size
        size = min(size * 4, _BLOCK_WINDOWS)
