"""`errors`."""

import sys
import textwrap

import click

from kapacitor.commands.common import optional_session, session_or_current
from kapacitor.commands.output import json_option, print_json, recall_notice, say
from kapacitor.remote.client import Client, path_of


@click.command()
@optional_session
@click.option("--chain", is_flag=True, help="Include the sessions before and after it.")
@json_option
def errors(session_id: str | None, chain: bool, as_json: bool) -> None:
    """List a session's failed tool calls, by default the calling agent's."""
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
