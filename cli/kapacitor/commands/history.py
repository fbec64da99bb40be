"""`history`."""

import sys
from typing import Any

import click

from kapacitor.code.blame_history import MOST_SESSIONS, code_history
from kapacitor.commands.common import site_here
from kapacitor.commands.output import counted, listing_options, local_time, print_listing, recall_notice, say

# The lists that the server gives for each session, and the word for one item of each.
_ACTS = {"edits": "edit", "commits": "commit", "reverts": "revert", "failing_tests": "test"}


@click.command()
@click.argument("path", metavar="[PATH[:LINE[-LINE]]]", required=False)
@click.option("--symbol", metavar="NAME", help="Only edits whose text holds this name.")
@click.option("--repo", metavar="OWNER/NAME", help="Default: the current repo.")
@click.option("--limit", type=int, default=200, show_default=True)
@listing_options
def history(path: str | None, symbol: str | None, repo: str | None, limit: int, output: str | None) -> None:
    """The sessions that edited a file or symbol, newest first.

    With lines, only the sessions that wrote them as they are now.
    """
    if not 1 <= limit <= MOST_SESSIONS:
        raise click.BadParameter(f"must be between 1 and {MOST_SESSIONS}.", param_hint="--limit")
    found = code_history(site_here(), path, symbol, repo, limit)
    notes = " ".join(found.get("notes", ()))
    if not print_listing(output, found, found["sessions"], "session_id", footer=notes):
        recall_notice()
        if notes:
            say(f"{notes}\n")
        for session in found["sessions"]:
            _print_session(session)
        say(f"{len(found['sessions'])} of {counted(found['total_sessions'], 'session')} in {found['repo']}.", dim=True)
    sys.exit(0 if found["sessions"] else 1)


def _print_session(session: dict[str, Any]) -> None:
    say(f"{session['session_id']}  {session['title']}", bold=True)
    facts = [session["owner"], session["branch"], local_time(session["edited_at"])]
    say("  " + " · ".join(filter(None, facts)), dim=True)
    for field, name in _ACTS.items():
        for act in session.get(field, ()):
            where = f"{act['agent_id']} " if "agent_id" in act else ""
            failed = " (failed)" if act.get("failed") else ""
            say(f"  [{where}{act['event_index']}] {name}{failed}: {act['subject']} {act.get('detail', '')}")
            if act.get("gist"):
                say(f"      {act['gist']}", dim=True)
    say()
