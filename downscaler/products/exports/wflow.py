"""wflow's forcing file, and the settings that read it."""

from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

from downscaler.core.variables import PET, PRECIPITATION, TEMPERATURE
from downscaler.products.exports.forcing import Forcing
from downscaler.products.exports.wflow_grid import WflowGrid

_VARIABLES = {  # the name in the file, and its attributes
    PRECIPITATION: ("precip", {"long_name": "precipitation in the day that ends at the time stamp", "units": "mm"}),
    TEMPERATURE: ("temp", {"long_name": "mean air temperature of that day", "units": "degC"}),
    PET: ("pet", {"long_name": "potential evapotranspiration in that day", "units": "mm"}),
}
_WRITE_VALUES = 2**22  # at a time, since the model's grid may be far finer than ours
_SETTINGS = """\
# {title}
# Put these in place of the same keys in the model's own TOML file.
[time]
calendar = "proleptic_gregorian"
starttime = {start}T00:00:00
endtime = {end}T00:00:00
timestepsecs = 86400

[input]
path_forcing = "forcing.nc"

[input.forcing]
atmosphere_water__precipitation_volume_flux = "precip"
land_surface_water__potential_evaporation_volume_flux = "pet"
atmosphere_air__temperature = "temp"
"""


def write_wflow(forcing: Forcing, folder: Path, grid: WflowGrid) -> None:
    """wflow wants each day stamped with its end, and a chunk for each day."""
    start, count = forcing.dates[0], len(forcing.dates)
    (folder / "forcing.toml").write_text(_SETTINGS.format(title=forcing.title, start=start, end=start + count))
    time = {"standard_name": "time", "units": f"days since {start} 00:00:00", "calendar": "proleptic_gregorian"}
    coords = {"time": xr.Variable("time", np.arange(1, count + 1, dtype=np.int32), time)} | grid.axes
    xr.Dataset(coords=coords, attrs=forcing.store.attrs | {"title": forcing.title}).to_netcdf(folder / "forcing.nc")
    is_finer = grid.point.size > 2 * forcing.store[PRECIPITATION][0].size  # its repeated values compress well
    step = max(1, _WRITE_VALUES // grid.point.size)
    with netCDF4.Dataset(folder / "forcing.nc", "a") as file:
        for name, (saved_as, attrs) in _VARIABLES.items():
            variable = file.createVariable(
                saved_as,
                "f4",
                tuple(coords),
                zlib=is_finer,
                complevel=1,
                shuffle=False,
                chunksizes=(1, *grid.point.shape),
                fill_value=np.nan,
            )
            variable.setncatts(attrs)
            offset = np.where(grid.point < 0, np.nan, grid.warming if name == TEMPERATURE else 0).astype(np.float32)
            for dates, fields in forcing.blocks([name]):
                row = int((dates[0] - start).astype(int))
                for first in range(0, len(dates), step):
                    maps = fields[name][first : first + step].take(grid.point, axis=1)
                    maps += offset
                    variable[row + first : row + first + len(maps)] = maps
