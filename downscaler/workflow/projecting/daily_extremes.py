"""daily_extremes.zarr. Each member leaves its yearly indices in the cache by band, and each band is pooled alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from dask.delayed import Delayed

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.errors import RunError
from downscaler.core.tasks import Tasks
from downscaler.model.daily.drawn import PresentMembers
from downscaler.model.daily.generator import DayModel
from downscaler.products.daily.indices import MemberIndices, Yearly, indices_of, total_of
from downscaler.products.daily.pooling import pool_indices
from downscaler.products.extremes.dataset import pooled_dataset
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.stores import cf
from downscaler.workflow.projecting.finishing import banded_store_tasks, with_correction
from downscaler.workflow.projecting.preparing import Ensemble

_STORE = "daily_extremes.zarr"
_MEMBERS, _YEARS = 12, 50  # of the present day, for thresholds that are percentiles
Events = tuple[job.DayEvent, ...]


@dataclass(frozen=True)
class _Kept:
    periods: list[dict[str, Array]]


def keep_indices(ensemble: Ensemble, run: int | str, draw: int, periods: list[MemberIndices]) -> None:
    kept = ensemble.workplace.results.kept
    kept.put(_slot(ensemble, run, draw, None), ensemble.folder.url, _Kept([each.in_regions for each in periods]))
    for number, band in enumerate(ensemble.layout.bands):
        in_band = [{name: values[:, band.sites] for name, values in each.at_sites.items()} for each in periods]
        kept.put(_slot(ensemble, run, draw, number), ensemble.folder.url, _Kept(in_band))


def _slot(ensemble: Ensemble, run: int | str, draw: int, band: int | None) -> str:
    """The scenario clears these once it is built."""
    return f"cache/{ensemble.scenario}/days/{run}-{draw}-{band}"


def _indices(ensemble: Ensemble, run: int | str, draw: int, band: int | None) -> list[Yearly]:
    found = ensemble.workplace.results.kept.get(_slot(ensemble, run, draw, band), ensemble.folder.url, _Kept)
    if found is None:
        raise RunError(f"The cache of {ensemble.scenario} was changed while the job was running. Run it again.")
    return found.periods


def daily_extremes_tasks(
    tasks: Tasks,
    ensemble: Ensemble,
    model: Delayed,
    draws: int,
    events: Events,
    design: Delayed,
    members: list[Delayed],
    attrs: dict[str, Any],
) -> list[Delayed]:
    """These give the store's `Chunks`."""
    shared, pooling, before = tasks.shared(ensemble), tasks.named("pool days"), list(members)
    if any(event.level.percentile is not None for event in events):
        before += [
            tasks.named("present days")(_simulate, shared, model, events, n, kind="write") for n in range(_MEMBERS)
        ]
    done = pooling(len, before)

    def pooled(number: int | None) -> Delayed:
        return pooling(_pool, shared, design, draws, events, number, done, kind="write")

    def begin(chunk_rows: int) -> Delayed:
        return tasks(_begin, shared, design, chunk_rows, pooled(None), attrs, kind="write")

    return banded_store_tasks(tasks, ensemble, _STORE, begin, pooled)


def _simulate(ensemble: Ensemble, model: DayModel, events: Events, number: int) -> None:
    member = PresentMembers(ensemble.model, model, _YEARS, ("daily thresholds",))(number)
    keep_indices(ensemble, "present", number, [indices_of(member, ensemble.layout.regions, events)])


def _pool(
    ensemble: Ensemble, design: EnsembleDesign, draws: int, events: Events, band: int | None, _done: int
) -> xr.Dataset:
    """The band of this number, or else the regions."""
    layout, thresholds = ensemble.layout, {}
    for event in events:
        if event.level.percentile is None:
            size = len(layout.regions) if band is None else layout.bands[band].size
            thresholds[event.name] = np.full(size, event.level.mm)
        else:
            totals = [_indices(ensemble, "present", number, band)[0][total_of(event)] for number in range(_MEMBERS)]
            thresholds[event.name] = np.percentile(np.vstack(totals), event.level.percentile, axis=0, method="weibull")
    pooled = pool_indices(
        design, events, thresholds, lambda run: [_indices(ensemble, run, n, band) for n in range(draws)]
    )
    return with_correction(pooled, ensemble, band)


def _begin(
    ensemble: Ensemble, design: EnsembleDesign, chunk_rows: int, in_regions: xr.Dataset, attrs: dict[str, Any]
) -> None:
    dataset = pooled_dataset(design, ensemble.layout.sites, ensemble.layout.regions, chunk_rows, in_regions, {})
    title = "Indices, return levels and probabilities of daily precipitation"
    cf.write_store(dataset.assign_attrs(attrs | {"title": title}), ensemble.folder / _STORE)
