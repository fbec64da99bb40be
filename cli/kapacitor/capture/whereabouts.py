"""Finds every server and account that holds one of the person's sessions, whichever profile is active.

The places that this machine recorded come first. Its other logins are asked too, because 0.1.0 kept no record of
imports, and because another machine may have uploaded the session.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kapacitor.capture import destinations, spool
from kapacitor.capture.destinations import Destination
from kapacitor.capture.session_ids import local_id
from kapacitor.capture.session_state import session_state
from kapacitor.contract.uploads import id_key, is_id
from kapacitor.errors import CliError, NotLoggedIn, Refused
from kapacitor.remote.client import Client, path_of

_TIMEOUT_SECONDS = 10


class Place(NamedTuple):
    destination: Destination
    client: Client
    address: str
    """The id to give that server."""
    owner: str | None = None
    """Whose the session is, if it is a teammate's."""

    def path(self, *segments: str) -> str:
        return path_of("sessions", self.address, *segments)


class Miss(NamedTuple):
    destination: Destination
    error: CliError
    is_expected: bool = True
    """Whether the session went there or is about to, as far as this machine knows."""


@dataclass
class Whereabouts:
    session_id: str
    """The agent's own id, if this machine or a server knows it. Otherwise what was typed."""
    is_local: bool
    has_record: bool
    """Whether this machine noted where it sends the session."""
    stored: list[Place] = field(default_factory=list)
    """The current login's comes first."""
    awaited: list[Place] = field(default_factory=list)
    """Where it is expected but is not stored."""
    own_is_deleted: bool = False
    """Whether the caller has deleted a session of their own with the id of `teammates`."""
    teammates: Place | None = None
    """Someone else's session that the id names for the current login."""
    missed: list[Miss] = field(default_factory=list)
    not_found: CliError | None = None
    """What a server said to an id that it does not know."""


def locate(typed: str) -> Whereabouts:
    found = _search(typed)
    # A prefix, or an id that one server made up, means nothing to the record or to the other servers.
    if not found.is_local and id_key(found.session_id) != id_key(typed):
        return _search(found.session_id)
    return found


def _search(typed: str) -> Whereabouts:
    session_id = local_id(typed)
    recorded = _recorded_destinations(session_id) if session_id else []
    found = Whereabouts(session_id or typed, is_local=session_id is not None, has_record=bool(recorded))
    current = destinations.current_destination()
    others = [*recorded, *destinations.profile_destinations()]
    # Someone who never logged in to the active profile has sent nothing with it.
    candidates = [current, *others] if current.account or not others else others
    expected = recorded or candidates[:1]
    asked: set[Destination] = set()
    for candidate in sorted(dict.fromkeys(candidates), key=lambda place: (place != current, place not in expected)):
        try:
            destination, client = _log_in(candidate)
            if destination not in asked:
                asked.add(destination)
                _ask(found, destination, client, is_current=candidate == current)
            if candidate in expected:
                _await_unless_stored(found, destination, client)
        except CliError as error:
            found.missed.append(Miss(candidate, error, candidate in expected))
    return found


def _recorded_destinations(session_id: str) -> list[Destination]:
    state = session_state(session_id)
    waiting = [job.destination for job in spool.waiting_jobs(session_id)]
    recorded = filter(None, [state.destination, *state.imported_to, *waiting])
    return [destinations.with_account_named(destination) for destination in recorded]


def _log_in(destination: Destination) -> tuple[Destination, Client]:
    if login := destinations.confirmed_login(destination, _TIMEOUT_SECONDS):
        return login
    raise NotLoggedIn(f"Not logged in to {destination}. Run 'kapacitor login'.")


def _ask(found: Whereabouts, destination: Destination, client: Client, is_current: bool) -> None:
    try:
        origin = client.get(path_of("sessions", found.session_id, "origin"))
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
        found.not_found = found.not_found or refusal
        return
    if origin["is_yours"]:
        found.session_id = origin["agent_session_id"]
        found.stored.append(Place(destination, client, origin["session_id"]))
    elif has_own_session(client, found.session_id):
        # A 0.1.0 server reads the teammate's session under this id, but changes the caller's.
        found.stored.append(Place(destination, client, found.session_id))
    elif is_current:
        found.teammates = _teammates_place(destination, client, origin)
        found.own_is_deleted = _own_is_deleted(client, found.session_id)


def _teammates_place(destination: Destination, client: Client, origin: dict[str, Any]) -> Place:
    if owner := origin.get("owner"):
        return Place(destination, client, f"{owner}:{origin['session_id']}", owner)
    return Place(destination, client, origin["session_id"], "a teammate")  # a 0.1.0 server does not say


def _await_unless_stored(found: Whereabouts, destination: Destination, client: Client) -> None:
    if all(place.destination != destination for place in [*found.stored, *found.awaited]):
        found.awaited.append(Place(destination, client, found.session_id))


def has_own_session(client: Client, session_id: str) -> bool:
    return is_id(session_id) and bool(client.get(path_of("uploads", session_id))["files"])


def _own_is_deleted(client: Client, session_id: str) -> bool:
    return is_id(session_id) and bool(client.get(path_of("uploads", session_id))["deleted"])


def own_address(client: Client, session_id: str) -> str | None:
    """An id that can reach no teammate's session, even for an admin. None if the server is too old to offer one."""
    try:
        origin = client.get(path_of("sessions", session_id, "origin"))
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
        return session_id
    if origin["is_yours"] or has_own_session(client, session_id):
        return session_id
    return f"{client.get('/api/me')['username']}:{session_id}" if "owner" in origin else None
