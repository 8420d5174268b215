import calendar
import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from downscaler import InputError, job
from downscaler.core.calendars import days_in, months_of
from downscaler.inputs.indices import read_index
from downscaler.inputs.target import read_record

MONTHS = months_of((2000, 2001))
DATES = pd.date_range("2000-01-01", periods=24, freq="MS")
TOTALS = np.random.default_rng(0).gamma(3, 20, (24, 2)).round(1)
WIDE = pd.DataFrame({"date": DATES.strftime("%Y-%m-%d"), "007": TOTALS[:, 0], "B": TOTALS[:, 1]})
LONG = WIDE.melt("date", var_name="station", value_name="precip")
CLEAN = WIDE.to_csv(index=False)
STATIONS = "station,lat,lon\n007,35,75\nB,34.1,76.3\n"


def read(folder, text, stations=STATIONS, **options):
    (folder / "series.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    (folder / "stations.csv").write_text(stations or "")
    paths = [str(folder / "series.csv")]
    spec = {"units": "mm", "stations": stations and str(folder / "stations.csv")} | options
    return read_record(paths, job.Target(paths=paths, **spec), None, None)


def dated(dates):
    return WIDE.assign(date=dates).to_csv(index=False)


BY_YEAR = LONG.assign(year=LONG["date"].str[:4], month=np.tile(calendar.month_abbr[1:], 4))
SPELLINGS = {
    "clean": CLEAN,
    "long": LONG.to_csv(index=False),
    "remarks": WIDE.assign(Remarks="checked").to_csv(index=False),
    "row numbers": LONG.to_csv(),
    "shuffled": LONG.sample(frac=1, random_state=0).to_csv(index=False),
    "semicolons and decimal commas": WIDE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": WIDE.to_csv(index=False, decimal=","),
    "tabs": WIDE.to_csv(index=False, sep="\t"),
    "spaces": WIDE.to_string(index=False),
    "spaces after commas": CLEAN.replace(",", ", "),
    "capitals": LONG.rename(columns=str.upper).to_csv(index=False),
    "titles": "Precipitation by date and station\nExported, 2020\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2001-01", "\n\n,,\n2001-01") + "\n\n",
    "a closing note": CLEAN + "Source: the gauge office\n",
    "a row of dashes for units": CLEAN.replace("\n", "\n,-,-\n", 1),
    "a row of totals": CLEAN + "Total,{:.1f},{:.1f}\n".format(*TOTALS.sum(axis=0)),
    "yearly means, long": LONG[["station", "date", "precip"]]
    .to_csv(index=False)
    .replace("\nB,2000-01", "\nMean,,50\nB,2000-01"),
    "a comment with commas": CLEAN.replace("\n2001-01", "\n# moved, rebuilt, checked, signed\n2001-01"),
    "short rows": WIDE.assign(Remarks="").to_csv(index=False).replace(",\n", "\n"),
    "separators after the values only": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "quotes after spaces": WIDE.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "a remark on two lines": WIDE.assign(Remarks="wet,\nand windy").to_csv(index=False),
    "no last line end": CLEAN.rstrip(),
    "two files joined": CLEAN + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "zeros dropped from ids": CLEAN.replace("007", "7"),
    "day first": dated(DATES.strftime("%d/%m/%Y")),
    "month first": dated(DATES.strftime("%m/%d/%Y")),
    "ends of months": dated((DATES + pd.offsets.MonthEnd()).strftime("%d.%m.%Y")),
    "month names": dated(DATES.strftime("%b %Y")),
    "with a clock": dated(DATES.strftime("%Y-%m-%dT00:00:00+05:00")),
    "digits": dated(DATES.strftime("%Y%m")),
    "spreadsheet days": dated((DATES - pd.Timestamp("1899-12-30")).days),
    "decimal years, mid-month": dated((MONTHS + 0.5) / 12),
    "decimal years, rounded starts": dated((MONTHS / 12).round(3)),
    "year and month": WIDE.drop(columns="date").assign(Year=DATES.year, Month=DATES.month).to_csv(index=False),
    "a column per month": BY_YEAR.pivot(index=["station", "year"], columns="month", values="precip").to_csv(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_record(tmp_path, spelling):
    record = read(tmp_path, SPELLINGS[spelling])
    assert record.sites.names == ("007", "B")
    np.testing.assert_array_equal(record.months, MONTHS)
    np.testing.assert_allclose(record.values, TOTALS / days_in(MONTHS)[:, None])


@pytest.mark.parametrize("code", ["", "NA", "-999", "-99.9", "9999", "#N/A"])
def test_missing_values(tmp_path, code):
    values = read(tmp_path, CLEAN.replace(f"2000-03-01,{TOTALS[2, 0]}", f"2000-03-01,{code}")).values
    assert np.argwhere(np.isnan(values)).tolist() == [[2, 0]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {"units": None}, "gives no units.*units: mm/day"),
        (CLEAN.replace(f",{TOTALS[2, 0]},", ",12..5,"), {}, r"line 4, column '007': '12\.\.5' is not a number"),
        (CLEAN.replace("2000-03-01", "2000-13-01"), {}, "line 4.*no full date"),
        (dated(DATES.strftime("%b-%y")), {}, "no full date"),
        ("date,007\n01/02/2000,1\n02/01/2000,2\n", {}, "day or the month could come first"),
        ('date,007\n2000-01,"1,234"\n2000-02,12\n', {}, "decimals or thousands"),
        (CLEAN.replace(".", ","), {}, "more values than headings"),
        (CLEAN.replace("2000-03-01", "2000-02-01"), {}, "repeats itself in 2000-02"),
        (CLEAN.replace("B", "C"), {}, "no position for 1 gauge, such as 'C'"),
        (CLEAN.encode("utf-16"), {}, "CSV UTF-8"),
        ("date,007\n2000-01,\n", {}, "no whole month"),
        (WIDE.assign(note="").to_csv(index=False).replace(",\n2001", ',"dry\n2001', 1), {}, "line 13.*never closed"),
        ("date,007", {}, "no rows below the header"),
        (
            CLEAN.replace(f",{TOTALS[2, 1]}\n", ",90000\n"),
            {},
            "90000 at B in 2000-03 is 2903 mm/day, which is impossible",
        ),
        ("1,2\n3,4\n", {}, "no header row"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **options)


@pytest.mark.parametrize("row", [",cm,cm", "YYYY-MM-DD,(cm),(cm)", "UTC,[cm/month],[cm/month]"])
def test_units_in_a_row_of_their_own(tmp_path, row):
    record = read(tmp_path, CLEAN.replace("\n", f"\n{row}\n", 1), units=None)
    np.testing.assert_allclose(record.values, 10 * TOTALS / days_in(MONTHS)[:, None])


def test_metres_are_totals_unless_they_may_be_era5s_per_day(tmp_path):
    rates, small = TOTALS / days_in(MONTHS)[:, None], LONG.assign(precip=LONG["precip"] / 30_000)
    totals = LONG.assign(precip=LONG["precip"] / 1000).to_csv(index=False)
    np.testing.assert_allclose(read(tmp_path, totals, units="m").values, rates)
    era5 = small.rename(columns={"precip": "tp"}).to_csv(index=False)
    np.testing.assert_allclose(read(tmp_path, era5, units="m").values, TOTALS / 30)
    with pytest.raises(InputError, match="m/day` or `units: m/month"):
        read(tmp_path, small.to_csv(index=False), units="m")
    np.testing.assert_allclose(read(tmp_path, small.to_csv(index=False), units="m/month").values, rates / 30)


def read_all(folder, units=None, **tables):
    (folder / "stations.csv").write_text(STATIONS)
    paths = [str(folder / f"{name}.csv") for name in tables]
    for path, table in zip(paths, tables.values(), strict=True):
        table.to_csv(path, index=False)
    return read_record(paths, job.Target(paths=paths, units=units, stations=str(folder / "stations.csv")), None, None)


def test_tables_that_overlap_in_other_units_agree(tmp_path):
    early = LONG[LONG["date"] < "2001-06"].rename(columns={"precip": "precip (mm)"})
    late = LONG.assign(precip=LONG["precip"] / 10)[LONG["date"] > "2000-06"].rename(columns={"precip": "precip (cm)"})
    np.testing.assert_allclose(read_all(tmp_path, early=early, late=late).values, TOTALS / days_in(MONTHS)[:, None])


def test_a_tenth_of_a_millimetre_at_a_dry_gauge_is_a_disagreement(tmp_path):
    original = WIDE.assign(**{"007": 30 * WIDE["007"], "B": (WIDE["B"] / 10).round(1)})
    retyped, gap = original.copy(), original.copy()
    retyped.loc[2, "B"] += 0.1
    gap.loc[2, "B"] = np.nan
    with pytest.raises(InputError, match=r"original\.csv and .*retyped\.csv disagree on B in 2000-03"):
        read_all(tmp_path, "mm", gap=gap, original=original, retyped=retyped)


def test_a_gauge_may_be_called_max(tmp_path):
    text = LONG[["station", "date", "precip"]].to_csv(index=False)
    assert read(tmp_path, text.replace("B", "Max"), STATIONS.replace("B", "Max")).sites.names == ("007", "Max")


@given(st.lists(st.booleans(), min_size=48, max_size=48).filter(any), st.randoms(use_true_random=False))
def test_any_rows_in_any_order_are_those_that_pandas_pivots(tmp_path, kept, random):
    rows = LONG[kept].sample(frac=1, random_state=random.randrange(100))
    expected = rows.pivot(index="date", columns="station", values="precip")
    record = read(tmp_path, rows.to_csv(index=False))
    assert record.sites.names == tuple(expected)
    np.testing.assert_allclose(record.values * days_in(record.months)[:, None], expected)


def test_a_table_on_a_lattice_is_a_grid(tmp_path):
    cells = [(30, 70), (30, 70.5), (30.5, 70.5), (31.5, 71)]
    rows = "".join(f"{date:%Y-%m},{lon},{lat},{lat + lon}\n" for date in DATES for lat, lon in cells)
    record = read(tmp_path, "time,lon,lat,tp (mm/day)\n" + rows, stations=None, units=None)
    assert record.sites.shape == (4, 3)
    np.testing.assert_allclose(record.values[0], record.sites.lat + record.sites.lon)


def test_an_index_file(tmp_path):
    row = " 1.5" * 11
    (tmp_path / "a.data").write_text(f"2000 2001\n2000 -99.90{row}\n2001{row} 2\n -99.9\nAn index\n")
    months, values = read_index(str(tmp_path / "a.data"))
    assert (months[0], values[-1], len(values)) == (MONTHS[1], 2, 23)
    (tmp_path / "a.data").write_text(f"2000 2001\n2000 1{row}\n")
    with pytest.raises(InputError, match="not a whole NOAA PSL"):
        read_index(str(tmp_path / "a.data"))


def test_a_point_beside_decimal_commas_marks_thousands(tmp_path):
    stations = "station;lat;lon;elevation\n007;35,92;74,33;1.460\nB;34,1;72,5;950\n"
    assert read(tmp_path, CLEAN, stations).sites.elevation.tolist() == [1460, 950]
    assert read(tmp_path, CLEAN, stations.replace("1.460", "1460.5")).sites.elevation.tolist() == [1460.5, 950]


@pytest.mark.parametrize("keep_blank_rows", [False, True])
def test_two_spellings_at_one_place_are_one_gauge(tmp_path, keep_blank_rows):
    rows = pd.DataFrame({"date": DATES, "lat": 35.92, "lon": 74.33, "precip": TOTALS[:, 0]})
    early = rows.assign(station="GILGIT", precip=rows["precip"].where(DATES.year == 2000))
    late = rows.assign(station="Gilgit", precip=rows["precip"].where(DATES.year == 2001))
    both = pd.concat([early, late])
    record = read(tmp_path, (both if keep_blank_rows else both.dropna()).to_csv(index=False), None)
    assert record.sites.names == ("GILGIT",)
    np.testing.assert_allclose(record.values[:, 0], TOTALS[:, 0] / days_in(MONTHS))


def test_a_file_for_each_gauge(tmp_path):
    files = {"rain_7": WIDE[["date", "007"]], "b": WIDE[["date", "B"]]}
    files = {name: table.set_axis(["date", "precip"], axis=1) for name, table in files.items()}
    np.testing.assert_allclose(read_all(tmp_path, "mm", **files).values, TOTALS / days_in(MONTHS)[:, None])
    with pytest.raises(InputError, match=r"other\.csv: it is not known which gauge"):
        read_all(tmp_path, "mm", other=files["b"])


@pytest.mark.parametrize("row", ["", "Kotli,,\n", "Kotli,-999,-999\n"])
def test_a_gauge_with_no_position_is_left_out_and_named(tmp_path, row):
    record = read(tmp_path, WIDE.assign(Kotli=1).to_csv(index=False), STATIONS + row)
    assert (record.sites.names, record.summary.left_out) == (("007", "B"), {"with no position": ("Kotli",)})


def test_a_month_that_is_split_between_tables_is_whole(tmp_path):
    days = pd.DataFrame({"date": pd.date_range("2000-01-01", "2000-01-31"), "007": np.arange(31), "B": 1})
    np.testing.assert_allclose(read_all(tmp_path, "mm", early=days[:12], late=days[12:]).values, [[15, 1]])


def test_a_gauge_may_be_called_t(tmp_path):
    assert read(tmp_path, CLEAN.replace("B", "T"), STATIONS.replace("B", "T")).sites.names == ("007", "T")


def test_a_position_in_one_row_and_a_name_in_two_encodings(tmp_path):
    rows = pd.DataFrame({"date": DATES, "station": ["Sa\u00efd", "Sai\u0308d"] * 12, "precip": TOTALS[:, 0]})
    rows.loc[:1, ["lat", "lon"]] = 35, 75
    record = read(tmp_path, rows.to_csv(index=False), None)
    np.testing.assert_allclose(record.values, TOTALS[:, :1] / days_in(MONTHS)[:, None])
