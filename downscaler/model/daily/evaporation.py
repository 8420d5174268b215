"""Potential evapotranspiration, by xclim."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import days_of, unbroken
from downscaler.core.variables import TASMAX, TASMIN, TEMPERATURE

_SECONDS_IN_A_DAY = 86400
_OUDIN = {"method": "MB05", "peta": 0.01, "petb": 0.05}  # (tas + 5 °C) / 100 in McGuinness and Bordne's formula


def potential_evaporation(temperatures: dict[str, NDArray], months: NDArray, lat: NDArray) -> NDArray:
    """[day, site] in mm/day, from the same in K on all days of these months.

    It is Hargreaves and Samani's (1985, doi:10.13031/2013.26773) where there is a daily range, and otherwise that
    of Oudin et al. (2005, doi:10.1016/j.jhydrol.2004.08.026), which is zero below -5 °C.
    """
    pet, first = np.empty_like(temperatures[TEMPERATURE]), 0
    for days in map(days_of, unbroken(months)):  # on an axis with a gap, xclim finds no sunshine at all
        rows = slice(first, first + len(days))
        pet[rows] = _by_xclim({name: values[rows] for name, values in temperatures.items()}, days, lat)
        first = rows.stop
    return np.maximum(pet, 0, out=pet)


def _by_xclim(temperatures: dict[str, NDArray], days: NDArray, lat: NDArray) -> NDArray:
    from xclim.indices import potential_evapotranspiration

    def labelled(name: str) -> xr.DataArray:
        celsius = temperatures[name] - np.float32(273.15)
        return xr.DataArray(celsius, {"time": days}, ("time", "site"), attrs={"units": "degC"})

    given = {"method": "HG85", TASMAX: labelled(TASMAX), TASMIN: labelled(TASMIN)} if TASMAX in temperatures else _OUDIN
    latitude = xr.DataArray(lat, dims="site", attrs={"units": "degrees_north"})
    flux = potential_evapotranspiration(tas=labelled(TEMPERATURE), lat=latitude, **given)  # kg m-2 s-1
    return flux.transpose("time", "site").values * _SECONDS_IN_A_DAY
