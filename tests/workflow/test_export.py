"""The `export` command on a run with days."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import downscaler
from tests.helpers import cli


def store(result, name):
    return xr.open_zarr(f"{result.path}/{name}.zarr")


def test_tables_of_every_member_with_days_add_up_to_its_months(daily_world, daily_run, tmp_path):
    listing, *folders = downscaler.export(daily_world, "table", years=(2090, 2100), to=tmp_path)
    members, series = pd.read_csv(listing), store(daily_run, "series").sel(time=slice("2090", "2100"))
    assert list(members["realization"]) == list(store(daily_run, "daily")["realization"].values)
    assert members["weight"].sum() == pytest.approx(1)
    assert members["generated"].notna().all()
    points = pd.read_csv(folders[-1] / "points.csv")
    assert list(points["name"]) == list(series["region_name"].values)
    west, east = (points.set_index("name")["lon"][name] for name in ("West", "East"))
    assert 72.4 < west < 75.5 < 78.5 < east < 81.6
    for region, name in enumerate(points["id"]):
        months = pd.read_csv(folders[-1] / f"{name}.csv", index_col="date", parse_dates=True).resample("MS").mean()
        stored = series.isel(realization=members["realization"].iloc[-1], region=region)
        np.testing.assert_allclose(months["pr_mm"], stored["pr"], atol=1e-3)
        np.testing.assert_allclose(months["tas_degC"] + 273.15, stored["tas"], atol=2e-3)


def test_the_command_writes_wflow_forcing_for_the_chosen_member(daily_world, daily_run, tmp_path):
    days = store(daily_run, "daily").isel(realization=-1).sel(time="2100")
    number = int(days["realization"])
    done = cli("export", daily_world, "wflow", "--members", number, "--years", "2100", "--to", tmp_path)
    assert done.returncode == 0, done.stderr
    forcing = xr.load_dataset(tmp_path / f"wflow/member_{number:05d}_21000101-21001231/forcing.nc")
    np.testing.assert_array_equal(forcing["precip"], days["pr"])
    assert forcing.attrs["generated"]
    assert list(pd.read_csv(tmp_path / "wflow/members.csv")["weight"]) == [1]


def test_a_subset_spans_the_members_that_have_days(daily_world, daily_run, tmp_path):
    listing, *folders = downscaler.export(daily_world, "swat", subset=2, years=(2100, 2100), to=tmp_path)
    late = (
        store(daily_run, "series")["pr"].sel(time=slice("2071", "2100"))[:, :, 0].mean("time").to_series()[[0, 1, 3, 4]]
    )
    dry, wet = pd.read_csv(listing)["realization"]
    assert late[dry] < late.median() < late[wet]
    assert len(list(folders[0].glob("subbasin_*.pcp"))) == 3


def test_each_member_has_its_own_temperature_in_the_monthly_exports(daily_world, daily_run, tmp_path):
    (path,) = downscaler.export(daily_world, "members", members=[1], to=tmp_path)
    np.testing.assert_array_equal(xr.load_dataset(path)["tas"], store(daily_run, "temperature")["tas"][1])
    table = pd.read_csv(downscaler.export(daily_world, "series", members=[0, 1], to=tmp_path)[1])
    own = store(daily_run, "series")["tas"][1, :, 0]
    np.testing.assert_allclose(table.query("realization == 1")["basin"] + 273.15, own, atol=1e-3)


@pytest.mark.parametrize(
    ("what", "options", "cause"),
    [
        ("raven", {"members": [2]}, "have days"),
        ("raven", {"subset": 50}, "members have days"),
        ("raven", {"by": "band"}, "Did you mean 'bands'"),
        ("raven", {"units": "mm/month"}, "written in days"),
        ("wflow", {"by": "bands"}, "--by goes only with"),
        ("wflow", {"grid": "absent.nc"}, "absent.nc"),
        ("members", {"years": (2000, 2010)}, "--years goes only with"),
    ],
)
def test_refusals(daily_world, daily_run, tmp_path, what, options, cause):
    with pytest.raises(downscaler.InputError, match=cause):
        downscaler.export(daily_world, what, to=tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_a_monthly_result_has_no_days_to_export(released):
    with pytest.raises(downscaler.InputError, match="Add `daily:`"):
        downscaler.export(released / "job.yaml", "table")
