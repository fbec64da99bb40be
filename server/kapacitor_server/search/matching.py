"""Runs the engines for a plan, and blends their rankings into one."""

from dataclasses import dataclass

from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.findings import MeaningFindings
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.matches import Match
from kapacitor_server.search.meaning.availability import why_no_meaning
from kapacitor_server.search.meaning.embeddings import pending_events
from kapacitor_server.search.meaning.engine import EmbeddedQuery, read_pieces
from kapacitor_server.search.plan import Goal, Plan
from kapacitor_server.search.session_ranking import rank_sessions
from kapacitor_server.search.turn_ranking import rank_turns
from kapacitor_server.search.wordings import prepare_wordings, term_weights_of


@dataclass(frozen=True)
class Matching:
    matches: list[Match]
    """Best first."""
    keyword: KeywordEngine
    """Of the query itself, and not of an alternative."""
    meaning: MeaningFindings
    term_weights: dict[str, float]
    """The terms for a snippet to mark, and how much each matters."""
    is_weak: bool


async def find_matches(
    ctx: Context, tx: Tx, plan: Plan, arguments: SearchArguments, embedded: EmbeddedQuery | None, wanted: int
) -> Matching:
    wordings = await prepare_wordings(tx, plan, arguments.alternatives)
    keyword = wordings[0]
    pieces = None
    findings = MeaningFindings(why_unavailable=why_no_meaning(ctx.services) if arguments.mode == "both" else "")
    if embedded and len(plan.corpus):
        pieces = await read_pieces(tx, plan, embedded, keyword.eligible_session_ids, keyword.repeating_forks)
    if embedded:
        # Only the keyword engine can tell whether a phrase, or every word, is there.
        ranks_alone = arguments.mode == "meaning" and not keyword.has_requirements and len(wordings) == 1
        pending = await pending_events(tx, ctx.services, plan.narrowing.in_repo)
        findings = MeaningFindings(arguments.mode or "both", ranked_alone=ranks_alone, pending_events=pending)
    rank = rank_sessions if plan.goal is Goal.SESSIONS else rank_turns
    ranked = await rank(plan.corpus, [] if findings.ranked_alone else wordings, pieces, wanted)
    return Matching(ranked.matches, keyword, findings, term_weights_of(wordings), ranked.is_weak)
