"""What an engine is asked, and what it answers."""

from typing import NamedTuple, Protocol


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
    is_weak: bool = False
    """Not worth showing by itself, though it may lift the same match from another engine."""


class Engine(Protocol):
    """Ranks the sessions, or the events, of the one plan that it was made for."""

    async def rank(self, wanted: int) -> list[Match]:
        """Best first, and at least `wanted` if there are that many. The order must not depend on `wanted`."""
