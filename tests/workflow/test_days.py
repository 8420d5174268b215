import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import downscaler
from downscaler import InputError
from tests.helpers import BIN, QUIET, gcm_file, rewrite, started, wait_until

VARIABLES = ["pr", "tas", "tasmax", "tasmin", "pet"]
TODAY, LATER = slice("1990", "2019"), slice("2071", "2100")
QUICK = {"method": "bcsd", "daily.events": [], "ensemble.draws": 1}


def store(result, name):
    return xr.open_zarr(f"{result.path}/{name}.zarr", chunks=None)


@pytest.fixture(scope="module")
def days(daily_run):
    return store(daily_run, "daily").load()


@pytest.fixture
def job(daily_world, tmp_path):
    return (
        shutil.copytree(daily_world.parent, tmp_path / "world", ignore=shutil.ignore_patterns("results")) / "job.yaml"
    )


def assert_adds_up(result, days):
    for name, of_months, tolerance in (("pr", "ensemble", 1e-5), ("tas", "temperature", 1e-3)):
        monthly = store(result, of_months)[name].sel(realization=days["realization"]).dropna("time", how="all")
        means = days[name].groupby(days["time"].dt.strftime("%Y-%m")).mean()
        np.testing.assert_allclose(means, monthly, rtol=1e-5, atol=tolerance)


def test_days_are_their_members_months(daily_run, days):
    assert days["realization"].values.tolist() == [0, 1, 3, 4] and days["weight"].sum() == pytest.approx(1)
    assert days.indexes["time"].equals(xr.date_range("1990-01-01", "2100-12-31"))
    assert_adds_up(daily_run, days.isel(realization=[1, 2]))
    inside = np.isfinite(store(daily_run, "ensemble")["pr"][0, 0])
    for name in VARIABLES:
        assert (np.isfinite(days[name]) == inside.drop_vars(["time", "realization"])).all()
    assert not ((days["tasmin"] > days["tas"]) | (days["tas"] > days["tasmax"]) | (days["pr"] < 0)).any()
    weights = store(daily_run, "observed")["region_weight"].fillna(0)
    for name in VARIABLES:
        means = xr.dot(days[name][3, -800:].fillna(0), weights)
        np.testing.assert_allclose(store(daily_run, "daily_series")[name][3, -800:], means, rtol=1e-5, atol=1e-5)


def test_any_members_days_come_on_demand_without_the_inputs(daily_run, daily_world, days, tmp_path):
    job = shutil.copy(daily_world, tmp_path)
    lazy = downscaler.open_days(job, output=daily_world.parent / "results")
    assert lazy.sizes["realization"] == 6 and all(lazy[name].chunks for name in VARIABLES)
    years = {"time": slice("2089", "2100")}
    xr.testing.assert_equal(
        lazy[VARIABLES].sel(years).sel(realization=[4]).drop_vars("weight"),
        days[VARIABLES].sel(years).sel(realization=[4]).drop_vars("weight"),
    )
    assert_adds_up(daily_run, lazy[["pr", "tas"]].sel(realization=[2]).load())


def test_temperature_is_observed_today_changes_as_the_run_does_and_is_cold_when_wet(daily_run, daily_world):
    tas, pr, observed = (
        store(daily_run, "temperature")["tas"],
        store(daily_run, "ensemble")["pr"],
        store(daily_run, "observed"),
    )
    assert tas.dims[0] == "realization" and float(abs(tas[0] - tas[1]).mean()) > 0.05

    def anomalies(values):
        by_month = values.sel(time=TODAY).groupby("time.month")
        return by_month - by_month.mean()

    def cooling(tas, pr):
        return float(xr.corr(anomalies(tas), anomalies(np.cbrt(pr)), "time").mean())

    # The record has 240 months or more, which fix a correlation to 0.05 and a spread to 5%.
    assert cooling(tas, pr) == pytest.approx(cooling(observed["tas"], observed["pr"]), abs=0.1)
    assert float(anomalies(tas).std()) == pytest.approx(float(anomalies(observed["tas"]).std()), rel=0.1)
    held = observed["tas"].dropna("time", how="all")
    assert float(abs(tas.sel(time=held["time"]).mean(["realization", "time"]) - held.mean("time")).max()) < 0.2
    files = [gcm_file(daily_world, "tas", experiment) for experiment in ("historical", "ssp585")]
    own = xr.concat([xr.load_dataset(file)["tas"] for file in files], "time").sel(lat=slice(31, 37), lon=slice(72, 82))
    change = [float(values.sel(time=LATER).mean() - values.sel(time=TODAY).mean()) for values in (tas[:3], own)]
    assert change[0] == pytest.approx(change[1], abs=0.1)


