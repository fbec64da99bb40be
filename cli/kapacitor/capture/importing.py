"""Uploads an import's sessions, several at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from kapacitor.capture.destinations import destination_of_client
from kapacitor.capture.gate import upload_if_allowed
from kapacitor.capture.selection import Candidate
from kapacitor.capture.session_state import editing_session_state
from kapacitor.capture.uploader import Outcome
from kapacitor.contract.uploads import id_key
from kapacitor.errors import CliError, NotLoggedIn, Unreachable
from kapacitor.local.state import saving_if_possible
from kapacitor.remote.client import Client

_AT_ONCE = 4
_PATIENCE_SECONDS = 20
_OUTAGES_BEFORE_GIVING_UP = 4
_IDS_IN_A_REQUEST = 1000


def stored_visibilities(client: Client, candidates: list[Candidate]) -> dict[str, str] | None:
    """What the server has decided for these sessions already, by dashless id.

    None if it does not say: it is down or too old, or the token can only upload.
    """
    keys = [id_key(candidate.session.id) for candidate in candidates]
    visibilities: dict[str, str] = {}
    for start in range(0, len(keys), _IDS_IN_A_REQUEST):
        asked = {"session_ids": keys[start : start + _IDS_IN_A_REQUEST]}
        try:
            visibilities |= client.request("POST", "/api/me/session-visibilities", asked)["visibilities"]
        except CliError:
            return None
    return visibilities


def upload_each(
    client: Client, candidates: list[Candidate], visibility: str | None, reread: bool, advance: Callable[[int], None]
) -> list[Outcome | CliError]:
    """One result for each candidate, in order. `advance` is given byte counts that add up to their sizes."""
    client.patience = _PATIENCE_SECONDS
    destination = destination_of_client(client)
    outages: list[CliError] = []

    @saving_if_possible()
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

        def connect() -> Client:
            # This is noted first, because an upload that is cut short leaves part of the session there.
            with editing_session_state(candidate.session.id) as state:
                if destination not in state.imported_to:
                    state.imported_to.append(destination)
            return client

        try:
            return upload_if_allowed(candidate, connect, visibility=visibility, reread=reread, on_read=on_read)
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
