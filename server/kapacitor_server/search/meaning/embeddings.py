"""Keeps the sessions' vectors up to date, in the background."""

from kapacitor_server.context import Context, Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.meaning.availability import is_meaning_expected, ready_embedder
from kapacitor_server.search.meaning.session_vectors import (
    embed_next_session,
    forget_session_vectors,
    sessions_without_vectors,
)
from kapacitor_server.search.meaning.turn_vectors import embed_next_turns, events_without_vectors, forget_turn_vectors
from kapacitor_server.sessions.selection import Selection

_STEPS_PER_TURN = 20
_LOCK = "embedding"

_WHICH_TABLES_EXIST = "SELECT to_regclass('embeddings') IS NOT NULL, to_regclass('session_vectors') IS NOT NULL"


async def pending_events(tx: Tx, services: Services, selection: Selection) -> int:
    """How many events of these sessions the background work has yet to look at. A changed summary counts as one."""
    if not is_meaning_expected(services):
        return 0
    model = services.settings.semantic_model
    return await events_without_vectors(tx, model, selection) or await sessions_without_vectors(tx, model, selection)


async def forget_embeddings(tx: Tx, session_id: int) -> None:
    """For a session whose text has changed. The background work then starts on it afresh."""
    has_turn_vectors, has_session_vectors = await tx.one(_WHICH_TABLES_EXIST)
    if has_turn_vectors:
        await tx.lock(_LOCK)
        await forget_turn_vectors(tx, session_id)
    if has_session_vectors:
        await forget_session_vectors(tx, session_id)


async def embed_pending(ctx: Context) -> bool:
    """Takes one tenant's turn. True if there may be more to do."""
    embedder = ready_embedder(ctx.services)
    if not embedder:
        return False
    for _ in range(_STEPS_PER_TURN):
        async with ctx.write() as tx:
            if not await tx.try_lock(_LOCK):  # another worker is at it
                return False
            # Digests go first, because they give most of the gain for a fifth of the work.
            if not await embed_next_session(tx, embedder) and not await embed_next_turns(tx, embedder):
                return False
    return True
