"""How long a tenant's sessions are kept, and how much it may store."""

from msgspec import Struct
from pydantic import ByteSize

from kapacitor_server.access.roles import require_operator
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit, tenants
from kapacitor_server.problems import TooLarge

_LIMITS = "SELECT retention_days, quota_bytes FROM tenants WHERE id = :tenant"
_STORED_BYTES = "SELECT coalesce(sum(text_bytes), 0)::bigint FROM sources WHERE tenant_id = :tenant"
_SETTERS = {"retention_days": tenants.set_retention_days, "quota_bytes": tenants.set_quota_bytes}


class StorageLimits(Struct):
    retention_days: int | None
    quota_bytes: int | None


def readable_size(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")


async def limits_of(tx: Tx) -> StorageLimits:
    return await tx.only(StorageLimits, _LIMITS)


async def get_limits(ctx: Context) -> StorageLimits:
    async with ctx.read() as tx:
        return await limits_of(tx)


async def stored_bytes(ctx: Context) -> int:
    """Only the operator may ask, because the sum includes every member's private sessions."""
    require_operator(ctx.caller)
    async with ctx.read() as tx:
        return int(await tx.value(_STORED_BYTES))


async def set_limits(ctx: Context, changes: dict[str, int | None]) -> None:
    """None turns a limit off. Only the operator may: an admin could use retention to erase what they cannot see."""
    require_operator(ctx.caller)
    async with ctx.write() as tx:
        for name, set_limit in _SETTERS.items():
            if name in changes:
                await set_limit(tx, changes[name])
                await audit.record(tx, ctx.caller, f"tenant.{name}", ctx.caller.tenant, str(changes[name] or "off"))


async def require_within_quota(tx: Tx) -> None:
    """Call this last in a transaction that stored text. Its lock keeps the sum exact until the commit."""
    quota = (await limits_of(tx)).quota_bytes
    if not quota:
        return
    await tx.lock("quota")
    if await tx.value(_STORED_BYTES) > quota:
        raise TooLarge(
            f"This would pass your team's storage quota of {readable_size(quota)}, so it was not stored. "
            "Delete sessions, or ask the server's operator for more.",
            code="quota_exceeded",
        )
