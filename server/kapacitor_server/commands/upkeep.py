"""`backup`, `restore`, `reindex` and `redact`."""

import sys
from pathlib import Path

import click

from kapacitor.commands.output import counted, warn
from kapacitor.local.state import atomic_file
from kapacitor_server.commands.operator import on_tenants
from kapacitor_server.context import Context
from kapacitor_server.embedded.stores import database_for_command
from kapacitor_server.identity import redaction_rules
from kapacitor_server.operations import backups
from kapacitor_server.operations.redacting import redact_other_records, redact_sessions, todays_redactor
from kapacitor_server.operations.reindexing import reindex_tenant
from kapacitor_server.problems import SetupError
from kapacitor_server.settings import load_settings
from kapacitor_server.text.clean import storable
from kapacitor_server.text.leaks import SHORTEST_VALUE, value_redactor

_tenant_or_all = click.argument("tenant_slug", metavar="[TENANT]", required=False)


def _contents(manifest: backups.Manifest) -> str:
    return ", ".join(counted(manifest.rows_of(f"{noun}s"), noun) for noun in ("tenant", "session", "event"))


def back_up(url: str, path: Path) -> backups.Manifest:
    """The file appears only when it is whole."""
    try:
        if path.exists() and not path.is_file():
            raise SetupError(f"{path} is not an ordinary file. Name one.")
        with atomic_file(path) as file:
            return backups.write_backup(url, file)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write one consistent copy of the whole database to FILE, while servers keep running.

    The file holds every private session, unencrypted. Only its owner can read it.
    """
    with database_for_command(load_settings()) as url:
        warn(f"Backed up {_contents(back_up(url, file))} to {file}.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Load a backup into an empty database: all of it, or nothing."""
    settings = load_settings()
    with database_for_command(settings) as url:
        restored = backups.restore(url, file, settings.semantic)
    manifest = restored.manifest
    warn(f"Restored {_contents(manifest)}, as they were at {manifest.created_at:%Y-%m-%d %H:%M} UTC.")
    if restored.vectors_left_out:
        reason = "KAPACITOR_SEMANTIC is off" if settings.semantic is False else "this database has no pgvector"
        warn(f"Its embeddings were left out, as {reason}. They are made again once search by meaning is on.")


@click.command()
@_tenant_or_all
def reindex(tenant_slug: str | None) -> None:
    """Build the search index again from the stored text. Search and uploads go on meanwhile."""

    async def run(ctx: Context) -> None:
        warn(f"{ctx.caller.tenant}: reindexed {counted(await reindex_tenant(ctx), 'session')}.")

    on_tenants(tenant_slug, run)


@click.command()
@_tenant_or_all
@click.option(
    "--value", "one_value", is_flag=True, help="Remove one leaked value instead, read from stdin or a prompt."
)
@click.option("--forget", is_flag=True, help="With --value: stop removing that value from new uploads.")
@click.option("--dry-run", is_flag=True, help="Only list what would change.")
def redact(tenant_slug: str | None, one_value: bool, forget: bool, dry_run: bool) -> None:
    """Apply today's secret patterns to all that is stored, and print the ids of the sessions changed.

    A value is never an argument, which would leave it in the shell's history. It is remembered as a keyed hash, and
    removed from later uploads too.
    """
    if forget and (dry_run or not one_value):
        raise click.UsageError("--forget needs --value, and has no --dry-run.")
    value = _read_value() if one_value else ""

    async def forget_value(ctx: Context) -> None:
        was_known = await redaction_rules.forget_leak(ctx, value)
        warn(f"{ctx.caller.tenant}: {'forgot that value' if was_known else 'that value was not remembered'}.")

    async def run(ctx: Context) -> None:
        if value and not dry_run:  # First, so that no upload brings it back while the sessions are rewritten.
            await redaction_rules.remember_leak(ctx, value)
        redactor = value_redactor(value) if value else await todays_redactor(ctx)
        others = await redact_other_records(ctx, redactor, dry_run)
        sessions = 0
        async for session_id in redact_sessions(ctx, redactor, dry_run):
            click.echo(f"{ctx.caller.tenant}\t{session_id}")
            sessions += 1
        what = f"{counted(sessions, 'session')} and {counted(others, 'other record')}"
        warn(f"{ctx.caller.tenant}: {'would redact' if dry_run else 'redacted'} {what}.")

    on_tenants(tenant_slug, forget_value if forget else run)
    if one_value and not forget:
        warn("Revoke that secret too. Backups and the agents' own files still hold it.")


def _read_value() -> str:
    typed = click.prompt("The leaked value", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.read()
    value = storable(typed).strip().removeprefix("\ufeff")
    if len(value) < SHORTEST_VALUE:
        raise click.UsageError(f"The value needs {SHORTEST_VALUE} characters, or it would match ordinary text.")
    return value


COMMANDS = [backup, restore, reindex, redact]
