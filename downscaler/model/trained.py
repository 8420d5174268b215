"""A trained model: features, emulator and the present-day climate that they make."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, calendar_month, months_of, year_of
from downscaler.core.sites import Sites
from downscaler.core.tasks import Tasks
from downscaler.grids.cells import Cells
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.factor_uncertainty import FactorUncertainty
from downscaler.inputs.credits import Credits
from downscaler.inputs.target import Record
from downscaler.model.cell_means import CellMeans, support_of
from downscaler.model.emulator import Emulator
from downscaler.model.methods.base import Training
from downscaler.model.methods.registry import method_named
from downscaler.model.observations import Observations
from downscaler.model.predictors.feature_set import FeatureSet
from downscaler.model.predictors.features import Features
from downscaler.model.predictors.precipitation import coarse_pr_among
from downscaler.model.present_day import PresentDay, fit_present_day, simulated_features
from downscaler.model.temperature.fitted import TemperatureModel
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.stats.warp import Warp


@dataclass(frozen=True)
class Model:
    """Arrays and plain values alone. It holds no class of the job schema, which may change under it."""

    sites: Sites
    coarse_grid: CoarseGrid
    reference: tuple[int, int]
    calendar_months: tuple[int, ...]  # those that the record has
    method: dict[str, Any]  # its name and the options that it was fitted with
    change: str
    features: FeatureSet
    credits: Credits = field(compare=False)  # names files, which may move
    present: PresentDay
    emulator: Emulator
    temperature: TemperatureModel | None = None
    correction: FactorUncertainty | None = None  # all else describes the corrected target, without this
    # For hindcasts of gauges whose own values are in the features. It is never stored.
    from_others: Emulator | None = field(default=None, compare=False)

    @classmethod
    def fit(
        cls,
        observations: Observations,
        years: NDArray,
        *,
        reference: Years,
        method: job.Method,
        change: str,
        tasks: Tasks,
        hindcasts: bool,
        temperature: SiteTemperature | None = None,
    ) -> Delayed:
        """A task for the model that is fitted and standardised on these years alone."""
        fitted = np.isin(year_of(observations.target.months), years)
        record = observations.target if fitted.all() else observations.target.during(fitted)
        has_coarse_pr = coarse_pr_among([item.predictor for item in observations.predictors]) is not None
        warp = method_named(method.name).fit_warp(record.values, record.months, method, has_coarse_pr=has_coarse_pr)
        sites, coarse_grid, months = record.sites, observations.coarse_grid, record.months
        feature_set, features = FeatureSet.fit(
            observations.predictors, sites, coarse_grid, warp, months=months, reference=reference, change=change
        )
        data, kept = training_data(record, warp, feature_set, features, observations)
        emulator = Emulator.fit(replace(data, features=replace(features, without=())), method, tasks, kept)
        from_others = Emulator.fit(data, method, tasks) if hindcasts and features.without else None
        present = fit_present_day(emulator, feature_set, record, reference, tasks)
        calendar_months = tuple(np.unique(calendar_month(months)).tolist())
        known = sites, coarse_grid, reference, calendar_months, method.chosen, change
        credits, of_temperature = observations.credits, None
        if temperature:
            credits, cells, static = credits | temperature.credits, Cells(coarse_grid, sites), observations.static
            of_temperature = TemperatureModel.fit(
                temperature, record, cells, static=static, reference=reference, options=method, tasks=tasks
            )
        uncertainty = observations.uncertainty and tasks.shared(observations.uncertainty)
        parts = tasks.shared(feature_set), credits, present, emulator, of_temperature, uncertainty, from_others
        return tasks(partial(cls, *known), *parts)

    @property
    def warp(self) -> Warp:
        return self.emulator.residuals.warp

    @cached_property
    def cells(self) -> Cells:
        return Cells(self.coarse_grid, self.sites)

    def months_of(self, years: Years) -> NDArray:
        return self.recorded(months_of(years))

    def recorded(self, months: NDArray) -> NDArray:
        """Those in the calendar months that the record has."""
        return months[np.isin(calendar_month(months), self.calendar_months)]

    def simulated_features(self, years: int, *key: int | str) -> Features:
        return simulated_features(self.features, self.calendar_months, self.reference, years, key)


def training_data(
    record: Record, warp: Warp, feature_set: FeatureSet, features: Features, observations: Observations
) -> tuple[Training, CellMeans | None]:
    """What a method is given, and the coarse cells whose means can be kept."""
    kept = support = None
    if feature_set.precipitation and features.coarse is not None:
        position, grid = feature_set.precipitation.position, observations.coarse_grid
        cells, weights = feature_set.encoders[position].cells, observations.predictors[position].cell_weights
        if weights is not None:
            kept = CellMeans.fit(record, features.coarse, weights, grid, cells, warp.offset)
        support = support_of(grid, cells, kept, record.sites)
    latent = warp.forward(record.values)
    return Training(latent, features, record.sites, observations.static, warp, support), kept
