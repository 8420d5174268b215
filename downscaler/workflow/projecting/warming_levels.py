"""warming_levels.zarr. The windows are counted with the periods. Each level pools the runs that reach it."""

from functools import partial
from typing import Any

import xarray as xr

from downscaler.products.extremes.dataset import driving_variables, extremes_attributes, pooled_dataset, with_thresholds
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.pooling import pool
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.products.extremes.warming import Windows, by_warming_level, window_axes
from downscaler.stores import cf
from downscaler.stores.scenario import WARMING_LEVELS
from downscaler.workflow.projecting.finishing import CountedStore, Counts, blocks_in, thresholds_in, with_correction
from downscaler.workflow.projecting.preparing import Ensemble, RunSeries
from downscaler.workflow.stages.keys import Input


def warming_store(levels: tuple[float, ...]) -> CountedStore:
    return CountedStore(WARMING_LEVELS, _pool, partial(_begin, levels))


def _windows(ensemble: Ensemble) -> Windows:
    return [run.windows for run in ensemble.layout.runs]


def _pool(
    ensemble: Ensemble, design: EnsembleDesign, thresholds: Input[Thresholds], counts: Counts, band: int | None
) -> xr.Dataset:
    def at_level(part: EnsembleDesign, runs: list[int], level: int) -> xr.Dataset:
        periods = [0, len(design.periods) + level]
        pooled = pool(part, lambda run: blocks_in(ensemble, counts[runs[run]], band, periods))
        pooled = with_correction(pooled, ensemble, band)
        return with_thresholds(pooled, thresholds_in(ensemble, thresholds.value, band), part)

    return by_warming_level(design, _windows(ensemble), at_level)


def _begin(
    levels: tuple[float, ...],
    ensemble: Ensemble,
    attrs: dict[str, Any],
    design: EnsembleDesign,
    chunk_rows: int,
    series: list[RunSeries],
    _drawn: object,
    in_regions: xr.Dataset,
) -> None:
    def at_level(part: EnsembleDesign, runs: list[int], _level: int) -> xr.Dataset:
        weights = xr.Variable("model", part.weights, {"long_name": "weight in pooled figures", "units": "1"})
        variables = driving_variables(part, [(series[run].months, series[run].own_pr) for run in runs])
        return xr.Dataset(variables | {"weight": weights.set_dims({"model": len(weights), "period": 2}).copy()})

    layout, driving = ensemble.layout, by_warming_level(design, _windows(ensemble), at_level)
    dataset = pooled_dataset(design, layout.sites, layout.regions, chunk_rows, in_regions, {}).drop_vars("weight")
    dataset = dataset.assign(driving.variables).merge(window_axes(levels, _windows(ensemble), layout.run_axis("run_")))
    title = {"title": "Extreme monthly precipitation at levels of global warming"}
    cf.write_store(dataset.assign_attrs(extremes_attributes(design) | attrs | title), ensemble.folder / WARMING_LEVELS)
