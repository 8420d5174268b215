"""From the tallies of runs to figures per model and pooled by weight."""

from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.randomness import stream
from downscaler.products.extremes import tails
from downscaler.products.extremes.tally import Tally
from downscaler.products.extremes.thresholds import SPI_MONTHS
from downscaler.stats.gev import GeneralisedNormal

RunTallies = Sequence[Tally]  # the blocks of one run; the first holds the years for the tails


def pool(models: Iterable[tuple[str, Sequence[RunTallies]]], weights: NDArray, years: NDArray) -> xr.Dataset:
    """Extremes along `place`. `years` [period] are the independent years behind the pooled figures."""
    means: list[dict] = []
    variances: list[dict] = []
    wet, dry = [], []
    for name, runs in models:
        blocks = [tally for run in runs for tally in run]
        share = np.array([tally.draws for tally in blocks]) / sum(tally.draws for tally in blocks)
        for pooled, field, divisor in ((means, "mean", 1), (variances, "variance", len(runs))):
            parts = [getattr(tally, field) for tally in blocks]
            pooled.append(
                {k: sum(w * p[k] for w, p in zip(share.tolist(), parts, strict=True)) / divisor for k in parts[0]}
            )
        periods = range(len(years))
        wet.append([tails.Tail.fit([r[0].wettest[p] for r in runs], stream(name, p)) for p in periods])
        dry.append(
            [tails.Tail.fit([-r[0].water_years[p] for r in runs], stream(name, p), GeneralisedNormal) for p in periods]
        )
    dims = "model", "period", "month", "place"
    mean, variance = (
        {key: xr.DataArray([part[key] for part in parts], dims=dims) for key in parts[0]}
        for parts in (means, variances)
    )
    result = xr.Dataset()
    unseen = xr.DataArray(0.5 / (years + 1), dims="period")  # the error of a chance never counted

    weight = xr.DataArray(weights, dims="model")

    def average(values: xr.DataArray) -> xr.DataArray:
        return (values * weight).sum("model", skipna=False)

    def error(variance: xr.DataArray) -> xr.DataArray:
        return (average(variance * weight) ** 0.5).clip(min=unseen)

    for key in mean:
        if not key.startswith("spi"):
            monthly = key == "pr_mean" or key.removeprefix("p_") in job.PERCENTILE_EVENTS
            values, spread = (part[key] if monthly else part[key].isel(month=0) for part in (mean, variance))
            _add(result, key, average(values), values)
            if key != "pr_mean":
                result[f"{key}_error"] = error(spread)
    months, onsets, depth = (_by_span(mean, part) for part in ("months", "onsets", "depth"))
    _add(result, "drought_probability", average(months), months)
    result["drought_probability_error"] = error(_by_span(variance, "months"))
    for key, total in (("drought_duration", months), ("drought_severity", depth)):
        count = average(onsets)
        _add(result, key, average(total) / count.where(count > 0), total / onsets.where(onsets > 0))
    _add_tails(result, "", list(zip(*wet, strict=True)), weights, sign=1)
    _add_tails(result, "dry_", list(zip(*dry, strict=True)), weights, sign=-1)
    return result.astype(np.float32)


def _by_span(fields: dict[str, xr.DataArray], part: str) -> xr.DataArray:
    spans = [fields[f"spi{span}_{part}"].isel(month=0) for span in SPI_MONTHS]
    return xr.concat(spans, "spi_months").transpose("model", "period", ...)


def _add(result: xr.Dataset, name: str, pooled: xr.DataArray, by_model: xr.DataArray) -> None:
    result[name], result[f"{name}_by_model"] = pooled, by_model
    result[f"{name}_min"] = by_model.reduce(np.fmin.reduce, "model")
    result[f"{name}_max"] = by_model.reduce(np.fmax.reduce, "model")


def _add_tails(
    result: xr.Dataset, prefix: str, by_period: list[tuple[tails.Tail, ...]], weights: NDArray, *, sign: int
) -> None:
    """Dry tails are fitted to negated totals, so their sign and their bounds turn over."""

    def labelled(values: list[NDArray], axis: str) -> xr.DataArray:
        dims = ("period", *(["model"] if values[0].ndim == 3 else []), axis, "place")
        return xr.DataArray(values, dims=dims).transpose(..., "period", axis, "place")

    levels = [tails.pooled_levels(models, weights) for models in by_period]
    found = {s: labelled([np.maximum(sign * p[s], 0) for p in levels], "return_period") for s in levels[0]}
    name = f"{prefix}return_level"
    _add(result, name, found.pop(""), found.pop("_by_model"))
    for suffix, values in found.items():
        turned = suffix.replace("lower", "upper") if "lower" in suffix else suffix.replace("upper", "lower")
        result[name + (suffix if sign > 0 else turned)] = values
    rows = np.isin(tails.RETURN_PERIODS, tails.TODAYS_PERIODS)
    today, each_today = levels[0][""][rows], levels[0]["_by_model"][:, rows]
    pooled = [tails.return_period_of(models, weights, today) for models in by_period]
    each = [
        np.array([tails.return_period_of([t], np.ones(1), own) for t, own in zip(models, each_today, strict=True)])
        for models in by_period
    ]
    _add(
        result,
        f"{prefix}future_return_period",
        labelled(pooled, "todays_return_period"),
        labelled(each, "todays_return_period"),
    )
