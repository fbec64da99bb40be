"""When something first and last came up, and how often in each month."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from kapacitor_server.arguments import Arguments, between
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.coverage import Coverage, Outcome, describe_search
from kapacitor_server.search.findings import WordFindings
from kapacitor_server.search.hits import Hit, hits_for
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.months import Month, months_of
from kapacitor_server.search.plan import Goal, Plan
from kapacitor_server.search.running import run_search


class MonthZone(Arguments):
    utc_offsets: list[Annotated[int, between(-24 * 60, 24 * 60)]] = Field(
        [0] * 12,
        min_length=12,
        max_length=12,
        description="Minutes east of UTC at the start of each month, January first. Default: months in UTC.",
    )


class Timeline(Struct):
    first: Hit | None
    last: Hit | None
    months: list[Month]
    coverage: Coverage


async def search_timeline(
    ctx: Context, arguments: SearchArguments, *, with_advice: bool = True, utc_offsets: Sequence[int] = (0,) * 12
) -> Timeline:
    arguments.require_query()
    if arguments.alternatives or arguments.hits_per_session > 1:
        raise Invalid(
            "A timeline counts every turn that holds all the words. Leave out alternatives and hits_per_session."
        )

    def empty(plan: Plan, outcome: Outcome) -> Timeline:
        return Timeline(None, None, [], describe_search(plan, outcome, with_advice=with_advice))

    async def search(tx: Tx, plan: Plan) -> Timeline:
        keyword = await KeywordEngine.prepare(tx, plan)
        found = await keyword.occurrences()
        if found is None:
            more_in = {} if plan.budget.cut_short else await keyword.count_elsewhere([])
            return empty(plan, Outcome(keyword.findings, more_in=more_in))
        first, last = await hits_for(tx, plan, [found.first, found.last], keyword.term_weights)
        outcome = Outcome(keyword.findings, is_estimated=found.estimate_from is not None)
        coverage = describe_search(plan, outcome, with_advice=with_advice)
        return Timeline(first, last, months_of(found, utc_offsets), coverage)

    plan, timeline = await run_search(ctx, Goal.TIMELINE, arguments, search)
    return timeline or empty(plan, Outcome(WordFindings()))
