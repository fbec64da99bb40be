"""BM25, for whatever is being ranked: sessions, or memories. Pure."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_K1 = 1.2
_LENGTH_SHARE = 0.75


def idf(total: float, holding: Floats) -> Floats:
    """Each term's weight, from how many of `total` texts hold it. Of 100 texts, 1 gives 4.2 and 50 give 0.7."""
    lacking = np.maximum(total, holding) - holding
    return np.log1p((lacking + 0.5) / (holding + 0.5))


def saturation(lengths: Floats) -> Floats:
    """How many occurrences it takes, in a text of each length, to earn half of a term's weight."""
    average = max(float(lengths.mean()), 1)
    return _K1 * (1 - _LENGTH_SHARE + _LENGTH_SHARE * lengths / average)


def bm25(counts: Floats, saturations: Floats, weights: Floats) -> Floats:
    """Each text's score. `counts` is by text and term."""
    share_earned = counts / (counts + saturations[:, None])
    return share_earned @ weights
