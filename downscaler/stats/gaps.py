"""Filling gaps with values that are as variable as the real ones."""

import numpy as np
from numpy.typing import NDArray

_SWEEPS = 4
_DONORS = 10  # on each side


def simulated_gaps(scores: NDArray, neighbours: NDArray, rng: np.random.Generator) -> NDArray:
    """[day, series] standard scores, with each NaN drawn given the series' `neighbours`, [series, k].

    A series is regressed on what is given, and a gap takes the real value of a day with about the same prediction.
    At first, only the mean of the neighbours that have a value is given. In each later sweep it is every neighbour,
    and their mean on the days before and after. These are chained equations with predictive mean matching (van Buuren
    and Groothuis-Oudshoorn 2011, doi:10.18637/jss.v045.i03). They keep each series' own distribution, and need no
    two to overlap.
    """
    missing, filled = np.isnan(scores).T, np.nan_to_num(scores).T.copy()
    others = {s: neighbours[s][neighbours[s] != s] for s in np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1))}
    for series, near in others.items():
        count = np.maximum((~missing[near]).sum(axis=0), 1)
        _redraw(filled[series], missing[series], (np.nansum(scores[:, near], axis=1) / count)[:, None], rng)
    for _ in range(_SWEEPS):
        for series, near in others.items():
            mean = filled[near].sum(axis=0) / max(len(near), 1)
            _redraw(
                filled[series], missing[series], np.vstack([filled[near], np.roll(mean, 1), np.roll(mean, -1)]).T, rng
            )
    return np.ascontiguousarray(filled.T)


def _redraw(values: NDArray, gaps: NDArray, given: NDArray, rng: np.random.Generator) -> None:
    """[day] values in place, from [day, regressor]."""
    known, real = given[~gaps], values[~gaps]
    predicted = given @ np.linalg.solve(known.T @ known + np.eye(given.shape[1]), known.T @ real)
    predicted += 1e-6 * rng.standard_normal(len(predicted))  # with no neighbour, any day is a donor
    order = predicted[~gaps].argsort()
    place = np.searchsorted(predicted[~gaps][order], predicted[gaps]).clip(_DONORS, len(order) - _DONORS)
    values[gaps] = real[order.take(place + rng.integers(-_DONORS, _DONORS, len(place)), mode="clip")]
