"""The variables that can be read, and how each behaves.

To add one, add its entry to `VARIABLES`. If it is computed from others, put its formula in `formulas.py`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from numpy.typing import NDArray

from downscaler.core import formulas

GRAVITY = 9.80665  # m s-2

PRECIPITATION, TEMPERATURE = "pr", "tas"  # the variables that are written
PET = "pet"  # written with the days, and never read
TASMAX, TASMIN, TASRANGE, TASSKEW = "tasmax", "tasmin", "tasrange", "tasskew"


@dataclass(frozen=True)
class Derived:
    """How to compute a variable where a source lacks it."""

    formula: Callable[..., NDArray]
    parts: tuple[str, ...]  # the formula's arguments, each read from files in its own `units`


@dataclass(frozen=True)
class Variable:
    kind: Literal["surface", "level", "diurnal", "static", "factor"]  # the first two can be predictors
    units: str
    aliases: tuple[str, ...]  # in ERA5, NCEP and common gridded products
    believable: tuple[float, float]  # range of the mean over a file
    cds_name: str = ""  # in the Copernicus store
    standard_name: str = ""  # CF's, by which it is found under any name
    transform: Literal["none", "log", "warp"] = "none"  # towards a Gaussian; `warp` is the target's Box-Cox
    change: Literal["difference", "ratio"] = "difference"  # how two climates of it compare
    aggregation: Literal["mean", "sum"] = "mean"  # `sum` for water that falls, which files may give as totals
    possible: tuple[float, float] | None = None  # range of one value; by default twice as wide as `believable`
    of_day: Literal["mean", "max", "min"] = "mean"  # what a day keeps of finer steps
    is_difference: bool = False  # of two temperatures, so that degrees Celsius are kelvins
    rises_as_a_whole: bool = False  # warming lifts the whole field, and its pattern is the weather
    is_level_height: bool = False  # the height of its pressure level, so that its size tells the level
    equivalent: tuple[str, float] | None = None  # units of another dimension, and how many make one of `units`
    derived: Derived | None = None

    def __post_init__(self) -> None:
        if self.accumulates and self.units != "mm/day":
            raise ValueError(f"a variable that is summed is held in mm/day, not {self.units}")

    @property
    def accumulates(self) -> bool:
        return self.aggregation == "sum"

    @property
    def may_be_negative(self) -> bool:
        """In a file, where a temperature may be in Celsius."""
        return self.believable[0] < 0 or (self.units == "K" and not self.is_difference)


_PRECIPITATION_IN_ERA5 = ("tp", "mtpr", "avg_tprate")
_PRECIPITATION_ELSEWHERE = (
    "precip",
    "prcp",
    "precipitation",
    "prate",
    "pre",
    "rr",
    "ppt",
    "rain",
    "rainfall",
    "ptot",
    "precipitationcal",
)
_MEAN_TEMPERATURE = ("temp", "tmean", "tavg", "tg", "t_mean", "temp_mean", "mean_temp", "mean_temperature")
_AIR = (178, 343)  # K; the records are 184 and 330, and models pass the latter
_GEOPOTENTIAL = ("m2 s-2", GRAVITY)
VARIABLES = {
    PRECIPITATION: Variable(
        "surface",
        "mm/day",
        (*_PRECIPITATION_IN_ERA5, *_PRECIPITATION_ELSEWHERE),
        (0.0, 2000.0),
        "total_precipitation",
        "precipitation_flux",
        transform="warp",
        change="ratio",
        aggregation="sum",
    ),
    TEMPERATURE: Variable(
        "surface", "K", ("t2m", "2t", "air", "tmp", *_MEAN_TEMPERATURE), (190, 325), "2m_temperature", possible=_AIR
    ),
    TASMAX: Variable(
        "diurnal",
        "K",
        ("mx2t", "mx2t24", "tmax", "tx", "tmx", "tmmx", "t_max", "t2m_max", "temp_max", "max_temp", "max_temperature"),
        (190, 330),
        "maximum_2m_temperature_since_previous_post_processing",
        possible=_AIR,
        of_day="max",
    ),
    TASMIN: Variable(
        "diurnal",
        "K",
        ("mn2t", "mn2t24", "tmin", "tn", "tmn", "tmmn", "t_min", "t2m_min", "temp_min", "min_temp", "min_temperature"),
        (185, 320),
        "minimum_2m_temperature_since_previous_post_processing",
        possible=_AIR,
        of_day="min",
    ),
    TASRANGE: Variable(
        "diurnal", "K", ("dtr",), (0.1, 30), transform="log", change="ratio", possible=(-0.5, 60), is_difference=True
    ),
    TASSKEW: Variable("diurnal", "1", (), (0.05, 0.95)),  # (tas - tasmin) / tasrange
    # CMIP6's usual monthly table has no dew point.
    "tdps": Variable(
        "surface",
        "K",
        ("d2m", "2d"),
        (170, 310),
        "2m_dewpoint_temperature",
        derived=Derived(formulas.dew_point, ("huss", "ps")),
    ),
    "ts": Variable("surface", "K", ("skt", "sst"), (190, 330), "skin_temperature"),
    "prw": Variable(
        "surface",
        "kg m-2",
        ("tcwv", "pr_wtr"),
        (0.1, 85),
        "total_column_water_vapour",
        transform="log",
        change="ratio",
        equivalent=("mm", 1),
    ),
    "psl": Variable("surface", "Pa", ("msl", "slp"), (94e3, 107e3), "mean_sea_level_pressure"),
    "ps": Variable("surface", "Pa", ("sp", "pres"), (40e3, 107e3), "surface_pressure"),
    "huss": Variable("surface", "kg/kg", ("sh2",), (1e-6, 0.035), transform="log", change="ratio"),
    "uas": Variable("surface", "m/s", ("u10",), (-25, 25), "10m_u_component_of_wind"),
    "vas": Variable("surface", "m/s", ("v10",), (-25, 25), "10m_v_component_of_wind"),
    "zg": Variable(
        "level",
        "m",
        ("z", "hgt", "gh"),
        (-500, 50e3),
        "geopotential",
        rises_as_a_whole=True,
        is_level_height=True,
        equivalent=_GEOPOTENTIAL,
    ),
    "ta": Variable("level", "K", ("t", "air"), (170, 325), "temperature"),
    "hus": Variable(
        "level", "kg/kg", ("q", "shum"), (1e-7, 0.035), "specific_humidity", transform="log", change="ratio"
    ),
    "ua": Variable("level", "m/s", ("u", "uwnd"), (-90, 90), "u_component_of_wind"),
    "va": Variable("level", "m/s", ("v", "vwnd"), (-50, 50), "v_component_of_wind"),
    "factor": Variable("factor", "1", (), (0.02, 50)),
    "sftlf": Variable("static", "1", ("lsm", "land", "mask", "land_mask", "landmask"), (0, 100), "land_sea_mask"),
    "orog": Variable(
        "static", "m", ("z", "hgt", "elevation", "elev", "dem"), (-500, 7000), "geopotential", equivalent=_GEOPOTENTIAL
    ),
}
DERIVED_FROM = {name: variable.derived.parts for name, variable in VARIABLES.items() if variable.derived}
# How far two accounts of the same precipitation may differ. Models are often three times too
# wet over mountains; centimetres read as millimetres are a factor of ten.
LARGEST_PRECIPITATION_RATIO = 6.0


def of_kind(*kinds: str) -> list[str]:
    return [name for name, variable in VARIABLES.items() if variable.kind in kinds]


def names_of(variable: str) -> set[str]:
    """Every lower-case name under which a file may hold the variable."""
    entry = VARIABLES[variable]
    names = {variable.lower(), *entry.aliases, entry.cds_name} - {""}
    # The Copernicus store's "geopotential" is orography too, but a file of that name holds levels.
    return names - {other.cds_name for other in _others_on_levels(variable)}


def has_namesake_on_levels(variable: str) -> bool:
    """Whether one of its names also means a variable on pressure levels, as NCEP's `air` and ERA5's `z` do."""
    aliases = set(VARIABLES[variable].aliases)
    return any(aliases & set(other.aliases) for other in _others_on_levels(variable))


def _others_on_levels(variable: str) -> list[Variable]:
    return [VARIABLES[name] for name in of_kind("level") if name != variable]


def height_of_level(level_hpa: float) -> float:
    """Height in metres of a pressure level p, in hPa, in the International Standard Atmosphere.

    Up to the tropopause (226.3 hPa, 11 km), z = 44331 (1 - (p / 1013.25)^0.19026). Above it the
    air is taken as isothermal: z = 11000 + 6342 ln(226.3 / p).
    """
    if level_hpa >= 226.3:
        return 44331 * (1 - (level_hpa / 1013.25) ** 0.19026)
    return 11000 + 6342 * math.log(226.3 / level_hpa)


def believable_range(variable: str, level_hpa: float | None) -> tuple[float, float]:
    """The least and the greatest mean over a file that its units can explain."""
    if VARIABLES[variable].is_level_height and level_hpa:
        height = height_of_level(level_hpa)
        return 0.87 * height - 300, 1.07 * height + 150
    return VARIABLES[variable].believable


def possible_range(variable: str, level_hpa: float | None) -> tuple[float, float]:
    """The least and the greatest single value. The most rain depends on the step; terrain may be a sea floor."""
    entry, (low, high) = VARIABLES[variable], believable_range(variable, level_hpa)
    if entry.accumulates or entry.kind in ("static", "factor"):
        return 0 if entry.accumulates else -math.inf, math.inf
    return entry.possible or (low - (high - low) / 2, high + (high - low) / 2)
