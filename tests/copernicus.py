"""A local stand-in for the Copernicus store."""

import json

import numpy as np
import pandas as pd
import xarray as xr
from werkzeug import Request, Response

from tests.helpers import WebServer

KEY = "0123-secret-token"
NAMES = {
    "total_precipitation": ("tp", "m", 0.002),
    "total_column_water_vapour": ("tcwv", "kg m**-2", 10),
    "geopotential": ("z", "m**2 s**-2", 5e4),
    "2m_temperature": ("t2m", "K", 280),
}


class Store(WebServer):
    def __init__(self):
        super().__init__(Request.application(self._answer))
        self.requests, self.files, self.allowed = [], [], 100

    def _answer(self, request):
        path, number = request.path, len(self.files) - 1
        if path.endswith("/execution"):
            if request.headers["PRIVATE-TOKEN"] != KEY or len(self.files) >= self.allowed:
                return Response(json.dumps({"title": f"no licence for {KEY}"}), 403, mimetype="application/json")
            self.requests.append(request.json["inputs"])
            self.files.append(self._file(self.requests[-1]))
        if path == "/file":
            return Response(self.files[number])
        job = f"{self.url}/retrieve/v1/jobs/1"
        answer = {"id": "x", "jobID": "1", "status": "successful", "messages": [], "metadata": {"log": []},
                  "links": [{"rel": "monitor", "href": job}, {"rel": "results", "href": f"{job}/results"}]}  # fmt: skip
        if path.endswith("/results"):
            answer["asset"] = {
                "value": {
                    "href": f"{self.url}/file",
                    "file:size": len(self.files[number]),
                    "type": "application/netcdf",
                }
            }
        return Response(json.dumps(answer), mimetype="application/json")

    def _file(self, request):
        (north, west, south, east), (name, units, size) = (request["area"], NAMES[request["variable"][0]])
        coords = {
            "valid_time": pd.to_datetime([f"{y}-{m}" for y in request["year"] for m in request["month"]]),
            "latitude": np.arange(north, south - 0.1, -0.25),
            "longitude": np.arange(west, east + 0.1, 0.25),
        }
        values = size * np.random.default_rng(0).lognormal(0, 0.2, [len(axis) for axis in coords.values()])
        return bytes(xr.Dataset({name: (tuple(coords), values, {"units": units})}, coords).to_netcdf(engine="scipy"))
