"""Reading and checking a GCM run."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import Years, calendar_month, describe, months_of, unbroken, within, year_of
from downscaler.core.errors import InputError, Problems
from downscaler.core.variables import (
    DERIVED_FROM,
    LARGEST_PRECIPITATION_RATIO,
    PRECIPITATION,
    TASMAX,
    TASMIN,
    TEMPERATURE,
)
from downscaler.grids import weights
from downscaler.grids.amounts import TargetAmount
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.own_cells import OwnCells
from downscaler.grids.regrid import CoarseField
from downscaler.inputs.catalog.runs import HISTORICAL, Run
from downscaler.inputs.credits import Credits, merged
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.quality.areas import require_no_jump
from downscaler.inputs.quality.summary import Summary
from downscaler.job import Job, Predictor
from downscaler.model.daily.storms import WetDayChange
from downscaler.model.predictors.sources import Source, common_months, gather
from downscaler.workflow.reading.gcm_days import WetDayReading
from downscaler.workflow.reading.gcm_fields import FieldReading, Regridding
from downscaler.workflow.reading.target import Files
from downscaler.workflow.stages.base import ensure
from downscaler.workflow.stages.keys import files
from downscaler.workflow.workplace import Workplace

_LEAST_YEARS_BETWEEN_SLICES = 10  # a shorter hole is a lost file


class IncompleteError(InputError):
    """A sound run that starts too late or ends too early for the job."""


@dataclass(frozen=True)
class RunFields:
    """Over the run's whole years: one unbroken stretch, or its time slices."""

    reference: Years
    predictors: tuple[CoarseField, ...]
    pr: CoarseField  # on the coarse grid over the target
    own_pr: OwnCells

    @property
    def credits(self) -> Credits:
        return merged(field.credits for field in (*self.predictors, self.pr))


