"""The memories page."""

from litestar import Response, get, post

from kapacitor_server.access.memories import may_moderate
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import from_query
from kapacitor_server.identity.groups import list_groups
from kapacitor_server.memory import writing
from kapacitor_server.memory.model import Memory
from kapacitor_server.memory.recalling import RecallArguments, count_archived_by_admins, recall
from kapacitor_server.problems import NotFound
from kapacitor_server.sessions.listing import PAGE_SIZE
from kapacitor_server.web.browser import from_form
from kapacitor_server.web.pages import link, page, redirect

_SEARCH_PARAMETERS = ("q", "query", "kind", "repo", "archived", "offset", "id")
_CONFIRMATIONS = {
    "saved": "Saved.",
    "stored": "Saved.",
    "corrected": "Saved.",
    "unchanged": "Saved.",
    "audience changed": "Saved.",
    "archived": "Archived.",
    "restored": "Restored.",
    "erased": "Erased.",
}
"""By the outcome of the change."""


@get("/memories")
async def memories_page(ctx: Ctx, request: HttpRequest) -> Response[str]:
    wanted = from_query(RecallArguments, request, repo=request.query_params.get("repo") or "all", limit=str(PAGE_SIZE))
    return page(
        request,
        "memories",
        wanted=wanted,
        search=_search_of(request),
        recalled=await recall(ctx, wanted),
        confirmation=_CONFIRMATIONS.get(request.query_params.get("done", "")),
        changed=await _if_visible(ctx, request.query_params.get("changed", "")),
        archived_by_admins=await count_archived_by_admins(ctx),
        groups=await list_groups(ctx),
        may_moderate=may_moderate,
        max_content=writing.MAX_CONTENT,
    )


@post("/memories/save")
async def save(ctx: Ctx, request: HttpRequest) -> Response[str]:
    stored = await writing.save(ctx, await from_form(writing.SaveArguments, request))
    return await _back_to(_search_of(request), ctx, request, stored)


@post("/memories/correct")
async def correct(ctx: Ctx, request: HttpRequest) -> Response[str]:
    """The form of release 0.1.0 posts here."""
    stored = await writing.correct(ctx, await from_form(writing.CorrectArguments, request))
    return await _back_to({"id": stored.id}, ctx, request, stored)


@post("/memories/govern")
async def govern(ctx: Ctx, request: HttpRequest) -> Response[str]:
    stored = await writing.govern(ctx, await from_form(writing.GovernArguments, request))
    return await _back_to(_search_of(request), ctx, request, stored)


def _search_of(request: HttpRequest) -> dict[str, str]:
    """What the page lists. Its forms carry this in their address, to come back to it."""
    return {name: request.query_params[name] for name in _SEARCH_PARAMETERS if name in request.query_params}


async def _back_to(search: dict[str, str], ctx: Ctx, request: HttpRequest, stored: writing.Stored) -> Response[str]:
    if search.get("id"):
        # The page of one memory moves on to the one that changed, or to the list if that one is gone.
        search = {"id": stored.id} if await _if_visible(ctx, stored.id) else {}
    return redirect(request, link("/memories", **search, done=stored.outcome, changed=stored.id))


async def _if_visible(ctx: Ctx, memory_id: str) -> Memory | None:
    wanted = RecallArguments.parse({"id": memory_id})
    try:
        return (await recall(ctx, wanted)).memories[0] if wanted.id else None
    except NotFound:
        return None


ROUTES = [memories_page, save, correct, govern]
