"""The folders that a shell command may have run in, and the repos that it cloned.

The shell's state is not replayed. Anything that looks like a change of folder counts, from each folder that the session
may have been in, because a needless match only keeps a session on this machine.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal

from kapacitor.contract.repos import parse_repo
from kapacitor.local.places import is_absolute_path

_WORD = r"""(?:"[^"\n]*+"|'[^'\n]*+'|\\.|[^\s;&|()<>"'`\\])++"""
_CHANGE_OF_FOLDER = re.compile(
    rf"""(?<![\w./-])(?:cd|pushd)(?![\w./-])(?:[ \t]++-[-LPe]*+(?=\s))*+[ \t]*+(?P<target>{_WORD})?
       | \s(?:-C[ \t]*+|--(?:directory|git-dir|work-tree|prefix|cwd|dir|chdir)[= \t])(?P<flag_target>{_WORD})""",
    re.VERBOSE,
)
_CLONE = re.compile(r"\b(?:git|gh|glab)\b[^\n;&|]{0,100}? clone ([^\n;&|]*+)")
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)")
_MAX_STARTING_FOLDERS = 200
_MAX_GLOB_MATCHES = 20


Step = tuple[Literal["folder", "move", "repo"], str]
"""A working folder that the agent recorded, a command's change of folder as it was written, or a repo's name."""


class ShellTrail:
    def __init__(self) -> None:
        self.folders: set[str] = set()
        self._starting_folders: dict[str, None] = {}
        """Where a later command may start, the latest last."""

    def note_working_folder(self, folder: str) -> None:
        self._starting_folders.pop(folder, None)
        self._starting_folders[folder] = None
        if len(self._starting_folders) > _MAX_STARTING_FOLDERS:
            del self._starting_folders[next(iter(self._starting_folders))]

    def note_move(self, target: str) -> None:
        target = _HOME.sub(lambda _: os.path.expanduser("~"), target)
        starts = list(self._starting_folders) or [""]
        reached = [os.path.normpath(os.path.join(start, target)) for start in starts]
        for folder in dict.fromkeys(reached):
            self.folders.add(folder)
            existing = list(_existing_folders(folder))
            self.folders.update(existing)
            # The likeliest one is kept even if it is gone, so that a further `cd` can be followed from it.
            for start in existing or ([folder] if folder == reached[-1] else []):
                self.note_working_folder(start)


def steps_in_script(script: str) -> Iterator[Step]:
    for change in _CHANGE_OF_FOLDER.finditer(script):
        target = change["target"] or change["flag_target"] or "~"
        yield "move", "".join(_words(target))
    for arguments in _CLONE.findall(script):
        for word in _words(arguments):
            if repo := parse_repo(word):
                yield "repo", repo.slug.lower()
            elif word.startswith(("/", "~", "..")):
                yield "move", word


def without_repeats(steps: Iterable[Step]) -> list[Step]:
    """Fewer steps that leave the same trail.

    Only a relative move depends on the steps before it. Between two of those, only a step's last occurrence matters.
    """
    kept: list[Step] = []
    since_relative_move: dict[Step, None] = {}
    for step in steps:
        kind, target = step
        if kind == "move" and not target.startswith("/") and not _HOME.match(target):
            kept += [*since_relative_move, step]
            since_relative_move.clear()
        else:
            since_relative_move.pop(step, None)
            since_relative_move[step] = None
    return [*kept, *since_relative_move]


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # the quotes close outside this part of the command
        return [word.strip("\"'") for word in text.split()]


def _existing_folders(pattern: str) -> Iterator[str]:
    if not is_absolute_path(pattern):
        return iter([])
    matches = [pattern] if os.path.isdir(pattern) else islice(glob.iglob(pattern), _MAX_GLOB_MATCHES)
    return filter(os.path.isdir, matches)
