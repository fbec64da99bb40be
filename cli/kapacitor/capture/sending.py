"""Puts sessions in the spool, and empties it."""

from collections import Counter
from dataclasses import dataclass, field

from kapacitor.capture import spool
from kapacitor.capture.destinations import Destination, client_for, current_destination
from kapacitor.capture.erasing import erase
from kapacitor.capture.gate import upload_if_allowed
from kapacitor.capture.selection import candidate_for
from kapacitor.capture.session_state import destination_of, editing_session_state
from kapacitor.errors import CliError, NotLoggedIn, Unreachable
from kapacitor.local.transcripts import LocalSession
from kapacitor.remote.client import Client


def capture(session: LocalSession, destination: Destination) -> None:
    if session.files and not candidate_for(session).is_forbidden:
        spool.queue_upload(session, destination_of(session.id, destination))


@dataclass
class Sender:
    """One pass over the spool. A destination that is down, or has no login, is not tried again in that pass."""

    sent: int = 0
    """How many uploads gave the server new events."""
    _clients: dict[Destination, Client] = field(default_factory=dict)
    _outages: dict[Destination, CliError] = field(default_factory=dict)

    def send_all(self) -> None:
        for session_id in dict.fromkeys(job.session_id for job in spool.waiting_jobs()):
            self.send(session_id)

    def send(self, session_id: str) -> None:
        """Runs the session's jobs in order. One that fails keeps its error, and holds back those after it."""
        with spool.session_lock(session_id, "send"):
            for job in spool.drop_superseded(spool.waiting_jobs(session_id)):
                try:
                    self._run(job)
                except CliError as error:
                    self._note_failure(job, error)
                    return
                job.remove()

    def _run(self, job: spool.Job) -> None:
        if job.session is None:
            erase(self._client(job.destination), job.session_id)
            return
        outcome = upload_if_allowed(candidate_for(job.session), connect=lambda: self._client(job.destination))
        if outcome.new_events:
            self.sent += 1

    def _client(self, destination: Destination) -> Client:
        if destination in self._outages:
            raise self._outages[destination]
        if destination not in self._clients:
            self._clients[destination] = client_for(destination)
        return self._clients[destination]

    def _note_failure(self, job: spool.Job, error: CliError) -> None:
        if isinstance(error, Unreachable | NotLoggedIn):
            self._outages[job.destination] = error
        if job.folder.exists():
            job.error = str(error)
            job.save()


def backlog() -> Counter[str]:
    """How many sessions wait, by the reason why."""
    # A session's oldest job is the one that holds it up, so that one is read last.
    newest_first = reversed(spool.waiting_jobs())
    reasons = {job.session_id: job.error or "Not tried yet. Run: kapacitor sync" for job in newest_first}
    return Counter(reasons.values())


def adopt_waiting() -> None:
    """Readdresses every waiting upload to the current login."""
    destination = current_destination()
    for job in spool.waiting_jobs():
        if job.session:
            job.destination = destination
            job.save()
            with editing_session_state(job.session_id) as state:
                state.destination = destination
