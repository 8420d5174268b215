"""The variables that can be read: their other names, their units and their believable sizes."""

import math
from dataclasses import dataclass
from typing import Literal

GRAVITY = 9.80665  # m s-2

PRECIPITATION, TEMPERATURE = "pr", "tas"  # the variables that are written


@dataclass(frozen=True)
class Variable:
    kind: Literal["surface", "level", "static", "factor"]  # the first two can be predictors
    units: str
    aliases: tuple[str, ...]  # in ERA5, NCEP and common gridded products
    believable: tuple[float, float]  # range of the mean over a file
    cds_name: str = ""  # in the Copernicus store
    standard_name: str = ""
    transform: Literal["none", "log", "warp"] = "none"  # towards a Gaussian; `warp` is the target's Box-Cox
    change: Literal["difference", "ratio"] = "difference"  # how two climates of it compare
    aggregation: Literal["mean", "sum"] = "mean"  # `sum` for a rate, which files may give as totals per step
    rises_as_a_whole: bool = False  # warming lifts the whole field, and its pattern is the weather


_PR_ALIASES = ("tp", "precip", "prcp", "precipitation", "prate", "pre", "rr", "ppt", "rain", "rainfall", "mtpr",
               "avg_tprate")  # fmt: skip
VARIABLES = {
    "pr": Variable(
        "surface",
        "mm/day",
        _PR_ALIASES,
        (0.0, 2000.0),
        "total_precipitation",
        "precipitation_flux",
        transform="warp",
        change="ratio",
        aggregation="sum",
    ),
    "tas": Variable("surface", "K", ("t2m", "2t", "air", "tmp"), (190, 325), "2m_temperature"),
    "tdps": Variable("surface", "K", ("d2m", "2d"), (170, 310), "2m_dewpoint_temperature"),
    "ts": Variable("surface", "K", ("skt", "sst"), (190, 330), "skin_temperature"),
    "prw": Variable(
        "surface", "kg m-2", ("tcwv", "pr_wtr"), (0.1, 85), "total_column_water_vapour", transform="log", change="ratio"
    ),
    "psl": Variable("surface", "Pa", ("msl", "slp"), (94e3, 107e3), "mean_sea_level_pressure"),
    "ps": Variable("surface", "Pa", ("sp", "pres"), (40e3, 107e3), "surface_pressure"),
    "huss": Variable("surface", "kg/kg", ("sh2",), (1e-6, 0.035), transform="log", change="ratio"),
    "uas": Variable("surface", "m/s", ("u10",), (-25, 25), "10m_u_component_of_wind"),
    "vas": Variable("surface", "m/s", ("v10",), (-25, 25), "10m_v_component_of_wind"),
    "zg": Variable("level", "m", ("z", "hgt", "gh"), (-500, 50e3), "geopotential", rises_as_a_whole=True),
    "ta": Variable("level", "K", ("t", "air"), (170, 325), "temperature"),
    "hus": Variable(
        "level", "kg/kg", ("q", "shum"), (1e-7, 0.035), "specific_humidity", transform="log", change="ratio"
    ),
    "ua": Variable("level", "m/s", ("u", "uwnd"), (-90, 90), "u_component_of_wind"),
    "va": Variable("level", "m/s", ("v", "vwnd"), (-50, 50), "v_component_of_wind"),
    "factor": Variable("factor", "1", (), (0.02, 50)),
    "sftlf": Variable("static", "1", ("lsm", "land", "mask", "land_mask", "landmask"), (0, 100), "land_sea_mask"),
    "orog": Variable("static", "m", ("z", "hgt", "elevation", "elev", "dem"), (-500, 7000), "geopotential"),
}
DERIVED_FROM = {"tdps": ("huss", "ps")}  # CMIP6's monthly output has no dew point
# How far two accounts of the same precipitation may differ. Models are often three times too
# wet over mountains; centimetres read as millimetres are a factor of ten.
LARGEST_PRECIPITATION_RATIO = 6.0


def of_kind(*kinds: str) -> list[str]:
    return [name for name, variable in VARIABLES.items() if variable.kind in kinds]


def names_of(variable: str) -> set[str]:
    """Every lower-case name under which a file may hold the variable."""
    entry = VARIABLES[variable]
    long_name = () if variable == "orog" else (entry.cds_name,)
    return {variable, *entry.aliases, *long_name} - {""}


def height_of_level(level_hpa: float) -> float:
    """Height in metres of a pressure level in the standard atmosphere."""
    if level_hpa >= 226.3:
        return 44331 * (1 - (level_hpa / 1013.25) ** 0.19026)
    return 11000 + 6342 * math.log(226.3 / level_hpa)


def believable_range(variable: str, level_hpa: float | None) -> tuple[float, float]:
    if variable == "zg" and level_hpa:
        height = height_of_level(level_hpa)
        return 0.87 * height - 300, 1.07 * height + 150
    return VARIABLES[variable].believable