def test_the_daily_range_changes_as_the_runs_own_does(job):
    def widening(dataset):
        years = np.arange(dataset.sizes["time"])[:, None, None] / 12
        return dataset.assign(tasmax=dataset["tasmax"].copy(data=dataset["tasmax"].values + 3 * (years > 50)))

    rewrite(gcm_file(job, "tasmax"), widening)
    result = downscaler.run(job, settings=QUICK | {"gcms.models": ["Generated-A"], "daily.change": "none"}, **QUIET)
    high, low = (
        xr.concat([xr.load_dataset(gcm_file(job, name, each))[name] for each in ("historical", "ssp585")], "time")
        for name in ("tasmax", "tasmin")
    )
    days = store(result, "daily")
    own, ours = (
        float(extent.sel(time=LATER).mean() / extent.sel(time=TODAY).mean())
        for extent in ((high - low).sel(lat=slice(31, 37), lon=slice(72, 82)), days["tasmax"] - days["tasmin"])
    )
    assert own > 1.15 and ours == pytest.approx(own, abs=0.02)


def test_daily_extremes_are_those_of_the_days(daily_run, days):
    extremes = store(daily_run, "daily_extremes")
    later = days["pr"].sel(time=LATER)
    np.testing.assert_allclose(
        extremes["rx1day"][1], later.groupby("time.year").max().mean(["year", "realization"]), rtol=1e-5
    )
    totals = later.rolling(time=3).sum()
    happens = totals.where(totals["time"].dt.month.isin([6, 7, 8, 9])).groupby("time.year").max() > 60
    inside = np.isfinite(later[0, 0].values)
    np.testing.assert_allclose(
        extremes["p_storm"][1].values[inside], happens.mean(["year", "realization"]).values[inside], atol=0.01
    )
    # 60 independent years fix a chance of 0.1 to 0.04 at one site, and the basin's sites are far from one.
    assert float(extremes["p_rare_day"][0].mean()) == pytest.approx(0.1, abs=0.05)
    for name in ("rx5day", "snow_share", "longest_dry_spell", "p_storm", "rx3day_return_level"):
        lower, value, upper = (extremes[f"region_{name}{side}"] for side in ("_lower", "", "_upper"))
        assert ((lower <= value) & (value <= upper) & (lower < upper)).all(), name
    assert (extremes["region_snow_share"][1] < extremes["region_snow_share"][0]).all()


def test_storms_change_as_the_runs_own_do(daily_world, days):
    def growth(pr):
        today, later = (pr.sel(time=years).groupby("time.year").max().mean() for years in (TODAY, LATER))
        return float(later / today)

    files = sorted(daily_world.parent.glob("CMIP6/**/pr_day_Generated-B_*.nc"), key=lambda file: file.name)
    own = xr.concat([xr.load_dataset(file)["pr"] for file in files], "time").sel(lat=slice(31, 37), lon=slice(72, 82))
    assert growth(own) > 1.2  # its mean grows by only 6%
    assert growth(days["pr"][2:]) == pytest.approx(growth(own), abs=0.1)  # two members' means are good to 4% each
    assert days.attrs["storm_change"] == "gcm"


