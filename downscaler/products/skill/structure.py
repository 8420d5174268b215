"""How values hang together in space and time, from a few members at a sample of the sites."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from downscaler.core.sites import Sites
from downscaler.stats.groups import lag_correlation, monthly_anomalies

KEPT_MEMBERS = 5
_SITES_KEPT = 2000
_SITES_PAIRED = 300  # for the correlation by distance
_DISTANCES = np.array([0, 25, 50, 100, 200, 400, 800, 1600])  # km
_QUANTILES = np.array([1, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99, 99.5]) / 100


def kept_sites(count: int) -> NDArray:
    """The numbers of the sites that `structure` needs: all, unless there are thousands."""
    return np.union1d(_evenly(count, _SITES_KEPT), _evenly(count, _SITES_PAIRED))


def structure(values: NDArray, months: NDArray, sites: Sites) -> dict[str, Any]:
    """Of [month, member, kept site]: the correlations of the anomalies, and the values' quantiles.

    `memory` is the mean lag-1 correlation. `spatial_correlation` is the mean correlation of pairs of sites
    in bins of distance. A missing anomaly counts as zero.
    """
    anomalies = np.nan_to_num(monthly_anomalies(values, months))
    paired = _evenly(len(sites), _SITES_PAIRED)
    series = anomalies[:, :, np.searchsorted(kept_sites(len(sites)), paired)].reshape(-1, len(paired))
    series /= np.linalg.norm(series, axis=0) + 1e-12
    one, other = np.triu_indices(len(paired), 1)
    correlation = (series.T @ series)[one, other]
    distance = np.linalg.norm(sites.points[paired][one] - sites.points[paired][other], axis=1)
    bins = np.searchsorted(_DISTANCES, distance)
    return {
        "memory": float(lag_correlation(anomalies, months).mean()),
        "distance_km": _bin_means(bins, distance),
        "spatial_correlation": _bin_means(bins, correlation),
        "quantile_levels": _QUANTILES.tolist(),
        "quantiles": np.quantile(values[np.isfinite(values)], _QUANTILES).tolist(),
    }


def _evenly(count: int, most: int) -> NDArray:
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).astype(int)


def _bin_means(bins: NDArray, values: NDArray) -> list[float]:
    """Of the bins that are not empty."""
    count = np.bincount(bins)
    return (np.bincount(bins, values)[count > 0] / count[count > 0]).tolist()
