"""Embeds memories in the background, and compares them with a query. The only writer of `memory_vectors`.

A trigger in `migrations/semantic_memories.sql` drops a memory's vectors when its text changes.
"""

import asyncio
import textwrap
from dataclasses import dataclass

import numpy as np

from kapacitor_server.access.memories import MEMORY_VISIBLE
from kapacitor_server.context import Context, Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.bm25 import Floats
from kapacitor_server.search.meaning.availability import ready_embedder
from kapacitor_server.text.embedding import Embedder

_PIECE_CHARS = 700
"""The model reads only the start of a long text, so a long memory gets several vectors."""
_MEMORIES_PER_TURN = 20

_NEWEST_WITHOUT_VECTORS = f"""
    SELECT m.id, m.content FROM memories m WHERE m.tenant_id = :tenant AND NOT EXISTS (
        SELECT FROM memory_vectors v WHERE v.tenant_id = :tenant AND v.memory_id = m.id AND v.model = :model)
    ORDER BY m.id DESC LIMIT {_MEMORIES_PER_TURN}"""
_KEEP_IF_UNCHANGED = """
    SELECT 1 FROM memories WHERE tenant_id = :tenant AND id = :id AND content = :content FOR SHARE SKIP LOCKED"""
_DELETE = "DELETE FROM memory_vectors WHERE tenant_id = :tenant AND memory_id = :id"
_INSERT = """
    INSERT INTO memory_vectors (tenant_id, memory_id, piece, model, vector)
    VALUES (:tenant, :id, :piece, :model, :vector::real[]::halfvec)"""
_SIMILARITY_OF_NEAREST_PIECE = f"""
    SELECT m.id, max(-(v.vector <#> (SELECT :vector::real[]::halfvec)))
    FROM memories m JOIN memory_vectors v ON v.tenant_id = m.tenant_id AND v.memory_id = m.id AND v.model = :model
    WHERE {MEMORY_VISIBLE} AND m.id = ANY(:ids) GROUP BY m.id"""


@dataclass(frozen=True)
class QueryVector:
    embedder: Embedder
    numbers: list[float]


async def query_vector(services: Services, query: str) -> QueryVector | None:
    """None while this server has no search by meaning."""
    embedder = ready_embedder(services)
    if not embedder:
        return None
    vector = await asyncio.to_thread(embedder.embed, query)
    return QueryVector(embedder, vector.tolist())


async def closeness_of(tx: Tx, memory_ids: list[int], query: QueryVector) -> Floats:
    """In the order of `memory_ids`. A memory that has no vector yet gets 0, like an unrelated one."""
    rows = await tx.rows(_SIMILARITY_OF_NEAREST_PIECE, ids=memory_ids, model=query.embedder.name, vector=query.numbers)
    similarities = np.array([similarity for _, similarity in rows], float)
    by_id = dict(zip((memory_id for memory_id, _ in rows), query.embedder.closeness(similarities), strict=True))
    return np.array([by_id.get(memory_id, 0) for memory_id in memory_ids], float)


async def embed_memories(ctx: Context) -> bool:
    """Takes one tenant's turn. True if there may be more to do."""
    embedder = ready_embedder(ctx.services)
    if not embedder:
        return False
    async with ctx.write() as tx:
        if not await tx.try_lock("embedding memories"):  # Another worker is at it.
            return False
        waiting = await tx.rows(_NEWEST_WITHOUT_VECTORS, model=embedder.name)
        # All are embedded before any is locked, so that a correction never waits for the model.
        vectors = [await asyncio.to_thread(_embed_pieces, embedder, content) for _, content in waiting]
        saved = 0
        for (memory_id, content), its_vectors in zip(waiting, vectors, strict=True):
            if await tx.value(_KEEP_IF_UNCHANGED, id=memory_id, content=content):
                await _replace_vectors(tx, memory_id, embedder.name, its_vectors)
                saved += 1
    return saved == _MEMORIES_PER_TURN


def _embed_pieces(embedder: Embedder, content: str) -> list[list[float]]:
    pieces = textwrap.wrap(content, _PIECE_CHARS) or [content]
    return [embedder.embed(piece).tolist() for piece in pieces]


async def _replace_vectors(tx: Tx, memory_id: int, model: str, vectors: list[list[float]]) -> None:
    await tx.run(_DELETE, id=memory_id)  # Another model's vectors may be there.
    for piece, vector in enumerate(vectors):
        await tx.run(_INSERT, id=memory_id, piece=piece, model=model, vector=vector)
