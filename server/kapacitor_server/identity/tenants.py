"""Tenants, and the organisations and e-mail domains whose people they admit."""

import re

from msgspec import Struct

from kapacitor.contract.repos import DEFAULT_HOST
from kapacitor_server.access.roles import require_admin
from kapacitor_server.context import Caller, Context, Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit
from kapacitor_server.identity.names import lookup_name, new_name
from kapacitor_server.problems import Conflict, Invalid, NotFound

_SLUGS = "SELECT slug FROM tenants ORDER BY slug"
_ID_OF_SLUG = "SELECT id FROM tenants WHERE slug = :slug"
_CREATE = "INSERT INTO tenants (slug) VALUES (:slug) ON CONFLICT DO NOTHING RETURNING id"
_SET_RETENTION = "UPDATE tenants SET retention_days = :days WHERE id = :tenant"
_SET_QUOTA = "UPDATE tenants SET quota_bytes = :size WHERE id = :tenant"
_DELETE = "DELETE FROM tenants WHERE id = :tenant"

_ORGANISATIONS = "SELECT host, name FROM organisations WHERE tenant_id = :tenant ORDER BY host, name"
_ADD_ORGANISATION = (
    "INSERT INTO organisations (tenant_id, host, name) VALUES (:tenant, :host, :name) ON CONFLICT DO NOTHING"
)
_REMOVE_ALL_ORGANISATIONS = "DELETE FROM organisations WHERE tenant_id = :tenant"
_REMOVE_ORGANISATION = f"{_REMOVE_ALL_ORGANISATIONS} AND host = :host AND name = :name"

_DOMAINS = "SELECT domain FROM email_domains WHERE tenant_id = :tenant ORDER BY domain"
_ADD_DOMAIN = "INSERT INTO email_domains (tenant_id, domain) VALUES (:tenant, :domain) ON CONFLICT DO NOTHING"
_REMOVE_ALL_DOMAINS = "DELETE FROM email_domains WHERE tenant_id = :tenant"
_REMOVE_DOMAIN = f"{_REMOVE_ALL_DOMAINS} AND domain = :domain"


class Organisation(Struct):
    host: str
    name: str


async def tenant_slugs(services: Services) -> list[str]:
    async with services.db.transaction(None, read_only=True) as tx:
        return await tx.column(_SLUGS)


async def create_tenant(services: Services, slug: str) -> Context:
    slug = new_name(slug, "tenant slug")
    async with services.db.transaction(None) as tx:
        if not await tx.value(_CREATE, slug=slug):
            raise Conflict(f"The tenant '{slug}' already exists. Choose another slug.")
    return await as_operator(services, slug)


async def as_operator(services: Services, slug: str) -> Context:
    """The context in which server commands act on a tenant. It can read no session."""
    async with services.db.transaction(None, read_only=True) as tx:
        tenant_id = await tx.value(_ID_OF_SLUG, slug=lookup_name(slug))
    if tenant_id is None:
        raise NotFound(f"There is no tenant '{slug}'. Create it with: kapacitor-server tenant create {slug}")
    return Context(services, Caller(tenant_id, lookup_name(slug), member_id=None, username=None, role="admin"))


async def set_retention_days(tx: Tx, days: int | None) -> None:
    await tx.run(_SET_RETENTION, days=days)


async def set_quota_bytes(tx: Tx, size: int | None) -> None:
    await tx.run(_SET_QUOTA, size=size)


async def stop_admitting(tx: Tx) -> None:
    await tx.run(_REMOVE_ALL_ORGANISATIONS)
    await tx.run(_REMOVE_ALL_DOMAINS)


async def delete_tenant(tx: Tx) -> None:
    """Every row that is left of it follows, through the foreign keys."""
    await tx.run(_DELETE)


async def organisations_of(tx: Tx) -> list[Organisation]:
    return await tx.all(Organisation, _ORGANISATIONS)


def parse_organisation(name: str, host: str = DEFAULT_HOST) -> Organisation:
    host, name = lookup_name(host), lookup_name(name)
    if not re.fullmatch(r"[a-z0-9.-]{1,200}", host) or not re.fullmatch(r"[\w.~-]{1,100}", name):
        raise Invalid("Give an organisation as its name, such as acme, and a host such as github.com.")
    return Organisation(host, name)


async def add_organisation(ctx: Context, organisation: Organisation) -> None:
    require_admin(ctx.caller)
    async with ctx.write() as tx:
        await tx.run(_ADD_ORGANISATION, host=organisation.host, name=organisation.name)
        await audit.record(tx, ctx.caller, "organisation.add", f"{organisation.host}/{organisation.name}")


async def remove_organisation(ctx: Context, organisation: Organisation) -> None:
    require_admin(ctx.caller)
    async with ctx.write() as tx:
        await tx.run(_REMOVE_ORGANISATION, host=organisation.host, name=organisation.name)
        await audit.record(tx, ctx.caller, "organisation.remove", f"{organisation.host}/{organisation.name}")


async def refile_organisation(ctx: Context, name: str, host: str) -> Organisation:
    """Moves an organisation from github.com to `host`. Doing it again changes nothing."""
    require_admin(ctx.caller)
    wrong, right = parse_organisation(name), parse_organisation(name, host)
    if wrong == right:
        raise Invalid(f"This server's GitHub is {DEFAULT_HOST}. Set KAPACITOR_GITHUB_URL as it is set for 'serve'.")
    async with ctx.write() as tx:
        filed = await organisations_of(tx)
        if wrong in filed:
            await tx.run(_REMOVE_ORGANISATION, host=wrong.host, name=wrong.name)
            await tx.run(_ADD_ORGANISATION, host=right.host, name=right.name)
            await audit.record(tx, ctx.caller, "organisation.remove", f"{wrong.host}/{wrong.name}")
            await audit.record(tx, ctx.caller, "organisation.add", f"{right.host}/{right.name}")
        elif right not in filed:
            raise NotFound(f"'{ctx.caller.tenant}' has no organisation {wrong.host}/{wrong.name}. Check its name.")
    return right


async def list_email_domains(ctx: Context) -> list[str]:
    require_admin(ctx.caller)
    async with ctx.read() as tx:
        return await tx.column(_DOMAINS)


async def set_email_domain(ctx: Context, domain: str, admits: bool = True) -> None:
    """Whether anyone with a verified address at this domain may join."""
    require_admin(ctx.caller)
    domain = lookup_name(domain)
    if not re.fullmatch(r"[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){1,8}", domain):
        raise Invalid("Give an e-mail domain such as example.com.")
    async with ctx.write() as tx:
        await tx.run(_ADD_DOMAIN if admits else _REMOVE_DOMAIN, domain=domain)
        await audit.record(tx, ctx.caller, "domain.add" if admits else "domain.remove", domain)
