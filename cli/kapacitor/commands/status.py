"""`status`."""

from typing import Any

import click

from kapacitor.capture.failures import recent_failures
from kapacitor.commands.output import counted, json_option, print_json, say
from kapacitor.commands.recording import backlog
from kapacitor.errors import CliError
from kapacitor.local import checkout
from kapacitor.remote.client import Client


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show the server, your login, the current repo and what is stored or waiting."""
    client, repo = Client(timeout=5), checkout.inspect().repo
    facts: dict[str, Any] = {"server_url": client.server_url, "repo": repo and repo.slug}
    lines = {
        "Server": client.server_url,
        "Repo": repo.slug if repo else "none here, so searches cover all repos",
    }
    waiting, failures = backlog(), recent_failures()
    facts |= {"waiting": waiting.total(), "waiting_because": dict(waiting), "hook_failures": failures}
    lines["Waiting"] = (
        " ".join(f"{counted(count, 'session')}. {reason}" for reason, count in waiting.items()) or "nothing"
    )
    if failures:
        lines["Hooks"] = f"{counted(len(failures), 'failure')} in the last day. Run: kapacitor doctor"
    failure = None
    try:
        facts |= client.get("/api/me")
        lines["Login"] = f"{facts['username']} in {facts['tenant']}; new sessions are {facts['default_visibility']}"
        if facts["scope"] == "full":
            facts |= client.get("/api/status")
            lines["Stored"] = (
                f"{counted(facts['own_sessions'], 'session')} of yours, {facts['visible_sessions']:,} visible to you"
            )
            if facts["semantic"]:
                pending = facts["embeddings_pending"]
                lines["Meaning"] = (
                    f"{counted(pending, 'event')} still to embed" if pending else "every event is embedded"
                )
            if aside := sum(kind["count"] for kind in facts["set_aside"]):
                lines["Kept aside"] = f"{counted(aside, 'record')} that the server did not understand"
    except CliError as error:
        failure, facts["error"] = error, str(error)
    if as_json:
        print_json(facts)
    else:
        for name, value in lines.items():
            say(f"{name + ':':<12}{value}")
    if failure:
        raise failure
