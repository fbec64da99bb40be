"""The searches for sessions and for single turns: plan, rank, fuse, then fetch one page of hits."""

from msgspec import Struct

from kapacitor_server.arguments import Name
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.coverage import Coverage, Outcome, describe_search
from kapacitor_server.search.findings import MeaningFindings
from kapacitor_server.search.fusion import BLENDED, fuse
from kapacitor_server.search.hits import Hit, hits_for, newest_hits
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.matches import Engine, Match
from kapacitor_server.search.meaning.embeddings import pending_events
from kapacitor_server.search.meaning.engine import EmbeddedQuery, MeaningEngine, embed_query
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
    embedded = await embed_query(ctx.services.settings, arguments)  # before a connection is taken from the pool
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
    embedded = await embed_query(ctx.services.settings, arguments)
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
    if plan.goal is Goal.TURNS:
        wanted = max(wanted, BLENDED)
    keyword = await KeywordEngine.prepare(tx, plan)
    if embedded:
        # Only the keyword engine can tell whether a phrase, or every word, is there.
        ranks_alone = arguments.mode == "meaning" and not keyword.has_requirements
        meaning = MeaningEngine(tx, plan, embedded, keyword.eligible_session_ids)
        matches = await (_strong_matches(meaning, wanted) if ranks_alone else _fused(plan, keyword, meaning, wanted))
        pending = await pending_events(tx, ctx.services.settings, plan.narrowing.in_repo)
        meaning_findings = MeaningFindings(arguments.mode or "both", ranked_alone=ranks_alone, pending_events=pending)
    else:
        matches = await keyword.rank(wanted)
        meaning_findings = MeaningFindings(is_unavailable=arguments.mode == "both")

    is_thin = len(matches) < _THIN_RESULT or bool(keyword.findings.missing)
    outcome = Outcome(
        words=keyword.findings,
        meaning=meaning_findings,
        more_in=await keyword.count_elsewhere(matches) if is_thin else {},
        had_no_words=not plan.query.terms and not plan.query.phrases,
        cut_at=page_end if len(matches) > page_end else None,
    )
    hits = await hits_for(tx, plan, matches[arguments.offset : page_end], keyword.term_weights)
    return hits, outcome


async def _strong_matches(engine: Engine, wanted: int) -> list[Match]:
    return [match for match in await engine.rank(wanted) if not match.is_weak]


async def _fused(plan: Plan, keyword: KeywordEngine, meaning: Engine, wanted: int) -> list[Match]:
    return fuse(
        await keyword.rank(wanted),
        await meaning.rank(wanted),
        per_session=plan.goal is Goal.SESSIONS,
        keyword_must_match=keyword.has_requirements,
    )


async def _newest_page(tx: Tx, plan: Plan, arguments: SearchArguments) -> tuple[list[Hit], Outcome]:
    keyword = await KeywordEngine.prepare(tx, plan)  # exclusions hold without a query too
    session_ids = keyword.eligible_session_ids
    page_end = arguments.offset + arguments.limit
    hits = await newest_hits(tx, session_ids, arguments.limit, arguments.offset)
    return hits, Outcome(keyword.findings, cut_at=page_end if len(session_ids) > page_end else None)
