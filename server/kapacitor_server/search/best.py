"""Picks the best of many scores without sorting them all. Pure."""

import numpy as np
from numpy.typing import NDArray


def best_of(scores: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """The positions of the highest scores, best first, and the last of equal ones first. NaN is left out."""
    positions = np.flatnonzero(~np.isnan(scores))
    if len(positions) > count:
        lowest_wanted = np.partition(scores[positions], -count)[-count]
        positions = np.flatnonzero(scores >= lowest_wanted)
    return positions[np.argsort(scores[positions], kind="stable")[::-1][:count]]
