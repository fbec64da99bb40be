"""Everything about one session but its events, and whether it has grown."""

from datetime import datetime

from msgspec import Struct

from kapacitor_server.access.sessions import is_owner, may_change
from kapacitor_server.context import Context
from kapacitor_server.sessions.chains import ChainedSession, chained_sessions
from kapacitor_server.sessions.copies import Copies, copies_of
from kapacitor_server.sessions.known_commits import KnownCommit, known_commits
from kapacitor_server.sessions.lookup import Address, namesake_of, readable_session
from kapacitor_server.sessions.sections import Section
from kapacitor_server.sessions.streams import live_streams
from kapacitor_server.sessions.summary import Summary, summary_of
from kapacitor_server.sessions.texts import texts_of
from kapacitor_server.sessions.touched_files import TouchedFiles, touched_files


class Namesake(Struct):
    session_id: str
    owner_name: str


class Details(Struct):
    session_id: str
    title: str
    owner: str
    owner_name: str
    provider: str
    repo: str | None
    branch: str | None
    started_at: datetime
    ended_at: datetime
    visibility: str
    summary: Summary
    sections: list[Section]
    """Of the derived summary, even where a written one stands in its place."""
    chain: list[ChainedSession]
    copies: Copies
    namesake: Namesake | None
    """A teammate's session with the same id, whose links lead the caller here."""
    commits: list[KnownCommit]
    files: TouchedFiles
    tokens: dict[str, int]
    can_manage: bool
    can_moderate: bool


async def session_details(ctx: Context, session_id: str) -> Details:
    async with ctx.read() as tx:
        session = await readable_session(tx, session_id)
        streams = await live_streams(tx, session)
        texts = await texts_of(tx, session.id)
        other = await namesake_of(tx, session)
        return Details(
            session_id=Address.parse(session_id).in_full(session.public_id),
            title=session.title,
            owner=session.owner,
            owner_name=session.owner_name,
            provider=session.provider,
            repo=session.repo,
            branch=session.branch,
            started_at=session.started_at,
            ended_at=session.ended_at,
            visibility=session.shown_visibility,
            summary=await summary_of(tx, session, texts),
            sections=texts.sections,
            chain=await chained_sessions(tx, session),
            copies=await copies_of(tx, session),
            namesake=Namesake(f"{other.owner}:{other.public_id}", other.owner_name) if other else None,
            commits=await known_commits(tx, session),
            files=await touched_files(tx, session.id),
            tokens={
                "input": sum(stream.input_tokens for stream in streams),
                "output": sum(stream.output_tokens for stream in streams),
                "cached": sum(stream.cached_tokens for stream in streams),
            },
            can_manage=may_change(session, ctx.caller, "manage"),
            can_moderate=may_change(session, ctx.caller, "hide"),
        )


class Origin(Struct):
    """What it takes to reopen a session in its agent."""

    session_id: str
    agent_session_id: str
    provider: str
    cwd: str | None
    is_yours: bool
    owner: str


async def session_origin(ctx: Context, session_id: str) -> Origin:
    async with ctx.read() as tx:
        session = await readable_session(tx, session_id)
        texts = await texts_of(tx, session.id)
    is_yours = is_owner(session, ctx.caller.member_id)
    agent_session_id = texts.agent_session_id if is_yours else session.public_id
    return Origin(session.public_id, agent_session_id, session.provider, texts.cwd, is_yours, session.owner)


class StreamProgress(Struct):
    id: int
    """Changes when the stream is rewritten."""
    events: int
    tokens: int


class Progress(Struct):
    session_id: str
    events: int
    stream: int | None
    """The id of the main stream."""
    streams: dict[str, StreamProgress]
    """By agent id, which is empty for the main stream."""


async def session_progress(ctx: Context, session_id: str) -> Progress:
    async with ctx.read() as tx:
        session = await readable_session(tx, session_id)
        streams = await live_streams(tx, session)
    by_agent = {
        stream.agent_id: StreamProgress(
            stream.id, stream.event_count, stream.input_tokens + stream.output_tokens + stream.cached_tokens
        )
        for stream in streams
    }
    return Progress(session.public_id, session.event_count, session.main_stream_id, by_agent)
