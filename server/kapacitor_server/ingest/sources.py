"""Generations of an uploaded file: which one a batch belongs to, and what in it is new.

A file's line hashes and its reader's fingerprints grow with every line, and PostgreSQL writes a changed value whole.
So those of a long file are sealed into parts, which are written once, and only the latest stay in its row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kapacitor.contract.uploads import EMPTY_PREFIX, HASH_BYTES
from kapacitor_server.db.columns import as_columns
from kapacitor_server.db.pool import Tx
from kapacitor_server.db.text_columns import TextColumns
from kapacitor_server.ingest.batches import UploadHeader
from kapacitor_server.ingest.turn_ends import without_turn_end
from kapacitor_server.problems import Conflict
from kapacitor_server.transcripts.model import ReaderState, Stray

_LINES_OF_A_LONG_FILE = 2048
"""A shorter file has no parts, so a server of release 0.1.0 can go on with it, and need not have it sent again."""
_LINES_OF_A_PART = 64
_LINES_LEFT_OPEN = 8
"""A cursor is made from the row's last two hashes, even after a turn's end has been taken off them."""

READER_STATES = TextColumns("sources", ("reader_state",), "session_id = :session")
STRAY_TEXTS = TextColumns(
    "stray_records",
    ("text", "record_type"),
    "source_id = ANY(ARRAY(SELECT id FROM sources WHERE tenant_id = :tenant AND session_id = :session))",
)

_LIVE_AND_STAGED = """
    SELECT id, generation, state, line_hashes, reader_state, sealed_lines FROM sources
    WHERE tenant_id = :tenant AND session_id = :session AND file_key = :file AND state <> 'replaced'"""
_PARTS = """
    SELECT line_hashes, seen FROM source_parts WHERE tenant_id = :tenant AND source_id = :source ORDER BY first_line"""
_ENDS_OF_OWN_FILES = f"""
    SELECT s.provider, so.file_key, so.generation, so.sealed_lines + length(so.line_hashes) / {HASH_BYTES} AS lines,
           substr(so.line_hashes, length(so.line_hashes) - 2 * {HASH_BYTES} + 1) AS last_two_hashes
    FROM sessions s JOIN sources so ON so.tenant_id = s.tenant_id AND so.session_id = s.id
    WHERE s.tenant_id = :tenant AND s.owner_id = :member AND s.agent_key = :key AND so.state = 'live'"""
_TOUCH = "SELECT FROM sources WHERE tenant_id = :tenant AND id = :id FOR KEY SHARE"
_SAVE = """
    INSERT INTO sources (tenant_id, session_id, file_key, generation, state, line_hashes, reader_state, text_bytes,
                         sealed_lines, open_lines)
    VALUES (:tenant, :session, :file, :generation, :state, :hashes, :reader_state, :added_bytes,
            :sealed_lines, :open_lines)
    ON CONFLICT (tenant_id, session_id, file_key, generation) DO UPDATE SET
        line_hashes = excluded.line_hashes,
        reader_state = excluded.reader_state,
        text_bytes = sources.text_bytes + excluded.text_bytes,
        sealed_lines = excluded.sealed_lines,
        open_lines = excluded.open_lines
    RETURNING id"""
_INSERT_PART = """
    INSERT INTO source_parts (tenant_id, source_id, first_line, line_hashes, seen)
    VALUES (:tenant, :source, :first_line, :hashes, :seen)"""
_SET_STATE = "UPDATE sources SET state = :state WHERE tenant_id = :tenant AND id = :id"
_DELETE = "DELETE FROM sources WHERE tenant_id = :tenant AND id = :id"
_INSERT_STRAYS = """
    INSERT INTO stray_records (tenant_id, source_id, line, reason, record_type, text)
    SELECT :tenant, :source, unnest(:line::int[]), unnest(:reason::text[]), unnest(:record_type::text[]), unnest(:text::text[])"""

State = Literal["staged", "live", "replaced"]


class Cursor(Struct):
    """Where a stored file ends, which is where the next upload of it starts."""

    generation: int
    offset: int
    prefix_hash: str


@dataclass
class Source:
    id: int | None
    """None until it is stored."""
    generation: int
    state: State
    line_hashes: bytes = b""
    """For each line, the hash of the file up to it."""
    reader_state: bytes | None = None
    sealed_lines: int = 0
    """How many of the first lines are in parts."""
    sealed_seen: bytes = b""
    """The reader's fingerprints that are in parts, and so not in its state."""

    @property
    def lines(self) -> int:
        return len(self.line_hashes) // HASH_BYTES

    def prefix_hash(self, lines: int) -> bytes:
        return self.line_hashes[(lines - 1) * HASH_BYTES : lines * HASH_BYTES] if lines else EMPTY_PREFIX

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.generation, self.lines, self.prefix_hash(self.lines).hex())

    def forget_turn_end(self, provider: str) -> None:
        if not self.sealed_lines or self.lines - self.sealed_lines > 2:  # the row must keep the last two hashes
            self.line_hashes = without_turn_end(provider, self.line_hashes)

    def continues(self, earlier: "Source") -> bool:
        return self.line_hashes.startswith(earlier.line_hashes)

    def overlap(self, header: UploadHeader, hashes: bytes) -> int | None:
        """How many of the batch's lines are stored already. None if it does not fit this generation."""
        if header.offset > self.lines or self.prefix_hash(header.offset).hex() != header.prefix_hash:
            return None
        stored = self.line_hashes[header.offset * HASH_BYTES :][: len(hashes)]
        return len(stored) // HASH_BYTES if hashes.startswith(stored) else None


