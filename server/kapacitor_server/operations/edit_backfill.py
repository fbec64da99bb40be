"""Indexes the edits that an older release stored, in the background."""

import asyncio

from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.operations.walking import for_each_session
from kapacitor_server.sessions.edit_lines import HAS_UNINDEXED_EDITS, index_stored_edits
from kapacitor_server.sessions.model import Session

_PAUSE_SECONDS = 0.005


async def backfill_edits(ctx: Context) -> None:
    """Newest first, and one session to a transaction, so that a restart loses nothing and no upload waits long."""

    async def index(tx: Tx, session: Session) -> None:
        await index_stored_edits(tx, ctx.services.workers, session)

    async for _ in for_each_session(ctx, index, HAS_UNINDEXED_EDITS):
        await asyncio.sleep(_PAUSE_SECONDS)  # leaves room for requests
