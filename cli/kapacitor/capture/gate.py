"""The one way by which a session leaves this machine, for imports and for the spool alike."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from kapacitor.capture.exclusions import Exclusions
from kapacitor.capture.privacy import decide
from kapacitor.capture.selection import Candidate
from kapacitor.capture.session_state import editing_session_state
from kapacitor.capture.uploader import Outcome, Uploader, UploadOptions
from kapacitor.errors import CliError
from kapacitor.local.transcripts import LocalFile
from kapacitor.remote.client import Client


def upload_if_allowed(
    candidate: Candidate,
    connect: Callable[[], Client],
    *,
    visibility: str | None = None,
    reread: bool = False,
    on_read: Callable[[int], None] = lambda size: None,
) -> Outcome:
    """`connect` is called only if the privacy rules allow it, so that a withheld session needs no login.

    A session that may or may not be excluded is an error, so that it waits in the spool for the person to decide.
    """
    session = candidate.session
    if Exclusions.load().exist:
        session = replace(session, files=[_as_it_is_now(file) for file in session.files])
    withheld = decide(session, candidate.checkout.repo)
    if withheld and not withheld.doubtful_folders:
        return Outcome(withheld=withheld.reason)
    if withheld and not candidate.is_vouched_for(withheld):
        raise CliError(
            f"Session {session.id} may have run in an excluded repo or folder: its folder is gone, or git did not answer. "
            f"Try 'kapacitor sync' from a shell. To drop the session, run 'kapacitor disable {session.id}'. "
            "To send all such sessions, run 'kapacitor sync --allow-unknown'."
        )
    if withheld:
        with editing_session_state(session.id) as state:
            state.cleared_folders = sorted({*state.cleared_folders, *withheld.doubtful_folders})
    options = UploadOptions(candidate.checkout, candidate.repo_assigned, visibility, reread)
    return Uploader(connect(), session, options, on_read).run()


def _as_it_is_now(file: LocalFile) -> LocalFile:
    """Leaves out what the agent appends after the decision, as that may come from an excluded folder."""
    if file.is_plain:
        return replace(file, end=file.size)
    count = sum(1 for _ in file.lines())

    def lines() -> Iterator[bytes]:
        return islice(file.lines(), count)

    return replace(file, export=lines)
