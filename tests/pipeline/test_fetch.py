"""The real cdsapi client against a local stand-in for the Copernicus store."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from werkzeug import Request, Response

import downscaler
from downscaler.pipeline.commands.fetch import downloads_for
from tests.helpers import ROOT, WebServer, cli

KEY = "0123-secret-token"
NAMES = {"total_precipitation": ("tp", "m", 0.002), "total_column_water_vapour": ("tcwv", "kg m**-2", 10)}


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
        return bytes(xr.Dataset({name: (tuple(coords), values, {"units": units})}, coords).to_netcdf())


def test_fetch_resumes_never_prints_the_key_and_gets_enough_for_the_job(job):
    shutil.rmtree(job.parent / "era5")
    with Store() as store:
        environment = os.environ | {"CDSAPI_URL": store.url, "CDSAPI_KEY": KEY}
        fetch = ("fetch", "era5", job, "--set", "ensemble.temperature=false")
        store.allowed = 2
        failed = cli(*fetch, env=environment)
        assert failed.returncode == 1
        assert "accepted the terms" in failed.stderr
        assert KEY not in failed.stderr + failed.stdout
        store.allowed = 100
        assert cli(*fetch, env=environment).returncode == 0
        assert "fetched already" in cli(*fetch, env=environment).stdout
    assert [(r["year"][0], r["year"][-1]) for r in store.requests] == [
        ("1995", "1999"),
        ("2000", "2009"),
        ("2010", "2014"),
    ] * 2
    assert {tuple(request["area"]) for request in store.requests} == {(38, 72, 30, 82)}
    assert downscaler.check(job, log="none").months == 240


def test_the_requests_of_the_upper_indus_job():
    requests = {download.path.name: download for download in downloads_for(downscaler.load_job(ROOT / "jobs/uib.yaml"))}
    assert len(requests) == 5 * 9 + 1
    assert requests["zg850_1970s.nc"].dataset == "reanalysis-era5-pressure-levels-monthly-means"
    assert requests["zg850_1970s.nc"].request["area"] == [44, 60, 10, 94]
    assert requests["ts_2010s.nc"].request["area"] == [5, -200, -5, -120]
    assert requests["tp_pr_1990s.nc"].request["area"] == [38, 72, 30, 82]


def test_files_that_were_not_fetched_are_not_replaced(job):
    (job.parent / "era5/tp_pr_2000s.nc").write_text("mine")
    with pytest.raises(downscaler.InputError, match="will not be replaced"):
        downscaler.fetch_era5(job, dry_run=True)
