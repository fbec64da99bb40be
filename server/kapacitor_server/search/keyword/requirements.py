"""What a match must satisfy besides holding a term: phrases, exact words, all terms, exclusions and a speaker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.forks import Fork
from kapacitor_server.search.keyword.conditions import Condition
from kapacitor_server.search.keyword.passages import SlotKind
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.keyword.terms import ChosenTerms
from kapacitor_server.search.plan import Goal, Plan
from kapacitor_server.search.query import Phrase, Term


@dataclass(frozen=True)
class Requirements:
    eligible: NDArray[np.bool_]
    """By position in the corpus: the sessions that the index does not rule out."""
    speaker: SlotKind | None
    of_the_hit: Condition | None
    """The event that is shown must meet it."""
    of_the_session: Sequence[Condition]
    """Some event of the session must meet each of these."""
    terms_of_the_hit: Sequence[Sequence[int]]
    """Groups of scored terms. The event that is shown must hold one of each group."""
    repeating_forks: Mapping[int, Fork]
    """By id, the forks whose copied history is skipped, because a session that can be found holds it too."""


async def requirements_of(plan: Plan, index: IndexReader, terms: ChosenTerms) -> Requirements:
    conditions = [await Condition.prepare(index, phrases) for phrases in _required_phrases(plan)]
    every_session = np.arange(len(plan.corpus))
    eligible = np.ones(len(plan.corpus), bool)
    for condition in conditions:
        eligible &= np.isin(every_session, condition.candidates.sessions)
    if plan.all_terms:
        for alternatives in terms.alternatives:
            holding = np.concatenate([terms.scored[number].postings.sessions for number in alternatives])
            eligible &= np.isin(every_session, holding)
    whole_sessions = replace(index, stream_ids=None)
    for excluded in plan.query.excluded:
        eligible[await _sessions_holding(whole_sessions, excluded, among=np.flatnonzero(eligible))] = False
    of_the_session = conditions if len(conditions) > 1 else []
    await _rule_out_relatives(eligible, plan.corpus.in_families(), of_the_session)
    repeating_forks = plan.corpus.repeating_among(eligible)
    if plan.only_in is not None:
        eligible &= np.isin(plan.corpus.ids, list(plan.only_in))
    return Requirements(
        eligible=eligible,
        speaker=SlotKind[plan.speaker.upper()] if plan.speaker else None,
        of_the_hit=_any_leading_condition(plan, conditions),
        of_the_session=of_the_session,
        terms_of_the_hit=terms.alternatives if plan.all_terms and plan.goal is not Goal.SESSIONS else (),
        repeating_forks=repeating_forks,
    )


async def _rule_out_relatives(
    eligible: NDArray[np.bool_], in_families: NDArray[np.bool_], conditions: Sequence[Condition]
) -> None:
    """Other sessions are checked as they are ranked. These cannot wait: one that fails must not stand in for a fork."""
    for condition in conditions:
        relatives = np.flatnonzero(eligible & in_families)
        eligible[relatives] = False
        eligible[await condition.sessions_meeting(relatives)] = True


def _any_leading_condition(plan: Plan, conditions: Sequence[Condition]) -> Condition | None:
    """Any quoted phrase will do for the hit, so their order is of no account. With none, any exact word will."""
    leading = conditions[: len(plan.query.phrases)] or conditions
    return Condition.any_of(leading) if leading else None


def _required_phrases(plan: Plan) -> list[list[Phrase]]:
    """One list for each condition. The index holds only stems, so an exact word is checked like a phrase."""
    quoted = [[phrase] for phrase in plan.query.phrases]
    if not plan.exact:
        return quoted
    words = [Phrase.of(term.word) for term in plan.query.main_terms if not term.word.endswith("*")]
    if plan.all_terms:
        return quoted + [[word] for word in words]
    if words and not quoted:
        return [words]
    return quoted


async def _sessions_holding(index: IndexReader, excluded: Term | Phrase, among: NDArray[np.intp]) -> NDArray[np.intp]:
    if isinstance(excluded, Term):
        (postings,) = await index.postings([excluded.forms])
        return postings.sessions
    condition = await Condition.prepare(index, [excluded])
    return await condition.sessions_meeting(among)
