"""What must not leave this machine. It is asked when a session is chosen or spooled, and again when it is sent."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from kapacitor.capture.session_state import session_state
from kapacitor.contract.repos import Repo
from kapacitor.errors import CliError
from kapacitor.local.config import CONFIG_FILE, load_config
from kapacitor.local.state import SUMMARISER_FOLDER, editing_state, state_dir
from kapacitor.local.transcripts import LocalSession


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
    if not path or "\0" in path:
        return False
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def reason_to_withhold(session: LocalSession, repo: Repo | None) -> str | None:
    state = session_state(session.id)
    if state.disabled:
        return "recording is disabled for them"
    if _ran_in_ignored_folder(session, state.folders):
        return "they ran in an ignored folder"
    if not session.cwd and not state.folders and listed("ignored_paths"):
        return "their folder is unknown, so it may be an ignored one"
    slugs = [repo.slug.lower(), *state.repos] if repo else state.repos
    if any(map(_is_excluded, slugs)):
        return "their repo is excluded"
    return None


def is_withheld_here(repo: Repo | None, session_id: str | None = None) -> bool:
    """The same rules, for text from the working directory that is not a transcript."""
    return bool(reason_to_withhold(LocalSession("", session_id or "", cwd=os.getcwd()), repo))


def _ran_in_ignored_folder(session: LocalSession, other_folders: list[str]) -> bool:
    # The agents that we start to write summaries run in a folder of ours, and are never recorded.
    ignored_folders = [*map(Path, listed("ignored_paths")), state_dir() / SUMMARISER_FOLDER]
    for ignored in ignored_folders:
        if any(is_under(folder, ignored.expanduser()) for folder in [session.cwd, *other_folders]):
            return True
        # A guessed folder has lost its punctuation, so it is compared without any.
        if session.cwd_is_guess and _dashed(session.cwd).startswith(_dashed(ignored)):
            return True
    return False


def _dashed(path: object) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", f"/{path}/")


def _is_excluded(slug: str) -> bool:
    return any(fnmatchcase(slug, pattern.lower()) for pattern in listed("excluded_repos"))
