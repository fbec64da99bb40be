"""Embeds each session's digest and notes. The only writer of `session_vectors` and `session_vector_progress`."""

import asyncio
import hashlib
from typing import LiteralString

from msgspec import Struct
from msgspec.structs import asdict

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.meaning.pieces import SessionPiece, session_pieces
from kapacitor_server.search.meaning.vectors import as_vectors
from kapacitor_server.sessions.selection import Selection
from kapacitor_server.sessions.texts import texts_by_session
from kapacitor_server.text.embedding import Embedder

_OUTDATED = """
    sessions s JOIN session_texts t ON t.tenant_id = s.tenant_id AND t.session_id = s.id
    LEFT JOIN session_vector_progress p ON p.tenant_id = s.tenant_id AND p.session_id = s.id AND p.model = :model
    WHERE s.tenant_id = :tenant AND s.main_stream_id IS NOT NULL AND p.revision IS DISTINCT FROM t.revision"""
_NEXT_SESSION = f"""
    SELECT s.id AS session, s.main_stream_id AS stream, t.revision FROM {_OUTDATED} ORDER BY s.id DESC LIMIT 1"""
_OF_THE_SESSION = "tenant_id = :tenant AND session_id = :session"
_STORED_HASHES = f"SELECT text_hash FROM session_vectors WHERE {_OF_THE_SESSION} AND stream_id = :stream"
_KEEP_SESSION = "SELECT 1 FROM sessions WHERE tenant_id = :tenant AND id = :session FOR KEY SHARE"
_DELETE_OTHERS = f"DELETE FROM session_vectors WHERE {_OF_THE_SESSION} AND text_hash <> ALL(:kept::bytea[])"
_SAVE = """
    WITH progress AS (
        INSERT INTO session_vector_progress (tenant_id, session_id, model, revision)
        VALUES (:tenant, :session, :model, :revision)
        ON CONFLICT (tenant_id, session_id) DO UPDATE SET model = :model, revision = :revision)
    INSERT INTO session_vectors (tenant_id, session_id, stream_id, kind, text_hash, vector)
    SELECT :tenant, :session, :stream, unnest(:kinds::smallint[]), unnest(:hashes::bytea[]),
           unnest(:vectors::text[])::halfvec"""
_DELETE_PROGRESS = f"DELETE FROM session_vector_progress WHERE {_OF_THE_SESSION}"


def _outdated_count_sql(selection: Selection) -> LiteralString:
    return f"SELECT count(*) FROM {_OUTDATED} AND {selection.sql}"


class _Outdated(Struct, frozen=True):
    session: int
    stream: int
    revision: int


async def sessions_without_vectors(tx: Tx, model: str, selection: Selection) -> int:
    return int(await tx.value(_outdated_count_sql(selection), **selection.values, model=model))


async def forget_session_vectors(tx: Tx, session_id: int) -> None:
    await tx.run(_DELETE_OTHERS, session=session_id, kept=[])
    await tx.run(_DELETE_PROGRESS, session=session_id)


async def embed_next_session(tx: Tx, embedder: Embedder) -> bool:
    """False if there was nothing to do."""
    outdated = await tx.first(_Outdated, _NEXT_SESSION, model=embedder.name)
    if outdated is None:
        return False
    texts = (await texts_by_session(tx, [outdated.session])).get(outdated.session)
    if texts is None:  # deleted meanwhile
        return True
    wanted = {_hash_of(embedder, piece): piece for piece in session_pieces(texts)}
    kept = wanted.keys() & await tx.column(_STORED_HASHES, **asdict(outdated))
    new = {text_hash: piece for text_hash, piece in wanted.items() if text_hash not in kept}
    vectors = await asyncio.to_thread(as_vectors, embedder, [piece.text for piece in new.values()])
    if await tx.value(_KEEP_SESSION, session=outdated.session):
        await tx.run(_DELETE_OTHERS, session=outdated.session, kept=list(kept))
        kinds = [piece.kind for piece in new.values()]
        await tx.run(_SAVE, **asdict(outdated), model=embedder.name, kinds=kinds, hashes=list(new), vectors=vectors)
    return True


def _hash_of(embedder: Embedder, piece: SessionPiece) -> bytes:
    return hashlib.sha256(f"{embedder.name}\n{piece.kind}\n{piece.text}".encode()).digest()[:16]
