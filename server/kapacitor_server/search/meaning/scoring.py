"""How close in meaning a session is, from the closeness of its pieces. Pure."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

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


class Unmeasured(NamedTuple):
    """The sessions of a large scope whose pieces have been compared only by their signs."""

    estimates: Floats
    """Their closeness, by position in the corpus. NaN for every other session."""
    measure: Callable[[NDArray[np.intp]], Awaitable["Pieces"]]


@dataclass(frozen=True)
class Pieces:
    """Embedded pieces, closest to the query first. A piece is one row of the arrays."""

    sessions: NDArray[np.intp]
    """Positions in the corpus."""
    stream_ids: NDArray[np.int64]
    event_indexes: NDArray[np.int32]
    kinds: NDArray[np.int16]
    closeness: Floats
    unmeasured: Unmeasured | None = None

    @classmethod
    def closest_first(
        cls,
        sessions: NDArray[np.intp],
        stream_ids: NDArray[np.int64],
        event_indexes: NDArray[np.int32],
        kinds: NDArray[np.int16],
        closeness: Floats,
    ) -> "Pieces":
        order = np.lexsort((kinds, event_indexes, stream_ids, -closeness))
        return cls(sessions[order], stream_ids[order], event_indexes[order], kinds[order], closeness[order])

    def joined_with(self, others: "Pieces") -> "Pieces":
        return Pieces.closest_first(
            np.concatenate([self.sessions, others.sessions]),
            np.concatenate([self.stream_ids, others.stream_ids]),
            np.concatenate([self.event_indexes, others.event_indexes]),
            np.concatenate([self.kinds, others.kinds]),
            np.concatenate([self.closeness, others.closeness]),
        )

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
    measured, owners = np.unique(pieces.sessions, return_inverse=True)

    def first_of_each(among: NDArray[np.bool_]) -> tuple[Floats, NDArray[np.intp]]:
        """For each measured session its closeness, or NaN, and the rows that gave them."""
        rows = np.flatnonzero(among)
        having_one, firsts = np.unique(owners[rows], return_index=True)
        closeness = np.full(len(measured), np.nan)
        closeness[having_one] = pieces.closeness[rows[firsts]]
        return closeness, rows[firsts]

    is_unused = np.ones(len(pieces.sessions), bool)
    closest, closest_rows = first_of_each(is_unused)
    is_unused[closest_rows] = False
    runner_up = _or_else(first_of_each(is_unused)[0], closest)
    nearest = (1 - RUNNER_UP_SHARE) * closest + RUNNER_UP_SHARE * runner_up

    notes, _ = first_of_each(pieces.kinds == PieceKind.NOTE)
    digests, _ = first_of_each(pieces.kinds == PieceKind.DIGEST)
    overview = _or_else(_or_else(notes, digests), nearest)

    by_position = pieces.unmeasured.estimates.copy() if pieces.unmeasured else np.full(session_count, np.nan)
    by_position[measured] = (1 - OVERVIEW_SHARE) * nearest + OVERVIEW_SHARE * overview
    return by_position


def pieces_to_show(pieces: Pieces) -> Mapping[int, int]:
    """By the position of each session that has a close piece, the row of its closest turn, which a caller can open.

    A session with no turn is shown by its close piece.
    """
    close_rows = np.flatnonzero(pieces.is_close)
    spoken_rows = np.flatnonzero(pieces.is_spoken & np.isin(pieces.sessions, pieces.sessions[close_rows], kind="table"))
    rows = np.concatenate([spoken_rows, close_rows])
    sessions, firsts = np.unique(pieces.sessions[rows], return_index=True)
    return dict(zip(sessions.tolist(), rows[firsts].tolist(), strict=True))


def _or_else(values: Floats, stand_ins: Floats) -> Floats:
    return np.where(np.isnan(values), stand_ins, values)
