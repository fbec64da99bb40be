"""Blends the rankings by keyword and by meaning into one. Pure."""

from collections.abc import Hashable, Sequence

import numpy as np

from kapacitor_server.search.bm25 import Floats
from kapacitor_server.search.matches import Match

MEANING_SHARE = 0.35
BLENDED = 16
"""So many of each ranking are blended. The rest of the keyword ranking follows, so that pages stay in step."""
_ABSENT_SHARE = 0.9


def fuse(
    by_keyword: Sequence[Match], by_meaning: Sequence[Match], *, per_session: bool, keyword_must_match: bool
) -> list[Match]:
    """Where both engines found the same session, the keyword engine's event is the one shown."""

    def identity(match: Match) -> Hashable:
        return match.session_id if per_session else match.location

    keyword = {identity(match): match for match in by_keyword[:BLENDED]}
    meaning = {identity(match): match for match in by_meaning}
    candidates: dict[Hashable, Match] = {}
    if not keyword_must_match:
        close = [match for match in by_meaning if not match.is_weak]
        candidates |= {identity(match): match for match in close[:BLENDED]}
    candidates |= keyword
    if not candidates:
        return []

    keyword_scores = standardised([keyword[key].score if key in keyword else None for key in candidates])
    meaning_scores = standardised([meaning[key].score if key in meaning else None for key in candidates])
    blended_scores = (1 - MEANING_SHARE) * keyword_scores + MEANING_SHARE * meaning_scores
    unordered = list(candidates.values())
    blended = [unordered[position] for position in np.argsort(-blended_scores, kind="stable")]
    return blended + [match for match in by_keyword[BLENDED:] if identity(match) not in candidates]


def standardised(scores: Sequence[float | None]) -> Floats:
    """Z-scores, which put the two engines on one scale. None counts as a little below the lowest score."""
    lowest = min((score for score in scores if score is not None), default=0)
    values = np.array([lowest * _ABSENT_SHARE if score is None else score for score in scores], float)
    z_scores: Floats = (values - values.mean()) / (values.std() + 1e-9)
    return z_scores
