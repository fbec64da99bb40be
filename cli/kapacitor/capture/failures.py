"""Hooks never complain to the agent. Their latest failures are kept for `status` and `doctor`."""

import contextlib
import time
from typing import Any

from kapacitor.local.state import editing_state, read_state

_FILE = "failures.json"
_KEPT = 20
_RECENT_SECONDS = 24 * 3600


def note_failure(error: BaseException) -> None:
    with contextlib.suppress(Exception), editing_state(_FILE) as state:
        state["failures"] = [
            *state.get("failures", []),
            {"at": time.time(), "error": f"{type(error).__name__}: {error}"[:300]},
        ][-_KEPT:]


def recent_failures() -> list[dict[str, Any]]:
    return [
        failure for failure in read_state(_FILE).get("failures", []) if failure["at"] > time.time() - _RECENT_SECONDS
    ]
