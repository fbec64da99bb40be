"""Embeds each session's digest and notes. The only writer of `session_vectors` and `session_vector_progress`."""

import asyncio
import hashlib

from msgspec import Struct
from msgspec.structs import asdict

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.meaning.pieces import SessionPiece, session_pieces
from kapacitor_server.search.meaning.vectors import as_vectors
from kapacitor_server.sessions.texts import texts_by_session
from kapacitor_server.text.embedding import Embedder

_OUTDATED = """
    sessions s JOIN session_texts t ON t.tenant_id = s.tenant_id AND t.session_id = s.id
    LEFT JOIN session_vector_progress p ON p.tenant_id = s.tenant_id AND p.session_id = s.id AND p.model = :model
    WHERE s.tenant_id = :tenant AND s.main_stream_id IS NOT NULL AND p.revision IS DISTINCT FROM t.revision"""
_IS_AMONG = "s.id = ANY(:sessions) AND t.session_id = ANY(:sessions)"
_ALL_OUTDATED = f"SELECT s.id FROM {_OUTDATED}"
_OUTDATED_AMONG = f"{_ALL_OUTDATED} AND {_IS_AMONG}"
_NEXT_SESSION = f"""
    SELECT s.id AS session, s.main_stream_id AS stream, t.revision FROM {_OUTDATED} AND {_IS_AMONG}
    ORDER BY s.id DESC LIMIT 1"""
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


class _Outdated(Struct, frozen=True):
    session: int
    stream: int
    revision: int


async def outdated_sessions(tx: Tx, model: str, among: list[int] | None) -> list[int]:
    """The ids of those whose digest or note may have changed. With None, it looks at all sessions."""
    return await tx.column(_ALL_OUTDATED if among is None else _OUTDATED_AMONG, sessions=among, model=model)


async def forget_session_vectors(tx: Tx, session_id: int) -> None:
    await tx.run(_DELETE_OTHERS, session=session_id, kept=[])
    await tx.run(_DELETE_PROGRESS, session=session_id)


async def embed_next_session(tx: Tx, embedder: Embedder, session_ids: list[int]) -> bool:
    """False if these sessions had nothing to do."""
    outdated = await tx.first(_Outdated, _NEXT_SESSION, sessions=session_ids, model=embedder.name)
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
