import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from downscaler.core.calendars import first_days, months_of
from downscaler.core.sites import Sites
from downscaler.core.tasks import Tasks
from downscaler.model.methods.base import Training
from downscaler.model.predictors.features import Features, Group
from downscaler.stats.warp import Warp
from downscaler.workflow.commands.opening import opened
from downscaler.workflow.reading.observed import fitted_record, read_target_data

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
QUIET = {"workers": 0, "log": "none"}
SMALL_JOB = """\
target: {paths: [era5/tp_*.nc]}
region: {outline: basin.geojson}
reanalysis: {paths: [era5/*.nc]}
predictors: [{variable: pr}, {variable: prw, mean: true}]
periods: {train: [1995, 2009], test: [2010, 2014], horizons: [[2071, 2100]]}
gcms: {catalog: CMIP6, scenario: ssp585}
ensemble: {draws: 3}
output: results
"""
DAILY_JOB = """\
target: {paths: [era5/tp_*.nc]}
region: {outline: basin.geojson, subbasins: subbasins.geojson}
reanalysis: {paths: [era5/*.nc], orography: orography.nc}
predictors: [{variable: pr}]
daily:
  paths: [era5/daily/*.nc]
  draws: 2
  events:
    - {name: storm, days: 3, months: [6, 7, 8, 9], above: {mm: 60}}
    - {name: rare_day, above: {percentile: 90}}
periods: {train: [1990, 2014], test: [2015, 2019], reference: [1990, 2019], horizons: [[2071, 2100]]}
gcms: {catalog: CMIP6, scenario: ssp585}
ensemble: {draws: 3}
output: results
"""


def cli(*words, **options):
    return subprocess.run(
        [BIN / "downscaler", *map(str, words)], capture_output=True, text=True, timeout=300, **options
    )


def tool(name):
    """A program that CI installs, and that a developer may lack."""
    path = shutil.which(name, path=f"{BIN}{os.pathsep}{os.environ['PATH']}")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


@contextmanager
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=["--disable-background-networking"])


def members(result):
    return xr.open_zarr(getattr(result, "ensemble", result))["pr"].values


def gcm_file(job, variable="pr", experiment="ssp585", model="Generated-A"):
    return next(job.parent.glob(f"CMIP6/**/{variable}_Amon_{model}_{experiment}_r1i*.nc"))


def rewrite(path, change):
    changed = change(xr.load_dataset(path, decode_times=False))
    changed.drop_encoding().to_netcdf(path)


def scaled(name, factor):
    return lambda dataset: dataset.assign({name: dataset[name].copy(data=dataset[name].values * factor)})


def grid_file(path, values, *, name="pr", units="mm/day", time=None, lat=(30, 31), lon=(70, 71, 72)):
    """`values` broadcast to [time, lat, lon]; a year of months by default."""
    time = first_days(months_of((2000, 2000))) if time is None else time
    data = np.broadcast_to(values, (len(time), len(lat), len(lon))).astype(float)
    coords = {"time": time, "lat": list(lat), "lon": list(lon)}
    xr.Dataset({name: (("time", "lat", "lon"), data, {"units": units})}, coords).to_netcdf(path)
    return str(path)


def toy_training(years=6, rows=3, columns=4, seed=0):
    """One predictor with two scores, and one local predictor."""
    rng, months = np.random.default_rng(seed), months_of((2000, 1999 + years))
    sites = Sites.of_grid(30 + 0.5 * np.arange(rows), 70 + 0.5 * np.arange(columns))
    values = rng.standard_normal((len(months), 5)) / np.sqrt([2, 2, 3, 3, 3])
    to_sites = rng.dirichlet(np.ones(3), len(sites)).T
    groups = (
        Group("zg", 0, 2, np.zeros((12, 2))),
        Group("pr", 2, 3, np.zeros((12, 3)), to_sites, np.ones((12, len(sites)))),
    )
    latent = 1 + np.sin(months / 12 * 2 * np.pi)[:, None] * 0.5 + np.sin(sites.lon * 2) * 0.3
    latent = latent + 0.4 * values[:, :1] + np.tanh(values[:, 2:] @ to_sites) + 0.2 * rng.standard_normal(latent.shape)
    return Training(latent, Features(months, values, groups, real=True), sites, {}, Warp(1 / 3, 0.01))


def fitted(method, data, options):
    """The method on all the data, and its held-out predictions."""
    return method.fit(data, options, Tasks()).compute(scheduler="sync")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


@contextmanager
def started(*words, **options):
    """A process of ours, ended on the way out."""
    process = subprocess.Popen(list(map(str, words)), **{"stderr": subprocess.DEVNULL, "text": True} | options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def scheduler(port):
    return started(
        BIN / "dask", "scheduler", *f"--host 127.0.0.1 --port {port} --dashboard-address 127.0.0.1:0".split()
    )


def worker(port, **options):
    flags = "--no-nanny --nthreads 2 --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    return started(BIN / "dask", "worker", f"127.0.0.1:{port}", *flags.split(), **options)


def stages_done(output):
    """By the last command."""
    return set(json.loads(max((output / "logs").iterdir()).read_text())["stages"])


def installed(folder, name):
    """A folder that, first on the path, makes a later version of a distribution seem installed."""
    (folder / f"{name.replace('-', '_')}-99.dist-info").mkdir(parents=True)
    (folder / f"{name.replace('-', '_')}-99.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 99\n")
    return folder


class WebServer:
    """A WSGI application on loopback."""

    def __init__(self, application):
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = make_server("127.0.0.1", 0, application, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()


class S3Server(WebServer):
    """moto. `fault(method, path)` may answer "drop" or an HTTP status, to spoil a request."""

    def __init__(self):
        from moto.backends import get_backend
        from moto.server import create_backend_app

        get_backend("s3").reset()
        self._moto, self.fault, self.requests = create_backend_app("s3"), lambda *_: None, []
        super().__init__(self._answer)

    def _answer(self, environ, start_response):
        request = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        self.requests.append(request)
        fault = self.fault(*request)
        if fault is None:
            return self._moto(environ, start_response)
        if fault == "drop":
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        start_response("500 Dropped" if fault == "drop" else fault, [])
        return [b""]


def fitted_target(job):
    """The record as the model sees it: corrected."""
    with opened(job, None, **QUIET) as (job, workplace):
        return fitted_record(job, read_target_data(job, workplace))
