"""What `import` prints while it uploads, and afterwards."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kapacitor.capture.importing import stored_visibilities, upload_each
from kapacitor.capture.selection import ImportChoice
from kapacitor.capture.uploader import Outcome
from kapacitor.commands.output import counted, say, warn
from kapacitor.contract.uploads import id_key
from kapacitor.errors import CliError
from kapacitor.local.launcher import command_to_paste
from kapacitor.remote.client import Client

AUDIENCES = {
    "private": "only you (private)",
    "hidden": "only you (hidden)",
    "shared": "you and those you named (shared)",
    "org": "everyone in your tenant (organisation)",
}
_IDS_SHOWN = 3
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


def upload_all(client: Client, selection: ImportChoice, visibility: str | None, reread: bool) -> None:
    started = time.monotonic()
    total_bytes = sum(candidate.session.size for candidate in selection.chosen)
    with _progress(total_bytes) as advance:
        results = upload_each(client, selection.chosen, visibility, reread, advance)
    seconds = time.monotonic() - started
    _update_visibilities(client, selection, results)
    _report(selection, results, seconds)


def _update_visibilities(client: Client, selection: ImportChoice, results: list[Outcome | CliError]) -> None:
    """A receipt can be out of date by now, as a parent that arrives later narrows its forks."""
    stored = [
        (candidate, result)
        for candidate, result in zip(selection.chosen, results, strict=True)
        if isinstance(result, Outcome) and result.session_id
    ]
    client.patience = 0  # the receipts will do if the server has gone
    latest = stored_visibilities(client, [candidate for candidate, _ in stored]) or {}
    for candidate, outcome in stored:
        outcome.visibility = latest.get(id_key(candidate.session.id), outcome.visibility)


def report_skipped(skipped: Counter[str]) -> None:
    for reason, count in skipped.most_common():
        say(f"Skipped {counted(count, 'session')}: {reason}.")


def _state(outcome: Outcome) -> str:
    if outcome.is_new:
        return "new"
    if outcome.rewritten:
        return "rewritten"
    return "updated" if outcome.new_events else "unchanged"


def _report(selection: ImportChoice, results: list[Outcome | CliError], seconds: float) -> None:
    stored: list[Outcome] = []
    refused: dict[str, list[str]] = {}
    for candidate, result in zip(selection.chosen, results, strict=True):
        if isinstance(result, CliError):
            refused.setdefault(str(result), []).append(candidate.session.id)
        elif result.withheld:
            selection.skipped[result.withheld] += 1
        elif result.deleted:
            selection.skipped["they were deleted from the server"] += 1
        elif result.session_id is None:
            selection.skipped["they hold no finished line"] += 1
        else:
            stored.append(result)
            for reason, count in result.set_aside.items():
                say(f"{candidate.session.id}: {counted(count, 'record')} {_SET_ASIDE.get(reason, reason)}.")
    if stored:
        _report_stored(stored, seconds)
    _report_empty(stored)
    report_skipped(selection.skipped)
    for message, ids in refused.items():
        warn(f"Not stored: {_first_few(ids)}. {message}")
    if refused:
        failed = sum(len(ids) for ids in refused.values())
        raise CliError(f"{counted(failed, 'session')} failed. Run the same command again to resume.")
    if stored:
        say(f'Next: {command_to_paste()} find --all "why did we …"')


def _report_empty(stored: list[Outcome]) -> None:
    ids = [str(outcome.session_id) for outcome in stored if _state(outcome) == "new" and not outcome.new_events]
    if ids:
        say(f"Found no conversation in {counted(len(ids), 'session')}: {_first_few(ids)}.")


def _report_stored(stored: list[Outcome], seconds: float) -> None:
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(map(_state, stored)).items())
    events = sum(outcome.new_events for outcome in stored)
    subagents = sum(outcome.new_subagents for outcome in stored)
    say(
        f"Imported {counted(len(stored), 'session')} in {seconds:.1f} s ({states}): "
        f"{counted(events, 'new event')}, {counted(subagents, 'new subagent stream')}."
    )
    for visibility, count in Counter(str(outcome.visibility) for outcome in stored).most_common():
        say(f"  {counted(count, 'session')} visible to {AUDIENCES.get(visibility, visibility)}")


def _first_few(ids: list[str]) -> str:
    shown = ", ".join(ids[:_IDS_SHOWN])
    return f"{shown} and {len(ids) - _IDS_SHOWN} more" if len(ids) > _IDS_SHOWN else shown
