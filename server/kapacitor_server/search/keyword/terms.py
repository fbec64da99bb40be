"""Decides which terms are scored: the query's own, their synonyms, and corrections of those that are nowhere."""

from collections.abc import Sequence
from dataclasses import dataclass

from kapacitor_server.search.findings import Respelling, WordFindings
from kapacitor_server.search.keyword.common_terms import read_terms
from kapacitor_server.search.keyword.postings import ScoredTerm
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.keyword.scoring import synonym_boost
from kapacitor_server.search.keyword.spelling import respell
from kapacitor_server.search.keyword.widening import Surroundings
from kapacitor_server.search.plan import Plan
from kapacitor_server.text.tokens import stem
from kapacitor_server.text.variants import synonyms_of

_MAX_CORRECTIONS = 4
_RESPELLING_UNITS = 5_000


@dataclass(frozen=True)
class ChosenTerms:
    scored: Sequence[ScoredTerm]
    """The query's terms in their order, then the synonyms."""
    alternatives: Sequence[Sequence[int]]
    """For each word of the query, the positions in `scored` that stand for it."""
    findings: WordFindings
    found_nowhere: frozenset[str]
    """Words known to be in no repo and no tier."""


async def choose_terms(plan: Plan, index: IndexReader, surroundings: Surroundings) -> ChosenTerms:
    terms = plan.query.terms
    plain_words = [] if plan.exact else [number for number, term in enumerate(terms) if term.is_plain_word]
    synonyms = {number: words for number in plain_words if (words := synonyms_of(terms[number].forms[0]))}
    scored, scored_synonyms = await _read(plan, index, synonyms)

    alternatives = {number: [number] for number in range(len(terms))}
    matched_synonyms = {}
    for number, synonym in scored_synonyms.items():
        if synonym_windows := synonym.windows_holding(index.total_windows):
            word_windows = scored[number].windows_holding(index.total_windows)
            alternatives[number].append(len(scored))
            scored.append(synonym._replace(boost=synonym_boost(synonym_windows, word_windows)))
            matched_synonyms[terms[number].word] = synonyms[number]

    main_terms = [number for number, term in enumerate(terms) if not term.is_bonus]
    absent = [
        number
        for number in main_terms
        if not any(scored[each].windows_holding(index.total_windows) for each in alternatives[number])
    ]
    # A word that another repo or tier holds is spelled right, so it is not corrected.
    suspects = [number for number in absent if number in plain_words][:_MAX_CORRECTIONS]
    is_elsewhere = await surroundings.holds([terms[number].forms for number in suspects])
    misspelled = [number for number, is_known in zip(suspects, is_elsewhere, strict=True) if not is_known]

    respellings: list[Respelling] = []
    for number in misspelled:
        if plan.budget.refuses():
            break
        await plan.budget.spend(_RESPELLING_UNITS)
        if respelling := await respell(index, terms[number].word):
            respellings.append(respelling)
            if respelling.is_applied:
                scored[number] = await _read_word(index, respelling.nearest)
                absent.remove(number)

    return ChosenTerms(
        scored=scored,
        alternatives=[alternatives[number] for number in main_terms],
        findings=WordFindings(matched_synonyms, respellings, missing=[terms[number].word for number in absent]),
        found_nowhere=frozenset(terms[number].word for number in misspelled),
    )


async def _read(
    plan: Plan, index: IndexReader, synonyms: dict[int, list[str]]
) -> tuple[list[ScoredTerm], dict[int, ScoredTerm]]:
    """The query's terms, and by their positions the synonyms, read in one round trip."""
    own_forms = [term.forms for term in plan.query.terms]
    synonym_forms = [tuple(map(stem, words)) for words in synonyms.values()]
    needs_every_posting = bool(plan.all_terms or plan.exact or plan.speaker or plan.stream_ids or plan.query.excluded)
    read = await read_terms(index, own_forms + synonym_forms, bool(plan.query.phrases), needs_every_posting)
    return read[: len(own_forms)], dict(zip(synonyms, read[len(own_forms) :], strict=True))


async def _read_word(index: IndexReader, word: str) -> ScoredTerm:
    forms = (stem(word),)
    (postings,) = await index.postings([forms])
    return ScoredTerm(forms, postings)
