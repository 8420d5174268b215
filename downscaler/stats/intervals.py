"""The parts of a 90% interval."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

TAIL = 0.05  # on each side
NORMAL_REACH = float(ndtri(1 - TAIL))  # in standard errors


def wilson(share: NDArray, trials: NDArray) -> NDArray:
    """[2, ...]: the chances p for which |share - p| = 1.645 sqrt(p (1 - p) / trials), Wilson's score interval.

    An event that was never seen gets 0 to 2.7 / (trials + 2.7).
    """
    pull = NORMAL_REACH**2 / trials
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (np.array([share + pull / 2 - reach, share + pull / 2 + reach]) / (1 + pull)).clip(0, 1)


def crossing(curve: NDArray, level: NDArray) -> NDArray:
    """Where a curve first reaches the level, as a fractional position on its first axis; an end if it never does."""
    rising = np.maximum.accumulate(curve, axis=0)
    return ((level - rising[:-1]) / np.maximum(np.diff(rising, axis=0), 1e-30)).clip(0, 1).sum(axis=0)


def normal_percentile(values: NDArray, percentile: float) -> NDArray:
    """[sample, series] to [series]: mean + z × standard deviation, of the values that are there; NaN under three."""
    known = np.ma.masked_invalid(values.astype(float))
    found = known.mean(axis=0) + ndtri(percentile / 100) * known.std(axis=0, ddof=1)
    return np.where(known.count(axis=0) >= 3, found.filled(np.nan), np.nan)
