"""A local stand-in for the Copernicus store. It serves the generated world, on a coarser grid than ERA5's."""

import io
import json
import zipfile
from functools import cache, lru_cache

import numpy as np
import xarray as xr
from werkzeug import Request, Response

from downscaler.core.calendars import days_in, first_days, months_of, year_of
from downscaler.core.formulas import dew_point
from downscaler.core.variables import GRAVITY, VARIABLES
from downscaler.sample.days import TEMPERATURES, Days
from downscaler.sample.layouts import LABEL
from downscaler.sample.world import Climate, orography
from tests.helpers import WebServer

KEY = "0123-secret-token"
_STEP = 1.0  # degrees
_DAILY = "derived-era5-single-levels-daily-statistics"
_OF_DAY = {"daily_mean": "tas", "daily_maximum": "tasmax", "daily_minimum": "tasmin"}


class Store(WebServer):
    def __init__(self):
        super().__init__(Request.application(self._answer))
        self.requests, self.allowed = [], 10**6

    def _answer(self, request):
        if request.path.endswith("/execution"):
            if request.headers["PRIVATE-TOKEN"] != KEY or len(self.requests) >= self.allowed:
                return Response(json.dumps({"title": f"no licence for {KEY}"}), 403, mimetype="application/json")
            if ("daily_statistic" in request.json["inputs"]) != (_DAILY in request.path):
                return Response(
                    json.dumps({"title": "not a request for this dataset"}), 400, mimetype="application/json"
                )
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


def _axes(area):
    north, west, south, east = area
    return np.arange(north, south - _STEP, -_STEP), np.arange(west, east + _STEP, _STEP)


def _decade_of(year):
    """Each decade is drawn whole, so that every request sees the same weather."""
    first = year - year % 10
    return Climate("reality", months_of((first, first + 9)), seed=first // 10, fine=True)


@lru_cache(1)
def _days(first_year, area):
    climate, (lat, lon) = _decade_of(first_year), _axes(area)
    days = Days(climate, days_in(climate.months).astype(int), lat[:, None], lon)
    fields = days.temperatures({name: climate.field(name, lat[:, None], lon) for name in TEMPERATURES})
    fields["pr"] = days.precipitation(climate.field("pr", lat[:, None], lon))
    return year_of(np.repeat(climate.months, days.lengths)), fields


def _daily_file(request):
    """As the store does, it takes one year, and gives every statistic of a variable the same name and units."""
    year, statistic, (variable,) = int(request["year"]), request["daily_statistic"], request["variable"]
    years, fields = _days(year - year % 10, tuple(request["area"]))
    if variable == "total_precipitation":
        name, units, values = "tp", "m", fields["pr"] / {"daily_sum": 1000, "daily_mean": 24000}[statistic]
    else:
        name, units, values = "t2m", "K", fields[_OF_DAY[statistic]]
    lat, lon = _axes(request["area"])
    time = np.arange(f"{year}", f"{year + 1}", dtype="datetime64[D]").astype("datetime64[s]")
    coords = {"valid_time": time, "latitude": lat, "longitude": lon}
    array = xr.DataArray(values[years == year], coords, tuple(coords), attrs={"units": units})
    content = bytes(xr.Dataset({name: array}, attrs=LABEL).to_netcdf(engine="scipy"))
    if year % 2:  # both forms are served
        return content
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(f"{variable}_stream-oper_{statistic.replace('_', '-')}.nc", content)
    return packed.getvalue()


@cache
def _file(text):
    request = json.loads(text)
    if "daily_statistic" in request:
        return _daily_file(request)
    levels = list(map(float, request.get("pressure_level", ())))
    months = np.array([12 * int(year) + int(month) - 1 for year in request["year"] for month in request["month"]])
    (lat, lon), climate = _axes(request["area"]), _decade_of(int(request["year"][0]))
    variable = next(name for name, entry in VARIABLES.items() if entry.cds_name == request["variable"][0])

    def field(name):
        return climate.field(name, lat[:, None], lon, *levels)[np.isin(climate.months, months)]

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
