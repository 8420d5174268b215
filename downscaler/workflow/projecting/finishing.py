"""From the drawn blocks to a scenario's other stores: the weights, the pooled extremes and the series."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from dask.delayed import Delayed

from downscaler import job
from downscaler.core.calendars import Years, on_time_axis, within
from downscaler.core.tasks import Tasks
from downscaler.inputs.target import Record
from downscaler.model.temperature import SiteTemperature
from downscaler.products.extremes.dataset import extremes_dataset
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.pooling import pool, site_slices
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.products.extremes.weights import model_weights
from downscaler.stats.groups import area_mean
from downscaler.stores import cf
from downscaler.stores.scenario import Layout
from downscaler.workflow.projecting.drawing import REGIONS, Drawn, counted
from downscaler.workflow.projecting.preparing import Ensemble, RunSeries
from downscaler.workflow.stages.keys import Input


def design_of(
    ensemble: Ensemble, weights: str, record: Record, present: Years, extremes: job.Extremes, series: list[RunSeries]
) -> EnsembleDesign:
    layout, observed = ensemble.layout, record.during(within(record.months, present))
    source_ids = tuple(run.source_id for run in layout.runs)
    own_pr = [each.own_pr[within(each.months, run.reference)] for run, each in zip(layout.runs, series, strict=True)]
    return EnsembleDesign(
        source_ids=source_ids,
        references=tuple(run.reference for run in layout.runs),
        model_weights=model_weights(
            weights, source_ids, own_pr, area_mean(observed.values, layout.regions.basin), observed.months
        ),
        present=present,
        horizons=ensemble.horizons,
        years=layout.years,
        extremes=extremes,
    )


def pooling_tasks(tasks: Tasks, ensemble: Ensemble, design: Delayed, drawn: list[Delayed]) -> list[Delayed]:
    """One for each slice of the sites, and last the regions'."""
    keys = tasks(_keys_by_run, drawn)
    parts = [*map(str, range(len(site_slices(len(ensemble.layout.sites))))), REGIONS]
    return [tasks(_pool, tasks.shared(ensemble), design, keys, part, kind="write") for part in parts]


def _keys_by_run(drawn: list[Drawn]) -> dict[int, list[str]]:
    keys: dict[int, list[str]] = {}
    for block in drawn:
        keys.setdefault(block.run, []).append(block.key)
    return keys


def _pool(ensemble: Ensemble, design: EnsembleDesign, keys: dict[int, list[str]], part: str) -> xr.Dataset:
    return pool(design, lambda run: [counted(ensemble.workplace, ensemble.scenario, key, part) for key in keys[run]])


def write_extremes(
    ensemble: Ensemble,
    attrs: dict[str, Any],
    design: EnsembleDesign,
    thresholds: Input[Thresholds],
    series: list[RunSeries],
    drawn: list[Drawn],
    pooled: list[xr.Dataset],
) -> None:
    dataset = extremes_dataset(
        design,
        ensemble.layout.sites,
        ensemble.layout.regions,
        thresholds.value,
        at_sites=pooled[:-1],
        in_regions=pooled[-1],
        yearly=[[block.yearly for block in drawn if block.run == run] for run in range(len(series))],
        gcm=[(run.months, run.own_pr) for run in series],
    )
    cf.write_store(dataset.assign_attrs(attrs), ensemble.folder / "extremes.zarr")


def write_other_stores(
    ensemble: Ensemble,
    attrs: dict[str, Any],
    design: EnsembleDesign,
    series: list[RunSeries],
    record: Record,
    temperature: SiteTemperature | None,
) -> None:
    """The coordinates and attributes around the members, and the stores that hold none."""
    layout: Layout = replace(ensemble.layout, model_weights=design.model_weights)
    own_pr = np.array([on_time_axis(run.own_pr, run.months, layout.months) for run in series])
    extrapolated = np.array([on_time_axis(run.extrapolated, run.months, layout.months) for run in series])
    tas = None if temperature is None else np.array([run.tas for run in series])
    stores = {
        "ensemble": layout.ensemble(),
        "series": layout.series(own_pr, extrapolated, tas),
        "observed": layout.observed(record, temperature),
    }
    if temperature is not None:
        stores["temperature"] = layout.temperature()
    for name, dataset in stores.items():
        cf.write_store(dataset.assign_attrs(attrs), ensemble.folder / f"{name}.zarr")
