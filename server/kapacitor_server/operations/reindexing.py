"""Builds the index again from the stored text, as after a change to the tokeniser."""

import functools

from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.ingest.describing import describe_session
from kapacitor_server.memory.store import reindex_memories
from kapacitor_server.operations.walking import count_visits, for_each_session
from kapacitor_server.search.keyword.indexing import SessionIndex
from kapacitor_server.sessions.edit_lines import reindex_edits
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.streams import live_streams


async def reindex_tenant(ctx: Context) -> int:
    """Returns the number of sessions. A search sees each one wholly as it was, or wholly new."""
    sessions = await count_visits(for_each_session(ctx, functools.partial(reindex_session, ctx)))
    async with ctx.write() as tx:
        await reindex_memories(tx)
    return sessions


async def reindex_session(ctx: Context, tx: Tx, session: Session) -> None:
    index = SessionIndex(tx, ctx.services.workers, session)
    for stream in await live_streams(tx, session):
        await index.rebuild(stream.id)
    await reindex_edits(tx, ctx.services.workers, session)
    await describe_session(tx, ctx.services.workers, session.id)
