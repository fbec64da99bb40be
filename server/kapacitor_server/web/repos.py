"""A repo's page."""

from litestar import Response, get
from litestar.params import FromPath

from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import from_query
from kapacitor_server.sessions.listing import PAGE_SIZE, list_sessions
from kapacitor_server.web.browser import time_zone
from kapacitor_server.web.controls import given_filters
from kapacitor_server.web.home import ListArguments
from kapacitor_server.web.pages import page


@get("/repos/{slug:path}")
async def repo_page(ctx: Ctx, request: HttpRequest, slug: FromPath[str]) -> Response[str]:
    wanted = from_query(ListArguments, request, repo=slug.strip("/"))
    listing = await list_sessions(ctx, wanted.in_zone(time_zone(request)), wanted.offset)
    return page(request, "repo", wanted=wanted, given=given_filters(request), page_size=PAGE_SIZE, listing=listing)


ROUTES = [repo_page]
