"""The stores, as other programs read them. tests/install.sh reads them with netCDF-C."""

import json
import os
import re
import runpy
import subprocess
from pathlib import Path

import intake_esm
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import downscaler
from downscaler.stores import cf
from tests.helpers import QUIET, ROOT, members, tool

STORES = ["ensemble", "extremes", "series", "temperature", "observed", "../evaluation/hindcast", "../evaluation/maps"]


def store(result, name):
    return os.path.normpath(f"{result.path}/{name}.zarr")


def passed(score):
    return score[0] == score[1] if isinstance(score, tuple) else score


def cf_problems(path):
    from compliance_checker.suite import CheckSuite

    suite = CheckSuite()
    suite.load_all_available_checkers()
    ((results, errors),) = suite.run_all(suite.load_dataset(str(path)), ["cf:1.11"]).values()
    return [
        message for result in results if result.weight >= 3 and not passed(result.value) for message in result.msgs
    ] + list(errors)


@pytest.mark.parametrize("name", ["daily", "daily_series", "temperature"])
def test_the_stores_of_days_follow_cf(daily_run, name, tmp_path):
    assert not cf_problems(as_netcdf(store(daily_run, name), tmp_path / "copy.nc"))


def as_netcdf(source, path):
    """The same variables and attributes, of one member."""
    raw = xr.open_dataset(source, engine="zarr", decode_cf=False).drop_encoding()
    # The checker takes a minute over these, which are made as their siblings are.
    raw = raw.drop_vars([name for name in raw if re.search("_min|_max|wet9[59]|dry[01]|dry_|region_dr", name)])
    raw = raw.isel({name: slice(2) for name in ("realization", "run") if name in raw.dims})
    raw = raw.isel(time=slice(2000), missing_dims="ignore")
    raw = xr.decode_cf(raw, decode_times=False, decode_coords=False, decode_timedelta=False)
    for variable in raw.variables.values():
        variable.encoding.setdefault("_FillValue", None)
    raw.to_netcdf(path)
    return path


def test_the_contract(projected):
    ensemble, extremes = xr.open_zarr(projected.ensemble), xr.open_zarr(projected.extremes)
    pr = ensemble["pr"]
    assert (pr.dims, pr.dtype, pr.attrs["units"]) == (("realization", "time", "lat", "lon"), "float32", "mm day-1")
    assert pr.encoding["chunks"][0] == 1
    assert (ensemble["source_id"].values[0], ensemble["variant_label"].values[-1], int(ensemble["draw"][-1])) == (
        "Generated-A",
        "r3i1p1f1",
        19,
    )
    assert float(ensemble["weight"].sum()) == pytest.approx(1)
    assert ensemble["time_bnds"].sel(time="2000-02-01").diff("bnds").values == np.timedelta64(29, "D")
    assert extremes["p_wet99"].dims == ("period", "month", "lat", "lon")
    assert extremes["threshold_dry05"].dims == ("month", "lat", "lon")
    assert extremes["return_level"].dims == ("period", "return_period", "lat", "lon")
    assert extremes["period"].values.tolist() == [1985, 2041, 2071]
    assert extremes["independent_years"].values.tolist() == pytest.approx([270] * 3)
    assert json.loads(Path(projected.ensemble, ".zmetadata").read_text())["metadata"][".zgroup"] == {"zarr_format": 2}
    assert json.loads(ensemble.attrs["job"])["ensemble"]["draws"] == 20
    assert "CC0" in {credit.get("license") for credit in json.loads(ensemble.attrs["inputs"]).values()}
    assert all("generated" in xr.open_zarr(store(projected, name)).attrs for name in STORES)


def test_extremes_and_series_are_those_of_the_stored_members(projected):
    ensemble, extremes, series, observed = (
        xr.open_zarr(store(projected, name)).load() for name in ("ensemble", "extremes", "series", "observed")
    )
    late = ensemble["pr"].sel(time=slice("2071", "2100"))
    counted = (
        (late.groupby("time.month") > extremes["threshold_wet95"]).groupby("time.month").mean(["time", "realization"])
    )
    np.testing.assert_allclose(counted.where(late[0, 0].notnull()), extremes["p_wet95"][-1], atol=1e-4)
    weights = observed["region_weight"].fillna(0)
    np.testing.assert_allclose(xr.dot(ensemble["pr"][7].fillna(0), weights), series["pr"][7], rtol=1e-5)
    areas = series["region_area"].groupby("region_kind").sum()
    np.testing.assert_allclose(areas, areas[0], rtol=1e-6)
    yearly = extremes["yearly_p_wet95"].sel(year=slice(2071, 2100)).mean("year")
    np.testing.assert_allclose(yearly, extremes["region_p_wet95"][-1].mean("month"), atol=1e-5)


