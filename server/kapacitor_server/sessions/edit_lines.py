"""The only writer of `edit_lines`, the hashes of the lines that each edit changed, and of `edit_progress`.

A stream's edits are indexed in order, and its progress moves in the same transaction. The caller holds the session's lock.
"""

from collections.abc import Sequence
from typing import LiteralString, NamedTuple

from kapacitor_server.db.columns import as_columns
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.edit_rows import edit_rows
from kapacitor_server.sessions.events import EVENT_COLUMNS
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.selection import Selection
from kapacitor_server.sessions.streams import OF_THE_SESSIONS_STREAMS
from kapacitor_server.sessions.texts import texts_of
from kapacitor_server.transcripts.edits import Place, may_edit
from kapacitor_server.transcripts.model import Event
from kapacitor_server.workers import Workers

_EVENTS_AT_A_TIME = 1000

_STREAMS_BEHIND = """
    streams st LEFT JOIN edit_progress p ON p.tenant_id = st.tenant_id AND p.stream_id = st.id
    WHERE st.tenant_id = :tenant AND st.event_count > coalesce(p.indexed_events, 0)"""
HAS_UNINDEXED_EDITS = f"EXISTS (SELECT FROM {_STREAMS_BEHIND} AND st.session_id = s.id)"
"""A condition on `sessions s`. Streams that are not shown count too, because a later upload may show them."""

_BACKLOG = f"""
    SELECT st.id AS stream_id, coalesce(p.indexed_events, 0) AS start, st.event_count AS end
    FROM {_STREAMS_BEHIND} AND st.session_id = :session"""
_CALLS_BETWEEN = f"""
    SELECT {EVENT_COLUMNS} FROM events
    WHERE tenant_id = :tenant AND stream_id = :stream AND index >= :start AND index < :end AND kind = 'tool_call'"""
_INSERT = """
    INSERT INTO edit_lines (tenant_id, stream_id, event_index, at, by_shell, path, added, removed)
    SELECT :tenant, :stream, unnest(:event_index::int[]), unnest(:at::timestamptz[]), unnest(:by_shell::boolean[]),
           unnest(:path::text[]), unnest(:added::bytea[]), unnest(:removed::bytea[])"""
_SET_PROGRESS = """
    INSERT INTO edit_progress (tenant_id, stream_id, indexed_events) VALUES (:tenant, :stream, :end)
    ON CONFLICT (tenant_id, stream_id) DO UPDATE SET indexed_events = excluded.indexed_events"""
_ADVANCE = """
    UPDATE edit_progress SET indexed_events = :end
    WHERE tenant_id = :tenant AND stream_id = :stream AND indexed_events = :start RETURNING stream_id"""
_FORGET_FROM = "DELETE FROM edit_lines WHERE tenant_id = :tenant AND stream_id = :stream AND event_index >= :start"
_FORGET_PROGRESS = f"DELETE FROM edit_progress WHERE tenant_id = :tenant AND {OF_THE_SESSIONS_STREAMS}"


def _any_unindexed_sql(selection: Selection) -> LiteralString:
    return f"""
        SELECT EXISTS (SELECT FROM sessions s WHERE {selection.sql}
                       AND EXISTS (SELECT FROM {_STREAMS_BEHIND} AND st.session_id = s.id AND st.live))"""


class _Backlog(NamedTuple):
    stream_id: int
    start: int
    end: int


async def has_unindexed_edits(tx: Tx, selection: Selection) -> bool:
    """Whether some of these sessions still wait for the index, so that an answer may miss their edits."""
    return bool(await tx.value(_any_unindexed_sql(selection), **selection.values))


async def index_new_edits(tx: Tx, workers: Workers, stream_id: int, events: Sequence[Event]) -> None:
    """For the events just appended. If earlier ones are not indexed yet, all are left to `index_stored_edits`."""
    if not events:
        return
    start, end = events[0].index, events[-1].index + 1
    if start == 0:
        await tx.run(_SET_PROGRESS, stream=stream_id, end=end)
    elif not await tx.column(_ADVANCE, stream=stream_id, start=start, end=end):
        return
    await _index(tx, workers, stream_id, events, Place())  # New events name all their files.


async def index_stored_edits(tx: Tx, workers: Workers, session: Session) -> None:
    """Brings each of the session's streams up to date."""
    texts = await texts_of(tx, session.id)
    place = Place(texts.cwd, texts.root)
    for backlog in await tx.all(_Backlog, _BACKLOG, session=session.id):
        await tx.run(_FORGET_FROM, stream=backlog.stream_id, start=backlog.start)
        for start in range(backlog.start, backlog.end, _EVENTS_AT_A_TIME):
            end = start + _EVENTS_AT_A_TIME
            calls = await tx.all(Event, _CALLS_BETWEEN, stream=backlog.stream_id, start=start, end=end)
            await _index(tx, workers, backlog.stream_id, calls, place)
        await tx.run(_SET_PROGRESS, stream=backlog.stream_id, end=backlog.end)


async def reindex_edits(tx: Tx, workers: Workers, session: Session) -> None:
    """Of every generation, so that nothing that was redacted stays behind as a hash or a path."""
    await tx.run(_FORGET_PROGRESS, session=session.id)
    await index_stored_edits(tx, workers, session)


async def _index(tx: Tx, workers: Workers, stream_id: int, events: Sequence[Event], place: Place) -> None:
    calls = [event for event in events if may_edit(event)]
    if not calls:
        return
    rows = await workers.run(sum(len(call.text) for call in calls), edit_rows, calls, place)
    if rows:
        await tx.run(_INSERT, stream=stream_id, **as_columns(rows))
