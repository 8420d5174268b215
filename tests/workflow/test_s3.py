"""Inputs and results on a local S3 server that misbehaves."""

import itertools
import json
import threading

import intake_esm
import numpy as np
import pytest
import xarray as xr

import downscaler
from downscaler.stores import locks
from downscaler.workflow.running import worker_side
from tests.helpers import QUIET, members


def test_remote_zarr_and_netcdf_with_dropped_connections(job, small_run, s3, tmp_path):
    for path in job.parent.glob("CMIP6/**/*.nc"):
        if "Generated-A" in path.name:
            s3.fs.put_file(str(path), f"bucket/cmip6/{path.name}")
        else:
            store = tmp_path / path.with_suffix(".zarr").name
            xr.load_dataset(path, decode_times=False).drop_encoding().to_zarr(store, zarr_format=2)
            s3.fs.put(str(store), f"bucket/cmip6/{store.name}", recursive=True)
    options = {"settings": {"gcms.catalog": "s3://bucket/cmip6"}, **QUIET}
    plan = downscaler.check(job, **options)
    assert len(plan.unread) == 2
    assert plan.download_bytes > 1e5
    turn = itertools.count()
    s3.fault = lambda *_: "drop" if next(turn) % 7 == 0 else None
    np.testing.assert_array_equal(members(downscaler.run(job, **options)), members(small_run))
    s3.requests.clear()
    downscaler.run(job, scenario="ssp126", **options)
    fetched = {path for method, path in s3.requests if method == "GET" and path != "/bucket"}
    assert any("ssp126" in path for path in fetched)
    assert not any("historical" in path for path in fetched)


def test_results_on_s3_appear_at_once_despite_errors(small_world, small_run, s3, monkeypatch):
    monkeypatch.setattr(worker_side, "PAUSE", 0)
    options = {"output": "s3://bucket/out", **QUIET}

    def published():
        return json.loads(s3.fs.cat_file("bucket/out/catalog.json"))["published"]

    turn = itertools.count()
    s3.fault = lambda method, _: "503 Slow Down" if method == "PUT" and next(turn) % 150 == 0 else None
    first = downscaler.run(small_world, settings={"ensemble.draws": 2}, **options)
    before = published()["ssp585"]
    new_members = []

    def refuse_the_second_new_member(method, path):
        if method == "PUT" and path.endswith(("ensemble.zarr/pr/2.0.0.0", "ensemble.zarr/pr/5.0.0.0")):
            new_members.append(path)
            return "403 Forbidden" if path != new_members[0] else None
        return None

    s3.fault = refuse_the_second_new_member
    with pytest.raises(PermissionError):
        downscaler.run(small_world, **options)
    assert published()["ssp585"] == before
    assert len(members(first)) == 4
    s3.fault = lambda *_: None
    assert downscaler.run(small_world, **options).summary["newly_drawn"] == 1
    assert downscaler.run(small_world, **options).up_to_date
    catalog = intake_esm.esm_datastore("s3://bucket/out/catalog.json").search(result="ssp585", store="ensemble")
    np.testing.assert_array_equal(members(catalog.df["path"][0]), members(small_run))


def test_a_lease_excludes_others_until_its_holder_dies(s3, monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT", 0.05)
    events, waiting = [], threading.Event()

    def second():
        with locks.lease(s3.fs, "bucket/lock", waiting.set):
            events.append("second")

    s3.fs.pipe_file("bucket/lock", b"left by a dead job")
    with locks.lease(s3.fs, "bucket/lock", lambda: events.append("waited")):
        thread = threading.Thread(target=second)
        thread.start()
        assert waiting.wait(10)
        thread.join(1.5)  # longer than a lease that is not renewed lasts
        events.append("first")
    thread.join()
    assert events == ["waited", "first", "second"]
