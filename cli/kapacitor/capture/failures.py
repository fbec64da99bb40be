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


class Spell(NamedTuple):
    """A stretch of time in which recording has kept failing."""

    since: float
    was_announced: bool


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:_MAX_CHARS]


def note_failure(error: BaseException) -> None:
    note_warning(described(error))
    note_failing()


def note_warning(text: str) -> None:
    """Like a failure, it is shown by `doctor`. Unlike one, it does not mean that recording has stopped."""
    with contextlib.suppress(Exception), editing_state(_FILE) as state:
        failures = [*state.get("failures", []), Failure(time.time(), text)._asdict()]
        state["failures"] = failures[-_KEPT:]


def recent_failures() -> list[Failure]:
    failures = [Failure(stored["at"], stored["error"]) for stored in read_state(_FILE).get("failures", [])]
    # One that was noted under a clock that ran far ahead would otherwise stay recent until then.
    return [failure for failure in failures if abs(time.time() - failure.at) < _RECENT_SECONDS]


def note_failing() -> None:
    with contextlib.suppress(OSError), editing_state(_FILE) as state:
        now = time.time()
        state["failing_since"] = min(state.get("failing_since", now), now)


def note_announced() -> None:
    with contextlib.suppress(OSError), editing_state(_FILE) as state:
        state["announced_at"] = time.time()
        state.setdefault("failing_since", time.time())


def note_recovery() -> None:
    with contextlib.suppress(OSError), editing_state(_FILE) as state:
        state.pop("failing_since", None)
        state.pop("announced_at", None)


def current_spell() -> Spell | None:
    state = read_state(_FILE)
    return Spell(state["failing_since"], "announced_at" in state) if "failing_since" in state else None
