"""Commands for whole tenants."""

import json
from typing import Any

import click
import msgspec
from pydantic import ByteSize, TypeAdapter, ValidationError

from kapacitor.commands.output import counted, warn
from kapacitor_server.commands.operator import confirm, on_server, on_tenant, tenant_argument
from kapacitor_server.context import Context, Services
from kapacitor_server.identity import storage_limits, tenants
from kapacitor_server.identity.audit import AuditArguments, read_log
from kapacitor_server.identity.providers import github_host
from kapacitor_server.language_model import consent, usage
from kapacitor_server.language_model.endpoint import endpoint_host
from kapacitor_server.operations.retention import count_expired, erase_expired
from kapacitor_server.operations.tenant_erasing import erase_tenant
from kapacitor_server.settings import load_settings

_CAP = click.IntRange(0, 1_000_000)
_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")


@click.group()
def tenant() -> None:
    """Tenants: teams that share nothing with each other."""


@tenant.command("create")
@click.argument("slug")
@click.option(
    "--github-org",
    metavar="ORG",
    multiple=True,
    help="An organisation at KAPACITOR_GITHUB_URL whose members and repos belong here.",
)
@click.option("--email-domain", metavar="DOMAIN", multiple=True, help="Admit OIDC users with a verified address here.")
def create_tenant(slug: str, github_org: tuple[str, ...], email_domain: tuple[str, ...]) -> None:
    """Create a tenant."""
    host = github_host(load_settings())
    organisations = [tenants.parse_organisation(name, host) for name in github_org]

    async def create(services: Services) -> None:
        ctx = await tenants.create_tenant(services, slug)
        for organisation in organisations:
            await tenants.add_organisation(ctx, organisation)
        for domain in email_domain:
            await tenants.set_email_domain(ctx, domain)

    on_server(create)
    warn(f"Created {slug}. Next: kapacitor-server member add {slug} USERNAME --role admin")


@tenant.command("refile-org")
@tenant_argument
@click.argument("name", metavar="ORG")
def refile_organisation(tenant_slug: str, name: str) -> None:
    """Move an organisation from github.com to the Enterprise Server at KAPACITOR_GITHUB_URL."""
    host = github_host(load_settings())
    filed = on_tenant(tenant_slug, lambda ctx: tenants.refile_organisation(ctx, name, host))
    warn(f"{tenant_slug} admits the members of {filed.host}/{filed.name}.")


@tenant.command("list")
def list_tenants() -> None:
    """List the tenants."""
    for slug in on_server(tenants.tenant_slugs):
        click.echo(slug)


async def _show(ctx: Context) -> None:
    allowed, stored = await storage_limits.get_limits(ctx), await storage_limits.stored_bytes(ctx)
    click.echo(f"Stored text: {storage_limits.readable_size(stored)}")
    click.echo(f"Quota:       {storage_limits.readable_size(allowed.quota_bytes) if allowed.quota_bytes else 'off'}")
    click.echo(f"Retention:   {counted(allowed.retention_days, 'day') if allowed.retention_days else 'off'}")
    await _show_model(ctx)


async def _show_model(ctx: Context) -> None:
    settings = ctx.services.settings
    policy = await consent.get_policy(ctx)
    if not policy.enabled:
        click.echo("Model:       off")
        return
    if settings.llm_url:
        click.echo(f"Model:       on, {settings.llm_model} at {endpoint_host(settings)}")
    else:
        click.echo("Model:       on, but only for a server that has KAPACITOR_LLM_URL, which is not set here")
    click.echo(f"Notes:       {_calls(await usage.get_usage(ctx, 'notes'), policy.daily_notes)}")
    click.echo(f"Rewordings:  {_calls(await usage.get_usage(ctx, 'rewordings'), policy.daily_rewordings)}")


def _calls(used: usage.Usage, cap: int) -> str:
    line = f"{used.calls_today:,} of {counted(cap, 'call')} today"
    if used.failures:
        line += f"; {counted(used.failures, 'failure')} in a row, the last because {used.last_failure}"
    return line


