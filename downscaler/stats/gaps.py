"""Filling gaps with values that are as variable as the real ones."""

import numpy as np
from numpy.typing import NDArray

_SWEEPS = 4
_DONORS = 10  # on each side


def simulated_gaps(scores: NDArray, neighbours: NDArray, rng: np.random.Generator) -> NDArray:
    """[day, series] standard scores, with each NaN drawn given the series' `neighbours`, [series, k].

    Gaps start as the neighbours' mean. In each sweep, every series is regressed on its neighbours, and on their mean
    of the days before and after. A gap then takes the real value of a day that has about the same prediction. These
    are chained equations with predictive mean matching (van Buuren and Groothuis-Oudshoorn 2011,
    doi:10.18637/jss.v045.i03), which keep each series' own distribution, and need no two to overlap.
    """
    missing = np.isnan(scores)
    gappy = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))
    filled = np.nan_to_num(scores).T.copy()
    for series in gappy:
        around = scores[np.ix_(missing[:, series], neighbours[series])]
        filled[series, missing[:, series]] = np.nansum(around, axis=1) / np.maximum(np.isfinite(around).sum(axis=1), 1)
    for series in np.tile(gappy, _SWEEPS):
        gaps, others = missing[:, series], filled[neighbours[series][neighbours[series] != series]]
        mean = others.sum(axis=0) / max(len(others), 1)
        given = np.vstack([others, np.roll(mean, 1), np.roll(mean, -1)]).T
        known, real = given[~gaps], filled[series, ~gaps]
        predicted = given @ np.linalg.solve(known.T @ known + np.eye(given.shape[1]), known.T @ real)
        predicted += 1e-6 * rng.standard_normal(len(predicted))  # with no neighbour, any day is a donor
        order = predicted[~gaps].argsort()
        place = np.searchsorted(predicted[~gaps][order], predicted[gaps]).clip(_DONORS, len(order) - _DONORS)
        filled[series, gaps] = real[order.take(place + rng.integers(-_DONORS, _DONORS, len(place)), mode="clip")]
    return np.ascontiguousarray(filled.T)
