"""A threshold that few new samples pass, from a set that may be small."""

import math

import numpy as np

from mcugen.ir.numerics import Array

TAIL_SHARE, LEAST_TAIL = 0.1, 8  # of the scores, which show how the tail falls off


def upper_limit(scores: Array, share: float, caution: float = 1.0) -> float:
    """A score that at most about this share of new samples passes. It errs by `caution` standard errors.

    Where the set is too small to have such a rank, its tail is continued as an exponential one.
    """
    ranked = np.sort(np.asarray(scores, np.float64))[::-1]
    expected = share * (len(ranked) + 1)
    if (rank := math.floor(expected - caution * math.sqrt(expected))) >= 1:
        return float(ranked[min(rank, len(ranked)) - 1])
    if (count := min(max(round(TAIL_SHARE * len(ranked)), LEAST_TAIL), len(ranked) - 1)) < 1:
        return math.inf
    excess = float(np.mean(ranked[:count] - ranked[count]))
    reach = math.log((count + 1) / expected) * (1 + caution / math.sqrt(count))
    return max(float(ranked[count] + excess * reach), float(ranked[0]))


def stretches(groups: Array, count: int) -> Array:
    """For each sample, which of so many stretches of its group it lies in. A log's neighbours stay together."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    places = np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.asarray(places * count // sizes[groups])
