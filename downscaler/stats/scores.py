"""Scores of ensembles against observations. Members run along the first axis, sorted, NaN last."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray


def in_order(members: NDArray) -> NDArray:
    """[member, ...] sorted along the members, as the scores take them."""
    # Sorting is far quicker once each value's members lie next to each other in memory.
    members_last = np.ascontiguousarray(np.moveaxis(members, 0, -1))
    return np.moveaxis(np.sort(members_last), -1, 0)


def count(happens: NDArray) -> NDArray:
    """[member, ...] of booleans to [...]: how many are true."""
    return happens.sum(axis=0, dtype=np.int16 if len(happens) < 2**14 else int)  # short integers add faster


def total(ordered: NDArray) -> NDArray:
    """[member, ...] to [...]: the sum in double precision. Missing members do not count."""
    return (np.nan_to_num(ordered) if _any_missing(ordered) else ordered).sum(axis=0, dtype=float)


def _any_missing(ordered: NDArray) -> bool:
    return bool(np.isnan(ordered[-1]).any())


def _size(ordered: NDArray) -> NDArray:
    """The number of members that are there: one number, unless some are missing."""
    return count(np.isfinite(ordered)).astype(int) if _any_missing(ordered) else np.array(len(ordered))


def crps(ordered: NDArray, observed: NDArray, *, fair: bool = True) -> NDArray:
    """One of the two `crps_estimators`."""
    return crps_estimators(ordered, observed)[0 if fair else 1]


def crps_estimators(ordered: NDArray, observed: NDArray) -> tuple[NDArray, NDArray]:
    """The continuous ranked probability score, E|X - y| - E|X - X'| / 2, in the values' units: fair, and plain.

    `ordered` is [member, ...] and `observed` [...]. With the members sorted, the sum over pairs is
    2 Σ (2i - n - 1) x(i), which holds for their errors x(i) - y too. The fair form (Ferro 2014,
    doi:10.1002/qj.2270) leaves out each member's pair with itself, and so does not depend on the ensemble's size.
    Missing members do not count; a missing observation gives NaN.
    """
    size, errors = np.maximum(_size(ordered), 1), ordered - observed
    if _any_missing(ordered):
        errors = np.where(np.isnan(ordered) & np.isfinite(observed), 0, errors)
    ranks = np.arange(1, len(ordered) + 1, dtype=errors.dtype)
    pairs = np.tensordot(2 * ranks - len(ordered) - 1, errors, 1)
    if _any_missing(ordered):
        pairs = pairs + (len(ordered) - size) * errors.sum(axis=0)
    distance = np.abs(errors).sum(axis=0) / size
    return distance - pairs / (size * np.maximum(size - 1, 1)), distance - pairs / size**2


def quantile(ordered: NDArray, level: float | NDArray, plotting: float = 0.0) -> NDArray:
    """[member, ...] to [...]: linear between order statistics, the i-th of n standing at (i - a) / (n + 1 - 2a).

    `plotting` is a. Zero is Weibull's quantile, which a new value exceeds with just the stated chance, and 3/8
    is Blom's: types 6 and 9 of Hyndman and Fan (1996, doi:10.1080/00031305.1996.10473566).
    Missing members do not count; with none the result is NaN.
    """
    size = _size(ordered)
    position = np.clip(level * (size + 1 - 2 * plotting) + plotting - 1, 0, np.maximum(size - 1, 0))
    below = _at_rank(ordered, np.floor(position))
    above = _at_rank(ordered, np.ceil(position))
    return below + (position % 1).astype(ordered.dtype) * (above - below)


def sample_quantiles(
    sample: NDArray, levels: Sequence[float], method: Literal["weibull", "normal_unbiased"]
) -> NDArray:
    """[member, ...], unsorted and all finite, to [level, ...]: as `quantile`, by Weibull's or Blom's positions.

    For a few levels this partitions in half the time of sorting.
    """
    members_last = np.moveaxis(sample, 0, -1).copy()
    return np.quantile(members_last, levels, axis=-1, method=method, overwrite_input=True).astype(sample.dtype)


def _at_rank(ordered: NDArray, rank: NDArray) -> NDArray:
    if not rank.ndim:
        return ordered[int(rank)]
    index = np.broadcast_to(rank.astype(int), ordered.shape[1:])
    return np.take_along_axis(ordered, index[None], axis=0)[0]


def covered(ordered: NDArray, observed: NDArray, level: float = 0.9) -> NDArray:
    """1 where the central interval holds the observation, 0 where not, NaN where there is none."""
    low, high = quantile(ordered, (1 - level) / 2), quantile(ordered, (1 + level) / 2)
    return np.where(np.isnan(observed), np.nan, (low <= observed) & (observed <= high))


def rank_share(ordered: NDArray, observed: NDArray, rng: np.random.Generator) -> NDArray:
    """The observation's rank among the members, from 0 to 1 and uniform if they are calibrated.

    (below + u (ties + 1)) / (n + 1), with u uniform, so that ties such as dry months spread evenly.
    Missing members do not count; a missing observation gives NaN.
    """
    below, ties = count(ordered < observed), count(ordered == observed)
    share = (below + rng.random(observed.shape) * (ties + 1)) / (_size(ordered) + 1)
    return np.where(np.isnan(observed), np.nan, share)


def log_loss(mean: NDArray, spread: NDArray, observed: NDArray) -> NDArray:
    """The negative log density of a Gaussian: ½ log(2π σ²) + (y - μ)² / (2σ²)."""
    return 0.5 * np.log(2 * np.pi * spread**2) + 0.5 * ((observed - mean) / spread) ** 2