@tenant.command("show")
@tenant_argument
def show_tenant(tenant_slug: str) -> None:
    """Show what a tenant stores, its quota, its retention and its use of the model."""
    on_tenant(tenant_slug, _show)


def _size(text: str) -> int:
    try:
        size = TypeAdapter(ByteSize).validate_python(text)
    except ValidationError:
        size = ByteSize(0)
    if not 0 < size < 2**62:
        raise click.BadParameter("Give a size such as 50GB, or off.", param_hint="--quota")
    return int(size)


def _days(text: str) -> int:
    if not (text.isdecimal() and len(text) < 6 and int(text)):
        raise click.BadParameter("Give a number of days from 1 to 99999, or off.", param_hint="--retention-days")
    return int(text)


@tenant.command("set")
@tenant_argument
@click.option("--retention-days", metavar="N|off", help="Erase sessions this long after their last activity.")
@click.option("--quota", metavar="SIZE|off", help="The most transcript text to store, such as 50GB.")
@click.option(
    "--model",
    type=click.Choice(["on", "off"]),
    help="Send sessions, private ones too, and weakly matching queries to the model at KAPACITOR_LLM_URL.",
)
@click.option("--daily-notes", type=_CAP, metavar="N", help="The most calls a day for notes. It starts at 200.")
@click.option("--daily-rewordings", type=_CAP, metavar="N", help="The most for queries. It starts at 1000.")
@_yes
def set_tenant(
    tenant_slug: str,
    retention_days: str | None,
    quota: str | None,
    yes: bool,
    model: str | None = None,
    daily_notes: int | None = None,
    daily_rewordings: int | None = None,
) -> None:
    """Set a tenant's retention, storage quota or use of the language model. All start off."""
    enabled = None if model is None else model == "on"
    model_options = {"enabled": enabled, "daily_notes": daily_notes, "daily_rewordings": daily_rewordings}
    model_changes = {name: value for name, value in model_options.items() if value is not None}
    changes: dict[str, int | None] = {}
    if retention_days is not None:
        changes["retention_days"] = None if retention_days == "off" else _days(retention_days)
    if quota is not None:
        changes["quota_bytes"] = None if quota == "off" else _size(quota)
    if not changes and not model_changes:
        raise click.UsageError("Give --retention-days or --quota, or --model, --daily-notes or --daily-rewordings.")
    days = changes.get("retention_days")
    due = on_tenant(tenant_slug, lambda ctx: count_expired(ctx, days)) if days else 0
    if due:
        confirm(f"This erases {counted(due, 'session')} now, for good.", yes)

    async def apply(ctx: Context) -> None:
        if model_changes:
            await consent.change_policy(ctx, model_changes)
        if changes:
            await storage_limits.set_limits(ctx, changes)
            await erase_expired(ctx)
        await _show(ctx)

    on_tenant(tenant_slug, apply)


@tenant.command("erase")
@tenant_argument
@_yes
def erase(tenant_slug: str, yes: bool) -> None:
    """Erase a tenant for good: its members, tokens, sessions, memories and audit log.

    Everyone loses access first. If it is interrupted, run it again. Backups keep their copies.
    """
    size = storage_limits.readable_size(on_tenant(tenant_slug, storage_limits.stored_bytes))
    confirm(f"This erases {tenant_slug} for good: its members, memories, audit log and {size} of sessions.", yes)
    warn(f"Erased {tenant_slug} and its {counted(on_tenant(tenant_slug, erase_tenant), 'session')}.")


@click.command()
@tenant_argument
@click.option("--action", help="An action or its start, such as session or token.create.")
@click.option("--actor", metavar="USERNAME")
@click.option("--before", type=int, metavar="ID", help="Entries older than this one.")
@click.option("--limit", type=int, default=100, show_default=True)
def audit(tenant_slug: str, **options: Any) -> None:
    """Print a tenant's audit log as JSON lines, newest first."""
    for entry in on_tenant(tenant_slug, lambda ctx: read_log(ctx, AuditArguments.parse(options))).entries:
        click.echo(json.dumps(msgspec.to_builtins(entry)))


COMMANDS = [tenant, audit]
