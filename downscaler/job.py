"""The schema of a job."""

import re
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from downscaler.errors import suggest

DEFAULT_HORIZONS: tuple[tuple[int, int], ...] = ((2041, 2070), (2071, 2100))
PERCENTILE_EVENTS = {"wet90": 0.9, "wet95": 0.95, "wet99": 0.99, "dry10": 0.1, "dry05": 0.05}
_SUFFIXES = ("_error", "_min", "_max", "_by_model")
METHOD_OPTIONS = {
    "modal": ("modes",),
    "single-location": ("form", "sample"),
    "cluster": ("form", "sample", "clusters", "threshold"),
    "whole-basin": ("form", "sample"),
    "non-stationary": ("form", "sample"),
    "pls": ("components",),
    "pcr": (),
    "svr": ("trials",),
    "random-forest": ("trials",),
    "mlp": ("trials",),
    "qdm": (),
}
COARSE_PR = ("pr", "pr local")  # the labels of coarse precipitation at the sites
SURFACE_VARIABLES = ("pr", "tas", "tdps", "ts", "prw", "psl", "ps", "huss", "uas", "vas")
LEVEL_VARIABLES = ("zg", "ta", "hus", "ua", "va")


def _ordered(years: tuple[int, int]) -> tuple[int, int]:
    if years[0] > years[1]:
        raise ValueError(f"{years[0]} is after {years[1]}. Write [first year, last year].")
    return years


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Year = Annotated[int, Field(ge=1750, le=2300)]
Years = Annotated[tuple[Year, Year], AfterValidator(_ordered)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Count = Annotated[int, Field(ge=1, strict=True)]
Scenario = Annotated[str, Field(pattern=r"^(ssp|rcp)[0-9][A-Za-z0-9-]*$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            unknown = [str(key) for key in given if key not in cls.model_fields]
            if unknown:
                hints = (f"unknown key '{k}'. {suggest(k, cls.model_fields)}" for k in unknown)
                raise ValueError(" ".join(hints))
        return given


class Box(Section):
    lat: tuple[float, float]
    """Southern and northern edge, in degrees."""
    lon: tuple[float, float]
    """Western and eastern edge, in either convention; `[350, 10]` crosses the meridian."""

    @field_validator("lat")
    @classmethod
    def _south_to_north(cls, lat: tuple[float, float]) -> tuple[float, float]:
        if max(map(abs, lat)) > 90:
            raise ValueError("latitudes lie between -90 and 90. Are lat and lon swapped?")
        return min(lat), max(lat)

    @field_validator("lon")
    @classmethod
    def _west_to_east(cls, lon: tuple[float, float]) -> tuple[float, float]:
        west, east = lon
        if max(map(abs, lon)) > 720 or east - west > 360:
            raise ValueError("longitudes lie between -180 and 360.")
        if west > east and west - east <= 180:
            raise ValueError(f"write the western edge first: [{east:g}, {west:g}].")
        return west, east + 360 * (east < west)

    def widened(self, degrees: float) -> "Box":
        lat = max(self.lat[0] - degrees, -90), min(self.lat[1] + degrees, 90)
        spare = min(degrees, (360 - self.lon[1] + self.lon[0]) / 2)
        return Box(lat=lat, lon=(self.lon[0] - spare, self.lon[1] + spare))

    def holds(self, lat: Any, lon: Any) -> Any:
        """Which points lie in the box or on its edge."""
        east_of_edge = (lon - self.lon[0] + 1e-6) % 360
        in_lon = east_of_edge <= self.lon[1] - self.lon[0] + 2e-6
        return (lat >= self.lat[0] - 1e-6) & (lat <= self.lat[1] + 1e-6) & in_lon


class Correction(Section):
    factors: tuple[Annotated[float, Field(gt=0, le=20)], ...] | None = Field(None, min_length=12, max_length=12)
    """Twelve factors, January first, for all sites alike."""
    path: str | None = None
    """A grid of monthly `factor`s, as `interpolate` writes, or of precipitation whose climatology to match."""
    units: str | None = None
    """The units of that precipitation, if its file does not say."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.factors is None) == (self.path is None):
            raise ValueError("give either `factors` or `path`.")
        return self


class Target(Section):
    paths: Names = Field(min_length=1)
    """Fine-scale precipitation: NetCDF, Zarr, GRIB or CSV. Globs and fsspec URLs work."""
    units: str | None = None
    """Needed only where the file does not say; overrides the file."""
    name: str | None = None
    """The variable or column, if its name is not a usual one."""
    correction: Correction | None = None
    """Scale the target by calendar month before training, for instance towards gauges."""
    elevation: str | None = None
    """An elevation grid for the sites. By default `reanalysis.orography`, or the gauges' own."""
    stations: str | None = None
    """For gauges: a CSV of their ids and positions."""
    crs: str | None = None
    """The coordinate system of projected positions, such as `EPSG:32642`."""


class Region(Section):
    box: Box | None = None
    """Keep the sites in this box."""
    outline: str | None = None
    """Keep the sites in this outline: GeoJSON, GeoPackage or shapefile, in any CRS."""
    subbasins: str | None = None
    """Outlines that each get their own series and extremes, named by a `name` or `id` field."""
    elevation_bands: float = Field(default=1000, ge=50)
    """Height of the elevation bands in metres, where the sites' elevations are known."""


class Reanalysis(Section):
    paths: Names = ()
    """Files that hold the predictors."""
    resolution: float = Field(default=2.0, ge=0.1, le=30)
    """Size of the coarse cells in degrees. Their edges lie at its multiples."""
    regridding: Literal["conservative", "inverse-distance"] = "conservative"
    """`conservative` area means, or `inverse-distance`: the four nearest cells by inverse squared distance."""
    orography: str | None = None
    """Surface height or geopotential, to leave out pressure levels below the ground."""


class Predictor(Section):
    variable: str | None = None
    """`pr`, `tas`, `tdps`, `ts`, `prw`, `psl`, `ps`, `huss`, `uas`, `vas`, or one of those with a
    `level`. Give this, `index` or `static`."""
    index: Literal["nao", "nino34", "nino4"] | None = None
    """`nao`, `nino34` or `nino4`: computed from `psl` or `ts`, or read from the NOAA PSL file in `path`."""
    static: Literal["elevation", "slope", "angle"] | None = None
    """`elevation`, `slope` or `angle` of each site. Only the methods with a spatial kernel use it."""
    level: float | None = Field(default=None, ge=1, le=1000)
    """Pressure in hPa, for `zg`, `ta`, `hus`, `ua` and `va`."""
    box: Box | None = None
    """By default the extent of the target."""
    eofs: Count | None = None
    """Keep this many leading EOFs. By default every coarse cell counts."""
    mean: bool = False
    """Keep only the mean over the box."""
    local: bool = False
    """Interpolate the coarse field to each site."""
    lag: int = Field(default=0, ge=0, le=24, strict=True)
    """Use the value of this many months earlier."""
    path: str | None = None
    """Read it from here, and not from `reanalysis.paths`."""
    units: str | None = None
    """Overrides the units in the reanalysis file."""
    name: str | None = None
    """Its name in the reanalysis file, if that is not a usual one."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(kind is not None for kind in (self.variable, self.index, self.static)) != 1:
            raise ValueError("give exactly one of `variable`, `index` and `static`.")
        known = SURFACE_VARIABLES + LEVEL_VARIABLES
        if self.variable is not None and self.variable not in known:
            raise ValueError(f"'{self.variable}' is no CMIP6 name. Choose from: {', '.join(known)}.")
        if self.variable in LEVEL_VARIABLES and self.level is None:
            raise ValueError(f"{self.variable} needs a level in hPa, such as `level: 500`.")
        if self.variable not in LEVEL_VARIABLES and self.level is not None:
            raise ValueError("this predictor has no levels. Remove `level`.")
        if self.mean + self.local + bool(self.eofs) > 1:
            raise ValueError("give only one of `mean`, `eofs` and `local`, or list it twice.")
        if not self.variable and (self.mean or self.local or self.eofs or self.box):
            raise ValueError("`box`, `mean`, `eofs` and `local` go only with `variable`.")
        return self

    @property
    def is_local(self) -> bool:
        """Whether it has a value at each site: if asked to, or if it is the plain field over them."""
        return self.local or bool(self.variable and not (self.box or self.mean or self.eofs))

    @property
    def label(self) -> str:
        words = [f"{self.variable or self.index or self.static}" + (f"{self.level:g}" if self.level else "")]
        words += ["mean"] * self.mean + ["local"] * self.local + [f"lag {self.lag}"] * bool(self.lag)
        if self.box:
            words.append("{:g}..{:g}N {:g}..{:g}E".format(*self.box.lat, *self.box.lon))
        return " ".join(words)


class Method(Section):
    name: str = "modal"
    """`modal`, `single-location`, `cluster`, `whole-basin`, `non-stationary`, `pls`, `pcr`, `svr`,
    `random-forest`, `mlp` or `qdm`."""
    modes: Count | None = Field(default=None, le=500)
    """`modal`: the number of modes. By default cross-validation chooses it."""
    form: Literal["anomalies", "paper"] = "anomalies"
    """Tazi et al.'s four GPs: on seasonal `anomalies`, or in the `paper`'s exact form."""
    sample: Count | None = None
    """Those four: train on this many values, stratified by location. By default on all."""
    clusters: Count = Field(default=3, le=20)
    """`cluster`: the number of regimes."""
    threshold: float = Field(default=0.6, ge=0, le=1)
    """`cluster`: the membership from which a site trains its regime's GP."""
    components: Count | None = None
    """`pls`: the number of components. By default cross-validation chooses it."""
    trials: Count = Field(default=24, le=1000)
    """`svr`, `random-forest` and `mlp`: the number of settings that TPE tries."""

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        if self.name not in METHOD_OPTIONS:
            raise ValueError(f"there is no method '{self.name}'. {suggest(self.name, METHOD_OPTIONS)}")
        for option, field in type(self).model_fields.items():
            if option not in ("name", *METHOD_OPTIONS[self.name]) and getattr(self, option) != field.default:
                raise ValueError(f"`{option}` is no option of {self.name}. Remove it.")
        return self


class Periods(Section):
    train: Years
    """The years that `evaluate` fits on."""
    test: Years | None = None
    """The years that `evaluate` scores. `train` fits on these too."""
    reference: Years | None = None
    """The present day, within the fitted years. By default all of them."""
    horizons: tuple[Years, ...] | None = None
    """Future periods. By default those of 2041-2070 and 2071-2100 that the ensemble covers."""

    @property
    def fitted(self) -> list[int]:
        spans = [self.train, *([self.test] if self.test else [])]
        return sorted(year for first, last in spans for year in range(first, last + 1))

    @property
    def present(self) -> tuple[int, int]:
        return self.reference or (self.fitted[0], self.fitted[-1])

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        fitted = self.fitted
        if len(set(fitted)) < len(fitted):
            raise ValueError("train and test overlap, so the scores would flatter. Separate them.")
        if not fitted[0] <= self.present[0] <= self.present[1] <= fitted[-1]:
            raise ValueError(f"reference must lie within the fitted years, {fitted[0]}-{fitted[-1]}.")
        spans = [
            ("train", self.train),
            ("reference", self.present),
            *(("each horizon", h) for h in self.horizons or ()),
        ]
        for name, (first, last) in spans:
            if last - first < 4:
                raise ValueError(f"{name} needs at least five years.")
        starts = [self.present[0], *(horizon[0] for horizon in self.horizons or ())]
        if len(set(starts)) < len(starts):
            raise ValueError("the reference and each horizon must start in different years.")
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
    common_to: Annotated[tuple[Scenario, ...], BeforeValidator(_listed)] = ()
    """Use only runs that exist for all these scenarios too, so that scenarios compare."""
    weights: Literal["equal", "bma"] = "equal"
    """`equal`: one vote per model. `bma`: model averaging on the basin's present-day precipitation."""
    skip_broken: bool = False
    """Leave out, and list, runs with faulty files. By default they stop the job."""
    runs: Count = 3
    """The most runs per model."""
    reference: Years | None = None
    """Years that stand in for the present in runs that do not cover `periods.reference`."""

    @field_validator("reference")
    @classmethod
    def _long_enough(cls, years: tuple[int, int] | None) -> tuple[int, int] | None:
        if years and years[1] - years[0] < 4:
            raise ValueError("needs at least five years.")
        return years


class Ensemble(Section):
    draws: Count = Field(default=30, le=100_000)
    """Members per GCM run, and in a hindcast, which has from 20 to 200."""
    seed: int = Field(default=0, ge=0, strict=True)
    """Seed of all random draws."""
    temperature: bool = True
    """Also write each run's `tas` at the sites, where the reanalysis and all the runs have it."""
    years: Years | None = None
    """The years to write. By default from the reference to the last horizon."""


class Level(Section):
    mm: float | None = Field(default=None, ge=0)
    """An amount: the total over the event's months."""
    percentile: float | None = Field(default=None, ge=0.5, le=99.5)
    """A percentile of that total in the present day, at each place."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.mm is None) == (self.percentile is None):
            raise ValueError("give either `mm` or `percentile`.")
        return self


class Event(Section):
    name: str
    """Letters, digits and underscores. Its probability is stored as `p_<name>`."""
    months: tuple[Annotated[int, Field(ge=1, le=12)], ...] = Field(min_length=1, max_length=12)
    """Consecutive calendar months, such as `[12, 1, 2]`. The event counts in the year it ends."""
    above: Level | None = None
    """The total is above this."""
    below: Level | None = None
    """The total is below this."""
    years: Count = Field(default=1, le=5)
    """It happens in this many years in a row."""
    area: float | None = Field(default=None, gt=0, le=1)
    """For regions: it happens over this share of the area at once, not in the area's mean."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", self.name):
            raise ValueError("an event's name holds only letters, digits and underscores.")
        if self.name in PERCENTILE_EVENTS or self.name.endswith(_SUFFIXES):
            raise ValueError(f"the name '{self.name}' would clash with a built-in one. Change it.")
        if (self.above is None) == (self.below is None):
            raise ValueError("give either `above` or `below`.")
        if any((later - earlier) % 12 != 1 for earlier, later in pairwise(self.months)):
            raise ValueError("list every month in order, such as [6, 7, 8, 9].")
        return self

    @property
    def level(self) -> Level:
        return self.above or self.below or Level()


class Extremes(Section):
    events: tuple[Event, ...] = Field(default=(), max_length=50)
    """Events besides the built-in percentile ones."""
    water_year_start: int = Field(default=10, ge=1, le=12)
    """The first month of the water year."""

    @field_validator("events")
    @classmethod
    def _distinct(cls, events: tuple[Event, ...]) -> tuple[Event, ...]:
        if len({event.name.lower() for event in events}) < len(events):
            raise ValueError("two events share a name. Rename one.")
        return events


class Job(Section):
    target: Target
    region: Region = Region()
    reanalysis: Reanalysis = Reanalysis()
    predictors: tuple[Predictor, ...] = Field(min_length=1, max_length=100)
    method: Method = Method()
    change: Literal["gcm", "predictors"] = "gcm"
    """`gcm`: the slow change is that of each run's own `pr`. `predictors`: it is what they imply."""
    mos: str | None = None
    """Model output statistics: train on the GCMs' own history, and not on the reanalysis. A model's
    name, `mean` or `bma`."""
    periods: Periods
    gcms: Gcms | None = None
    ensemble: Ensemble = Ensemble()
    extremes: Extremes = Extremes()
    output: str
    """The folder or fsspec URL for the results."""

    @field_validator("method", mode="before")
    @classmethod
    def _named(cls, method: Any) -> Any:
        return {"name": method} if isinstance(method, str) else method

    @model_validator(mode="after")
    def _usable_predictors(self) -> Self:
        if all(predictor.static for predictor in self.predictors):
            raise ValueError("predictors: add one that changes from month to month.")
        if self.method.name == "qdm" and not self.has_coarse_pr:
            raise ValueError("qdm needs the predictor `{variable: pr}`. Add it.")
        return self

    @property
    def has_coarse_pr(self) -> bool:
        return any(predictor.label in COARSE_PR for predictor in self.predictors)

    @property
    def horizons(self) -> tuple[tuple[int, int], ...]:
        if self.periods.horizons is not None:
            return self.periods.horizons
        first, last = self.ensemble.years or (self.periods.present[0], 2100)
        return tuple(years for years in DEFAULT_HORIZONS if first <= years[0] and years[1] <= last)

    @property
    def years(self) -> tuple[int, int]:
        """The years of the written ensemble."""
        stand_in = self.gcms.reference if self.gcms else None
        first = max(self.periods.present, stand_in or (0, 0))[0]
        return self.ensemble.years or (first, max((h[1] for h in self.horizons), default=2100))
