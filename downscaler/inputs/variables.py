"""The variables that can be read: their other names, their units and their believable sizes."""

from dataclasses import dataclass

import numpy as np

GRAVITY = 9.80665  # m s-2


@dataclass(frozen=True)
class Variable:
    units: str
    aliases: tuple[str, ...]  # in ERA5, NCEP and common gridded products
    believable: tuple[float, float]  # range of the mean over a file
    cds_name: str
    standard_name: str = ""


VARIABLES = {
    "pr": Variable(
        "mm/day",
        ("tp", "precip", "prcp", "precipitation", "prate", "pre", "rr", "ppt", "rain", "rainfall",
         "mtpr", "avg_tprate"),
        (0.0, 2000.0), "total_precipitation", "precipitation_flux",
    ),
    "tas": Variable("K", ("t2m", "2t", "air", "tmp"), (190, 325), "2m_temperature"),
    "tdps": Variable("K", ("d2m", "2d"), (170, 310), "2m_dewpoint_temperature"),
    "ts": Variable("K", ("skt", "sst"), (190, 330), "skin_temperature"),
    "prw": Variable("kg m-2", ("tcwv", "pr_wtr"), (0.1, 85), "total_column_water_vapour"),
    "psl": Variable("Pa", ("msl", "slp"), (94e3, 107e3), "mean_sea_level_pressure"),
    "ps": Variable("Pa", ("sp", "pres"), (40e3, 107e3), "surface_pressure"),
    "huss": Variable("kg/kg", ("sh2",), (1e-6, 0.035), ""),
    "uas": Variable("m/s", ("u10",), (-25, 25), "10m_u_component_of_wind"),
    "vas": Variable("m/s", ("v10",), (-25, 25), "10m_v_component_of_wind"),
    "zg": Variable("m", ("z", "hgt", "gh"), (-500, 50e3), "geopotential"),
    "ta": Variable("K", ("t", "air"), (170, 325), "temperature"),
    "hus": Variable("kg/kg", ("q", "shum"), (1e-7, 0.035), "specific_humidity"),
    "ua": Variable("m/s", ("u", "uwnd"), (-90, 90), "u_component_of_wind"),
    "va": Variable("m/s", ("v", "vwnd"), (-50, 50), "v_component_of_wind"),
    "factor": Variable("1", (), (0.02, 50), ""),
    "sftlf": Variable("1", ("lsm", "land", "mask", "land_mask", "landmask"), (0, 100), "land_sea_mask"),
    "orog": Variable("m", ("z", "hgt", "elevation", "elev", "dem"), (-500, 7000), "geopotential"),
}  # fmt: skip

# How far two accounts of the same precipitation may differ. Models are often three times too
# wet over mountains; centimetres read as millimetres are a factor of ten.
LARGEST_PRECIPITATION_RATIO = 6.0


STATIC = ("orog", "sftlf")


def names_of(variable: str) -> set[str]:
    """Every lower-case name under which a file may hold the variable."""
    entry = VARIABLES[variable]
    long_name = () if variable == "orog" else (entry.cds_name,)
    return {variable, *entry.aliases, *long_name} - {""}


def height_of_level(level_hpa: float) -> float:
    """Height in metres of a pressure level in the standard atmosphere."""
    if level_hpa >= 226.3:
        return 44331 * (1 - (level_hpa / 1013.25) ** 0.19026)
    return 11000 + 6342 * float(np.log(226.3 / level_hpa))


def believable_range(variable: str, level_hpa: float | None) -> tuple[float, float]:
    if variable == "zg" and level_hpa:
        height = height_of_level(level_hpa)
        return 0.87 * height - 300, 1.07 * height + 150
    return VARIABLES[variable].believable
