"""Stores a tenant's own rules for redaction. Members learn its patterns; the hashes of leaks stay on the server."""

from msgspec import Struct

from kapacitor_server.access.roles import require_operator
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit
from kapacitor_server.problems import Invalid, NotFound
from kapacitor_server.text.leak_hashes import LeakHash, hash_of, spellings_of
from kapacitor_server.text.tenant_rules import TenantRules, check_pattern

MAX_PATTERNS = 50

_PATTERNS = "SELECT pattern FROM redaction_patterns WHERE tenant_id = :tenant ORDER BY pattern"
_ADD_PATTERN = "INSERT INTO redaction_patterns (tenant_id, pattern) VALUES (:tenant, :pattern) ON CONFLICT DO NOTHING"
_REMOVE_PATTERN = "DELETE FROM redaction_patterns WHERE tenant_id = :tenant AND pattern = :pattern RETURNING true"
_LEAKS = "SELECT digest, key, length, anchor FROM leak_hashes WHERE tenant_id = :tenant"
_ADD_LEAK = """
    INSERT INTO leak_hashes (tenant_id, digest, key, length, anchor) VALUES (:tenant, :digest, :key, :length, :anchor)"""
_REMOVE_LEAK = "DELETE FROM leak_hashes WHERE tenant_id = :tenant AND digest = :digest"
_HOLD_RULES = "SELECT pg_advisory_xact_lock_shared(hashtextextended('redaction rules', :tenant))"
_CHANGE_RULES = "SELECT pg_advisory_xact_lock(hashtextextended('redaction rules', :tenant))"


class ClientRules(Struct):
    patterns: list[str]
    """The tenant's own, in RE2's syntax."""


async def rules_for_client(tx: Tx) -> ClientRules:
    return ClientRules(await tx.column(_PATTERNS))


async def describe_rules(ctx: Context) -> ClientRules:
    async with ctx.read() as tx:
        return await rules_for_client(tx)


async def tenant_rules(tx: Tx) -> TenantRules:
    """They hold until the transaction ends, so what it stores is there for a later `redact` to find."""
    await tx.run(_HOLD_RULES)
    return TenantRules(tuple(await tx.column(_PATTERNS)), tuple(await tx.all(LeakHash, _LEAKS)))


async def add_pattern(ctx: Context, pattern: str) -> None:
    require_operator(ctx.caller)
    check_pattern(pattern)
    async with ctx.write() as tx:
        await tx.run(_CHANGE_RULES)
        patterns = await tx.column(_PATTERNS)
        if pattern in patterns:
            return
        if len(patterns) >= MAX_PATTERNS:
            raise Invalid(f"A tenant has at most {MAX_PATTERNS} patterns. Remove one, or join two with |.")
        await tx.run(_ADD_PATTERN, pattern=pattern)
        await audit.record(tx, ctx.caller, "tenant.pattern_add", ctx.caller.tenant, pattern)


async def remove_pattern(ctx: Context, pattern: str) -> None:
    require_operator(ctx.caller)
    async with ctx.write() as tx:
        if not pattern.isprintable() or not await tx.value(_REMOVE_PATTERN, pattern=pattern):
            raise NotFound(f"There is no such pattern. See: kapacitor-server pattern list {ctx.caller.tenant}")
        await audit.record(tx, ctx.caller, "tenant.pattern_remove", ctx.caller.tenant, pattern)


async def remember_leak(ctx: Context, value: str) -> None:
    require_operator(ctx.caller)
    async with ctx.write() as tx:
        await tx.run(_CHANGE_RULES)
        known = await tx.all(LeakHash, _LEAKS)
        new = [spelling for spelling in spellings_of(value) if not any(leak.matches(spelling) for leak in known)]
        for spelling in new:
            await tx.run(_ADD_LEAK, **hash_of(spelling)._asdict())
        if new:
            await audit.record(tx, ctx.caller, "tenant.leak_remember", ctx.caller.tenant)


async def forget_leak(ctx: Context, value: str) -> bool:
    """Returns whether the value was remembered."""
    require_operator(ctx.caller)
    spellings = spellings_of(value)
    async with ctx.write() as tx:
        matching = [leak for leak in await tx.all(LeakHash, _LEAKS) if any(map(leak.matches, spellings))]
        for leak in matching:
            await tx.run(_REMOVE_LEAK, digest=leak.digest)
        if matching:
            await audit.record(tx, ctx.caller, "tenant.leak_forget", ctx.caller.tenant)
    return bool(matching)
