"""Reads sessions' signs, and stores them for large tenants. The only writer of `session_signs`, besides its trigger.

A stored row only saves time. Where it is missing or out of date, the same bytes are worked out from the vectors.
"""

from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.meaning.embeddings import EMBEDDING_LOCK
from kapacitor_server.search.meaning.pieces import PieceKind
from kapacitor_server.search.meaning.signs import SignBlock
from kapacitor_server.search.meaning.turn_vectors import STREAMS_WITH_PROGRESS, recipe_of
from kapacitor_server.search.meaning.vectors import as_text
from kapacitor_server.sessions.selection import events_of_tenant
from kapacitor_server.text.embedding import Embedder

_SESSIONS_PER_STEP = 1000

# Subtracting halves would take twice as long. The first four bytes of a bit string are its length.
_SIGNS = "substring(bit_send(binary_quantize(v.vector::vector - (SELECT :centre::text::vector))) FROM 5)"
_OF_THE_WHOLE_SESSION = f"""
    SELECT string_agg(int8send(0) || int4send(0) || int2send(v.kind) || boolsend(false) || boolsend(false)
                      || {_SIGNS}, '' ORDER BY v.kind <> :note, v.kind)
    FROM session_vectors v
    JOIN session_vector_progress p ON p.tenant_id = v.tenant_id AND p.session_id = v.session_id AND p.model = :model
    WHERE v.tenant_id = :tenant AND v.session_id = s.id AND v.stream_id = s.main_stream_id"""
_OF_ITS_TURNS = f"""
    SELECT string_agg(int8send(v.stream_id) || int4send(v.event_index) || int2send(v.piece)
                      || boolsend(v.kind = 'assistant') || boolsend(v.stream_id IS NOT DISTINCT FROM s.main_stream_id)
                      || {_SIGNS}, '')
    FROM embeddings v WHERE v.tenant_id = :tenant AND v.stream_id = ANY(ARRAY(
        SELECT st.id FROM {STREAMS_WITH_PROGRESS}
        WHERE st.tenant_id = :tenant AND st.session_id = s.id AND st.live AND p.events_done > 0))"""
_FROM_VECTORS = f"coalesce(({_OF_THE_WHOLE_SESSION}), '') || coalesce(({_OF_ITS_TURNS}), '')"
_THESE_SESSIONS = "sessions s WHERE s.tenant_id = :tenant AND s.id = ANY(:sessions)"
_WORKED_OUT = f"SELECT s.id, {_FROM_VECTORS} FROM {_THESE_SESSIONS}"
# This table fills within seconds. A join that was planned while it was empty would scan it for every session.
_STORED = """
    SELECT g.session_id, g.signs FROM session_signs g
    WHERE g.tenant_id = :tenant AND g.session_id = ANY(:sessions) AND g.recipe = :recipe
      AND g.uploaded_at = (SELECT uploaded_at FROM sessions WHERE tenant_id = :tenant AND id = g.session_id)"""
_UNSTORED = f"""
    SELECT id, uploaded_at FROM sessions WHERE tenant_id = :tenant
    EXCEPT SELECT session_id, uploaded_at FROM session_signs WHERE tenant_id = :tenant AND recipe = :recipe
    LIMIT {_SESSIONS_PER_STEP}"""
_KEEP_SESSIONS = f"SELECT s.id FROM {_THESE_SESSIONS} FOR KEY SHARE SKIP LOCKED"
_STORE = f"""
    INSERT INTO session_signs (tenant_id, session_id, recipe, uploaded_at, signs)
    SELECT s.tenant_id, s.id, :recipe, s.uploaded_at, {_FROM_VECTORS} FROM {_THESE_SESSIONS}
    ON CONFLICT (tenant_id, session_id) DO UPDATE
    SET recipe = excluded.recipe, uploaded_at = excluded.uploaded_at, signs = excluded.signs"""


async def read_signs(tx: Tx, embedder: Embedder, session_ids: list[int]) -> SignBlock:
    """The sessions must have passed the access predicate."""
    values = _values_of(embedder)
    rows = await tx.rows(_STORED, sessions=session_ids, **values)
    if unstored := set(session_ids) - {row[0] for row in rows}:
        rows += await tx.rows(_WORKED_OUT, sessions=sorted(unstored), **values)
    return SignBlock.unpacked([row[0] for row in rows], [row[1] for row in rows], len(embedder.centre))


async def store_signs(ctx: Context, embedder: Embedder) -> bool:
    """Takes one tenant's turn. True if there may be more to do.

    It runs apart from embedding, and seldom, so that a long session's row is not written again after every turn.
    """
    async with ctx.write() as tx:
        if await events_of_tenant(tx) < ctx.services.settings.packed_from_events:
            return False
        unstored = await tx.column(_UNSTORED, recipe=recipe_of(embedder.name))
        # With the lock, no vector changes between being read here and its signs being stored.
        if not unstored or not await tx.try_lock(EMBEDDING_LOCK):
            return False
        kept = await tx.column(_KEEP_SESSIONS, sessions=unstored)
        await tx.run(_STORE, sessions=kept, **_values_of(embedder))
    return len(kept) > _SESSIONS_PER_STEP // 2


def _values_of(embedder: Embedder) -> dict[str, object]:
    name = embedder.name
    return {"model": name, "recipe": recipe_of(name), "centre": as_text(embedder.centre), "note": PieceKind.NOTE}
