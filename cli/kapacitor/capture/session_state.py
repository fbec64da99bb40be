"""`sessions/*.json`: what this machine knows of a session besides its transcript, mostly from its hooks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from kapacitor.capture.destinations import Destination
from kapacitor.contract.repos import Repo
from kapacitor.contract.uploads import id_key, is_id
from kapacitor.local.checkout import Checkout
from kapacitor.local.state import editing_state, read_state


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
        destination = stored.get("destination")
        root, repo, branch = stored.get("checkout", (None, None, None))
        checkout = Checkout(root, Repo(*repo) if repo else None, branch)
        return cls(
            destination=Destination(*destination) if destination else None,
            folders=list(stored.get("folders", [])),
            repos=list(stored.get("repos", [])),
            checkout=checkout if root else None,
            disabled=bool(stored.get("disabled")),
            unrecorded=bool(stored.get("unrecorded")),
            cleared_folders=list(stored.get("cleared_folders", [])),
            imported_to=[Destination(*entry) for entry in stored.get("imported_to", [])],
        )

    def to_json(self) -> dict[str, Any]:
        """Named tuples are stored as lists, and what is not known is left out."""
        stored = {name: value for name, value in vars(self).items() if value}
        if self.folders:  # "repos" goes with "folders", even when empty
            stored["repos"] = self.repos
        return stored


def _file_of(session_id: str) -> str:
    return f"sessions/{id_key(session_id)}.json"


def session_state(session_id: str) -> SessionState:
    if not is_id(session_id):
        return SessionState()
    return SessionState.from_json(read_state(_file_of(session_id)))


@contextmanager
def editing_session_state(session_id: str) -> Iterator[SessionState]:
    with editing_state(_file_of(session_id)) as stored:
        state = SessionState.from_json(stored)
        yield state
        stored.update(state.to_json())


def destination_of(session_id: str, otherwise: Destination) -> Destination:
    """A session stays with the account that it was first captured for, whichever profile is active later."""
    with editing_session_state(session_id) as state:
        state.destination = state.destination or otherwise
        return state.destination
