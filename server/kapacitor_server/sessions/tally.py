"""Counts a session's edits, commits, pull requests and failures, so that a summary need read only the latest. Pure.

A tally holds places and digests but no text, so it has nothing to redact.
"""

import hashlib
import heapq
import math
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct, field

from kapacitor_server.transcripts.outcomes import NEVER_RAN

_FILES_SHOWN = 12
_COMMITS_SHOWN = 8
_PULL_REQUESTS_SHOWN = 5
_FAILURES_SHOWN = 3


class Deed(Struct, frozen=True):
    """An activity of a kind that a summary tells."""

    stream_id: int
    event_index: int
    kind: str
    subject: str
    detail: str
    at: datetime | None

    @property
    def call(self) -> tuple[int, int]:
        return self.stream_id, self.event_index

    @property
    def digest(self) -> bytes:
        """The same for two deeds that a summary would word alike."""
        subject = "" if self.kind == "pull_request" else self.subject
        return hashlib.blake2b(f"{self.kind}\0{subject}\0{self.detail}".encode(), digest_size=8).digest()


class Mention(Struct, frozen=True, order=True, array_like=True):
    """Where a deed is stored. Mentions sort in the order in which their deeds happened."""

    seconds: float
    stream_id: int
    event_index: int
    place_in_call: int
    digest: bytes


class Counted(Struct, frozen=True, array_like=True):
    """How far one stream is in the tally."""

    calls_before: int
    event_count: int
    """The stream's length at that time."""


class Shown(NamedTuple):
    files: list[Mention]
    commits: list[Mention]
    pull_requests: list[Mention]
    failures: list[Mention]


class Tally(Struct):
    start: int
    """The main stream's first event that counts."""
    streams: dict[int, Counted] = field(default_factory=dict)
    edits: dict[bytes, int] = field(default_factory=dict)
    files: dict[bytes, Mention] = field(default_factory=dict)
    """The first mention of each, as in the next two."""
    commits: dict[bytes, Mention] = field(default_factory=dict)
    pull_requests: dict[bytes, Mention] = field(default_factory=dict)
    failure_count: int = 0
    last_failures: list[Mention] = field(default_factory=list)

    def add(self, deeds: Sequence[Deed]) -> None:
        """All the deeds of one call must come together, because its failure undoes its edits."""
        for _, grouped in groupby(deeds, lambda deed: deed.call):
            of_call = list(grouped)
            has_failed = any(deed.kind == "failure" for deed in of_call)
            for place, deed in enumerate(of_call):
                if deed.kind != "edit" or not has_failed:
                    seconds = deed.at.timestamp() if deed.at else math.inf
                    self._count(deed, Mention(seconds, deed.stream_id, deed.event_index, place, deed.digest))

    def _count(self, deed: Deed, mention: Mention) -> None:
        if deed.kind == "edit":
            self.edits[mention.digest] = self.edits.get(mention.digest, 0) + 1
            _keep_first(self.files, mention)
        elif deed.kind == "commit":
            _keep_first(self.commits, mention)
        elif deed.kind == "pull_request":
            _keep_first(self.pull_requests, mention)
        elif not deed.detail.startswith(NEVER_RAN):
            self.failure_count += 1
            self.last_failures = sorted([*self.last_failures, mention])[-_FAILURES_SHOWN:]

    def shown(self) -> Shown:
        """The files edited most often, the last commits, the first pull requests and the last failures."""
        return Shown(
            heapq.nsmallest(_FILES_SHOWN, self.files.values(), key=lambda file: (-self.edits[file.digest], file)),
            sorted(self.commits.values())[-_COMMITS_SHOWN:],
            sorted(self.pull_requests.values())[:_PULL_REQUESTS_SHOWN],
            self.last_failures,
        )


def _keep_first(mentions: dict[bytes, Mention], mention: Mention) -> None:
    mentions[mention.digest] = min(mention, mentions.get(mention.digest, mention))
