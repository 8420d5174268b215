import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from downscaler import InputError
from downscaler.core.calendars import months_of
from downscaler.core.formulas import dew_point
from downscaler.core.geometry import Extent
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import coarsen
from downscaler.inputs import files
from downscaler.inputs.gridded.fields import read_field
from downscaler.inputs.gridded.request import Request
from downscaler.job import Predictor
from downscaler.model.predictors.encoder import Encoder
from downscaler.stats.warp import Warp
from tests.helpers import grid_file

PR = Request("pr")
YEAR = months_of((2000, 2000))


def cf_months(calendar, count=12, start="2000-01-01"):
    return xr.date_range(start, periods=count, freq="MS", calendar=calendar, use_cftime=True)


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "julian", "all_leap"])
def test_a_flux_is_the_same_rate_in_every_calendar(tmp_path, calendar):
    field = read_field([grid_file(tmp_path / "a.nc", 1 / 86400, units="kg m-2 s-1", time=cf_months(calendar))], PR)
    np.testing.assert_allclose(field, 1)
    np.testing.assert_array_equal(field["time"], YEAR)


@pytest.mark.parametrize(
    ("name", "units", "value"),
    [("tp", "m", 0.002), ("pr", "mm", 62), ("pr", "mm/month", 62), ("precip", "cm", 6.2), ("pr", "mm d-1", 2),
     ("pr", "MM/Day", 2), ("prate", "Kg/m^2/s", 2 / 86400), ("pr", "inches", 62 / 25.4), ("pr", "kg m**-2", 62)],
)  # fmt: skip
def test_january_is_2_mm_a_day(tmp_path, name, units, value):
    field = read_field([grid_file(tmp_path / "a.nc", value, name=name, units=units)], PR)
    np.testing.assert_allclose(field[0], 2)


@pytest.mark.parametrize(
    ("variable", "units", "value", "message"),
    [
        ("pr", "", 1, "units: mm/day"),
        ("pr", "furlongz", 1, "not understood"),
        ("pr", "K", 1, "no unit of precipitation"),
        ("pr", "kg m-2 s-1", 2, "impossible"),
        ("pr", "mm/day", -0.5, "anomalies"),
        ("tas", "K", 12, "outside the believable"),
        ("psl", "Pa", 1013, "outside the believable"),
    ],
)
def test_wrong_units_are_refused(tmp_path, variable, units, value, message):
    with pytest.raises(InputError, match=f"a.nc, variable '{variable}'.*{message}"):
        read_field([grid_file(tmp_path / "a.nc", value, name=variable, units=units)], Request(variable))


@pytest.mark.parametrize(
    ("request_", "name", "units", "value", "expected"),
    [
        (Request("zg", level=500), "z", "m**2 s**-2", 9.80665 * 5600, 5600),
        (Request("orog"), "z", "m2/s2", 9.80665 * 800, 800),
        (Request("prw"), "tcwv", "cm", 2.5, 25),
    ],
)
def test_units_of_another_dimension(tmp_path, request_, name, units, value, expected):
    path = grid_file(tmp_path / "a.nc", value, name=name, units=units)
    np.testing.assert_allclose(read_field([path], request_), expected)


def test_air_on_a_pressure_level_is_not_the_air_at_the_surface(tmp_path):
    path = grid_file(tmp_path / "a.nc", 270, name="air", units="K")
    xr.load_dataset(path).assign_coords(level=850).to_netcdf(path)
    np.testing.assert_allclose(read_field([path], Request("ta", level=850)), 270)
    with pytest.raises(InputError, match="found no tas"):
        read_field([path], Request("tas"))


def test_minus_nine_degrees_is_no_missing_code(tmp_path):
    np.testing.assert_allclose(
        read_field([grid_file(tmp_path / "a.nc", -9, name="tas", units="degC")], Request("tas")), 264.15
    )


def test_bounds_decide_the_month(tmp_path):
    edges = np.cumsum([0, 31, 28, 31])
    dataset = xr.load_dataset(grid_file(tmp_path / "a.nc", np.arange(3)[:, None, None], time=edges[1:]))
    dataset["time"].attrs = {"units": "days since 2000-01-01", "calendar": "noleap", "bounds": "edges"}
    dataset.assign(edges=(("time", "two"), np.c_[edges[:-1], edges[1:]])).to_netcdf(tmp_path / "a.nc")
    np.testing.assert_array_equal(read_field([str(tmp_path / "a.nc")], PR)["time"], YEAR[:3])


def test_days_are_averaged_and_a_short_month_is_missing(tmp_path):
    days = pd.date_range("2000-01-01", "2000-03-10")
    field = read_field([grid_file(tmp_path / "a.nc", days.day.values[:, None, None], units="mm", time=days)], PR)
    np.testing.assert_allclose(field[:, 0, 0], [16, 15])


