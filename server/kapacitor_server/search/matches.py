"""What a ranking gives."""

from typing import NamedTuple


class Location(NamedTuple):
    """An event. A session's header counts as a stream too, whose id is the negative of the session's."""

    stream_id: int
    event_index: int

    @property
    def is_in_header(self) -> bool:
        return self.stream_id < 0


class Match(NamedTuple):
    session_id: int
    score: float
    """Comparable only with the scores of the same engine."""
    location: Location


class Ranked(NamedTuple):
    matches: list[Match]
    """Best first, and at least as many as were wanted if there are that many."""
    is_weak: bool = False
    """Even the best match is unlikely to be what was asked for."""
