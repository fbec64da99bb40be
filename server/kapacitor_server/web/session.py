"""A session's page, its further events, its live stream and its export."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Any

import msgspec
from litestar import Response, get, post
from litestar.params import FromPath
from litestar.response import ServerSentEvent, ServerSentEventMessage, Stream
from markupsafe import Markup
from pydantic import Field

from kapacitor_server.arguments import Arguments, Name, WholeNumber
from kapacitor_server.context import Context
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import from_query
from kapacitor_server.ingest.describing import NewTitle, rename_session
from kapacitor_server.problems import NotFound, Problem, Unauthenticated
from kapacitor_server.sessions.details import session_details, session_progress
from kapacitor_server.sessions.export import as_markdown
from kapacitor_server.sessions.lookup import Address
from kapacitor_server.sessions.transcript import (
    LONG_TEXT_CHARS,
    TranscriptArguments,
    get_session_transcript,
    whole_text,
)
from kapacitor_server.web.browser import browser_context, from_form
from kapacitor_server.web.marking import hit_position
from kapacitor_server.web.markup import markdown
from kapacitor_server.web.pages import HEADERS, page, redirect, wants_fragment
from kapacitor_server.web.share import share_panel

PAGE_EVENTS = 80
_TOOL_CHARS = 5000
_LEAD_IN_EVENTS = 10
_CHARS_AROUND_HIT = 1000
_LOOK_AGAIN_SECONDS = 5


class Position(Arguments):
    agent_id: Name = ""
    event: WholeNumber | None = None
    mark: Annotated[list[Name], Field(max_length=20)] = []
    """The words that a search found in `event`."""
    from_char: WholeNumber | None = None
    """Show `event` from here on, if it is too long to show whole."""
    offset: WholeNumber = 0
    until: WholeNumber | None = None
    """Read the events before this one."""
    nested: bool = False


async def _events(ctx: Context, request: HttpRequest, session_id: str) -> dict[str, Any]:
    at = from_query(Position, request)
    window: dict[str, int] = {"offset": at.offset, "limit": PAGE_EVENTS}
    if at.event is not None:
        if at.from_char is None:
            at.from_char = await _start_that_shows_hit(ctx, session_id, at.agent_id, at.event, at.mark)
        window = {
            "around_event": at.event,
            "before": _LEAD_IN_EVENTS,
            "after": PAGE_EVENTS,
            "offset_chars": at.from_char,
        }
    elif at.until:
        window = {"offset": max(at.until - PAGE_EVENTS, 0), "limit": min(at.until, PAGE_EVENTS)}
    arguments = TranscriptArguments.parse(
        {"session_id": session_id, "agent_id": at.agent_id, "include_thinking": True, **window}
    )
    transcript = await get_session_transcript(ctx, arguments, _TOOL_CHARS)
    linked_id = Address.parse(session_id).in_full(transcript.session_id)
    return {"transcript": msgspec.structs.replace(transcript, session_id=linked_id), "at": at}


async def _start_that_shows_hit(ctx: Context, session_id: str, agent_id: str, event: int, words: list[str]) -> int:
    """A very long event is cut. It is shown from its start, unless that would leave the hit out."""
    text = await whole_text(ctx, session_id, agent_id, event) if words else ""
    if len(text) <= LONG_TEXT_CHARS:
        return 0
    position = await asyncio.to_thread(hit_position, text, words)
    if position is None or position + _CHARS_AROUND_HIT <= LONG_TEXT_CHARS:
        return 0
    start = position - _CHARS_AROUND_HIT
    line_break = text.find("\n", start, position)
    return start if line_break < 0 else line_break + 1


def _inline(text: str) -> Markup:
    """One line of Markdown without its paragraph, so that a link can follow on the same line."""
    return markdown(text).strip().removeprefix("<p>").removesuffix("</p>")


@get("/sessions/{session_id:str}")
async def session_page(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> Response[str]:
    """The script asks again as the session grows, and then gets only the parts around the events."""
    # This is read first, so that whatever arrives while the page is made counts as news.
    progress = msgspec.json.encode(await session_progress(ctx, session_id)).decode()
    session = await session_details(ctx, session_id)
    values = await _events(ctx, request, session.session_id)
    values.update(session=session, inline=_inline)
    if wants_fragment(request):
        return await asyncio.to_thread(page, request, "_session_news", **values)
    values |= await share_panel(ctx, session.session_id) if session.can_manage else {}
    return await asyncio.to_thread(page, request, "session", progress=progress, **values)


@get("/sessions/{session_id:str}/events")
async def more_events(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> Response[str]:
    return await asyncio.to_thread(page, request, "_events", is_part=True, **await _events(ctx, request, session_id))


@get("/sessions/{session_id:str}/live")
async def live(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> ServerSentEvent:
    public_id = (await session_progress(ctx, session_id)).session_id
    full_id = Address.parse(session_id).in_full(public_id)

    async def messages() -> AsyncIterator[ServerSentEventMessage]:
        """Only counts: the page fetches the events themselves, past the usual checks."""
        last, updates = None, ctx.services.live
        with updates.watching(ctx.caller.tenant_id, public_id) as woken:
            while not updates.closed:
                woken.clear()
                try:
                    progress = await session_progress(await browser_context(request), full_id)
                except (NotFound, Unauthenticated):
                    yield ServerSentEventMessage(event="revoked", data="{}")
                    return
                except Problem:
                    return  # the browser connects again
                if progress == last:
                    yield ServerSentEventMessage(comment="still here", data=None)
                else:
                    yield ServerSentEventMessage(event="progress", data=msgspec.json.encode(last := progress).decode())
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), _LOOK_AGAIN_SECONDS)

    return ServerSentEvent(messages(), headers=HEADERS)


@get("/sessions/{session_id:str}/export.md")
async def export(ctx: Ctx, session_id: FromPath[str]) -> Stream:
    session = await session_details(ctx, session_id)
    download = {"Content-Disposition": f'attachment; filename="{session.session_id}.md"'}
    return Stream(as_markdown(ctx, session), media_type="text/markdown", headers=HEADERS | download)


@post("/sessions/{session_id:str}/rename")
async def rename(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> Response[str]:
    await rename_session(ctx, session_id, (await from_form(NewTitle, request)).title)
    return redirect(request, f"/sessions/{(await session_progress(ctx, session_id)).session_id}")


ROUTES = [session_page, more_events, live, export, rename]
