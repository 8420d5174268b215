"""A correction by gauges, from the job or the command to the members and their extremes."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import downscaler
from downscaler.core.geometry import on_sphere
from downscaler.workflow.commands.opening import opened
from downscaler.workflow.reading.observed import read_observed
from tests.helpers import QUIET, fitted_target, members


def gauges_of(job):
    return {"paths": [job.parent / "gauges.csv"], "stations": job.parent / "stations.csv", "units": "mm"}


def factors_of(job, to, **options):
    folder = job.parent
    options = {"values": folder / "gauges.csv", "units": "mm", "grid": folder / "era5/tp_monthly.nc"} | options
    return downscaler.interpolate(folder / "stations.csv", statistic="factors", to=to, **options)


def store(result, name):
    return xr.open_zarr(f"{result.path}/{name}.zarr").load()


def test_a_members_factors_reach_its_amounts_and_are_neither_weather_nor_change(daily_world, tmp_path):
    """The same factors with their uncertainty, and without it, as release 0.2.0 wrote them."""
    few = pd.read_csv(daily_world.parent / "gauges.csv", comment="#", index_col=0).iloc[:, :4]
    (0.6 * few).to_csv(tmp_path / "few.csv")
    path = factors_of(daily_world, tmp_path / "new.nc", values=tmp_path / "few.csv").path
    xr.load_dataset(path)[["factor", "log_factor_standard_deviation", "time_bnds"]].to_netcdf(tmp_path / "old.nc")
    events = [
        {"name": "wet", "months": [1, 2, 3], "above": {"mm": 150}},
        {"name": "rare", "months": [1, 2, 3], "above": {"percentile": 80}, "area": 0.3},
    ]
    settings = {
        "method": "bcsd",
        "extremes.events": events,
        "ensemble.years": [2071, 2100],
        "periods": {"train": [2010, 2016], "test": [2017, 2019], "reference": [2010, 2019], "horizons": [[2071, 2100]]},
        "gcms.models": ["Generated-A"],
    }
    new, old = (
        downscaler.run(
            daily_world,
            output=tmp_path / name,
            settings=settings | {"target.correction.path": tmp_path / f"{name}.nc"},
            **QUIET,
        )
        for name in ("new", "old")
    )
    with np.errstate(invalid="ignore"):
        ratio = (members(new) / members(old)).reshape(3, 30, 12, -1)
    lasting = np.fmax.reduce(ratio, axis=1)
    np.testing.assert_allclose(np.fmin.reduce(ratio, axis=1), lasting, rtol=2e-3)
    assert np.nanstd(np.log(lasting[0] / lasting[2])) > 0.1
    series, plain_series = store(new, "series"), store(old, "series")
    of_totals = series["pr"].mean("time") / plain_series["pr"].mean("time")
    np.testing.assert_allclose(of_totals, series["correction_factor"], rtol=0.03)
    xr.testing.assert_allclose(*(store(each, "temperature")["tas"] for each in (new, old)), atol=0.02)

    ours, plain = store(new, "extremes"), store(old, "extremes")
    for name in ("pr_mean", "p_wet95", "p_dry10", "p_rare", "drought_probability", "return_level", "threshold_wet95"):
        for each in (name, f"region_{name}"):
            xr.testing.assert_allclose(ours[each], plain[each], rtol=1e-3, atol=0.012 * name.startswith(("p_", "dr")))
    winters = store(new, "ensemble")["pr"].pipe(
        lambda pr: (pr * pr["time"].dt.days_in_month).sel(time=pr["time"].dt.month < 4)
    )
    counted = (winters.groupby("time.year").sum(skipna=False) > 150).mean(["year", "realization"])
    xr.testing.assert_allclose(ours["p_wet"][-1].fillna(0).variable, counted.variable, atol=0.012)
    assert abs(ours["p_wet"] - plain["p_wet"]).max() > 0.1

    days, plain_days = store(new, "daily_extremes"), store(old, "daily_extremes")
    for name in ("p_rare_day", "rx1day"):
        np.testing.assert_allclose(days[name].mean(), plain_days[name].mean(), rtol=0.02)
    assert abs(days["p_storm"] - plain_days["p_storm"]).max() > 0.1
    for wide, narrow, name in ((ours, plain, "region_dry_return_level"), (days, plain_days, "rx1day")):
        widths = [(each[f"{name}_upper"] - each[f"{name}_lower"]).mean() for each in (wide, narrow)]
        assert widths[0] > 1.2 * widths[1]


def test_a_job_names_gauges_and_a_range(small_world, tmp_path, capsys):
    with opened(small_world, None, **QUIET) as (job, workplace):
        record = read_observed(job, workplace).target.record
    low = round(1.2 * 365 * float(record.values.mean()))
    settings = {
        "method": "pcr",
        "target.correction": {"gauges": gauges_of(small_world), "basin_total": [low, low + 50]},
    }
    result = downscaler.run(small_world, output=tmp_path, settings=settings, workers=0, log="json")
    said = next(line for line in map(json.loads, capsys.readouterr().err.splitlines()) if "basin_total" in line)
    assert "from {before:.0f} to {after:.0f} mm a year".format(**said["basin_total"]) in said["message"]
    observed = store(result, "observed")["region_pr"].isel(region=0).sel(time=slice("1995", "2009"))
    assert low < (observed * observed["time"].dt.days_in_month).sum() / 15 < low + 50
    assert downscaler.run(small_world, output=tmp_path, settings=settings, **QUIET).up_to_date


def test_a_file_keeps_its_range_for_the_basin_that_it_was_stated_for(small_world, tmp_path):
    outline = small_world.parent / "basin.geojson"
    result = factors_of(small_world, tmp_path / "factors.nc", outline=outline, basin_total=(900, 1000))
    assert 900 <= result.basin_total["lower"] < result.basin_total["after"] < result.basin_total["upper"] <= 1000
    with opened(small_world, None, settings={"target.correction.path": result.path}, **QUIET) as (job, workplace):
        totals = read_observed(job, workplace).target.basin_totals
    for name in ("lower", "upper"):
        assert totals[name] / totals["after"] == pytest.approx(
            result.basin_total[name] / result.basin_total["after"], abs=0.002
        )


def test_no_held_out_year_reaches_the_gauges_factors(job):
    def corrected():
        with opened(job, None, settings={"target.correction.gauges": gauges_of(job)}, **QUIET) as (settings, workplace):
            observed = read_observed(settings, workplace)
        return observed.calibrated(np.arange(1999, 2015)).target.values, observed.calibrated(
            np.arange(1995, 2010)
        ).target.values

    unseen, seen = corrected()
    table = pd.read_csv(job.parent / "gauges.csv", comment="#", index_col=0)
    table.loc[table.index.str.startswith("1995")] *= 2
    table.to_csv(job.parent / "gauges.csv")
    after = corrected()
    np.testing.assert_array_equal(after[0], unseen)
    assert after[1].mean() > 1.02 * seen.mean()


def test_five_valley_gauges_leave_the_far_upper_indus_alone(shared, tmp_path):
    valleys = ["Astore", "Bunji", "Chilas", "Gilgit", "Gupis"]
    gauges = xr.load_dataset(shared / "data/daily/pakistan/daily_screened.nc")[["pr", "lat", "lon", "elevation"]].sel(
        station=valleys
    )
    gauges.drop_encoding().to_netcdf(tmp_path / "five.nc")
    path, heights = shared / "cases/uib-ssp.yaml", {"target.elevation": shared / "data/observed/uib/era5-orography.nc"}
    raw, corrected = (
        fitted_target(downscaler.load_job(path, output=tmp_path, settings=heights | extra))
        for extra in ({}, {"target.correction.gauges.paths": [tmp_path / "five.nc"]})
    )
    places = on_sphere(gauges["lat"].values, gauges["lon"].values)
    distance = np.linalg.norm(raw.sites.points[:, None] - places, axis=2).min(axis=1)
    ratio = corrected.values.sum(axis=0) / raw.values.sum(axis=0)
    np.testing.assert_allclose(ratio[distance > 200], 1, atol=0.1)
    assert ratio[distance < 15].max() < 0.7
