"""Erases a session from a server."""

from typing import Any

from kapacitor.capture.whereabouts import Place, own_address
from kapacitor.errors import Refused
from kapacitor.remote.client import Client, path_of


def erase(client: Client, session_id: str) -> None:
    """Erases only the caller's own session. If there is none yet, the server refuses that id from now on."""
    if address := own_address(client, session_id):
        try:
            client.request("DELETE", path_of("sessions", address))
        except Refused as refusal:
            if refusal.code != "not_found":
                raise


def forks_at(place: Place) -> list[dict[str, Any]]:
    """The forks that will keep a copy of the session's text."""
    try:
        return list(place.client.get(place.path("copies"))["forks"])
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
        return []  # a 0.1.0 server does not list them


def erase_stored(place: Place) -> list[dict[str, Any]]:
    """Returns the forks that still hold the session's text."""
    forks = forks_at(place)
    place.client.request("DELETE", place.path())
    return forks
