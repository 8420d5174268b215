"""A local stand-in for the Copernicus store. It serves the generated world, on a coarser grid than ERA5's."""

import json
from functools import cache

import numpy as np
import xarray as xr
from werkzeug import Request, Response

from downscaler.core.calendars import first_days
from downscaler.core.formulas import dew_point
from downscaler.core.variables import GRAVITY, VARIABLES
from downscaler.sample.layouts import LABEL
from downscaler.sample.world import Climate, orography
from tests.helpers import WebServer

KEY = "0123-secret-token"
_STEP = 1.0  # degrees


class Store(WebServer):
    def __init__(self):
        super().__init__(Request.application(self._answer))
        self.requests, self.allowed = [], 10**6

    def _answer(self, request):
        if request.path.endswith("/execution"):
            if request.headers["PRIVATE-TOKEN"] != KEY or len(self.requests) >= self.allowed:
                return Response(json.dumps({"title": f"no licence for {KEY}"}), 403, mimetype="application/json")
            self.requests.append(request.json["inputs"])
        if request.path == "/file":
            return Response(_file(json.dumps(self.requests[-1])))
        job = f"{self.url}/retrieve/v1/jobs/1"
        answer = {"id": "x", "jobID": "1", "status": "successful", "messages": [], "metadata": {"log": []},
                  "links": [{"rel": "monitor", "href": job}, {"rel": "results", "href": f"{job}/results"}]}  # fmt: skip
        if request.path.endswith("/results"):
            size = len(_file(json.dumps(self.requests[-1])))
            answer["asset"] = {"value": {"href": f"{self.url}/file", "file:size": size, "type": "application/netcdf"}}
        return Response(json.dumps(answer), mimetype="application/json")


@cache
def _file(text):
    request = json.loads(text)
    (north, west, south, east), levels = request["area"], list(map(float, request.get("pressure_level", ())))
    months = np.array([12 * int(year) + int(month) - 1 for year in request["year"] for month in request["month"]])
    lat, lon = np.arange(north, south - _STEP, -_STEP), np.arange(west, east + _STEP, _STEP)
    climate = Climate("reality", months, seed=int(months[0] // 120), fine=True)
    variable = next(name for name, entry in VARIABLES.items() if entry.cds_name == request["variable"][0])

    def field(name):
        return climate.field(name, lat[:, None], lon, *levels)

    if variable == "pr":
        units, values = "m", field("pr") / 1000
    elif variable == "zg":
        units, values = "m**2 s**-2", GRAVITY * (field("zg") if levels else orography(lat[:, None], lon)[None])
    else:
        units = VARIABLES[variable].units
        values = dew_point(field("huss"), field("ps")) if variable == "tdps" else field(variable)
    coords = {"valid_time": first_days(months), "latitude": lat, "longitude": lon}
    array = xr.DataArray(values.astype(np.float32), coords, tuple(coords), attrs={"units": units})
    array = array.expand_dims(pressure_level=levels, axis=1) if levels else array
    return bytes(xr.Dataset({VARIABLES[variable].aliases[0]: array}, attrs=LABEL).to_netcdf(engine="scipy"))
