"""`watched.json`: the agents whose folders are scanned for sessions that no hook reported.

A hook cannot start once its working folder is deleted, so a session's last turns can be missed.
"""

import time
from typing import Any, NamedTuple, Self

from kapacitor.agents.registry import RECORDED
from kapacitor.capture.destinations import Destination, current_destination
from kapacitor.capture.selection import candidate_for
from kapacitor.capture.sending import capture
from kapacitor.local.state import editing_state

WATCHED_FILE = "watched.json"


class _LastScan(NamedTuple):
    at: float
    destination: Destination
    """The account that was active then. Sessions that have appeared since are captured for it."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["at"], Destination(*stored["destination"]))


def set_watched(agent: str, is_watched: bool) -> None:
    """Watching starts from now, so that sessions from before setup are left for the person to import."""
    with editing_state(WATCHED_FILE) as watched:
        if is_watched:
            watched.setdefault(agent, _LastScan(time.time(), current_destination())._asdict())
        else:
            watched.pop(agent, None)


def scan_for_missed(at_most_every: float = 0) -> None:
    """Spools each session that has changed since its agent's last scan."""
    with editing_state(WATCHED_FILE) as watched:
        for agent, stored in watched.items():
            last_scan = _LastScan.from_json(stored)
            now = time.time()
            if now - last_scan.at < at_most_every:
                continue
            for session in RECORDED[agent].sessions(since=last_scan.at):
                if candidate_for(session).is_uploadable:
                    capture(session, last_scan.destination)
            watched[agent] = _LastScan(now, current_destination())._asdict()
