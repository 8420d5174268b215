"""The layout of extremes.zarr."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, year_of
from downscaler.products.extremes.tails import RETURN_PERIODS, TODAYS_PERIODS
from downscaler.products.extremes.thresholds import SPI_MONTHS, Thresholds
from downscaler.stats.spi import DROUGHT
from downscaler.stores import cf
from downscaler.stores.scenario import Layout

MONTHLY_NOT_STORMS = "These are extremes of monthly totals, not of storms."
_QUANTITIES = {
    "pr_mean": ("mean precipitation", "mm day-1"),
    "drought_probability": (f"share of months with SPI below {DROUGHT:g}", "1"),
    "drought_duration": ("mean length of a drought, in months", "1"),
    "drought_severity": ("mean sum of -SPI over a drought", "1"),
    "return_level": ("return level of the wettest month of the year", "mm day-1"),
    "dry_return_level": ("return level of the lowest water-year total", "mm"),
    "future_return_period": ("return period of today's wettest-month level", "common_year"),
    "dry_future_return_period": ("return period of today's dry water-year level", "common_year"),
}
_SUFFIXES = {
    "_lower": "lower end of the 90% interval", "_upper": "upper end of the 90% interval",
    "_error": "sampling error", "_min": "lowest model", "_max": "highest model", "_by_model": "by model",
}  # fmt: skip


def describe_event(event: job.Event) -> str:
    level = f"{event.level.mm:g} mm" if event.level.percentile is None else f"percentile {event.level.percentile:g}"
    words = f"total of months {event.months[0]}-{event.months[-1]} {'above' if event.above else 'below'} {level}"
    words += f" in {event.years} years in a row" if event.years > 1 else ""
    return words + (f", in regions over at least {event.area:.0%} of the area" if event.area else "")


def extremes_dataset(
    layout: Layout,
    pooled: xr.Dataset,
    thresholds: Thresholds,
    extremes: job.Extremes,
    *,
    periods: list[Years],
    independent_years: NDArray,  # [model, period]
    yearly: dict[str, NDArray],  # [year, region]
    own: list[tuple[NDArray, NDArray, NDArray]],  # by model, from `own_statistics`
) -> xr.Dataset:
    """Each quantity along `place` becomes a map, and a `region_` twin."""
    quantities = dict(_QUANTITIES)
    places = pooled.copy()
    for name, level in job.PERCENTILE_EVENTS.items():
        side = "above" if name.startswith("wet") else "below"
        quantities[f"p_{name}"] = (f"probability of a month {side} today's percentile {100 * level:g}", "1")
        quantities[f"threshold_{name}"] = f"today's percentile {100 * level:g}", "mm day-1"
        held = np.isfinite(pooled["pr_mean"].values[0])
        places[f"threshold_{name}"] = (("month", "place"), np.where(held, thresholds.monthly[name], np.nan))
    for event in extremes.events:
        quantities[f"p_{event.name}"] = f"yearly probability: {describe_event(event)}", "1"
        quantities[f"threshold_{event.name}"] = f"threshold of {event.name}", "mm"
        places[f"threshold_{event.name}"] = "place", thresholds.events[event.name]

    dataset = cf.site_axes(layout.sites).merge(cf.region_axes(layout.regions))
    variables = {}
    for key, values in places.data_vars.items():
        base = max((name for name in quantities if str(key).startswith(name)), key=len)
        suffixes = str(key).removeprefix(base)
        words = [quantities[base][0], *(text for suffix, text in _SUFFIXES.items() if suffix in suffixes)]
        attrs = {"long_name": ", ".join(words), "units": quantities[base][1]}
        at_sites, in_regions = np.split(values.values.astype(np.float32), [len(layout.sites)], axis=-1)
        variables[key] = cf.on_sites(layout.sites, values.dims[:-1], at_sites, attrs)
        variables[f"region_{key}"] = xr.Variable((*values.dims[:-1], "region"), in_regions, attrs)
    for name, values_by_year in yearly.items():
        attrs = {"long_name": f"{quantities[name][0]}, year by year", "units": "1"}
        variables[f"yearly_{name}"] = xr.Variable(("year", "region"), values_by_year.astype(np.float32), attrs)
    for name, parts in zip(("pr_mean", "return_level", "dry_return_level"), zip(*own, strict=True), strict=True):
        attrs = {"long_name": f"the GCM's own over the basin: {quantities[name][0]}", "units": quantities[name][1]}
        variables[f"gcm_{name}"] = xr.Variable(pooled[f"{name}_by_model"].dims[:-1], np.array(parts, np.float32), attrs)
    weights = np.array(list(layout.model_weights.values()))
    years = {"long_name": "independent years behind each figure: years times runs, not draws", "units": "1"}
    variables["independent_years_by_model"] = xr.Variable(("model", "period"), independent_years.astype(float), years)
    variables["independent_years"] = xr.Variable("period", effective_years(independent_years, weights), years)
    return (
        dataset.assign(variables)
        .assign_coords(
            period=cf.numbers(
                "period", [first for first, _ in periods], "first year of the period; the reference first"
            ),
            period_end=cf.numbers("period", [last for _, last in periods], "last year of the period"),
            month=cf.numbers("month", np.arange(1, 13), "calendar month"),
            year=cf.numbers("year", np.unique(year_of(layout.months)), "calendar year"),
            spi_months=cf.numbers("spi_months", SPI_MONTHS, "months that the SPI spans"),
            return_period=cf.numbers("return_period", RETURN_PERIODS, "return period", "common_year"),
            todays_return_period=cf.numbers(
                "todays_return_period", TODAYS_PERIODS, "return period today", "common_year"
            ),
            source_id=cf.labels("model", list(layout.model_weights), "driving model"),
            weight=cf.numbers("model", weights, "weight in pooled figures"),
        )
        .assign_attrs(
            title="Probabilities and return levels of extreme monthly precipitation",
            comment=MONTHLY_NOT_STORMS,
            water_year_start=extremes.water_year_start,
        )
    )


def effective_years(independent_years: NDArray, weights: NDArray) -> NDArray:
    """Kish's effective size of a weighted mean over models."""
    return 1 / (weights**2 @ (1 / independent_years))