@pytest.mark.parametrize("name", STORES)
def test_stores_pass_the_cf_checker(projected, tmp_path, name):
    assert cf_problems(as_netcdf(store(projected, name), tmp_path / "a.nc")) == []


def test_gauge_stores_pass_the_cf_checker(small_world, tmp_path):
    target = {
        "paths": [small_world.parent / "gauges.csv"],
        "stations": small_world.parent / "stations.csv",
        "units": "mm",
    }
    result = downscaler.run(small_world, output=tmp_path / "out", settings={"target": target}, **QUIET)
    for name in ("ensemble", "extremes"):
        assert cf_problems(as_netcdf(store(result, name), tmp_path / f"{name}.nc")) == []


def test_gdal_finds_a_value_by_its_coordinates(projected):
    layer = f'ZARR:"{projected.ensemble}":/pr:3:100'
    said = subprocess.run(
        [tool("gdallocationinfo"), "-valonly", "-geoloc", layer, "75.5", "35"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert float(said.stdout) == pytest.approx(
        float(xr.open_zarr(projected.ensemble)["pr"][3, 100].sel(lon=75.5, lat=35))
    )


def test_the_catalog_opens_in_intake_esm(projected):
    catalog = intake_esm.esm_datastore(str(Path(projected.path).parent / "catalog.json"))
    (dataset,) = (
        catalog.search(result="ssp585", store="ensemble")
        .to_dataset_dict(xarray_open_kwargs={"chunks": {}}, progressbar=False)
        .values()
    )
    np.testing.assert_array_equal(dataset["pr"][0], members(projected)[0])


def test_credentials_in_urls_are_not_recorded():
    text = '["s3://id:secret@bucket/a.nc", "https://host/a.nc?token=secret&b=1", "/data/tp_?.nc"]'
    assert cf.without_secrets(text) == '["s3://bucket/a.nc", "https://host/a.nc", "/data/tp_?.nc"]'


def test_exported_members(world, projected, tmp_path):
    (path,) = downscaler.export(world, "members", members=[25], units="mm/month", to=tmp_path)
    member, rates = xr.load_dataset(path), xr.open_zarr(projected.ensemble)["pr"][25]
    assert member["pr"].dims == member["tas"].dims == ("time", "lat", "lon")
    np.testing.assert_allclose(member["pr"].sel(time="2000-02"), 29 * rates.sel(time="2000-02"), rtol=1e-6)
    assert member.attrs["variant_label"] == "r2i1p1f1"
    assert cf_problems(path) == []


def test_exported_series_subset_and_change_factors(world, projected, tmp_path):
    series = xr.open_zarr(store(projected, "series"))
    subset, pr, tas = map(pd.read_csv, downscaler.export(world, "series", subset=5, to=tmp_path))
    late = series["pr"][:, -360:, 0].mean("time").values
    np.testing.assert_allclose(
        [(late < mean).mean() for mean in late[subset["realization"]]], [0.1, 0.3, 0.5, 0.7, 0.9], atol=0.01
    )
    np.testing.assert_allclose(pr["West"][:1392], series["pr"][subset["realization"][0], :, 1], rtol=1e-4)
    assert -15 < tas["basin"].mean() < 15
    grid, table = downscaler.export(world, "change-factors", to=tmp_path)
    julys = series["pr"][:, 6::12, 0].values
    factor = pd.read_csv(table).query(
        "source_id == 'pooled' and region_name == 'basin' and period == 2071 and month == 7"
    )["factor"]
    assert factor.item() == pytest.approx(julys[:, -30:].mean() / julys[:, :30].mean(), rel=1e-4)
    assert cf_problems(grid) == []


def test_the_water_balance_example(projected):
    example = runpy.run_path(ROOT / "docs/examples/water_balance.py")
    pr, celsius = (
        np.full((120, 2), 3.0),
        np.tile(12 * np.sin(np.arange(120) / 12 * 2 * np.pi), (2, 1)).T + np.array([0, -30]),
    )
    runoff, evaporation, stored = example["water_balance"](pr, celsius, np.full(120, 30))
    np.testing.assert_allclose((runoff + evaporation).sum(axis=0) + stored, 3 * 3600)
    assert runoff[:, 1].sum() == 0  # it never thaws there
    low, middle, high = example["flow_quantiles"](projected.path)[1985, 2014]
    series = xr.open_zarr(store(projected, "series"))
    all_of_it = float(series["pr"][:, :360, 0].mean() * series["region_area"][0]) * 1000 / 86400
    assert 0.2 * all_of_it < low < middle < min(high, all_of_it)
