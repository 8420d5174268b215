"""Skill scores, overall, by season and by site, with intervals from resampling years."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import SEASONS, season_of, year_of
from downscaler.core.randomness import stream
from downscaler.core.sites import Sites
from downscaler.job import PERCENTILE_EVENTS
from downscaler.products.skill.forecasts import COVERAGES
from downscaler.stats.groups import group_mean, lag_correlation, monthly_anomalies

_RESAMPLES = 999
_RELIABILITY_EDGES = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.001])
_DISTANCES = np.array([0, 25, 50, 100, 200, 400, 800, 1600])  # km
_QUANTILES = np.array([1, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99, 99.5]) / 100
_AVERAGED = ("crps", "crps_ecdf", *(f"coverage_{level}" for level in COVERAGES))


def _terms(forecast: xr.Dataset) -> dict[str, NDArray]:
    """[month, site] quantities from whose means every score follows."""
    y, x, normal = (forecast[name].values for name in ("observed", "mean", "normal"))
    terms = {
        "y": y, "x": x, "yy": y * y, "xx": x * x, "xy": x * y, "squared": (x - y) ** 2,
        "mae": np.abs(x - y), "anomaly": (y - normal) ** 2,
        "median": (forecast["median"].values - y) ** 2, "mll": forecast["log_loss"].values,
        **{name: forecast[name].values for name in _AVERAGED},
    }  # fmt: skip
    for name in (event.name for event in PERCENTILE_EVENTS):
        terms[f"frequency_{name}"] = forecast[f"is_{name}"].values
        terms[f"brier_{name}"] = (forecast[f"p_{name}"] - forecast[f"is_{name}"]).values ** 2
    return terms


def _scores(means: dict[str, NDArray]) -> dict[str, NDArray]:
    m = dict(means)
    y, x, squared, median = m.pop("y"), m.pop("x"), m.pop("squared"), m.pop("median")
    observed_variance, variance = m.pop("yy") - y**2, m.pop("xx") - x**2
    with np.errstate(all="ignore"):
        return {
            "r2": 1 - squared / observed_variance,
            "r2_anomalies": 1 - squared / m.pop("anomaly"),
            "rmse": np.sqrt(squared),
            "r2_median": 1 - median / observed_variance,
            "rmse_median": np.sqrt(median),
            "correlation": (m.pop("xy") - x * y) / np.sqrt(variance * observed_variance),
            "spread_ratio": np.sqrt(variance / observed_variance),
            "relative_bias": x / y - 1,
        } | m


def resampled_scores(forecast: xr.Dataset) -> dict[str, NDArray]:
    """Each score over all months, then over resamples of the years. Methods share the resamples."""
    years, row = np.unique(year_of(forecast["time"].values), return_inverse=True)
    counts = stream("years").multinomial(len(years), np.full(len(years), 1 / len(years)), _RESAMPLES)
    weights = np.vstack([np.ones(len(years)), counts])[:, row]
    values = weights @ np.isfinite(forecast["observed"].values).sum(axis=1)
    result = _scores({name: weights @ np.nansum(term, axis=1) / values for name, term in _terms(forecast).items()})
    observed, error = (
        forecast["basin_observed"].values,
        (forecast["basin_median"] - forecast["basin_observed"]).values,
    )
    weights /= weights.sum(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        result["basin_nse"] = 1 - weights @ error**2 / (weights @ observed**2 - (weights @ observed) ** 2)
    result["basin_coverage_90"] = weights @ forecast["basin_coverage_90"].values
    return result


def interval(resampled: NDArray) -> list[float]:
    finite = resampled[1:][np.isfinite(resampled[1:])]
    return np.quantile(finite, [0.05, 0.95]).tolist() if len(finite) else [np.nan, np.nan]


def site_scores(forecast: xr.Dataset) -> dict[str, NDArray]:
    rows = np.zeros(forecast.sizes["time"], dtype=int)
    return _scores({name: group_mean(term, rows, 1)[0] for name, term in _terms(forecast).items()})


def summarise(forecast: xr.Dataset, sites: Sites) -> dict[str, Any]:
    def scored(part: xr.Dataset) -> dict[str, Any]:
        resampled = resampled_scores(part)
        efficiency = site_scores(part)["r2"]
        return {name: float(values[0]) for name, values in resampled.items()} | {
            "nse": float(np.median(efficiency[np.isfinite(efficiency)])) if np.isfinite(efficiency).any() else np.nan,
            "intervals": {name: interval(values) for name, values in resampled.items()},
        }

    seasons, ranks = season_of(forecast["time"].values), forecast["rank"].values
    ranks = ranks[np.isfinite(ranks)]
    return scored(forecast) | {
        "seasons": {SEASONS[s]: scored(forecast.isel(time=seasons == s)) for s in np.unique(seasons)},
        "rank_histogram": (np.histogram(ranks, 10, (0, 1))[0] / len(ranks)).tolist(),
        "reliability": {event.name: _reliability(forecast, event.name) for event in PERCENTILE_EVENTS},
        "structure": structure(forecast["members"].values, forecast["time"].values, sites),
    }


def _reliability(forecast: xr.Dataset, name: str) -> dict[str, list]:
    chance, happened = (forecast[f"{kind}_{name}"].values.ravel() for kind in ("p", "is"))
    chance, happened = chance[np.isfinite(chance)], happened[np.isfinite(chance)]
    bins = np.searchsorted(_RELIABILITY_EDGES, chance, side="right")
    count = np.bincount(bins)
    stated, found = (np.bincount(bins, values)[count > 0] / count[count > 0] for values in (chance, happened))
    return {"forecast": stated.tolist(), "observed": found.tolist(), "count": count[count > 0].tolist()}


def structure(members: NDArray, months: NDArray, sites: Sites) -> dict[str, Any]:
    """How anomalies of [member, month, site] hang together in space and time, and their quantiles."""
    anomalies = np.nan_to_num([monthly_anomalies(member, months) for member in members])
    sample = np.unique(np.linspace(0, len(sites) - 1, 300).astype(int))
    series = anomalies[:, :, sample].reshape(-1, len(sample))
    series /= np.linalg.norm(series, axis=0) + 1e-12
    one, other = np.triu_indices(len(sample), 1)
    distance = np.linalg.norm(sites.points[sample][one] - sites.points[sample][other], axis=1)
    bins = np.searchsorted(_DISTANCES, distance)
    count = np.bincount(bins)
    km, correlation = (
        np.bincount(bins, v)[count > 0] / count[count > 0] for v in (distance, (series.T @ series)[one, other])
    )
    return {
        "memory": float(np.mean([lag_correlation(member, months) for member in anomalies])),
        "distance_km": km.tolist(),
        "spatial_correlation": correlation.tolist(),
        "quantile_levels": _QUANTILES.tolist(),
        "quantiles": np.quantile(members[np.isfinite(members)], _QUANTILES).tolist(),
    }
