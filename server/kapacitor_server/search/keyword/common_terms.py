"""Spares a large search the postings of terms that are nearly everywhere: they cost most to read, and say least."""

from collections.abc import Sequence

import numpy as np

from kapacitor_server.search.arguments import MAX_LIMIT, MAX_OFFSET
from kapacitor_server.search.keyword.postings import Postings, ScoredTerm
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.query import Forms

LARGE_SCOPE_WINDOWS = 5000
COMMON_SHARE = 0.25
_ALWAYS_READ = 3
_SAMPLED_WINDOWS = 64
_DEEPEST_PAGE = MAX_OFFSET + MAX_LIMIT + 1


async def read_terms(index: IndexReader, terms: Sequence[Forms], has_phrase: bool, read_all: bool) -> list[ScoredTerm]:
    """A term that is not read still counts wherever an event is scored. Its frequency comes from a sample."""
    fewest_to_read = 0 if has_phrase else _ALWAYS_READ
    if read_all or len(terms) <= fewest_to_read or index.total_windows < LARGE_SCOPE_WINDOWS:
        return list(map(ScoredTerm, terms, await index.postings(terms)))

    sample = await index.slots(await index.sample_windows(_SAMPLED_WINDOWS), terms)
    shares = np.count_nonzero(sample.masks, axis=0) / max(len(sample.masks), 1)
    rarest_first = np.argsort(shares, kind="stable").tolist()
    uncommon_count = int(np.count_nonzero(shares < COMMON_SHARE))
    read = await index.postings([terms[number] for number in rarest_first[: max(fewest_to_read, uncommon_count)]])
    # Without a phrase these terms alone supply the candidates, and there must be enough for any page.
    while not has_phrase and len(read) < len(terms) and _sessions_holding(read) < _DEEPEST_PAGE:
        next_rarest = terms[rarest_first[len(read)]]
        read += await index.postings([next_rarest])

    postings_by_number = dict(zip(rarest_first, read, strict=False))
    return [
        ScoredTerm(forms, postings_by_number[number])
        if number in postings_by_number
        else ScoredTerm(forms, Postings.empty(), sampled_share=shares[number])
        for number, forms in enumerate(terms)
    ]


def _sessions_holding(postings: list[Postings]) -> int:
    windows_by_session = np.bincount(np.concatenate([found.sessions for found in postings]))
    return int(np.count_nonzero(windows_by_session))
