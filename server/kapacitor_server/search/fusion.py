"""Blends the scores by keyword, of every wording, and by meaning into one. Pure.

Each array has one entry for each candidate, which is a session or an event. A wording's *sureness* is its best keyword
score as a share of its terms' weight. It is near 1 for a question in the session's own words, and near 0.3 for one that
shares only everyday words with it.

Measured, and no better: z-scores, fixed weights, and taking the mean vector off the query's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kapacitor_server.search.bm25 import Floats

QUERY_SHARE_BESIDE_ALTERNATIVES = 0.4
"""The caller gives alternatives because the query may lack the right words."""
RIVAL_RANK = 5

# Each of these tables is a line through its points: inputs first, then outputs.
_NOTES_WEIGHT_BY_SURENESS = ((0.5, 0.9), (1.5, 0.3))
_KEYWORD_WEIGHT_BY_SURENESS = ((0, 0.2, 0.55, 1), (0.3, 1, 1, 3))
_MEANING_WEIGHT_BY_LEAD = ((0.22, 0.42), (9, 2.5))

_WEAK_SURENESS = 0.5
_WEAK_HELD_SHARE = 0.9
_WEAK_CLOSENESS = 0.5


def with_notes(of_transcripts: Floats, of_notes: Floats, sureness: float) -> Floats:
    """Notes count for little once a transcript matches well, or a session that has none would lose to one that has."""
    weight = np.interp(sureness, *_NOTES_WEIGHT_BY_SURENESS)
    return np.where(of_transcripts > 0, of_transcripts + weight * of_notes, 0)


def of_all_wordings(scores_by_wording: Sequence[Floats]) -> Floats:
    """The query's own scores come first. Scores are added as they are, so a wording that matches little adds little."""
    of_query, *of_alternatives = scores_by_wording
    if not of_alternatives:
        return of_query
    total: Floats = QUERY_SHARE_BESIDE_ALTERNATIVES * of_query + np.sum(of_alternatives, axis=0)
    return total


def lead(scores: Floats) -> float:
    """How far the best stands above the fifth: 0 if they are level, and 1 if fewer than five match."""
    if np.count_nonzero(scores) < RIVAL_RANK:
        return 1
    rival = np.partition(scores[scores != 0], -RIVAL_RANK)[-RIVAL_RANK]
    return float(1 - rival / scores.max())


def blend(by_keyword: Floats, closeness: Floats, *, sureness: float, wordings: int) -> Floats:
    """Meaning decides where many candidates match the words about equally, and words where one matches them well."""
    relative = by_keyword / by_keyword.max() if by_keyword.any() else by_keyword
    keyword_weight = np.interp(sureness, *_KEYWORD_WEIGHT_BY_SURENESS)
    # Only the query is embedded, so meaning counts as much as one of the wordings.
    meaning_weight = np.interp(lead(by_keyword), *_MEANING_WEIGHT_BY_LEAD) / wordings
    blended: Floats = keyword_weight * relative + meaning_weight * _without_gaps(closeness, relative)
    return blended


def _without_gaps(closeness: Floats, relative_keyword_scores: Floats) -> Floats:
    """What has no vector yet is taken to be as close as its words suggest, so that a new session is not buried."""
    is_known = ~np.isnan(closeness)
    if is_known.all():
        return closeness
    if not is_known.any():
        return np.zeros(len(closeness))
    typical, closest = np.median(closeness[is_known]), closeness[is_known].max()
    return np.where(is_known, closeness, typical + relative_keyword_scores * (closest - typical))


class Evidence(NamedTuple):
    """How well one candidate matches one wording."""

    score: float
    total_weight: float
    """Of the wording's terms."""
    held_share: float
    """The share of that weight in the candidate's fullest window."""
    word_count: int = 1

    @property
    def is_little(self) -> bool:
        return self.score / self.total_weight < _WEAK_SURENESS and self.held_share < _WEAK_HELD_SHARE


def is_weak(by_wording: Sequence[Evidence], closeness: float) -> bool:
    """An alternative of one word is judged together with the rest, or a common word would vouch for any match."""
    if closeness >= _WEAK_CLOSENESS:
        return False
    if not by_wording:
        return True
    if any(each.word_count > 1 and not each.is_little for each in by_wording):
        return False
    as_arrays = [np.array([each.score, each.total_weight, each.held_share * each.total_weight]) for each in by_wording]
    score, total_weight, held_weight = of_all_wordings(as_arrays).tolist()
    return by_wording[0].is_little and Evidence(score, total_weight, held_weight / total_weight).is_little
