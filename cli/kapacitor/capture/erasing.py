"""Erases the caller's own copy of a session from a server."""

from kapacitor.errors import Refused
from kapacitor.remote.client import Client, path_of


def erase(client: Client, session_id: str) -> None:
    try:
        client.request("DELETE", path_of("sessions", session_id))
    except Refused as refusal:
        # Either nothing is stored under that id, or only a teammate's session is.
        if refusal.code not in ("not_found", "forbidden"):
            raise
