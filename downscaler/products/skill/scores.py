"""Skill scores, overall, by season and by site, with intervals from resampling years."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import SEASONS, season_of, year_of
from downscaler.core.randomness import stream
from downscaler.core.sites import Sites
from downscaler.job import PERCENTILE_EVENTS, PercentileEvent
from downscaler.products.skill.forecasts import COVERAGES
from downscaler.stats.groups import group_mean, lag_correlation, monthly_anomalies

_RESAMPLES = 999
_RELIABILITY_EDGES = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.001])
_DISTANCES = np.array([0, 25, 50, 100, 200, 400, 800, 1600])  # km
_QUANTILES = np.array([1, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99, 99.5]) / 100
_SITES_SAMPLED = 300  # for the correlation by distance
_AVERAGED = ("crps", "crps_ecdf", *(f"coverage_{level}" for level in COVERAGES))


def _terms(forecast: xr.Dataset) -> dict[str, NDArray]:
    """[month, site] quantities from whose means every score follows; NaN where nothing was observed."""
    y, x = forecast["observed"].values, forecast["mean"].values
    terms = {
        "y": y,
        "x": x,
        "yy": y * y,
        "xx": x * x,
        "xy": x * y,
        "squared_error": (x - y) ** 2,
        "squared_error_of_median": (forecast["median"].values - y) ** 2,
        "squared_anomaly": (y - forecast["normal"].values) ** 2,
        "mae": np.abs(x - y),
        "mll": forecast["log_loss"].values,
    }
    terms |= {name: forecast[name].values for name in _AVERAGED}
    for event in PERCENTILE_EVENTS:
        chance, happened = _forecast_of(forecast, event)
        terms[f"frequency_{event.name}"] = happened
        terms[f"brier_{event.name}"] = (chance - happened) ** 2
    return terms


def _forecast_of(forecast: xr.Dataset, event: PercentileEvent) -> tuple[NDArray, NDArray]:
    """[month, site]: the event's forecast probability, and whether it happened."""
    return forecast[f"p_{event.name}"].values, forecast[f"is_{event.name}"].values


def _scores(means: dict[str, NDArray]) -> dict[str, NDArray]:
    """From the means of `_terms`, with y the observation and x the ensemble's mean.

    R² = 1 - E[(x - y)²] / var y. That of anomalies divides by E[(y - normal)²], so that the seasonal cycle
    earns nothing. A term that no formula uses, such as the CRPS or a Brier score, is a score as it stands.
    """
    rest = dict(means)
    y, x = rest.pop("y"), rest.pop("x")
    observed_variance = rest.pop("yy") - y**2
    variance = rest.pop("xx") - x**2
    covariance = rest.pop("xy") - x * y
    squared_error = rest.pop("squared_error")
    squared_error_of_median = rest.pop("squared_error_of_median")
    squared_anomaly = rest.pop("squared_anomaly")
    with np.errstate(all="ignore"):
        derived = {
            "r2": 1 - squared_error / observed_variance,
            "r2_anomalies": 1 - squared_error / squared_anomaly,
            "rmse": np.sqrt(squared_error),
            "r2_median": 1 - squared_error_of_median / observed_variance,
            "rmse_median": np.sqrt(squared_error_of_median),
            "correlation": covariance / np.sqrt(variance * observed_variance),
            "spread_ratio": np.sqrt(variance / observed_variance),
            "relative_bias": x / y - 1,
        }
    return derived | rest


def resampled_scores(forecast: xr.Dataset) -> dict[str, NDArray]:
    """[1 + resample]: each score over all observed values, then over bootstrap resamples of whole years.

    Methods share the resamples, so that their differences can be resampled too. `basin_nse` is the
    Nash-Sutcliffe efficiency, 1 - E[(x - y)²] / var y, of the median of the members' basin means.
    """
    years, row = np.unique(year_of(forecast["time"].values), return_inverse=True)
    times_drawn = stream("years").multinomial(len(years), np.full(len(years), 1 / len(years)), _RESAMPLES)
    weights = np.vstack([np.ones(len(years)), times_drawn])[:, row]  # [1 + resample, month]
    count = weights @ np.isfinite(forecast["observed"].values).sum(axis=1)
    result = _scores({name: weights @ np.nansum(term, axis=1) / count for name, term in _terms(forecast).items()})

    weights /= weights.sum(axis=1, keepdims=True)
    observed = forecast["basin_observed"].values
    error = forecast["basin_median"].values - observed
    variance = weights @ observed**2 - (weights @ observed) ** 2
    with np.errstate(all="ignore"):
        result["basin_nse"] = 1 - weights @ error**2 / variance
    result["basin_coverage_90"] = weights @ forecast["basin_coverage_90"].values
    return result


