"""Faulty values are set to missing, refused or named, and real extremes pass."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from downscaler import InputError, job
from downscaler.inputs.daily import read_days
from downscaler.inputs.gridded.fields import read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.target import read_record
from tests.helpers import grid_file

FIRSTS = pd.date_range("2015", "2074-12", freq="MS")
DAYS = pd.date_range("1981", "2000-12-31")
NAMES = list("ABCDE")
UNITS = {"pr": "mm/day", "tas": "K", "prw": "kg m-2", "ua": "m/s", "psl": "Pa"}


def field_of(variable, time=FIRSTS, shape=(2, 3)):
    rng, season = np.random.default_rng(0), -np.cos(2 * np.pi * time.dayofyear.to_numpy() / 365)[:, None, None]
    noise = rng.standard_normal((len(time), 1, 1)) + 0.3 * rng.standard_normal((len(time), *shape))
    return {
        "pr": 2 * np.exp(0.5 * season + 0.5 * noise),
        "tas": 285 + 10 * season + noise,
        "prw": 14 * np.exp(0.4 * season + 0.1 * noise),
        "ua": 5 + 2 * noise,
        "psl": 1e5 + 200 * noise,
    }[variable]


def during(time, first, last):
    return pd.Series(np.arange(len(time)), time)[first:last].to_numpy()


@pytest.mark.parametrize(
    ("variable", "first", "last", "fault", "message"),
    [
        ("pr", "2045", "2074", lambda x: x / 1000, r"2045-01 to 2074-12|2015-01 to 2044-12"),
        ("pr", "2030", "2039", lambda x: x / 10, r"0\.\d+ times as much in 2030-\d\d to 2039"),
        ("pr", "2030", "2039", lambda x: x * 24, r"2\d\.?\d* times as much in 2030-01 to 2039-12"),
        ("pr", "2050", "2054", lambda x: x * 0, "is 0 in 2050-01 to 2054-12 in 6 cells"),
        ("pr", "2040-04", "2040-04", lambda x: x * 0, "0 times as much in 2040-04 as"),
        ("pr", "2040-04", "2040-04", lambda x: x * 1000, "2040-04"),
        ("tas", "2040-04", "2040-04", lambda x: x * 0, "in 2040-04 is 0 K"),
        ("tas", "2040-04", "2040-04", lambda x: x * 0 + 273.15, "in every cell in 2040-04"),
        ("tas", "2030", "2039", lambda x: x - 273.15, "2030-01 to 2039-12"),
        ("tas", "2050", "2074", lambda x: x + 10, r"jumps by \+\d.* in 2050-01"),
        ("prw", "2050", "2074", lambda x: x / 10, "jumps by a factor of 0.* in 2050-01"),
        ("ua", "2040", "2040", lambda x: x * 0, "0 in every cell in 2040-01 to 2040-12"),
        ("psl", "2040-04", "2040-04", lambda x: x / 100, "2040-04"),
    ],
)
def test_a_fault_in_part_of_a_run_is_refused_with_its_dates(tmp_path, variable, first, last, fault, message):
    values, rows = field_of(variable), during(FIRSTS, first, last)
    values[rows] = fault(values[rows])
    path = grid_file(tmp_path / "run.nc", values, name=variable, units=UNITS[variable], time=FIRSTS)
    with pytest.raises(InputError, match=rf"run\.nc.*({message})"):
        read_field([path], Request(variable))


def test_a_fault_in_part_of_daily_values_is_refused(tmp_path):
    values = field_of("pr", DAYS)
    values[during(DAYS, "1990", "1992")] /= 1000
    with pytest.raises(InputError, match="times as much in 1990-01 to 1992-12"):
        read_days([grid_file(tmp_path / "a.nc", values, time=DAYS)], job.Source(), None, None)


@pytest.mark.parametrize(("variable", "change"), [("pr", lambda x, t: x * 8**t), ("tas", lambda x, t: x + 15 * t)])
def test_a_strong_change_of_climate_passes_even_between_time_slices(tmp_path, variable, change):
    values = change(field_of(variable), np.linspace(0, 1, len(FIRSTS))[:, None, None])
    for rows in (np.s_[:], np.r_[:240, 480:720]):
        path = grid_file(tmp_path / "a.nc", values[rows], name=variable, units=UNITS[variable], time=FIRSTS[rows])
        np.testing.assert_allclose(read_field([path], Request(variable)), values[rows])


def test_a_sea_of_zeros_is_left_out_and_a_desert_is_not(tmp_path):
    def read(rows_factor):
        values = field_of("pr", shape=(4, 3)) * np.array(rows_factor)[:, None]
        return read_record([grid_file(tmp_path / "a.nc", values, time=FIRSTS, lat=range(4))], job.Source(), None, None)

    sea, desert = read([0, 1, 1, 1]), read([0, 0.01, 0.2, 1])
    assert np.isnan(sea.values).any(axis=0).tolist() == [True] * 3 + [False] * 9
    assert sea.summary.whole.findings == ("3 cells with only zeros beside wet neighbours: left out",)
    assert np.isfinite(desert.values).all()
    assert desert.summary.whole.findings == ("3 cells with only zeros: kept",)


def test_part_of_a_models_grid_written_as_zeros_is_refused(tmp_path):
    values = field_of("pr")
    values[120:180, 0] = 0
    with pytest.raises(InputError, match="is 0 in 2025-01 to 2029-12 in 3 cells"):
        read_field([grid_file(tmp_path / "a.nc", values, time=FIRSTS)], Request("pr"))


def test_a_sea_of_zero_degrees_is_left_out(tmp_path):
    values = field_of("tas") - 273.15
    values[:, 0] = 0
    path = grid_file(tmp_path / "a.nc", values, name="tas", units="degC", time=FIRSTS)
    record = read_record([path], job.Source(), None, None, "tas")
    assert np.isnan(record.values).all(axis=0).tolist() == [True] * 3 + [False] * 3


def rain():
    rng = np.random.default_rng(1)
    wetness = rng.standard_normal((len(DAYS), 1)) + 0.6 * rng.standard_normal((len(DAYS), 5))
    return pd.DataFrame((6 * wetness.clip(0) ** 1.5).round(1), DAYS, NAMES)


def warmth():
    rng, season = np.random.default_rng(1), -np.cos(2 * np.pi * DAYS.dayofyear.to_numpy() / 365)[:, None]
    noise = 2 * rng.standard_normal((len(DAYS), 1)) + rng.standard_normal((len(DAYS), 5))
    return pd.DataFrame((10 + 10 * season + noise).round(1), DAYS, NAMES)


def gauges(folder, frame, read=read_days, variable="pr", **source):
    frame.rename_axis("date").to_csv(folder / "g.csv")
    pd.DataFrame({"station": NAMES, "lat": 30 + np.arange(5), "lon": 70}).to_csv(folder / "s.csv", index=False)
    source = {"units": "mm" if variable == "pr" else "degC", "paths": [str(folder / "g.csv")]} | source
    return read(source["paths"], job.Source(stations=str(folder / "s.csv"), **source), None, None, variable)


def test_sound_gauges_have_nothing_to_remark(tmp_path):
    for frame, variable in ((rain(), "pr"), (warmth(), "tas")):
        summary = gauges(tmp_path, frame, variable=variable).summary
        assert summary.remarks() == []
        assert (summary.gauges["A"].years, summary.gauges["A"].share) == ((1981, 2000), 1)
        expected = frame["A"].resample("MS").mean().mean() + 273.15 * (variable == "tas")
        assert summary.gauges["A"].mean == pytest.approx(expected)


@pytest.mark.parametrize(
    ("code", "source"),
    [(99.99, {"units": "inch"}), (8888, {}), (999, {}), (-1, {}), (-100, {}), (77, {"missing": 77}),
     ("***", {"missing": ["***"]})],
)  # fmt: skip
@pytest.mark.parametrize("monthly", [False, True])
def test_codes_are_missing_and_counted(tmp_path, code, source, monthly):
    truth = (rain().resample("MS").sum() if monthly else rain()) / (25.4 if source.get("units") else 1) + 0.001
    frame = truth.astype(object)
    frame.iloc[5:200:13, 1] = code
    record = gauges(tmp_path, frame, read_record if monthly else read_days, **source)
    assert np.argwhere(np.isnan(record.values)).tolist() == [[row, 1] for row in range(5, 200, 13)]
    if code != "***":
        assert record.summary.gauges["B"].missing == {f"values with the code {code}": 15}


def test_a_record_day_and_a_lone_999_in_a_wet_month_are_rain(tmp_path):
    frame = rain()
    frame.iloc[100, 0], frame.iloc[200, 1] = 1825, 99.9
    np.testing.assert_allclose(gauges(tmp_path, frame).values, frame, rtol=1e-6)
    wet = 8 * rain().resample("MS").sum()
    wet.iloc[7, 0] = 999
    assert np.isfinite(gauges(tmp_path, wet, read_record).values).all()


def test_trace_codes_are_zero(tmp_path):
    frame = rain().astype(object)
    frame.iloc[:2, 0] = [-1, "tz"]
    assert gauges(tmp_path, frame, trace=[-1, "TZ"]).values[:2, 0].tolist() == [0, 0]


def test_a_short_month_is_counted(tmp_path):
    frame = rain()
    frame.loc["1990-03-01":"1990-03-05", "C"] = np.nan
    summary = gauges(tmp_path, frame, read_record).summary
    assert summary.gauges["C"].missing == {"months with values for under 90% of their time": 1}


@pytest.mark.parametrize(("first", "last"), [("1991", "1994"), ("1991-01", "1991-05")])
def test_zeros_beside_wet_neighbours_are_missing(tmp_path, first, last):
    frame = rain()
    frame.loc[first:last, "A"] = 0
    record = gauges(tmp_path, frame)
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(record.values).any(axis=1)), during(DAYS, first, last))
    assert "zeros that cannot be a drought, now missing, in 1991-01 to 199" in record.summary.gauges["A"].findings[0]


def test_one_dry_month_beside_wet_neighbours_is_named(tmp_path):
    frame = rain()
    frame.loc["1990-03", "A"] = 0
    assert gauges(tmp_path, frame).summary.gauges["A"].findings == (
        "has no rain, while its neighbours are wet, in 1990-03",
    )


def test_a_jump_at_all_thermometers_is_refused(tmp_path):
    frame = warmth()
    frame.loc["1991":] += 12
    with pytest.raises(InputError, match=r"its tas jumps by \+1\d.* in 1991-01"):
        gauges(tmp_path, frame, variable="tas")


def test_one_gauge_in_other_units_for_years_is_refused(tmp_path):
    frame = rain()
    frame.loc["1990":"1995", "D"] /= 25.4
    with pytest.raises(InputError, match=r"the pr of D is 0\.0\d+ times as much in 1990-01 to 1995-12"):
        gauges(tmp_path, frame)


def test_what_looks_wrong_at_rain_gauges(tmp_path):
    frame = rain()
    frame["A"] = frame["A"].shift(1)
    frame.loc["1994":, "B"] *= 2
    frame.loc["1985", "C"] = frame.loc["1985", "E"]
    frame.loc["1990-05", "D"] = 3.3
    record = gauges(tmp_path, frame)
    found = {name: " ".join(gauge.findings) for name, gauge in record.summary.gauges.items()}
    assert found["A"].startswith("dates its weather 1 day later")
    assert re.search(r"a step against its neighbours: 0\.(4[5-9]|5[0-5]?) times as much in 1981-1993", found["B"])
    assert found["C"].startswith("is a copy of E, or that of it, now missing, in 1985-01 to 1985-12")
    assert found["D"].startswith("has constant runs of 10 days or more, 31 in all, in 1990-05")
    assert np.isnan(record.values).sum(axis=0).tolist() == [1, 0, 365, 0, 365]


def test_faulty_temperatures_are_missing(tmp_path):
    frame = warmth()
    frame.loc["1990-01-10", ["A", "B"]] = [-99.9, 89.5]
    frame.loc["1991-01-10", "C"] = 31
    frame.loc["1992-06", "D"] = 19.45
    frame.loc["1993-01-10"] += 16  # a foehn at all of them
    record = gauges(tmp_path, frame, variable="tas")
    assert np.isnan(record.values).sum(axis=0).tolist() == [1, 1, 1, 30, 0]
    assert record.summary.gauges["B"].missing == {"impossible values, first 89.5 in 1990-01-10": 1}


def test_the_published_pakistani_tables(shared):
    folder = shared / "data/daily/pakistan"
    source = job.Source(stations=str(folder / "stations.csv"), units="mm")
    record = read_record([str(folder / "precip_as_published.csv")], source, None, (1980, 2016))
    screened = xr.load_dataset(folder / "daily_screened.nc")["pr"].sel(station=list(record.sites.names))
    expected = screened.resample(time="MS").mean(skipna=False).values
    whole = np.isfinite(expected)
    np.testing.assert_allclose(record.values[whole], expected[whole], rtol=1e-5)
    said = "\n".join(record.summary.remarks())
    for finding in (
        "Gupis has a step",
        "Astore is a copy of Badin, or that of it, now missing, in 2017",
        "Barkhan is a copy of Karachi, or that of it, now missing, in 2017",
        "Chilas dates its weather 1 day later",
        "with no position: Garhi Dupatta, Kotli",
    ):
        assert finding in said


def test_the_gauges_of_trentino_that_are_a_day_early(shared):
    summary = read_days([str(shared / "data/daily/trentino/daily_stations.nc")], job.Source(), None, None).summary
    early = {name for name, gauge in summary.gauges.items() if "dates its weather" in " ".join(gauge.findings)}
    assert early == {"VBARD", "VCAST", "VDOLC", "SMICH", "POLSA"}  # as the data's README has them
