"""Whose text may go to the operator's model: the operator turns it on for a tenant, and a member may opt out."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from kapacitor_server.access.roles import require_operator
from kapacitor_server.arguments import Arguments
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit
from kapacitor_server.language_model import usage
from kapacitor_server.language_model.endpoint import endpoint_host

CONSENTING_MEMBERS = """
    SELECT m.id FROM members m JOIN model_policies p ON p.tenant_id = m.tenant_id AND p.enabled
    WHERE m.tenant_id = :tenant AND m.removed_at IS NULL AND m.suspended_at IS NULL
      AND NOT EXISTS (SELECT FROM model_opt_outs x WHERE x.tenant_id = m.tenant_id AND x.member_id = m.id)"""
"""Someone who has left is not among them, because they can no longer opt out."""

_CONSENTS = f"SELECT EXISTS ({CONSENTING_MEMBERS} AND m.id = :id)"
_POLICY = "SELECT enabled, daily_notes, daily_rewordings FROM model_policies WHERE tenant_id = :tenant"
_SET_POLICY = """
    INSERT INTO model_policies (tenant_id, enabled, daily_notes, daily_rewordings)
    VALUES (:tenant, :enabled, :daily_notes, :daily_rewordings)
    ON CONFLICT (tenant_id) DO UPDATE SET enabled = :enabled, daily_notes = :daily_notes, daily_rewordings = :daily_rewordings"""
_HAS_OPTED_OUT = "SELECT EXISTS (SELECT FROM model_opt_outs WHERE tenant_id = :tenant AND member_id = :member)"
_OPT_OUT = """
    INSERT INTO model_opt_outs (tenant_id, member_id) VALUES (:tenant, :member) ON CONFLICT DO NOTHING RETURNING true"""
_OPT_IN = "DELETE FROM model_opt_outs WHERE tenant_id = :tenant AND member_id = :member RETURNING true"


class Policy(Struct, frozen=True):
    enabled: bool = False
    daily_notes: int = 200
    daily_rewordings: int = 1000


class ModelUse(Struct):
    """What a member is told."""

    enabled: bool
    """For their tenant, whether or not they have opted out."""
    host: str | None
    model: str | None
    writes_notes: bool
    rewords_queries: bool
    opted_out: bool


class NewChoice(Arguments):
    opted_out: bool


async def policy_of(tx: Tx) -> Policy:
    return await tx.first(Policy, _POLICY) or Policy()


async def consents(tx: Tx, member_id: int | None) -> bool:
    return bool(await tx.value(_CONSENTS, id=member_id))


async def get_policy(ctx: Context) -> Policy:
    async with ctx.read() as tx:
        return await policy_of(tx)


async def change_policy(ctx: Context, changes: dict[str, int]) -> None:
    """Only the operator may: the endpoint is theirs, and it is sent sessions that no admin can read."""
    require_operator(ctx.caller)
    async with ctx.write() as tx:
        await tx.lock("model policy")
        policy = replace(await policy_of(tx), **changes)
        await tx.run(_SET_POLICY, **asdict(policy))
        await usage.forgive_failures(tx)  # the operator has probably just mended the endpoint
        caps = f"{policy.daily_notes} notes and {policy.daily_rewordings} rewordings a day"
        await audit.record(tx, ctx.caller, "tenant.model", ctx.caller.tenant, caps if policy.enabled else "off")


async def describe_model_use(ctx: Context) -> ModelUse:
    settings = ctx.services.settings
    async with ctx.read() as tx:
        policy = await policy_of(tx)
        opted_out = await tx.value(_HAS_OPTED_OUT)
    enabled = policy.enabled and bool(settings.llm_url)
    return ModelUse(
        enabled=enabled,
        host=endpoint_host(settings) if enabled else None,
        model=settings.llm_model if enabled else None,
        writes_notes=enabled and policy.daily_notes > 0,
        rewords_queries=enabled and policy.daily_rewordings > 0,
        opted_out=opted_out,
    )


async def set_opted_out(ctx: Context, opted_out: bool) -> ModelUse:
    """A member may opt out before the model is turned on."""
    async with ctx.write() as tx:
        if await tx.value(_OPT_OUT if opted_out else _OPT_IN):
            choice = "opted out" if opted_out else "opted in"
            await audit.record(tx, ctx.caller, "member.model", str(ctx.caller.username), choice)
    return await describe_model_use(ctx)
