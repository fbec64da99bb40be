"""The route for tokens and their cost."""

from litestar import get

from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import described, from_query
from kapacitor_server.insights.usage import Usage, UsageArguments, get_usage


@get("/usage", operation_class=described(UsageArguments))
async def usage(ctx: Ctx, request: HttpRequest) -> Usage:
    return await get_usage(ctx, from_query(UsageArguments, request))


ROUTES = [usage]
