"""Works through the person's sessions that have no written summary.

The server knows which those are, so a run that was stopped resumes by asking again. Only failures are kept here.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from kapacitor.agents.agent import Headless
from kapacitor.capture import summariser
from kapacitor.contract.notes import Notes
from kapacitor.errors import CliError, Refused
from kapacitor.local.state import SUMMARISER_FOLDER, read_state, state_lock, write_state
from kapacitor.remote.client import Client, path_of

FAILURES_BEFORE_STOPPING = 3

_LISTING = "/api/me/unsummarised-sessions"
_FAILURES = f"{SUMMARISER_FOLDER}/failures.json"


class Unsummarised(NamedTuple):
    session_id: str
    ended_at: str
    characters: int
    """About how many the agent will be given."""


class Outcome(NamedTuple):
    """With neither notes nor a failure, the session was summarised or deleted meanwhile."""

    session_id: str
    notes: Notes | None = None
    failure: str | None = None


def find_missing(client: Client) -> list[Unsummarised]:
    """Newest first. Those that failed before come last, so that they cannot hold up the others."""
    try:
        sessions = list(_listed(client))
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
        raise CliError(
            "This server is too old to list the sessions that have no summary. "
            "Ask its operator to upgrade it, or run 'kapacitor summarize ID' for each."
        ) from None
    failures = _failure_counts()
    newest_first = sorted(sessions, key=lambda session: session.ended_at, reverse=True)
    return sorted(newest_first, key=lambda session: failures.get(session.session_id, 0))


def _listed(client: Client) -> Iterator[Unsummarised]:
    after = ""
    while page := client.get(_LISTING, after=after):
        yield from (Unsummarised(item["session_id"], item["ended_at"], item["characters"]) for item in page)
        after = page[-1]["session_id"]


def summarise_each(client: Client, sessions: list[Unsummarised], headless: Headless) -> Iterator[Outcome]:
    """Ends early when the agent keeps failing, as it does once its quota is spent."""
    failures_in_a_row = 0
    for session in sessions:
        with state_lock(summariser.LOCK):
            outcome = _summarise_if_missing(client, session.session_id, headless)
            _remember(outcome)
        yield outcome
        if outcome.notes:
            failures_in_a_row = 0
        elif outcome.failure:
            failures_in_a_row += 1
        if failures_in_a_row == FAILURES_BEFORE_STOPPING:
            return


def _summarise_if_missing(client: Client, session_id: str, headless: Headless) -> Outcome:
    try:
        # A run takes hours, in which a hook, another run or the server's own model may get there first.
        if not client.get(_LISTING, session_id=session_id):
            return Outcome(session_id)
        notes = summariser.write_notes(client, session_id, headless)
        body = summariser.as_body(notes) | {"only_if_missing": True}
        client.request("PUT", path_of("sessions", session_id, "summary"), body)
    except summariser.NoSummary as error:
        return Outcome(session_id, failure=str(error))
    except Refused as refusal:
        if refusal.code in ("not_found", "already_summarised"):
            return Outcome(session_id)
        return Outcome(session_id, failure=str(refusal))
    except CliError as error:
        # The run cannot go on. But the server may fail on this session alone, so the next run leaves it until last.
        _remember(Outcome(session_id, failure=str(error)))
        raise
    return Outcome(session_id, notes)


def _failure_counts() -> dict[str, int]:
    """They only order the work, so a damaged file counts as empty."""
    try:
        stored = read_state(_FAILURES)
    except CliError:
        return {}
    return {session_id: count for session_id, count in stored.items() if isinstance(count, int)}


def _remember(outcome: Outcome) -> None:
    counts = _failure_counts()
    earlier_failures = counts.pop(outcome.session_id, 0)
    if outcome.failure:
        counts[outcome.session_id] = earlier_failures + 1
    if outcome.failure or earlier_failures:
        with suppress(OSError):
            write_state(_FAILURES, counts)