@pytest.mark.parametrize("since_midnight", [False, True], ids=["ERA5", "ERA5-Land"])
def test_hourly_accumulations_belong_to_the_hour_before(tmp_path, since_midnight):
    hours = pd.date_range("2000-01-01 01:00", "2000-03-01 00:00", freq="h")
    amounts = np.random.default_rng(0).exponential(1e-4, len(hours))
    stored = amounts.reshape(-1, 24).cumsum(axis=1).ravel() if since_midnight else amounts
    field = read_field([grid_file(tmp_path / "a.nc", stored[:, None, None], name="tp", units="m", time=hours)], PR)
    np.testing.assert_allclose(field[:, 0, 0], [24e3 * amounts[:744].mean(), 24e3 * amounts[744:].mean()])


def test_daily_era5_metres_are_ambiguous(tmp_path):
    path = grid_file(tmp_path / "a.nc", 1e-4, name="tp", units="m", time=pd.date_range("2000-01-01", periods=31))
    with pytest.raises(InputError, match="m/hour"):
        read_field([path], PR)
    np.testing.assert_allclose(read_field([path], Request("pr", units="m/hour")), 2.4)


@pytest.mark.parametrize("cuts", [[45], list(range(1, 91))], ids=["two files", "a file a day"])
def test_a_month_split_between_daily_files_is_whole(tmp_path, cuts):
    days = pd.date_range("2000-01-01", "2000-03-31")
    paths = [
        grid_file(tmp_path / f"{n}.nc", part.day.values[:, None, None], units="mm", time=part)
        for n, part in enumerate(map(days.take, np.split(np.arange(91), cuts)))
    ]
    np.testing.assert_allclose(read_field(paths, PR)[:, 0, 0], [16, 15, 16], rtol=1e-5)


def test_the_end_of_february_is_no_gap(tmp_path):
    days = pd.date_range("2001-02-01", "2001-03-31")
    parts = [days[:27], days[27:29], days[29:]]  # the second holds 28 February and 1 March
    paths = [grid_file(tmp_path / f"{n}.nc", 2, units="mm", time=part) for n, part in enumerate(parts)]
    np.testing.assert_allclose(read_field(paths, PR)[:, 0, 0], [2, 2], rtol=1e-6)


def test_the_same_days_in_two_calendars_overlap(tmp_path):
    paths = []
    for value, calendar in enumerate(["standard", "noleap"], start=1):
        days = xr.date_range("2001-01-01", periods=31, calendar=calendar, use_cftime=True)
        paths.append(grid_file(tmp_path / f"{calendar}.nc", value, time=days))
    with pytest.raises(InputError, match="disagree on pr in 2001-01"):
        read_field(paths, PR)


def test_overlapping_files_must_agree(tmp_path):
    first, same, other = (grid_file(tmp_path / f"{name}.nc", value) for name, value in (("a", 1), ("b", 1), ("c", 2)))
    assert len(read_field([first, same], PR)) == 12
    with pytest.raises(InputError, match=r"a\.nc and .*c\.nc disagree on pr in 2000-01"):
        read_field([first, other], PR)


def test_a_packed_copy_agrees_with_its_original(tmp_path):
    values = np.random.default_rng(0).gamma(4, 1, (12, 2, 3))
    plain = grid_file(tmp_path / "plain.nc", values)
    packing = {"dtype": "int16", "scale_factor": 200 / 65534, "add_offset": 100, "_FillValue": -32768}
    xr.load_dataset(plain).to_netcdf(tmp_path / "packed.nc", encoding={"pr": packing})
    np.testing.assert_array_equal(read_field([plain, str(tmp_path / "packed.nc")], PR), values)


def test_one_file_of_a_record_in_other_units_is_refused(tmp_path):
    paths = [
        grid_file(tmp_path / f"{year}.nc", 3e-3 if year == 2001 else 3, time=cf_months("noleap", start=f"{year}-01-01"))
        for year in range(2000, 2004)
    ]
    with pytest.raises(InputError, match=r"2001\.nc: its pr is 0\.001 times"):
        read_field(paths, PR)


def test_an_archive_is_read_in_memory_and_within_a_limit(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "download.nc", "w") as archive:
        archive.write(grid_file(tmp_path / "a.nc", 2), "../escaped.nc")
    np.testing.assert_allclose(read_field([str(tmp_path / "download.nc")], PR), 2)
    assert not (tmp_path.parent / "escaped.nc").exists()
    monkeypatch.setattr(files, "LARGEST_EXPANSION", 100)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_field([str(tmp_path / "download.nc")], PR)


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_64BIT"])
def test_a_file_cut_short_is_refused(tmp_path, kind):
    path = tmp_path / "a.nc"
    xr.load_dataset(grid_file(path, 2, lat=range(20), lon=range(20))).to_netcdf(path, format=kind)
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(InputError, match="download it again"):
        read_field([str(path)], PR)


