"""Which years are held out, and the tasks that fit on the others and predict them."""

import math
import operator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, on_time_axis, within, year_of
from downscaler.core.errors import InputError
from downscaler.core.regions import Regions
from downscaler.core.tasks import Tasks
from downscaler.core.variables import PRECIPITATION
from downscaler.inputs.target import Record
from downscaler.model.methods.base import year_blocks
from downscaler.model.observations import Observations, Observed
from downscaler.model.predictors.features import Features
from downscaler.model.trained import Model
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.products.skill.hindcast import Fold, climatology, hindcast
from downscaler.products.skill.sums import Sums
from downscaler.stores.folder import Folder
from downscaler.stores.member_array import MemberArray
from downscaler.workflow.stages.training import Fit

BASELINE = "bcsd"  # the method that a careful user would write, given coarse precipitation
UNMEASURABLE = "monthly skill cannot be measured, because the only gauge is its own coarse predictor"
DEFAULT_FOLDS = 5  # where a job has no test years
LEAST_MEMBERS, MOST_MEMBERS = 20, 200  # fewer span no 90% interval, and more change no score
_LEAST_YEARS_TO_FIT = 4
_VALUES_AT_ONCE, _LEAST_CHUNKS = 2 * 10**7, 2  # a chunk is a task


def hindcast_members(job_: job.Job) -> int:
    return min(max(job_.ensemble.draws, LEAST_MEMBERS), MOST_MEMBERS)


def baseline_of(job_: job.Job) -> Fit | None:
    """Under `mos`, coarse precipitation is not that of the observed months."""
    return Fit.of(job_, job.Method(name=BASELINE)) if job_.has_coarse_pr and not job_.mos else None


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
        """The hindcast's array, and its time axis. A chunk is whole years, unless one year is too much."""
        record = observed.target.record
        scored, sites = record.months[np.any(self.masks(record.months), axis=0)], record.sites
        axis = np.arange(scored[0], scored[-1] + 1)
        most = max(1, _VALUES_AT_ONCE // (self.members * len(sites)))
        years = min(most // 12, math.ceil(len(axis) / (12 * _LEAST_CHUNKS)))
        dims, shape = ("realization", "time", *sites.dims), (self.members, len(axis), *sites.shape)
        return MemberArray("hindcast.zarr", PRECIPITATION, dims, shape, 12 * years or most), axis

    def plan(self, observed: Observed, tasks: Tasks) -> "Hindcasting":
        months, splits = observed.target.record.months, []
        for number, held_out in enumerate(self.masks(months), 1):
            years = np.unique(year_of(months[~held_out]))
            splits.append(Split(f"fold {number}", held_out, years, observed.calibrated(years)))
        return Hindcasting(splits, *self.layout(observed), self.seed, tasks)


@dataclass(frozen=True)
class Split:
    name: str
    held_out: NDArray  # [month of the record]
    years: NDArray  # that are trained on
    observations: Observations  # as those years may see them

    @property
    def months(self) -> NDArray:
        return self.observations.target.months[self.held_out]


@dataclass(frozen=True)
class Hindcasting:
    """Makes the tasks. A list of them has one for each split."""

    splits: list[Split]
    array: MemberArray
    axis: NDArray
    seed: int
    tasks: Tasks

    def models(self, fit: Fit, label: str = "fit") -> list[Delayed]:
        models = []
        for split in self.splits:
            reference, tasks = (int(split.years[0]), int(split.years[-1])), self.tasks.named(f"{split.name} {label}")
            models.append(fit.model(split.observations, split.years, reference, tasks))
        return models

    def chosen(self, models: list[Delayed]) -> Delayed:
        """What each fit chose."""
        return self.tasks(_chosen, models)

    def folds(self, models: list[Delayed]) -> list[Delayed]:
        """With these models' thresholds."""
        folds = []
        for split, model in zip(self.splits, models, strict=True):
            record, tasks = split.observations.target, self.tasks.named(f"{split.name} thresholds")
            thresholds = Thresholds.fit(model, Regions.whole(record.sites), (), tasks, spi=False)
            folds.append(tasks(_fold, tasks.shared(record), ~split.held_out, model, thresholds))
        return folds

    def hindcast(self, models: list[Delayed], folds: list[Delayed], folder: Folder | None = None) -> Delayed:
        """The models' `Sums`. Their members are written under `folder`, if there is one."""
        tasks, inputs = self.tasks.named("hindcast"), []
        for split, model, fold in zip(self.splits, models, folds, strict=True):
            record, predictors = split.observations.target, tasks.shared(split.observations.predictors)
            features = tasks(_features, model, predictors, record.months, split.held_out)
            inputs.append([model, features, fold, tasks.shared(record)])
        created = tasks(self.array.create, folder, kind="write") if folder else None
        parts = []
        for rows in self._chunks:
            months = self.axis[rows]
            if needed := [each for each, s in zip(inputs, self.splits, strict=True) if np.isin(s.months, months).any()]:
                parts.append(tasks(_chunk, needed, self.seed, self.array, months, rows, folder, created, kind="write"))
        return _total(parts, tasks)

    def climatology(self, folds: list[Delayed]) -> Delayed:
        """Its `Sums`."""
        tasks, parts = self.tasks.named("climatology"), []
        for rows in self._chunks:
            for split, fold in zip(self.splits, folds, strict=True):
                if len(months := np.intersect1d(split.months, self.axis[rows])):
                    parts.append(tasks(climatology, fold, tasks.shared(split.observations.target), months))
        return _total(parts, tasks)

    @property
    def _chunks(self) -> list[slice]:
        step = self.array.chunk_length
        return [slice(first, first + step) for first in range(0, len(self.axis), step)]


def _total(parts: list[Delayed], tasks: Tasks) -> Delayed:
    """One after another, so that each part is let go as soon as those before it are in."""
    return reduce(partial(tasks, operator.add), parts)


def _fold(record: Record, training: NDArray, model: Model, thresholds: Thresholds) -> Fold:
    return Fold.of(record, training, model.warp, thresholds.sites.monthly)


def _features(model: Model, predictors: tuple, months: NDArray, held_out: NDArray) -> Features:
    return model.features.of_reanalysis(predictors, months).during(held_out)


def _chunk(
    inputs: list[tuple[Model, Features, Fold, Record]],
    seed: int,
    array: MemberArray,
    months: NDArray,
    rows: slice,
    folder: Folder | None,
    _created: None,
) -> Sums:
    """A chunk of the store may span several folds."""
    drawn, parts = [], []
    for model, features, fold, record in inputs:
        in_chunk = features.during(np.isin(features.months, months))
        members, sums = hindcast(model, in_chunk, fold, record, draws=array.shape[0], seed=seed)
        drawn.append(members)
        parts.append(sums)
    total = reduce(operator.add, parts)
    if folder:
        store = array.open(folder)
        for number in range(array.shape[0]):
            member = np.concatenate([members[number] for members in drawn])
            store.write((number, rows), record.sites.to_frame(on_time_axis(member, total.months, months)))
    return total


def _chosen(models: list[Model]) -> list[dict[str, Any]]:
    return [model.emulator.method.describe() for model in models]
