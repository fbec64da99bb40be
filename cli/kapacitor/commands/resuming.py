"""`resume`."""

import os
import shlex

import click

from kapacitor.agents.registry import RECORDED
from kapacitor.commands.output import json_option, plain, print_json, say, warn
from kapacitor.errors import CliError
from kapacitor.remote.client import Client, path_of


@click.command()
@click.argument("session_id", metavar="ID")
@json_option
def resume(session_id: str, as_json: bool) -> None:
    """Print the command that reopens a session in its agent.

    \b
    eval "$(kapacitor resume 1a2b3c4d)"
    """
    origin = Client().get(path_of("sessions", session_id, "origin"))
    if origin["provider"] not in RECORDED:
        raise CliError(f"This client does not know how to start {origin['provider']}. Upgrade it.")
    command = shlex.join([*RECORDED[origin["provider"]].resume_command, origin["agent_session_id"]])
    # A folder with control characters in its name cannot be printed as it is, so the `cd` is left out.
    if origin["cwd"] and plain(origin["cwd"]) == origin["cwd"]:
        command = f"cd -- {shlex.quote(origin['cwd'])} && {command}"
    if as_json:
        print_json(origin | {"command": command})
        return
    say(command)
    if not origin["is_yours"] or not os.path.isdir(origin["cwd"] or "."):
        warn("It works only where that session's files are. Elsewhere, ask your agent to use the continue-from skill.")
