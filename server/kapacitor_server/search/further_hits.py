"""Gives each session of a page further matches, once the sessions have been ranked."""

from collections.abc import Sequence
from dataclasses import replace

from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.matches import Match
from kapacitor_server.search.matching import find_matches
from kapacitor_server.search.meaning.engine import EmbeddedQuery
from kapacitor_server.search.plan import Goal, Plan


async def with_further_matches(
    ctx: Context, tx: Tx, plan: Plan, arguments: SearchArguments, embedded: EmbeddedQuery | None, page: Sequence[Match]
) -> list[Match]:
    """Each match of the page, followed by the best other turns of its session."""
    most = arguments.hits_per_session
    by_session = {match.session_id: {match.location: match} for match in page}
    unfilled = frozenset(by_session)
    # A few long sessions may take every place in a ranking of turns. The others are then ranked again without them.
    while unfilled and not plan.budget.refuses():
        turns_plan = replace(plan, goal=Goal.TURNS, only_in=unfilled)
        wanted = most * len(unfilled)
        turns = (await find_matches(ctx, tx, turns_plan, arguments, embedded, wanted)).matches
        for turn in turns:
            its_matches = by_session[turn.session_id]
            if len(its_matches) < most:
                its_matches.setdefault(turn.location, turn)
        filled = {session_id for session_id in unfilled if len(by_session[session_id]) == most}
        if len(turns) < wanted or not filled:
            break
        unfilled -= filled
    return [match for its_matches in by_session.values() for match in its_matches.values()]
