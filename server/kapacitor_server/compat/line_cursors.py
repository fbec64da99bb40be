"""How far Kurrent's client has got with each file of a session."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from kapacitor_server.compat.numbered import Gap, Position
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.model import Session

Phase = Literal["importing", "live", "ended"]
Doubt = Literal["none", "raised", "replaying"]

_OF_SESSION = "tenant_id = :tenant AND session_id = :session"
_OF_FILE = f"{_OF_SESSION} AND file_key = :file"
_ALL = f"""
    SELECT file_key, last_number, lines, prefix_hash, has_gap, phase, gaps, doubt,
           replay_last_number, replay_lines, replay_prefix_hash, replay_gaps
    FROM line_cursors WHERE {_OF_SESSION}"""
_ONE = f"{_ALL} AND file_key = :file"
_CREATE = "INSERT INTO line_cursors (tenant_id, session_id, file_key) VALUES (:tenant, :session, :file) ON CONFLICT DO NOTHING"
_SET_PHASE = f"UPDATE line_cursors SET phase = :phase WHERE {_OF_FILE}"
_END_ALL = f"UPDATE line_cursors SET phase = 'ended' WHERE {_OF_SESSION}"
_ADVANCE = f"""
    UPDATE line_cursors SET last_number = :last_number, lines = :lines, prefix_hash = :prefix_hash, gaps = :gaps,
           has_gap = false WHERE {_OF_FILE}"""
_NOTE_GAP = f"UPDATE line_cursors SET has_gap = true WHERE {_OF_FILE}"
_ASK_FOR_REPLAY = f"UPDATE line_cursors SET doubt = 'raised' WHERE {_OF_FILE}"
_EXPECT_REPLAYS = f"UPDATE line_cursors SET doubt = 'replaying' WHERE {_OF_SESSION} AND doubt = 'raised'"
_ADVANCE_REPLAY = f"""
    UPDATE line_cursors SET replay_last_number = :last_number, replay_lines = :lines, replay_prefix_hash = :prefix_hash,
           replay_gaps = :gaps WHERE {_OF_FILE}"""
_FINISH_REPLAY = f"""
    UPDATE line_cursors SET lines = :lines, prefix_hash = :prefix_hash, gaps = :gaps, doubt = :doubt,
           replay_last_number = DEFAULT, replay_lines = DEFAULT, replay_prefix_hash = DEFAULT, replay_gaps = DEFAULT
    WHERE {_OF_FILE}"""


class LineCursor(Struct, frozen=True):
    file_key: str
    last_number: int
    """The client's number for the last line stored, or -1. It counts blank lines, and `lines` does not."""
    lines: int
    prefix_hash: bytes
    has_gap: bool
    """A batch was refused, as lines before it are missing."""
    phase: Phase
    gaps: list[Gap]
    """The numbers up to `last_number` that have no line."""
    doubt: Doubt
    """Whether one of those gaps may be a lost batch, and if so, whether the client has started over since."""
    replay_last_number: int
    replay_lines: int
    replay_prefix_hash: bytes
    replay_gaps: list[Gap]

    @property
    def position(self) -> Position:
        return Position(self.last_number, self.lines, self.prefix_hash)

    @property
    def replay_position(self) -> Position:
        return Position(self.replay_last_number, self.replay_lines, self.replay_prefix_hash)

    @property
    def is_whole(self) -> bool:
        return not self.has_gap and self.doubt == "none"


async def cursors_of(tx: Tx, session: Session) -> dict[str, LineCursor]:
    return {cursor.file_key: cursor for cursor in await tx.all(LineCursor, _ALL, session=session.id)}


async def open_cursor(tx: Tx, session: Session, file_key: str) -> LineCursor:
    await tx.run(_CREATE, session=session.id, file=file_key)
    return await tx.only(LineCursor, _ONE, session=session.id, file=file_key)


async def set_phase(tx: Tx, session: Session, cursor: LineCursor, phase: Phase) -> None:
    await tx.run(_SET_PHASE, session=session.id, file=cursor.file_key, phase=phase)


async def end_all(tx: Tx, session: Session) -> None:
    await tx.run(_END_ALL, session=session.id)


async def advance(tx: Tx, session: Session, cursor: LineCursor, end: Position, gaps: list[Gap]) -> None:
    await tx.run(_ADVANCE, session=session.id, file=cursor.file_key, gaps=gaps, **asdict(end))


async def advance_replay(tx: Tx, session: Session, cursor: LineCursor, end: Position, gaps: list[Gap]) -> None:
    await tx.run(_ADVANCE_REPLAY, session=session.id, file=cursor.file_key, gaps=gaps, **asdict(end))


async def finish_replay(tx: Tx, session: Session, cursor: LineCursor, end: Position, gaps: list[Gap]) -> None:
    """Unless the client started over, this may be only a batch that came twice, which explains no gap."""
    stays_in_doubt = cursor.doubt == "raised" and end.lines <= end.last_number
    await tx.run(
        _FINISH_REPLAY,
        session=session.id,
        file=cursor.file_key,
        lines=end.lines,
        prefix_hash=end.prefix_hash,
        gaps=gaps,
        doubt="raised" if stays_in_doubt else "none",
    )


async def ask_for_replay(tx: Tx, session: Session, cursor: LineCursor) -> None:
    await tx.run(_ASK_FOR_REPLAY, session=session.id, file=cursor.file_key)


async def expect_replays(tx: Tx, session: Session) -> None:
    await tx.run(_EXPECT_REPLAYS, session=session.id)


async def note_gap(tx: Tx, session: Session, cursor: LineCursor) -> None:
    await tx.run(_NOTE_GAP, session=session.id, file=cursor.file_key)
