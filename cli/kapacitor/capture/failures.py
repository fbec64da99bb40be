"""`failures.json`: hooks never complain to the agent, so their latest failures are kept for `status` and `doctor`."""

import contextlib
import time
from typing import NamedTuple

from kapacitor.local.state import editing_state, read_state

_FILE = "failures.json"
_KEPT = 20
_MAX_CHARS = 300
_RECENT_SECONDS = 24 * 3600


class Failure(NamedTuple):
    at: float
    error: str


def note_failure(error: BaseException) -> None:
    with contextlib.suppress(Exception), editing_state(_FILE) as state:
        failure = Failure(time.time(), f"{type(error).__name__}: {error}"[:_MAX_CHARS])
        failures = [*state.get("failures", []), failure._asdict()]
        state["failures"] = failures[-_KEPT:]


def recent_failures() -> list[Failure]:
    failures = [Failure(stored["at"], stored["error"]) for stored in read_state(_FILE).get("failures", [])]
    return [failure for failure in failures if failure.at > time.time() - _RECENT_SECONDS]
