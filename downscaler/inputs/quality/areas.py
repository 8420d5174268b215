"""What is refused in the mean of a grid."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import describe
from downscaler.core.errors import InputError
from downscaler.core.variables import believable_range
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.quality import stretches
from downscaler.inputs.quality.notes import WHOLE
from downscaler.inputs.quality.review import Review
from downscaler.stats.groups import area_mean

_SAMPLED = 256  # cells, that stand for a grid's mean


def check_area(review: Review, months: NDArray, values: NDArray) -> None:
    """A fault in a file or in a model's output touches all cells alike, so some of them show it."""
    held = np.flatnonzero(np.isfinite(values[:: len(values) // 12 + 1]).any(axis=0))
    if not len(held):
        return
    sample = values[:, held[:: len(held) // _SAMPLED + 1]]
    mean = area_mean(sample, np.ones(sample.shape[1]))
    months, sample, mean = (part[np.isfinite(mean)] for part in (months, sample, mean))
    if review.is_rain:
        for stretch in stretches.odd_amounts(months, mean[:, None], is_observed=review.request.is_observed):
            raise review.other_order(months, stretch, f"its {review.request}")
        if odd := stretches.odd_months(months, mean):
            # Observed months can be all but rainless. That a whole file is so is too much of a coincidence.
            is_own_file = any(len(held) and np.isin(held, months[odd.rows]).all() for held in review.files.values())
            if odd.ratio > 1 or is_own_file or not review.request.is_observed:
                raise review.other_order(months, odd, f"its {review.request}")
            review.notes.find(WHOLE, "no rain anywhere, unlike all other years,", months[odd.rows])
        return
    is_flat = np.fmax.reduce(sample, axis=1) == np.fmin.reduce(sample, axis=1)
    if sample.shape[1] >= 4 and is_flat.any() and is_flat.mean() < 0.9:
        raise InputError(
            f"{review.files_of(months[is_flat])}: its {review.request} is {mean[is_flat][0]:.5g} in every cell in "
            f"{describe(months[is_flat])}, as if those were never written. Replace the file."
        )
    require_no_jump(months, mean, review.request, review.files_of)


def require_no_jump(months: NDArray, mean: NDArray, request: Request, files_of: Callable[[NDArray], str]) -> None:
    """For an area's mean [month] of any variable but precipitation."""
    by_ratio = request.definition.change == "ratio"
    width = np.ptp(believable_range(request.variable, request.level))
    series = np.log(np.maximum(mean, 1e-9 * width)) if by_ratio else mean
    rows, size = stretches.jumps(
        months, series, *((np.log(6), np.log(2)) if by_ratio else (0.15 * width, 0.04 * width))
    )
    if len(rows):
        by = f"a factor of {np.exp(size):.3g}" if by_ratio else f"{size:+.3g} {request.definition.units}"
        raise InputError(
            f"{files_of(months[rows])}: its {request} jumps by {by} in {describe(months[rows])}, far "
            "more than it otherwise varies. Part of it is in other units, or is broken: correct or replace it."
        )
