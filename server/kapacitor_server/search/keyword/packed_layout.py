"""One list of all the passages in a tenant's segments, which the worker keeps in memory."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.db.pool import Tx
from kapacitor_server.search import cache
from kapacitor_server.search.keyword.packed_format import DIRECTORY, frequency_key
from kapacitor_server.search.keyword.passages import TIER_BITS

_SEGMENTS = "SELECT number, token, is_full, is_erased FROM packed_segments WHERE tenant_id = :tenant ORDER BY number"
_CONTENTS = """
    SELECT token, directory, frequent_terms FROM packed_segments WHERE tenant_id = :tenant AND number = ANY(:numbers)"""


class SegmentState(NamedTuple):
    number: int
    token: UUID
    is_full: bool
    is_erased: bool


class _Contents(NamedTuple):
    directory: NDArray[Any]
    frequent_terms: NDArray[np.uint32]


@dataclass(frozen=True)
class Layout:
    """A *row* is a position in `ids` and the arrays beside it. It says nothing of who may see a passage."""

    segments: list[SegmentState]
    contents: list[_Contents]
    ids: NDArray[np.int64]
    """Of the passages, in ascending order."""
    windows: NDArray[np.int64]
    term_counts: NDArray[np.int32]
    session_numbers: NDArray[np.intp]
    """Positions in `session_ids`."""
    session_ids: NDArray[np.int64]
    row_by_number: NDArray[np.intp]
    """All the segments' passages in turn. One that a later segment overrules has the row after the last."""
    first_numbers: list[int]
    """Where each segment starts in `row_by_number`, and where the last ends."""
    frequent_terms: NDArray[np.uint32]

    @property
    def nbytes(self) -> int:
        own = sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))
        return own + sum(each.directory.nbytes + each.frequent_terms.nbytes for each in self.contents)

    def are_frequent(self, lexemes: Sequence[str]) -> list[bool]:
        keys = np.array([frequency_key(lexeme) for lexeme in lexemes], np.uint32)
        found: list[bool] = (_rows_of(keys, self.frequent_terms) < len(self.frequent_terms)).tolist()
        return found

    def rows_of(self, passage_ids: NDArray[np.int64]) -> NDArray[np.intp]:
        """A passage that is not listed gets the row after the last."""
        return _rows_of(passage_ids, self.ids)

    def passages_of(self, position: int) -> NDArray[np.int64]:
        """The ids of the passages for which the segment at this position counts."""
        rows = self.row_by_number[self.first_numbers[position] : self.first_numbers[position + 1]]
        return self.ids[rows[rows < len(self.ids)]]


def _rows_of(wanted: NDArray[Any], ascending: NDArray[Any]) -> NDArray[np.intp]:
    rows = np.searchsorted(ascending, wanted)
    in_range = np.flatnonzero(rows < len(ascending))
    rows[in_range[ascending[rows[in_range]] != wanted[in_range]]] = len(ascending)
    return rows


async def read_segments(tx: Tx) -> list[SegmentState]:
    return await tx.all(SegmentState, _SEGMENTS)


async def layout_of(tx: Tx, segments: list[SegmentState]) -> Layout:
    """A segment's passages never change, and its token is random, so the same tokens mean the same layout."""
    earlier = cache.remembered(Layout, tx.tenant_id)
    if earlier and earlier.segments == segments:
        return earlier
    known = dict(zip([each.token for each in earlier.segments], earlier.contents, strict=True)) if earlier else {}
    unknown = [segment.number for segment in segments if segment.token not in known]
    for token, directory, frequent_terms in await tx.rows(_CONTENTS, numbers=unknown):
        known[token] = _Contents(np.frombuffer(directory, DIRECTORY), np.frombuffer(frequent_terms, "<u4"))
    layout = await asyncio.to_thread(_merge, segments, [known[segment.token] for segment in segments])
    cache.remember(tx.tenant_id, layout)
    return layout


def _merge(segments: list[SegmentState], contents: list[_Contents]) -> Layout:
    listed = np.concatenate([each.directory for each in contents])
    by_id = np.argsort(listed["id"], kind="stable")
    sorted_ids = listed["id"][by_id]
    is_latest = np.ones(len(listed), bool)
    is_latest[:-1] = sorted_ids[:-1] != sorted_ids[1:]
    counting = by_id[is_latest]

    row_by_number = np.full(len(listed), len(counting), np.intp)
    row_by_number[counting] = np.arange(len(counting))
    session_ids, session_numbers = np.unique(listed["session"][counting], return_inverse=True)
    frequent_terms = np.sort(np.concatenate([each.frequent_terms for each in contents]))
    return Layout(
        segments=segments,
        contents=contents,
        ids=sorted_ids[is_latest],
        windows=sorted_ids[is_latest] >> TIER_BITS,
        term_counts=listed["terms"][counting].astype(np.int32),
        session_numbers=session_numbers,
        session_ids=session_ids,
        row_by_number=row_by_number,
        first_numbers=np.cumsum([0, *(len(each.directory) for each in contents)]).tolist(),
        frequent_terms=frequent_terms[np.diff(frequent_terms, prepend=np.uint32(0)) > 0],
    )
