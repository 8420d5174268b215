"""Values that repeat: a gauge that is stuck, and one column copied into another."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.randomness import stream

_LEAST_CHANGES = 8  # within a month of days or a year of months, so that two gauges cannot agree by chance


def constant_runs(values: NDArray, least: int, *, is_rain: bool) -> Iterator[tuple[int, slice]]:
    """The site and the rows of each run of `least` or more equal values in [row, site]. Dry spells are none."""
    same = values[1:] == values[:-1]
    if is_rain:
        same &= values[1:] > 0
    # A long run has equal pairs at both ends, which few others have.
    for site in np.flatnonzero((same[least - 2 :] & same[: max(len(same) - least + 2, 0)]).any(axis=0)):
        edges = np.flatnonzero(np.diff(same[:, site], prepend=False, append=False)).reshape(-1, 2)
        for first, last in edges[np.diff(edges)[:, 0] >= least - 1]:
            yield site, slice(first, last + 1)


def copies(blocks: NDArray, values: NDArray) -> dict[tuple[int, int], NDArray]:
    """For each pair of sites, the rows in which they have the same `values` [row, site].

    `blocks` [row] ascend, and are the months of days or the years of months. Blocks are compared by a random
    projection. A copy needs one block with much variety, and takes in the equal blocks on both sides of that.
    """
    _, starts, block = np.unique(blocks, return_index=True, return_inverse=True)
    ends = np.r_[starts, len(blocks)]
    weights = sparse.csr_array((stream("copies").uniform(1, 2, len(blocks)), np.arange(len(blocks)), ends))
    marks = weights @ np.nan_to_num(values)  # [block, site]
    order = np.argsort(marks, axis=1, kind="stable")
    ascending = np.take_along_axis(marks, order, axis=1)
    seeds = defaultdict(list)
    for at, rank in np.argwhere((np.diff(ascending, axis=1) == 0) & (ascending[:, 1:] != 0)):
        one, other = order[at, rank : rank + 2]
        if (np.abs(np.diff(values[ends[at] : ends[at + 1], one])) > 0.01).sum() >= _LEAST_CHANGES:
            seeds[one, other].append(at)
    found = {}
    for (one, other), varied in seeds.items():
        equal = marks[:, one] == marks[:, other]
        run = np.cumsum(~equal)
        copied = equal & np.isin(run, run[varied])
        found[one, other] = np.flatnonzero(copied[block] & np.isfinite(values[:, one]))
    return found
