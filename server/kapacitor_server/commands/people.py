"""Commands for members, groups and tokens."""

import click

from kapacitor.commands.output import warn
from kapacitor_server.commands.operator import on_tenant, tenant_argument
from kapacitor_server.context import Context
from kapacitor_server.identity import grants, groups, links, members
from kapacitor_server.operations import departures

_username = click.argument("username")


@click.group()
def member() -> None:
    """The members of a tenant."""


@member.command("add")
@tenant_argument
@_username
@click.option("--name", help="The display name.")
@click.option("--github-id", type=click.IntRange(1, 2**53), metavar="N", help="Their numeric GitHub id.")
@click.option("--role", type=click.Choice(["admin", "member"]), default="member", show_default=True)
def add_member(tenant_slug: str, username: str, name: str | None, github_id: int | None, role: members.Role) -> None:
    """Add a member."""
    on_tenant(tenant_slug, lambda ctx: members.add_member(ctx, username, name, role, github_id))
    warn(f"Added {username}. Next: kapacitor-server token create {tenant_slug} {username}")


@member.command("list")
@tenant_argument
def list_members(tenant_slug: str) -> None:
    """List the members."""
    for found in on_tenant(tenant_slug, members.list_members):
        click.echo(f"{found.username}\t{'removed' if found.removed else found.role}\t{found.display_name}")
        if found.suspended_at and not found.removed:
            warn(f"{found.username} has been suspended since {found.suspended_at:%Y-%m-%d %H:%M} UTC.")


@member.command("role")
@tenant_argument
@_username
@click.argument("role", type=click.Choice(["admin", "member"]))
def set_role(tenant_slug: str, username: str, role: members.Role) -> None:
    """Change a member's role."""
    on_tenant(tenant_slug, lambda ctx: departures.change_role(ctx, username, role))


@member.command("remove")
@tenant_argument
@_username
def remove_member(tenant_slug: str, username: str) -> None:
    """End a member's access. Their sessions stay as visible as they were."""
    on_tenant(tenant_slug, lambda ctx: departures.remove_member(ctx, username))
    warn(f"Removed {username}: their tokens, devices, groups and incoming shares are gone.")


@member.command("restore")
@tenant_argument
@_username
def restore_member(tenant_slug: str, username: str) -> None:
    """Let a removed member back in, with their sessions."""
    if not on_tenant(tenant_slug, lambda ctx: members.restore_member(ctx, username)):
        warn(f"{username} is neither removed nor suspended. Nothing was changed.")
        return
    warn(f"Restored {username}. Tokens, devices, groups and incoming shares that a removal ended do not come back.")
    warn(f"They sign in as before, or with a link from: kapacitor-server signin-link {tenant_slug} {username}")


@click.command("signin-link")
@tenant_argument
@_username
def signin_link(tenant_slug: str, username: str) -> None:
    """Print a single-use dashboard link, alone on stdout. It also lets its member reset their password."""
    click.echo(on_tenant(tenant_slug, lambda ctx: links.create_signin_link(ctx, username)))


@click.group()
def group() -> None:
    """Groups of members, to share sessions with."""


@group.command("create")
@tenant_argument
@click.argument("slug")
def create_group(tenant_slug: str, slug: str) -> None:
    """Create a group."""
    on_tenant(tenant_slug, lambda ctx: groups.create_group(ctx, slug))


@group.command("add")
@tenant_argument
@click.argument("slug")
@click.argument("usernames", nargs=-1, required=True)
def add_to_group(tenant_slug: str, slug: str, usernames: tuple[str, ...]) -> None:
    """Put members in a group."""

    async def add(ctx: Context) -> None:
        for username in usernames:
            await groups.set_group_member(ctx, slug, username, belongs=True)

    on_tenant(tenant_slug, add)


@group.command("remove")
@tenant_argument
@click.argument("slug")
@_username
def remove_from_group(tenant_slug: str, slug: str, username: str) -> None:
    """Take a member out of a group."""
    on_tenant(tenant_slug, lambda ctx: groups.set_group_member(ctx, slug, username, belongs=False))


@click.group()
def token() -> None:
    """API tokens."""


@token.command("create")
@tenant_argument
@_username
@click.option("--name", default="API token", help="What it is for.")
@click.option("--upload-only", is_flag=True, help="It can upload but read nothing, as on a CI machine.")
def create_token(tenant_slug: str, username: str, name: str, upload_only: bool) -> None:
    """Print a new token, alone on stdout. It is never shown again."""
    scope: grants.TokenScope = "upload" if upload_only else "full"
    click.echo(on_tenant(tenant_slug, lambda ctx: grants.create_api_token(ctx, name, scope, username)).token)


@token.command("list")
@tenant_argument
@_username
def list_tokens(tenant_slug: str, username: str) -> None:
    """List a member's tokens and devices."""
    for grant in on_tenant(tenant_slug, lambda ctx: grants.list_grants(ctx, username)):
        click.echo(f"{grant.id}\t{grant.kind}\t{grant.scope}\t{grant.created_at:%Y-%m-%d}\t{grant.name}")


@token.command("revoke")
@tenant_argument
@_username
@click.argument("token_id", type=int)
def revoke_token(tenant_slug: str, username: str, token_id: int) -> None:
    """Revoke a token by the id that `token list` shows."""
    on_tenant(tenant_slug, lambda ctx: grants.revoke_grant(ctx, token_id, username))


COMMANDS = [member, group, token, signin_link]
