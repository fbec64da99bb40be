"""Lays what the server said of each commit's lines over the net diff, which is what a reviewer reads. Pure."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, Literal, NamedTuple

from kapacitor.code.changes import Change
from kapacitor.code.diffs import FileDiff
from kapacitor.contract.lines import NO_HASH

Side = Literal["added", "removed"]
SIDES: tuple[Side, Side] = ("added", "removed")
_Candidates = dict[int, int | None]
"""The position of each commit that changed a line, with the edit that the server found for it there."""


class Line(NamedTuple):
    side: Side
    number: int
    """In the new file if it was added, and in the old one if it was removed."""
    edit: int | None
    """A position in the server's list of edits."""
    is_plain: bool
    """It has no hash, so nothing can be said of who wrote it."""

    @property
    def is_unexplained(self) -> bool:
        return self.edit is None and not self.is_plain


@dataclass(frozen=True)
class ReviewedFile:
    diff: FileDiff
    hunks: list[list[Line]]
    is_too_large: bool
    """Some commit's part of it was not sent, so a line with no edit may still have one."""

    @property
    def path(self) -> str:
        return self.diff.path or self.diff.old_path

    @property
    def status(self) -> str:
        if not self.diff.path:
            return "deleted"
        if not self.diff.old_path:
            return "added"
        return "modified" if self.diff.path == self.diff.old_path else "renamed"

    @property
    def lines(self) -> list[Line]:
        return [line for hunk in self.hunks for line in hunk]

    def lines_by_edit(self) -> Counter[int]:
        return Counter(line.edit for line in self.lines if line.edit is not None)

    def unexplained_lines(self) -> int:
        return 0 if self.is_too_large else sum(line.is_unexplained for line in self.lines)

    def unexplained_hunks(self) -> Iterator[dict[str, Any]]:
        for hunk in [] if self.is_too_large else self.hunks:
            if count := sum(line.is_unexplained for line in hunk):
                is_partly_explained = any(line.edit is not None for line in hunk)
                ranges: dict[str, Any] = {side: _ranges_of(hunk, side, edit=None) for side in SIDES}
                yield {"path": self.path, **ranges, "lines": count, "is_partly_explained": is_partly_explained}

    def ranges_of_edit(self, edit: int) -> dict[str, list[list[int]]]:
        return {side: [each for hunk in self.hunks for each in _ranges_of(hunk, side, edit)] for side in SIDES}

    def unchecked(self) -> dict[str, Any] | None:
        """What content cannot tell the author of. It counts neither as explained nor as unexplained."""
        plain_hunks = [hunk for hunk in self.hunks if all(line.is_plain for line in hunk)]
        if self.diff.is_binary:
            reason = "a binary file"
        elif self.is_too_large:
            reason, plain_hunks = "too large to match", []
        elif plain_hunks:
            reason = "only short, moved or re-indented lines"
        elif self.hunks:
            return None
        elif self.status == "renamed":
            reason = f"only renamed, from {self.diff.old_path}"
        else:
            reason = "an empty file, or a change of mode"
        ranges: dict[str, Any] = {side: [span for hunk in plain_hunks for span in _whole(hunk, side)] for side in SIDES}
        return {"path": self.path, **ranges, "reason": reason}


def _whole(hunk: Sequence[Line], side: Side) -> list[list[int]]:
    numbers = [line.number for line in hunk if line.side == side]
    return [[numbers[0], numbers[-1]]] if numbers else []


def _ranges_of(hunk: Sequence[Line], side: Side, edit: int | None) -> list[list[int]]:
    """The first and last number of each run of that edit's lines. A plain line does not end a run."""
    telling = [line for line in hunk if line.side == side and not line.is_plain]
    runs = [list(run) for its_edit, run in groupby(telling, key=lambda line: line.edit) if its_edit == edit]
    return [[run[0].number, run[-1].number] for run in runs]


class Writers:
    """The edit behind each line that some commits changed, under any name that its file had."""

    def __init__(self, changes: Sequence[Change], origins: Sequence[Sequence[dict[str, Any]]]) -> None:
        """`origins` is the server's answer for `changes`, which come newest first."""
        self._candidates: dict[tuple[str, Side, int], _Candidates] = defaultdict(dict)
        self._earlier_names: dict[str, set[str]] = defaultdict(set)
        for commit, (change, of_change) in enumerate(zip(changes, origins, strict=True)):
            for file, of_file in zip(change.files, of_change, strict=True):
                for side, hashes in zip(SIDES, (file.added, file.removed), strict=True):
                    for line_hash, edit in zip(hashes, of_file[side], strict=True):
                        if line_hash != NO_HASH:
                            self._candidates[file.paths[0], side, line_hash][commit] = edit

    def note_rename(self, old_path: str, path: str) -> None:
        self._earlier_names[path].add(old_path)

    def lay_over(self, file: FileDiff, left_out: Collection[str]) -> ReviewedFile:
        names = self._names_of(file)
        change = file.as_change()
        added, removed = iter(change.added), iter(change.removed)
        hunks = [
            self._lines(names, "added", hunk.new_start, list(islice(added, len(hunk.added))))
            + self._lines(names, "removed", hunk.old_start, list(islice(removed, len(hunk.removed))))
            for hunk in file.hunks
        ]
        return ReviewedFile(file, hunks, is_too_large=any(name in left_out for name in names))

    def _names_of(self, file: FileDiff) -> list[str]:
        names = [name for name in dict.fromkeys([file.path, file.old_path]) if name]
        for name in names:  # the list grows as earlier names are found
            names += sorted(self._earlier_names[name].difference(names))
        return names

    def _lines(self, names: Sequence[str], side: Side, start: int, hashes: Sequence[int]) -> list[Line]:
        candidates = [
            {commit: edit for name in names for commit, edit in self._candidates.get((name, side, each), {}).items()}
            for each in hashes
        ]
        edits = _choose_edits(candidates)
        return [
            Line(side, number, edit, line_hash == NO_HASH)
            for number, (edit, line_hash) in enumerate(zip(edits, hashes, strict=True), start)
        ]


def _choose_edits(lines: Sequence[_Candidates]) -> Iterator[int | None]:
    """Several commits may each add a common line, such as `return None`, to one file.

    Such a line goes with the last line above it that only one commit changed, or else with the newest commit.
    """
    commit_above = next((min(candidates) for candidates in lines if len(candidates) == 1), None)
    for candidates in lines:
        if len(candidates) == 1:
            (commit_above,) = candidates
        if commit_above is not None and commit_above in candidates:
            yield candidates[commit_above]
        else:
            yield candidates[min(candidates)] if candidates else None