@dataclass(frozen=True)
class Placement:
    source: Source
    known_lines: int
    """How many of the batch's first lines the source has already."""
    live: Source | None


class AbandonedRewrite(Exception):
    """An interrupted rewrite staged lines that the file no longer has."""


def diverged() -> Conflict:
    return Conflict(
        "These lines do not continue what is stored. Ask for the upload's status, then resume or send a rewrite.",
        code="diverged",
    )


async def own_cursors(tx: Tx, agent_key: str) -> dict[str, Cursor]:
    """By dashless agent id. The session's own file is under the empty string."""
    cursors = {}
    for provider, file_key, generation, lines, last_two_hashes in await tx.rows(_ENDS_OF_OWN_FILES, key=agent_key):
        lasting = without_turn_end(provider, last_two_hashes)
        offset = lines if lasting == last_two_hashes else lines - 1
        cursors[file_key] = Cursor(generation, offset, (lasting[-HASH_BYTES:] or EMPTY_PREFIX).hex())
    return cursors


async def place_batch(tx: Tx, session_id: int | None, file_key: str, header: UploadHeader, hashes: bytes) -> Placement:
    stored = await _live_and_staged(tx, session_id, file_key) if session_id else {}
    live, staged = stored.get("live"), stored.get("staged")
    if live and (header.replaces is not None or header.offset < live.lines):
        live.forget_turn_end(header.provider)
    if header.replaces is None:
        source = live or Source(None, 1, "live")
    elif live is None or live.generation != header.replaces:
        raise diverged()  # another process finished a rewrite first
    elif staged and (header.offset or staged.overlap(header, hashes) is not None):
        source = staged
    else:
        if staged:
            await _discard(tx, staged)
        source = Source(None, live.generation + 1, "staged")
    known_lines = source.overlap(header, hashes)
    if known_lines is None:
        raise diverged()
    if source is staged and header.final and source.lines > header.offset + len(hashes) // HASH_BYTES:
        await _discard(tx, source)
        raise AbandonedRewrite
    return Placement(source, known_lines, live)


async def _live_and_staged(tx: Tx, session_id: int, file_key: str) -> dict[State, Source]:
    stored = await tx.all(Source, _LIVE_AND_STAGED, session=session_id, file=file_key)
    for source in stored:
        if source.sealed_lines:
            hashes, seen = zip(*await tx.rows(_PARTS, source=source.id), strict=True)
            source.line_hashes = b"".join([*hashes, source.line_hashes])
            source.sealed_seen = b"".join(seen)
    return {source.state: source for source in stored}


async def save_source(
    tx: Tx, session_id: int, file_key: str, source: Source, reader_state: ReaderState, added_bytes: int
) -> int:
    first_open_line = source.sealed_lines
    sealable_lines = source.lines - first_open_line - _LINES_LEFT_OPEN
    seals_a_part = source.lines >= _LINES_OF_A_LONG_FILE and sealable_lines >= _LINES_OF_A_PART
    if seals_a_part:
        source.sealed_lines += sealable_lines
        source.sealed_seen += reader_state.seen
    source.reader_state = msgspec.msgpack.encode(replace(reader_state, seen=b"") if seals_a_part else reader_state)
    source.id = await tx.value(
        _SAVE,
        added_bytes=added_bytes,
        session=session_id,
        file=file_key,
        generation=source.generation,
        state=source.state,
        hashes=source.line_hashes[source.sealed_lines * HASH_BYTES :],
        reader_state=source.reader_state,
        sealed_lines=source.sealed_lines,
        open_lines=source.lines - source.sealed_lines,
    )
    if seals_a_part:
        hashes = source.line_hashes[first_open_line * HASH_BYTES : source.sealed_lines * HASH_BYTES]
        await tx.run(_INSERT_PART, source=source.id, first_line=first_open_line, hashes=hashes, seen=reader_state.seen)
    return int(source.id)


async def save_strays(tx: Tx, source_id: int, strays: Sequence[Stray]) -> None:
    if strays:
        await tx.run(_INSERT_STRAYS, source=source_id, **as_columns(strays))


async def confirm_durable(tx: Tx, source: Source) -> None:
    """Makes a transaction that stores nothing wait for the standby, by giving it a row lock to commit.

    A client sends lines again when their first answer was lost. They may not have reached the standby yet.
    """
    await tx.run(_TOUCH, id=source.id)


async def finish_rewrite(tx: Tx, staged: Source, live: Source) -> Source:
    """Swaps the rewrite in, unless it is only a shorter copy. Returns the generation that is live now."""
    if staged.lines < live.lines and live.continues(staged):
        await _discard(tx, staged)
        return live
    await _set_state(tx, live, "replaced")
    await _set_state(tx, staged, "live")
    return staged


async def _set_state(tx: Tx, source: Source, state: State) -> None:
    source.state = state
    await tx.run(_SET_STATE, id=source.id, state=state)


async def _discard(tx: Tx, source: Source) -> None:
    await tx.run(_DELETE, id=source.id)
