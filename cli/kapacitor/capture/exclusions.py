"""The folders and repos that the person has excluded, as `config.json` lists them."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from kapacitor.contract.repos import parse_repo, spellings
from kapacitor.errors import CliError
from kapacitor.local.config import CONFIG_FILE, load_config
from kapacitor.local.dashed_paths import dashed
from kapacitor.local.places import is_absolute_path
from kapacitor.local.state import editing_state, note_exclusions_exist, state_dir

_STAR = "~star~"
"""Stands for `*` while a pattern is parsed as a repo's name, which cannot hold one."""


@dataclass(frozen=True)
class Exclusions:
    folders: list[Path]
    repo_patterns: list[str]

    @classmethod
    def load(cls) -> Self:
        folders = [Path(folder).expanduser() for folder in listed("ignored_paths")]
        patterns = [pattern for entry in listed("excluded_repos") for pattern in _patterns(entry)]
        if folders or patterns:
            note_exclusions_exist()
        return cls(folders, patterns)

    @property
    def exist(self) -> bool:
        return bool(self.folders or self.repo_patterns)

    def cover_folder(self, folder: str) -> bool:
        return any(is_under(folder, ignored) for ignored in self.folders)

    def cover_guessed_folder(self, folder: str) -> bool:
        """A guessed folder has lost its punctuation, so it is compared without any."""
        return any(f"{dashed(folder)}-".startswith(f"{dashed(ignored)}-") for ignored in self.folders)

    def cover_repo(self, slug: str) -> bool:
        names = [spelling.lower() for spelling in spellings(slug)]
        return any(fnmatchcase(name, pattern) for name in names for pattern in self.repo_patterns)


def listed(key: str) -> list[str]:
    """A list in `config.json`. One that cannot be understood is an error, which stops all recording."""
    values = load_config().get(key, [])
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise CliError(f"{key} in {state_dir() / CONFIG_FILE} must be a list of strings.")
    return values


def set_ignored(folder: str, ignored: bool) -> None:
    with editing_state(CONFIG_FILE) as config:
        folders = [other for other in listed("ignored_paths") if other != folder]
        if ignored:
            folders.append(folder)
        config["ignored_paths"] = folders


def is_under(path: str | None, folder: Path) -> bool:
    if not path or not is_absolute_path(path):
        return False
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _patterns(entry: str) -> set[str]:
    """An entry as written, and without the scheme, host or `.git` that it may have been pasted with."""
    written = entry.strip().rstrip("/").lower()
    patterns = {written}
    if repo := parse_repo(written.replace("*", _STAR)):
        patterns.update(spelling.replace(_STAR, "*").lower() for spelling in spellings(repo.slug))
    host, _, rest = written.removesuffix(".git").partition("/")
    if "." in host and "/" in rest:
        patterns.add(rest)
    return patterns
