"""`integrations` and `uninstall`."""

import shutil
import sys
import time

import click

from kapacitor.capture.destinations import current_destination
from kapacitor.capture.sending import WATCHED_FILE
from kapacitor.capture.spool import waiting_jobs
from kapacitor.commands.account import end_login
from kapacitor.commands.output import counted, json_option, print_json, say, warn
from kapacitor.errors import CliError
from kapacitor.integrations import codex_state, entries, install
from kapacitor.integrations.jsonc import JsonDocument
from kapacitor.integrations.targets import Target, all_targets
from kapacitor.integrations.toml_document import TomlDocument
from kapacitor.local import config
from kapacitor.local.state import editing_state, state_dir
from kapacitor.remote import credentials

_agents = click.argument("names", metavar="[AGENT]...", nargs=-1, type=click.Choice(list(all_targets())))
_dry_run = click.option("--dry-run", is_flag=True, help="List every path that would change, and change none.")


def _named(names: tuple[str, ...]) -> list[Target]:
    return [all_targets()[name] for name in names]


def detected() -> list[Target]:
    return [target for target in all_targets().values() if target.is_present]


def installed() -> list[Target]:
    """Those that we wired up, even if the agent has since written over our entries."""
    recorded = config.load_config().get("integrations", [])
    return [
        t
        for t in all_targets().values()
        if t.name in recorded or any(c.is_needed for c in install.plan(t, install=False))
    ]


def wire(targets: list[Target], add: bool, dry_run: bool = False) -> int:
    """Reports each file, and returns how many had to be left alone."""
    problems = 0
    for target in targets:
        changes = [change for change in install.plan(target, add) if change.is_needed or change.problem]
        say(f"{target.name}:" + " nothing to change" * (not changes), bold=True)
        for change in changes:
            if not dry_run and not change.problem:
                install.apply(change)
            verb = "remove" if change.after is None else "create" if change.before is None else "update"
            if change.problem:
                problems += 1
                warn(f"  Left {change.path} alone: {change.problem}. Fix that and run this again.")
            else:
                say(f"  would {verb} {change.path}" if dry_run else f"  {verb}d {change.path}")
        if not dry_run:
            _remember(target, add)
        if add and target.name == "codex" and changes:
            say(f"  {codex_state.TRUST_ADVICE}", fg="yellow")
    return problems


def _remember(target: Target, added: bool) -> None:
    with editing_state(config.CONFIG_FILE) as stored:
        stored["integrations"] = sorted(
            set(stored.get("integrations", [])) - {target.name} | ({target.name} if added else set())
        )
    with editing_state(WATCHED_FILE) as watched:
        if added and target.hooks:
            watched.setdefault(target.name, {"at": time.time(), "destination": list(current_destination())})
        else:
            watched.pop(target.name, None)


def faults_of(target: Target) -> list[str]:
    """What is wrong with an installed target, each with its fix."""
    changes = install.plan(target, install=True)
    faults = [f"{change.path}: {change.problem}. Fix that file." for change in changes if change.problem]
    if stale := [str(change.path) for change in changes if change.is_needed]:
        faults.append(f"Our entries are missing or out of date in {', '.join(stale)}. Run: kapacitor integrations sync")
    if target.name == "codex" and not faults and not codex_state.hooks_are_trusted():
        faults.append(f"Its hooks are untrusted. {codex_state.TRUST_ADVICE}")
    return faults


@click.group(epilog=f"Agents: {', '.join(all_targets())}.")
def integrations() -> None:
    """Wire agents up with recall tools, recording hooks and skills."""


@integrations.command("add")
@_agents
@_dry_run
def add_integrations(names: tuple[str, ...], dry_run: bool) -> None:
    """Wire up these agents, or all that are found."""
    if not (targets := _named(names) or detected()):
        raise CliError(f"Found no agent on this machine. Name one of: {', '.join(all_targets())}.")
    sys.exit(2 if wire(targets, True, dry_run) else 0)


@integrations.command("remove")
@_agents
@_dry_run
def remove_integrations(names: tuple[str, ...], dry_run: bool) -> None:
    """Take our entries out of these agents, or of all."""
    sys.exit(2 if wire(_named(names) or installed(), False, dry_run) else 0)


@integrations.command("sync")
@_agents
@_dry_run
def sync_integrations(names: tuple[str, ...], dry_run: bool) -> None:
    """Repair and update the agents that are wired up, as after an upgrade."""
    sys.exit(2 if wire(_named(names) or installed(), True, dry_run) else 0)


@integrations.command("status")
@_agents
@json_option
def integrations_status(names: tuple[str, ...], as_json: bool) -> None:
    """Show which agents are wired up."""
    wired = installed()
    states = [
        {
            "agent": t.name,
            "detected": t.is_present,
            "installed": t in wired,
            "faults": faults_of(t) if t in wired else [],
        }
        for t in _named(names) or all_targets().values()
    ]
    if as_json:
        print_json(states)
        return
    for state in states:
        label = "installed" if state["installed"] else "found, not installed" if state["detected"] else "not found"
        say(f"{state['agent']!s:<16}{'needs attention' if state['faults'] else label}")
        for fault in state["faults"] if isinstance(state["faults"], list) else ():
            say(f"  {fault}")


@integrations.command("config")
@click.argument("name", metavar="[AGENT]", type=click.Choice(list(all_targets())), default="claude-desktop")
def print_entry(name: str) -> None:
    """Print the MCP entry, to paste in yourself. It writes nothing."""
    target = all_targets()[name]
    document = TomlDocument("") if target.mcp_file.suffix == ".toml" else JsonDocument("")
    entries.edit_servers(document, target, install.wanted_servers())
    say(document.text.strip())


@click.command()
@click.option("--purge", is_flag=True, help="Also delete settings, backups and uploads that are still waiting.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
@_dry_run
def uninstall(purge: bool, yes: bool, dry_run: bool) -> None:
    """Undo setup: unwire every agent and log out. Stored sessions stay on the server."""
    if not yes and not dry_run and sys.stdin.isatty():
        click.confirm("Stop recording, unwire every agent and log out?", abort=True)
    problems = wire(installed(), False, dry_run)
    if dry_run:
        return
    if (waiting := waiting_jobs()) and not purge:
        warn(
            f"{counted(len(waiting), 'upload')} still wait, so you stay logged in. Run 'kapacitor sync', then 'kapacitor logout'."
        )
    for profile in [] if waiting and not purge else list(credentials.stored_logins()):
        try:
            end_login(profile)
        except CliError as error:
            credentials.forget_login(profile)
            warn(f"The login '{profile}' is forgotten but not revoked: {error}")
    if purge:
        for name in ("backups", "locks", "processes", "sessions", "spool", "summariser"):
            shutil.rmtree(state_dir() / name, ignore_errors=True)
        for name in ("accounts", "config", "failures", "tokens", "watched"):
            (state_dir() / f"{name}.json").unlink(missing_ok=True)
    say("Kapacitor no longer records on this machine.")
    sys.exit(2 if problems else 0)
