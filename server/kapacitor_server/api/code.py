"""Routes for code history, work context and reported states."""

from typing import Any

import msgspec
from litestar import Response, get, post, put
from litestar.params import FromPath

from kapacitor_server.code import status
from kapacitor_server.code import work_context as work
from kapacitor_server.code.change_context import ChangeContext, ChangeContextArguments, change_context
from kapacitor_server.code.changes import ChangeArguments
from kapacitor_server.code.history import History, HistoryArguments, code_history
from kapacitor_server.code.line_origins import Origins, line_origins
from kapacitor_server.code.review import Review, review
from kapacitor_server.code.status import StatusArguments
from kapacitor_server.code.work_context import ContextArguments, WorkContext
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import described, from_body, from_query
from kapacitor_server.mcp.budget import fit
from kapacitor_server.sessions.status import Status


@get("/history", operation_class=described(HistoryArguments))
async def history(ctx: Ctx, request: HttpRequest) -> History:
    return await code_history(ctx, from_query(HistoryArguments, request))


@get("/context", operation_class=described(ContextArguments))
async def work_context(ctx: Ctx, request: HttpRequest) -> WorkContext:
    return await work.work_context(ctx, from_query(ContextArguments, request))


@post("/context", status_code=200, operation_class=described(body=ChangeContextArguments))
async def context_of_changes(ctx: Ctx, request: HttpRequest) -> Response[ChangeContext]:
    arguments = await from_body(ChangeContextArguments, request)
    answer: Any = await change_context(ctx, arguments)
    if arguments.budget:
        answer = fit(msgspec.json.decode(msgspec.json.encode(answer)), arguments.budget, {})
    return Response(answer)


@post("/attribution", status_code=200, operation_class=described(body=ChangeArguments))
async def attribution(ctx: Ctx, request: HttpRequest) -> Origins:
    return await line_origins(ctx, await from_body(ChangeArguments, request))


@post("/review", status_code=200, operation_class=described(body=ChangeArguments))
async def review_changes(ctx: Ctx, request: HttpRequest) -> Review:
    return await review(ctx, await from_body(ChangeArguments, request))


@put("/sessions/{session_id:str}/status", operation_class=described(body=StatusArguments))
async def report_status(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> Status:
    return await status.report_status(ctx, await from_body(StatusArguments, request, session_id=session_id))


ROUTES = [history, attribution, review_changes, work_context, context_of_changes, report_status]
