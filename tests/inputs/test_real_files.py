"""Files as their publishers wrote them, against a plain reading of each with xarray."""

import numpy as np
import pytest
import xarray as xr

from downscaler import InputError, job
from downscaler.core.calendars import label
from downscaler.core.geometry import Extent
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import coarsen
from downscaler.inputs import outlines
from downscaler.inputs.catalog.opening import open_catalog, scan_folder
from downscaler.inputs.catalog.runs import select_runs
from downscaler.inputs.gridded.fields import read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.indices import read_index
from downscaler.inputs.target import read_record, read_target


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("era5-layouts/expver_packed_italy.nc", "1940-01", "2023-10"),
        ("era5-layouts/date_axis_newyork.nc", "1984-01", "2024-10"),
        ("long-grids/era5_tp_south_brazil.nc", "1940-01", "2025-03"),
    ],
)
def test_era5_layouts(shared, name, first, last):
    path = shared / "data/observed" / name
    field, raw = read_field([str(path)], Request("pr")), xr.load_dataset(path)["tp"]
    if "expver" in raw.dims:
        raw = raw.sel(expver=1).fillna(raw.sel(expver=5))
    assert (label(field["time"].values[0]), label(field["time"].values[-1])) == (first, last)
    np.testing.assert_allclose(field, 1000 * raw.values[:, ::-1], atol=1e-3)


def test_a_zip_named_nc(shared):
    zipped, plain = (
        read_field([str(shared / f"data/observed/era5-layouts/{n}_newyork.nc")], Request("tas"))
        for n in ("zip_named_nc", "date_axis")
    )
    np.testing.assert_array_equal(zipped, plain)


def test_stamps_at_0600_and_0000_share_their_months(shared):
    paths = sorted(map(str, shared.glob("data/observed/long-grids/*.nc")))
    np.testing.assert_array_equal(read_field(paths, Request("pr"))["time"], read_field(paths, Request("tas"))["time"])


def test_ncep_without_units_or_level(shared):
    path = [str(shared / "data/observed/reanalysis/ncep_hgt500_monthly.nc")]
    assert 5500 < read_field(path, Request("zg", 500, units="m")).mean() < 5900
    with pytest.raises(InputError, match="gives no units"):
        read_field(path, Request("zg", 500))
    with pytest.raises(InputError, match="units or level are wrong"):
        read_field(path, Request("zg", 200, units="m"))


def test_every_file_of_the_zoo(shared):
    paths = sorted(shared.glob("data/models/zoo/*.nc"))
    assert len(scan_folder(str(paths[0].parent))) == len(paths) == 15
    for path in paths:
        name = path.name.partition("_")[0]
        request = Request(name, 925 if name == "ta" else None)
        if "ICON" in path.name:
            with pytest.raises(InputError, match="unstructured"):
                read_field([str(path)], request)
            continue
        raw = xr.load_dataset(path, decode_times=xr.coders.CFDatetimeCoder(use_cftime=True))[name]
        raw = raw.sel(plev=92500, method="nearest") if name == "ta" else raw * (86400 if name == "pr" else 1)
        raw = raw.where(abs(raw) < 1e19).dropna("time", how="all")
        field = read_field([str(path)], request)
        np.testing.assert_array_equal(field["time"], 12 * raw["time"].dt.year + raw["time"].dt.month - 1, path.name)
        np.testing.assert_allclose(field.mean(["lat", "lon"]), raw.mean(["lat", "lon"]), 1e-5, err_msg=path.name)


def test_a_real_gaussian_grid_across_the_meridian(shared):
    grid = CoarseGrid(Extent(lat=(40, 50), lon=(-10, 10)), 2)
    field = read_field(
        [str(next(shared.glob("data/models/zoo/tas_Amon_CanESM5*")))], Request("tas", box=grid.whole_cells)
    )
    assert 282 < coarsen(field, grid, "xarray-regrid", quantity="tas").values.mean() < 288


def test_noaa_indices(shared):
    months, values = read_index(str(shared / "data/observed/indices/nao.data"))
    assert (label(months[0]), label(months[-1])) == ("1950-01", "2024-09")
    assert abs(values).max() < 4


def test_outlines(shared):
    assert outlines.area_of(outlines.read_outline(str(shared / "data/observed/basins/Indus.shp"))) == pytest.approx(
        1.17e6, rel=0.03
    )
    target = job.Target(paths=[str(shared / "data/observed/uib/uib_spatio_temporal.csv")], units="mm/day")
    region = job.Region(outline=str(shared / "data/observed/basins/upper_indus_besham.geojson"))
    assert len(read_target(target, job.Region(), job.Periods(train=(2000, 2009))).sites) == 394
    assert 328 <= len(read_target(target, region, job.Periods(train=(2000, 2009))).sites) < 394


def test_ten_day_and_monthly_gauges_in_one_table(shared):
    import pandas as pd

    series, stations = (str(shared / f"data/observed/stations/chirchik_{name}.csv") for name in ("precip", "stations"))
    record = read_record([series], job.Target(paths=[series], stations=stations, crs="EPSG:32642"), None, None)
    table = pd.read_csv(series, dtype={"code": str})
    march = table[table["date"].str.startswith("2000-03")].groupby("code")["precip_mm"].sum()
    np.testing.assert_allclose(31 * record.values[record.months == 12 * 2000 + 2][0], march[list(record.sites.names)])
    assert record.sites.extent.holds(41.7, 70.3)
    with pytest.raises(InputError, match="set `crs:`"):
        read_record([series], job.Target(paths=[series], stations=stations), None, None)


@pytest.mark.parametrize("name", ["pangeo-gcp-subset.json", "c3s-cmip6_v20250829_subset.csv.gz"])
def test_real_catalogs(shared, name):
    path = str(shared / "data/models/catalogs" / name)
    catalog = open_catalog(path)
    selection = select_runs(catalog, job.Gcms(catalog=path, scenario="ssp585"), ["pr", "tas"])
    assert len({run.source_id for run in selection.runs}) > 25
    assert all(set(run.files["ssp585"]) == {"pr", "tas"} for run in selection.runs)
    assert {run.source_id for run in selection.runs} | set(selection.left_out) >= set(catalog.df["source_id"])
