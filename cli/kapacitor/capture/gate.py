"""The one way by which a session leaves this machine, for imports and for the spool alike."""

from collections.abc import Callable

from kapacitor.capture.selection import Candidate
from kapacitor.capture.uploader import Outcome, Uploader, UploadOptions
from kapacitor.remote.client import Client


def upload_if_allowed(
    candidate: Candidate,
    connect: Callable[[], Client],
    *,
    visibility: str | None = None,
    reread: bool = False,
    on_read: Callable[[int], None] = lambda size: None,
) -> Outcome:
    """`connect` is called only if the privacy rules allow it, so that a withheld session needs no login."""
    if reason := candidate.reason_to_withhold():
        return Outcome(withheld=reason)
    options = UploadOptions(candidate.checkout, candidate.repo_assigned, visibility, reread)
    return Uploader(connect(), candidate.session, options, on_read).run()
