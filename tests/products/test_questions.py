"""A planner's events and warming levels in a whole job, beside plain counts of the stored members."""

import numpy as np
import pytest
import xarray as xr

import downscaler
from downscaler import InputError
from downscaler.cli import summaries
from downscaler.core.calendars import first_days, months_of
from downscaler.inputs.global_temperature import GlobalTemperature, from_fields, from_table
from downscaler.products.report.warming import pooled_levels
from downscaler.sample.write import write_world
from downscaler.stores.folder import Folder
from tests.helpers import QUIET, grid_file
from tests.products.test_stores import as_netcdf, cf_problems

JOB = """\
target: {paths: [era5/tp_*.nc]}
region: {outline: basin.geojson, subbasins: subbasins.geojson}
reanalysis: {paths: [era5/*.nc]}
predictors: [{variable: pr}]
periods: {train: [1985, 2009], test: [2010, 2014], horizons: [[2071, 2100]], warming_levels: [1, 1.5, 9]}
gcms: {catalog: CMIP6, scenario: ssp585, global_temperature: gsat.csv}
extremes:
  events:
    - {name: like, months: [6, 7, 8, 9], above: {like: 2010}}
    - {name: own, months: [6, 7, 8, 9], above: {mm_by_region: {West: 350, East: 500}}}
    - {name: warm_dry, months: [6, 7, 8, 9], below: {percentile: 30}, temperature: {above: {percentile: 80}}}
ensemble: {draws: 4, weather: new}
output: results
"""
MONSOON = {"months": [6, 7, 8, 9]}


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planning")
    job = write_world(folder, seed=3, step=1.0, models=2, scenarios=("ssp585", "ssp126"), variables=("pr", "tas"))
    job.write_text(JOB)
    downscaler.run(job, **QUIET)
    return job


def store(job, name, scenario="ssp585"):
    return xr.open_zarr(job.parent / f"results/{scenario}/{name}.zarr", chunks=None)


def monsoons(values):
    """Totals in mm, by year."""
    depth = values * values["time"].dt.days_in_month
    return depth.sel(time=depth["time"].dt.month.isin([6, 7, 8, 9])).groupby("time.year").sum(skipna=False)


def late_share(happens):
    return happens.sel(year=slice(2071, 2100)).mean(["realization", "year"])  # the two models have one run each


def test_an_event_like_an_observed_year_and_at_least_one_of_it(planned):
    extremes, observed = store(planned, "extremes"), store(planned, "observed").isel(realization=0, drop=True)
    threshold = monsoons(observed["region_pr"]).sel(year=2010, drop=True)
    np.testing.assert_allclose(extremes["region_threshold_like"], threshold, rtol=1e-5)
    np.testing.assert_allclose(extremes["threshold_like"], monsoons(observed["pr"]).sel(year=2010), rtol=1e-5)
    happens = monsoons(store(planned, "series")["pr"]) > threshold
    np.testing.assert_allclose(extremes["region_p_like"][1], late_share(happens), rtol=1e-5)
    by_2018 = extremes.sel(year=2018)
    share = happens.sel(year=slice(2015, 2018)).any("year").mean("realization")
    np.testing.assert_allclose(by_2018["cumulative_p_like"], share, rtol=1e-5)
    assert (by_2018["cumulative_p_like_upper"] - by_2018["cumulative_p_like_lower"] > 0.1).all()  # of eight members


def test_each_sub_basin_has_its_own_threshold_and_the_rest_none(planned):
    extremes, totals = store(planned, "extremes"), monsoons(store(planned, "series")["pr"])
    amounts = np.array([{"West": 350, "East": 500}.get(name, np.nan) for name in extremes["region_name"].values])
    expected = late_share(totals > xr.DataArray(amounts, dims="region")).where(np.isfinite(amounts))
    np.testing.assert_allclose(extremes["region_p_own"][1], expected, rtol=1e-5)
    assert expected.max() > 0 and extremes["p_own"].isnull().all() and extremes["p_own_upper"].isnull().all()


