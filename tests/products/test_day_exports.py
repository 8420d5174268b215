"""The exports of days, from small generated stores whose every value is known, and through the real Raven."""

import runpy
import shutil
import tomllib

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pyproj import CRS, Transformer

from downscaler import InputError
from downscaler.products.exports import forcing
from downscaler.products.exports.days import DayOptions, write_days
from downscaler.products.exports.subset import members_in
from downscaler.stores.folder import Folder
from tests.daily_stores import LAT, LON, NAMES, write_stores
from tests.helpers import ROOT, tool

DAYS = pd.date_range("2099-11-01", "2101-03-31")  # 2100 is no leap year
FOLDER = "member_00007_20991101-21010331"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(forcing, "_BLOCK_VALUES", 1)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return write_stores(tmp_path_factory.mktemp("stores"), DAYS)


def exported(results, what, to, **options):
    """The folders of member 7."""
    members = members_in(xr.open_zarr(results / "daily_series.zarr")).iloc[[1]]
    return write_days(Folder(str(results)), what, members, DayOptions(**options), to)[1:]


def stored(results, name="daily_series"):
    days = xr.open_zarr(results / f"{name}.zarr").sel(realization=7).load()
    return days.assign({name: days[name] - 273.15 for name in ("tas", "tasmax", "tasmin") if name in days})


def test_a_table_for_each_region_whatever_its_name(results, tmp_path):
    (folder,) = exported(results, "table", tmp_path)
    points, series = pd.read_csv(folder / "points.csv"), stored(results)
    assert folder.name == FOLDER
    assert list(points["id"]) == ["basin", "subbasin_1_1_1", "subbasin_2_Zurich_a", "subbasin_3", "band_1_0_to_1000_m"]
    assert list(points["name"]) == ["basin", "'=1+1", *NAMES[2:]]
    assert (points["lat"][1], points["lon"][1]) == pytest.approx((LAT[0], LON[1] - 360))  # the southern row
    for region, name in enumerate(points["id"]):
        table = pd.read_csv(folder / f"{name}.csv", index_col="date", parse_dates=True)
        assert list(table.index) == list(DAYS)
        assert list(table) == ["pr_mm", "tas_degC", "tasmax_degC", "tasmin_degC", "pet_mm"]
        for column in table:
            np.testing.assert_allclose(table[column], series[column.partition("_")[0]][:, region], atol=6e-4)


@pytest.mark.parametrize("by", [None, "sites"])
def test_raven_reads_each_day_as_it_was_stored_and_keeps_the_water(results, tmp_path, monkeypatch, by):
    monkeypatch.setenv("PATH", tool("raven").removesuffix("raven"))
    (folder,) = exported(results, "raven", tmp_path / "with space", by=by)
    run_raven = runpy.run_path(ROOT / "docs/examples/raven_flows.py")["run_raven"]
    flow = run_raven(folder, "2099-11-01", "2101-03-31", tmp_path)
    seen, basin = pd.read_csv(tmp_path / "ForcingFunctions.csv", skipinitialspace=True), stored(results).isel(region=0)
    seen["pr"] = seen["rain [mm/d]"] + seen["snow [mm/d]"]
    columns = {
        "pr": "pr",
        "tas": "temp_daily_ave [C]",
        "tasmax": "temp_daily_max [C]",
        "tasmin": "temp_daily_min [C]",
        "pet": "PET [mm/d]",
    }
    assert list(pd.to_datetime(seen["date"])) == list(DAYS + pd.Timedelta(days=1))  # it reports a day at its end
    for name, column in columns.items():
        np.testing.assert_allclose(seen[column], basin[name], atol=2e-3, err_msg=name)
    storage = pd.read_csv(tmp_path / "WatershedStorage.csv", skipinitialspace=True).iloc[-1]
    runoff = flow.sum() * 86400 / (1000 * float(basin["region_area"]))
    assert runoff > 100
    assert runoff + storage["Total [mm]"] == pytest.approx(float(basin["pr"].sum()), rel=1e-3)


def test_swat_files_as_its_source_reads_them(results, tmp_path):
    (folder,) = exported(results, "swat", tmp_path, by="sites")
    days = stored(results, "daily")
    for kind, variables in {"pcp": ["pr"], "tmp": ["tasmax", "tasmin"], "pet": ["pet"]}.items():
        names = (folder / f"{kind}.cli").read_text().split("\n")[2:-1]
        assert names == sorted(names)
        assert len(names) == 8
        for name in names:
            title, _, heading, *rows = (folder / name).read_text().splitlines()
            assert "Generated" in title
            years, step, lat, lon, elevation = map(float, heading.split())
            cell = days.sel(lat=lat, lon=lon + 360)
            assert (years, step, elevation) == (3, 0, 100 * (lat - LAT[0]) + 500)
            table = np.loadtxt(rows)
            assert [f"{year:.0f} {day:03.0f}" for year, day in table[:, :2]] == list(DAYS.strftime("%Y %j"))
            np.testing.assert_allclose(table[:, 2:].T, cell[variables].to_dataarray(), atol=6e-4)


def test_wflow_days_are_stamped_with_their_end(results, tmp_path):
    (folder,) = exported(results, "wflow", tmp_path)
    settings, days = tomllib.loads((folder / "forcing.toml").read_text()), stored(results, "daily")
    file = xr.load_dataset(folder / settings["input"]["path_forcing"])
    assert (settings["time"]["starttime"], settings["time"]["endtime"]) == (DAYS[0], pd.Timestamp("2101-04-01"))
    assert list(file["time"].values) == list(DAYS + pd.Timedelta(days=1))
    assert set(file) == set(settings["input"]["forcing"].values())
    for ours, theirs in {"pr": "precip", "tas": "temp", "pet": "pet"}.items():
        np.testing.assert_allclose(file[theirs], days[ours], atol=1e-4)
    with netCDF4.Dataset(folder / "forcing.nc") as raw:
        assert raw["precip"].chunking() == [1, 3, 3]
        assert "_FillValue" not in raw["time"].ncattrs()


