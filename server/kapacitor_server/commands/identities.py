"""Commands for the accounts at sign-in providers that lead to members."""

import click

from kapacitor.commands.output import counted, plain, warn
from kapacitor_server.commands.operator import on_tenant, tenant_argument
from kapacitor_server.operations import identity_changes

_provider = click.option(
    "--provider", metavar="github|oidc|ISSUER", help="Which identity, if the member has more than one."
)


@click.group()
def identity() -> None:
    """The GitHub and OpenID Connect accounts that members sign in with."""


@identity.command("list")
@tenant_argument
@click.argument("username", required=False)
def list_identities(tenant_slug: str, username: str | None) -> None:
    """List identities: member, issuer, subject, and whether an organisation is checked."""
    found = on_tenant(tenant_slug, lambda ctx: identity_changes.list_identities(ctx, username))
    for each in found:
        columns = [each.username, each.issuer, each.subject, "checked" if each.needs_organisation else "unchecked"]
        click.echo("\t".join(map(plain, columns)))
    if not found:
        warn("No identity is connected. A member connects one in Settings.")


def _report_logins(tenant_slug: str, change: identity_changes.Change) -> None:
    username = change.identity.username
    warn(f"Ended {counted(change.logins_ended, 'login')} of {username}.")
    if change.api_tokens_left:
        tokens = counted(change.api_tokens_left, "API token")
        warn(f"Left {tokens} in place. See: kapacitor-server token list {tenant_slug} {username}")


@identity.command("move")
@tenant_argument
@click.argument("username", metavar="FROM")
@click.argument("to_username", metavar="TO")
@_provider
def move_identity(tenant_slug: str, username: str, to_username: str, provider: str | None) -> None:
    """Make FROM's identity sign in as TO, such as to mend a duplicate account.

    FROM's browsers, command lines and apps are signed out. Sessions and memories stay with their owner.
    """
    change = on_tenant(tenant_slug, lambda ctx: identity_changes.move_identity(ctx, username, to_username, provider))
    former = change.identity.username
    warn(f"The {change.identity.provider} identity of {former} now signs in as {to_username}.")
    _report_logins(tenant_slug, change)
    if not change.is_removed:
        warn(f"If {former} was a duplicate: kapacitor-server member remove {tenant_slug} {former}")


@identity.command("disconnect")
@tenant_argument
@click.argument("username")
@_provider
def disconnect_identity(tenant_slug: str, username: str, provider: str | None) -> None:
    """Stop an identity from signing in as this member.

    The member's browsers, command lines and apps are signed out. They stay a member.
    """
    change = on_tenant(tenant_slug, lambda ctx: identity_changes.disconnect_identity(ctx, username, provider))
    former = change.identity.username
    warn(f"Disconnected the {change.identity.provider} identity of {former}.")
    _report_logins(tenant_slug, change)
    if change.is_removed:
        return
    if change.identity.needs_organisation:
        warn(f"The GitHub organisation of {former} is no longer checked.")
    warn(f"To let them back in: kapacitor-server signin-link {tenant_slug} {former}")


COMMANDS = [identity]
