"""How long a tenant's sessions are kept, and how much it may store.

Adding up all that a tenant stores is too slow for every upload. So `quota_entries` holds the last such count, and each
upload adds an entry of its own, for which it waits for no other.
"""

from msgspec import Struct
from pydantic import ByteSize

from kapacitor_server.access.roles import require_operator
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit, tenants
from kapacitor_server.problems import TooLarge

_LIMITS = "SELECT retention_days, quota_bytes FROM tenants WHERE id = :tenant"
_STORED_BYTES = "SELECT coalesce(sum(text_bytes), 0)::bigint FROM sources WHERE tenant_id = :tenant"
_ENTERED_BYTES = """
    SELECT CASE WHEN bool_or(is_count) THEN sum(text_bytes)::bigint END FROM quota_entries WHERE tenant_id = :tenant"""
_ENTER = "INSERT INTO quota_entries (tenant_id, text_bytes, is_count) VALUES (:tenant, :text_bytes, :is_count)"
_FORGET_ENTRIES = "DELETE FROM quota_entries WHERE tenant_id = :tenant"
# One statement has one snapshot, so each upload is either in the count or keeps its entry.
_COUNT_AND_FORGET_ENTRIES = f"WITH forgotten AS ({_FORGET_ENTRIES}) {_STORED_BYTES}"
_IS_COUNT_CURRENT = f"""
    SELECT count(*) = 1 AND bool_and(is_count) AND sum(text_bytes) = ({_STORED_BYTES})
    FROM quota_entries WHERE tenant_id = :tenant"""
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
        if "quota_bytes" in changes:  # Uploads make no entries while there is no quota.
            await tx.lock("quota count")
            await tx.run(_FORGET_ENTRIES)


async def require_within_quota(tx: Tx, added_bytes: int) -> None:
    """Call this last in a transaction that stored text. Uploads that commit at the same moment do not see each other."""
    quota = (await limits_of(tx)).quota_bytes
    if not quota:
        return
    await tx.run(_ENTER, text_bytes=added_bytes, is_count=False)
    entered = await tx.value(_ENTERED_BYTES)
    if entered is not None and entered <= quota:
        return
    # Deleting makes no entry, so only a fresh count may refuse an upload.
    if await _count_afresh(tx) > quota:
        raise TooLarge(
            f"This would pass your team's storage quota of {readable_size(quota)}, so it was not stored. "
            "Delete sessions, or ask the server's operator for more.",
            code="quota_exceeded",
        )


async def recount_stored_bytes(ctx: Context) -> None:
    """Keeps the entries few, and takes in what was deleted, or was stored by an earlier release."""
    async with ctx.write() as tx:
        if (await limits_of(tx)).quota_bytes and not await tx.value(_IS_COUNT_CURRENT):
            await _count_afresh(tx)


async def _count_afresh(tx: Tx) -> int:
    """The count replaces the entries, unless another transaction is replacing them."""
    if not await tx.try_lock("quota count"):
        return int(await tx.value(_STORED_BYTES))
    counted = int(await tx.value(_COUNT_AND_FORGET_ENTRIES))
    await tx.run(_ENTER, text_bytes=counted, is_count=True)
    return counted