def static_maps(path, lat, lon, active=1):
    ones = np.ones((len(lat), len(lon)))
    dims = ("latitude", "longitude")
    maps = {"land_elevation": (dims, 1500 * ones), "subcatchment": (dims, active * ones)}
    xr.Dataset(maps, {"latitude": lat, "longitude": lon}).to_netcdf(path)
    return str(path)


def test_wflow_on_the_models_own_grid(results, tmp_path):
    lat, lon = np.arange(41.4, 39.6, -0.2), np.arange(-101.4, -98.6, 0.2)
    (folder,) = exported(results, "wflow", tmp_path, grid=static_maps(tmp_path / "maps.nc", lat, lon))
    file = xr.load_dataset(folder / "forcing.nc")
    np.testing.assert_array_equal(file["latitude"], lat)
    cells = stored(results, "daily").sel(lat=lat, lon=lon + 360, method="nearest")
    np.testing.assert_array_equal(file["precip"], cells["pr"])
    climb = 1500 - (100 * (cells["lat"] - LAT[0]) + 500)
    np.testing.assert_allclose(file["temp"], cells["tas"] - 0.0065 * climb, atol=1e-4)
    with pytest.raises(InputError, match="3 of the model's cells lie outside"):
        exported(results, "wflow", tmp_path, grid=static_maps(tmp_path / "wide.nc", [40, 41, 42], [-101, -106]))


def test_wflow_on_a_projected_grid(results, tmp_path):
    x, y = Transformer.from_crs(4326, 32614, always_xy=True).transform(-100, 41)
    maps = xr.Dataset(coords={"y": [y + 500, y - 500], "x": [x - 500, x + 500]})
    maps.to_netcdf(tmp_path / "bare.nc")
    with pytest.raises(InputError, match="not degrees"):
        exported(results, "wflow", tmp_path, grid=str(tmp_path / "bare.nc"))
    maps.assign(spatial_ref=((), 0, {"crs_wkt": CRS(32614).to_wkt()})).to_netcdf(tmp_path / "maps.nc")
    (folder,) = exported(results, "wflow", tmp_path, grid=str(tmp_path / "maps.nc"))
    cell = stored(results, "daily").sel(lat=41, lon=260)
    np.testing.assert_allclose(xr.load_dataset(folder / "forcing.nc")["temp"][:, 0, 1], cell["tas"], atol=1e-4)


@pytest.mark.parametrize("blank", [False, True], ids=["absent", "NaN"])
def test_each_unbroken_stretch_has_its_own_files(tmp_path, blank):
    winter = DAYS.month.isin([12, 1, 2])
    results = (
        write_stores(tmp_path / "stores", DAYS, blank=~winter)
        if blank
        else write_stores(tmp_path / "stores", DAYS[winter])
    )
    first, second = exported(results, "table", tmp_path)
    assert (first.name, second.name) == ("member_00007_20991201-21000228", "member_00007_21001201-21010228")
    expected = stored(results)["pr"].sel(time=slice("2100-12", "2101-02"))[:, 0]
    np.testing.assert_allclose(pd.read_csv(second / "basin.csv")["pr_mm"], expected, atol=6e-4)
    assert list(pd.read_csv(tmp_path / "members.csv")["last_day"]) == ["2100-02-28", "2101-02-28"]
    assert [path.name for path in exported(results, "wflow", tmp_path, years=(2101, 2101))] == [
        "member_00007_21010101-21010228"
    ]
    with pytest.raises(InputError, match="no days in them"):
        exported(results, "table", tmp_path, years=(2000, 2010))


def test_what_a_model_lacks_is_named(tmp_path):
    dry = write_stores(tmp_path / "pr", DAYS, variables=("pr",))
    assert list(pd.read_csv(exported(dry, "table", tmp_path)[0] / "basin.csv")) == ["date", "pr_mm"]
    for what in ("raven", "swat", "wflow"):
        with pytest.raises(InputError, match=r"needs daily .*temperature"):
            exported(dry, what, tmp_path)
    gauges = write_stores(tmp_path / "gauges", DAYS, variables=("pr", "tas", "pet"), gauges=True)
    for what, cause in {"swat": "no tasmax or tasmin", "wflow": "target is gauges", "raven": "--elevation"}.items():
        with pytest.raises(InputError, match=cause):
            exported(gauges, what, tmp_path)
    text = (exported(gauges, "raven", tmp_path, elevation=42)[0] / "forcing.rvt").read_text()
    assert (text.count(":Gauge gauge_"), text.count(":Elevation 42.0")) == (8, 8)


def test_a_missing_value_leaves_the_earlier_export_as_it_was(results, tmp_path):
    (folder,) = exported(results, "raven", tmp_path / "export", by="sites")
    (folder / "Hydrographs.csv").write_text("mine")
    before = {path: path.read_bytes() for path in (tmp_path / "export").rglob("*.*")}
    spoilt = shutil.copytree(results, tmp_path / "spoilt")
    (spoilt / "daily.zarr/tas/1.2.0.0").unlink()
    with pytest.raises(InputError, match="cell_1 has no tas on 2100-05-20"):
        exported(spoilt, "raven", tmp_path / "export", by="sites")
    exported(results, "raven", tmp_path / "export", by="sites")
    assert {path: path.read_bytes() for path in (tmp_path / "export").rglob("*.*")} == before
