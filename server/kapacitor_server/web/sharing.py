"""The page for selecting many of one's own sessions, and its preview and outcome."""

from datetime import tzinfo
from typing import Any, Literal

from litestar import Response, get, post
from msgspec import structs

from kapacitor_server.arguments import Arguments, Name, Text, WholeNumber
from kapacitor_server.context import Context
from kapacitor_server.gateway.bodies import form_body
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import from_query
from kapacitor_server.identity.groups import list_groups
from kapacitor_server.identity.members import list_members
from kapacitor_server.problems import Invalid
from kapacitor_server.sessions.filters import range_in_zone
from kapacitor_server.sharing import bulk
from kapacitor_server.sharing.bulk_plan import Action
from kapacitor_server.sharing.own_sessions import MAX_SESSIONS, OwnFilters, list_own_repos, list_own_sessions
from kapacitor_server.sharing.visibility import recipient_named
from kapacitor_server.web.browser import from_form, time_zone
from kapacitor_server.web.pages import page

ORGANISATION = "*"
"""As a form's `recipient`. The others are a username, or `group:` and a group."""

_PAGE_SIZE = 100


class Filters(Arguments):
    repo: Name = ""
    since: Name = ""
    until: Name = ""
    state: Literal["", "private", "shared", "org", "hidden"] = ""

    @property
    def as_given(self) -> dict[str, str]:
        return {"repo": self.repo, "since": self.since, "until": self.until, "state": self.state}

    def in_zone(self, zone: tzinfo) -> dict[str, str | None]:
        return {"repo": self.repo, "state": self.state or None, **range_in_zone(self.since, self.until, zone)}


class Listing(Filters):
    offset: WholeNumber = 0


class Choice(Filters):
    change: Action
    recipient: Name = ""
    include_private: bool = False
    all_matching: bool = False
    left_out: Text = ""
    """The ids of the sessions that were unticked after choosing all, separated by spaces."""
    sessions: Text = ""
    """From a preview: `ID:STAMP` for each session, separated by spaces."""


async def _change(ctx: Context, choice: Choice) -> dict[str, Any]:
    change: dict[str, Any] = {"action": choice.change, "include_private": choice.include_private}
    if choice.change == "share" and not choice.recipient:
        raise Invalid("Choose whom to share them with.", field="recipient")
    if choice.change in ("hide", "unhide") or not choice.recipient:
        return change
    if choice.recipient == ORGANISATION:
        return change | {"org": True}
    kind, name = await recipient_named(ctx, choice.recipient)
    return change | {"groups" if kind == "group" else "users": [name]}


@get("/sharing")
async def select_many(ctx: Ctx, request: HttpRequest) -> Response[str]:
    wanted = from_query(Listing, request)
    filters = OwnFilters.parse(wanted.in_zone(time_zone(request)))
    repos = {repo.slug for repo in await list_own_repos(ctx)}
    if wanted.repo:  # the control shows the filter in force, even where it matches nothing
        repos.add(wanted.repo.lower())
    return page(
        request,
        "sharing",
        filters=wanted.as_given,
        offset=wanted.offset,
        page_size=_PAGE_SIZE,
        listing=await list_own_sessions(ctx, filters, _PAGE_SIZE, wanted.offset),
        repos=sorted(repos),
        members=[member for member in await list_members(ctx) if not member.removed],
        groups=await list_groups(ctx),
    )


@post("/sharing/preview")
async def preview(ctx: Ctx, request: HttpRequest) -> Response[str]:
    choice = await from_form(Choice, request)
    ticked = [value for name, value in await form_body(request) if name == "session_id"]
    if not ticked and not choice.all_matching:
        raise Invalid("Select at least one session.")
    which = choice.in_zone(time_zone(request)) if choice.all_matching else {"session_ids": ticked}
    found = await bulk.preview_change(ctx, bulk.PreviewArguments.parse({**await _change(ctx, choice), **which}))
    left_out = set(choice.left_out.split())
    found = structs.replace(found, changing=[each for each in found.changing if each.session_id not in left_out])
    return page(request, "sharing_preview", choice=choice, preview=found, changing=found.changing[:MAX_SESSIONS])


@post("/sharing/apply")
async def apply(ctx: Ctx, request: HttpRequest) -> Response[str]:
    choice = await from_form(Choice, request)
    pairs = [pair.partition(":") for pair in choice.sessions.split()]
    stamps = {session_id: stamp for session_id, _, stamp in pairs}
    outcome = await bulk.apply_change(ctx, bulk.ApplyArguments.parse(await _change(ctx, choice) | {"sessions": stamps}))
    return page(request, "sharing_outcome", choice=choice, outcome=outcome)


ROUTES = [select_many, preview, apply]
