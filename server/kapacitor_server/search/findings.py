"""What the engines learn about a query besides its matches. The coverage is written from this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

OTHER_REPOS = "other_repos"


class Respelling(NamedTuple):
    word: str
    nearest: str
    edits: int

    @property
    def is_applied(self) -> bool:
        """A word one edit away is searched for instead. One that is further away is only suggested."""
        return self.edits == 1


@dataclass(frozen=True)
class WordFindings:
    synonyms: Mapping[str, list[str]] = field(default_factory=dict)
    respellings: Sequence[Respelling] = ()
    missing: Sequence[str] = ()
    """Words that no searched session holds, and that were not corrected."""


@dataclass(frozen=True)
class MeaningFindings:
    mode: Literal["keyword", "meaning", "both"] = "keyword"
    why_unavailable: str = ""
    """Set if the caller asked for both ways, and this server cannot search by meaning."""
    ranked_alone: bool = False
    pending_events: int = 0
