"""A whole session, uncut."""

import re
from collections.abc import AsyncIterator

from kapacitor_server.context import Context
from kapacitor_server.sessions.details import Details
from kapacitor_server.sessions.events import events_between
from kapacitor_server.sessions.lookup import readable_session
from kapacitor_server.sessions.streams import Stream, live_streams
from kapacitor_server.transcripts.model import Event

_EVENTS_PER_READ = 100


async def every_event(ctx: Context, session_id: str) -> AsyncIterator[tuple[Stream, Event]]:
    """Access is checked at each read, and no connection is held between reads."""
    async with ctx.read() as tx:
        streams = await live_streams(tx, await readable_session(tx, session_id))
    for stream in streams:
        for start in range(0, stream.event_count, _EVENTS_PER_READ):
            async with ctx.read() as tx:
                await readable_session(tx, session_id)
                events = await events_between(tx, stream.id, start, start + _EVENTS_PER_READ)
            for event in events:
                yield stream, event


def _fenced(text: str) -> str:
    """The fence is longer than any run of backticks in the text, so that the text cannot close it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


async def as_markdown(ctx: Context, session: Details) -> AsyncIterator[str]:
    facts = [session.owner, session.repo, session.branch, session.provider, f"{session.started_at:%Y-%m-%d %H:%M} UTC"]
    yield f"# {session.title}\n\n{' · '.join(filter(None, facts))}\n\n## Summary\n\n{session.summary.summary_text}\n\n"
    if session.summary.topics:
        yield "## Topics\n\n" + "".join(f"- {topic}\n" for topic in session.summary.topics) + "\n"
    if session.summary.plan:
        yield f"## Plan\n\n{session.summary.plan}\n\n"
    async for stream, event in every_event(ctx, session.session_id):
        if event.index == 0:
            yield f"## Subagent {stream.agent_id}\n\n" if stream.agent_id else "## Transcript\n\n"
        text = _fenced(event.text) if event.kind.startswith("tool") else event.text
        yield f"### {event.index}. {_heading(event)}\n\n{text}\n\n"


def _heading(event: Event) -> str:
    words = [event.kind.replace("_", " ")]
    if event.tool:
        words.append(event.tool)
    if event.failed:
        words.append("(failed)")
    return " ".join(words)
