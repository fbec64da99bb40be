"""What must not leave this machine. Hooks, imports and the spool all ask here, the spool again when it sends."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from kapacitor.capture.session_state import sighting_of
from kapacitor.contract.repos import Repo
from kapacitor.errors import CliError
from kapacitor.local.config import load_config
from kapacitor.local.state import state_dir
from kapacitor.local.transcripts import LocalSession


def listed(key: str) -> list[str]:
    """A list in `config.json`. One that cannot be understood stops all recording rather than none."""
    values = load_config().get(key, [])
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise CliError(f"{key} in {state_dir() / 'config.json'} must be a list of strings.")
    return values


def is_under(path: str | None, folder: Path) -> bool:
    return bool(path and "\0" not in path and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)))


def _flattened(path: object) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", f"/{path}/")


def reason_to_withhold(session: LocalSession, repo: Repo | None) -> str | None:
    seen = sighting_of(session.id)
    if seen.get("disabled"):
        return "recording is disabled for them"
    # Our own folder is where the summariser runs.
    for folder in [*map(Path, listed("ignored_paths")), state_dir() / "summariser"]:
        is_lossy_match = session.cwd_is_guess and _flattened(session.cwd).startswith(_flattened(folder))
        if is_lossy_match or any(is_under(cwd, folder.expanduser()) for cwd in [session.cwd, *seen.get("folders", [])]):
            return "they ran in an ignored folder"
    repos = [repo.slug.lower()] if repo else []
    if any(
        fnmatchcase(slug, pattern.lower())
        for slug in repos + seen.get("repos", [])
        for pattern in listed("excluded_repos")
    ):
        return "their repo is excluded"
    return None


def is_withheld_here(repo: Repo | None, session_id: str | None = None) -> bool:
    """The same rules, for text from the working directory that is not a transcript."""
    return bool(reason_to_withhold(LocalSession("", session_id or "", cwd=os.getcwd()), repo))
