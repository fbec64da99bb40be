"""Uploads an import's sessions, several at a time, and reports what happened."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from kapacitor.capture.selection import Candidate, Selection
from kapacitor.capture.uploader import Outcome, Uploader, UploadOptions
from kapacitor.commands.output import counted, say, warn
from kapacitor.errors import CliError, NotLoggedIn, Unreachable
from kapacitor.local.launcher import command_to_paste
from kapacitor.remote.client import Client

_AT_ONCE = 4
_PATIENCE_SECONDS = 20
_FAILURES_BEFORE_GIVING_UP = 4
_SET_ASIDE = {
    "unknown": "of a type that the server does not know, kept aside",
    "unparseable": "damaged, kept aside",
    "too_long": "over the limit of 64 MB or 500,000 JSON values for a line, skipped",
    "too_deep": "over the limit of 200 nested levels, skipped",
}


@contextmanager
def _progress(total_bytes: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda size: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

    columns = ("Uploading", BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task("", total=total_bytes)
        yield lambda size: progress.advance(task, size)


def upload_all(client: Client, selection: Selection, visibility: str | None, reread: bool) -> None:
    client.patience = _PATIENCE_SECONDS
    outages: list[CliError] = []
    started = time.monotonic()

    def upload(candidate: Candidate) -> Outcome | CliError:
        if len(outages) >= _FAILURES_BEFORE_GIVING_UP:
            return outages[-1]
        options = UploadOptions(candidate.checkout, candidate.repo_assigned, visibility, reread)
        unreported = candidate.session.size

        def on_read(size: int) -> None:
            nonlocal unreported
            advance(size := min(size, unreported))
            unreported -= size

        try:
            return Uploader(client, candidate.session, options, on_read).run()
        except CliError as error:
            outages.extend([error] if isinstance(error, Unreachable | NotLoggedIn) else [])
            return error
        finally:
            on_read(unreported)

    with _progress(sum(candidate.session.size for candidate in selection.chosen)) as advance:
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            results = list(pool.map(upload, selection.chosen))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    _report(selection, results, time.monotonic() - started)


def report_skipped(skipped: Counter[str]) -> None:
    for reason, count in skipped.most_common():
        say(f"Skipped {counted(count, 'session')}: {reason}.")


def _state(outcome: Outcome) -> str:
    if outcome.is_new:
        return "new"
    return "rewritten" if outcome.rewritten else "updated" if outcome.new_events else "unchanged"


def _report(selection: Selection, results: list[Outcome | CliError], seconds: float) -> None:
    stored: list[Outcome] = []
    refused: dict[str, list[str]] = {}
    for candidate, result in zip(selection.chosen, results, strict=True):
        if isinstance(result, CliError):
            refused.setdefault(str(result), []).append(candidate.session.id)
        elif result.deleted:
            selection.skipped["they were deleted from the server"] += 1
        elif result.session_id is None:
            selection.skipped["they hold no finished line"] += 1
        else:
            stored.append(result)
            for reason, count in result.set_aside.items():
                say(f"{candidate.session.id}: {counted(count, 'record')} {_SET_ASIDE.get(reason, reason)}.")
    if stored:
        states = ", ".join(f"{count:,} {state}" for state, count in Counter(map(_state, stored)).items())
        events, subagents = sum(one.new_events for one in stored), sum(one.new_subagents for one in stored)
        say(
            f"Imported {counted(len(stored), 'session')} in {seconds:.1f} s ({states}): "
            f"{counted(events, 'new event')}, {counted(subagents, 'new subagent stream')}."
        )
    report_skipped(selection.skipped)
    for message, ids in refused.items():
        warn(f"Not stored: {', '.join(ids[:3])}{f' and {len(ids) - 3} more' * (len(ids) > 3)}. {message}")
    if refused:
        raise CliError(
            f"{counted(sum(map(len, refused.values())), 'session')} failed. Run the same command again to resume."
        )
    if stored:
        say(f'Next: {command_to_paste()} find --all "why did we …"')
