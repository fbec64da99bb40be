"""`usage`."""

import os
import sys
import zoneinfo
from datetime import datetime
from typing import Any

import click

from kapacitor.commands.common import named_repo
from kapacitor.commands.output import json_option, plain, print_json, say, warn
from kapacitor.contract.usage import GROUPINGS, TOKEN_KINDS, cost_text, usage_csv
from kapacitor.remote.client import Client


@click.command()
@click.option("--by", type=click.Choice(GROUPINGS), default="day", show_default=True)
@click.option("--repo", metavar="OWNER/NAME", help="Only this repo, or . for the current one. Default: all.")
@click.option("--since", metavar="WHEN", help="A local date, or an age such as 2w.")
@click.option("--until", metavar="WHEN")
@click.option("--time-zone", metavar="ZONE", help="For dates and days, such as Europe/Berlin. Default: this machine's.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print the rows for a spreadsheet.")
def usage(
    by: str, repo: str | None, since: str | None, until: str | None, time_zone: str | None, as_json: bool, as_csv: bool
) -> None:
    """Tokens and their estimated cost, in the sessions that you can see."""
    if as_json and as_csv:
        raise click.UsageError("Give only one of --json and --csv.")
    if repo == ".":
        repo = named_repo(repo).slug
    found = Client().get("/api/usage", by=by, repo=repo, since=since, until=until, time_zone=time_zone or _local_zone())
    if as_json:
        print_json(found)
    elif as_csv:
        click.echo(plain(usage_csv(found)), nl=False)
        for note in found["notes"]:
            warn(note)
    else:
        _print_usage(found)
    sys.exit(0 if found["rows"] else 1)


def _local_zone() -> str:
    """Its name, which also tells when the clocks change. Where the system gives none, today's offset."""
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    name = os.path.realpath(setting).rpartition("/zoneinfo/")[2] if setting.startswith("/") else setting
    try:
        return zoneinfo.ZoneInfo(name).key
    except (ValueError, LookupError, OSError):
        offset = datetime.now().astimezone().strftime("%z")
        return f"{offset[:3]}:{offset[3:5]}"


def _print_usage(found: dict[str, Any]) -> None:
    where = "all repos" if found["repo"] == "all" else found["repo"]
    if found["rows"]:
        _print_table(found)
        say(f"\nSessions that you can see in {where}, with days in {found['time_zone']}.", dim=True)
        say("Cost is an estimate in US dollars from prices per token, and not a bill.", dim=True)
    else:
        say(f"No usage in the sessions that you can see in {where}. Try a longer period, or run 'kapacitor import'.")
    for note in found["notes"]:
        say(note)


def _print_table(found: dict[str, Any]) -> None:
    header = [found["by"].title(), *TOKEN_KINDS.values(), "Est. cost"]
    body = [_cells(row["key"], row) for row in found["rows"]]
    total = _cells("Total", found["total"])
    name_width, *widths = (max(map(len, column)) for column in zip(header, *body, total, strict=True))

    def aligned(cells: list[str]) -> str:
        name, *numbers = cells
        return "  ".join([name.ljust(name_width), *map(str.rjust, numbers, widths)])

    say(aligned(header), dim=True)
    for cells in body:
        say(aligned(cells))
    say(aligned(total), bold=True)


def _cells(name: str, amount: dict[str, Any]) -> list[str]:
    counts = [f"{amount[kind]:,}" for kind in TOKEN_KINDS]
    return [plain(name), *counts, cost_text(amount["cost"], amount["unpriced_tokens"])]
