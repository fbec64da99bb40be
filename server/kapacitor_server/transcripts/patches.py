"""Reads the two kinds of patch that agents write: Codex's own, and unified diffs.

The counts in a hunk's header are ignored. Agents often get them wrong, and Codex's patches have none.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

BEGIN_PATCH = "*** Begin Patch"

_CODEX_PATCH = re.compile(r"\*\*\* Begin Patch\s*?\n(.*?)(?:^\*\*\* End Patch|\Z)", re.M | re.S)
_CODEX_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)(?:\n\*\*\* Move to: (.+))?", re.M)
_DIFF_FILE = re.compile(r"^--- ([^\t\n]+).*\n\+\+\+ ([^\t\n]+).*\n(?=@@)", re.M)
_NO_FILE = "/dev/null"


class FileEdit(NamedTuple):
    path: str
    added: list[str]
    removed: list[str]
    by_shell: bool = False


def codex_patch_edits(text: str) -> Iterator[FileEdit]:
    """A file that is moved gives two edits: an empty one at its old path, and its changes at the new one."""
    for patch in _CODEX_PATCH.findall(text):
        for path, moved_to, hunks in _sections(_CODEX_FILE, patch):
            if moved_to:
                yield FileEdit(path.strip(), [], [])
            yield _edit((moved_to or path).strip(), _DIFF_FILE.sub("", hunks))


def unified_diff_edits(diff: str, strip: int | None) -> Iterator[FileEdit]:
    """`strip` is the number of folders to take off each path, as with `-p`. None takes off only git's `a/` or `b/`."""
    for old_path, new_path, hunks in _sections(_DIFF_FILE, diff):
        path = (old_path if new_path.strip() == _NO_FILE else new_path).strip().strip('"')
        stripped = re.sub("^[ab]/", "", path) if strip is None else path.split("/", strip)[-1]
        yield _edit(stripped, hunks)


def _sections(header: re.Pattern[str], text: str) -> Iterator[tuple[str, str, str]]:
    """The two groups of each header, and the text below it."""
    parts = header.split(text)
    return zip(parts[1::3], parts[2::3], parts[3::3], strict=True)


def _edit(path: str, hunks: str) -> FileEdit:
    lines = hunks.split("\n")
    added = [line[1:] for line in lines if line.startswith("+")]
    removed = [line[1:] for line in lines if line.startswith("-")]
    return FileEdit(path, added, removed)
