"""Reads what a session's tool calls did, for its summary: from its stored tally, and from the calls since."""

from itertools import chain
from typing import NamedTuple

import msgspec

from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.tally import Counted, Deed, Tally
from kapacitor_server.sessions.wording import Commit, Deeds, FailedCall

_EVENTS_BETWEEN_TALLIES = 256
_EVENTS_THAT_MAY_AWAIT_RESULTS = 32
"""The main stream's last events stay out of a stored tally, because a call's result may still undo its edit."""

_LENGTHS = "SELECT id, event_count FROM streams WHERE tenant_id = :tenant AND session_id = :session AND live"
# OFFSET and LIMIT keep each lookup on its index, whatever the planner believes about a table that has just been filled.
_DEEDS_IN_RANGES = """
    SELECT a.* FROM unnest(:streams::bigint[], :starts::int[], :ends::int[]) AS wanted(stream_id, first_index, end_index),
    LATERAL (SELECT stream_id, event_index, kind, subject, detail, at FROM activities
             WHERE tenant_id = :tenant AND stream_id = wanted.stream_id
               AND event_index >= wanted.first_index AND event_index < wanted.end_index
               AND kind IN ('edit', 'commit', 'pull_request', 'failure') OFFSET 0) a"""
_LATE_RESULTS = """
    SELECT e.index FROM unnest(:streams::bigint[], :lengths::int[], :counted::int[]) AS was(stream_id, length, counted),
    LATERAL (SELECT index FROM events WHERE tenant_id = :tenant AND stream_id = was.stream_id
               AND index >= was.length AND call_index < was.counted LIMIT 1) e"""

Lengths = dict[int, int]
"""The number of events in each live stream."""


class Tallied(NamedTuple):
    deeds: Deeds
    tally: bytes | None
    """What to store. It is the one that was given, unless that is out of date or far behind."""


async def deeds_of(tx: Tx, session: Session, start: int, stored: bytes | None) -> Tallied:
    """Counts from the main stream's event `start` on."""
    lengths: Lengths = {row["id"]: row["event_count"] for row in await tx.rows(_LENGTHS, session=session.id)}
    tally = msgspec.msgpack.decode(stored, type=Tally) if stored else Tally(start)
    if tally.start != start or not await _still_holds(tx, tally, lengths):
        return await deeds_of(tx, session, start, None)

    firsts = {stream_id: start if stream_id == session.main_stream_id else 0 for stream_id in lengths}
    firsts |= {stream_id: counted.calls_before for stream_id, counted in tally.streams.items()}
    # A pull request may be noted in a stream that has no events, at index 0.
    recent = await _deeds_in(tx, [(stream_id, firsts[stream_id], lengths[stream_id] + 1) for stream_id in lengths])

    settled = {stream_id: max(firsts[stream_id], _settled_events(session, stream_id, lengths)) for stream_id in lengths}
    tally.add([deed for deed in recent if deed.event_index < settled[deed.stream_id]])
    if sum(settled.values()) - sum(firsts.values()) >= _EVENTS_BETWEEN_TALLIES:
        tally.streams = {stream_id: Counted(settled[stream_id], length) for stream_id, length in lengths.items()}
        stored = msgspec.msgpack.encode(tally)
    tally.add([deed for deed in recent if deed.event_index >= settled[deed.stream_id]])

    deeds = await _worded(tx, tally, recent)
    return Tallied(deeds, stored) if deeds else await deeds_of(tx, session, start, None)


def _settled_events(session: Session, stream_id: int, lengths: Lengths) -> int:
    """Any stream's last event is left out, because a pull request is noted there afterwards."""
    return lengths[stream_id] - (_EVENTS_THAT_MAY_AWAIT_RESULTS if stream_id == session.main_stream_id else 1)


async def _still_holds(tx: Tx, tally: Tally, lengths: Lengths) -> bool:
    """False once a stream has been replaced, or a call that it counted has had its result."""
    if not tally.streams.keys() <= lengths.keys():
        return False
    grown = {stream_id: was for stream_id, was in tally.streams.items() if lengths[stream_id] > was.event_count}
    return not grown or not await tx.column(
        _LATE_RESULTS,
        streams=list(grown),
        lengths=[was.event_count for was in grown.values()],
        counted=[was.calls_before for was in grown.values()],
    )


async def _deeds_in(tx: Tx, ranges: list[tuple[int, int, int]]) -> list[Deed]:
    """Each range is a stream, its first event and its end. A call's deeds come together."""
    if not ranges:
        return []
    streams, starts, ends = zip(*ranges, strict=True)
    deeds = await tx.all(Deed, _DEEDS_IN_RANGES, streams=streams, starts=starts, ends=ends)
    return sorted(deeds, key=lambda deed: deed.call)


async def _worded(tx: Tx, tally: Tally, recent: list[Deed]) -> Deeds | None:
    """None if a deed's text is not what was counted, as when an earlier release has redacted it."""
    shown = tally.shown()
    mentions = list(chain.from_iterable(shown))
    known = {deed.digest: deed for deed in recent}
    earlier_calls = {(each.stream_id, each.event_index) for each in mentions if each.digest not in known}
    earlier = await _deeds_in(tx, [(stream_id, index, index + 1) for stream_id, index in earlier_calls])
    known |= {deed.digest: deed for deed in earlier}
    if any(mention.digest not in known for mention in mentions):
        return None
    files, commits, pull_requests, failures = ([known[mention.digest] for mention in some] for some in shown)
    return Deeds(
        files=[deed.subject for deed in files],
        file_count=len(tally.files),
        commits=[Commit(deed.subject, deed.detail) for deed in commits],
        pull_requests=[deed.detail for deed in pull_requests],
        pull_request_count=len(tally.pull_requests),
        failures=[FailedCall(deed.subject, deed.detail) for deed in failures],
        failure_count=tally.failure_count,
    )