def test_a_huge_field_is_refused_before_it_is_read(tmp_path):
    import dask.array

    coords = {"time": cf_months("noleap", 1200), "lat": np.linspace(-80, 80, 2000), "lon": np.linspace(0, 350, 2000)}
    values = dask.array.empty((1200, 2000, 2000), chunks=-1)
    xr.Dataset({"pr": (tuple(coords), values, {"units": "mm/day"})}, coords).to_zarr(
        tmp_path / "a.zarr",
        compute=False,
        zarr_format=2,
        encoding={"pr": {"chunks": (1, 2000, 2000)}},
        safe_chunks=False,
    )
    with pytest.raises(InputError, match="smaller `region:`"):
        read_field([str(tmp_path / "a.zarr")], PR)


def test_grib_accumulations_keep_their_month(tmp_path):
    eccodes = pytest.importorskip("eccodes")
    with (tmp_path / "a.grib").open("wb") as file:
        for month, metres in ((1, 0.002), (2, 0.003)):
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib1")
            # ERA5's monthly means of forecasts start at 18:00 on the last day of the month before.
            start = pd.Timestamp(2000, month, 1) - pd.Timedelta("6h")
            for key, value in {
                "shortName": "tp",
                "dataDate": int(f"{start:%Y%m%d}"),
                "dataTime": 1800,
                "stepRange": "12",
            }.items():
                eccodes.codes_set(message, key, value)
            eccodes.codes_set_values(message, np.full(eccodes.codes_get_size(message, "values"), metres))
            eccodes.codes_write(message, file)
    field = read_field([str(tmp_path / "a.grib")], PR)
    np.testing.assert_array_equal(field["time"], YEAR[:2])
    np.testing.assert_allclose(field.mean(["lat", "lon"]), [2, 3], rtol=1e-4)


def test_dew_point():
    assert dew_point(np.array(0.005), np.array(60000)) == pytest.approx(269.89, abs=0.005)


def scores_of(paths):
    grid = CoarseGrid(Extent(lat=(40, 48), lon=(-6, 6)), 4)
    field = coarsen(read_field(paths, Request("pr", box=grid.whole_cells)), grid, "xarray-regrid", quantity="pr")
    encoder = Encoder.fit(
        Predictor(variable="pr", eofs=3), field, grid.area, Warp(1 / 3, 0.01), reference=(2000, 2004), change="gcm"
    )
    return encoder.of_reanalysis(field)


@given(
    order=st.permutations(["time", "lat", "lon"]),
    flip=st.booleans(),
    from_zero=st.booleans(),
    calendar=st.sampled_from(["standard", "noleap", "360_day", "julian"]),
    units=st.sampled_from([("kg m-2 s-1", 1 / 86400), ("m/day", 1e-3), ("mm/hour", 1 / 24), ("mm", None)]),
    cuts=st.lists(st.integers(1, 59), max_size=3, unique=True),
    zarr=st.booleans(),
)
def test_any_spelling_of_a_field_gives_the_same_features(
    tmp_path_factory, order, flip, from_zero, calendar, units, cuts, zarr
):
    folder, lat, lon = tmp_path_factory.mktemp("spelling"), np.arange(36, 54, 2.0), np.arange(-12, 14, 2.0)
    values = np.random.default_rng(0).gamma(4, 0.6, (60, len(lat), len(lon)))
    clean = grid_file(folder / "clean.nc", values, time=cf_months("standard", 60), lat=lat, lon=lon)
    time = cf_months(calendar, 60)
    stored = values * (units[1] or time.days_in_month[:, None, None])
    dataset = xr.Dataset(
        {"pr": (("time", "lat", "lon"), stored, {"units": units[0]})},
        {"time": time, "lat": lat, "lon": lon % 360 if from_zero else lon},
    )
    dataset = dataset.sortby("lon").sortby("lat", ascending=not flip).transpose(*order)
    paths = []
    for rows in np.split(np.arange(60), sorted(cuts))[::-1]:
        paths.append(str(folder / f"{rows[0]}.{'zarr' if zarr else 'nc'}"))
        part = dataset.isel(time=rows)
        part.to_zarr(paths[-1], zarr_format=2) if zarr else part.to_netcdf(paths[-1])
    np.testing.assert_allclose(scores_of(paths), scores_of([clean]), atol=1e-8)


def test_era5s_metres_under_another_name_are_refused(tmp_path):
    path = grid_file(tmp_path / "renamed.nc", 0.002, units="m")
    with pytest.raises(InputError, match="metres per day, as in ERA5, or per month"):
        read_field([path], Request("pr"))
    np.testing.assert_allclose(read_field([path], Request("pr", units="m/day")), 2)
