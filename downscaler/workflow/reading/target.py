"""The target with its terrain and correction, its regions, and the observed temperature at its sites."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from downscaler import job
from downscaler.core.bands import stretches_of
from downscaler.core.calendars import Years, describe, months_of, within
from downscaler.core.errors import InputError, Problems
from downscaler.core.regions import Regions
from downscaler.core.sites import Sites
from downscaler.core.variables import TEMPERATURE
from downscaler.grids.correction import read_correction
from downscaler.grids.gauge_pairs import GaugePairs
from downscaler.grids.terrain import at_sites, read_orography, terrain_at
from downscaler.inputs.files import expand, is_remote
from downscaler.inputs.gridded.fields import AbsentError, read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.regions import read_regions
from downscaler.inputs.target import read_record, read_target
from downscaler.model.correction.fitting import GaugeCorrection
from downscaler.model.observations import TargetData
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.workflow.stages.base import Cached
from downscaler.workflow.stages.keys import Input, files
from downscaler.workflow.workplace import Workplace

Files = Input[tuple[str, ...]]
_GEOMETRY = ("shapely", "pyproj")


def files_of(patterns: Iterable[str | None]) -> Files:
    """Names every pattern that matches nothing. A shapefile's meaning depends on the files beside it."""
    problems, paths = Problems(), []
    for pattern in filter(None, patterns):
        with problems.collect():
            paths += expand([pattern])
    problems.raise_any()
    shapes = [Path(path) for path in paths if path.endswith(".shp") and not is_remote(path)]
    sidecars = [shape.with_suffix(suffix) for shape in shapes for suffix in (".prj", ".dbf")]
    return files([*paths, *(str(path) for path in sidecars if path.exists())])


@dataclass(frozen=True)
class TargetReading(Cached[TargetData]):
    version, kind, slot = 3, TargetData, "cache/target"
    libraries = ("scipy", *_GEOMETRY)

    target: job.Target
    region: job.Region
    periods: job.Periods
    orography: str | None
    static: tuple[str, ...]  # the predictors that are wanted of the terrain
    files: Files
    tensorflow: bool = field(compare=False)  # whether the fit that is likely to follow needs it

    @classmethod
    def of(cls, job_: job.Job) -> "TargetReading":
        target, orography = job_.target, job_.target.elevation or job_.reanalysis.orography
        correction = target.correction.files if target.correction else ()
        return cls(
            target,
            job.Region(box=job_.region.box, outline=job_.region.outline),
            job.Periods(train=job_.periods.train, test=job_.periods.test),
            orography,
            tuple(predictor.static for predictor in job_.predictors if predictor.static),
            files_of([*target.paths, target.stations, *correction, orography, job_.region.outline]),
            "tensorflow" in job.METHODS[job_.method.name].libraries,
        )

    def build(self, workplace: Workplace) -> TargetData:
        workplace.workers.start(tensorflow=self.tensorflow and workplace.writes)
        with workplace.progress.stage("Reading the target"):
            record = read_target(self.target, self.region, self.periods)
            record = replace(record, values=record.values.astype(np.float32))  # the largest array that a job holds
            sites = record.sites
            terrain = (
                terrain_at(read_orography(self.orography, sites.extent.widened(0.3)), sites) if self.orography else {}
            )
        if record.left_out:
            workplace.progress.say(f"Left out {record.left_out} sites with too few values in the training years")
        terrain["elevation"] = np.where(np.isnan(sites.elevation), terrain.get("elevation", np.nan), sites.elevation)
        for name in self.static:
            if not np.isfinite(terrain.get(name, np.nan)).all():
                raise InputError(f"The predictor `static: {name}` needs an elevation grid. Set `reanalysis.orography`.")
        record = replace(record, sites=replace(sites, elevation=terrain["elevation"]))
        static = {name: terrain[name] for name in self.static}
        target = TargetData(record, None, static, within(record.months, self.periods.train))
        return self._with_correction(target, self.target.correction) if self.target.correction else target

    def _with_correction(self, target: TargetData, wanted: job.Correction) -> TargetData:
        record, training, gauges = target.record, target.training, None
        regions = read_regions(self.region, record.sites)
        if wanted.gauges:
            pairs = GaugePairs.of(read_record(expand(wanted.gauges.paths), wanted.gauges, None, None), record)
            heights = {"elevation": record.sites.elevation} if np.isfinite(record.sites.elevation).all() else {}
            gauges = GaugeCorrection(pairs, heights, regions.basin, wanted.basin_total)
        correction = gauges.fit(record, training) if gauges else read_correction(wanted, record, training)
        totals = correction.basin_totals(record, training, regions)
        return replace(target, correction=correction, gauges=gauges, basin_totals=totals)


@dataclass(frozen=True)
class RegionReading(Cached[Regions]):
    version, kind, slot = 1, Regions, "cache/regions"
    libraries = _GEOMETRY

    region: job.Region
    sites: Sites
    files: Files

    @classmethod
    def of(cls, job_: job.Job, sites: Sites) -> "RegionReading":
        return cls(job_.region, sites, files_of([job_.region.outline, job_.region.subbasins]))

    def build(self, workplace: Workplace) -> Regions:
        return read_regions(self.region, self.sites)


@dataclass(frozen=True)
class ObservedTemperature:
    at_sites: SiteTemperature | None  # None where the reanalysis has none


@dataclass(frozen=True)
class TemperatureReading(Cached[ObservedTemperature]):
    """The observed temperature at the sites, on which each run's own departures are laid."""

    version, kind, slot = 2, ObservedTemperature, "cache/temperature"

    request: Request
    patterns: tuple[str, ...]
    orography: str | None
    present: Years
    sites: Sites
    files: Files

    @classmethod
    def of(cls, job_: job.Job, sites: Sites) -> "TemperatureReading":
        over_the_sites = (p for p in job_.predictors if p.variable == TEMPERATURE and not p.box)
        own = next(over_the_sites, job.Predictor(variable=TEMPERATURE))
        years = job_.periods.fitted[0], job_.periods.fitted[-1]
        request = Request(TEMPERATURE, box=sites.extent, years=years, units=own.units, name=own.name)
        patterns, orography = (own.path,) if own.path else job_.reanalysis.paths, job_.reanalysis.orography
        return cls(request, patterns, orography, job_.periods.present, sites, files_of([*patterns, orography]))

    def build(self, workplace: Workplace) -> ObservedTemperature:
        try:
            tas = read_field(expand(self.patterns), self.request)
        except AbsentError:
            return ObservedTemperature(None)
        surface = at_sites(read_orography(self.orography, self.sites.extent)[0], self.sites) if self.orography else None
        # By stretch and in single precision, since the job holds it to the end.
        months = tas["time"].values
        values = np.empty((len(months), len(self.sites)), dtype=np.float32)
        for rows in stretches_of(months, len(self.sites)):
            values[rows] = SiteTemperature.of(tas.isel(time=rows), self.sites, surface).values
        temperature = SiteTemperature(months, values, tas.attrs["credits"])
        if len(missing := np.setdiff1d(months_of(self.present), temperature.months)):
            raise InputError(f"the reanalysis has no tas for {describe(missing)}.")
        return ObservedTemperature(temperature)
