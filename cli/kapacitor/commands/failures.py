"""`errors`."""

import sys
import textwrap
from typing import Any

import click

from kapacitor.commands.common import optional_session, session_or_current
from kapacitor.commands.digest import period_options, report
from kapacitor.commands.output import counted, json_option, local_time, print_json, recall_notice, say
from kapacitor.errors import CliError, NothingFound
from kapacitor.remote.client import Client, path_of


@click.command()
@optional_session
@click.option("--chain", is_flag=True, help="Include the sessions before and after it.")
@click.option("--recurring", is_flag=True, help="Group failures by cause across sessions. The options below need it.")
@period_options
@click.option("--limit", type=int, metavar="N", help="Causes to show, 20 by default.")
@json_option
def errors(session_id: str | None, chain: bool, recurring: bool, as_json: bool, **options: Any) -> None:
    """List a session's failed tool calls, by default the calling agent's.

    \b
    kapacitor errors 1a2b3c4d
    kapacitor errors --recurring --since 1m
    """
    if recurring and (session_id or chain):
        raise CliError("--recurring looks across sessions. Leave out the session's id and --chain.")
    if not recurring and any(value is not None and value is not False for value in options.values()):
        raise CliError("--all, --repo, --author, --since, --until and --limit work only with --recurring.")
    if recurring:
        _list_recurring(as_json, options)
    else:
        _list_for_session(session_id, chain, as_json)


def _list_recurring(as_json: bool, options: dict[str, Any]) -> None:
    answer = report("/api/errors/recurring", **options)
    groups = answer["groups"]
    if as_json:
        print_json(answer)
        sys.exit(0 if groups else 1)
    if not groups:
        raise NothingFound(" ".join(answer["notes"]))
    recall_notice()
    for group in groups:
        _print_group(group)
    place = "all repos" if answer["repo"] == "all" else answer["repo"]
    read = f"{counted(answer['failed_calls'], 'failed call')} in {counted(answer['sessions_read'], 'session')}"
    say(f"{len(groups)} of {counted(answer['total_groups'], 'recurring cause')}, from {read} in {place}.", dim=True)
    for note in answer["notes"]:
        say(note, dim=True)


def _print_group(group: dict[str, Any]) -> None:
    say(group["cause"], fg="red", bold=True)
    how_often = f"{counted(group['count'], 'time')} in {counted(group['session_count'], 'session')}"
    say(f"  {how_often}, last {local_time(group['last_at'])}: {_show_command(group['latest'][0])}", dim=True)
    say(f"  $ {group['command']}" if group["command"] else f"  Tool: {group['tool']}")
    if group["example"].rstrip(".") != group["cause"]:
        say(f"  {group['example']}")
    if fix := group["fix"]:
        say(f"  Fixed once: {fix['evidence']}", fg="green")
        if "explanation" in fix:
            say(f"    “{fix['explanation']}”")
        say(f"    {_show_command(fix['turn'])}", dim=True)
    say()


def _show_command(turn: dict[str, Any]) -> str:
    stream = f" --agent {turn['agent_id']}" if "agent_id" in turn else ""
    return f"kapacitor show {turn['session_id']}{stream} --around {turn['event_index']}"


def _list_for_session(session_id: str | None, chain: bool, as_json: bool) -> None:
    failures = Client().get(path_of("sessions", session_or_current(session_id), "errors"), chain=chain)
    if as_json:
        print_json(failures)
    elif failures:
        recall_notice()
        for failure in failures:
            where = [
                failure["tool_name"],
                f"subagent {failure['agent_id']}" if failure["agent_id"] else None,
                failure["session_id"] if chain else None,
            ]
            say(f"[{failure['event_number']}] {' · '.join(filter(None, where))}", fg="red", bold=True)
            say(textwrap.indent(failure["error"], "  ") + "\n")
    else:
        say("No tool call failed.")
    sys.exit(0 if failures else 1)
