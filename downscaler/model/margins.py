"""Each site's and calendar month's margin: zero censors the latent value, and a factor scales what is left."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month, in_cycles
from downscaler.model.residuals import CorrelatedNoise
from downscaler.stats.groups import monthly_mean
from downscaler.stats.scores import in_order, quantile
from downscaler.stats.warp import Warp, soft_floor


@dataclass(frozen=True)
class Margin:
    """y = factor × amount(z) where z > threshold, and 0 elsewhere. The two give the mean and the dry share."""

    threshold: Annotated[Array, Dims("calendar_month", "site")]  # latent; -∞ where no month is dry
    factor: Annotated[Array, Dims("calendar_month", "site")]


def amounts(latent: NDArray, months: NDArray, threshold: NDArray, warp: Warp, noise: CorrelatedNoise) -> NDArray:
    """[month, site] latent values to mm/day, in place.

    A Gaussian has mass below the warp's zero even where no month is ever dry. That mass is bent into small
    amounts, over half the noise's spread, so that the threshold alone says which months are dry.
    """
    table, calendar = in_cycles(latent, months)
    wet = table > threshold[calendar]
    warp.back(soft_floor(table, warp.zero, 0.5 * noise.scale[calendar]))
    table *= wet
    return latent


def dry_share_of(values: NDArray, months: NDArray) -> NDArray:
    """[12, site], among the months that have a value."""
    return np.nan_to_num(monthly_mean(np.where(np.isnan(values), np.float32(np.nan), values == 0), months))


def threshold_for(dry_share: NDArray, latent: NDArray, warp: Warp) -> NDArray:
    """[site]: the value that this share of the [draw, site] latent values lie below.

    Where the share is not known, it is the warp's own zero.
    """
    threshold = np.select([dry_share == 0, dry_share == 1], [-np.inf, np.inf], warp.zero).astype(np.float32)
    at_times = (dry_share > 0) & (dry_share < 1)
    if at_times.any():
        threshold[at_times] = quantile(in_order(latent[:, at_times]), dry_share[at_times], plotting=0.5)
    return threshold


def calendar_masks(months: NDArray) -> dict[int, NDArray]:
    """By each calendar month that there is."""
    calendar = calendar_month(months)
    return {int(month): calendar == month for month in np.unique(calendar)}
