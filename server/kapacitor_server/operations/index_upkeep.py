"""Keeps up what makes a large tenant's searches quick. Their answers are right whether or not this has run."""

from kapacitor_server.context import Context
from kapacitor_server.search.changes import batch_changes


async def keep_index_current(ctx: Context) -> bool:
    """True if there is more to do."""
    async with ctx.write() as tx:
        await batch_changes(tx)
    return False
