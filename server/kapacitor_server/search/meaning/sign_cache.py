"""Keeps the signs of the sessions that have been searched in the worker's cache, and checks them in each snapshot."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.search import cache
from kapacitor_server.search.changes import Mark, changes_since
from kapacitor_server.search.meaning.availability import ready_embedder
from kapacitor_server.search.meaning.signs import SignBlock
from kapacitor_server.search.meaning.stored_signs import read_signs, store_signs
from kapacitor_server.text.embedding import Embedder

_SESSIONS_PER_READ = 1000
_BLOCK_PIECES = 40_000
"""A change copies one block, and the event loop gets a turn after each block that is compared."""

_long_loads: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class _Remembered:
    """Shared by a tenant's members. A search uses only the sessions of its own corpus."""

    blocks: Sequence[SignBlock] = ()
    mark: Mark | None = None
    mark_before: Mark | None = None
    """Of the batch before, with what has changed since as unbatched. A search that began a moment ago needs it."""

    @property
    def nbytes(self) -> int:
        marks = [mark for mark in (self.mark, self.mark_before) if mark]
        return 1000 + sum(block.nbytes for block in self.blocks) + sum(100 * len(mark.unbatched) for mark in marks)

    def lacking(self, session_ids: NDArray[np.int64]) -> list[int]:
        is_lacking = np.ones(len(session_ids), bool)
        for block in self.blocks:
            positions = np.minimum(np.searchsorted(session_ids, block.session_ids), len(session_ids) - 1)
            is_lacking[positions[session_ids[positions] == block.session_ids]] = False
        lacking: list[int] = session_ids[is_lacking].tolist()
        return lacking

    def with_block(self, new: SignBlock) -> "_Remembered":
        if self.blocks and self.blocks[-1].piece_count + new.piece_count <= _BLOCK_PIECES:
            return replace(self, blocks=[*self.blocks[:-1], self.blocks[-1].joined_with(new)])
        return replace(self, blocks=[*self.blocks, new])


async def current_signs(tx: Tx, embedder: Embedder, session_ids: NDArray[np.int64]) -> Sequence[SignBlock]:
    """The blocks hold these sessions, and perhaps others. The ids must be in order, and `tx` must be read-only."""
    signs = await _still_valid(tx, embedder)
    lacking = signs.lacking(session_ids)
    if len(lacking) <= _SESSIONS_PER_READ:
        return await _completed(tx, embedder, signs, lacking)
    # Searches that arrive together would each hold a copy. They take turns, and find what the first has read.
    async with _long_loads.setdefault(tx.tenant_id, asyncio.Lock()):
        signs = await _still_valid(tx, embedder)
        return await _completed(tx, embedder, signs, signs.lacking(session_ids))


async def drop_changed_signs(tx: Tx, embedder: Embedder) -> None:
    """For a search that does not use the signs. Those of a deleted or redacted session then go all the same."""
    earlier = cache.remembered(_Remembered, _key(tx, embedder))
    if earlier and earlier.blocks:
        await _still_valid(tx, embedder)


async def keep_signs_current(ctx: Context) -> bool:
    """Takes one tenant's turn, so that what was erased leaves the cache though nobody searches. True if there is more."""
    embedder = ready_embedder(ctx.services)
    if not embedder or not ctx.services.settings.packed_index:
        return False
    async with ctx.read() as tx:
        await drop_changed_signs(tx, embedder)
    return await store_signs(ctx, embedder)


async def _completed(tx: Tx, embedder: Embedder, signs: _Remembered, lacking: list[int]) -> Sequence[SignBlock]:
    for start in range(0, len(lacking), _SESSIONS_PER_READ):
        signs = signs.with_block(await read_signs(tx, embedder, lacking[start : start + _SESSIONS_PER_READ]))
        if signs.mark:  # After each read, so that a search which is cut short has not loaded in vain.
            cache.remember(_key(tx, embedder), signs)
    return signs.blocks


async def _still_valid(tx: Tx, embedder: Embedder) -> _Remembered:
    """Takes the sessions that have changed out of the cache."""
    earlier = cache.remembered(_Remembered, _key(tx, embedder)) or _Remembered()
    since = earlier.mark
    mark, changed_ids = await changes_since(tx, since)
    if mark and since and mark.number < since.number and earlier.mark_before:
        since = earlier.mark_before._replace(unbatched=earlier.mark_before.unbatched | since.unbatched)
        mark, changed_ids = await changes_since(tx, since)

    if mark is None or since is None or changed_ids is None:
        signs = _Remembered(mark=mark)
    else:
        has_moved_on = mark.number > since.number
        mark_before = since._replace(unbatched=frozenset(changed_ids)) if has_moved_on else None
        if mark.token == (earlier.mark and earlier.mark.token):
            mark_before = earlier.mark_before
        signs = _Remembered(_without(earlier.blocks, changed_ids), mark, mark_before)
    cache.remember(_key(tx, embedder), signs)
    return signs


def _without(blocks: Sequence[SignBlock], session_ids: list[int]) -> Sequence[SignBlock]:
    if not session_ids:
        return blocks
    unwanted = np.array(session_ids, np.int64)
    smaller = [block.only(~np.isin(block.session_ids, unwanted, assume_unique=True)) for block in blocks]
    return [block for block in smaller if len(block.session_ids)]


def _key(tx: Tx, embedder: Embedder) -> tuple[int, str]:
    return tx.tenant_id, embedder.name
