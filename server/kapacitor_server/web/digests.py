"""The digest's page, and that of the recurring failures."""

from datetime import UTC, date, datetime, time, tzinfo
from typing import Any, TypeVar

from litestar import Response, get

from kapacitor_server.context import Context
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import from_query
from kapacitor_server.insights import digest_wording
from kapacitor_server.insights.digests import DigestArguments, work_digest
from kapacitor_server.insights.failures import RecurringArguments, recurring_errors
from kapacitor_server.insights.periods import PeriodArguments
from kapacitor_server.problems import Invalid
from kapacitor_server.sessions.listing import facets
from kapacitor_server.web.browser import time_zone
from kapacitor_server.web.digest_charts import Timeline
from kapacitor_server.web.pages import page

A = TypeVar("A", bound=PeriodArguments)


@get("/insights/digest")
async def digest_page(ctx: Ctx, request: HttpRequest) -> Response[str]:
    zone = time_zone(request)
    try:
        digest = await work_digest(ctx, _wanted(DigestArguments, request, zone), zone)
    except Invalid as problem:
        return await _form_with(problem, ctx, request)
    first, last = (moment.astimezone(zone).date() for moment in (digest.since, digest.until))
    timeline = Timeline(first, max([last, *digest.days]))
    return page(
        request,
        "digest",
        digest=digest,
        parts=digest_wording.parts_of(digest),
        wording=digest_wording,
        dates=digest_wording.dates_of(digest, zone),
        as_markdown=digest_wording.as_markdown(digest, zone),
        timeline=timeline,
        sessions=timeline.bars({day: counts.sessions for day, counts in digest.days.items()}),
        commits=timeline.bars({day: counts.commits for day, counts in digest.days.items()}),
        **await _filters(ctx, request, zone, digest.since, digest.until),
    )


@get("/insights/errors")
async def failures_page(ctx: Ctx, request: HttpRequest) -> Response[str]:
    zone = time_zone(request)
    try:
        found = await recurring_errors(ctx, _wanted(RecurringArguments, request, zone), zone)
    except Invalid as problem:
        return await _form_with(problem, ctx, request)
    days = [day for group in found.groups for day in group.days]
    days += [moment.astimezone(zone).date() for moment in (found.since, found.until) if moment]
    timeline = Timeline(min(days), max(days)) if days else None
    filters = await _filters(ctx, request, zone, found.since, found.until)
    return page(request, "failures", found=found, timeline=timeline, **filters)


def _wanted(model: type[A], request: HttpRequest, zone: tzinfo) -> A:
    """The form's dates are days in the browser's zone."""
    given = {"repo": request.query_params.get("repo") or "all"}
    for name, time_of_day in (("since", time.min), ("until", time.max)):
        try:
            day = date.fromisoformat(request.query_params.get(name, ""))
        except ValueError:
            continue  # It is an age or a full time, or else the model says what is wrong with it.
        given[name] = datetime.combine(day, time_of_day, zone).isoformat()
    return from_query(model, request, **given)


async def _filters(
    ctx: Context, request: HttpRequest, zone: tzinfo, since: datetime | None, until: datetime | None
) -> dict[str, Any]:
    """What the form shows. Its dates are those that were applied, even where the address gave an age."""
    given = {name: request.query_params.get(name, "") for name in ("repo", "author", "since", "until")}
    first_day, last_day = (moment.astimezone(zone).date() if moment else "" for moment in (since, until))
    return {"given": given, "facets": await facets(ctx), "first_day": first_day, "last_day": last_day}


async def _form_with(problem: Invalid, ctx: Context, request: HttpRequest) -> Response[str]:
    filters = await _filters(ctx, request, UTC, None, None)
    filters |= {"first_day": filters["given"]["since"], "last_day": filters["given"]["until"]}
    return page(request, "bad_period", problem.status, message=problem.message, **filters)


ROUTES = [digest_page, failures_page]
