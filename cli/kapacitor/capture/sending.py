"""Puts sessions in the spool, and empties it."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from kapacitor.capture import failures, spool
from kapacitor.capture.destinations import Destination, client_for, current_destination
from kapacitor.capture.erasing import erase
from kapacitor.capture.gate import upload_if_allowed
from kapacitor.capture.selection import candidate_for
from kapacitor.capture.session_state import destination_of, editing_session_state
from kapacitor.capture.uploader import CUT_SHORT
from kapacitor.contract.uploads import MB
from kapacitor.errors import CliError, NotLoggedIn, Unreachable
from kapacitor.local.state import saving_if_possible
from kapacitor.local.transcripts import LocalSession
from kapacitor.remote.client import Client

_PATIENCE_SECONDS = 20
"""Longer than the server takes to free the locks of a dead database connection."""


def capture(session: LocalSession, destination: Destination, sender: "Sender | None" = None) -> None:
    """Spools the session, or sends it at once if the spool cannot be written."""
    if not session.files:
        return
    # If this cannot be decided now, the session waits in the spool, where it is asked again and the reason is shown.
    with suppress(CliError):
        if candidate_for(session).is_forbidden:
            return
    with suppress(CliError):
        destination = destination_of(session.id, destination)
    try:
        spool.queue_upload(session, destination)
    except OSError:
        (sender or Sender()).send_unspooled(session, destination)


@dataclass
class Sender:
    """One pass over the spool. A destination that is down, or has no login, is not tried again in that pass."""

    allow_unknown: bool = False
    """Whether the person has said that folders and repos which cannot be told are not excluded."""
    sent: int = 0
    """How many uploads gave the server new events."""
    missed: Counter[str] = field(default_factory=Counter)
    """How many sessions a scan could neither spool nor send, by the reason why."""
    _clients: dict[Destination, Client] = field(default_factory=dict)
    _outages: dict[Destination, CliError] = field(default_factory=dict)

    def send_all(self) -> None:
        """Sessions that may take long go last: those that have failed, are large, or are being sent by another."""
        jobs = sorted(spool.waiting_jobs(), key=_may_take_long)
        busy = []
        for session_id in dict.fromkeys(job.session_id for job in jobs):
            try:
                self._send_jobs(session_id, lock_timeout=0)
            except TimeoutError:
                busy.append(session_id)
        for session_id in busy:
            self._send_jobs(session_id)
        self._note_if_recovered()

    def send(self, session_id: str) -> None:
        self._send_jobs(session_id)
        self._note_if_recovered()

    def send_unspooled(self, session: LocalSession, destination: Destination) -> None:
        self._send_jobs(session.id)  # earlier versions go first
        with saving_if_possible(), spool.session_lock(session.id, "send"):
            self._upload(session, destination)
        self._note_if_recovered()

    def _send_jobs(self, session_id: str, lock_timeout: float = -1) -> None:
        """Runs the session's jobs in order. One that fails keeps its error, and holds back those to its destination."""
        held_back = set()
        with saving_if_possible(), spool.session_lock(session_id, "send", lock_timeout):
            for job in spool.drop_superseded(spool.waiting_jobs(session_id)):
                if job.destination in held_back:
                    continue
                try:
                    self._run(job)
                except Exception as error:  # Whatever is wrong with one session, the others are still sent.
                    self._note_failure(job, error)
                    held_back.add(job.destination)
                else:
                    job.remove()

    def _run(self, job: spool.Job) -> None:
        if job.session is None:
            erase(self._client(job.destination), job.session_id)
        else:
            self._upload(job.session, job.destination)

    def _upload(self, session: LocalSession, destination: Destination) -> None:
        candidate = candidate_for(session, allow_unknown=self.allow_unknown)
        outcome = upload_if_allowed(candidate, connect=lambda: self._client(destination))
        if outcome.new_events:
            self.sent += 1
        if outcome.set_aside[CUT_SHORT]:
            failures.note_warning(f"Session {session.id} has a record that was {CUT_SHORT}.")

    def _client(self, destination: Destination) -> Client:
        if destination in self._outages:
            raise self._outages[destination]
        if destination not in self._clients:
            try:
                self._clients[destination] = client_for(destination)
            except (Unreachable, NotLoggedIn) as error:
                self._outages[destination] = error
                raise
            self._clients[destination].patience = _PATIENCE_SECONDS
        return self._clients[destination]

    def _note_failure(self, job: spool.Job, error: Exception) -> None:
        if isinstance(error, Unreachable | NotLoggedIn):
            # The trouble may be this session's alone. Connecting afresh for the next one shows whether it is.
            self._clients.pop(job.destination, None)
        failures.note_failing()
        job.error = str(error) if isinstance(error, CliError) else f"{failures.described(error)}. Run: kapacitor doctor"
        with suppress(OSError):  # the job has been removed, or the folder is full
            job.save()

    def _note_if_recovered(self) -> None:
        if not failures.current_spell() or not self._clients:
            return
        if not spool.waiting_jobs() and not spool.damaged_jobs():
            failures.note_recovery()


def _may_take_long(job: spool.Job) -> tuple[bool, bool]:
    return job.error is not None, job.session is not None and job.session.size > MB


def backlog() -> Counter[str]:
    """How many sessions wait, by the reason why."""
    # A session's oldest job is the one that holds it up, so that one is read last.
    newest_first = reversed(spool.waiting_jobs())
    reasons = {job.session_id: job.error or "Not tried yet. Run: kapacitor sync" for job in newest_first}
    return Counter([*reasons.values(), *(job.advice for job in spool.damaged_jobs())])


def adopt_waiting() -> None:
    """Readdresses every waiting upload to the current login."""
    destination = current_destination()
    for job in spool.waiting_jobs():
        if job.session:
            job.destination = destination
            job.save()
            with editing_session_state(job.session_id) as state:
                if state.destination and state.destination not in (destination, *state.imported_to):
                    state.imported_to.append(state.destination)  # earlier turns may be stored there
                state.destination = destination
