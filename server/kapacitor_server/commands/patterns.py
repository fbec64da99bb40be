"""`pattern`: what a tenant redacts beyond the built-in rules."""

import click

from kapacitor.commands.output import warn
from kapacitor_server.commands.operator import on_tenant, tenant_argument
from kapacitor_server.identity import redaction_rules


@click.group()
def pattern() -> None:
    """A tenant's own patterns of secrets, which its members' machines and the server both redact."""


@pattern.command("add")
@tenant_argument
@click.argument("regex")
def add_pattern(tenant_slug: str, regex: str) -> None:
    """Redact what REGEX matches, or only its first group if it has one. The syntax is RE2's.

    Every member can read the patterns, so never put a secret in one: use 'redact --value' for that.
    """
    on_tenant(tenant_slug, lambda ctx: redaction_rules.add_pattern(ctx, regex))
    warn(f"It applies to new uploads. For what is stored, start with: kapacitor-server redact {tenant_slug} --dry-run")


@pattern.command("list")
@tenant_argument
def list_patterns(tenant_slug: str) -> None:
    """List a tenant's patterns."""
    patterns = on_tenant(tenant_slug, redaction_rules.describe_rules).patterns
    for regex in patterns:
        click.echo(regex)
    if not patterns:
        warn(
            f"{tenant_slug} uses only the built-in rules. To add one: kapacitor-server pattern add {tenant_slug} REGEX"
        )


@pattern.command("remove")
@tenant_argument
@click.argument("regex")
def remove_pattern(tenant_slug: str, regex: str) -> None:
    """Stop redacting a pattern."""
    on_tenant(tenant_slug, lambda ctx: redaction_rules.remove_pattern(ctx, regex))
    warn("Removed. What it redacted stays so, unless the sessions' owners run: kapacitor import --all --reread")


COMMANDS = [pattern]
