"""Keeps up what makes a large tenant's searches quick. Their answers are right whether or not this has run."""

from kapacitor_server.context import Context
from kapacitor_server.search.changes import batch_changes
from kapacitor_server.search.keyword.packing import pack_next


async def keep_index_current(ctx: Context) -> bool:
    """True if there is more to do."""
    async with ctx.write() as tx:
        await batch_changes(tx)
    settings = ctx.services.settings
    async with ctx.write() as tx:
        return await pack_next(tx, ctx.services.workers, settings.packed_from_events if settings.packed_index else None)
