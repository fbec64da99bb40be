"""Stops the recording of one session, and has what is stored of it erased."""

from dataclasses import dataclass, field
from typing import Any

from kapacitor.capture import spool
from kapacitor.capture.erasing import erase, erase_stored
from kapacitor.capture.session_ids import local_id, looks_whole
from kapacitor.capture.session_state import editing_session_state
from kapacitor.capture.whereabouts import Miss, Place, Whereabouts, locate
from kapacitor.contract.uploads import is_id
from kapacitor.errors import CliError


@dataclass
class Erasure:
    erased: list[tuple[Place, list[dict[str, Any]]]] = field(default_factory=list)
    """Each place, with the forks there that still hold the session's text."""
    queued: list[Miss] = field(default_factory=list)
    missed: list[Miss] = field(default_factory=list)
    """Neither erased nor queued."""


def disable(session_id: str) -> str | None:
    """Stops recording and erases what is stored. Returns why an erasure has not happened, if one has not."""
    erasure = erase_everywhere(stop_recording(session_id))
    return next((str(miss.error) for miss in erasure.queued + erasure.missed), None)


def stop_recording(typed: str) -> Whereabouts:
    if not is_id(typed):
        raise CliError("That is not a session id.")
    if session_id := local_id(typed):
        _mark_disabled(session_id)  # before any server is asked, as that may take a while
        return locate(session_id)
    found = locate(typed)
    if not found.stored and (place := found.teammates):
        raise CliError(
            f"That is {place.owner}'s session, and disable is for your own, so nothing was changed. "
            f"An admin can erase it with: kapacitor delete {place.address}"
        )
    if not found.stored and not looks_whole(typed):
        raise found.not_found or found.missed[0].error
    _mark_disabled(found.session_id)
    return found


def _mark_disabled(session_id: str) -> None:
    with editing_session_state(session_id) as state:
        state.disabled = True


def erase_everywhere(found: Whereabouts) -> Erasure:
    erasure = Erasure()
    misses = list(found.missed)
    # The lock lets an upload that is under way end first.
    with spool.session_lock(found.session_id, "send"):
        for place in [*found.stored, *found.awaited]:
            try:
                if place in found.stored:
                    erasure.erased.append((place, erase_stored(place)))
                else:
                    erase(place.client, found.session_id)
            except CliError as error:
                misses.append(Miss(place.destination, error))
        _queue(found.session_id, [miss for miss in misses if miss.is_expected])
        waiting = [job.destination for job in spool.waiting_jobs(found.session_id)]
    erasure.queued = [miss for miss in misses if miss.destination in waiting]
    erasure.missed = [miss for miss in misses if miss.destination not in waiting]
    return erasure


def _queue(session_id: str, misses: list[Miss]) -> None:
    """Leaves only these erasures in the spool, each with the reason why it waits."""
    reasons = {miss.destination: str(miss.error) for miss in misses}
    for destination in reasons:
        spool.queue_erasure(session_id, destination)
    for job in spool.waiting_jobs(session_id):
        if job.destination in reasons:
            job.error = reasons[job.destination]
            job.save()
        else:
            job.remove()
