"""Ranks memories for a query, by their words, their meaning and their corrections. Pure."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from kapacitor_server.search.bm25 import Floats, bm25, idf, saturation
from kapacitor_server.search.query import parse_query
from kapacitor_server.text.tokens import stem
from kapacitor_server.text.variants import synonyms_of

LEAST_CLOSENESS = 0.3
"""A memory that holds none of the query's words is found only if it is this close in meaning.

Any two short texts about software are a little alike, so at 0.25 unrelated queries still found memories.
"""
_CLEAR_WORDS = 2
_CLEAR_OVERLAP = 0.5


class Candidate(Struct, frozen=True):
    id: int
    terms: list[str]
    updated_at: datetime
    corrects_id: int | None
    is_own: bool


class Ranked(NamedTuple):
    id: int
    is_clear: bool = False
    """It holds two of the query's words or more, and they are half of the query's, or of its own if it has fewer."""


def suits_meaning(query: str) -> bool:
    """A phrase, a prefix or an exclusion is about particular words, and a model would read `-redis` as `redis`."""
    parsed = parse_query(query)
    has_prefix = any(term.word.endswith("*") for term in parsed.terms)
    return bool(parsed.terms) and not (parsed.phrases or parsed.excluded or has_prefix)


def by_relevance(candidates: list[Candidate], query: str, closeness: Floats | None = None) -> list[Ranked]:
    """Those that match, best first. All statistics come from the candidates, which the caller may see.

    A score is the share of the query's weight that the memory's words earn, plus its closeness in meaning. Holding each
    word once earns about 0.45, and a good paraphrase is about as close, so neither kind of match drowns the other.
    """
    words = [{*term.forms, *map(stem, synonyms_of(term.forms[0]))} for term in parse_query(query).main_terms]
    if not candidates or not words:
        return []
    if closeness is None:
        closeness = np.zeros(len(candidates))
    counts = np.array([[_count(candidate.terms, forms) for forms in words] for candidate in candidates], float)
    lengths = np.array([len(candidate.terms) for candidate in candidates], float)
    weights = idf(len(candidates), np.count_nonzero(counts, axis=0).astype(float))
    share_earned = bm25(counts, saturation(lengths), weights) / weights.sum()
    scores = (share_earned + closeness.clip(min=0)).round(9)  # rounding noise must not break a tie
    words_held = np.count_nonzero(counts, axis=1).tolist()
    best_first = []
    for position in np.argsort(-scores, kind="stable").tolist():
        candidate, held = candidates[position], words_held[position]
        if held:
            overlap = held / min(len(words), len(set(candidate.terms)))
            best_first.append(Ranked(candidate.id, is_clear=held >= _CLEAR_WORDS and overlap >= _CLEAR_OVERLAP))
        elif closeness[position] >= LEAST_CLOSENESS:
            best_first.append(Ranked(candidate.id))
    return best_first


def with_corrections_first(best_first: list[Ranked], candidates: list[Candidate]) -> list[Ranked]:
    """Puts each correction ahead of what it corrects, even if it did not match. It then matches as clearly as that did.

    What the caller has corrected themselves is left out. `candidates` are all that the caller may see, newest first.
    """
    corrections = _standing_corrections(candidates)
    placed: dict[int, bool] = {}  # In order, each with whether it is a clear match.
    for found in best_first:
        family = [found.id]
        for memory_id in family:  # The list grows, because a correction may have been corrected in turn.
            family += [correction.id for correction in reversed(corrections.get(memory_id, []))]
        for memory_id in reversed(family):
            placed[memory_id] = placed.get(memory_id, False) or found.is_clear
    replaced = {memory_id for memory_id, its_own in corrections.items() if any(each.is_own for each in its_own)}
    return [Ranked(memory_id, is_clear) for memory_id, is_clear in placed.items() if memory_id not in replaced]


def _standing_corrections(candidates: list[Candidate]) -> dict[int, list[Candidate]]:
    """By the memory that they correct. A correction stands until that memory's author changes its text again."""
    updated_at = {candidate.id: candidate.updated_at for candidate in candidates}
    corrections = defaultdict(list)
    for candidate in candidates:
        corrected = candidate.corrects_id
        if corrected is not None and corrected in updated_at and candidate.updated_at >= updated_at[corrected]:
            corrections[corrected].append(candidate)
    return corrections


def _count(terms: list[str], forms: set[str]) -> int:
    count = 0
    for form in forms:
        if form.endswith("*"):
            count += sum(term.startswith(form[:-1]) for term in terms)
        else:
            count += terms.count(form)
    return count
