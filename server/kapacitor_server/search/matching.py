"""Runs the engines for a plan, and blends their rankings into one."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.findings import MeaningFindings
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.matches import Match, Ranked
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
    wordings_agree: bool
    """The best session holds something of two or more wordings."""


async def find_matches(
    ctx: Context, tx: Tx, plan: Plan, arguments: SearchArguments, embedded: EmbeddedQuery | None, wanted: int
) -> Matching:
    wordings = await prepare_wordings(tx, plan, arguments.alternatives)
    keyword = wordings[0]
    pieces = None
    findings = MeaningFindings(why_unavailable=why_no_meaning(ctx.services) if arguments.mode == "both" else "")
    if embedded and len(plan.corpus):
        pieces = await read_pieces(
            tx, plan, embedded, keyword.eligible_session_ids, keyword.repeating_forks, keyword.first_allowed
        )
    if embedded:
        # Only the keyword engine can tell whether a phrase, or every word, is there.
        ranks_alone = arguments.mode == "meaning" and not keyword.has_requirements and len(wordings) == 1
        pending = await pending_events(tx, ctx.services, plan.narrowing.in_repo)
        findings = MeaningFindings(arguments.mode or "both", ranked_alone=ranks_alone, pending_events=pending)
    rank = rank_sessions if plan.goal is Goal.SESSIONS else rank_turns
    best = functools.partial(rank, plan.corpus, [] if findings.ranked_alone else wordings, pieces)
    ranked = await (_without_excluded(best, keyword, wanted) if pieces and plan.query.excluded else best(wanted))
    agree = bool(ranked.matches) and _agree_on(wordings, plan.corpus.position_of(ranked.matches[0].session_id))
    return Matching(ranked.matches, keyword, findings, term_weights_of(wordings), ranked.is_weak, agree)


async def _without_excluded(best: Callable[[int], Awaitable[Ranked]], keyword: KeywordEngine, wanted: int) -> Ranked:
    """A match by meaning has not been checked for excluded phrases, so more are ranked until enough have passed."""
    asked = wanted
    while True:
        ranked = await best(asked)
        allowed = await keyword.first_allowed([match.session_id for match in ranked.matches], wanted)
        if len(allowed) == wanted or len(ranked.matches) < asked:
            return ranked._replace(matches=[ranked.matches[place] for place in allowed])
        asked = 4 * len(ranked.matches)


def _agree_on(wordings: Sequence[KeywordEngine], session: int) -> bool:
    return len(wordings) > 1 and sum(wording.held_share(session) > 0 for wording in wordings) > 1


def with_guesses(own: Matching, reworded: Matching) -> Matching:
    """A model's rewordings may be nonsense, so their sessions only take turns with those of the person's own words.

    They go first, and end the weakness, only if they agree.
    """
    rankings = (reworded.matches, own.matches) if reworded.wordings_agree else (own.matches, reworded.matches)
    by_session: dict[int, Match] = {}
    for match in chain.from_iterable(zip_longest(*rankings)):
        if match:
            by_session.setdefault(match.session_id, match)
    is_weak = bool(by_session) and (reworded.is_weak or not reworded.wordings_agree)
    return replace(reworded, matches=list(by_session.values()), is_weak=is_weak)
