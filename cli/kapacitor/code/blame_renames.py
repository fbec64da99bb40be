"""The names that a file had before."""

from collections.abc import Iterable

from kapacitor.code.diffs import DIFF_OPTIONS, parse_diff
from kapacitor.code.git import GitFailed, git

_LEAST_SIMILARITY = 0.5  # git's own threshold for a rename
_MOST_NAMES = 10


def is_committed(root: str, path: str) -> bool:
    try:
        return bool(git(root, "ls-tree", "HEAD", "--", path))
    except GitFailed:  # there are no commits
        return False


def uncommitted_rename(root: str, lines: Iterable[str]) -> str | None:
    """The file of HEAD that is gone and held most of these lines. Git sees no rename until both names are staged."""
    try:
        deleted = parse_diff(git(root, "diff", *DIFF_OPTIONS, "--no-renames", "--diff-filter=D", "HEAD", "--"))
    except GitFailed:  # there are no commits
        return None
    now = _distinct(lines)
    similarities = {}
    for file in deleted:
        then = _distinct(line for hunk in file.hunks for line in hunk.removed)
        similarities[file.old_path] = len(now & then) / max(len(now), len(then), 1)
    best = max(similarities, key=similarities.__getitem__, default=None)
    return best if best and similarities[best] >= _LEAST_SIMILARITY else None


def _distinct(lines: Iterable[str]) -> set[str]:
    return {line.strip() for line in lines} - {""}


def earlier_names(root: str, path: str, lines: Iterable[str]) -> list[str]:
    """The latest first. `lines` are the file's now."""
    committed_as = path if is_committed(root, path) else uncommitted_rename(root, lines)
    if not committed_as:
        return []
    log = git(root, "log", "--follow", "--diff-filter=R", "--name-status", "--format=", "-z", "--", committed_as)
    fields = log.split("\0")
    names = [committed_as]
    # Each rename is a status and two names. Git also follows a copy to its source, whose renames are not this file's.
    for old, new in zip(fields[1::3], fields[2::3], strict=False):
        if new == names[-1]:
            names.append(old)
    return [name for name in dict.fromkeys(names) if name != path][:_MOST_NAMES]
