"""Reading and checking GCM runs. Coarse fields are cached, so history is fetched only once."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import Years, calendar_month, describe, months_of, within, year_of
from downscaler.core.errors import InputError, Problems
from downscaler.core.variables import DERIVED_FROM, LARGEST_PRECIPITATION_RATIO
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import CoarseField, coarsen, require_like_target
from downscaler.inputs.catalog.runs import HISTORICAL, Run
from downscaler.inputs.credits import Credits, merged
from downscaler.inputs.gridded.derived import read_variable
from downscaler.inputs.gridded.fields import list_paths
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.target import Record
from downscaler.job import Job
from downscaler.model.predictors.sources import Source, common_months, gather
from downscaler.stats.groups import monthly_mean
from downscaler.stores.cache import Cache, cached
from downscaler.workflow.fingerprints import fingerprint


class IncompleteError(InputError):
    """A sound run that starts too late or ends too early for the job."""


@dataclass(frozen=True)
class RunFields:
    """Over the run's unbroken stretch of whole years."""

    reference: Years
    predictors: tuple[CoarseField, ...]
    pr: CoarseField  # on the coarse grid over the target

    @property
    def credits(self) -> Credits:
        return merged(field.credits for field in (*self.predictors, self.pr))


@dataclass(frozen=True)
class RunReader:
    job: Job
    normals: Record  # the target's monthly means, as one year
    coarse_grid: CoarseGrid
    regridder: str
    cache: Cache
    signatures: dict[str, str]

    def read(self, run: Run) -> RunFields:
        fields = self.fields(run)
        reference = self._reference(fields)
        months = self._unbroken(run, fields, reference)
        *predictors, pr = (field.at(months) for field in fields)
        self._require_values(pr, "pr")
        require_like_target(pr, self.normals, self.coarse_grid, reference)
        return RunFields(reference, tuple(predictors), pr)

    def fields(self, run: Run) -> list[CoarseField]:
        """Each predictor's, then the run's own precipitation."""
        problems, fields = Problems(), []
        for predictor in self.job.predictors:
            if not predictor.static:
                with problems.collect():
                    fields.append(gather(predictor, self.coarse_grid, lambda source: self.field(run, source)))
        with problems.collect():
            fields.append(self.field(run, Source("pr", None, self.coarse_grid)))
        problems.raise_any()
        return fields

    def key_of(self, run: Run) -> str:
        """Changes when anything that `read` returns may have."""
        files = [
            {
                v: [self.signatures[p] for p in paths]
                for v, paths in sorted(held.items())
                if v != "tas" or self._uses_tas
            }
            for held in run.files.values()
        ]
        return fingerprint(files, self._years_to_read, self.regridder, self.coarse_grid, self.job.predictors)

    @property
    def _uses_tas(self) -> bool:
        return any(predictor.variable == "tas" for predictor in self.job.predictors)

    def temperature(self, run: Run, reference: Years) -> CoarseField:
        tas = self.field(run, Source("tas", None, self.coarse_grid))
        tas = tas.at(self._unbroken(run, [tas], reference))
        self._require_values(tas, "tas")
        return tas

    def field(self, run: Run, source: Source) -> CoarseField:
        """History, then the scenario, which wins where they overlap."""
        *earlier, scenario = (self._experiment(files, source) for files in run.files.values())
        if not earlier:
            return scenario
        history = earlier[0].at(earlier[0].months[earlier[0].months < scenario.months[0]])
        if source.variable == "pr" and len(history.months) >= 12 <= len(scenario.months):
            ratio = np.nanmean(scenario.values[:240]) / np.nanmean(history.values[-240:])
            if not 2 / LARGEST_PRECIPITATION_RATIO < ratio < LARGEST_PRECIPITATION_RATIO / 2:
                raise InputError(
                    f"{scenario.where}: its pr is {ratio:.3g} times that of {history.where}. "
                    "One of the two is not in the units it states: correct or replace it."
                )
        months, values = np.r_[history.months, scenario.months], np.r_[history.values, scenario.values]
        return CoarseField(months, values, history.credits | scenario.credits)

    def _experiment(self, files: dict[str, tuple[str, ...]], source: Source) -> CoarseField:
        names = (source.variable,) if source.variable in files else DERIVED_FROM[source.variable]
        paths = [path for name in names for path in files[name]]
        request = Request(source.variable, source.level, source.grid.whole_cells, self._years_to_read)

        def read() -> CoarseField:
            field = read_variable(lambda name: files.get(name, ()), request)
            if not len(field):
                raise InputError(
                    f"{list_paths(paths)}: {request} has no values in the job's box and years. Replace the file."
                )
            return coarsen(field, source.grid, self.regridder, quantity=str(request))

        key = fingerprint(source, request.years, self.regridder, [self.signatures[path] for path in paths])
        return cached(self.cache, f"fields/{key}", CoarseField, read)

    @cached_property
    def _years_to_read(self) -> Years:
        """Fixed spans, so that the smoothing, and with it a month's value, does not vary with the job's years."""
        first, last = drawn_years(self.job, self.job.periods.present)
        return (1950 if first >= 1950 else 1750), (2100 if last <= 2100 else 2300)

    def _reference(self, fields: list[CoarseField]) -> Years:
        months, present = common_months(fields), self.job.periods.present
        stand_in = self.job.gcms.reference if self.job.gcms else None
        return stand_in if stand_in and months.min(initial=10**6) > 12 * present[0] else present

    def _unbroken(self, run: Run, fields: list[CoarseField], reference: Years) -> NDArray:
        first, last = drawn_years(self.job, reference)
        for field in fields:
            missing = np.setdiff1d(months_of((first, last)), field.months)
            if len(missing):
                raise self._lacking(run, field, missing, reference)
        years, counts = np.unique(year_of(common_months(fields)), return_counts=True)
        whole = years[counts == 12]
        stretches = np.split(whole, np.flatnonzero(np.diff(whole) > 1) + 1)
        stretch = next(years for years in stretches if first in years)
        return months_of((int(stretch[0]), int(stretch[-1])))

    def _lacking(self, run: Run, field: CoarseField, missing: NDArray, reference: Years) -> InputError:
        start, end = field.months[0], field.months[-1]
        if len(gaps := missing[(missing > start) & (missing < end)]):
            return InputError(
                f"{field.where}: {run} has no values for {describe(gaps)}. Add or replace the files for those months."
            )
        if missing[-1] > end:
            remedy = f"Ending `ensemble.years` and `periods.horizons` by {(end + 1) // 12 - 1} admits it"
        elif within(missing, reference).any():
            why = "" if HISTORICAL in run.files else "It has no historical part. "
            year = -(-start // 12)
            remedy = f"{why}`gcms.reference: [{year}, {year + 19}]`, with `ensemble.years` from {year}, admits it"
        else:
            remedy = f"Starting `ensemble.years` in {-(-start // 12)} admits it"
        return IncompleteError(f"is incomplete: {field.where} lacks {describe(missing)}. {remedy}")

    def _require_values(self, field: CoarseField, variable: str) -> None:
        sites = self.normals.sites
        blank = np.isnan(field.values[:, np.unique(self.coarse_grid.cell_of(sites.lat, sites.lon))]).any(axis=1)
        if blank.any():
            raise InputError(
                f"{field.where}: {variable} is missing over part of the basin in "
                f"{describe(field.months[blank])}. Replace the file."
            )


def drawn_years(job: Job, reference: Years) -> Years:
    """The ensemble's years, and any more that the extremes need."""
    spans = [job.years, reference, *job.horizons]
    return min(first for first, _ in spans), max(last for _, last in spans)


def normals_of(record: Record) -> Record:
    calendar = np.unique(calendar_month(record.months))
    return replace(record, months=calendar, values=monthly_mean(record.values, record.months)[calendar])