@dataclass(frozen=True)
class RunReader:
    """A run's files, and what a job wants of them."""

    name: str
    files: dict[str, dict[str, Files]]  # by experiment, then variable
    predictors: tuple[Predictor, ...]
    coarse_grid: CoarseGrid
    regridder: str
    target: TargetAmount
    years: Years  # those of the ensemble and its horizons
    horizons: tuple[Years, ...]
    present: Years
    stand_in: Years | None  # for the present, if the run does not cover that
    days: dict[str, Files]  # daily pr by experiment, if it is to be read
    summaries: list[Summary] = dataclasses.field(default_factory=list, compare=False)  # of the fields read so far

    @classmethod
    def of(
        cls, job: Job, run: Run, grid: CoarseGrid, target: TargetAmount, signatures: Mapping[str, str]
    ) -> "RunReader":
        held = {
            experiment: {variable: files(paths, signatures) for variable, paths in variables.items()}
            for experiment, variables in run.files.items()
        }
        predictors = tuple(predictor.anywhere for predictor in job.changing_predictors)
        regridder, stand_in = weights.regridder_for(job.reanalysis), job.gcms.reference if job.gcms else None
        years = spanning(job.years, *job.horizons)
        days = {experiment: files(paths, signatures) for experiment, paths in run.days.items()}
        return cls(
            str(run),
            held,
            predictors,
            grid,
            regridder,
            target,
            years,
            job.horizons,
            job.periods.present,
            stand_in,
            days,
        )

    def read(self, workplace: Workplace) -> RunFields:
        fields = self.fields(workplace)
        starts_late = common_months(fields).min(initial=10**6) > 12 * self.present[0] + self.target.calendar_months[0]
        reference = self.stand_in if self.stand_in and starts_late else self.present
        months = self._whole_years(fields, reference)
        *predictors, pr = (field.at(months) for field in fields)
        self._require_values(pr, PRECIPITATION)
        self.target.require_alike(pr, reference)
        return RunFields(reference, tuple(predictors), pr, self._own_pr(workplace).at(months).complete())

    def fields(self, workplace: Workplace) -> list[CoarseField]:
        """Each predictor's, then the run's own precipitation."""
        problems, fields, known = Problems(), [], {}

        def read(source: Source) -> CoarseField:
            if source not in known:
                known[source] = self._field(source, workplace)
            return known[source]

        for predictor in (*self.predictors, Predictor(variable=PRECIPITATION)):
            with problems.collect():
                fields.append(gather(predictor, self.coarse_grid, read))
        problems.raise_any()
        return fields

    def temperature(self, reference: Years, workplace: Workplace, variable: str = TEMPERATURE) -> CoarseField:
        tas = self._field(Source(variable, None, self.coarse_grid), workplace)
        tas = tas.at(self._whole_years([tas], reference))
        self._require_values(tas, variable)
        return tas

    def temperature_range(self, reference: Years, workplace: Workplace) -> CoarseField | None:
        """None unless the run has tasmax and tasmin for all the years that it needs."""
        if not all(held.keys() >= {TASMAX, TASMIN} for held in self.files.values()):
            return None
        try:
            high, low = (self.temperature(reference, workplace, variable) for variable in (TASMAX, TASMIN))
        except IncompleteError:
            return None
        months = common_months([high, low])
        extent = high.at(months).values - low.at(months).values
        # Some models file tas under all three names.
        is_real = (extent[:, self.target.cell_area > 0] > 0).all()
        return (
            CoarseField(months, np.where(extent > 0, extent, np.nan), high.credits | low.credits) if is_real else None
        )

    def wet_days(self, reference: Years, workplace: Workplace) -> WetDayChange | None:
        if not self.days:
            return None
        periods = reference, *self.horizons
        box, calendar = self.coarse_grid.whole_cells, self.target.calendar_months
        return ensure(WetDayReading(self.name, self.days, box, self._span, periods, calendar), workplace)

    @property
    def _span(self) -> Years:
        """Fixed, so that the smoothing, and with it a month's value, does not vary with the job's years."""
        first, last = spanning(self.years, self.present)
        return (1950 if first >= 1950 else 1750), (2100 if last <= 2100 else 2300)

    def _own_pr(self, workplace: Workplace) -> OwnCells:
        source = Source(PRECIPITATION, None, self.coarse_grid)
        parts = (ensure(self._regridding(experiment, source), workplace).own for experiment in self.files)
        *earlier, scenario = (part for part in parts if part)
        return scenario.after(earlier[0]) if earlier else scenario

    def _field(self, source: Source, workplace: Workplace) -> CoarseField:
        """History, then the scenario, which wins where they overlap."""
        parts = [ensure(self._regridding(experiment, source), workplace) for experiment in self.files]
        self.summaries.extend(part.summary for part in parts)
        *earlier, scenario = (part.coarse for part in parts)
        if not earlier:
            return scenario
        if not parts[0].shares_grid_with(parts[1]):
            raise InputError(
                f"{earlier[0].where} and {scenario.where} are on different grids, and a change of grid would pass for "
                "one of climate. Supply history and scenario on one grid, or exclude the model."
            )
        history = earlier[0].at(earlier[0].months[earlier[0].months < scenario.months[0]])
        if source.variable == PRECIPITATION and len(history.months) >= 12 <= len(scenario.months):
            ratio = np.nanmean(scenario.values[:240]) / np.nanmean(history.values[-240:])
            if not 2 / LARGEST_PRECIPITATION_RATIO < ratio < LARGEST_PRECIPITATION_RATIO / 2:
                raise InputError(
                    f"{scenario.where}: its pr is {ratio:.3g} times that of {history.where}. "
                    "One of the two is not in the units it states: correct or replace it."
                )
        months, values = np.r_[history.months, scenario.months], np.r_[history.values, scenario.values]
        joined = CoarseField(months, values, history.credits | scenario.credits)
        if source.variable != PRECIPITATION and (held := np.isfinite(values).all(axis=0)).any():
            request = Request(source.variable, source.level)
            require_no_jump(months, values[:, held].mean(axis=1), request, lambda _: joined.where)
        return joined

    def _regridding(self, experiment: str, source: Source) -> Regridding:
        held = self.files[experiment]
        names = (source.variable,) if source.variable in held else DERIVED_FROM[source.variable]
        request = Request(source.variable, source.level, source.grid.whole_cells, self._span)
        reading = FieldReading(f"{self.name} {experiment}", request, {name: held[name] for name in names})
        return Regridding(reading, source.grid, self.regridder, source == Source(PRECIPITATION, None, self.coarse_grid))

    def _whole_years(self, fields: list[CoarseField], reference: Years) -> NDArray:
        """The months of those unbroken stretches of years that reach into the job's.

        A run of one season has a whole year where it has the target's calendar months.
        """
        first, last = spanning(self.years, reference)
        common = common_months(fields)
        calendar = np.arange(12) if len(np.unique(calendar_month(common))) == 12 else self.target.calendar_months
        needed = months_of((first, last))
        for each in fields:
            missing = np.setdiff1d(needed[np.isin(calendar_month(needed), calendar)], each.months)
            holes = (missing[np.isin(year_of(missing), years)] for years in unbroken(np.unique(year_of(missing))))
            if faults := [hole for hole in holes if len(hole) and not self._parts_slices(hole, each, reference)]:
                raise self._lacking(each, np.concatenate(faults), reference)
        common = common[np.isin(calendar_month(common), calendar)]
        years, counts = np.unique(year_of(common), return_counts=True)
        stretches = [part for part in unbroken(years[counts == len(calendar)]) if part[0] <= last and part[-1] >= first]
        return common[np.isin(year_of(common), np.concatenate(stretches))]

    def _parts_slices(self, hole: NDArray, field: CoarseField, reference: Years) -> bool:
        is_needed = any(within(hole, period).any() for period in (reference, *self.horizons))
        is_inside = field.months[0] < hole[0] and hole[-1] < field.months[-1]
        is_unbroken = not np.isin(np.arange(hole[0], hole[-1]), field.months).any()
        is_long = len(hole) >= len(np.unique(calendar_month(hole))) * _LEAST_YEARS_BETWEEN_SLICES
        return is_inside and is_unbroken and is_long and not is_needed

    def _lacking(self, field: CoarseField, missing: NDArray, reference: Years) -> InputError:
        start, end = field.months[0], field.months[-1]
        if len(gaps := missing[(missing > start) & (missing < end)]):
            return InputError(
                f"{field.where}: {self.name} has no values for {describe(gaps)}. "
                "Add or replace the files for those months."
            )
        first_whole, last_whole = year_of(start + 11), year_of(end - 11)
        if missing[-1] > end:
            remedy = f"Ending `ensemble.years` and `periods.horizons` by {last_whole} admits it"
        elif within(missing, reference).any():
            why = "" if HISTORICAL in self.files else "It has no historical part. "
            stand_in = f"`gcms.reference: [{first_whole}, {first_whole + 19}]`"
            remedy = f"{why}{stand_in}, with `ensemble.years` from {first_whole}, admits it"
        else:
            remedy = f"Starting `ensemble.years` in {first_whole} admits it"
        return IncompleteError(f"is incomplete: {field.where} lacks {describe(missing)}. {remedy}")

    def _require_values(self, field: CoarseField, variable: str) -> None:
        blank = np.isnan(field.values[:, self.target.cell_area > 0]).any(axis=1)
        if blank.any():
            raise InputError(
                f"{field.where}: {variable} is missing over part of the basin in "
                f"{describe(field.months[blank])}. Replace the file."
            )


def spanning(*spans: Years) -> Years:
    return min(first for first, _ in spans), max(last for _, last in spans)
