"""The page of tokens and their cost, and its rows as a file."""

from datetime import UTC, date, datetime, tzinfo

import msgspec
from litestar import Response, get

from kapacitor.contract.usage import GROUPINGS, TOKEN_KINDS, cost_text, usage_csv
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import from_query
from kapacitor_server.insights.usage import DetailedUsage, Share, Usage, UsageArguments, get_detailed_usage, get_usage
from kapacitor_server.transcripts import READERS
from kapacitor_server.web.browser import time_zone
from kapacitor_server.web.pages import HEADERS, page, redirect
from kapacitor_server.web.usage_charts import Chart, Point, stacked_bars


def _arguments(request: HttpRequest) -> UsageArguments:
    return from_query(UsageArguments, request, time_zone=time_zone(request).key)


@get("/insights")
async def insights(ctx: Ctx, request: HttpRequest) -> Response[str]:
    return redirect(request, "/insights/usage")


@get("/insights/usage")
async def usage_page(ctx: Ctx, request: HttpRequest) -> Response[str]:
    wanted = _arguments(request)
    detailed = await get_detailed_usage(ctx, wanted)
    usage = detailed.usage
    zone = time_zone(request)
    since, until = (moment and moment.astimezone(zone).date() for moment in (usage.since, usage.until))
    cost_chart, token_chart = _charts(detailed, since, until, zone)
    return page(
        request,
        "usage",
        wanted=wanted,
        usage=usage,
        since=since,
        until=until,
        cost_chart=cost_chart,
        token_chart=token_chart,
        groupings=GROUPINGS,
        token_kinds=TOKEN_KINDS,
        cost_text=cost_text,
        tokens_text=_tokens_text,
    )


@get("/insights/usage.csv")
async def usage_file(ctx: Ctx, request: HttpRequest) -> Response[str]:
    usage = await get_usage(ctx, _arguments(request))
    download = {"Content-Disposition": f'attachment; filename="usage-by-{usage.by}.csv"'}
    return Response(usage_csv(msgspec.to_builtins(usage)), media_type="text/csv", headers=HEADERS | download)


def _charts(
    detailed: DetailedUsage, since: date | None, until: date | None, zone: tzinfo
) -> tuple[Chart | None, Chart | None]:
    """Of cost and of tokens. They span the chosen period up to today, or where that is open, the days with usage."""
    shares = detailed.shares
    if not shares:
        return None, None
    days = [share.day for share in shares]
    today = datetime.now(UTC).astimezone(zone).date()
    first = since or min(days)
    last = max(*days, min(until or today, today)) if since or until else max(days)
    costs = [Point(share.day, _series(detailed.usage, share), share.amount.cost or 0) for share in shares]
    tokens = [
        Point(share.day, name, getattr(share.amount, kind)) for share in shares for kind, name in TOKEN_KINDS.items()
    ]
    return stacked_bars(costs, first, last, _dollars_text), stacked_bars(tokens, first, last, _tokens_text)


def _series(usage: Usage, share: Share) -> str:
    if usage.by == "day":
        return share.model
    if usage.by == "agent" and share.key in READERS:
        return READERS[share.key].title
    return share.key


def _dollars_text(dollars: float) -> str:
    return cost_text(dollars).removesuffix(".00")


def _tokens_text(tokens: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if tokens >= size:
            return f"{tokens / size:.1f}".removesuffix(".0") + suffix
    return f"{tokens:g}"


ROUTES = [insights, usage_page, usage_file]
