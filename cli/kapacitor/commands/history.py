"""`history`."""

import sys
from typing import Any

import click

from kapacitor.commands.common import client_here
from kapacitor.commands.output import counted, listing_options, local_time, print_listing, recall_notice, say
from kapacitor.local import checkout

_HISTORY_ACTS = {"edits": "edit", "commits": "commit", "reverts": "revert", "failing_tests": "test"}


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
@click.argument("path", required=False)
@click.option("--symbol", metavar="NAME", help="Only edits whose text holds this name.")
@click.option("--repo", metavar="OWNER/NAME", help="Default: the current repo.")
@click.option("--limit", type=int, default=200, show_default=True)
@listing_options
def history(path: str | None, output: str | None, **arguments: Any) -> None:
    """The sessions that edited a file or symbol, newest first."""
    if path:
        path = checkout.path_from_root(path)
    found = client_here().get("/api/history", path=path, **arguments)
    if not print_listing(output, found, found["sessions"], "session_id"):
        recall_notice()
        for session in found["sessions"]:
            _print_session(session, session["edited_at"], _HISTORY_ACTS)
            say()
        say(f"{len(found['sessions'])} of {counted(found['total_sessions'], 'session')} in {found['repo']}.", dim=True)
    sys.exit(0 if found["sessions"] else 1)
