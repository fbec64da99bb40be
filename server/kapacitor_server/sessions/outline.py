"""Reads the parts of a stored session that its title and summary are made from."""

import msgspec
from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.deeds import deeds_of
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.prose import MESSAGE_CHARS
from kapacitor_server.sessions.shortlist import Shortlist, Speech, extended
from kapacitor_server.sessions.texts import SessionTexts
from kapacitor_server.sessions.wording import SUMMARY_VERSION, Outline
from kapacitor_server.workers import Workers

_EVENTS_PER_STEP = 2000

_EVENTS = "events WHERE tenant_id = :tenant AND stream_id = :stream"
_PROGRESS = """
    SELECT CASE WHEN summary_version = :version THEN shortlist END AS shortlist,
           CASE WHEN summary_version = :version AND :has_only_grown THEN tally END AS tally,
           coalesce((SELECT event_count FROM streams WHERE tenant_id = :tenant AND id = :stream), 0) AS event_count
    FROM session_texts WHERE tenant_id = :tenant AND session_id = :session"""
_SPEECH_BETWEEN = f"""
    SELECT index AS event, kind, left(text, :chars) AS text FROM {_EVENTS} AND index >= :start AND index < :end
    AND (kind IN ('user', 'assistant') OR (kind = 'tool_result' AND subagent IS NOT NULL)) ORDER BY index"""
_SPEECH_AT = f"SELECT index AS event, kind, left(text, :chars) AS text FROM {_EVENTS} AND index = ANY(:events)"


class _Progress(Struct, frozen=True):
    shortlist: bytes | None
    tally: bytes | None
    event_count: int


async def outline_of(tx: Tx, workers: Workers, session: Session, texts: SessionTexts, has_only_grown: bool) -> Outline:
    """A fork is described by what it added. While it has added nothing, it is described by what it copied."""
    progress = await tx.only(
        _Progress,
        _PROGRESS,
        session=session.id,
        stream=session.main_stream_id,
        version=SUMMARY_VERSION,
        has_only_grown=has_only_grown,
    )
    if session.copied_events:
        added = await _shortlist_from(tx, workers, session, progress, session.copied_events)
        if added.current_turn:
            return await _outline(tx, session, added, progress.tally, opening_plan=None)
    whole = await _shortlist_from(tx, workers, session, progress, 0)
    return await _outline(tx, session, whole, progress.tally, texts.plan if texts.opens_with_plan else None)


async def _shortlist_from(tx: Tx, workers: Workers, session: Session, progress: _Progress, start: int) -> Shortlist:
    """Goes on from the stored one, unless the transcript was rewritten or its copied part has changed."""
    stream_id = session.main_stream_id
    shortlist = msgspec.msgpack.decode(progress.shortlist, type=Shortlist) if progress.shortlist else None
    if shortlist is None or (shortlist.stream_id, shortlist.start) != (stream_id, start):
        shortlist = Shortlist(stream_id, start, read_until=start)
    while shortlist.read_until < progress.event_count:
        end = min(shortlist.read_until + _EVENTS_PER_STEP, progress.event_count)
        speech = await tx.all(
            Speech, _SPEECH_BETWEEN, stream=stream_id, start=shortlist.read_until, end=end, chars=MESSAGE_CHARS
        )
        if speech:
            shortlist = await workers.run(sum(len(said.text) for said in speech), extended, shortlist, speech)
        shortlist.read_until = end
    return shortlist


async def _outline(
    tx: Tx, session: Session, shortlist: Shortlist, tally: bytes | None, opening_plan: str | None
) -> Outline:
    said = await tx.all(Speech, _SPEECH_AT, stream=session.main_stream_id, events=shortlist.events, chars=MESSAGE_CHARS)
    deeds, tally = await deeds_of(tx, session, shortlist.start, tally)
    return Outline(shortlist, {speech.event: speech.text for speech in said}, opening_plan, deeds, tally)
