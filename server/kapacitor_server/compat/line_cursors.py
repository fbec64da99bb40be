"""How far Kurrent's client has got with each file of a session."""

from typing import Literal

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.model import Session

Phase = Literal["importing", "live", "ended"]

_OF_SESSION = "tenant_id = :tenant AND session_id = :session"
_OF_FILE = f"{_OF_SESSION} AND file_key = :file"
_ALL = f"SELECT file_key, last_number, lines, prefix_hash, has_gap, phase FROM line_cursors WHERE {_OF_SESSION}"
_ONE = f"{_ALL} AND file_key = :file"
_CREATE = "INSERT INTO line_cursors (tenant_id, session_id, file_key) VALUES (:tenant, :session, :file) ON CONFLICT DO NOTHING"
_SET_PHASE = f"UPDATE line_cursors SET phase = :phase WHERE {_OF_FILE}"
_END_ALL = f"UPDATE line_cursors SET phase = 'ended' WHERE {_OF_SESSION}"
_ADVANCE = f"""
    UPDATE line_cursors SET last_number = :last_number, lines = lines + :lines, prefix_hash = :prefix_hash, has_gap = false
    WHERE {_OF_FILE}"""
_NOTE_GAP = f"UPDATE line_cursors SET has_gap = true WHERE {_OF_FILE}"


class LineCursor(Struct, frozen=True):
    file_key: str
    last_number: int
    """The client's number for the last line stored, or -1. It counts blank lines, and `lines` does not."""
    lines: int
    prefix_hash: bytes
    has_gap: bool
    phase: Phase


async def cursors_of(tx: Tx, session: Session) -> dict[str, LineCursor]:
    return {cursor.file_key: cursor for cursor in await tx.all(LineCursor, _ALL, session=session.id)}


async def open_cursor(tx: Tx, session: Session, file_key: str) -> LineCursor:
    await tx.run(_CREATE, session=session.id, file=file_key)
    return await tx.only(LineCursor, _ONE, session=session.id, file=file_key)


async def set_phase(tx: Tx, session: Session, cursor: LineCursor, phase: Phase) -> None:
    await tx.run(_SET_PHASE, session=session.id, file=cursor.file_key, phase=phase)


async def end_all(tx: Tx, session: Session) -> None:
    await tx.run(_END_ALL, session=session.id)


async def advance(
    tx: Tx, session: Session, cursor: LineCursor, last_number: int, lines: int, prefix_hash: bytes
) -> None:
    await tx.run(
        _ADVANCE,
        session=session.id,
        file=cursor.file_key,
        last_number=last_number,
        lines=lines,
        prefix_hash=prefix_hash,
    )


async def note_gap(tx: Tx, session: Session, cursor: LineCursor) -> None:
    await tx.run(_NOTE_GAP, session=session.id, file=cursor.file_key)
