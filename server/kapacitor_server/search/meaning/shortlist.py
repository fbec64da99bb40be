"""Compares a query's signs with those of every piece in scope, and chooses the pieces to measure exactly.

Ties go to the newer session or piece, so no choice depends on how the cache happens to be laid out.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.best import best_of
from kapacitor_server.search.bm25 import Floats
from kapacitor_server.search.corpus import Sessions
from kapacitor_server.search.meaning.pieces import PieceKind
from kapacitor_server.search.meaning.scope import Scope
from kapacitor_server.search.meaning.scoring import OVERVIEW_SHARE
from kapacitor_server.search.meaning.signs import QuerySigns, SignBlock

TURNS_OF_A_SESSION = 8

_LEFT_OUT = np.uint16(0xFFFF)
"""In place of a piece's mismatches."""
_MOST_IN_SCOPE = int(_LEFT_OUT) - 1
_SMALL_SHARE = 0.25
"""Of a block that has fewer sessions in scope, it is quicker to copy those than to compare them all."""


class Chosen(NamedTuple):
    """One entry for each piece."""

    sessions: Sessions
    stream_ids: NDArray[np.int64]
    event_indexes: NDArray[np.int32]
    kinds: NDArray[np.int8]
    mismatches: NDArray[np.uint16]

    @property
    def is_spoken(self) -> NDArray[np.bool_]:
        return self.kinds <= PieceKind.REMARK

    def rows(self, rows: NDArray[np.intp]) -> "Chosen":
        return Chosen._make(column[rows] for column in self)

    def spoken_closest_first(self) -> NDArray[np.intp]:
        order = np.lexsort((self.kinds, -self.event_indexes, -self.stream_ids, self.mismatches))
        return order[self.is_spoken[order]]


class _Compared(NamedTuple):
    block: SignBlock
    mismatches: NDArray[np.uint16]
    in_scope: NDArray[np.intp]
    """Positions in the block of the sessions that have a piece in scope."""
    sessions: Sessions
    """Their positions in the corpus."""


@dataclass(frozen=True)
class Shortlist:
    _compared: Sequence[_Compared]
    _fewest: Floats
    """By position in the corpus, the mismatches of the closest piece. NaN for a session with no piece in scope."""
    mismatches: Floats
    """The same, but with the note or the digest counted in, as in `session_closeness`."""

    @classmethod
    async def of(cls, blocks: Sequence[SignBlock], query: QuerySigns, scope: Scope) -> "Shortlist":
        corpus = scope.plan.corpus
        compared = []
        fewest, of_overviews = np.full(len(corpus), np.nan), np.full(len(corpus), np.nan)
        for block in blocks:
            sessions, is_there = corpus.locate(block.session_ids)
            is_in_scope = is_there & scope.is_eligible[sessions]
            if is_in_scope.mean() < _SMALL_SHARE:
                block, sessions = block.only(is_in_scope), sessions[is_in_scope]
                is_in_scope = np.ones(len(sessions), bool)
            mismatches = query.mismatches(block)
            mismatches |= scope.is_left_out(block, sessions) * _LEFT_OUT
            closest = _fewest_of_each_session(block, mismatches)
            in_scope = np.flatnonzero(is_in_scope & (closest != _LEFT_OUT))
            sessions, closest = sessions[in_scope], closest[in_scope]
            fewest[sessions] = closest

            firsts = block.starts[in_scope]
            has_overview = (block.kinds[firsts] >= PieceKind.DIGEST.value) & (mismatches[firsts] != _LEFT_OUT)
            of_overviews[sessions] = np.where(has_overview, mismatches[firsts], closest)
            compared.append(_Compared(block, mismatches, in_scope, sessions))
            await asyncio.sleep(0)  # A thread would wait for the interpreter's lock after each of these short steps.
        return cls(compared, fewest, (1 - OVERVIEW_SHARE) * fewest + OVERVIEW_SHARE * of_overviews)

    def without(self, sessions: Sessions) -> "Shortlist":
        fewest, mismatches = self._fewest.copy(), self.mismatches.copy()
        fewest[sessions] = mismatches[sessions] = np.nan
        return Shortlist(self._compared, fewest, mismatches)

    def closest_sessions(self, count: int) -> Sessions:
        return best_of(-self.mismatches, count)

    def pieces_of(self, sessions: Sessions) -> Chosen:
        """Each session's closest turns, with its digest, its note and its topics."""
        pieces = self._pieces_in(sessions, most_mismatches=_MOST_IN_SCOPE)
        turns = pieces.spoken_closest_first()
        turns = turns[np.argsort(pieces.sessions[turns], kind="stable")]
        their_sessions = pieces.sessions[turns]
        place_in_session = np.arange(len(turns)) - np.searchsorted(their_sessions, their_sessions)
        closest_turns = turns[place_in_session < TURNS_OF_A_SESSION]
        return pieces.rows(np.concatenate([closest_turns, np.flatnonzero(~pieces.is_spoken)]))

    def closest_turns(self, count: int) -> Chosen:
        sessions = best_of(-self._fewest, count)
        # Each of these sessions has a piece within the bound, so no piece beyond it is among the closest.
        bound = self._fewest[sessions].max() if len(sessions) == count else _MOST_IN_SCOPE
        pieces = self._pieces_in(sessions, most_mismatches=bound)
        return pieces.rows(pieces.spoken_closest_first()[:count])

    def _pieces_in(self, sessions: Sessions, most_mismatches: float) -> Chosen:
        is_wanted = np.zeros(len(self._fewest), bool)
        is_wanted[sessions] = True
        parts = []
        for block, mismatches, in_scope, in_corpus in self._compared:
            wanted = np.flatnonzero(is_wanted[in_corpus])
            pieces = block.pieces_of(in_scope[wanted])
            of_pieces = np.repeat(in_corpus[wanted], block.piece_counts[in_scope[wanted]])
            labels = block.stream_ids[pieces], block.event_indexes[pieces], block.kinds[pieces]
            parts.append(Chosen(of_pieces, *labels, mismatches[pieces]))
        every_piece = Chosen._make(np.concatenate(columns) for columns in zip(*parts, strict=True))
        return every_piece.rows(np.flatnonzero(every_piece.mismatches <= most_mismatches))


def _fewest_of_each_session(block: SignBlock, mismatches: NDArray[np.uint16]) -> NDArray[np.uint16]:
    fewest = np.full(len(block.session_ids), _LEFT_OUT)
    has_pieces = block.piece_counts > 0
    fewest[has_pieces] = np.minimum.reduceat(mismatches, block.starts[has_pieces])
    return fewest
