"""From the drawn blocks to a scenario's other stores: the weights, the pooled extremes and the series."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, on_time_axis, within, year_of
from downscaler.core.tasks import Tasks
from downscaler.products.extremes.blocks import PeriodStatistics
from downscaler.products.extremes.by_year import yearly_variables
from downscaler.products.extremes.dataset import (
    driving_variables,
    extremes_attributes,
    on_rows,
    pooled_dataset,
    rows_in_a_chunk,
    with_thresholds,
)
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.memory import Correlations
from downscaler.products.extremes.pooling import pool
from downscaler.products.extremes.thresholds import SeriesThresholds, Thresholds
from downscaler.products.extremes.weights import model_weights
from downscaler.products.extremes.widening import widened
from downscaler.stores import cf
from downscaler.stores.chunked import Chunks, OpenArray
from downscaler.stores.scenario import Layout
from downscaler.workflow.projecting.drawing import REGIONS, Drawn, counted
from downscaler.workflow.projecting.preparing import Ensemble, RunSeries
from downscaler.workflow.stages.keys import Input

_EXTREMES = "extremes.zarr"
Counts = dict[int, list[tuple[str, Correlations]]]  # by run and block, with its `Counting`'s key


def design_of(
    ensemble: Ensemble,
    weights: str,
    observed: tuple[NDArray, NDArray],  # the record's months, and its mm/day over the basin
    present: Years,
    extremes: job.Extremes,
    series: list[RunSeries],
) -> EnsembleDesign:
    layout, (months, basin) = ensemble.layout, observed
    today = within(months, present)
    source_ids = tuple(run.source_id for run in layout.runs)
    own_pr = [each.own_pr[within(each.months, run.reference)] for run, each in zip(layout.runs, series, strict=True)]
    return EnsembleDesign(
        source_ids=source_ids,
        references=tuple(run.reference for run in layout.runs),
        model_weights=model_weights(weights, source_ids, own_pr, basin[today], months[today]),
        present=present,
        horizons=ensemble.horizons,
        years=layout.years,
        extremes=extremes,
        observed_years=len(np.unique(year_of(months[today]))),
        run_years=tuple(run.years for run in layout.runs),
        new_weather=ensemble.has_new_weather(layout.draws - 1),
    )


@dataclass(frozen=True)
class CountedStore:
    """One that is pooled from the blocks' counts. The functions take what those of `extremes_store` do."""

    name: str
    pool: Callable[..., xr.Dataset]
    begin: Callable[..., None]


def extremes_store() -> CountedStore:
    return CountedStore(_EXTREMES, _pool, _begin_extremes)


def counted_store_tasks(
    tasks: Tasks,
    ensemble: Ensemble,
    store: CountedStore,
    attrs: dict[str, Any],
    *,
    design: Delayed,
    thresholds: Delayed,
    series: list[Delayed],
    drawn: list[Delayed],
) -> list[Delayed]:
    """These give its `Chunks`."""
    shared, pooling = tasks.shared(ensemble), tasks.named("pool")
    counts = pooling(_counts_by_run, drawn)

    def pooled(number: int | None) -> Delayed:
        return pooling(store.pool, shared, design, thresholds, counts, number, kind="write")

    def begin(chunk_rows: int) -> Delayed:
        return tasks(store.begin, shared, attrs, design, chunk_rows, series, drawn, pooled(None), kind="write")

    return banded_store_tasks(tasks, ensemble, store.name, begin, pooled)


def banded_store_tasks(
    tasks: Tasks, ensemble: Ensemble, name: str, begin: Callable[[int], Delayed], pooled: Callable[[int], Delayed]
) -> list[Delayed]:
    """Each band is `pooled` by a task, and each chunk's rows written by one. `begin` is told how many rows."""
    layout, shared, bands = ensemble.layout, tasks.shared(ensemble), ensemble.layout.bands
    models = len({run.source_id for run in layout.runs})
    chunk_rows = rows_in_a_chunk(layout.sites, bands, models=models, periods=len(ensemble.counted_periods(0)))
    store, writes = begin(chunk_rows), []
    for first in range(0, layout.sites.shape[0], chunk_rows):
        rows = slice(first, min(first + chunk_rows, layout.sites.shape[0]))
        numbers = [number for number, band in enumerate(bands) if rows.start <= band.rows.start < rows.stop]
        if numbers:  # other chunks stay unwritten, and read as NaN
            parts = [pooled(number) for number in numbers]
            writes.append(tasks(_write_rows, shared, name, rows, numbers, parts, store, kind="write"))
    return writes


