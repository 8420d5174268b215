"""All that training sees: as it was read, and as a fit on certain years may see it."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Sparse
from downscaler.core.calendars import Years, within, year_of
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.correction import Correction
from downscaler.grids.factor_uncertainty import FactorUncertainty
from downscaler.grids.regrid import CoarseField, coarsen_target
from downscaler.inputs.credits import Credits, merged
from downscaler.inputs.quality.summary import Summary
from downscaler.inputs.target import Record
from downscaler.model.correction.fitting import GaugeCorrection
from downscaler.model.daily.observed import ObservedDays
from downscaler.model.predictors.feature_set import ObservedPredictor
from downscaler.model.predictors.gauges import gauge_groups
from downscaler.model.predictors.precipitation import coarse_pr_among
from downscaler.model.predictors.unresolved import FinePrecipitation
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.stats.bma import precipitation_weights
from downscaler.stats.groups import area_mean


@dataclass(frozen=True)
class Observations:
    target: Record
    predictors: tuple[ObservedPredictor, ...]
    static: dict[str, NDArray]  # [site] each
    coarse_grid: CoarseGrid  # over the target
    uncertainty: FactorUncertainty | None = None  # of the target's correction

    @property
    def credits(self) -> Credits:
        return self.target.credits | merged(item.field.credits for item in self.predictors)


@dataclass(frozen=True)
class TargetData:
    record: Record  # not yet corrected
    correction: Correction | None
    static: dict[str, Array]  # [site] each
    training: Array  # [month]: those of `periods.train`, from which `correction` was made
    gauges: GaugeCorrection | None = None  # to make it from others
    basin_totals: dict[str, float] | None = dataclasses.field(default=None, compare=False)  # before and after it

    def corrected(self, years: NDArray) -> tuple[Record, FactorUncertainty | None]:
        """No other year reaches the correction."""
        training, correction = np.isin(year_of(self.record.months), years), self.correction
        if self.gauges and not np.array_equal(training, self.training):
            correction = self.gauges.fit(self.record, training)
        return (
            (correction.applied(self.record, training), correction.uncertainty) if correction else (self.record, None)
        )


@dataclass(frozen=True)
class PredictorData:
    fields: tuple[CoarseField, ...]  # the reanalysis's, or under `mos` each GCM's; none if made from the target
    above_ground: Array  # [cell] or [1]
    cell_weights: Sparse | None = None  # [cell, site], for precipitation
    on_lattice: CoarseField | None = None  # the reanalysis's precipitation in the reference period
    lattice_weights: Sparse | None = None  # [node, site], to make that from the target


@dataclass(frozen=True)
class PredictorsData:
    each: tuple[PredictorData, ...]
    basin_pr: Array | None = None  # [GCM, month], by which `mos: bma` weighs them
    summaries: tuple[Summary, ...] = dataclasses.field(default=(), compare=False)


@dataclass(frozen=True)
class Observed:
    """What was read. In what `calibrated` gives, no year that it leaves out has reached another."""

    target: TargetData
    predictors: tuple[job.Predictor, ...]  # those that change from month to month
    data: PredictorsData
    coarse_grid: CoarseGrid
    temperature: SiteTemperature | None = None  # where it is a target
    days: ObservedDays | None = None
    summaries: tuple[Summary, ...] = dataclasses.field(default=(), compare=False)  # of what was read

    @property
    def credits(self) -> Credits:
        of_correction = self.target.correction.credits if self.target.correction else {}
        of_fields = merged(field.credits for item in self.data.each for field in item.fields)
        of_weather = merged(part.credits for part in (self.temperature, self.days) if part)
        return self.target.record.credits | of_correction | of_fields | of_weather

    @property
    def is_one_gauge_alone(self) -> bool:
        """Coarse precipitation is made from the target, which is a single site: no other can stand in for it."""
        made = (p.lag == 0 and not item.fields for p, item in zip(self.predictors, self.data.each, strict=True))
        return len(self.target.record.sites) == 1 and any(made)

    def calibrated(self, years: NDArray, *, by_group: bool = True) -> Observations:
        """With the correction, the sites' normals and the GCMs' weights taken from these years alone.

        `by_group` adds the fields that hindcasts of gauges need.
        """
        record, uncertainty = self.target.corrected(years)
        training = np.isin(year_of(record.months), years)
        weights = None
        if self.data.basin_pr is not None:
            observed = area_mean(record.values[training], record.sites.area)
            weights = precipitation_weights(self.data.basin_pr[:, training], observed)
        predictors = []
        without: tuple[CoarseField, ...]
        for predictor, item in zip(self.predictors, self.data.each, strict=True):
            if item.fields:
                field, without = _averaged(item.fields, weights), ()
            else:
                field, without = _from_target(record, item, training, by_group=by_group and not predictor.lag)
            predictors.append(ObservedPredictor(predictor, field, item.above_ground, item.cell_weights, without))
        return Observations(record, tuple(predictors), self.target.static, self.coarse_grid, uncertainty)

    def fine_precipitation(self, years: NDArray, reference: Years) -> FinePrecipitation | None:
        """None unless coarse precipitation is a predictor. `years` are those of `calibrated`."""
        position = coarse_pr_among(self.predictors)
        if position is None:
            return None
        observations, item = self.calibrated(years, by_group=False), self.data.each[position]
        record = observations.target
        present = within(record.months, reference)
        coarse = observations.predictors[position].field.at(record.months[present])
        if item.lattice_weights is None:
            return FinePrecipitation.of(coarse, item.on_lattice, self.coarse_grid)
        fine = coarsen_target(record, item.lattice_weights, np.isin(year_of(record.months), years)).at(coarse.months)
        found = FinePrecipitation.of(coarse, fine, self.coarse_grid)
        return found.of_gauges(record.during(present), item.lattice_weights) if record.sites.are_gauges else found


def _from_target(
    record: Record, item: PredictorData, training: NDArray, *, by_group: bool
) -> tuple[CoarseField, tuple[CoarseField, ...]]:
    """The field, and for gauges the same without each group of them."""
    groups = gauge_groups(record.sites) if by_group else []
    without = (coarsen_target(record, item.cell_weights, training, hidden) for hidden in groups)
    return coarsen_target(record, item.cell_weights, training), tuple(without)


def _averaged(fields: tuple[CoarseField, ...], weights: NDArray | None) -> CoarseField:
    values = np.average([field.values for field in fields], axis=0, weights=weights)
    return CoarseField(fields[0].months, values, merged(field.credits for field in fields))