def test_warm_and_dry_is_counted_on_each_members_own_temperature(planned):
    extremes = store(planned, "extremes")
    dry = monsoons(store(planned, "ensemble")["pr"]) < extremes["threshold_warm_dry"]
    warm = monsoons(store(planned, "temperature")["tas"]) / 122 > extremes["tas_threshold_warm_dry"]
    today = (warm & dry).sel(year=slice(1985, 2014)).mean(["realization", "year"])
    found = extremes["p_warm_dry"][0]
    np.testing.assert_allclose(found, today.where(found.notnull()), atol=1.01 / 240)  # a tie may round either way
    assert 0.3 * 0.2 < found.mean() < 0.2  # dry months are warm, so it is more than if they were independent


def test_a_question_gets_the_answer_that_the_job_would_publish(planned, capsys):
    extremes = store(planned, "extremes")
    for name in ("like", "own", "warm_dry"):
        answer = downscaler.ask(planned, name, since=2015, by=2050)
        np.testing.assert_allclose(answer["threshold"], extremes[f"region_threshold_{name}"], rtol=1e-5)
        np.testing.assert_allclose(answer["p"], extremes[f"region_p_{name}"], atol=1e-5)
        np.testing.assert_allclose(answer["at_least_one"], extremes[f"cumulative_p_{name}"].sel(year=2050), atol=1e-5)
    at_level = downscaler.ask(planned, MONSOON | {"above": {"like": 2010}}, warming=1.5)
    expected = store(planned, "warming_levels")["region_p_like"].sel(warming_level=1.5)
    np.testing.assert_allclose(at_level["p"].sel(period="1.5 K"), expected, atol=1e-5)

    summaries.answered(downscaler.ask(planned, "{months: [7], above: {mm: 5000}}", since=2030, by=2050))
    printed = capsys.readouterr().out
    assert "never seen; under" in printed and "at least one, 2030-2050" in printed and "generated" in printed


