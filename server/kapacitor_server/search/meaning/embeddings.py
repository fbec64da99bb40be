"""Keeps the sessions' vectors up to date, in the background."""

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.context import Context, Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.corpus import REMEMBERED_FROM_SESSIONS, read_corpus
from kapacitor_server.search.meaning.availability import is_meaning_expected, ready_embedder
from kapacitor_server.search.meaning.backlog import read_backlog
from kapacitor_server.search.meaning.session_vectors import embed_next_session, forget_session_vectors
from kapacitor_server.search.meaning.turn_vectors import embed_next_turns, forget_turn_vectors
from kapacitor_server.search.texts import Tier
from kapacitor_server.sessions.selection import Selection

EMBEDDING_LOCK = "embedding"
_STEPS_PER_TURN = 20

_IS_WAITING = "s.id = ANY(:waiting_ids)"
_WHICH_TABLES_EXIST = "SELECT to_regclass('embeddings') IS NOT NULL, to_regclass('session_vectors') IS NOT NULL"


async def pending_events(tx: Tx, services: Services, selection: Selection) -> int:
    """How many events of these sessions the background work has yet to look at. A changed summary counts as one."""
    if not is_meaning_expected(services):
        return 0
    backlog = await read_backlog(tx, services.settings.semantic_model)
    waiting = backlog.session_ids
    if not len(waiting):
        return 0
    # A whole selection is remembered between searches, so it is quicker to read than a long list of sessions.
    if len(waiting) < REMEMBERED_FROM_SESSIONS:
        selection = selection.where(_IS_WAITING, waiting_ids=waiting.tolist())
    return backlog.size_in((await read_corpus(tx, selection, [Tier.DEFAULT])).ids)


async def forget_embeddings(tx: Tx, session_id: int) -> None:
    """For a session whose text has changed. The background work then starts on it afresh."""
    has_turn_vectors, has_session_vectors = await tx.one(_WHICH_TABLES_EXIST)
    if has_turn_vectors:
        await tx.lock(EMBEDDING_LOCK)
        await forget_turn_vectors(tx, session_id)
    if has_session_vectors:
        await forget_session_vectors(tx, session_id)


async def embed_pending(ctx: Context) -> bool:
    """Takes one tenant's turn. True if there may be more to do."""
    embedder = ready_embedder(ctx.services)
    if not embedder:
        return False
    async with ctx.read() as tx:
        backlog = await read_backlog(tx, embedder.name)
    # Digests go first, because they give most of the gain for a fifth of the work.
    work = ((embed_next_session, backlog.with_new_texts), (embed_next_turns, backlog.with_new_events))
    steps = 0
    for embed_next, waiting in work:
        session_ids = _newest(waiting)
        while session_ids and steps < _STEPS_PER_TURN:
            async with ctx.write() as tx:
                if not await tx.try_lock(EMBEDDING_LOCK):  # another worker is at it
                    return False
                if not await embed_next(tx, embedder, session_ids):
                    break
            steps += 1
            ctx.services.active_tenants.add(ctx.caller.tenant)  # so that the changes just logged are batched soon
    return steps > 0


def _newest(session_ids: NDArray[np.int64]) -> list[int]:
    """As many as one turn can get to."""
    newest: list[int] = np.sort(session_ids)[-_STEPS_PER_TURN:].tolist()
    return newest