def interval(resampled: NDArray) -> list[float]:
    """The 90% percentile interval of one of `resampled_scores`, over the resamples in which it is defined."""
    finite = resampled[1:][np.isfinite(resampled[1:])]
    return np.quantile(finite, [0.05, 0.95]).tolist() if len(finite) else [np.nan, np.nan]


def site_scores(forecast: xr.Dataset) -> dict[str, NDArray]:
    """[site]: each score over the months that the site has."""
    one_group = np.zeros(forecast.sizes["time"], dtype=int)
    return _scores({name: group_mean(term, one_group, 1)[0] for name, term in _terms(forecast).items()})


def summarise(forecast: xr.Dataset, sites: Sites) -> dict[str, Any]:
    """The scores of a Dataset from `reduce_members`, as skill.json holds them."""
    months = forecast["time"].values
    seasons = season_of(months)
    ranks = forecast["rank"].values
    ranks = ranks[np.isfinite(ranks)]
    return _with_intervals(forecast) | {
        "seasons": {SEASONS[s]: _with_intervals(forecast.isel(time=seasons == s)) for s in np.unique(seasons)},
        "rank_histogram": (np.histogram(ranks, 10, (0, 1))[0] / len(ranks)).tolist(),
        "reliability": {event.name: _reliability(forecast, event) for event in PERCENTILE_EVENTS},
        "structure": structure(forecast["members"].values, months, sites),
    }


def _with_intervals(forecast: xr.Dataset) -> dict[str, Any]:
    """`nse` is the median over the sites of their own R²."""
    resampled = resampled_scores(forecast)
    efficiencies = site_scores(forecast)["r2"]
    efficiencies = efficiencies[np.isfinite(efficiencies)]
    return {name: float(values[0]) for name, values in resampled.items()} | {
        "nse": float(np.median(efficiencies)) if len(efficiencies) else np.nan,
        "intervals": {name: interval(values) for name, values in resampled.items()},
    }


def _reliability(forecast: xr.Dataset, event: PercentileEvent) -> dict[str, list]:
    """The mean forecast probability and the observed frequency, in each bin of the first that has any."""
    chance, happened = _forecast_of(forecast, event)
    known = np.isfinite(chance)
    bins = np.searchsorted(_RELIABILITY_EDGES, chance[known], side="right")
    return {
        "forecast": _bin_means(bins, chance[known]),
        "observed": _bin_means(bins, happened[known]),
        "count": np.unique(bins, return_counts=True)[1].tolist(),
    }


def structure(members: NDArray, months: NDArray, sites: Sites) -> dict[str, Any]:
    """How anomalies of [member, month, site] hang together in space and time, and the values' quantiles.

    `memory` is the mean lag-1 correlation. `spatial_correlation` is the mean correlation of pairs of sites
    in bins of distance. A missing anomaly counts as zero.
    """
    anomalies = np.nan_to_num([monthly_anomalies(member, months) for member in members])
    sample = np.unique(np.linspace(0, len(sites) - 1, _SITES_SAMPLED).astype(int))
    series = anomalies[:, :, sample].reshape(-1, len(sample))
    series /= np.linalg.norm(series, axis=0) + 1e-12
    one, other = np.triu_indices(len(sample), 1)
    correlation = (series.T @ series)[one, other]
    distance = np.linalg.norm(sites.points[sample][one] - sites.points[sample][other], axis=1)
    bins = np.searchsorted(_DISTANCES, distance)
    return {
        "memory": float(np.mean([lag_correlation(member, months) for member in anomalies])),
        "distance_km": _bin_means(bins, distance),
        "spatial_correlation": _bin_means(bins, correlation),
        "quantile_levels": _QUANTILES.tolist(),
        "quantiles": np.quantile(members[np.isfinite(members)], _QUANTILES).tolist(),
    }


def _bin_means(bins: NDArray, values: NDArray) -> list[float]:
    """Of the bins that are not empty."""
    count = np.bincount(bins)
    return (np.bincount(bins, values)[count > 0] / count[count > 0]).tolist()
