"""Finds what is wrong in the state folder, and says how to fix it. The spool reports its own damage."""

import time
from collections.abc import Iterator

from kapacitor.capture.session_state import session_state
from kapacitor.capture.watching import WATCHED_FILE
from kapacitor.errors import CliError
from kapacitor.local.config import CONFIG_FILE
from kapacitor.local.state import is_damaged, read_state, state_dir
from kapacitor.remote.credentials import TOKENS_FILE

_CLOCK_SLACK_SECONDS = 300


def damaged_choices() -> Iterator[str]:
    """Files that only the person can restore. Until they do, what depends on one stays on this machine."""
    if is_damaged(CONFIG_FILE):
        fix = "Fix it, or delete it and set up again, with your exclusions."
        yield f"{state_dir() / CONFIG_FILE} is damaged, so nothing is recorded. {fix}"
    if is_damaged(TOKENS_FILE):
        yield f"{state_dir() / TOKENS_FILE} is damaged. Delete it, then run: kapacitor login"
    for path in sorted(state_dir().glob("sessions/*.json")):
        try:
            session_state(path.stem)
        except (CliError, ValueError, TypeError):
            fix = f"Delete it to record that session again. To erase it, then run: kapacitor disable {path.stem}"
            yield f"{path} is damaged, so its session is not sent. {fix}"


def damaged_notes() -> Iterator[str]:
    """Files that recording can do without."""
    if is_damaged(WATCHED_FILE):
        yield f"{state_dir() / WATCHED_FILE} is damaged. To rebuild it, run: kapacitor sync"
    processes = [f"processes/{path.name}" for path in sorted(state_dir().glob("processes/*.json"))]
    for name in filter(is_damaged, ["accounts.json", "failures.json", *processes]):
        yield f"{state_dir() / name} is damaged, and is passed over. Delete it; it is written again when needed."


def clock_trouble() -> str | None:
    latest_scan = max((scan["at"] for scan in read_state(WATCHED_FILE).values()), default=0)
    if latest_scan < time.time() + _CLOCK_SLACK_SECONDS:
        return None
    return (
        f"{state_dir() / WATCHED_FILE} is dated in the future, so this machine's clock is wrong or has been. "
        f"Correct it, then run 'kapacitor sync'. If this note stays, touch {state_dir() / CONFIG_FILE} first."
    )
