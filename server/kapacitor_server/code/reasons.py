"""Says why a session was linked to some changes, and how much of them it wrote. Pure."""

from collections import Counter
from typing import TypeVar

from msgspec import Struct

from kapacitor_server.code.attribution import Attribution
from kapacitor_server.sessions.model import Session

T = TypeVar("T", str, tuple[int, str])


class EditPlace(Struct, omit_defaults=True):
    event_index: int
    agent_id: str = ""


class Reasons(Struct):
    why: list[str]
    matched_lines: int
    """Of the changes' distinct lines, those that this session wrote last."""
    total_lines: int
    files: list[str]
    """Those in which it wrote them, the most first."""
    commits: list[str]
    edit: EditPlace | None
    """The edit that gave the most lines, or else its `git commit`."""


def reasons_for(session: Session, attribution: Attribution) -> Reasons:
    pairs = list(zip(attribution.changes, attribution.matches, strict=True))
    linked = [(change, match.sessions[session.id]) for change, match in pairs if session.id in match.sessions]
    evidence = [each for _, each in linked]
    written = [
        (change.files[line.file].paths[0], (edit.event_index, edit.agent_id))
        for change, match in pairs
        for line, edit in match.writers.items()
        if edit.session_id == session.id
    ]
    total = attribution.total_lines
    findings = {
        f"its edits match {len(written):,} of {total:,} changed lines": bool(written),
        "it wrote them under another file name": any(each.is_under_another_name for each in evidence),
        "it made the commit": any(each.has_the_hash for each in evidence),
        "it made a commit with this message at that time": any(
            each.commit and not each.has_the_hash for each in evidence
        ),
        f"it ran on {session.branch}": any(each.is_on_the_branch for each in evidence),
        "it edited within the 12 hours before": any(each.is_recent for each in evidence),
    }
    places = _most_first([place for _, place in written])
    places += [(each.commit.event_index, each.commit.agent_id) for each in evidence if each.commit]
    return Reasons(
        why=[finding for finding, holds in findings.items() if holds],
        matched_lines=len(written),
        total_lines=total,
        files=_most_first([path for path, _ in written]),
        commits=[change.commit for change, _ in linked if change.commit],
        edit=EditPlace(*places[0]) if places else None,
    )


def _most_first(items: list[T]) -> list[T]:
    return [item for item, _ in Counter(sorted(items)).most_common()]
