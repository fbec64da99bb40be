"""`sessions/*.json`: what this machine knows of a session besides its transcript, mostly from its hooks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from kapacitor.capture.destinations import Destination
from kapacitor.contract.repos import Repo
from kapacitor.contract.uploads import id_key, is_id
from kapacitor.errors import CliError
from kapacitor.local.checkout import Checkout
from kapacitor.local.state import advice_on_damage, editing_state, read_state, state_dir, state_path


@dataclass
class SessionState:
    destination: Destination | None = None
    folders: list[str] = field(default_factory=list)
    """Every folder in which one of its hooks ran."""
    repos: list[str] = field(default_factory=list)
    """The repos of those folders, as `owner/name` in lower case."""
    checkout: Checkout | None = None
    """The first checkout in which a hook ran, as the latest hook there saw it."""
    disabled: bool = False
    unrecorded: bool = False
    """Whether one of its hooks ran with KAPACITOR_NO_RECORD set."""
    cleared_folders: list[str] = field(default_factory=list)
    """Folders of unknown repo, which the person has said are not excluded."""
    imported_to: list[Destination] = field(default_factory=list)
    """Every other place that it has been sent to."""

    def note_visit(self, folder: str, checkout: Checkout) -> None:
        if folder and folder not in self.folders:
            self.folders.append(folder)
        if checkout.repo and checkout.repo.slug.lower() not in self.repos:
            self.repos.append(checkout.repo.slug.lower())
        if checkout.root and (self.checkout is None or self.checkout.root == checkout.root):
            self.checkout = checkout

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Raises TypeError or ValueError if it has the wrong shape."""
        destination = stored.get("destination")
        root, repo, branch = stored.get("checkout", (None, None, None))
        checkout = Checkout(root, Repo(*repo) if repo else None, branch)
        return cls(
            destination=Destination(*destination) if destination else None,
            folders=_texts(stored.get("folders", [])),
            repos=_texts(stored.get("repos", [])),
            checkout=checkout if root else None,
            disabled=bool(stored.get("disabled")),
            unrecorded=bool(stored.get("unrecorded")),
            cleared_folders=_texts(stored.get("cleared_folders", [])),
            imported_to=[Destination(*entry) for entry in stored.get("imported_to", [])],
        )

    def to_json(self) -> dict[str, Any]:
        """Named tuples are stored as lists, and what is not known is left out."""
        stored = {name: value for name, value in vars(self).items() if value}
        if self.folders:  # "repos" goes with "folders", even when empty
            stored["repos"] = self.repos
        return stored


def _texts(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise TypeError("expected a list of strings")
    return list(value)


def _parse(name: str, stored: dict[str, Any]) -> SessionState:
    try:
        return SessionState.from_json(stored)
    except (TypeError, ValueError):
        raise CliError(f"{state_dir() / name} is damaged. {advice_on_damage(name)}") from None


def _file_of(session_id: str) -> str:
    return f"sessions/{id_key(session_id)}.json"


def session_state(session_id: str) -> SessionState:
    if not is_id(session_id):
        return SessionState()
    name = _file_of(session_id)
    stored = read_state(name)
    return _parse(name, stored) if stored else SessionState()


@contextmanager
def editing_session_state(session_id: str) -> Iterator[SessionState]:
    name = _file_of(session_id)
    with editing_state(name) as stored:
        state = _parse(name, stored)
        yield state
        stored.update(state.to_json())


def mark_unrecorded(session_id: str) -> None:
    """Without this mark, a catch-up scan or an import would find the transcript and send it."""
    try:
        with editing_session_state(session_id) as state:
            state.unrecorded = True
    except OSError:
        # An empty file needs no room on a full disk. It counts as damaged, which holds the session back too.
        state_path(_file_of(session_id)).write_bytes(b"")
        raise


def destination_of(session_id: str, otherwise: Destination) -> Destination:
    """A session stays with the account that it was first captured for, whichever profile is active later."""
    with editing_session_state(session_id) as state:
        state.destination = state.destination or otherwise
        return state.destination
