"""What gauges can say of each other, and of the area around them."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.sites import Sites
from downscaler.inputs.target import Record
from downscaler.stats.groups import monthly_anomalies
from downscaler.stats.kriging import nearest_cells

_MOST_GROUPS = 8  # each costs a fit


def gauge_groups(sites: Sites) -> list[NDArray]:
    """Masks over the gauges, each to be predicted from all the others. Near gauges fall into different groups.

    There are none for a grid, whose coarse means are a fair predictor, or for a single gauge.
    """
    if not sites.are_gauges or len(sites) == 1:
        return []
    count = min(len(sites), _MOST_GROUPS)
    group = np.full(len(sites), -1)
    for site, near in enumerate(nearest_cells(sites.points, sites.points, count)):
        sizes = np.bincount(group[group >= 0], minlength=count)
        group[site] = np.argmin(np.where(np.isin(np.arange(count), group[near]), len(sites), 0) + sizes)
    return [group == number for number in np.unique(group)]


def neighbour_correlation(record: Record) -> float:
    """The median correlation of a gauge's cube-root anomalies with its nearest's; 1 if no two can be compared."""
    anomalies = monthly_anomalies(np.cbrt(record.values), record.months)
    nearest = nearest_cells(record.sites.points, record.sites.points, 2)[:, -1]
    both = np.isfinite(anomalies + anomalies[:, nearest])
    one, other = np.where(both, anomalies, 0), np.where(both, anomalies[:, nearest], 0)
    scale = np.sqrt((one**2).sum(axis=0) * (other**2).sum(axis=0))
    correlations = (one * other).sum(axis=0)[scale > 0] / scale[scale > 0]
    return max(float(np.median(correlations)), 0.0) if len(correlations) else 1.0
