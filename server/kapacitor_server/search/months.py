"""Counts or estimates a timeline's months. Pure."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from kapacitor_server.search.bm25 import Floats
from kapacitor_server.search.keyword.occurrences import EPOCH, Candidates, Occurrences, Times

_PRIOR_WINDOWS = 20
"""A month with few sampled windows leans on the whole sample, as if it had so many more that were average."""
_MICROSECONDS_IN_A_MINUTE = 60_000_000


class Month(Struct):
    month: str
    events: int
    sessions: int


def months_of(occurrences: Occurrences, utc_offsets: Sequence[int]) -> list[Month]:
    """From the first to the last, with the empty ones between."""
    found = occurrences.found
    # A month of room on either side, as the local month may not be that of UTC.
    earliest, latest = (EPOCH + np.array([found.times.min(), found.times.max()])).astype("datetime64[M]")
    months = np.arange(earliest - np.timedelta64(1, "M"), latest + np.timedelta64(2, "M"))
    starts = _local_starts(months, utc_offsets)
    numbers = np.searchsorted(starts, found.times, side="right") - 1
    first, last = int(numbers.min()), int(numbers.max())
    events = np.bincount(numbers, minlength=len(months))
    sessions = np.bincount(_by_session(numbers, found.sessions)[0], minlength=len(months))
    if candidates := occurrences.estimate_from:
        guessed_numbers = np.clip(np.searchsorted(starts, candidates.times, side="right") - 1, first, last)
        likely_events, likely_sessions = _estimates(candidates, guessed_numbers, len(months))
        # What was seen is a floor, and a month has either both events and sessions or neither.
        events = np.maximum(events, likely_events.round().astype(int))
        sessions = np.clip(np.maximum(sessions, likely_sessions.round().astype(int)), events > 0, events)
    return [Month(str(months[each]), int(events[each]), int(sessions[each])) for each in range(first, last + 1)]


def _local_starts(months: NDArray[np.datetime64], utc_offsets: Sequence[int]) -> Times:
    minutes_east = np.array(utc_offsets)[months.astype(np.int64) % 12]
    starts: Times = (months - EPOCH).astype(np.int64) - minutes_east * _MICROSECONDS_IN_A_MINUTE
    return starts


def _by_session(numbers: NDArray[np.intp], sessions: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each distinct pair of a month and a session: the month's number, and how often the pair occurs."""
    session_count = int(sessions.max()) + 1
    pairs, counts = np.unique(numbers * session_count + sessions, return_counts=True)
    return pairs // session_count, counts


def _estimates(candidates: Candidates, numbers: NDArray[np.intp], month_count: int) -> tuple[Floats, Floats]:
    """By month, the events and the sessions, if the unread windows are like those that were read."""
    read_numbers = numbers[candidates.was_read]
    read_matches = candidates.matches[candidates.was_read]
    read_by_month = np.bincount(read_numbers, minlength=month_count)

    def monthly_mean(values: Floats) -> Floats:
        overall = values.sum() / max(len(values), 1)
        sums = np.bincount(read_numbers, values, month_count)
        means: Floats = (sums + _PRIOR_WINDOWS * overall) / (read_by_month + _PRIOR_WINDOWS)
        return means

    events = np.bincount(numbers, minlength=month_count) * monthly_mean(read_matches)
    chance_of_a_miss = 1 - monthly_mean(np.minimum(read_matches, 1))
    its_month, its_windows = _by_session(numbers, candidates.sessions)
    chance_of_a_match = 1 - chance_of_a_miss[its_month] ** its_windows
    return events, np.bincount(its_month, chance_of_a_match, month_count).astype(float)
