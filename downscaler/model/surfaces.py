"""Smooth surfaces through gauge statistics, and return levels from surfaces of GEV parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downscaler.core.randomness import stream
from downscaler.model.gp.startup import start_gpflow
from downscaler.stats.gev import Gev
from downscaler.stats.l_moments import LMoments, weighted_moments

METRICS = ("coordinates", "ard", "cholesky")
LEAST_YEARS = 10  # of maxima at a gauge
_DRAWS = 400
_ERROR_CORRELATION_KEPT = 0.7  # a few decades overfit a correlation for each pair of gauges


@dataclass(frozen=True)
class Surface:
    mean: NDArray  # [point]
    spread: NDArray
    held_out_mean: NDArray  # [gauge]
    held_out_spread: NDArray
    facts: dict[str, Any]


def fit_surface(
    gauges: dict[str, NDArray], values: NDArray, points: dict[str, NDArray], metric: str, errors: NDArray | float = 0.0
) -> Surface:
    """A GP through `values`, [gauge], whose covariance is Matérn 3/2 + `errors` + σ² I.

    `gauges` and `points` hold `east`, `north` and any covariates. `errors` is the covariance of the values'
    sampling errors, [gauge, gauge]. `auto` takes the metric with the least leave-one-out error.
    """
    start_gpflow()
    from downscaler.model.gp.spatial import GaugeGP

    x, new = (np.column_stack(list(part.values())) for part in (gauges, points))
    centre, size = x.mean(axis=0), x.std(axis=0) + 1e-9
    size[:2] = np.sqrt(np.mean(size[:2] ** 2))  # a kilometre is the same in both directions
    level, scale = values.mean(), values.std() + 1e-12
    models, held_out, rmse = {}, {}, {}
    for name in METRICS if metric == "auto" else (metric,):
        model = GaugeGP((x - centre) / size, (values - level) / scale, np.asarray(errors) / scale**2, name)
        model.minimise(f"the {name} surface", maxiter=200, ftol=1e-6)
        models[name], held_out[name] = model, model.leave_one_out()
        rmse[name] = float(scale * np.sqrt(np.mean((held_out[name][0] - model.values) ** 2)))
    best = min(rmse, key=lambda name: rmse[name])
    inverse_lengthscales = np.linalg.norm(models[best].kernel.factor(), axis=1)
    relevance = dict(zip(gauges, inverse_lengthscales.tolist(), strict=False))
    mean, variance = models[best].predict((new - centre) / size)
    unseen, unseen_variance = held_out[best]
    return Surface(
        mean=level + scale * mean,
        spread=scale * np.sqrt(variance),
        held_out_mean=level + scale * unseen,
        held_out_spread=scale * np.sqrt(unseen_variance),
        facts={"metric": best, "leave_one_out_rmse": rmse, "relevance": relevance},
    )


@dataclass(frozen=True)
class SpatialGev:
    """GPs on the log mean, the log L-CV and the L-skewness, whose estimates are nearly independent.

    Each gauge's estimates enter with their sampling errors. Storms reach many gauges at once, so the
    errors are correlated, and the GPs are told so.
    """

    surfaces: dict[str, Surface]

    @classmethod
    def fit(cls, gauges: dict[str, NDArray], maxima: NDArray, points: dict[str, NDArray], metric: str) -> "SpatialGev":
        """`maxima` are [year, gauge], with NaN for gaps.

        Two gauges' errors have the covariance Σ_y I_y I'_y, where I_y is year y's influence on the estimate.
        """
        estimates, influence = np.empty((3, maxima.shape[1])), np.zeros((3, *maxima.shape))
        for gauge, column in enumerate(maxima.T):
            known = np.isfinite(column)
            moments, of_years = weighted_moments(column[known][None])
            estimates[:, gauge] = _to_parameters(moments)[:, 0]
            nudged = _to_parameters(moments + 1e-6 * of_years[:, 0])
            influence[:, known, gauge] = (nudged - estimates[:, [gauge]]) / 1e-6 / known.sum()
        surfaces = {}
        for name, values, part in zip(("log_mean", "log_l_cv", "l_skewness"), estimates, influence, strict=True):
            errors = part.T @ part
            errors = _ERROR_CORRELATION_KEPT * errors + (1 - _ERROR_CORRELATION_KEPT) * np.diag(errors.diagonal())
            surfaces[name] = fit_surface(gauges, values, points, metric, errors)
        return cls(surfaces)

    def return_levels(self, return_periods: NDArray) -> NDArray:
        """[3, return period, point]: the 5%, 50% and 95% points of each level."""
        count = len(self.surfaces["log_mean"].mean)
        parts = []
        for rows in np.array_split(np.arange(count), 1 + count // 2000):
            gev = _drawn([(s.mean[rows], s.spread[rows]) for s in self.surfaces.values()])
            parts.append([np.quantile(gev.level(period), [0.05, 0.5, 0.95], axis=0) for period in return_periods])
        return np.concatenate(parts, axis=-1).swapaxes(0, 1)

    def log_scores(self, maxima: NDArray) -> dict[str, float]:
        """Mean negative log densities at each gauge, of fits on the other gauges."""
        spatial, pooled = [], []
        for gauge, column in enumerate(maxima.T):
            own, others = column[np.isfinite(column)], np.delete(maxima, gauge, axis=1)
            gev = _drawn([(s.held_out_mean[[gauge]], s.held_out_spread[[gauge]]) for s in self.surfaces.values()])
            spatial.append(gev.density(own).mean(axis=0))
            pooled.append(Gev.of_moments(LMoments.of_sample(others)).density(own))
        scores = {"spatial GEV": spatial, "one GEV for all gauges": pooled}
        return {name: float(-np.log(np.concatenate(parts) + 1e-12).mean()) for name, parts in scores.items()}


def _to_parameters(weighted: NDArray) -> NDArray:
    """The log mean, the log L-CV and the L-skewness, from [3, ...] probability-weighted moments."""
    moments = LMoments.of_weighted(weighted)
    return np.array([np.log(moments.mean), np.log(moments.scale / moments.mean), moments.skewness])


def _drawn(normals: list[tuple[NDArray, NDArray]]) -> Gev:
    """[draw, point]. All points share the draws, so that the maps are smooth."""
    white = stream("spatial GEV").standard_normal((3, _DRAWS // 2, 1))
    antithetic = np.concatenate([white, -white], axis=1)
    log_mean, log_cv, skewness = (mean + spread * e for (mean, spread), e in zip(normals, antithetic, strict=True))
    return Gev.of_moments(LMoments(np.exp(log_mean), np.exp(log_mean + log_cv), skewness))
