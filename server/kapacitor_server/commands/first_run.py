"""Makes a server with its own database usable at once: a tenant, an admin and a logged-in CLI."""

import getpass
import shlex

from kapacitor.errors import CliError
from kapacitor.local.launcher import command_to_paste
from kapacitor.remote import credentials
from kapacitor_server.context import Context, Services
from kapacitor_server.identity import grants, links, members, tenants
from kapacitor_server.identity.names import name_from

LOCAL_TENANT = "local"


async def welcome(services: Services) -> str:
    """Creates whatever is missing, and returns what to tell the person who started the server."""
    slugs = await tenants.tenant_slugs(services)
    if slugs and LOCAL_TENANT not in slugs:
        return ""
    if slugs:
        ctx = await tenants.as_operator(services, LOCAL_TENANT)
    else:
        ctx = await tenants.create_tenant(services, LOCAL_TENANT)
    if not await members.list_members(ctx):
        await members.add_member(ctx, _local_username(), role="admin")
    admins = [
        member.username for member in await members.list_members(ctx) if member.role == "admin" and not member.removed
    ]
    if not admins:
        return ""
    admin = _local_username() if _local_username() in admins else admins[0]
    kapacitor = command_to_paste("kapacitor")
    try:
        state = await _log_cli_in(ctx, admin, kapacitor)
    except (CliError, OSError) as error:
        state = f"The CLI could not be logged in: {error}"
    link = await links.create_signin_link(ctx, admin)
    next_step = f"Next, in another terminal (or run `setup`, to record from now on too):\n\n  {kapacitor} import --all"
    return f"\nDashboard (single use): {link}\n{state} {next_step}\n"


async def _log_cli_in(ctx: Context, admin: str, kapacitor: str) -> str:
    """Logs this machine's CLI in unless it has a login already, and says what happened."""
    url = ctx.services.settings.public_url
    logins = credentials.stored_logins()
    if not logins:
        token = await grants.create_api_token(ctx, "This machine's CLI", username=admin)
        credentials.save_login(url, {"access_token": token.token, "username": admin, "tenant": LOCAL_TENANT})
        return f"The CLI is logged in as {admin}."
    if any(login["server_url"] == url for login in logins.values()):
        return "The CLI keeps its login."
    create = f"{command_to_paste('kapacitor-server')} token create {LOCAL_TENANT} {admin}"
    login = f"{kapacitor} login --token --server-url {shlex.quote(url)}"
    return f"The CLI keeps its login to another server. To use this one:\n\n  {create} | {login}\n"


def _local_username() -> str:
    try:
        return name_from(getpass.getuser())
    except (KeyError, OSError):
        return "admin"
