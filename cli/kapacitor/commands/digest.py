"""`digest`, and the options that it shares with `errors --recurring`."""

import re
import sys
from datetime import datetime, timedelta
from typing import Any

import click

from kapacitor.commands.common import client_here, named_repo
from kapacitor.commands.output import json_option, plain, print_json, recall_notice, styled, warn
from kapacitor.contract.times import parse_time
from kapacitor.errors import CliError, NothingFound, Refused

_SECTIONS = ("done", "decided", "merged", "blocked")
_LINK_TARGET = re.compile(r"(?<=\])\(https?://\S+?\)")


def period_options(command: Any) -> Any:
    for option in (
        click.option("--until", metavar="WHEN"),
        click.option("--since", metavar="WHEN", help="A local date, or an age such as 2w."),
        click.option("--author", metavar="NAME", help="Only this person's work."),
        click.option("--repo", metavar="OWNER/NAME", help="This repo, and not the current one."),
        click.option("--all", "all_repos", is_flag=True, help="Every repo."),
    ):
        command = option(command)
    return command


def report(path: str, all_repos: bool, repo: str | None, since: str | None, until: str | None, **query: Any) -> Any:
    if all_repos:
        repo = "all"
    elif repo == ".":
        repo = named_repo(repo).slug
    since, until = _in_local_zone(since, end_of_day=False), _in_local_zone(until, end_of_day=True)
    try:
        return client_here().get(path, repo=repo, since=since, until=until, **query)
    except Refused as refusal:
        if refusal.is_of_unknown_route:
            raise CliError("This server is too old for that report. Ask its operator to upgrade.") from None
        raise


def _in_local_zone(typed: str | None, end_of_day: bool) -> str | None:
    """The server would read a bare date as UTC. It counts an age on its own clock, and explains what it cannot read."""
    try:
        datetime.fromisoformat((typed or "").strip())
        return parse_time(typed or "", end_of_day=end_of_day, local=True).isoformat()
    except ValueError:
        return typed


def _utc_offset_minutes(near: str | None) -> int:
    """At the start of the period, as summer time may have begun or ended since."""
    try:
        moment = parse_time(near or "0h", local=True).astimezone()
    except (ValueError, OverflowError):
        return 0
    return (moment.utcoffset() or timedelta()) // timedelta(minutes=1)


@click.command()
@period_options
@click.option("--limit", type=int, metavar="N", help="Entries in each section, 8 by default.")
@json_option
def digest(as_json: bool, **options: Any) -> None:
    """What was done, decided, merged and left blocked, as Markdown.

    It covers the sessions and memories that you can see, by default for a week.

    \b
    kapacitor digest --since 1w
    kapacitor digest --all --since 2026-03-02 --until 2026-03-06 > week.md
    """
    utc_offset = _utc_offset_minutes(options["since"] or options["until"])
    answer = report("/api/digest", markdown=not as_json, utc_offset=utc_offset, **options)
    is_empty = not any(answer[section] for section in _SECTIONS)
    if as_json:
        print_json(answer)
        sys.exit(1 if is_empty else 0)
    if is_empty:
        raise NothingFound(" ".join(answer["notes"]))
    recall_notice()
    for line in answer["markdown"].splitlines():
        click.echo(_for_terminal(line))
    if any(answer["totals"][section] > len(answer[section]) for section in _SECTIONS):
        warn("\nSee more of each section with --limit.")


def _for_terminal(line: str) -> str:
    """The same characters as in a pipe, with the addresses dimmed so that the words stand out."""
    if line.startswith("#"):
        return styled(line, bold=True)
    return _LINK_TARGET.sub(lambda target: styled(target.group(), dim=True), plain(line))
