"""When something first and last came up, and how often in each month."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Struct
from pydantic import Field

from kapacitor_server.arguments import Arguments, between
from kapacitor_server.context import Context
from kapacitor_server.problems import Invalid
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.coverage import Coverage, Outcome, describe_search
from kapacitor_server.search.hits import Hit, event_times, hits_for
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.matches import Match
from kapacitor_server.search.plan import Goal, make_plan

_MAX_DATED_EVENTS = 20_000


class MonthZone(Arguments):
    utc_offsets: list[Annotated[int, between(-24 * 60, 24 * 60)]] = Field(
        [0] * 12,
        min_length=12,
        max_length=12,
        description="Minutes east of UTC at the start of each month, January first. Default: months in UTC.",
    )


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


async def search_timeline(
    ctx: Context, arguments: SearchArguments, *, with_advice: bool = True, utc_offsets: Sequence[int] = (0,) * 12
) -> Timeline:
    arguments.require_query()
    if arguments.alternatives or arguments.hits_per_session > 1:
        raise Invalid(
            "A timeline counts every turn that holds all the words. Leave out alternatives and hits_per_session."
        )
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
    return Timeline(first, last, _months(dated, utc_offsets), describe_search(plan, outcome, with_advice=with_advice))


def _local_month(time: datetime, utc_offsets: Sequence[int]) -> str:
    """Only the offset at the nearest turn of a month can move a time into another month."""
    nearest_month = time.month - 1 if time.day <= 15 else time.month % 12
    return f"{time + timedelta(minutes=utc_offsets[nearest_month]):%Y-%m}"


def _months(dated: list[_Dated], utc_offsets: Sequence[int]) -> list[Month]:
    """From the first to the last, with the empty ones between."""
    occurrences = [(_local_month(event.time, utc_offsets), event.match.session_id) for event in dated]
    events = Counter(month for month, _ in occurrences)
    sessions = Counter(month for month, _ in set(occurrences))
    every_month = np.arange(np.datetime64(min(events)), np.datetime64(max(events)) + np.timedelta64(1, "M"))
    return [Month(month, events[month], sessions[month]) for month in map(str, every_month)]