@pytest.mark.parametrize(
    ("event", "options", "words"),
    [
        (MONSOON | {"above": {"like": 1950}}, {}, "nowhere does the fitted record"),
        (MONSOON | {"above": {"mm_by_region": {"Wets": 1}}}, {}, "no region 'Wets'"),
        (MONSOON | {"above": {"mm": 1}, "area": 0.5}, {}, "needs every site"),
        (MONSOON | {"above": {"mm": 1, "like": 2010}}, {}, "give one of"),
        ("flood", {}, "no event 'flood'"),
        ("like", {"by": 2150}, "do not have all the years"),
        ("like", {"warming": 9}, "no run has a window at 9 K"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(planned, event, options, words):
    with pytest.raises(InputError, match=words):
        downscaler.ask(planned, event, **options)


def test_warming_levels_are_each_runs_own_twenty_years(planned):
    levels, totals = store(planned, "warming_levels"), store(planned, "series")["pr"].isel(region=0)
    # Generated-B has 0.8 + 0.02 (t - 2000) K until 2015, and 1.1 + 4.7 ((t - 2015) / 85)^1.3 K after it. Integrated by
    # hand, 2000-2019 has 1.00 K less 0.001; 2017-2036 has 1.48 K and 2018-2037 has 1.52 K.
    np.testing.assert_array_equal(levels["window_start"][1], [2001, 2018, np.nan])
    assert (levels["window_start"][0, :2] > levels["window_start"][1, :2]).all()  # Generated-A warms less
    july = totals.sel(time=totals["time"].dt.month == 7)[4:]
    expected = float(july.sel(time=slice("2018", "2037")).mean())
    assert levels["region_pr_mean_by_model"].sel(warming_level=1.5, month=7)[1, 0] == pytest.approx(expected, rel=1e-5)
    assert levels["p_wet95"].sel(warming_level=1.5).count() == store(planned, "extremes")["p_wet95"][0].count()
    assert levels["p_wet95"].sel(warming_level=9).isnull().all()
    assert "Generated-A r1i1p1f1 at 9 K" in levels.attrs["left_out"]


@pytest.mark.parametrize("name", ["warming_levels", "present_day", "extremes"])
def test_the_stores_follow_cf(planned, name, tmp_path):
    assert not cf_problems(as_netcdf(planned.parent / f"results/ssp585/{name}.zarr", tmp_path / "store.nc"))


def test_the_report_counts_a_shared_history_once(planned):
    result = downscaler.run(planned, scenario="ssp126", settings={"extremes.events": []}, **QUIET)
    assert "reaches only 1.4 K" in result.summary["left_out"]["Generated-A r1i1p1f1 at 1.5 K"]
    low, high = (store(planned, "warming_levels", name) for name in ("ssp126", "ssp585"))
    np.testing.assert_array_equal(low["weight"].sel(warming_level=1.5), [np.nan, 1])
    folders = {name: Folder(str(planned.parent / "results" / name)) for name in ("ssp126", "ssp585")}
    shared = (2015 - np.maximum(low["window_start"], high["window_start"]).sel(warming_level=1)).clip(0).sum()
    assert shared > 10
    assert pooled_levels(folders)[1].years == 2 * 2 * 20 - shared
    alone = pooled_levels({"ssp585": folders["ssp585"]})[1.5]
    assert alone.change[1] == pytest.approx(float(high["region_pr_season_change"][1, 0, 0]), abs=1e-3)
    assert (
        b"Years that scenarios share count once"
        in Folder(str(planned.parent / "results"))[downscaler.report(planned).rpartition("/")[2]]
    )


def test_a_window_is_the_first_whose_mean_reaches_the_level():
    ramp = {year: 14 + 0.05 * max(year - 2000, 0) for year in range(1861, 2101)}
    run = GlobalTemperature.of(ramp, "a run")
    assert run.window(2) == (2031, 2050)  # its mean is 2.025 K, and that of the window before it 1.975 K
    assert run.window(5) == "reaches only 4.5 K"
    sliced = GlobalTemperature.of({year: tas for year, tas in ramp.items() if not 2010 < year < 2071}, "a run")
    assert "gap" in sliced.window(2)
    with pytest.raises(InputError, match="jumps by 273 K in 2015"):
        GlobalTemperature.of({year: tas + 273 * (year > 2014) for year, tas in ramp.items()}, "a run")
    with pytest.raises(InputError, match="has 0 of the years 1850-1900"):
        GlobalTemperature.of({year: tas for year, tas in ramp.items() if year > 1950}, "a run")


def test_global_means_come_from_global_fields_or_a_table(tmp_path):
    months, lat, lon = months_of((1850, 2014)), np.arange(-85, 90, 10), np.arange(0, 360, 60)
    # From 1900 on, only what lies north of 30° warms, and that is a quarter of the globe.
    tas = 287 + 0.04 * np.maximum(months // 12 - 1900, 0)[:, None, None] * (lat > 30)[:, None]
    options = {"name": "tas", "units": "K", "time": first_days(months), "lon": lon}
    found = from_fields("a run", [[grid_file(tmp_path / "globe.nc", tas, lat=lat, **options)]])
    assert found.warming[found.years == 2000] == pytest.approx(1, abs=1e-3)
    with pytest.raises(InputError, match="not on a global grid"):
        from_fields("a run", [[grid_file(tmp_path / "north.nc", tas[:, 9:], lat=lat[9:], **options)]])

    rows = "".join(f"M,r1,{year},{0.5 * (year > 1900)}\n" for year in range(1850, 2000))
    (tmp_path / "gsat.csv").write_text("source_id,variant_label,year,tas\n" + rows)
    assert from_table(str(tmp_path / "gsat.csv"), "ssp585", [("M", "r1")])[0].window(0.5) == (1901, 1920)
    with pytest.raises(InputError, match="M r2 has no rows"):
        from_table(str(tmp_path / "gsat.csv"), "ssp585", [("M", "r2")])
