"""Passes over all candidate windows or all sessions, of which there may be hundreds of thousands. Pure."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.bm25 import Floats
from kapacitor_server.search.keyword.postings import Postings

Rows = NDArray[np.intp]
"""Positions in a list of windows."""

ROWS_PER_UNIT = 400
"""How many rows one pass covers for a unit of the budget."""
_SORTED_AT_FIRST = 1024


def marked(positions: NDArray[np.intp], length: int) -> NDArray[np.bool_]:
    """`marked([1, 3, 1], 4)` is false, true, false, true."""
    mask = np.zeros(length, bool)
    mask[positions] = True
    return mask


def rows_holding(windows: NDArray[np.int64], wanted: NDArray[np.int64]) -> Rows:
    """The rows of `windows` that are among `wanted`. Both ascend without repeats."""
    if not len(windows) or not len(wanted):
        return np.zeros(0, np.intp)
    # The shorter list is looked up in the longer one.
    if len(wanted) > len(windows):
        nearest = np.minimum(np.searchsorted(wanted, windows), len(wanted) - 1)
        return np.flatnonzero(wanted[nearest] == windows)
    nearest = np.minimum(np.searchsorted(windows, wanted), len(windows) - 1)
    rows: Rows = nearest[windows[nearest] == wanted]
    return rows


def weighed_union(parts: Sequence[Postings], weights: Floats) -> tuple[Postings, Floats]:
    """The windows of any part, and for each the summed weight of the parts that have it."""
    filled = [number for number, part in enumerate(parts) if len(part)]
    if not filled:
        return Postings.empty(), np.zeros(0)
    parts, weights = [parts[number] for number in filled], weights[filled]
    if len(parts) == 1:
        return parts[0], np.full(len(parts[0]), weights[0])
    windows = np.concatenate([part.windows for part in parts])
    order = np.argsort(windows, kind="stable")  # which only has to merge, as each part ascends
    windows = windows[order]
    is_first = np.ones(len(windows), bool)
    np.not_equal(windows[1:], windows[:-1], out=is_first[1:])
    starts = np.flatnonzero(is_first)
    first_rows = order[starts]
    union = Postings(
        windows[starts],
        np.concatenate([part.sessions for part in parts])[first_rows],
        np.concatenate([part.term_counts for part in parts])[first_rows],
    )
    weight_by_row = np.repeat(weights, [len(part) for part in parts])[order]
    return union, np.add.reduceat(weight_by_row, starts)


def blocks_best_first(rows: Rows, scores: Floats, size: int) -> Iterator[Rows]:
    """`rows` by falling score, and the later of two equals first. Most searches stop early, so the rest is sorted late."""
    in_order = rows[:0]
    unsorted = rows
    to_sort = _SORTED_AT_FIRST
    while len(in_order) or len(unsorted):
        if len(in_order) < size and len(unsorted):
            its_scores = scores[unsorted]
            is_next = np.ones(len(unsorted), bool)
            if len(unsorted) > to_sort:
                is_next = its_scores >= np.partition(its_scores, -to_sort)[-to_sort]
            following = unsorted[is_next][np.argsort(its_scores[is_next], kind="stable")[::-1]]
            in_order = np.concatenate([in_order, following])
            unsorted = unsorted[~is_next]
            to_sort *= 8
        yield in_order[:size]
        in_order = in_order[size:]


def places_in_session(sessions: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each row, how many earlier rows have its session: 7, 9, 7, 7 gives 0, 0, 1, 2."""
    order = np.argsort(sessions, kind="stable")
    counts = np.bincount(sessions)
    starts = np.cumsum(counts) - counts
    places = np.empty(len(sessions), np.intp)
    places[order] = np.arange(len(sessions)) - starts[sessions[order]]
    return places
