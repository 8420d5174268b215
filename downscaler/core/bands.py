"""A domain in pieces of bounded size: stretches of years at all sites, and bands of sites in all years."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import year_of
from downscaler.core.sites import Sites

STRETCH_BYTES = 32 * 2**20
BAND_SITES = 1024
SLAB_BYTES = 4 * 2**20

Selection = slice | NDArray  # of the sites


@dataclass(frozen=True)
class Band:
    rows: slice  # of the frame's first axis; the last may reach beyond it
    sites: Selection
    size: int  # how many sites


def bands_of(sites: Sites) -> list[Band]:
    """Equal runs of the frame's rows, so that a store's chunks can follow them. Those without sites are left out.

    Each has at most `BAND_SITES`, or else one row. Even a few rows make two bands, for two workers to share.
    """
    height = sites.shape[0]
    row = sites.index // math.prod(sites.shape[1:])
    most_rows = max(1, BAND_SITES // np.bincount(row).max())
    rows = math.ceil(height / max(2, math.ceil(height / most_rows)))
    bands = []
    for first in range(0, height, rows):
        if len(inside := np.flatnonzero(row // rows == first // rows)):
            bands.append(Band(slice(first, first + rows), _as_slice(inside), len(inside)))
    return bands


def joined(bands: Sequence[Band], parts: Sequence[NDArray]) -> NDArray:
    """[..., site] from the same in each of all the bands."""
    whole = np.empty((*parts[0].shape[:-1], sum(band.size for band in bands)), dtype=parts[0].dtype)
    for band, part in zip(bands, parts, strict=True):
        whole[..., band.sites] = part
    return whole


def years_in_a_stretch(sites: int) -> int:
    """Of float32 values."""
    return max(1, STRETCH_BYTES // (4 * 12 * sites))


def stretches_of(months: NDArray, sites: int) -> list[slice]:
    """Rows of ascending `months`, in whole years."""
    return in_stretches(months, years_in_a_stretch(sites))


def in_stretches(months: NDArray, years: int) -> list[slice]:
    """Rows of ascending `months`, or of the months of days, so many years at a time."""
    starts = np.unique(year_of(months), return_index=True)[1][::years].tolist()
    return [slice(start, stop) for start, stop in pairwise([*starts, len(months)])]


def slabs_of(values: NDArray) -> list[slice]:
    """Rows of a table, few enough to stay in the processor's cache. They come in twelves, in case they are months."""
    rows, columns = values.shape
    step = 12 * max(1, SLAB_BYTES // (values.itemsize * 12 * columns))
    return [slice(first, first + step) for first in range(0, rows, step)]


def _as_slice(positions: NDArray) -> Selection:
    """Where ascending positions allow, since slicing is far quicker than indexing."""
    if len(positions) and positions[-1] - positions[0] == len(positions) - 1:
        return slice(int(positions[0]), int(positions[-1]) + 1)
    return positions
