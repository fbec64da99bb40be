"""Puts sessions in the spool, and empties it."""

import time
from dataclasses import dataclass, field

from kapacitor.agents.registry import RECORDED
from kapacitor.capture import spool
from kapacitor.capture.destinations import Destination, client_for, current_destination
from kapacitor.capture.privacy import reason_to_withhold
from kapacitor.capture.selection import candidate_for
from kapacitor.capture.session_state import sighting_file, sighting_of
from kapacitor.capture.uploader import Uploader, UploadOptions
from kapacitor.errors import CliError, NotLoggedIn, Refused, Unreachable
from kapacitor.local.state import editing_state
from kapacitor.local.transcripts import LocalSession
from kapacitor.remote.client import Client, path_of

WATCHED_FILE = "watched.json"


def destination_of(session_id: str, otherwise: Destination) -> Destination:
    """A session stays with whom it was first captured for, whichever profile is active later."""
    with editing_state(sighting_file(session_id)) as seen:
        return Destination(*seen.setdefault("destination", list(otherwise)))


def capture(session: LocalSession, destination: Destination) -> None:
    if session.files and not reason_to_withhold(session, candidate_for(session).checkout.repo):
        spool.queue_upload(session, destination_of(session.id, destination))


def scan_for_missed(at_most_every: float = 0) -> None:
    """Spools what changed since the last scan, as a hook cannot start once its folder is deleted."""
    with editing_state(WATCHED_FILE) as watched:
        for name, last in watched.items():
            if (now := time.time()) - last["at"] >= at_most_every:
                for session in RECORDED[name].sessions(last["at"]):
                    if candidate_for(session).is_uploadable:
                        capture(session, Destination(*last["destination"]))
                watched[name] = {"at": now, "destination": list(current_destination())}


@dataclass
class Sender:
    """One pass over the spool. A destination that fails is not tried again in it."""

    sent: int = 0
    _clients: dict[Destination, Client | CliError] = field(default_factory=dict)

    def send_all(self) -> None:
        for session_id in dict.fromkeys(job.session_id for job in spool.waiting_jobs()):
            self.send(session_id)

    def send(self, session_id: str) -> None:
        with spool.session_lock(session_id, "send"):
            for job in spool.drop_superseded(spool.waiting_jobs(session_id)):
                try:
                    self._run(job)
                except CliError as error:
                    if isinstance(error, Unreachable | NotLoggedIn):
                        self._clients[job.destination] = error
                    if job.folder.exists():
                        job.error = str(error)
                        job.save()
                    return
                job.remove()

    def _run(self, job: spool.Job) -> None:
        if not job.session:
            try:
                self._client(job.destination).request("DELETE", path_of("sessions", job.session_id))
            except Refused as refusal:
                if refusal.code not in ("not_found", "forbidden"):  # none, or only a teammate's of that id
                    raise
            return
        session = job.local_session()
        checkout = candidate_for(session).checkout
        if not reason_to_withhold(session, checkout.repo):
            outcome = Uploader(self._client(job.destination), session, UploadOptions(checkout)).run()
            self.sent += bool(outcome.new_events)

    def _client(self, destination: Destination) -> Client:
        client = self._clients.get(destination) or self._clients.setdefault(destination, client_for(destination))
        if isinstance(client, CliError):
            raise client
        return client


def adopt_waiting() -> None:
    """Readdresses every waiting upload to the current login."""
    destination = current_destination()
    for job in spool.waiting_jobs():
        if job.session:
            job.destination = destination
            job.save()
            with editing_state(sighting_file(job.session_id)) as seen:
                seen["destination"] = list(destination)


def disable(session_id: str) -> str | None:
    """Stops recording and erases what is stored. Returns why the erasure has to wait, if it does."""
    with editing_state(sighting_file(session_id)) as seen:
        seen["disabled"] = True
    with spool.session_lock(session_id, "send"):
        spool.queue_erasure(
            session_id, Destination(*sighting_of(session_id).get("destination") or current_destination())
        )
    Sender().send(session_id)
    return next((job.error for job in spool.waiting_jobs(session_id)), None)
