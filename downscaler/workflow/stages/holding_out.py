"""Which years are held out, and the tasks that fit on the others and predict them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, on_time_axis, within, year_of
from downscaler.core.errors import InputError
from downscaler.core.regions import Regions
from downscaler.core.tasks import Tasks
from downscaler.core.variables import PRECIPITATION
from downscaler.model.methods.base import year_blocks
from downscaler.model.observations import Observations, Observed
from downscaler.model.trained import Model
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.products.skill.hindcast import Fold, hindcast
from downscaler.stores.folder import Folder
from downscaler.stores.member_array import MemberArray
from downscaler.workflow.stages.training import Fit

DEFAULT_FOLDS = 5  # where a job has no test years
LEAST_MEMBERS, MOST_MEMBERS = 20, 200  # fewer span no 90% interval, and more change no score
_LEAST_YEARS_TO_FIT = 4
_VALUES_AT_ONCE, _LEAST_CHUNKS = 2 * 10**7, 2  # a chunk is a task


def hindcast_members(job_: job.Job) -> int:
    return min(max(job_.ensemble.draws, LEAST_MEMBERS), MOST_MEMBERS)


@dataclass(frozen=True)
class Hindcasts:
    """Tasks."""

    models: list[Delayed]  # by fold
    folds: list[Delayed]
    chosen: Delayed  # what each fold's fit chose
    forecast: Delayed
    climatology: Delayed


@dataclass(frozen=True)
class HoldingOut:
    folds: int | None  # blocks of years; None for the test years
    test: Years | None
    members: int
    seed: int
    measures: str  # in words

    @classmethod
    def of(cls, job_: job.Job, folds: int | None) -> "HoldingOut":
        if job_.mos:
            measures = "model output statistics, in which GCM and observed months share only the seasonal cycle"
        elif any(predictor.variable == PRECIPITATION and not predictor.lag for predictor in job_.predictors):
            measures = "disaggregation of coarse precipitation"
        else:
            measures = "prediction from the predictors"
        folds = folds or (None if job_.periods.test else DEFAULT_FOLDS)
        return cls(folds, None if folds else job_.periods.test, hindcast_members(job_), job_.ensemble.seed, measures)

    def masks(self, months: NDArray) -> list[NDArray]:
        if self.test:
            return [within(months, self.test)]
        folds, years = self.folds or DEFAULT_FOLDS, len(np.unique(year_of(months)))
        if not 2 <= folds <= years or years - math.ceil(years / folds) < _LEAST_YEARS_TO_FIT:
            raise InputError(
                f"--folds {folds}: each fold needs a year to score and four to fit, and the job has {years} years."
            )
        return year_blocks(months, folds)

    def layout(self, observed: Observed) -> tuple[MemberArray, NDArray]:
        """The hindcast's array, and its time axis."""
        record = observed.target.record
        scored, sites = record.months[np.any(self.masks(record.months), axis=0)], record.sites
        axis = np.arange(scored[0], scored[-1] + 1)
        years = min(_VALUES_AT_ONCE // (12 * self.members * len(sites)), math.ceil(len(axis) / (12 * _LEAST_CHUNKS)))
        dims, shape = ("realization", "time", *sites.dims), (self.members, len(axis), *sites.shape)
        return MemberArray("hindcast.zarr", PRECIPITATION, dims, shape, 12 * max(1, years)), axis

    def hindcasts(self, observed: Observed, fit: Fit, tasks: Tasks, folder: Folder | None = None) -> Hindcasts:
        """The members are written under `folder`, if there is one."""
        months, regions = observed.target.record.months, Regions.whole(observed.target.record.sites)
        masks, models, folds = self.masks(months), [], []
        for number, mask in enumerate(masks, 1):
            years = np.unique(year_of(months[~mask]))
            observations, of_fold = observed.calibrated(years), tasks.named(f"fold {number} fit")
            models.append(fit.model(observations, years, (int(years[0]), int(years[-1])), of_fold))
            thresholds = Thresholds.fit(models[-1], regions, (), tasks.named(f"fold {number} thresholds"), spi=False)
            folds.append(of_fold(_fold, models[-1], tasks.shared(observations), mask, thresholds))

        (array, axis), tasks = self.layout(observed), tasks.named("hindcast")
        created = tasks(array.create, folder, kind="write") if folder else None
        parts = []
        for first in range(0, len(axis), array.chunk_months):
            rows = slice(first, first + array.chunk_months)
            in_chunk = np.isin(months, axis[rows])
            if needed := [fold for fold, mask in zip(folds, masks, strict=True) if (mask & in_chunk).any()]:
                parts.append(tasks(self._chunk, needed, array, axis[rows], rows, folder, created, kind="write"))
        forecast, climatology = (tasks(_joined, parts, which) for which in (0, 1))
        return Hindcasts(models, folds, tasks(_chosen, models), forecast, climatology)

    def _chunk(
        self, folds: list[Fold], array: MemberArray, months: NDArray, rows: slice, folder: Folder | None, _created: None
    ) -> tuple[xr.Dataset, xr.Dataset]:
        result = hindcast(folds, months, self.members, self.seed)
        if folder:
            members = array.open(folder)
            for number, member in enumerate(result.members):
                values = on_time_axis(member, result.forecast["time"].values, months)
                members.write((number, rows), folds[0].model.sites.to_frame(values))
        return result.forecast, result.climatology


def _fold(model: Model, observations: Observations, held_out: NDArray, thresholds: Thresholds) -> Fold:
    record = observations.target
    features = model.features.of_reanalysis(observations.predictors, record.months).during(held_out)
    return Fold(model, record.during(~held_out), record.during(held_out), features, thresholds.sites.monthly)


def _joined(parts: list[tuple[xr.Dataset, xr.Dataset]], which: int) -> xr.Dataset:
    return xr.concat([part[which] for part in parts], "time")


def _chosen(models: list[Model]) -> list[dict[str, Any]]:
    return [model.emulator.method.describe() for model in models]
