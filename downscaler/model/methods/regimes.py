"""Precipitation regimes, by soft k-means on the sites' series. Coordinates play no part."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from downscaler.core.calendars import calendar_month
from downscaler.stats.cycles import mean_cycle
from downscaler.stats.linear import leading_patterns

_COMPONENTS, _SWEEPS = 10, 100


def memberships(latent: NDArray, months: NDArray, count: int) -> NDArray:
    """[regime, site], summing to one: fuzzy c-means with exponent 2. The wettest regime is first.

    From a k-means start, u_ks ∝ 1 / |x_s - c_k|² and c_k = Σ_s u²_ks x_s / Σ_s u²_ks take turns, where x_s
    holds the leading components of site s's series. Bezdek, Ehrlich and Full (1984),
    doi:10.1016/0098-3004(84)90020-7.
    """
    from sklearn.cluster import KMeans

    series = np.where(np.isnan(latent), mean_cycle(latent, months)[calendar_month(months)], latent).T
    centred = series - series.mean(axis=0)
    points = centred @ leading_patterns(centred, _COMPONENTS)[0].T
    count = min(count, len(np.unique(points, axis=0)))
    centres = KMeans(count, n_init=4, random_state=0).fit(points).cluster_centers_
    for _ in range(_SWEEPS):
        nearness = 1 / (cdist(centres, points, "sqeuclidean") + 1e-12)
        shares = nearness / nearness.sum(axis=0)
        centres = shares**2 @ points / (shares**2).sum(axis=1, keepdims=True)
    wetness = shares @ series.mean(axis=1) / shares.sum(axis=1)
    return shares[np.argsort(-wetness)]
