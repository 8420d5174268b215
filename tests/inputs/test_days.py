"""Days and temperatures, from grids, station NetCDF and tables."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from downscaler import InputError, job
from downscaler.inputs import periods
from downscaler.inputs.daily import NotDailyError, read_days
from downscaler.inputs.gridded.fields import AbsentError
from downscaler.inputs.target import read_record
from tests.helpers import grid_file

ANY = job.Source()
DAYS = pd.date_range("2000-01-01", "2000-02-29")
HOURS = pd.date_range("2000-01-01", "2000-02-29 23:00", freq="h")
RAIN = np.random.default_rng(0).gamma(0.5, 5, (60, 3)).round(1)


def days(paths, variable="pr", source=ANY):
    return read_days(list(map(str, paths)), source, None, None, variable)


def months(paths, variable="pr", source=ANY):
    return read_record(list(map(str, paths)), source, None, None, variable)


@pytest.mark.parametrize(("calendar", "february"), [("standard", 29), ("noleap", 28), ("360_day", 30)])
def test_every_day_of_a_month_is_a_row(tmp_path, calendar, february):
    time = xr.date_range("2000-02-03", periods=5, calendar=calendar, use_cftime=True)
    path = grid_file(tmp_path / "a.nc", np.arange(5)[:, None, None] / 86400, units="kg m-2 s-1", time=time)
    record = days([path])
    assert record.months.tolist() == [12 * 2000 + 1] * february
    np.testing.assert_allclose(record.values[:, 0], [np.nan] * 2 + [0, 1, 2, 3, 4] + [np.nan] * (february - 7))


@pytest.mark.parametrize("cuts", [[], [100, 700]])
def test_hours_give_the_days_mean_and_extremes(tmp_path, cuts):
    hours = pd.Series(np.random.default_rng(0).normal(280, 4, len(HOURS)), HOURS)
    parts = [hours.iloc[rows] for rows in np.split(np.arange(len(hours)), cuts)]
    paths = [
        grid_file(tmp_path / f"{number}.nc", part.to_numpy()[:, None, None], name="t2m", units="K", time=part.index)
        for number, part in enumerate(parts)
    ]
    for variable, statistic in (("tas", "mean"), ("tasmax", "max"), ("tasmin", "min")):
        expected = hours.resample("D").agg(statistic)
        np.testing.assert_allclose(days(paths, variable).values[:, 0], expected, rtol=1e-6)
        np.testing.assert_allclose(months(paths, variable).values[:, 0], expected.resample("MS").mean(), rtol=1e-6)


def test_what_is_absent_or_monthly_says_so(tmp_path):
    monthly = grid_file(tmp_path / "a.nc", 2)
    daily = grid_file(tmp_path / "b.nc", 280, name="tas", units="K", time=DAYS)
    with pytest.raises(NotDailyError):
        days([monthly, daily])
    with pytest.raises(AbsentError, match="found no tasmax"):
        days([monthly, daily], "tasmax")


def test_too_many_days_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(periods, "MOST_VALUES", 100)
    with pytest.raises(InputError, match="60 days of 6 cells"):
        days([grid_file(tmp_path / "a.nc", 2, time=DAYS)])


@pytest.mark.parametrize(("units", "kelvins"), [("degC", 9), ("K", 9), ("degF", 5)])
def test_a_range_has_no_offset(tmp_path, units, kelvins):
    path = grid_file(tmp_path / "a.nc", 9, name="tasrange", units=units)
    np.testing.assert_allclose(months([path], "tasrange").values, kelvins)


def station_layouts():
    places = {
        "lat": ("station", [35.0, 34.0, np.nan], {"units": "degrees_north"}),
        "lon": ("station", [75.0, 76.0, np.nan], {"units": "degrees_east"}),
        "alt": ("station", [100.0, 200.0, 300.0], {"standard_name": "surface_altitude"}),
        "code": ("station", np.array([b"A", b"B", b"C"]), {"cf_role": "timeseries_id"}),
    }
    mm, each = {"units": "mm"}, np.tile(DAYS, (3, 1))
    ragged = {"pr": ("obs", RAIN.T.ravel(), mm), "time": ("obs", each.ravel())}
    layouts = {
        "orthogonal": {"pr": (("station", "time"), RAIN.T, mm), "time": DAYS},
        "incomplete": {"pr": (("station", "obs"), RAIN.T, mm), "time": (("station", "obs"), each)},
        "contiguous": ragged | {"size": ("station", [60] * 3, {"sample_dimension": "obs"})},
        "indexed": ragged | {"owner": ("obs", np.repeat([0, 1, 2], 60), {"instance_dimension": "station"})},
    }
    return {name: xr.Dataset(own | places, attrs={"featureType": "timeSeries"}) for name, own in layouts.items()}


@pytest.mark.parametrize("layout", [*station_layouts(), "a file each"])
def test_station_netcdf(tmp_path, layout):
    whole = station_layouts().get(layout)
    files = [whole] if whole else [station_layouts()["orthogonal"].isel(station=site) for site in range(3)]
    for number, dataset in enumerate(files):
        dataset.to_netcdf(tmp_path / f"{number}.nc")
    record = days(tmp_path.iterdir())
    assert (record.sites.names, record.sites.elevation.tolist()) == (("A", "B"), [100, 200])
    np.testing.assert_allclose(record.values, RAIN[:, :2], rtol=1e-6)
    np.testing.assert_allclose(months(tmp_path.iterdir()).values[0], RAIN[:31, :2].mean(axis=0))


def test_a_table_with_a_column_for_each_variable(tmp_path):
    table = pd.DataFrame({"precip(mm/day)": RAIN[:, 0], "temp(C)": RAIN[:, 1] - 9}, DAYS.rename("date"))
    table.to_csv(tmp_path / "a.csv")
    (tmp_path / "s.csv").write_text("station,lat,lon\nA,35,75\n")
    source, paths = job.Source(stations=str(tmp_path / "s.csv")), [tmp_path / "a.csv"]
    np.testing.assert_allclose(days(paths, "pr", source).values, RAIN[:, :1], rtol=1e-6)
    np.testing.assert_allclose(days(paths, "tas", source).values[:, 0], RAIN[:, 1] + 264.15, rtol=1e-6)
    with pytest.raises(AbsentError):
        days(paths, "tasmin", source)


def test_a_column_for_each_gauge_is_known_by_its_file(tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in ("gauges", "tmax_2000", "temp_min")]
    for path, values, units in zip(paths, RAIN.T, ("mm", "degC", "degC"), strict=True):
        pd.DataFrame({f"A ({units})": values}, DAYS.rename("date")).to_csv(path)
    (tmp_path / "s.csv").write_text("station,lat,lon\nA,35,75\n")
    source = job.Source(stations=str(tmp_path / "s.csv"))
    for variable, expected in (("pr", RAIN[:, 0]), ("tasmax", RAIN[:, 1] + 273.15), ("tasmin", RAIN[:, 2] + 273.15)):
        np.testing.assert_allclose(days(paths, variable, source).values[:, 0], expected, rtol=1e-6)
    with pytest.raises(AbsentError):
        days(paths, "tas", source)


@pytest.mark.parametrize(("file", "gauges"), [("trentino/daily_stations.nc", 59), ("pakistan/daily_screened.nc", 30)])
def test_real_stations(shared, file, gauges):
    path = shared / "data/daily" / file
    for variable, offset in (("pr", 0), ("tasmax", 273.15)):
        record = days([path], variable)
        expected = xr.load_dataset(path)[variable].sel(station=list(record.sites.names))
        kept = np.isfinite(record.values)
        np.testing.assert_allclose(record.values[kept], expected.values[kept] + offset, rtol=1e-6)
        lost = sum(n for gauge in record.summary.gauges.values() for n in gauge.missing.values())
        assert kept.sum() + lost == expected.count()
        assert variable == "tasmax" or lost == 0  # the wettest days and the driest years are rain
    assert len(months([path]).sites) == gauges
