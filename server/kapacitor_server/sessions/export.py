"""A whole session, uncut."""

import asyncio
from collections.abc import AsyncIterator

from kapacitor.contract.markdown import contained, fenced, literal_line
from kapacitor_server.context import Context
from kapacitor_server.sessions.details import Details
from kapacitor_server.sessions.events import events_between
from kapacitor_server.sessions.lookup import readable_session
from kapacitor_server.sessions.streams import Stream, live_streams
from kapacitor_server.transcripts.model import Event

_EVENTS_PER_READ = 100


async def as_markdown(ctx: Context, session: Details) -> AsyncIterator[str]:
    """People's text is parsed on its way out. That takes a while, so it is done off the event loop."""
    yield await asyncio.to_thread(_opening, session)
    async for stream, events in _batches(ctx, session.session_id):
        yield await asyncio.to_thread(_events_as_markdown, stream, events)


async def _batches(ctx: Context, session_id: str) -> AsyncIterator[tuple[Stream, list[Event]]]:
    """Access is checked at each read, and no connection is held between reads."""
    async with ctx.read() as tx:
        streams = await live_streams(tx, await readable_session(tx, session_id))
    for stream in streams:
        for start in range(0, stream.event_count, _EVENTS_PER_READ):
            async with ctx.read() as tx:
                await readable_session(tx, session_id)
                events = await events_between(tx, stream.id, start, start + _EVENTS_PER_READ)
            yield stream, events


def _opening(session: Details) -> str:
    facts = [session.owner, session.repo, session.branch, session.provider, f"{session.started_at:%Y-%m-%d %H:%M} UTC"]
    summary = session.summary
    blocks = [f"# {literal_line(session.title)}", literal_line(" · ".join(filter(None, facts)))]
    blocks += ["## Summary", contained(summary.summary_text)]
    if summary.topics:
        blocks += ["## Topics", "\n".join(f"- {literal_line(topic)}" for topic in summary.topics)]
    if summary.plan:
        blocks += ["## Plan", contained(summary.plan)]
    return _joined(blocks)


def _events_as_markdown(stream: Stream, events: list[Event]) -> str:
    blocks = []
    for event in events:
        if event.index == 0:
            blocks.append(f"## Subagent {literal_line(stream.agent_id)}" if stream.agent_id else "## Transcript")
        blocks.append(f"### {event.index}. {_heading(event)}")
        blocks.append(fenced(event.text) if event.kind.startswith("tool") else contained(event.text))
    return _joined(blocks)


def _heading(event: Event) -> str:
    words = [event.kind.replace("_", " ")]
    if event.tool:
        words.append(literal_line(event.tool))
    if event.failed:
        words.append("(failed)")
    return " ".join(words)


def _joined(blocks: list[str]) -> str:
    return "".join(f"{block}\n\n" for block in blocks)
