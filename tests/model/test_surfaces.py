import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import downscaler
from downscaler.core.sites import Sites
from downscaler.grids.covariates import covariates
from downscaler.inputs.gauges.gauge_values import read_yearly
from downscaler.inputs.target import read_target
from downscaler.model.gp.spatial import GaugeGP
from downscaler.model.surfaces import SpatialGev, fit_surface
from tests.helpers import fitted_target, grid_file


@pytest.fixture
def swiss(shared):
    return [shared / f"data/observed/stations/swiss_{name}.csv" for name in ("summer_maxima", "stations")]


def test_closed_form_leave_one_out_equals_refitting_without_each_gauge(swiss):
    import gpflow

    gauges, maxima = read_yearly(*map(str, swiss), "EPSG:21781")
    x, y = stats.zscore(np.c_[gauges.lon, gauges.lat, gauges.elevation]), stats.zscore(maxima.mean(axis=0))
    model = GaugeGP(x, y, np.zeros(()), "cholesky")
    model.minimise("the test", maxiter=30)
    for gauge, found in enumerate(np.transpose(model.leave_one_out())):
        others = np.arange(len(y)) != gauge
        refit = gpflow.models.GPR((x[others], y[others, None]), model.kernel, noise_variance=model.noise.numpy())
        np.testing.assert_allclose(found, np.ravel(refit.predict_y(x[[gauge]])), atol=1e-8)


def test_the_spatial_gev_beats_one_for_all_swiss_gauges(swiss, tmp_path):
    result = downscaler.interpolate(
        swiss[1], values=swiss[0], crs="EPSG:21781", statistic="gev", units="mm", metric="ard", to=tmp_path / "a.nc"
    )
    assert result.log_scores["spatial GEV"] < result.log_scores["one GEV for all gauges"] - 0.05
    levels = xr.load_dataset(result.path).sel(return_period=100)
    assert (
        (levels["return_level_lower"] < levels["return_level"])
        & (levels["return_level"] < levels["return_level_upper"])
    ).all()
    assert 70 < levels["return_level"].mean() < 130


def places(count, rng):
    return dict(zip(("east", "north", "elevation", "slope"), rng.uniform(-1, 1, (4, count)), strict=True))


def test_the_covariate_that_matters_is_found():
    rng = np.random.default_rng(0)
    gauges, points = places(80, rng), places(200, rng)
    surface = fit_surface(gauges, np.sin(2 * gauges["elevation"]) + rng.normal(0, 0.1, 80), points, "auto")
    assert surface.facts["metric"] != "coordinates"
    assert max(surface.facts["relevance"], key=surface.facts["relevance"].get) == "elevation"
    assert np.mean(np.abs(surface.mean - np.sin(2 * points["elevation"])) < 2 * surface.spread) > 0.95


def test_return_levels_hold_a_known_truth():
    rng = np.random.default_rng(0)
    gauges, points = places(40, rng), places(100, rng)
    maxima = stats.genextreme(-0.1, 30, 8).rvs((40, 40), random_state=rng) * np.exp(0.3 * gauges["east"])
    low, level, high = SpatialGev.fit(gauges, maxima, points, "coordinates").return_levels(np.array([50]))[:, 0]
    truth = stats.genextreme(-0.1, 30, 8).isf(0.02) * np.exp(0.3 * points["east"])
    np.testing.assert_allclose(level, truth, rtol=0.15)
    assert np.mean((low < truth) & (truth < high)) > 0.8


@pytest.mark.parametrize("kind", ["line", "mask"])
def test_distance_to_the_coast(tmp_path, kind):
    (tmp_path / "coast.geojson").write_text('{"type": "LineString", "coordinates": [[10, -5], [10, 5]]}')
    lon = np.arange(8, 14, 0.1)
    mask = grid_file(tmp_path / "mask.nc", lon > 10.05, name="lsm", units="(0 - 1)", lat=(-0.1, 0, 0.1), lon=lon)
    sites = Sites.of_grid(np.zeros(1), np.array([11.0, 12]))
    found = covariates(sites, sites, None, mask if kind == "mask" else str(tmp_path / "coast.geojson"))[0]
    np.testing.assert_allclose(found["distance to coast"], [111.2, 222.4], atol=0.2)


def test_factors_from_gauges_correct_the_target(world, tmp_path):
    folder = world.parent
    downscaler.interpolate(
        folder / "stations.csv", values=folder / "gauges.csv", units="mm", statistic="factors",
        grid=folder / "era5/tp_monthly.nc", metric="coordinates", to=tmp_path / "factors.nc",
    )  # fmt: skip
    job = downscaler.load_job(world, settings={"target.correction.path": tmp_path / "factors.nc"})
    ratio = fitted_target(job).values / read_target(job.target, job.region, job.periods).values
    np.testing.assert_allclose(ratio, 0.8, atol=0.05)  # what the generated gauges catch


def test_correction_to_a_climatology_and_by_plain_factors(world, tmp_path):
    path = grid_file(tmp_path / "normal.nc", 1.5, lat=range(28, 41), lon=range(70, 85))
    record = fitted_target(downscaler.load_job(world, settings={"target.correction.path": path}))
    np.testing.assert_allclose(pd.DataFrame(record.values[:360]).groupby(np.arange(360) % 12).mean(), 1.5, rtol=0.03)
    plain, halved = (
        fitted_target(downscaler.load_job(world, settings=s)).values
        for s in ({}, {"target.correction.factors": [0.5] + [1] * 11})
    )
    np.testing.assert_allclose(halved[:2], plain[:2] * [[0.5], [1]])
