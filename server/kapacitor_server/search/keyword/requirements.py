"""What a match must satisfy besides holding a term: phrases, exact words, all terms, exclusions and a speaker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.budget import Budget
from kapacitor_server.search.forks import Fork
from kapacitor_server.search.keyword.arrays import marked
from kapacitor_server.search.keyword.conditions import Condition
from kapacitor_server.search.keyword.exclusions import ExcludedPhrases
from kapacitor_server.search.keyword.passages import SlotKind
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.keyword.terms import ChosenTerms
from kapacitor_server.search.plan import Goal, Plan
from kapacitor_server.search.query import Phrase, Term

CHECKED_AHEAD = 256
"""Up to so many sessions are checked before ranking. Where there are more, each is checked when it is ranked."""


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
    excluded_phrases: ExcludedPhrases
    """An eligible session may still hold one of these."""
    budget: Budget


async def requirements_of(plan: Plan, index: IndexReader, terms: ChosenTerms) -> Requirements:
    session_count = len(plan.corpus)
    eligible = np.ones(session_count, bool)
    conditions = await _prepared(plan, index, _required_phrases(plan), eligible)
    for condition in conditions:
        eligible &= marked(condition.candidates.sessions, session_count)
    if plan.all_terms:
        for alternatives in terms.alternatives:
            holding = np.concatenate([terms.scored[number].postings.sessions for number in alternatives])
            eligible &= marked(holding, session_count)
    excluded_phrases = await _apply_exclusions(plan, replace(index, stream_ids=None), eligible)
    of_the_session = conditions if len(conditions) > 1 else []

    repeating_forks: Mapping[int, Fork] = {}
    if plan.corpus.forks:
        findable = await _findable_relatives(eligible, plan.corpus.in_families(), of_the_session, excluded_phrases)
        repeating_forks = plan.corpus.repeating_among(findable)
    if plan.only_in is not None:
        eligible &= marked(np.searchsorted(plan.corpus.ids, list(plan.only_in)), session_count)
    await _rule_out_if_few(eligible, np.flatnonzero(eligible & excluded_phrases.unchecked), excluded_phrases)
    return Requirements(
        eligible=eligible,
        speaker=SlotKind[plan.speaker.upper()] if plan.speaker else None,
        of_the_hit=_any_leading_condition(plan, conditions),
        of_the_session=of_the_session,
        terms_of_the_hit=terms.alternatives if plan.all_terms and plan.goal is not Goal.SESSIONS else (),
        repeating_forks=repeating_forks,
        excluded_phrases=excluded_phrases,
        budget=plan.budget,
    )


async def _prepared(
    plan: Plan, index: IndexReader, phrase_lists: list[list[Phrase]], eligible: NDArray[np.bool_]
) -> list[Condition]:
    """If the budget does not allow looking them all up, no session is eligible."""
    conditions = []
    for phrases in phrase_lists:
        if plan.budget.refuses():
            eligible[:] = False
            break
        conditions.append(await Condition.prepare(index, phrases, plan.budget))
    return conditions


async def _apply_exclusions(plan: Plan, index: IndexReader, eligible: NDArray[np.bool_]) -> ExcludedPhrases:
    """The index settles excluded words at once. Excluded phrases are only looked up."""
    if words := [excluded.forms for excluded in plan.query.excluded if isinstance(excluded, Term)]:
        for postings in await index.postings(words):
            eligible[postings.sessions] = False
    phrases = [[excluded] for excluded in plan.query.excluded if isinstance(excluded, Phrase)]
    return ExcludedPhrases(await _prepared(plan, index, phrases, eligible), len(plan.corpus), plan.budget)


async def _rule_out_if_few(eligible: NDArray[np.bool_], suspects: NDArray[np.intp], phrases: ExcludedPhrases) -> None:
    if 0 < len(suspects) <= CHECKED_AHEAD:
        eligible[suspects] = await phrases.are_clear(suspects)


async def _findable_relatives(
    eligible: NDArray[np.bool_],
    in_families: NDArray[np.bool_],
    conditions: Sequence[Condition],
    excluded_phrases: ExcludedPhrases,
) -> NDArray[np.bool_]:
    """The forks and parents that are known to pass. One that may fail must not stand in for a fork.

    If there are too many to check now, a copied history may be found twice, but is never lost.
    """
    suspects = np.flatnonzero(eligible & in_families & excluded_phrases.unchecked)
    await _rule_out_if_few(eligible, suspects, excluded_phrases)
    for condition in conditions:
        relatives = np.flatnonzero(eligible & in_families)
        if len(relatives) > CHECKED_AHEAD:
            return np.zeros(len(eligible), bool)
        eligible[relatives] = False
        eligible[await condition.sessions_meeting(relatives)] = True
    return eligible & in_families & ~excluded_phrases.unchecked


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
