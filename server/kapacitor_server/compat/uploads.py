"""Uploads from Kurrent's client, which numbers its lines, ignores refusals and resumes after the highest number."""

from kapacitor.contract.uploads import id_key
from kapacitor_server.compat import line_cursors
from kapacitor_server.compat.line_cursors import LineCursor
from kapacitor_server.compat.numbered import NumberedFile, NumberedLines, gaps_in, step_from
from kapacitor_server.compat.replays import follow_replay
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.ingest.batches import UploadHeader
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
        await line_cursors.expect_replays(tx, session)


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
    is_whole = phase == "ended" and last_number >= 0 and all(cursor.is_whole for cursor in cursors.values())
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
        file = NumberedFile(ctx, tx, session_id, session, agent_id)
        is_stored = await _store_in_order(file, line_by_number)
    # This is raised after the commit, which keeps the note that the file needs a replay.
    if not is_stored:
        raise Conflict("Some lines before these are missing, so these were not stored. Import again.")


async def _store_in_order(file: NumberedFile, batch: NumberedLines) -> bool:
    """False if some of the lines have no place yet."""
    cursor = await line_cursors.open_cursor(file.tx, file.session, file.key)
    repeated = {number: line for number, line in batch.items() if number <= cursor.last_number}
    fresh = {number: line for number, line in batch.items() if number > cursor.last_number}
    if repeated:
        if not await follow_replay(file, cursor, repeated):
            return False
        cursor = await line_cursors.open_cursor(file.tx, file.session, file.key)
    if not fresh:
        return True
    # Numbers that a batch leaves out are blank lines. Those between two batches may be a batch that never came.
    between_batches = 0 if repeated else min(fresh) - cursor.last_number - 1
    if between_batches > _longest_plausible_blank_run(batch):
        await line_cursors.note_gap(file.tx, file.session, cursor)
        return False
    await _append(file, cursor, fresh)
    if between_batches:
        await line_cursors.ask_for_replay(file.tx, file.session, cursor)
    return True


def _longest_plausible_blank_run(batch: NumberedLines) -> int:
    """A gap wider than those inside this batch is surely a batch that never came."""
    widths = [last - first + 1 for first, last in gaps_in(batch, after=min(batch))]
    return max([_BLANK_LINES_BETWEEN_BATCHES, *widths])


async def _store_header(ctx: Context, tx: Tx, session_id: str, header: UploadHeader) -> Session:
    await store_locked(ctx, tx, session_id, header, lines=[], hashes=b"")
    session = await own_session(tx, upload_key(session_id))
    assert session
    return session


async def _append(file: NumberedFile, cursor: LineCursor, fresh: NumberedLines) -> None:
    step = await step_from(cursor.position, fresh)
    receipt = await file.store(step)
    EVENTS_STORED.inc(receipt.new_events)
    gaps = [*cursor.gaps, *gaps_in(fresh, after=cursor.last_number)]
    await line_cursors.advance(file.tx, file.session, cursor, step.end, gaps)
