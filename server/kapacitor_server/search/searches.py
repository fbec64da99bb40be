"""The searches for sessions and for single turns: plan, rank, fuse, then fetch one page of hits."""

from msgspec import Struct

from kapacitor_server.arguments import Name
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.coverage import Coverage, Outcome, describe_search
from kapacitor_server.search.hits import Hit, hits_for, newest_hits
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.matching import find_matches
from kapacitor_server.search.meaning.engine import EmbeddedQuery, embed_query
from kapacitor_server.search.plan import Goal, Plan, make_plan
from kapacitor_server.sessions.lookup import readable_session
from kapacitor_server.sessions.repos import ALL_REPOS

_THIN_RESULT = 3


class TurnArguments(SearchArguments):
    session_id: Name = ""


class SearchResult(Struct):
    hits: list[Hit]
    coverage: Coverage
    next_offset: int | None = None


async def search_sessions(ctx: Context, arguments: SearchArguments, *, with_advice: bool = True) -> SearchResult:
    if not arguments.query and not arguments.names_author:
        raise Invalid("Give a query, or an author to list their sessions.")
    embedded = await embed_query(ctx.services, arguments)  # before a connection is taken from the pool
    async with ctx.read() as tx:
        plan = await make_plan(tx, Goal.SESSIONS, arguments, ctx.place)
        if arguments.query:
            hits, outcome = await _ranked_page(ctx, tx, plan, arguments, embedded)
        else:
            hits, outcome = await _newest_page(tx, plan, arguments)
    return SearchResult(hits, describe_search(plan, outcome, with_advice=with_advice), outcome.next_offset)


async def search_turns(ctx: Context, arguments: TurnArguments, *, with_advice: bool = True) -> SearchResult:
    """Every matching event, where `search_sessions` gives the best of each session."""
    arguments.require_query()
    embedded = await embed_query(ctx.services, arguments)
    async with ctx.read() as tx:
        only = None
        if arguments.session_id:
            only = await readable_session(tx, arguments.session_id)
            arguments = arguments.model_copy(update={"repo": ALL_REPOS})
        plan = await make_plan(tx, Goal.TURNS, arguments, ctx.place, only)
        hits, outcome = await _ranked_page(ctx, tx, plan, arguments, embedded)
    return SearchResult(hits, describe_search(plan, outcome, with_advice=with_advice), outcome.next_offset)


async def _ranked_page(
    ctx: Context, tx: Tx, plan: Plan, arguments: SearchArguments, embedded: EmbeddedQuery | None
) -> tuple[list[Hit], Outcome]:
    page_end = arguments.offset + arguments.limit
    wanted = page_end + 1  # one more tells whether another page follows
    matching = await find_matches(ctx, tx, plan, arguments, embedded, wanted)
    matches, keyword = matching.matches, matching.keyword

    is_thin = len(matches) < _THIN_RESULT or bool(keyword.findings.missing)
    outcome = Outcome(
        words=keyword.findings,
        meaning=matching.meaning,
        is_weak=matching.is_weak,
        more_in=await keyword.count_elsewhere(matches) if is_thin else {},
        had_no_words=not plan.query.terms and not plan.query.phrases,
        cut_at=page_end if len(matches) > page_end else None,
    )
    hits = await hits_for(tx, plan, matches[arguments.offset : page_end], matching.term_weights)
    return hits, outcome


async def _newest_page(tx: Tx, plan: Plan, arguments: SearchArguments) -> tuple[list[Hit], Outcome]:
    keyword = await KeywordEngine.prepare(tx, plan)  # exclusions hold without a query too
    session_ids = keyword.eligible_session_ids
    page_end = arguments.offset + arguments.limit
    hits = await newest_hits(tx, session_ids, arguments.limit, arguments.offset)
    return hits, Outcome(keyword.findings, cut_at=page_end if len(session_ids) > page_end else None)
