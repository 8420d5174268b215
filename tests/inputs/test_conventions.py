"""What a file's times, axes and units mean. Each form gives the true values, or a refusal that shows the key."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pyproj import CRS, Transformer

from downscaler import InputError, job
from downscaler.core.calendars import months_of
from downscaler.inputs.daily import read_days
from downscaler.inputs.files import expand
from downscaler.inputs.gridded.fields import read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.target import read_record
from tests.helpers import grid_file

PR = Request("pr")
FIRSTS = pd.date_range("2000-01-01", periods=24, freq="MS")
MONTHS = months_of((2000, 2001))
HOURS = pd.date_range("2000-01-01 01:00", "2000-03-01 00:00", freq="h")  # each closes its hour
AMOUNTS = np.random.default_rng(0).gamma(0.1, 1, len(HOURS))  # mm
RUNNING = pd.Series(AMOUNTS.reshape(-1, 24).cumsum(axis=1).ravel(), HOURS)
DAILY = AMOUNTS.reshape(-1, 24).sum(axis=1)


def series_file(path, series, **options):
    return grid_file(path, series.to_numpy()[:, None, None], time=series.index, **options)


def edited(path, change):
    change(xr.load_dataset(path, decode_times=False)).to_netcdf(path)
    return [path]


def months(paths, **source):
    return read_record(paths, job.Source(**source), None, None)


def table(folder, frame, units="mm"):
    frame.rename_axis("date").to_csv(folder / "g.csv")
    (folder / "s.csv").write_text("station,lat,lon\nA,35,75\n" + "B,36,75\n" * ("B" in frame))
    return [str(folder / "g.csv")], job.Source(stations=str(folder / "s.csv"), units=units)


dipped = RUNNING.copy()
dipped.iloc[30] = max(dipped.iloc[29] - 0.02, 0)
RUNNING_FORMS = {
    "an hour absent": (RUNNING.drop(HOURS[216]) / 1000, "m", {}),
    "a dip": (dipped / 1000, "m", {}),
    "six-hourly": (RUNNING[5::6] / 1000, "m", {}),
    "in mm": (RUNNING, "mm", {}),
    "with units set": (RUNNING / 1000, "m", {"units": "m/hour"}),
    "at midnight only": (RUNNING[23::24] / 1000, "m", {"totals": "since-midnight"}),
}


@pytest.mark.parametrize("form", RUNNING_FORMS)
def test_running_totals(tmp_path, form):
    series, units, source = RUNNING_FORMS[form]
    by_month = series.groupby(series.index.month)  # so the hour that closes a month is in the next one's file
    paths = [series_file(tmp_path / f"{month}.nc", part, name="tp", units=units) for month, part in by_month]
    np.testing.assert_allclose(read_days(paths, job.Source(**source), None, None).values[:, 0], DAILY, rtol=1e-5)
    np.testing.assert_allclose(months(paths, **source).values[:, 0], [DAILY[:31].mean(), DAILY[31:].mean()])


@pytest.mark.parametrize("name", ["tp", "A"])
def test_running_totals_in_a_table(tmp_path, name):
    record = read_days(*table(tmp_path, RUNNING.to_frame(name)), None, None)
    np.testing.assert_allclose(record.values[:, 0], DAILY, rtol=1e-5)
    assert "running totals" in record.summary.convention


@pytest.mark.parametrize("series", [RUNNING, pd.Series(AMOUNTS, HOURS)], ids=["ERA5-Land", "ERA5"])
def test_a_file_for_each_hour(tmp_path, series):
    paths = [series_file(tmp_path / f"{n}.nc", series[n : n + 1] / 1000, name="tp", units="m") for n in range(120)]
    np.testing.assert_allclose(read_days(paths, job.Source(), None, None).values[:5, 0], DAILY[:5], rtol=1e-5)


def test_what_may_be_running_totals_is_refused(tmp_path):
    sampled = pd.Series(AMOUNTS, HOURS)[5::6]
    for series, units, message in (
        (RUNNING[23::24] / 1000, "m", "totals: since-midnight"),
        (sampled, "mm", "mm/hour"),
        (RUNNING[2::6], "mm", "lack the end of each day"),
        (pd.Series(AMOUNTS.cumsum(), HOURS), "mm", "never fall"),
    ):
        with pytest.raises(InputError, match=message):
            months([series_file(tmp_path / "a.nc", series, name="tp", units=units)])
    summed = series_file(tmp_path / "a.nc", pd.Series(AMOUNTS.reshape(-1, 6).sum(axis=1), sampled.index), name="tp")
    np.testing.assert_allclose(months([summed], units="mm", totals="per-step").values[0], DAILY[:31].mean())


def test_era5_and_era5_land_in_one_record_are_refused(tmp_path):
    parts = RUNNING[:744], pd.Series(AMOUNTS, HOURS)[744:]
    paths = [series_file(tmp_path / f"{n}.nc", part / 1000, name="tp", units="m") for n, part in enumerate(parts)]
    with pytest.raises(InputError, match=r"0\.nc.*holds running totals, and the record's other files do not"):
        read_field(paths, PR)


def with_attrs(**attrs):
    return lambda dataset: dataset.assign({name: array.assign_attrs(attrs) for name, array in dataset.items()})


def test_monthly_sums_are_believed(tmp_path):
    path = grid_file(tmp_path / "a.nc", 0.062, name="tp", units="m")
    with pytest.raises(InputError, match="m/month"):
        read_field([path], PR)
    np.testing.assert_allclose(read_field(edited(path, with_attrs(cell_methods="time: sum")), PR)[0], 2)


@pytest.mark.parametrize(
    ("time", "name", "units", "attrs", "message"),
    [
        (FIRSTS + pd.Timedelta("12h"), "tp", "m", {}, "one hour of the day"),
        (FIRSTS, "tp", "m", {"GRIB_stepType": "avgas"}, "one hour of the day"),
        (FIRSTS + pd.Timedelta("14D"), "tp", "m", {}, "m/hour"),
        (FIRSTS.union(FIRSTS + pd.Timedelta("1h")), "tp", "m", {}, "by hour of day"),
        (FIRSTS, "rr", "mm", {"cell_methods": "area: time: mean"}, "mm/day` or `units: mm/month"),
    ],
)
def test_months_that_may_be_per_hour_or_per_day_are_refused(tmp_path, time, name, units, attrs, message):
    path = grid_file(tmp_path / "a.nc", 0.002 / 24, name=name, units=units, time=time)
    with pytest.raises(InputError, match=message):
        read_field(edited(path, with_attrs(**attrs)), PR)


@pytest.mark.parametrize("offset", [0, 2, 4], ids=["first day", "middle", "last day"])
def test_73_pentads(tmp_path, offset):
    days = pd.date_range("2001", "2003-12-31")
    rate = pd.Series(np.random.default_rng(0).gamma(2, 1, 219).repeat(5), days)
    path = grid_file(tmp_path / "a.nc", 5 * rate.to_numpy()[::5, None, None], units="mm", time=days[offset::5])
    np.testing.assert_allclose(read_field([path], PR)[:, 0, 0], rate.resample("MS").mean())


@pytest.mark.parametrize("length", [5, 10])
def test_parts_of_months_have_their_own_lengths(tmp_path, length):
    days = pd.date_range("2000", "2000-12-31")
    rain = pd.Series(np.random.default_rng(0).gamma(2, 1, len(days)), days)
    parts = rain.groupby(
        days - pd.to_timedelta(days.day - 1 - np.minimum((days.day - 1) // length * length, 30 - length), "D")
    )
    for values, units in ((parts.sum(), "mm"), (parts.mean(), "mm/day")):
        field = read_field([series_file(tmp_path / "a.nc", values, units=units)], PR)
        np.testing.assert_allclose(field[:, 0, 0], rain.resample("MS").mean())


@pytest.mark.parametrize("stamp", ["MS", "ME"])
@pytest.mark.parametrize("wide", [False, True])
def test_a_gauge_that_is_monthly_and_then_daily(tmp_path, stamp, wide):
    days = pd.date_range("2000", "2001-12-31")
    rain = pd.DataFrame(np.random.default_rng(0).gamma(2, 1, (len(days), 2)), days, ["A", "B"])
    frame = pd.concat([rain.loc["2000", ["A"]].resample(stamp).sum(), rain.loc["2001", ["A"]]])
    frame = frame.reindex(days).assign(B=rain["B"]) if wide else frame
    record = read_record(*table(tmp_path, frame), None, None)
    np.testing.assert_allclose(record.values, rain[frame.columns].resample("MS").mean())
    assert np.isfinite(read_days(*table(tmp_path, frame), None, None).values[:, 0]).sum() == 365


def test_stamps_that_close_their_months_with_the_bounds_lost(tmp_path):
    def read(time, **source):
        path = grid_file(tmp_path / "a.nc", 2, time=time)
        return months(edited(path, lambda d: d.assign(time=d["time"].assign_attrs(bounds="gone"))), **source).months

    closing = FIRSTS.shift(1)
    np.testing.assert_array_equal(read(closing), MONTHS)
    np.testing.assert_array_equal(read(FIRSTS), MONTHS)
    with pytest.raises(InputError, match="`stamps: start` or `stamps: end`"):
        read(closing[3:])
    np.testing.assert_array_equal(read(closing[3:], stamps="end"), MONTHS[3:])


@pytest.mark.parametrize(
    ("numbers", "units"),
    [
        ((FIRSTS - FIRSTS[0]).days, "days since 2000-01-01 00:00:00+05:00"),
        ((FIRSTS - FIRSTS[0]).days, "days since 1999-12-31T19:00:00-05:00"),
        ((FIRSTS - FIRSTS[0]).days, "days since 1999-12-31 19:00:00"),
        (FIRSTS.strftime("%Y%m%d").astype(float) + 0.5, "day as %Y%m%d.%f"),
        (FIRSTS.strftime("%Y%m").astype(float), "month as %Y%m.%f"),
    ],
)
def test_time_axes(tmp_path, numbers, units):
    path = grid_file(tmp_path / "a.nc", 2, time=FIRSTS)
    edited(path, lambda dataset: dataset.assign_coords(time=("time", np.array(numbers), {"units": units})))
    np.testing.assert_array_equal(read_field([path], PR)["time"], MONTHS)


@pytest.mark.parametrize("attrs", [{"standard_name": "grid_{}"}, {"units": "degrees"}])
def test_rotated_axes_called_lat_and_lon(tmp_path, attrs):
    pole = {"grid_north_pole_latitude": 79.95, "grid_north_pole_longitude": 236.66}
    pole["grid_mapping_name"] = "rotated_latitude_longitude"
    dataset = xr.load_dataset(grid_file(tmp_path / "a.nc", 2, lat=(24, 25), lon=(16, 17, 18))).assign(
        pole=((), 0, pole)
    )
    dataset["pr"].attrs["grid_mapping"] = "pole"
    for axis, name in (("lat", "latitude"), ("lon", "longitude")):
        dataset[axis].attrs = {key: value.format(name) for key, value in attrs.items()}
    dataset.to_netcdf(tmp_path / "a.nc")
    field = read_field([str(tmp_path / "a.nc")], PR)
    lon, lat = Transformer.from_crs(CRS.from_cf(pole), 4326, always_xy=True).transform(17, 25)
    assert (field["lat"][1, 1], field["lon"][1, 1]) == pytest.approx((lat, lon), abs=1e-4)
    assert 34 < lat < 36


@pytest.mark.parametrize(("name", "units", "scale"), [("air_pressure", "hPa", 1), ("p", "Pascals", 100)])
def test_a_level_is_found_by_its_attributes(tmp_path, name, units, scale):
    path = grid_file(tmp_path / "a.nc", 0, name="t", units="K")
    levels = xr.DataArray([260.0, 270.0], {name: (name, scale * np.array([500, 700]), {"units": units})})
    edited(path, lambda dataset: dataset.assign(t=(dataset["t"] + levels).assign_attrs(units="K")))
    np.testing.assert_allclose(read_field([path], Request("ta", 700)), 270)
    edited(path, lambda dataset: dataset.isel({name: [1]}))
    with pytest.raises(InputError, match=r"found no ta at 850 hPa, only .*t at 700 hPa"):
        read_field([path], Request("ta", 850))


@pytest.mark.parametrize(
    ("variable", "units", "value", "expected"),
    [("psl", "Pascals", 1e5, 1e5), ("huss", "kg.kg-1", 0.01, 0.01), ("pr", "mm.month-1", 62, 2),
     ("pr", "kg.m-2.s-1", 2 / 86400, 2), ("pr", "mm/day", -0.04, 0), ("tas", "Celsius", 10, 283.15)],
)  # fmt: skip
def test_ordinary_units_and_values(tmp_path, variable, units, value, expected):
    path = grid_file(tmp_path / "a.nc", value, name=variable, units=units)
    np.testing.assert_allclose(read_field([path], Request(variable))[0], expected)


def test_a_variable_in_a_group(tmp_path):
    dataset = xr.load_dataset(grid_file(tmp_path / "a.nc", 0.5, name="precipitation", units="mm/hr"))
    dataset.transpose("time", "lon", "lat").to_netcdf(tmp_path / "imerg.HDF5", group="Grid")
    np.testing.assert_allclose(read_field([str(tmp_path / "imerg.HDF5")], PR), 12)


def test_brackets_in_a_folder(tmp_path):
    (folder := tmp_path / "Indus [2024]").mkdir()
    paths = [grid_file(folder / f"tp_{number}.nc", 1) for number in (1, 2)]
    assert expand([f"{folder}/tp_*.nc"]) == paths
    assert expand([f"{folder}/tp_[2-3].nc"]) == paths[1:]


def test_a_grid_outside_the_years_is_empty(tmp_path):
    assert len(read_field([grid_file(tmp_path / "a.nc", 2)], Request("pr", years=(1980, 1990)))) == 0
