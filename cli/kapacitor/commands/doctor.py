"""`doctor`."""

import sys
from collections.abc import Iterator

import click

from kapacitor.capture.failures import recent_failures
from kapacitor.commands.integrations import detected, faults_of, installed
from kapacitor.commands.output import counted, json_option, print_json, say
from kapacitor.commands.recording import backlog
from kapacitor.errors import CliError, NotLoggedIn
from kapacitor.local import checkout
from kapacitor.remote.client import Client

Finding = tuple[str, str, str]
"""What was checked; ok, note or fail; and what was found, with the fix."""


def _server() -> Iterator[Finding]:
    client = Client(timeout=5)
    try:
        me = client.get("/api/me")
        strays = client.get("/api/status")["set_aside"] if me["scope"] == "full" else []
    except CliError as error:
        yield "login" if isinstance(error, NotLoggedIn) else "server", "fail", str(error)
        return
    yield "server", "ok", client.server_url
    yield "login", "ok", f"{me['username']} in {me['tenant']}"
    if unknown := [
        f"{kind['provider']} {kind['record_type']!r} ({kind['count']})"
        for kind in strays
        if kind["reason"] == "unknown"
    ]:
        fix = "They are kept aside. After the server is upgraded, run: kapacitor import --all --reread"
        yield "records", "note", f"Unrecognised types: {', '.join(unknown)}. {fix}"
    else:
        yield "records", "ok", "every type was recognised"


def _repo() -> Iterator[Finding]:
    here = checkout.inspect()
    fix = "Add a remote with: git remote add origin URL" if here.root else "Run this in a checkout to check one."
    yield (
        ("repo", "ok", here.repo.slug)
        if here.repo
        else ("repo", "note", f"None here, so searches cover all repos. {fix}")
    )


def _agents() -> Iterator[Finding]:
    wired = installed()
    for target in wired:
        yield from [(target.name, "fail", fault) for fault in faults_of(target)] or [(target.name, "ok", "wired up")]
    for target in detected():
        if target not in wired:
            yield target.name, "note", f"Found but not wired up. Run: kapacitor integrations add {target.name}"
    if not wired:
        yield "agents", "note", "None is wired up, so nothing is recorded. Run: kapacitor setup"


def _recording() -> Iterator[Finding]:
    waiting = [
        ("backlog", "fail", f"{counted(count, 'session')} waiting. {reason} Then run: kapacitor sync")
        for reason, count in backlog().items()
    ]
    yield from waiting or [("backlog", "ok", "nothing is waiting")]
    if failures := recent_failures():
        latest = f"{counted(len(failures), 'failure')} in the last day, lately: {failures[-1]['error']}"
        yield "hooks", "note", f"{latest} To catch up, run: kapacitor sync"
    else:
        yield "hooks", "ok", "no failure in the last day"


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check that recording and recall work, and say how to fix what does not."""
    findings = [*_server(), *_repo(), *_agents(), *_recording()]
    if as_json:
        print_json([dict(zip(("check", "result", "detail"), finding, strict=True)) for finding in findings])
    else:
        for check, result, detail in findings:
            say(f"{result:<5} {check}: {detail}", fg={"ok": None, "note": "yellow", "fail": "red"}[result])
    sys.exit(2 if any(result == "fail" for _, result, _ in findings) else 0)
