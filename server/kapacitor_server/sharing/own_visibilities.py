"""Who sees each of many sessions of the caller's, for an import to say before and after it uploads them."""

from msgspec import Struct

from kapacitor.contract.uploads import id_key, is_id
from kapacitor_server.context import Context

_STORED = """
    SELECT agent_key, CASE WHEN hidden THEN 'hidden' ELSE visibility END AS state FROM sessions
    WHERE tenant_id = :tenant AND owner_id = :member AND agent_key = ANY(:keys)"""
# The strongest rule comes last, and so wins.
_RULES = """
    SELECT agent_key, rule AS state FROM upload_rules WHERE tenant_id = :tenant AND owner_id = :member AND agent_key = ANY(:keys)
    ORDER BY rule = 'deleted', rule = 'hidden'"""


class OwnVisibilities(Struct):
    visibilities: dict[str, str]
    """By dashless id: private, shared, org, hidden or deleted. A session that nothing is decided for is left out."""


async def own_visibilities(ctx: Context, session_ids: list[str]) -> OwnVisibilities:
    keys = [id_key(session_id) for session_id in session_ids if is_id(session_id)]
    async with ctx.read() as tx:
        decided_beforehand = await tx.rows(_RULES, keys=keys)
        stored = await tx.rows(_STORED, keys=keys)
    return OwnVisibilities({row["agent_key"]: row["state"] for row in [*decided_beforehand, *stored]})
