"""The record of who changed access to what. It holds ids and names, never titles or content."""

from datetime import datetime
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from kapacitor_server.access.roles import require_admin
from kapacitor_server.arguments import Arguments, Name, between
from kapacitor_server.context import Caller, Context
from kapacitor_server.db.live import ACCESS_CHANGED
from kapacitor_server.db.pool import Tx

_RECORD = """
    INSERT INTO audit_log (tenant_id, actor, action, target, detail) VALUES (:tenant, :actor, :action, :target, :detail)"""
_NEWEST = """
    SELECT id, at, actor, action, target, detail FROM audit_log
    WHERE tenant_id = :tenant AND id < :before AND starts_with(action, :action) AND (:actor = '' OR actor = :actor)
    ORDER BY id DESC LIMIT :limit"""
_KINDS_IN_LOG = "SELECT DISTINCT split_part(action, '.', 1) FROM audit_log WHERE tenant_id = :tenant"
_AFTER_EVERY_ID = 2**62

_KIND_TITLES = {
    "domain": "E-mail domains",
    "group": "Groups",
    "identity": "Identities",
    "invitation": "Invitations",
    "member": "Members",
    "memory": "Memories",
    "organisation": "Organisations",
    "rule": "Sharing rules",
    "session": "Sessions",
    "signin": "Sign-ins",
    "tenant": "Team settings",
    "token": "Tokens",
}


class AuditArguments(Arguments):
    action: Name = Field("", description="An action or its start, such as session or token.create.")
    actor: Name = ""
    before: Annotated[int, between(1, 2**62)] | None = Field(None, description="The last page's next_before.")
    limit: Annotated[int, between(1, 1000)] = 100


class Entry(Struct):
    id: int
    at: datetime
    actor: str | None
    """None for the operator, or the server itself."""
    action: str
    target: str
    detail: str


class AuditPage(Struct):
    entries: list[Entry]
    next_before: int | None


async def record(tx: Tx, actor: Caller | str | None, action: str, target: str, detail: str = "") -> None:
    """Whatever is audited may change access, so live viewers are told to check theirs."""
    tx.announcements.add(ACCESS_CHANGED)
    username = actor.username if isinstance(actor, Caller) else actor
    await tx.run(_RECORD, actor=username, action=action, target=target, detail=detail)


async def kinds_of_action(ctx: Context) -> dict[str, str]:
    """A title for each first word of an action. The log itself is asked, so a kind with no title here is not missed."""
    require_admin(ctx.caller)
    async with ctx.read() as tx:
        logged: list[str] = await tx.column(_KINDS_IN_LOG)
    return {kind: kind.replace("_", " ").capitalize() for kind in logged} | _KIND_TITLES


async def read_log(ctx: Context, arguments: AuditArguments) -> AuditPage:
    """Newest first."""
    require_admin(ctx.caller)
    async with ctx.read() as tx:
        entries = await tx.all(
            Entry,
            _NEWEST,
            action=arguments.action,
            actor=arguments.actor,
            before=arguments.before or _AFTER_EVERY_ID,
            limit=arguments.limit + 1,
        )
    page = entries[: arguments.limit]
    return AuditPage(page, next_before=page[-1].id if len(entries) > len(page) else None)
