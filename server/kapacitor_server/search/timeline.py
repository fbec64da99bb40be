"""When something first and last came up, and how often in each month."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from kapacitor_server.context import Context
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.coverage import Coverage, Outcome, describe_search
from kapacitor_server.search.hits import Hit, event_times, hits_for
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.matches import Match
from kapacitor_server.search.plan import Goal, make_plan

_MAX_DATED_EVENTS = 20_000


class Month(Struct):
    month: str
    events: int
    sessions: int


class Timeline(Struct):
    first: Hit | None
    last: Hit | None
    months: list[Month]
    coverage: Coverage


class _Dated(NamedTuple):
    time: datetime
    match: Match


async def search_timeline(ctx: Context, arguments: SearchArguments, *, with_advice: bool = True) -> Timeline:
    arguments.require_query()
    async with ctx.read() as tx:
        plan = await make_plan(tx, Goal.TIMELINE, arguments, ctx.place)
        keyword = await KeywordEngine.prepare(tx, plan)
        matches = await keyword.rank(_MAX_DATED_EVENTS)
        if not matches:
            outcome = Outcome(keyword.findings, more_in=await keyword.count_elsewhere(matches))
            return Timeline(None, None, [], describe_search(plan, outcome, with_advice=with_advice))
        dated = list(map(_Dated, await event_times(tx, matches), matches))
        dated.sort(key=lambda event: (event.time, event.match.location))
        first, last = await hits_for(tx, plan, [dated[0].match, dated[-1].match], keyword.term_weights)
    outcome = Outcome(keyword.findings, counted_only=len(matches) if len(matches) >= _MAX_DATED_EVENTS else None)
    return Timeline(first, last, _months(dated), describe_search(plan, outcome, with_advice=with_advice))


def _months(dated: list[_Dated]) -> list[Month]:
    """From the first to the last, with the empty ones between."""
    occurrences = [(f"{event.time:%Y-%m}", event.match.session_id) for event in dated]
    events = Counter(month for month, _ in occurrences)
    sessions = Counter(month for month, _ in set(occurrences))
    every_month = np.arange(np.datetime64(min(events)), np.datetime64(max(events)) + np.timedelta64(1, "M"))
    return [Month(month, events[month], sessions[month]) for month in map(str, every_month)]
