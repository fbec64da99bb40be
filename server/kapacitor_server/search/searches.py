"""The searches for sessions and for single turns: plan, rank, fuse, then fetch one page of hits."""

import functools
from collections.abc import Callable, Sequence

from msgspec import Struct

from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.search.arguments import SearchAmong, SearchArguments
from kapacitor_server.search.coverage import Coverage, Outcome, describe_search
from kapacitor_server.search.findings import WordFindings
from kapacitor_server.search.further_hits import with_further_matches
from kapacitor_server.search.hits import Hit, hits_for, ids_newest_first, newest_hits
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.matching import find_matches, with_guesses
from kapacitor_server.search.meaning.engine import EmbeddedQuery, embed_query
from kapacitor_server.search.plan import Goal, Plan
from kapacitor_server.search.rewording import rewordings
from kapacitor_server.search.running import run_search
from kapacitor_server.sessions.selection import Selection

_THIN_RESULT = 3


class TurnArguments(SearchAmong):
    """A search for turns has no `hits_per_session`, as it gives them all."""


class SearchResult(Struct):
    hits: list[Hit]
    coverage: Coverage
    next_offset: int | None = None


async def search_sessions(ctx: Context, arguments: SearchArguments, *, with_advice: bool = True) -> SearchResult:
    if not arguments.query and not arguments.asks_for_a_list:
        raise Invalid("Give a query. To list the newest sessions, give a limit or a filter, such as since or author.")
    embedding = _embedding_once(ctx, arguments)
    plan, hits, outcome = await _page(ctx, Goal.SESSIONS, arguments, embedding)
    if _may_be_reworded(plan, arguments, outcome) and (reworded := await rewordings(ctx, arguments.query)):
        plan, hits, outcome = await _page(ctx, Goal.SESSIONS, arguments, embedding, reworded)
    return _result(plan, arguments, hits, outcome, with_advice)


def _embedding_once(ctx: Context, arguments: SearchArguments) -> Callable[[], EmbeddedQuery | None]:
    """The model is run only once the search has its turn, so a search that is refused costs nothing."""
    return functools.cache(lambda: embed_query(ctx.services, arguments))


async def _page(
    ctx: Context,
    goal: Goal,
    arguments: SearchArguments,
    embedding: Callable[[], EmbeddedQuery | None],
    reworded: Sequence[str] = (),
) -> tuple[Plan, list[Hit], Outcome]:
    async def search(tx: Tx, plan: Plan) -> tuple[list[Hit], Outcome]:
        embedded = embedding()
        if arguments.query:
            return await _ranked_page(ctx, tx, plan, arguments, embedded, reworded)
        return await _newest_page(tx, plan, arguments)

    plan, page = await run_search(ctx, goal, arguments, search)
    hits, outcome = page or ([], Outcome(WordFindings()))
    return plan, hits, outcome


def _may_be_reworded(plan: Plan, arguments: SearchArguments, outcome: Outcome) -> bool:
    """Someone who gave other wordings, or asked for certain words, gets what they asked for."""
    chose_the_words = arguments.alternatives or plan.query.phrases or plan.exact or plan.all_terms
    has_hope = len(plan.corpus) > 0 and not outcome.had_no_words and not plan.budget.cut_short
    return (
        (outcome.is_weak or outcome.matched_nothing)
        and has_hope
        and not chose_the_words
        and arguments.mode != "meaning"
    )


async def search_turns(ctx: Context, arguments: TurnArguments, *, with_advice: bool = True) -> SearchResult:
    """Every matching event, where `search_sessions` gives the best of each session."""
    arguments.require_query()
    if arguments.hits_per_session > 1:
        raise Invalid("hits_per_session is for a search of sessions. A search of turns gives every matching turn.")
    plan, hits, outcome = await _page(ctx, Goal.TURNS, arguments, _embedding_once(ctx, arguments))
    return _result(plan, arguments, hits, outcome, with_advice)


def _result(
    plan: Plan, arguments: SearchArguments, hits: list[Hit], outcome: Outcome, with_advice: bool
) -> SearchResult:
    coverage = describe_search(plan, outcome, with_advice=with_advice)
    # Release 0.1.0 ignores parameters that it does not know, so a client needs to see that these were applied.
    if arguments.alternatives:
        coverage.filters["alternatives"] = str(len(arguments.alternatives))
        if plan.query.phrases:
            coverage.notes.append("A phrase binds only the wording that quotes it, so a hit may lack it.")
    if arguments.hits_per_session > 1:
        coverage.filters["hits_per_session"] = str(arguments.hits_per_session)
    return SearchResult(hits, coverage, outcome.next_offset)


async def _ranked_page(
    ctx: Context,
    tx: Tx,
    plan: Plan,
    arguments: SearchArguments,
    embedded: EmbeddedQuery | None,
    reworded: Sequence[str] = (),
) -> tuple[list[Hit], Outcome]:
    page_end = arguments.offset + arguments.limit
    wanted = page_end + 1  # one more tells whether another page follows
    matching = await find_matches(ctx, tx, plan, arguments, embedded, wanted)
    if reworded:
        arguments = arguments.model_copy(update={"alternatives": list(reworded)})
        matching = with_guesses(matching, await find_matches(ctx, tx, plan, arguments, embedded, wanted))
    matches, keyword = matching.matches, matching.keyword

    is_thin = len(matches) < _THIN_RESULT or bool(keyword.findings.missing)
    outcome = Outcome(
        words=keyword.findings,
        meaning=matching.meaning,
        is_weak=matching.is_weak,
        matched_nothing=not matches,
        reworded=list(reworded),
        more_in=await keyword.count_elsewhere(matches) if is_thin and not plan.budget.cut_short else {},
        had_no_words=not plan.query.terms and not plan.query.phrases,
        cut_at=page_end if len(matches) > page_end else None,
    )
    page = matches[arguments.offset : page_end]
    if arguments.hits_per_session > 1:
        page = await with_further_matches(ctx, tx, plan, arguments, embedded, page)
    return await hits_for(tx, plan, page, matching.term_weights), outcome


async def _newest_page(tx: Tx, plan: Plan, arguments: SearchArguments) -> tuple[list[Hit], Outcome]:
    page_end = arguments.offset + arguments.limit
    selection, count = plan.narrowing.in_repo, len(plan.corpus)
    if plan.query.excluded:  # exclusions hold without a query too
        keyword = await KeywordEngine.prepare(tx, plan)
        session_ids = await ids_newest_first(tx, selection)
        session_ids = session_ids[keyword.are_eligible(session_ids)]
        allowed = session_ids[await keyword.first_allowed(session_ids, page_end + 1)]
        selection, count = Selection().with_ids(allowed.tolist()), len(allowed)
    hits = await newest_hits(tx, selection, arguments.limit, arguments.offset)
    return hits, Outcome(WordFindings(), cut_at=page_end if count > page_end else None)