def test_the_evaluation_draws_days_for_the_observed_months_and_beats_bcsd(daily_run, daily_world):
    folder = daily_world.parent / "results/evaluation"
    drawn, observed = xr.open_zarr(folder / "daily.zarr")["pr"], store(daily_run, "observed")["pr"][0]
    np.testing.assert_allclose(drawn[1].resample(time="MS").mean(), observed.sel(time=slice("2015", "2019")), rtol=1e-4)
    errors = json.loads((folder / "skill.json").read_text())["daily"]["mean_absolute_error"]
    assert errors["members"] < errors["bcsd"]


def test_check_gives_the_size_of_the_days(daily_run, daily_world):
    checked = downscaler.check(daily_world, **QUIET)
    written = sum(file.stat().st_size for file in (daily_world.parent / "results/ssp585/daily.zarr").rglob("*"))
    assert checked.daily_variables == tuple(VARIABLES) and checked.daily_bytes == pytest.approx(written, rel=0.35)


def test_two_workers_give_the_same_days_after_a_kill(daily_run, daily_world, days, tmp_path):
    output = tmp_path / "results"
    shutil.copytree(daily_world.parent / "results", output, symlinks=True, ignore=shutil.ignore_patterns("ssp585"))
    with started(BIN / "downscaler", "run", daily_world, "--output", output, "--workers", 0):
        wait_until(lambda: any(output.glob(".downscaler/versions/ssp585/*/daily.zarr/pr/1.*")), 300)
    assert not (output / "ssp585").exists()
    again = downscaler.run(daily_world, output=output, workers=2, dashboard="127.0.0.1:0", log="none")
    xr.testing.assert_equal(store(again, "daily"), days)


def test_time_slices_a_coarser_record_a_correction_and_a_reference_that_is_not_written(job):
    for file in job.parent.glob("era5/daily/*.nc"):
        rewrite(file, lambda dataset: dataset.isel(latitude=slice(0, None, 2), longitude=slice(0, None, 2)))
    for variable in ("pr", "tas"):
        rewrite(gcm_file(job, variable), lambda dataset: dataset.isel(time=np.r_[0:60, 600:1032]))
    settings = {"gcms.models": ["Generated-A"], "daily.change": "warming", "ensemble.years": [2015, 2100]}
    result = downscaler.run(job, settings=QUICK | settings | {"target.correction.factors": [3] * 12}, **QUIET)
    days = store(result, "daily").load()
    assert np.unique(days["time"].dt.year).tolist() == [*range(2015, 2020), *range(2065, 2101)]
    assert_adds_up(result, days)
    assert float(days["pet"].max(["lat", "lon"]).sel(time=days["time"].dt.month == 7).min()) > 0
    real = xr.concat([xr.load_dataset(file)["tp"] for file in job.parent.glob("era5/daily/tp*.nc")], "valid_time")
    yearly = real.groupby("valid_time.year").max().mean() / real.mean()
    extremes = store(result, "daily_extremes")
    today = extremes["rx1day"][0].mean() / store(result, "extremes")["pr_mean"][0].mean()
    assert float(today) == pytest.approx(float(yearly), rel=0.2)  # the basin is only a part of the files
    assert float(extremes["rx1day"][1].mean() / extremes["rx1day"][0].mean()) > 1.15  # with 3.5 K of warming


def test_a_model_of_winters_serves_a_target_of_winters(job):
    def winters(dataset):
        name = "time" if "time" in dataset.dims else "valid_time"
        return dataset.isel({name: xr.decode_cf(dataset)[name].dt.month.isin([11, 12, 1, 2, 3]).values})

    for file in job.parent.glob("CMIP6/**/*_Generated-A_*.nc"):
        rewrite(file, winters)
    settings = QUICK | {"gcms.models": ["Generated-A"], "ensemble.weather": "new", "ensemble.draws": 2}
    with pytest.raises(InputError, match="has no values for 1990-04 to 1990-10"):
        downscaler.check(job, settings=settings, **QUIET)
    rewrite(job.parent / "era5/tp_monthly.nc", winters)
    result = downscaler.run(job, settings=settings, **QUIET)
    days, pr = store(result, "daily").load(), store(result, "ensemble")["pr"]
    assert set(days["time"].dt.month.values) == {11, 12, 1, 2, 3}
    assert all(np.isfinite(days[name].mean(["lat", "lon"])).all() for name in VARIABLES)
    assert_adds_up(result, days)
    observed = store(result, "observed")["pr"].mean()
    assert float(pr[0].sel(time=TODAY).mean()) == pytest.approx(float(observed), rel=0.05)
    own = xr.concat([xr.load_dataset(gcm_file(job, "pr", each))["pr"] for each in ("historical", "ssp585")], "time")
    own = own.sel(lat=slice(31, 37), lon=slice(72, 82))
    change = [float(values.sel(time=LATER).mean() / values.sel(time=TODAY).mean()) for values in (pr[0], own)]
    assert change[0] == pytest.approx(change[1], abs=0.04)
    page = re.sub(r"<[^>]*>", " ", Path(result.report).read_text())
    assert not re.search(r"\bnan\b|n/a|water year", page) and "Months on record" in page


