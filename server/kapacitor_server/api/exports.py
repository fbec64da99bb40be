"""Routes that `kapacitor export` pages through."""

from litestar import get
from litestar.params import FromPath

from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import described, from_query
from kapacitor_server.memory.model import Memory
from kapacitor_server.operations import exporting
from kapacitor_server.operations.exporting import EventsArguments, ExportedSession, PageArguments


@get("/export/sessions", operation_class=described(PageArguments))
async def export_sessions(ctx: Ctx, request: HttpRequest) -> list[ExportedSession]:
    return await exporting.own_sessions(ctx, from_query(PageArguments, request))


@get("/export/sessions/{session_id:str}/events", operation_class=described(EventsArguments))
async def export_events(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> list[dict[str, object]]:
    return await exporting.own_events(ctx, from_query(EventsArguments, request, session_id=session_id))


@get("/export/memories", operation_class=described(PageArguments))
async def export_memories(ctx: Ctx, request: HttpRequest) -> list[Memory]:
    return await exporting.own_memories(ctx, from_query(PageArguments, request))


ROUTES = [export_sessions, export_events, export_memories]
