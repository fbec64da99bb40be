"""How close in meaning a session is, from the closeness of its pieces. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.bm25 import Floats
from kapacitor_server.search.matches import Location
from kapacitor_server.search.meaning.pieces import PieceKind

RUNNER_UP_SHARE = 0.3
"""A session with a second close piece is more likely to be about the question."""
OVERVIEW_SHARE = 0.2
"""What the note, or else the digest, counts by itself. A long session has many pieces, and one may be close by chance."""
LEAST_CLOSENESS = 0.27
"""Among a thousand pieces, the closest to a query about something else is rarely closer than this."""
LEAST_SHARE_OF_CLOSEST = 0.7


@dataclass(frozen=True)
class Pieces:
    """Embedded pieces, closest to the query first. A piece is one row of the arrays."""

    sessions: NDArray[np.intp]
    """Positions in the corpus."""
    stream_ids: NDArray[np.int64]
    event_indexes: NDArray[np.int32]
    kinds: NDArray[np.int16]
    closeness: Floats

    def location(self, row: int) -> Location:
        return Location(int(self.stream_ids[row]), int(self.event_indexes[row]))

    @property
    def is_spoken(self) -> NDArray[np.bool_]:
        return self.kinds <= PieceKind.REMARK

    @property
    def is_close(self) -> NDArray[np.bool_]:
        """Worth showing though no word matches."""
        closest = self.closeness.max(initial=0)
        return self.closeness >= max(LEAST_CLOSENESS, LEAST_SHARE_OF_CLOSEST * closest)


def session_closeness(pieces: Pieces, session_count: int) -> Floats:
    """By position in the corpus. NaN for a session that has no vectors yet."""
    is_unused = np.ones(len(pieces.sessions), bool)
    closest, closest_rows = _first_of_each_session(pieces, is_unused, session_count)
    is_unused[closest_rows] = False
    runner_up = _or_else(_first_of_each_session(pieces, is_unused, session_count)[0], closest)
    nearest = (1 - RUNNER_UP_SHARE) * closest + RUNNER_UP_SHARE * runner_up

    notes, _ = _first_of_each_session(pieces, pieces.kinds == PieceKind.NOTE, session_count)
    digests, _ = _first_of_each_session(pieces, pieces.kinds == PieceKind.DIGEST, session_count)
    overview = _or_else(_or_else(notes, digests), nearest)
    return (1 - OVERVIEW_SHARE) * nearest + OVERVIEW_SHARE * overview


def pieces_to_show(pieces: Pieces) -> Mapping[int, int]:
    """By the position of each session that has a close piece, the row of its closest turn, which a caller can open.

    A session with no turn is shown by its close piece.
    """
    close_rows = np.flatnonzero(pieces.is_close)
    spoken_rows = np.flatnonzero(pieces.is_spoken & np.isin(pieces.sessions, pieces.sessions[close_rows]))
    rows = np.concatenate([spoken_rows, close_rows])
    sessions, firsts = np.unique(pieces.sessions[rows], return_index=True)
    return dict(zip(sessions.tolist(), rows[firsts].tolist(), strict=True))


def _first_of_each_session(
    pieces: Pieces, among: NDArray[np.bool_], session_count: int
) -> tuple[Floats, NDArray[np.intp]]:
    """Its closeness by position in the corpus, or NaN, and the rows that gave them."""
    rows = np.flatnonzero(among)
    sessions, firsts = np.unique(pieces.sessions[rows], return_index=True)
    closeness = np.full(session_count, np.nan)
    closeness[sessions] = pieces.closeness[rows[firsts]]
    return closeness, rows[firsts]


def _or_else(values: Floats, stand_ins: Floats) -> Floats:
    return np.where(np.isnan(values), stand_ins, values)
