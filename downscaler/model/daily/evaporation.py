"""Potential evapotranspiration, by xclim."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import days_of
from downscaler.core.variables import TASMAX, TEMPERATURE

_SECONDS_IN_A_DAY = 86400
_OUDIN = {"method": "MB05", "peta": 0.01, "petb": 0.05}  # (tas + 5 °C) / 100 in McGuinness and Bordne's formula


def potential_evaporation(temperatures: dict[str, NDArray], months: NDArray, lat: NDArray) -> NDArray:
    """[day, site] in mm/day, from the same in K on all days of these months.

    It is Hargreaves and Samani's (1985, doi:10.13031/2013.26773) where there is a daily range, and otherwise that
    of Oudin et al. (2005, doi:10.1016/j.jhydrol.2004.08.026), which is zero below -5 °C.
    """
    days, pet = days_of(months), np.empty_like(temperatures[TEMPERATURE])
    years = days.astype("datetime64[Y]")
    lengths = ((years + 1).astype("datetime64[D]") - years).astype(int)
    # Years of one length share their sunshine, so they go side by side on one unbroken year. That spares xclim most
    # of its work, and on a time axis with a gap it would find no sunshine at all.
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        alike, year = np.unique(years[rows], return_inverse=True)
        places, axis = year * length + (days - years)[rows].astype(int), alike[0] + np.arange(length).astype("m8[D]")
        tables = {}
        for name, values in temperatures.items():
            table = np.zeros((len(alike) * length, len(lat)), dtype=np.float32)
            table[places] = values[rows] - np.float32(273.15)
            tables[name] = table.reshape(len(alike), length, -1)
        pet[rows] = _by_xclim(tables, axis, lat).reshape(-1, len(lat))[places]
    pet *= _SECONDS_IN_A_DAY
    return np.maximum(pet, 0, out=pet)


def _by_xclim(celsius: dict[str, NDArray], days: NDArray, lat: NDArray) -> NDArray:
    """[year, day, site] in kg m-2 s-1."""
    from xclim.indices import potential_evapotranspiration

    dims = "year", "time", "site"
    given = {name: xr.DataArray(part, {"time": days}, dims, attrs={"units": "degC"}) for name, part in celsius.items()}
    latitude = xr.DataArray(lat, dims="site", attrs={"units": "degrees_north"})
    method = {"method": "HG85"} if TASMAX in given else _OUDIN
    return potential_evapotranspiration(lat=latitude, **given, **method).transpose(*dims).values
