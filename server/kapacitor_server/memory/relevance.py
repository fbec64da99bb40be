"""Ranks memories for a query, by their words and their meaning. Pure."""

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


class Candidate(Struct, frozen=True):
    id: int
    terms: list[str]


class Ranked(NamedTuple):
    id: int
    words_held: int = 0
    """How many of the query's words it holds."""
    overlap: float = 0
    """What share those are of the query's words, or of the memory's if it has fewer."""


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
            best_first.append(Ranked(candidate.id, held, held / min(len(words), len(set(candidate.terms)))))
        elif closeness[position] >= LEAST_CLOSENESS:
            best_first.append(Ranked(candidate.id))
    return best_first


def _count(terms: list[str], forms: set[str]) -> int:
    count = 0
    for form in forms:
        if form.endswith("*"):
            count += sum(term.startswith(form[:-1]) for term in terms)
        else:
            count += terms.count(form)
    return count
