"""The observed temperature as a target, and the observed days."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import calendar_month, on_time_axis, year_of
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.core.variables import PRECIPITATION, TEMPERATURE
from downscaler.grids.temperature import LAPSE_RATE, from_gauges, from_grid
from downscaler.grids.terrain import read_orography
from downscaler.inputs.daily import NotDailyError, read_days
from downscaler.inputs.files import expand
from downscaler.inputs.gridded.request import AbsentError
from downscaler.inputs.quality.summary import Summary, distinct
from downscaler.inputs.target import LEAST_YEARS, Record, read_record
from downscaler.inputs.temperature import AnyRecord, Temperatures, read_temperatures, step_keys
from downscaler.model.daily.observed import DailyValues, ObservedDays
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.workflow.reading.target import Files, files_of
from downscaler.workflow.stages.base import NUMERICS, Cached
from downscaler.workflow.workplace import Workplace

_LEAST_RANGE = 0.1  # K


@dataclass(frozen=True)
class ObservedWeather:
    temperature: SiteTemperature | None = None
    days: ObservedDays | None = None
    summaries: tuple[Summary, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class WeatherReading(Cached[ObservedWeather]):
    version, kind, slot, libraries = 2, ObservedWeather, "cache/weather", NUMERICS

    of_pr: job.Source | None  # the daily precipitation
    of_temperature: tuple[job.Source, ...]  # in order of preference
    asked: job.Temperature | None  # the section, without which temperature may be absent
    orography: str | None
    sites: Sites
    calendar_months: NDArray  # of the target
    years: list[int]  # that are fitted
    files: Files

    @classmethod
    def of(cls, job_: job.Job, record: Record) -> "WeatherReading":
        daily = _source(job_.daily if job_.daily.paths else job_.target) if job_.daily else None
        named = _source(job_.temperature) if job_.temperature else job.Source()
        others = (daily, _source(job_.target), job.Source(paths=job_.reanalysis.paths))
        of_temperature = [s for s in (named, *(_for_temperature(s, named) for s in others if s)) if s.paths]
        if not (job_.ensemble.temperature or job_.temperature):
            of_temperature = []
        sources = [*of_temperature, *filter(None, [daily])]
        files = files_of([job_.reanalysis.orography, *(path for s in sources for path in (*s.paths, s.stations))])
        calendar = np.unique(calendar_month(record.months))
        where = job_.reanalysis.orography, record.sites, calendar, job_.periods.fitted
        return cls(daily, tuple(dict.fromkeys(of_temperature)), job_.temperature, *where, files)

    def build(self, workplace: Workplace) -> ObservedWeather:
        summaries: list[Summary | None] = []

        def noting(reader: Callable[..., AnyRecord]) -> Callable[..., AnyRecord]:
            def read(*arguments: Any) -> AnyRecord:
                record = reader(*arguments)
                summaries.append(record.summary)
                return record

            return read

        with workplace.progress.stage("Reading temperature and days" if self.of_pr else "Reading temperature"):
            temperature = self._monthly_temperature(noting(read_record))
            days = self._days(noting(read_days), self.of_pr, with_temperature=bool(temperature)) if self.of_pr else None
        if days and self.of_temperature and not days.tas:
            why = "its steps are longer than a day" if temperature else "no file holds any"
            workplace.progress.say(f"The days have no temperature: {why}. `temperature.paths` names daily files.")
        return ObservedWeather(temperature, days, distinct(summaries))

    def _read(self, reader: Callable, source: job.Source, variable: str) -> AnyRecord:
        if variable not in (PRECIPITATION, TEMPERATURE):
            source = source.model_copy(update={"name": None})
        return reader(expand(source.paths), source, self.sites.extent, (self.years[0], self.years[-1]), variable)

    def _temperatures(self, reader: Callable, sources: tuple[job.Source, ...]) -> Temperatures | None:
        def held(source: job.Source, variable: str) -> AnyRecord | None:
            try:
                record = self._read(reader, source, variable)
            except (AbsentError, NotDailyError):
                return None
            return record if len(record.months) else None

        return read_temperatures(sources, held)

    def _monthly_temperature(self, reader: Callable) -> SiteTemperature | None:
        found = self._temperatures(reader, self.of_temperature)
        named = self.asked and self.asked.paths and set(expand(self.asked.paths))
        if self.asked and (found is None or (named and named.isdisjoint(found.credits))):
            paths = ", ".join(self.of_temperature[0].paths)
            raise InputError(
                f"{paths}: found no tas, nor tasmax and tasmin, in {self.years[0]}-{self.years[-1]}. Name the files "
                "with `paths:` under `temperature:`, and the variable with `name:`."
            )
        if found is None:
            return None
        keep = np.isin(year_of(found.months), self.years) & np.isin(calendar_month(found.months), self.calendar_months)
        keep &= np.isfinite(found.mean).any(axis=1)
        months, where = found.months[keep], next(iter(found.credits))
        if np.bincount(calendar_month(months), minlength=12)[self.calendar_months].min() < LEAST_YEARS + 2:
            raise InputError(
                f"{where}: has temperature for fewer than five of the fitted years in some calendar month. Supply "
                "more, or set `ensemble.temperature: false`."
            )
        mean, extent = self._at_sites(found, keep, found.mean, LAPSE_RATE), None
        if found.range is not None:
            extent = np.maximum(self._at_sites(found, keep, found.range, 0), _LEAST_RANGE)
        return SiteTemperature(months, mean, found.credits, extent)

    def _at_sites(self, found: Temperatures, keep: NDArray, values: NDArray, lapse_rate: float) -> NDArray:
        record = Record(found.months[keep], values[keep], found.sites, found.credits)
        if found.sites.are_gauges:
            return from_gauges(record, self.sites, lapse_rate)
        surface = read_orography(self.orography, self.sites.extent)[0] if self.orography else None
        return from_grid(record, self.sites, lapse_rate, surface)

    def _days(self, reader: Callable, source: job.Source, *, with_temperature: bool) -> ObservedDays:
        try:
            pr = self._read(reader, source, PRECIPITATION)
        except NotDailyError as error:
            raise InputError(
                f"{error} `daily` takes its storms from at least three years of observed days. Name them with "
                "`daily.paths`: they may be fewer years than the target's, or on a coarser grid."
            ) from None
        tas, extent, skew, credits = None, None, None, pr.credits
        if found := self._temperatures(reader, self.of_temperature if with_temperature else ()):
            on_days = partial(on_time_axis, months=step_keys(found.months), axis=step_keys(pr.months))
            tas, credits = DailyValues(on_days(found.mean), found.sites), credits | found.credits
            extent, skew = (None if part is None else on_days(part) for part in (found.range, found.skew))
        days = ObservedDays(pr.months, DailyValues(pr.values, pr.sites), tas, extent, skew, credits)
        days = days.during(np.array(self.years))
        days.columns(self.sites, self.calendar_months)  # refuses a record that cannot serve
        return days


def _source(section: job.Source) -> job.Source:
    """Without the section's other keys."""
    kind = job.PrecipitationSource if isinstance(section, job.PrecipitationSource) else job.Source
    return kind(**{name: getattr(section, name) for name in job.Source.model_fields})


def _for_temperature(source: job.Source, asked: job.Source) -> job.Source:
    """Its own name, units and codes are those of precipitation: -1 is a real temperature."""
    given = job.Source() if asked.paths else asked
    words = tuple(code for code in source.missing or () if isinstance(code, str))
    missing = (*words, *(given.missing or ())) or None
    return source.model_copy(update={"name": given.name, "units": given.units, "missing": missing})