@pytest.mark.parametrize("method", ["bcsd", "qdm", "pls"])
def test_temperature_alone_is_a_target_for_any_method(job, method):
    settings = {"daily": None, "temperature": {}, "method": method}
    model = downscaler.load_model(downscaler.train(job, settings=settings, **QUIET).path)
    field, months = model.temperature.mean, model.months_of((2000, 2019))
    assert type(field.method).__name__.lower() == method and model.temperature.root_range is None
    coarse = field.weather.simulate(months, ("test",))
    predicted = field.method.predict(field.weather.features(coarse, months))
    # The world's temperature is smooth, so the sites follow their cells.
    assert np.corrcoef(predicted.mean(axis=1), coarse.mean(axis=1))[0, 1] > 0.95
    assert predicted.mean(axis=1).std() == pytest.approx(coarse.mean(axis=1).std(), rel=0.15)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"daily.paths": []}, r"tp_monthly.nc.*three years of observed days.*`daily.paths`"),
        ({"temperature.paths": "era5/tp_monthly.nc"}, "tp_monthly.nc: found no tas"),
        ({"periods": {"train": [1980, 1995], "test": [1996, 2001]}}, "fewer than five|three years of daily"),
    ],
)
def test_records_that_cannot_give_days_are_refused(job, settings, message, monkeypatch):
    monkeypatch.chdir(job.parent)
    with pytest.raises(InputError, match=message):
        downscaler.check(job, settings=settings, **QUIET)


def test_storms_never_stay_unchanged_unasked(job):
    for file in [*job.parent.glob("CMIP6/**/tas*.nc"), *job.parent.glob("CMIP6/**/pr_day_Generated-B*.nc")]:
        file.unlink()
    with pytest.raises(InputError, match=r"daily\.change: none"):
        downscaler.check(job, **QUIET)
    with pytest.raises(InputError, match="Generated-B r1i1p1f2 lacks"):
        downscaler.check(job, settings={"daily.change": "gcm"}, **QUIET)
    assert downscaler.check(job, settings={"daily.change": "none"}, **QUIET).daily_variables == ("pr",)


def test_real_gauges_get_days_from_a_real_model(shared, tmp_path):
    settings = QUICK | {"gcms.runs": 1, "periods.horizons": [[2070, 2099]]}
    job = downscaler.load_job(shared / "cases/pakistan-daily.yaml", output=tmp_path, settings=settings)
    result = downscaler.run(job, **QUIET)
    days = store(result, "daily").load()
    assert all(np.isfinite(days[name]).all() for name in VARIABLES)  # Gilgit has no tasmin of its own
    assert_adds_up(result, days)
    present = downscaler.present_days(job, members=2, **QUIET)["pr"].load()
    real = xr.load_dataset(job.target.paths[0])["pr"].sel(station=days["station_id"].values, time=slice("1985", "2014"))
    # Thirty years of thirteen gauges fix either figure to about 4%.
    for statistic in (lambda pr: pr.groupby("time.year").max().mean(), lambda pr: (pr >= 1).sum() / pr.count()):
        assert float(statistic(present)) == pytest.approx(float(statistic(real)), rel=0.1)
