"""Measures how close the embedded pieces of the searched sessions are to the query.

In a small scope every piece is measured. In a large one, their signs choose the pieces that are worth it.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.context import Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.corpus import Sessions
from kapacitor_server.search.forks import Fork
from kapacitor_server.search.meaning.availability import ready_embedder, why_no_meaning
from kapacitor_server.search.meaning.scope import Scope
from kapacitor_server.search.meaning.scoring import Pieces, Unmeasured, session_closeness
from kapacitor_server.search.meaning.shortlist import Shortlist
from kapacitor_server.search.meaning.sign_cache import current_signs, drop_changed_signs
from kapacitor_server.search.meaning.signs import QuerySigns
from kapacitor_server.search.meaning.similarity import Similarity
from kapacitor_server.search.meaning.vectors import as_text
from kapacitor_server.search.plan import Goal, Plan
from kapacitor_server.search.query import without_exclusions
from kapacitor_server.text.embedding import Embedder, Vector

MEASURED_SESSIONS = 64
MEASURED_TURNS = 600
"""Enough for the last page that can be asked for."""

FirstAllowed = Callable[[NDArray[np.int64], int], Awaitable[list[int]]]
"""Of some sessions' ids, the places of the first so many that hold no excluded phrase."""


@dataclass(frozen=True)
class EmbeddedQuery:
    embedder: Embedder
    vector: "asyncio.Future[Vector]"
    """Another thread makes it, while the keyword engine reads the index."""
    signs_from_events: float
    """In a scope of fewer events, every piece is measured."""


def embed_query(services: Services, arguments: SearchArguments) -> EmbeddedQuery | None:
    """None if this search is by keyword alone."""
    embedder, settings = ready_embedder(services), services.settings
    if arguments.mode == "meaning" and not embedder:
        raise Invalid(f'{why_no_meaning(services)} Until then, use mode "keyword".')
    mode = arguments.mode or ("keyword" if arguments.exact else "both")
    text = without_exclusions(arguments.query)
    if not embedder or not text or mode == "keyword":
        return None
    vector = asyncio.get_running_loop().run_in_executor(None, embedder.embed, text)
    return EmbeddedQuery(embedder, vector, settings.packed_from_events if settings.packed_index else math.inf)


async def read_pieces(
    tx: Tx,
    plan: Plan,
    query: EmbeddedQuery,
    session_ids: list[int],
    repeating_forks: Mapping[int, Fork],
    first_allowed: FirstAllowed,
) -> Pieces:
    """`session_ids` are those of the plan's sessions that the index does not rule out. Some may hold an excluded phrase."""
    has_all = len(session_ids) == len(plan.corpus)
    scope = Scope(plan, plan.corpus.ids if has_all else np.array(session_ids, np.int64), repeating_forks)
    embedder = query.embedder
    if not session_ids or scope.event_count < query.signs_from_events:
        await drop_changed_signs(tx, embedder)
        return await Similarity(tx, scope, embedder, as_text(await query.vector)).of_all()

    blocks = await current_signs(tx, embedder, scope.session_ids)
    vector = await query.vector
    signs = QuerySigns(vector, embedder.centre)
    shortlist = await Shortlist.of(blocks, signs, scope)
    if plan.query.excluded:
        shortlist = await _cleared_at_the_top(shortlist, plan, first_allowed)
    similarity = Similarity(tx, scope, embedder, as_text(vector))
    if plan.goal is not Goal.SESSIONS:
        return await similarity.of_chosen(shortlist.closest_turns(MEASURED_TURNS))
    return await _of_closest_sessions(shortlist, similarity, signs, embedder)


async def _cleared_at_the_top(shortlist: Shortlist, plan: Plan, first_allowed: FirstAllowed) -> Shortlist:
    """Otherwise sessions that hold an excluded phrase could take every place among those measured."""
    closest_first = shortlist.closest_sessions(len(plan.corpus))
    allowed = await first_allowed(plan.corpus.ids[closest_first], MEASURED_SESSIONS)
    checked = closest_first[: allowed[-1] + 1] if len(allowed) == MEASURED_SESSIONS else closest_first
    return shortlist.without(np.delete(checked, np.array(allowed, np.intp)))


async def _of_closest_sessions(
    shortlist: Shortlist, similarity: Similarity, signs: QuerySigns, embedder: Embedder
) -> Pieces:
    async def measure(sessions: Sessions) -> Pieces:
        return await similarity.of_chosen(shortlist.pieces_of(sessions))

    closest = shortlist.closest_sessions(MEASURED_SESSIONS)
    pieces = await measure(closest)
    if not len(pieces.sessions):
        return pieces
    # Signs tell only how much closer one session is than another. The measured sessions tell the level.
    estimates = embedder.closeness(-signs.cosine_per_mismatch * shortlist.mismatches)
    estimates += np.nanmedian(session_closeness(pieces, len(estimates))[closest] - estimates[closest])
    estimates[closest] = np.nan
    return replace(pieces, unmeasured=Unmeasured(estimates, measure))
