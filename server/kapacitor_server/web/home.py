"""The home page: recent sessions, or search results."""

from typing import Any

from litestar import Response, get

from kapacitor_server.arguments import WholeNumber
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import from_query
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.meaning.availability import meaning_stage, why_no_meaning
from kapacitor_server.search.searches import search_sessions
from kapacitor_server.sessions.filters import SessionFilters
from kapacitor_server.sessions.listing import PAGE_SIZE, facets, list_sessions
from kapacitor_server.web.pages import page, wants_fragment


class ListArguments(SessionFilters):
    offset: WholeNumber = 0


@get("/")
async def home(ctx: Ctx, request: HttpRequest) -> Response[str]:
    given = {name: request.query_params.getall(name) for name in request.query_params if name != "offset"}
    given = {name: values for name, values in given.items() if any(values)}
    values: dict[str, Any]
    if request.query_params.get("q", "").strip():
        search = from_query(SearchArguments, request, repo=request.query_params.get("repo") or "all")
        values = {
            "found": await search_sessions(ctx, search, with_advice=False),
            "offset": search.offset,
            "page_size": search.limit,
        }
    else:
        wanted = from_query(ListArguments, request)
        values = {
            "listing": await list_sessions(ctx, wanted, wanted.offset),
            "offset": wanted.offset,
            "page_size": PAGE_SIZE,
        }
    if wants_fragment(request):
        return page(request, "_results", given=given, **values)
    stage = meaning_stage(ctx.services)
    values["semantic"] = stage == "ready"
    # An operator who has turned it off needs no reminder on every visit.
    values["why_no_meaning"] = "" if stage == "off" else why_no_meaning(ctx.services)
    return page(request, "home", given=given, facets=await facets(ctx), **values)


ROUTES = [home]
