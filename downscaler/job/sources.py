"""The sections that say where a job's data comes from."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from downscaler.core.geometry import Extent
from downscaler.job.box import Box
from downscaler.job.section import Count, Names, Scenario, Scenarios, Section, Years

Codes = Annotated[
    tuple[float | str, ...], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]


class Source(Section):
    """Files of observations, and how to read them."""

    paths: Names = ()
    units: str | None = None
    """Needed only where the file does not say; overrides the file."""
    name: str | None = None
    """The variable or column, if its name is not a usual one."""
    stations: str | None = None
    """For gauges: a CSV of their ids and positions."""
    crs: str | None = None
    """The coordinate system of projected positions, such as `EPSG:32642`."""
    missing: Codes | None = None
    """Numbers or words that mark a missing value, besides those that cannot be real."""
    trace: Codes | None = None
    """Numbers or words that mark a trace of precipitation, which is read as zero, besides `T` and `trace`."""
    totals: Literal["per-step", "since-midnight"] | None = None
    """Whether precipitation is each step's own, or a running total as in ERA5-Land. By default the values tell."""
    stamps: Literal["start", "end"] | None = None
    """Whether a time stamp opens or closes its step, where a file has no bounds. `end` moves values stamped at
    midnight into the day or month before."""


class PrecipitationSource(Source):
    """Its files may hold temperature too, but values with no name are precipitation."""


class Gauges(PrecipitationSource):
    paths: Names = Field(min_length=1)
    """Their precipitation, as tables or station NetCDF."""


class Correction(Section):
    factors: tuple[Annotated[float, Field(gt=0, le=20)], ...] | None = Field(None, min_length=12, max_length=12)
    """Twelve factors, January first, for all sites alike."""
    path: str | None = None
    """A grid of monthly `factor`s, as `interpolate` writes, or of precipitation whose climatology to match."""
    units: str | None = None
    """The units of that precipitation, if its file does not say."""
    gauges: Gauges | None = None
    """Gauges to fit the factors to. Each member draws its own factors, within their uncertainty."""
    basin_total: tuple[Annotated[float, Field(gt=0)], float] | None = None
    """With `gauges`: the least and the most that the basin's mean yearly total can be, in mm, as known from runoff."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.factors, self.path, self.gauges)) != 1:
            raise ValueError("give one of `factors`, `path` and `gauges`.")
        if self.basin_total and not self.gauges:
            raise ValueError("`basin_total` goes only with `gauges`. For a file of factors, give it to `interpolate`.")
        return self

    @property
    def files(self) -> tuple[str | None, ...]:
        return (*self.gauges.paths, self.gauges.stations) if self.gauges else (self.path,)


class Target(PrecipitationSource):
    paths: Names = Field(min_length=1)
    """Fine-scale precipitation: NetCDF, Zarr, GRIB or CSV. Globs and fsspec URLs work."""
    correction: Correction | None = None
    """Scale the target by calendar month before training, for instance towards gauges."""
    elevation: str | None = None
    """An elevation grid for the sites. By default `reanalysis.orography`, or the gauges' own."""


class Temperature(Source):
    paths: Names = ()
    """Observed temperature, from grids or gauges: `tas`, or `tasmax` and `tasmin`, or all three. By default the
    daily files if they hold it, then the target's, then the reanalysis."""
    name: str | None = None
    """The variable or column of the mean temperature, if its name is not a usual one."""


class Region(Section):
    box: Box | None = None
    """Keep the sites in this box."""
    outline: str | None = None
    """Keep the sites in this outline: GeoJSON, GeoPackage or shapefile, in any CRS."""
    subbasins: str | None = None
    """Outlines that each get their own series and extremes, named by a `name` or `id` field."""
    elevation_bands: float = Field(default=1000, ge=50)
    """Height of the elevation bands in metres, where the sites' elevations are known."""

    @property
    def extent(self) -> Extent | None:
        return self.box.extent if self.box else None


class Reanalysis(Section):
    paths: Names = ()
    """Files that hold the predictors."""
    resolution: float = Field(default=2.0, ge=0.1, le=30)
    """Size of the coarse cells in degrees. Their edges lie at its multiples."""
    regridding: Literal["conservative", "inverse-distance"] = "conservative"
    """`conservative` area means, or `inverse-distance`: the four nearest cells by inverse squared distance."""
    regridder: Literal["xesmf", "xarray-regrid"] | None = None
    """The library for `conservative`. By default `xesmf` where it is installed, and the log says which."""
    orography: str | None = None
    """Surface height or geopotential, to leave out pressure levels below the ground."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.regridder and self.regridding != "conservative":
            raise ValueError("`regridder` goes only with `regridding: conservative`. Remove it.")
        return self


class Gcms(Section):
    catalog: str
    """An Intake-ESM catalog, or a folder of model files."""
    scenario: Scenario
    """Such as `ssp585` or `rcp45`."""
    models: Names | None = None
    """By default all that have what the job needs."""
    exclude: Names = ()
    """Models to leave out."""
    common_to: Scenarios = ()
    """Use only runs that exist for all these scenarios too, so that scenarios compare."""
    weights: Literal["equal", "bma"] = "equal"
    """`equal`: one vote per model. `bma`: model averaging on the basin's present-day precipitation."""
    skip_broken: bool = False
    """Leave out, and list, runs with faulty files. By default they stop the job."""
    runs: Count = 3
    """The most runs per model."""
    reference: Years | None = None
    """Years that stand in for the present in runs that do not cover `periods.reference`."""
    global_temperature: str | None = None
    """For warming levels, where the runs' `tas` is not global: a CSV of `source_id`, `variant_label`, `year` and `tas`
    from 1850 on. With a column `experiment_id`, it can serve several scenarios."""

    @field_validator("reference")
    @classmethod
    def _long_enough(cls, years: tuple[int, int] | None) -> tuple[int, int] | None:
        if years and years[1] - years[0] < 4:
            raise ValueError("needs at least five years.")
        return years
