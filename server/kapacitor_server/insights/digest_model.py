"""A digest, as a caller sees it."""

from datetime import date, datetime

from msgspec import Struct

from kapacitor_server.insights.periods import Turn


class Commit(Struct, frozen=True):
    sha: str
    """Empty where git printed none."""
    message: str


class Entry(Struct, omit_defaults=True, kw_only=True):
    kind: str
    """What it rests on. docs/digests.md lists the kinds of each section."""
    title: str
    """Its session's. A memory has none."""
    text: str
    author: str
    at: datetime
    repo: str | None = None
    branch: str | None = None
    turn: Turn | None = None
    memory_id: str | None = None
    url: str
    restricted: bool = False
    """Some of it is not open to the whole organisation."""
    # Only work that was done has the fields below.
    model_written: bool = False
    """`text` is from a summary that a language model wrote."""
    session_count: int = 0
    other_sessions: list[str] = []
    files_changed: int = 0
    commit_count: int = 0
    commits: list[Commit] = []
    """The first few, as later ones mostly answer a review."""
    pull_requests: list[str] = []
    """The addresses of those that were opened."""
    tests: str = ""
    """How the last run came out: `passed` or `failed`."""


class Totals(Struct):
    sessions: int
    people: int
    commits: int
    pull_requests: int
    done: int
    decided: int
    merged: int
    blocked: int


class Day(Struct):
    sessions: int = 0
    """Each is counted once, on the last day of the period on which it was active."""
    commits: int = 0


class Digest(Struct, omit_defaults=True):
    repo: str
    since: datetime
    until: datetime
    totals: Totals
    done: list[Entry]
    decided: list[Entry]
    merged: list[Entry]
    blocked: list[Entry]
    days: dict[date, Day]
    truncated: bool
    notes: list[str]
    markdown: str = ""
    """On request."""
