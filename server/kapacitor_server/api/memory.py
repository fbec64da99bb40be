"""Routes for memories and briefs."""

from litestar import get, patch, post
from litestar.params import FromPath

from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import described, from_body, from_query
from kapacitor_server.memory import briefs, recalling, writing
from kapacitor_server.memory.recalling import RecallArguments, Recalled
from kapacitor_server.memory.writing import Stored


@get("/memories", operation_class=described(RecallArguments))
async def recall(ctx: Ctx, request: HttpRequest) -> Recalled:
    return await recalling.recall(ctx, from_query(RecallArguments, request))


@get("/memories/stats", operation_class=described(recalling.ScopeArguments))
async def stats(ctx: Ctx, request: HttpRequest) -> recalling.Stats:
    return await recalling.stats(ctx, from_query(recalling.ScopeArguments, request))


@post("/memories", operation_class=described(body=writing.ImportArguments))
async def memorize(ctx: Ctx, request: HttpRequest) -> Stored:
    return await writing.memorize(ctx, await from_body(writing.ImportArguments, request))


@post("/memories/handoffs", operation_class=described(body=writing.HandoffArguments))
async def hand_off(ctx: Ctx, request: HttpRequest) -> Stored:
    return await writing.hand_off(ctx, await from_body(writing.HandoffArguments, request))


@post("/memories/{id:str}/corrections", operation_class=described(body=writing.CorrectArguments))
async def correct(ctx: Ctx, request: HttpRequest, id: FromPath[str]) -> Stored:
    return await writing.correct(ctx, await from_body(writing.CorrectArguments, request, id=id))


@patch("/memories/{id:str}", operation_class=described(body=writing.GovernArguments))
async def govern(ctx: Ctx, request: HttpRequest, id: FromPath[str]) -> Stored:
    return await writing.govern(ctx, await from_body(writing.GovernArguments, request, id=id))


@post("/brief", status_code=200, operation_class=described(body=briefs.BriefArguments))
async def brief(ctx: Ctx, request: HttpRequest) -> briefs.Brief:
    return await briefs.brief(ctx, await from_body(briefs.BriefArguments, request))


ROUTES = [recall, stats, memorize, hand_off, correct, govern, brief]
