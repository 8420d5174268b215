"""The layout of extremes.zarr, whose variables on the sites are written a few rows of the frame at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.bands import Band
from downscaler.core.regions import Regions
from downscaler.core.sites import Sites
from downscaler.products.extremes import quantities
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.gcm_statistics import gcm_statistics
from downscaler.products.extremes.tails import RETURN_PERIODS, TODAYS_PERIODS
from downscaler.products.extremes.thresholds import SeriesThresholds
from downscaler.products.extremes.years import SPI_MONTHS
from downscaler.stores import cf
from downscaler.stores.chunked import placeholder

WRITTEN_AT_ONCE = 64 * 2**20  # bytes of all variables
_BYTES_PER_FIGURE_SET = 600  # of a site, in one period of one model, or of the pooled figures, their range or intervals
MONTHLY_NOT_STORMS = "These are extremes of monthly totals, not of storms."


def rows_in_a_chunk(sites: Sites, bands: Sequence[Band], *, models: int, periods: int) -> int:
    """Of the frame: a whole number of bands, as many as one task can hold and write."""
    rows = bands[0].rows.stop - bands[0].rows.start
    per_cell = _BYTES_PER_FIGURE_SET * periods * (models + 5)
    per_band = per_cell * rows * math.prod(sites.shape[1:])
    return min(rows * max(1, WRITTEN_AT_ONCE // per_band), sites.shape[0])


def driving_variables(design: EnsembleDesign, gcm: Sequence[tuple[NDArray, NDArray]]) -> dict[str, xr.Variable]:
    """What stands behind the figures. `gcm` has each run's months, and its own mm/day over the basin in them."""
    variables = {}
    for quantity, own in gcm_statistics(design, gcm).items():
        attrs = quantity.attrs | {"long_name": f"the GCM's own over the basin: {quantity.long_name}"}
        dims = "model", "period", quantity.dim
        variables[f"gcm_{quantity.name}"] = xr.Variable(dims, own.astype(np.float32), attrs)
    attrs = {"long_name": "independent years behind each figure: years times runs, not draws", "units": "1"}
    by_model = design.independent_years.astype(float)
    variables["independent_years_by_model"] = xr.Variable(("model", "period"), by_model, attrs)
    variables["independent_years"] = xr.Variable("period", design.effective_years, attrs)
    return variables


def extremes_attributes(design: EnsembleDesign) -> dict[str, Any]:
    return {
        "title": "Probabilities and return levels of extreme monthly precipitation",
        "comment": MONTHLY_NOT_STORMS,
        "water_year_start": design.extremes.water_year_start,
    }


def interval_note(models: int) -> str:
    if models == 1:
        return "The 90% intervals cover sampling error alone. With one model, nothing shows how far models differ."
    return "The 90% intervals cover sampling error, with the models held fixed. How far those differ is their range."


def pooled_dataset(
    design: EnsembleDesign,
    sites: Sites,
    regions: Regions,
    chunk_rows: int,
    in_regions: xr.Dataset,
    others: dict[str, xr.Variable],
) -> xr.Dataset:
    """Each quantity as a map or by gauge, still to be filled, and again under `region_<name>` for the regions."""
    variables = {}
    for name, values in in_regions.items():
        dims, shape = values.dims[:-1], values.shape[:-1]
        chunks = (*shape, chunk_rows, *sites.shape[1:])
        variables[name] = placeholder((*dims, *sites.dims), (*shape, *sites.shape), chunks, values.attrs | cf.MAPPED)
        variables[f"region_{name}"] = xr.Variable((*dims, "region"), values.values, values.attrs)
    dataset = cf.site_axes(sites).merge(cf.region_axes(regions)).assign(variables | others)
    dataset.attrs |= {"intervals": interval_note(len(design.weights)), "observed_years": design.observed_years}
    return dataset.assign_coords({name: axis for name, axis in _axes(design).items() if axis.dims[0] in dataset.dims})


def on_rows(sites: Sites, rows: slice, bands: Sequence[Band], pooled: Sequence[xr.Dataset], name: str) -> NDArray:
    """A variable on these rows of the frame, from `with_thresholds` of each band in them. NaN between sites."""
    width = math.prod(sites.shape[1:])
    leading = pooled[0].variables[name].shape[:-1]
    cells = np.full((*leading, (rows.stop - rows.start) * width), np.nan, dtype=np.float32)
    for band, part in zip(bands, pooled, strict=True):
        cells[..., sites.index[band.sites] - rows.start * width] = part.variables[name].values
    return cells.reshape(*leading, -1, *sites.shape[1:])


def with_thresholds(pooled: xr.Dataset, thresholds: SeriesThresholds, design: EnsembleDesign) -> xr.Dataset:
    """All that the store holds for one set of series."""
    recorded = np.isfinite(pooled[quantities.MEAN_PRECIPITATION.name].values[0])
    variables = {}
    for monthly in job.PERCENTILE_EVENTS:
        quantity = quantities.threshold_of(monthly)
        values = np.where(recorded, thresholds.monthly[monthly.name], np.nan)
        variables[quantity.name] = xr.Variable(("month", "series"), values.astype(np.float32), quantity.attrs)
    for event in design.extremes.events:
        quantity = quantities.threshold_of(event)
        variables[quantity.name] = xr.Variable(
            "series", thresholds.events[event.name].astype(np.float32), quantity.attrs
        )
        if event.temperature:
            quantity, values = quantities.temperature_threshold_of(event), thresholds.warmth[event.name]
            variables[quantity.name] = xr.Variable("series", values.astype(np.float32), quantity.attrs)
    return pooled.assign(variables)


def _axes(design: EnsembleDesign) -> dict[str, xr.Variable]:
    first_years, last_years = zip(*design.periods, strict=True)
    return {
        "period": cf.numbers("period", first_years, "first year of the period; the reference first"),
        "period_end": cf.numbers("period", last_years, "last year of the period"),
        "month": cf.numbers("month", np.arange(1, 13), "calendar month"),
        "season_name": cf.labels("season", quantities.SEASON_NAMES, "the whole year, then its seasons"),
        "event_name": cf.labels("percentile_event", [event.name for event in job.PERCENTILE_EVENTS], "built-in event"),
        "year": cf.numbers("year", np.arange(design.years[0], design.years[1] + 1), "calendar year"),
        "spi_months": cf.numbers("spi_months", SPI_MONTHS, "months that the SPI spans"),
        "return_period": cf.numbers("return_period", RETURN_PERIODS, "return period", "common_year"),
        "todays_return_period": cf.numbers(
            "todays_return_period", TODAYS_PERIODS, "return period today", "common_year"
        ),
        "source_id": cf.labels("model", list(design.model_weights), "driving model"),
        "weight": cf.numbers("model", design.weights, "weight in pooled figures"),
    }
