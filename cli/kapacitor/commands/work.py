"""`context` and `session report`."""

import sys
from typing import Any

import click

from kapacitor.commands.common import client_here, optional_session, session_or_current
from kapacitor.commands.output import (
    counted,
    json_option,
    listing_options,
    local_time,
    print_json,
    print_listing,
    recall_notice,
    say,
)
from kapacitor.remote.client import path_of

_repo = click.option("--repo", metavar="OWNER/NAME", help="Default: the current repo.")


# The lists that the server gives for each session, and the word for one item of each.
_CONTEXT_ACTS = {"commits": "commit", "tests": "test"}


def _print_session(session: dict[str, Any], time: str | None, acts: dict[str, str]) -> None:
    say(f"{session['session_id']}  {session['title']}", bold=True)
    facts = [session["owner"], session["branch"], local_time(time)]
    say("  " + " · ".join(filter(None, facts)), dim=True)
    for field, name in acts.items():
        for act in session.get(field, ()):
            where = f"{act['agent_id']} " if "agent_id" in act else ""
            failed = " (failed)" if act.get("failed") else ""
            say(f"  [{where}{act['event_index']}] {name}{failed}: {act['subject']} {act.get('detail', '')}")


@click.command()
@click.option("--branch", help="Default: the current branch.")
@click.option("--pr", "pull_request", metavar="NUMBER")
@click.option("--commit", metavar="HASH")
@click.option("--session", "session_id", metavar="ID")
@_repo
@click.option("--limit", type=int, default=10, show_default=True)
@listing_options
def context(output: str | None, **arguments: Any) -> None:
    """Where a branch, pull request, commit or session stands."""
    found = client_here().get("/api/context", **arguments)
    if not print_listing(output, found, found["sessions"], "session_id"):
        recall_notice()
        say(f"{len(found['sessions'])} of {counted(found['total_sessions'], 'session')} for {found['about']}.\n")
        for session in found["sessions"]:
            _print_session(session, session["ended_at"], _CONTEXT_ACTS)
            say("".join(f"  {line}\n" for line in [*session["pull_requests"], *session["unfinished"]]))
        handoff = found["handoff"]["content"] if found["handoff"] else None
        for heading, text in (("Handoff", handoff), ("Plan", found["plan"])):
            if text:
                say(f"## {heading}\n{text}\n")
    sys.exit(0 if found["sessions"] or found["handoff"] else 1)


@click.group()
def session() -> None:
    """Report on a session."""


@session.command("report")
@optional_session
@click.option("--state", type=click.Choice(["working", "blocked", "needs_review", "done"]), required=True)
@click.option("--note", default="")
@json_option
def report(session_id: str | None, state: str, note: str, as_json: bool) -> None:
    """Say where a session stands; by default the calling agent's."""
    path = path_of("sessions", session_or_current(session_id), "status")
    status = client_here().request("PUT", path, {"state": state, "note": note})
    if as_json:
        print_json(status)
    else:
        say(f"Reported: {status['state']}.")