def _counts_by_run(drawn: list[Drawn]) -> Counts:
    counts: Counts = {}
    for block in drawn:
        counts.setdefault(block.run, []).append((block.key, block.correlations))
    return counts


def _pool(
    ensemble: Ensemble, design: EnsembleDesign, thresholds: Input[Thresholds], counts: Counts, band: int | None
) -> xr.Dataset:
    """The band of this number, or else the regions."""
    periods = list(range(len(design.periods)))
    pooled = pool(design, lambda run: blocks_in(ensemble, counts[run], band, periods))
    pooled = with_correction(pooled, ensemble, band)
    return with_thresholds(pooled, thresholds_in(ensemble, thresholds.value, band), design)


def with_correction(pooled: xr.Dataset, ensemble: Ensemble, band: int | None) -> xr.Dataset:
    layout = ensemble.layout
    return widened(
        pooled, ensemble.model.correction, layout.regions, None if band is None else layout.bands[band].sites
    )


def blocks_in(
    ensemble: Ensemble, blocks: list[tuple[str, Correlations]], band: int | None, periods: list[int]
) -> list[PeriodStatistics]:
    """A run's statistics in these of its counted periods."""
    workplace, scenario, part = ensemble.workplace, ensemble.scenario, REGIONS if band is None else str(band)
    return [counted(workplace, scenario, key, part).inflated(each).of_periods(periods) for key, each in blocks]


def thresholds_in(ensemble: Ensemble, thresholds: Thresholds, band: int | None) -> SeriesThresholds:
    return thresholds.regions if band is None else thresholds.sites.select(ensemble.layout.bands[band].sites)


def _begin_extremes(
    ensemble: Ensemble,
    attrs: dict[str, Any],
    design: EnsembleDesign,
    chunk_rows: int,
    series: list[RunSeries],
    drawn: list[Drawn],
    in_regions: xr.Dataset,
) -> None:
    yearly = [[block.yearly for block in drawn if block.run == run] for run in range(len(series))]
    others = yearly_variables(design, yearly, ensemble.since)
    others |= driving_variables(design, [(run.months, run.own_pr) for run in series])
    dataset = pooled_dataset(design, ensemble.layout.sites, ensemble.layout.regions, chunk_rows, in_regions, others)
    cf.write_store(dataset.assign_attrs(extremes_attributes(design) | attrs), ensemble.folder / _EXTREMES)


def _write_rows(
    ensemble: Ensemble, store: str, rows: slice, numbers: list[int], pooled: list[xr.Dataset], _begun: None
) -> Chunks:
    sites, bands = ensemble.layout.sites, [ensemble.layout.bands[number] for number in numbers]
    where = (..., rows, *[slice(None)] * (len(sites.dims) - 1))
    chunks: Chunks = {}
    for name in map(str, pooled[0]):
        array = OpenArray(ensemble.folder, f"{store}/{name}")
        chunks |= array.write(where, on_rows(sites, rows, bands, pooled, name))
    return chunks


def write_other_stores(
    ensemble: Ensemble, attrs: dict[str, Any], design: EnsembleDesign, series: list[RunSeries]
) -> None:
    """The coordinates and attributes around the members, and the runs' series."""
    layout: Layout = replace(ensemble.layout, model_weights=design.model_weights)
    own_pr = np.array([on_time_axis(run.own_pr, run.months, layout.months) for run in series])
    extrapolated = np.array([on_time_axis(run.extrapolated, run.months, layout.months) for run in series])
    of_regions = layout.series(own_pr, extrapolated).assign_attrs(observed_years=design.observed_years)
    stores = {"ensemble": layout.ensemble(), "series": of_regions}
    if correction := ensemble.model.correction:
        factors = [correction.of_totals(layout.regions, run.random_key, layout.draws) for run in ensemble.preparations]
        words = {"long_name": "what the member's own error of the correction does to the yearly total", "units": "1"}
        stores["series"]["correction_factor"] = ("realization", "region"), np.vstack(factors).astype(np.float32), words
        factors = [correction.of_months(layout.regions, run.random_key, layout.draws) for run in ensemble.preparations]
        words = words | {"long_name": "the same for each calendar month, January first"}
        dims = "realization", "calendar_month", "region"
        stores["series"]["monthly_correction_factor"] = dims, np.vstack(factors).astype(np.float32), words
    if layout.temperatures:
        stores["temperature"] = layout.temperature()
    for name, dataset in stores.items():
        cf.write_store(dataset.assign_attrs(attrs), ensemble.folder / f"{name}.zarr")
