"""Stops the recording of one session, and has what is stored of it erased."""

from kapacitor.capture import spool
from kapacitor.capture.destinations import current_destination
from kapacitor.capture.sending import Sender
from kapacitor.capture.session_state import editing_session_state, session_state


def disable(session_id: str) -> str | None:
    """Stops recording and erases what is stored. Returns why the erasure has to wait, if it does."""
    with editing_session_state(session_id) as state:
        state.disabled = True
    with spool.session_lock(session_id, "send"):
        destination = session_state(session_id).destination or current_destination()
        spool.queue_erasure(session_id, destination)
    Sender().send(session_id)
    return next((job.error for job in spool.waiting_jobs(session_id)), None)
