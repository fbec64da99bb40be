"""Recaps of a session or a repo, and a session's failed tool calls."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from kapacitor.contract.markdown import contained
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.chains import chain_of
from kapacitor_server.sessions.lookup import readable_session
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.repos import find_repo
from kapacitor_server.sessions.selection import Selection, latest_active
from kapacitor_server.sessions.status import ReportedStatus, reported_status
from kapacitor_server.sessions.texts import SessionTexts, texts_by_session, texts_of

_LIVE_EVENTS = """streams st JOIN events e ON e.tenant_id = st.tenant_id AND e.stream_id = st.id
                  WHERE st.tenant_id = :tenant AND st.session_id = :session AND st.live"""
_IN_ORDER = "ORDER BY e.at, st.agent_key, e.index"
_SPEECH_AND_EDITS = f"""
    SELECT nullif(st.agent_id, '') AS agent_id, st.agent_type, e.index, e.kind, e.tool, e.files, e.at,
           left(e.text, CASE WHEN e.kind = 'tool_call' THEN 1500 ELSE 30000 END) AS text
    FROM {_LIVE_EVENTS} AND (e.kind IN ('user', 'assistant') OR (st.id, e.index) IN (
        SELECT a.stream_id, a.event_index FROM activities a
        WHERE a.tenant_id = :tenant AND a.stream_id = st.id AND a.kind = 'edit')) {_IN_ORDER}"""
_FAILED_CALLS = f"""
    SELECT nullif(st.agent_id, '') AS agent_id, st.agent_type, e.index, e.kind, e.tool, e.files, e.at, left(e.text, 4000) AS text
    FROM {_LIVE_EVENTS} AND e.failed {_IN_ORDER}"""
_WHOLE_FILE_TOOLS = ("write", "write_file", "create")


class _StreamEvent(Struct, frozen=True):
    agent_id: str | None
    agent_type: str | None
    index: int
    kind: str
    tool: str | None
    files: list[str]
    at: datetime | None
    text: str


class RecapEntry(Struct):
    type: str
    session_id: str
    content: str
    timestamp: datetime
    agent_id: str | None = None
    agent_type: str | None = None
    file_path: str | None = None


class RepoRecap(Struct):
    session_id: str
    slug: str | None
    title: str
    started_at: datetime
    ended_at: datetime
    summary: str


class Failure(Struct):
    session_id: str
    session_slug: str | None
    agent_id: str | None
    event_number: int
    tool_name: str | None
    error: str
    timestamp: datetime


async def _sessions(tx: Tx, session_id: str, chain: bool) -> list[Session]:
    session = await readable_session(tx, session_id)
    return await chain_of(tx, session) if chain else [session]


async def session_recap(ctx: Context, session_id: str, chain: bool = False, full: bool = True) -> list[RecapEntry]:
    entries = []
    async with ctx.read() as tx:
        for session in await _sessions(tx, session_id, chain):
            texts = await texts_of(tx, session.id)
            if texts.plan:
                entries.append(RecapEntry("plan", session.public_id, texts.plan, session.started_at))
            if full:
                for event in await tx.all(_StreamEvent, _SPEECH_AND_EDITS, session=session.id):
                    entries += _entries(session, event)
            summary = _in_full(texts, await reported_status(tx, session))
            entries.append(RecapEntry("whats_done", session.public_id, summary, session.ended_at))
    return entries


def _in_full(texts: SessionTexts, status: ReportedStatus | None) -> str:
    """A recap is read as text, so the topics and the reported state become part of its summary."""
    if not (texts.written_topics or status):
        return texts.summary
    paragraphs = [contained(texts.summary, escape_html=False)]
    if texts.written_topics:
        paragraphs.append("\n".join(["**Topics:**", *[f"- {topic}" for topic in texts.written_topics]]))
    if status:
        paragraphs.append(status.as_markdown())
    return "\n\n".join(paragraphs)


def _entries(session: Session, event: _StreamEvent) -> list[RecapEntry]:
    """An edit has an entry for each of its files."""
    at = event.at or session.started_at
    paths: Sequence[str | None] = event.files or [None]
    return [
        RecapEntry(_entry_type(event), session.public_id, event.text, at, event.agent_id, event.agent_type, path)
        for path in paths
    ]


def _entry_type(event: _StreamEvent) -> str:
    if event.kind == "tool_call":
        return "write" if (event.tool or "").lower() in _WHOLE_FILE_TOOLS else "edit"
    return "user_prompt" if event.kind == "user" else "assistant_text"


async def session_errors(ctx: Context, session_id: str, chain: bool = False) -> list[Failure]:
    failures = []
    async with ctx.read() as tx:
        for session in await _sessions(tx, session_id, chain):
            for event in await tx.all(_StreamEvent, _FAILED_CALLS, session=session.id):
                failure = Failure(
                    session_id=session.public_id,
                    session_slug=session.chain_slug,
                    agent_id=event.agent_id,
                    event_number=event.index,
                    tool_name=event.tool,
                    error=event.text,
                    timestamp=event.at or session.started_at,
                )
                failures.append(failure)
    return failures


async def repo_recaps(ctx: Context, repo: str, limit: int) -> list[RepoRecap]:
    async with ctx.read() as tx:
        selection = (await find_repo(tx, repo, ctx.place)).narrow(Selection()).with_events()
        sessions = await latest_active(tx, selection, limit)
        texts = await texts_by_session(tx, [session.id for session in sessions])
    return [
        RepoRecap(each.public_id, each.chain_slug, each.title, each.started_at, each.ended_at, texts[each.id].summary)
        for each in sessions
    ]
