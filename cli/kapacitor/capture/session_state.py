"""What hooks saw of a session while it ran: its checkout, and whom it is recorded for."""

from typing import Any

from kapacitor.contract.repos import Repo
from kapacitor.contract.uploads import id_key, is_id
from kapacitor.local.checkout import Checkout
from kapacitor.local.state import read_state


def sighting_file(session_id: str) -> str:
    return f"sessions/{id_key(session_id)}.json"


def sighting_of(session_id: str) -> dict[str, Any]:
    return read_state(sighting_file(session_id)) if is_id(session_id) else {}


def checkout_seen(session_id: str) -> Checkout | None:
    root, repo, branch = sighting_of(session_id).get("checkout", (None, None, None))
    return Checkout(root, Repo(*repo) if repo else None, branch) if root else None
