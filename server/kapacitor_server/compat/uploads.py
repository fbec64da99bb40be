"""Uploads from Kurrent's client, which numbers its lines, ignores refusals and resumes after the highest number."""

import asyncio
from itertools import pairwise

from kapacitor.contract.uploads import HASH_BYTES, id_key, tidy_line
from kapacitor_server.compat import line_cursors
from kapacitor_server.compat.line_cursors import LineCursor
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.ingest.batches import UploadHeader, line_hashes
from kapacitor_server.ingest.uploads import store_locked, upload_key
from kapacitor_server.metrics import EVENTS_STORED
from kapacitor_server.problems import Conflict, Gone, NotFound
from kapacitor_server.sessions.lookup import lock_session, own_session
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.upload_rules import rules_for
from kapacitor_server.transcripts.model import MAIN

_BLANK_LINES_BETWEEN_BATCHES = 3


async def open_stream(ctx: Context, session_id: str, header: UploadHeader, live: bool) -> None:
    async with ctx.write() as tx:
        await lock_session(tx, ctx.caller.member_id, upload_key(session_id))
        session = await _store_header(ctx, tx, session_id, header)
        cursor = await line_cursors.open_cursor(tx, session, MAIN)
        await line_cursors.set_phase(tx, session, cursor, "live" if live else "importing")


async def close_session(ctx: Context, session_id: str) -> None:
    async with ctx.write() as tx:
        if session := await own_session(tx, upload_key(session_id)):
            await line_cursors.end_all(tx, session)


async def last_line(ctx: Context, session_id: str, agent_id: str) -> int:
    """A session that is not known to be whole is "not found", so that an import replays all of it."""
    key = upload_key(session_id)
    async with ctx.read() as tx:
        session = await own_session(tx, key)
        if session is None and "deleted" in await rules_for(tx, key):
            raise Gone("This session was deleted.")
        cursors = await line_cursors.cursors_of(tx, session) if session else {}
    phase = cursors[MAIN].phase if MAIN in cursors else None
    asked_about = cursors.get(id_key(agent_id))
    last_number = asked_about.last_number if asked_about else -1
    is_whole = phase == "ended" and last_number >= 0 and not any(cursor.has_gap for cursor in cursors.values())
    if phase == "live" or is_whole:
        return last_number
    raise NotFound("This session is not stored in full. Import it.")


async def store_numbered(
    ctx: Context, session_id: str, provider: str, agent_id: str, numbered: list[tuple[int, str]]
) -> None:
    line_by_number = dict(sorted(numbered))
    key = upload_key(session_id)
    async with ctx.write() as tx:
        await lock_session(tx, ctx.caller.member_id, key)
        session = await own_session(tx, key)
        if session is None:
            session = await _store_header(ctx, tx, session_id, UploadHeader.parse({"provider": provider}))
        cursor = await line_cursors.open_cursor(tx, session, id_key(agent_id))
        fresh = {number: line for number, line in line_by_number.items() if number > cursor.last_number}
        if not fresh:
            return
        skipped_numbers = min(fresh) - cursor.last_number - 1
        if skipped_numbers <= _longest_plausible_blank_run(list(line_by_number)):
            await _append(ctx, tx, session_id, session, agent_id, cursor, fresh)
            return
        await line_cursors.note_gap(tx, session, cursor)
    raise Conflict(f"The lines after {cursor.last_number} are missing, so these were not stored. Import again.")


def _longest_plausible_blank_run(numbers: list[int]) -> int:
    """Blank lines leave gaps in the numbers. A gap wider than those inside this batch is a batch that never came."""
    gaps = [after - before - 1 for before, after in pairwise(numbers)]
    return max([_BLANK_LINES_BETWEEN_BATCHES, *gaps])


async def _store_header(ctx: Context, tx: Tx, session_id: str, header: UploadHeader) -> Session:
    await store_locked(ctx, tx, session_id, header, lines=[], hashes=b"")
    session = await own_session(tx, upload_key(session_id))
    assert session
    return session


async def _append(
    ctx: Context, tx: Tx, session_id: str, session: Session, agent_id: str, cursor: LineCursor, fresh: dict[int, str]
) -> None:
    tidied = (tidy_line(line.encode(errors="replace")) for line in fresh.values())
    lines = [line for line in tidied if line]
    header = UploadHeader.parse(
        {
            "provider": session.provider,
            "agent_id": agent_id,
            "offset": cursor.lines,
            "prefix_hash": cursor.prefix_hash.hex(),
        }
    )
    hashes = await asyncio.to_thread(line_hashes, cursor.prefix_hash, lines)
    receipt = await store_locked(ctx, tx, session_id, header, lines, hashes)
    EVENTS_STORED.inc(receipt.new_events)
    await line_cursors.advance(tx, session, cursor, max(fresh), len(lines), hashes[-HASH_BYTES:] or cursor.prefix_hash)
