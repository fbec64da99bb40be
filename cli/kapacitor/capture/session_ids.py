"""Matching a session id that a person typed with the sessions on this machine."""

from kapacitor.agents.registry import local_ids_starting, session_in_environment
from kapacitor.capture.session_state import SessionState, session_state
from kapacitor.contract.uploads import id_key, is_id
from kapacitor.errors import CliError
from kapacitor.remote.client import Client, path_of

_FULL_ID_LENGTH = 24
_MIN_PREFIX_LENGTH = 8


def full_id(session_id: str) -> str:
    """Completes the start of an id from this machine's sessions, or failing that from the server."""
    if not is_id(session_id):
        raise CliError("That is not a session id.")
    key = id_key(session_id)
    if len(key) >= _FULL_ID_LENGTH:
        return session_id
    matches = local_ids_starting(session_id)
    if len(matches) == 1 and (len(key) >= _MIN_PREFIX_LENGTH or id_key(matches[0]) == key):
        return matches[0]
    return str(Client().get(path_of("sessions", session_id, "shares"))["session_id"])


def is_on_this_machine(session_id: str) -> bool:
    key = id_key(session_id)
    if key == id_key(session_in_environment() or ""):
        return True
    if session_state(session_id) != SessionState():
        return True
    return key in map(id_key, local_ids_starting(session_id))
