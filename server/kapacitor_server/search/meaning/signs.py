"""Vectors cut down to the signs of their numbers, which are quick to compare and a sixteenth of the size. Pure.

A model's vectors all lean one way, so its centre is taken off first. That comes from fixed texts, never from a tenant's.

Measured, and little better: a centre from texts about code, and keeping each vector's distance from the centre.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.text.embedding import Vector

COMPARED_SHARE = 0.55
"""Of the query's numbers, the largest are compared. The signs of those near zero would add only noise."""

_WORD_BYTES = 8
_LABEL = np.dtype([("stream", ">i8"), ("event", ">i4"), ("kind", ">i2"), ("is_reply", "?"), ("is_main", "?")])


@dataclass(frozen=True)
class SignBlock:
    """The pieces of some sessions. Each session's pieces are together, and its note, or else its digest, comes first."""

    session_ids: NDArray[np.int64]
    piece_counts: NDArray[np.intp]
    """By session. It is 0 for one that has no vectors."""
    stream_ids: NDArray[np.int64]
    event_indexes: NDArray[np.int32]
    kinds: NDArray[np.int8]
    is_reply: NDArray[np.bool_]
    is_main: NDArray[np.bool_]
    """It is in the main stream, and not in a subagent's."""
    words: NDArray[np.uint64]
    """One column for each piece, with 64 signs in each row."""

    @classmethod
    def unpacked(cls, session_ids: Sequence[int], packed: Sequence[bytes], dimensions: int) -> "SignBlock":
        """From each session's value of `session_signs.signs`."""
        layout = np.dtype([("label", _LABEL), ("signs", np.uint8, ((dimensions + 7) // 8,))])
        pieces = np.frombuffer(b"".join(packed), layout)
        labels = pieces["label"]
        return cls(
            np.array(session_ids, np.int64),
            np.array([len(each) for each in packed], np.intp) // layout.itemsize,
            labels["stream"].astype(np.int64),
            labels["event"].astype(np.int32),
            labels["kind"].astype(np.int8),
            labels["is_reply"].copy(),
            labels["is_main"].copy(),
            _as_words(pieces["signs"]),
        )

    @property
    def piece_count(self) -> int:
        return len(self.kinds)

    @property
    def nbytes(self) -> int:
        return self.words.nbytes + 15 * self.piece_count + 24 * len(self.session_ids)

    @functools.cached_property
    def starts(self) -> NDArray[np.intp]:
        """By session, its first piece."""
        return np.cumsum(self.piece_counts) - self.piece_counts

    def pieces_of(self, sessions: NDArray[np.intp]) -> NDArray[np.intp]:
        """`sessions` are positions in this block."""
        counts = self.piece_counts[sessions]
        starts_in_result = np.cumsum(counts) - counts
        shifts: NDArray[np.intp] = np.repeat(self.starts[sessions] - starts_in_result, counts)
        return shifts + np.arange(len(shifts))

    def only(self, is_kept: NDArray[np.bool_]) -> "SignBlock":
        if is_kept.all():
            return self
        pieces = self.pieces_of(np.flatnonzero(is_kept))
        return SignBlock(
            self.session_ids[is_kept],
            self.piece_counts[is_kept],
            *(column.take(pieces, axis=-1) for column in self._piece_columns),
        )

    def joined_with(self, other: "SignBlock") -> "SignBlock":
        pairs = zip(self._piece_columns, other._piece_columns, strict=True)
        return SignBlock(
            np.concatenate([self.session_ids, other.session_ids]),
            np.concatenate([self.piece_counts, other.piece_counts]),
            *(np.concatenate(pair, axis=-1) for pair in pairs),
        )

    @property
    def _piece_columns(self) -> tuple[NDArray[Any], ...]:
        return self.stream_ids, self.event_indexes, self.kinds, self.is_reply, self.is_main, self.words


class QuerySigns:
    def __init__(self, vector: Vector, centre: Vector) -> None:
        centred = vector - centre
        sizes = np.abs(centred)
        is_compared = sizes >= np.sort(sizes)[int(len(sizes) * (1 - COMPARED_SHARE))]
        self._signs = _as_words(np.packbits([centred > 0], axis=1))[:, 0]
        self._compared = _as_words(np.packbits([is_compared], axis=1))[:, 0]
        # One product of the cosine turns from plus to minus. A piece's numbers are about as large as the query's.
        self.cosine_per_mismatch = float(2 * sizes[is_compared].mean() * sizes.mean())

    def mismatches(self, block: SignBlock) -> NDArray[np.uint16]:
        """For each piece, how many of the compared signs differ."""
        total = np.zeros(block.piece_count, np.uint16)
        differing = np.empty(block.piece_count, np.uint64)
        for words, signs, compared in zip(block.words, self._signs, self._compared, strict=True):
            np.bitwise_xor(words, signs, out=differing)
            differing &= compared
            total += np.bitwise_count(differing)
        return total


def _as_words(signs: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """From a row of bytes for each vector, to a column of words."""
    vectors, length = signs.shape
    padded = np.zeros((vectors, length + -length % _WORD_BYTES), np.uint8)
    padded[:, :length] = signs
    return np.ascontiguousarray(padded.view(np.uint64).T)
