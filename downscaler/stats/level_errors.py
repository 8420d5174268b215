"""How far a return level that was fitted by L-moments may lie from the truth: a generalised pivotal interval.

Both distributions are location + scale (1 - exp(-k y)) / k, where y is a standard Gumbel or normal value. So for a
simulated sample of y there is one k at which its L-skewness is the observed one, and one location and scale at which
its λ1 and λ2 are. The levels under those parameters, over many samples, are the fiducial distribution of the true
level. In units of λ2 that depends only on the L-skewness, the sample's size and the return period, and is tabulated.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from downscaler.core.randomness import stream
from downscaler.stats.gev import SKEWNESS_RANGE, GeneralisedNormal, Gev
from downscaler.stats.intervals import TAIL, crossing
from downscaler.stats.l_moments import LMoments, moments_of_ordered

_SIZES = np.array([320, 80, 40, 20, 10, 4])
_SKEWNESSES = np.linspace(*SKEWNESS_RANGE, 10)
_SAMPLES = 1000  # puts each end's probability within 0.007 of its 0.05
_SHAPES = {Gev: np.linspace(-0.6, 1.5, 16), GeneralisedNormal: np.linspace(-1.5, 1.5, 16)}  # none is zero


def level_errors(
    kind: type[Gev | GeneralisedNormal], return_periods: NDArray, skewness: NDArray, size: NDArray
) -> NDArray:
    """[2, ..., return period, series]: how many λ2 the 90% interval reaches below and above the fitted level.

    `skewness` and `size`, the number of independent values, broadcast to [..., return period, series].
    """
    by_size = np.interp(size**-0.5, np.r_[0, _SIZES**-0.5], np.arange(len(_SIZES) + 1))
    by_skewness = (skewness - _SKEWNESSES[0]) / (_SKEWNESSES[1] - _SKEWNESSES[0])
    where = np.array(np.broadcast_arrays(by_size, by_skewness, np.arange(len(return_periods))[:, None]))
    table = _table(kind, tuple(return_periods))  # type: ignore[arg-type]
    return np.array([ndimage.map_coordinates(side, where, order=1, mode="nearest") for side in table]) / np.sqrt(size)


@cache
def _table(kind: type[Gev | GeneralisedNormal], return_periods: tuple[float, ...]) -> NDArray:
    """[2, size, skewness, return period]: the reaches times √size. An endless sample, the first, has them equal."""
    periods = np.array(return_periods)
    fitted = kind.of_moments(LMoments(np.zeros(1), np.ones(1), _SKEWNESSES[:, None])).level(periods)
    by_size = []
    for size in _SIZES:
        low, high = np.quantile(_true_levels(kind, periods, int(size)), [TAIL, 1 - TAIL], axis=0)
        by_size.append(np.maximum([fitted - low, high - fitted], 0) * np.sqrt(size))
    return np.stack([np.broadcast_to(by_size[0].mean(axis=0), by_size[0].shape), *by_size], axis=1)


def _true_levels(kind: type[Gev | GeneralisedNormal], return_periods: NDArray, size: int) -> NDArray:
    """[sample, skewness, return period], given that the sample's λ1 is 0 and its λ2 is 1."""
    shape, mean, scale = _solved(kind, size)[..., None]  # type: ignore[arg-type]
    return (kind(np.zeros(1), np.ones(1), shape).level(return_periods) - mean) / scale


@cache
def _solved(kind: type[Gev | GeneralisedNormal], size: int) -> NDArray:
    """[3, sample, skewness]: the k that gives each sample each skewness, and its λ1 and λ2 in standard form."""
    shapes = _SHAPES[kind]
    chances = -np.sort(-stream("level errors", size).random((_SAMPLES, size)), axis=1)
    standard = kind(np.zeros(1), np.ones(1), shapes[:, None, None])
    sample = LMoments.of_weighted(moments_of_ordered(standard.level(1 / chances)))  # [shape, sample]
    position = crossing(-sample.skewness[:, :, None], -_SKEWNESSES)  # among the shapes, [sample, skewness]
    where = [position, np.broadcast_to(np.arange(_SAMPLES)[:, None], position.shape)]
    mean, scale = (
        ndimage.map_coordinates(part, where, order=1, mode="nearest") for part in (sample.mean, sample.scale)
    )
    return np.array([np.interp(position, np.arange(len(shapes)), shapes), mean, scale])
