"""The real cdsapi client against a local stand-in for the Copernicus store."""

import os
import shutil

import numpy as np
import pytest
import xarray as xr

import downscaler
from downscaler.inputs.daily import read_days
from downscaler.workflow.commands.fetch import downloads_for
from tests.copernicus import KEY, Store
from tests.helpers import ROOT, cli

DAILY = {"daily": {"paths": ["era5/daily/*.nc"]}}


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
    assert len(requests) == 5 * 9 + 1 + 50 * 4
    assert requests["tasmax_1970.nc"].request["daily_statistic"] == "daily_maximum"
    assert requests["tp_2019.nc"].request["area"] == [38, 72, 30, 82]
    assert requests["zg850_1970s.nc"].dataset == "reanalysis-era5-pressure-levels-monthly-means"
    assert requests["zg850_1970s.nc"].request["area"] == [44, 60, 10, 94]
    assert requests["ts_2010s.nc"].request["area"] == [5, -200, -5, -120]
    assert requests["tp_pr_1990s.nc"].request["area"] == [38, 72, 30, 82]


def test_files_that_were_not_fetched_are_not_replaced(job):
    (job.parent / "era5/tp_pr_2000s.nc").write_text("mine")
    with pytest.raises(downscaler.InputError, match="will not be replaced"):
        downscaler.fetch_era5(job, dry_run=True)


def test_fetched_days_are_told_apart_and_add_up_to_the_fetched_months(job, monkeypatch):
    shutil.rmtree(job.parent / "era5")
    monkeypatch.chdir(job.parent)
    settings = DAILY | {"periods.train": [2004, 2009], "periods.test": [2010, 2011]}
    with Store() as store:
        monkeypatch.setenv("CDSAPI_URL", store.url)
        monkeypatch.setenv("CDSAPI_KEY", KEY)
        fetched = downscaler.fetch_era5(job, settings=settings, log="none")
        assert not downscaler.fetch_era5(job, settings=settings, log="none")
    paths = [str(download.path) for download in fetched if download.path.parent.name == "daily"]
    assert len(paths) == 8 * 4
    daily = downscaler.load_job(job, settings=settings).daily
    days = {name: read_days(paths, daily, None, (2004, 2009), name) for name in ("pr", "tas", "tasmax", "tasmin")}
    assert (days["tasmin"].values < days["tas"].values).all()
    assert (days["tas"].values < days["tasmax"].values).all()
    for name, file, factor in (("pr", "tp_pr_2000s.nc", 1000), ("tas", "tas_2000s.nc", 1)):
        (months,) = xr.load_dataset(job.parent / "era5" / file).sortby("latitude").data_vars.values()
        means = [days[name].values[days[name].months == month].mean(axis=0) for month in np.unique(days[name].months)]
        np.testing.assert_allclose(means, factor * months.values.reshape(72, -1), rtol=1e-5)


def test_days_are_not_fetched_among_the_users_own_or_among_the_months(job, monkeypatch):
    monkeypatch.chdir(job.parent)
    with pytest.raises(downscaler.InputError, match="a folder of its own"):
        downscaler.fetch_era5(job, dry_run=True, settings={"daily": {"paths": ["era5/day_*.nc"]}})
    (job.parent / "era5/daily").mkdir()
    (job.parent / "era5/daily/chirps.nc").write_text("mine")
    assert not any(download.statistic for download in downscaler.fetch_era5(job, dry_run=True, settings=DAILY))
