"""A written note as a field of its own. A word counts for more in its few sentences than in a long transcript."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kapacitor_server.search.bm25 import Floats, bm25, saturation
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.query import Forms
from kapacitor_server.search.texts import Tier


async def note_scores(index: IndexReader, terms: Sequence[Forms], weights: Floats) -> Floats:
    """By position in the corpus. The weights come from the transcripts, so they hold however few sessions have a note."""
    holds = np.zeros((len(index.corpus), len(terms)))
    lengths = np.zeros(len(index.corpus))
    for number, postings in enumerate(await replace(index, tiers=[Tier.NOTES]).postings(terms)):
        holds[postings.sessions, number] = 1
        lengths[postings.sessions] = postings.term_counts
    matching = np.flatnonzero(lengths)
    scores = np.zeros(len(index.corpus))
    if len(matching):
        scores[matching] = bm25(holds[matching], saturation(lengths[matching]), weights)
    return scores
