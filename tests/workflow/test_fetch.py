"""The real cdsapi client against a local stand-in for the Copernicus store."""

import os
import shutil

import pytest

import downscaler
from downscaler.workflow.commands.fetch import downloads_for
from tests.copernicus import KEY, Store
from tests.helpers import ROOT, cli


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
