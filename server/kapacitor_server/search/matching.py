"""Runs the engines for a plan, and blends their rankings into one."""

from dataclasses import dataclass

from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.findings import MeaningFindings
from kapacitor_server.search.fusion import BLENDED, fuse
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.matches import Match
from kapacitor_server.search.meaning.embeddings import pending_events
from kapacitor_server.search.meaning.engine import EmbeddedQuery, MeaningEngine
from kapacitor_server.search.plan import Goal, Plan


@dataclass(frozen=True)
class Matching:
    matches: list[Match]
    """Best first."""
    keyword: KeywordEngine
    """Of the query itself, and not of an alternative."""
    meaning: MeaningFindings
    term_weights: dict[str, float]
    """The terms for a snippet to mark, and how much each matters."""
    is_weak: bool = False
    """Even the best match is unlikely to be what was asked for."""


async def find_matches(
    ctx: Context, tx: Tx, plan: Plan, arguments: SearchArguments, embedded: EmbeddedQuery | None, wanted: int
) -> Matching:
    if plan.goal is Goal.TURNS:
        wanted = max(wanted, BLENDED)
    keyword = await KeywordEngine.prepare(tx, plan)
    if not embedded:
        findings = MeaningFindings(is_unavailable=arguments.mode == "both")
        return Matching(await keyword.rank(wanted), keyword, findings, keyword.term_weights)
    # Only the keyword engine can tell whether a phrase, or every word, is there.
    ranks_alone = arguments.mode == "meaning" and not keyword.has_requirements
    by_meaning = await MeaningEngine(tx, plan, embedded, keyword.eligible_session_ids).rank(wanted)
    if ranks_alone:
        matches = [match for match in by_meaning if not match.is_weak]
    else:
        matches = fuse(
            await keyword.rank(wanted),
            by_meaning,
            per_session=plan.goal is Goal.SESSIONS,
            keyword_must_match=keyword.has_requirements,
        )
    pending = await pending_events(tx, ctx.services, plan.narrowing.in_repo)
    findings = MeaningFindings(arguments.mode or "both", ranked_alone=ranks_alone, pending_events=pending)
    return Matching(matches, keyword, findings, keyword.term_weights)
