"""The query and its alternatives, each looked up by a keyword engine of its own."""

from collections.abc import Sequence
from dataclasses import replace

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.fusion import Evidence
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.plan import Plan
from kapacitor_server.search.query import parse_query

_SHARE_FOR_LOOKING_UP = 0.5
"""Of the budget. The rest is kept for ranking the wordings that were looked up."""


async def prepare_wordings(tx: Tx, plan: Plan, alternatives: Sequence[str]) -> list[KeywordEngine]:
    """The query's own comes first. Its exclusions bind every wording, but a phrase binds only the one that quotes it."""
    queries = [plan.query]
    for alternative in map(parse_query, alternatives):
        query = replace(alternative, excluded=[*plan.query.excluded, *alternative.excluded])
        if query not in queries and (query.terms or query.phrases):
            queries.append(query)
    engines = [await KeywordEngine.prepare(tx, plan)]
    for query in queries[1:]:
        if plan.budget.refuses(_SHARE_FOR_LOOKING_UP):
            break
        engines.append(await KeywordEngine.prepare(tx, replace(plan, query=query)))
    return engines


def evidence_of(wording: KeywordEngine, session: int, score: float) -> Evidence:
    return Evidence(float(score), wording.total_weight, wording.held_share(session), wording.word_count)


def term_weights_of(wordings: Sequence[KeywordEngine]) -> dict[str, float]:
    return {form: weight for engine in reversed(wordings) for form, weight in engine.term_weights.items()}
