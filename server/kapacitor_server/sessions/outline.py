"""Reads the parts of a stored session that its title and summary are made from."""

import msgspec
from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.activities import WITH_STREAMS
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.prose import MESSAGE_CHARS
from kapacitor_server.sessions.shortlist import Shortlist, Speech, extended
from kapacitor_server.sessions.texts import SessionTexts
from kapacitor_server.sessions.wording import SUMMARY_VERSION, Commit, FailedCall, Outline
from kapacitor_server.transcripts.outcomes import NEVER_RAN
from kapacitor_server.workers import Workers

_EVENTS_PER_STEP = 2000

_EVENTS = "events WHERE tenant_id = :tenant AND stream_id = :stream"
_PROGRESS = """
    SELECT CASE WHEN summary_version = :version THEN shortlist END AS shortlist,
           coalesce((SELECT event_count FROM streams WHERE tenant_id = :tenant AND id = :stream), 0) AS event_count
    FROM session_texts WHERE tenant_id = :tenant AND session_id = :session"""
_SPEECH_BETWEEN = f"""
    SELECT index AS event, kind, left(text, :chars) AS text FROM {_EVENTS} AND index >= :start AND index < :end
    AND (kind IN ('user', 'assistant') OR (kind = 'tool_result' AND subagent IS NOT NULL)) ORDER BY index"""
_SPEECH_AT = f"SELECT index AS event, kind, left(text, :chars) AS text FROM {_EVENTS} AND index = ANY(:events)"

# A long session has thousands of edits, so the database counts them.
_OWN_ACTIVITIES = f"""
    {WITH_STREAMS} WHERE st.tenant_id = :tenant AND st.session_id = :session AND st.live
    AND (st.agent_id <> '' OR a.event_index >= :start)"""
_IN_ORDER = "ORDER BY a.at, a.stream_id, a.event_index"
_EDITED_FILES = f"""
    SELECT path FROM (
        SELECT a.subject AS path, row_number() OVER ({_IN_ORDER}) AS position FROM {_OWN_ACTIVITIES} AND a.kind = 'edit'
        AND (a.stream_id, a.event_index) NOT IN (
            SELECT a.stream_id, a.event_index FROM {_OWN_ACTIVITIES} AND a.kind = 'failure')) edits
    GROUP BY path ORDER BY count(*) DESC, min(position)"""
_RESULTS = f"""
    SELECT a.kind, a.subject, a.detail FROM {_OWN_ACTIVITIES} AND a.kind IN ('commit', 'pull_request', 'failure') {_IN_ORDER}"""


class _Progress(Struct, frozen=True):
    shortlist: bytes | None
    event_count: int


async def outline_of(tx: Tx, workers: Workers, session: Session, texts: SessionTexts) -> Outline:
    """A fork is described by what it added. While it has added nothing, it is described by what it copied."""
    progress = await tx.only(
        _Progress, _PROGRESS, session=session.id, stream=session.main_stream_id, version=SUMMARY_VERSION
    )
    if session.copied_events:
        added = await _shortlist_from(tx, workers, session, progress, session.copied_events)
        if added.current_turn:
            return await _outline(tx, session, added, opening_plan=None)
    whole = await _shortlist_from(tx, workers, session, progress, 0)
    return await _outline(tx, session, whole, texts.plan if texts.opens_with_plan else None)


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


async def _outline(tx: Tx, session: Session, shortlist: Shortlist, opening_plan: str | None) -> Outline:
    said = await tx.all(Speech, _SPEECH_AT, stream=session.main_stream_id, events=shortlist.events, chars=MESSAGE_CHARS)
    files = await tx.column(_EDITED_FILES, session=session.id, start=shortlist.start)
    results = await tx.rows(_RESULTS, session=session.id, start=shortlist.start)
    commits = [Commit(sha, message) for kind, sha, message in results if kind == "commit"]
    pull_requests = [address for kind, _, address in results if kind == "pull_request"]
    failures = [FailedCall(command, reason) for kind, command, reason in results if kind == "failure"]
    return Outline(
        shortlist=shortlist,
        said={speech.event: speech.text for speech in said},
        opening_plan=opening_plan,
        files=files,
        commits=list(dict.fromkeys(commits)),
        pull_requests=list(dict.fromkeys(pull_requests)),
        failures=[failure for failure in failures if not failure.reason.startswith(NEVER_RAN)],
    )
