"""Uploads an import's sessions, several at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from kapacitor.capture.gate import upload_if_allowed
from kapacitor.capture.selection import Candidate
from kapacitor.capture.uploader import Outcome
from kapacitor.errors import CliError, NotLoggedIn, Unreachable
from kapacitor.remote.client import Client

_AT_ONCE = 4
_PATIENCE_SECONDS = 20
_OUTAGES_BEFORE_GIVING_UP = 4


def upload_each(
    client: Client, candidates: list[Candidate], visibility: str | None, reread: bool, advance: Callable[[int], None]
) -> list[Outcome | CliError]:
    """One result for each candidate, in order. `advance` is given byte counts that add up to their sizes."""
    client.patience = _PATIENCE_SECONDS
    outages: list[CliError] = []

    def upload(candidate: Candidate) -> Outcome | CliError:
        if len(outages) >= _OUTAGES_BEFORE_GIVING_UP:
            return outages[-1]
        unreported = candidate.session.size

        def on_read(size: int) -> None:
            # What is sent can be more than what is on disk, as it has headers and may have been compressed there.
            nonlocal unreported
            step = min(size, unreported)
            advance(step)
            unreported -= step

        try:
            return upload_if_allowed(candidate, lambda: client, visibility=visibility, reread=reread, on_read=on_read)
        except CliError as error:
            if isinstance(error, Unreachable | NotLoggedIn):
                outages.append(error)
            return error
        finally:
            on_read(unreported)

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        return list(pool.map(upload, candidates))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # a `with` block would make Ctrl-C wait for the whole queue
