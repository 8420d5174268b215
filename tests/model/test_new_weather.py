"""New weather, beside a run whose process is known, and in a whole job."""

import numpy as np
import pytest
import xarray as xr

import downscaler
from downscaler.core.calendars import months_of, year_of
from downscaler.model.new_weather import WeatherProcess
from downscaler.stats.linear import with_memory
from tests.helpers import QUIET, members

MONTHS, REFERENCE, SERIES = months_of((1951, 2100)), (1981, 2010), 60
TODAY, LATE = slice(30, 60), slice(120, 150)


@pytest.fixture(scope="module")
def draws():
    """[draw, year, 12, series]. A fifth of the variance is yearly AR(1). By 2085 the mean is 1, the spread 1.3."""
    rng = np.random.default_rng(0)
    slow = np.repeat(with_memory(rng.standard_normal((150, SERIES)), np.full(SERIES, 0.5)), 12, axis=0)
    weather = np.sqrt(0.2) * slow + np.sqrt(0.8) * rng.standard_normal(slow.shape)
    weather[:, 1] = -weather[:, 0]
    warming = (year_of(MONTHS)[:, None] - 1995.5) / 90
    process = WeatherProcess.fit(warming + 1.3**warming * weather, MONTHS, REFERENCE)
    return np.array([process.draw(("run",), n, MONTHS) for n in range(1, 41)]).reshape(40, 150, 12, SERIES)


def test_draws_have_the_runs_change_and_covariances(draws):
    own = draws - draws.mean(axis=0)
    # Each series' change errs by 0.17, and its spread's by 5%; sixty of them by an eighth of that.
    assert (draws[:, LATE] - draws[:, TODAY]).mean() == pytest.approx(1, abs=0.07)
    assert own[:, LATE].std() / own[:, TODAY].std() == pytest.approx(1.3, rel=0.06)
    np.testing.assert_allclose(own[..., 1], -own[..., 0], atol=1e-4)
    totals = own.sum(axis=2)
    # 0.5 × 28.8 / 38.4. The curves take up to 0.06 of it, and the resamples of them put it back.
    assert np.mean(totals[:, 1:] * totals[:, :-1]) / np.mean(totals**2) == pytest.approx(0.375, abs=0.06)


def test_each_pair_of_draws_takes_its_own_change(draws):
    change = (draws[:, LATE] - draws[:, TODAY]).mean(axis=(1, 2))
    # Both of a pair share their resample, with opposite signs, and nothing else.
    error = np.sqrt(-np.mean((change[::2] - change.mean(axis=0)) * (change[1::2] - change.mean(axis=0))))
    # The true error of one run's change: two windows, with long-run variance 0.2 × 3 + 0.8 / 12, and 1.3² times that.
    # A resample of 30 years sees only part of so slow a component.
    assert 0.6 < error / np.sqrt((0.6 + 0.8 / 12) * (1 + 1.3**2) / 30) < 1.1


def test_a_job_gives_each_draw_its_own_weather_and_temperature(daily_world, daily_run, tmp_path):
    settings = {"ensemble.weather": "new", "ensemble.draws": 8, "gcms.models": ["Generated-A"], "daily": None}
    result = downscaler.run(daily_world, output=tmp_path, settings=settings, **QUIET)
    np.testing.assert_allclose(members(result)[0], members(daily_run)[0], rtol=1e-4)
    series = xr.open_zarr(f"{result.path}/series.zarr").isel(region=0)
    assert series["tas"].dims == ("realization", "time")
    for name in ("pr", "tas"):
        # Differences between years, which leave out the slow change that all draws share.
        steps = np.diff(series[name].values.reshape(8, -1, 12).mean(axis=2))
        assert abs(np.corrcoef(steps)[np.triu_indices(8, 1)].mean()) < 0.1
        assert steps[1:].std() == pytest.approx(steps[0].std(), rel=0.2)  # two standard errors of 111 years
    late = series["pr"].sel(time=slice("2071", "2100")).mean("time")
    assert late[1:].mean() == pytest.approx(float(late[0]), rel=0.03)  # three standard errors of seven draws


@pytest.mark.parametrize(("method", "predictor"), [("qdm", "pr"), ("pcr", "prw")])
def test_other_methods_and_predictors_keep_the_runs_change_and_spread(job, method, predictor):
    settings = {"method": method, "predictors": [{"variable": predictor}], "gcms.models": ["Generated-A"]}
    result = downscaler.run(job, settings=settings | {"ensemble": {"draws": 12, "weather": "new"}}, **QUIET)
    years = xr.open_zarr(f"{result.path}/series.zarr")["pr"].values[:, :, 0].reshape(12, -1, 12).mean(axis=2)
    steps = np.diff(years)
    assert abs(np.corrcoef(steps)[np.triu_indices(12, 1)].mean()) < 0.1
    assert steps[1:].std() == pytest.approx(steps[0].std(), rel=0.2)
    own = xr.open_zarr(result.extremes)["gcm_pr_mean"].values[0]
    observed = xr.open_zarr(result.extremes)["region_pr_mean"].values[0, :, 0]
    assert years[1:, -30:].mean() == pytest.approx((observed * own[1] / own[0]).mean(), rel=0.04)  # three errors
