"""Gauges over a grid, on generated data whose true factors are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from downscaler.core.calendars import calendar_month, months_of
from downscaler.core.errors import InputError
from downscaler.core.regions import Regions
from downscaler.core.sites import Sites
from downscaler.grids.gauge_pairs import GaugePairs
from downscaler.inputs.target import Record
from downscaler.model.correction import fitting
from downscaler.model.correction.fitting import GaugeCorrection

MONTHS = months_of((2000, 2009))
EVERY = np.ones(len(MONTHS), dtype=bool)
CELLS = replace(Sites.of_grid(30 + np.arange(8) / 4, 70 + np.arange(30) / 4), elevation=np.full(240, 2000.0))
GRID = Record(MONTHS, np.random.default_rng(0).gamma(4, 0.5, (len(MONTHS), len(CELLS))), CELLS, {})
BASIN = Regions.whole(CELLS)
WEST = np.flatnonzero(CELLS.lon < 71.6)
TRUTH = -0.5 + 0.2 * (CELLS.lat - 31) + 0.2 * np.cos(np.arange(12) * np.pi / 6)[:, None]  # δ, [12, site]


def gauges_at(sites, bias=0.0, below=0.0):
    noise = np.random.default_rng(1).normal(0, 0.2, (len(MONTHS), len(sites)))
    values = GRID.values[:, sites] * np.exp(TRUTH[:, sites][calendar_month(MONTHS)] + bias + noise)
    values[calendar_month(MONTHS) == 3, 0] = np.nan  # one gauge has no April
    positions = pd.DataFrame({"lat": CELLS.lat[sites], "lon": CELLS.lon[sites], "elevation": 2000 - below})
    return Record(MONTHS, values, Sites.of_positions(positions.rename(index=str)), {})


def model_of(gauges, basin_total=None):
    return GaugeCorrection(GaugePairs.of(gauges, GRID), {}, BASIN.basin, basin_total)


@pytest.fixture(scope="module")
def western():
    return model_of(gauges_at(WEST[::5], below=np.linspace(0, 600, len(WEST[::5]))))


@pytest.fixture(scope="module")
def fitted(western):
    return western.fit(GRID, EVERY)


@pytest.fixture(scope="module")
def dense(western):
    """The posterior, and a function from the gauges to keep to GPflow's own `GPR` on rows of (site, month, gauge)."""
    posterior = western.posterior(GRID, EVERY)
    import gpflow

    from downscaler.model.gp.correction import MONTHS as CIRCLE

    gp, normals = posterior.gp, posterior.normals

    class Joint(gpflow.kernels.Kernel):
        def K(self, X, X2=None):
            (site, month, gauge), (site2, month2, gauge2) = (
                np.array(x).T.astype(int) for x in (X, X if X2 is None else X2)
            )
            cycle, here, there = gp.cycle(CIRCLE[month], CIRCLE[month2]), gp.places[site], gp.places[site2]
            same = (gauge[:, None] == gauge2) & (gauge2 >= 0)
            noise = same * (gp.siting + gp.per_gap * normals.gap[gauge2] ** 2) * (1 + gp.share * cycle)
            return gp.lasting(here, there) + gp.seasonal(here, there) * cycle + noise

        def K_diag(self, X):
            raise NotImplementedError

    def regression(keep):
        month, gauge = np.nonzero(np.isfinite(normals.log_ratio) & keep)
        sampling = gp.likelihood.variance(normals.sampling[month, gauge, None])
        data = np.c_[normals.site[gauge], month, gauge].astype(float), normals.log_ratio[month, gauge, None]
        variance = gpflow.functions.Linear(np.eye(4)[:, 3:], np.zeros(1))  # the fourth column
        kernel = Joint(active_dims=[0, 1, 2])
        return gpflow.models.GPR(
            (np.c_[data[0], sampling], data[1]), kernel, likelihood=gpflow.likelihoods.Gaussian(variance)
        )

    return posterior, regression


def predicted(regression, sites, gauge=-1):
    rows = np.array([(site, month, gauge, 0) for month in range(12) for site in sites], dtype=float)
    mean, covariance = regression.predict_f(rows, full_cov=True)
    return mean.numpy().reshape(12, -1), covariance.numpy()[0]


def test_the_posterior_is_that_of_dense_gpflow(dense):
    posterior, regression = dense
    sites, whole = np.arange(0, 240, 7), regression(True)
    mean, covariance = predicted(whole, sites)
    np.testing.assert_allclose(posterior.gp.log_marginal_likelihood(), whole.log_marginal_likelihood(), rtol=1e-6)
    np.testing.assert_allclose(posterior.mean()[:, sites], mean, atol=1e-6)
    np.testing.assert_allclose(posterior.variance()[:, sites].ravel(), covariance.diagonal(), atol=1e-6)
    weights = np.random.default_rng(0).random(mean.shape)
    found = posterior.covariance_with_sum(weights, sites)[:, sites]
    np.testing.assert_allclose(found.ravel(), covariance @ weights.ravel(), atol=1e-5)
    normals = posterior.normals
    unseen, _ = predicted(regression(np.arange(len(normals.site)) != 3), normals.site[[3]], 3)
    np.testing.assert_allclose(posterior.leave_one_out()[0][:, 3], normals.log_ratio[:, 3] - unseen[:, 0], atol=1e-6)


def test_the_truth_is_found_among_the_gauges_and_the_correction_fades_beyond_them(fitted):
    error, spread = (np.log(fitted.monthly) - TRUTH)[:, WEST], fitted.uncertainty.spread
    assert np.sqrt(np.mean(error**2)) < 0.1
    assert np.mean(np.abs(error) < 1.645 * spread[:, WEST]) > 0.85
    far = CELLS.lon > 76
    np.testing.assert_allclose(fitted.monthly[:, far], 1, atol=0.01)
    assert spread[:, far].min() > 3 * spread[:, WEST].mean()


def test_a_gauge_far_below_its_cell_counts_for_less():
    sites = WEST[::8]
    is_odd = np.arange(len(sites)) == 3
    level, deep = (
        model_of(gauges_at(sites, -1.0 * is_odd, below * is_odd)).posterior(GRID, EVERY) for below in (0, 2000)
    )
    errors = [np.abs(posterior.mean() - TRUTH)[:, sites[3]].mean() for posterior in (level, deep)]
    assert errors[1] < errors[0] / 2


def test_members_keep_the_mean_and_have_the_posteriors_spread(fitted, dense):
    draws = np.array([fitted.uncertainty.draw(("a run",), draw) for draw in range(2000)])
    np.testing.assert_allclose(draws.mean(axis=0), 1, atol=0.02)
    sites = np.arange(0, 240, 3)
    _, covariance = predicted(dense[1](True), sites)
    logs = np.log(draws[..., sites]).reshape(len(draws), -1)
    np.testing.assert_allclose(logs.std(axis=0), np.sqrt(covariance.diagonal()), rtol=0.1)
    np.testing.assert_allclose(logs.mean(axis=1).std(), np.sqrt(covariance.mean()), rtol=0.1)
    assert not np.allclose(draws[0], fitted.uncertainty.draw(("another run",), 0))


@pytest.mark.parametrize("bounds", [(800, 900), (300, 350), (100, 3000)])
def test_a_stated_range_holds_for_every_member(western, fitted, bounds):
    correction = replace(western, basin_total=bounds).fit(GRID, EVERY)
    years = (
        correction.applied(GRID, EVERY).values
        * pd.period_range("2000", periods=120, freq="M").days_in_month.values[:, None]
    )
    normal = years.reshape(10, 12, -1).mean(axis=0) * BASIN.basin
    draws = np.array([correction.uncertainty.draw(("a run",), draw) for draw in range(1000)])
    totals = (draws * normal).sum(axis=(1, 2))
    assert 0.998 * bounds[0] < totals.min() < totals.max() < 1.002 * bounds[1]
    np.testing.assert_allclose(totals.mean(), normal.sum(), rtol=0.005)
    np.testing.assert_allclose(draws.mean(axis=0), 1, atol=0.04)
    moved = np.abs(np.log(correction.monthly / fitted.monthly))
    if bounds == (100, 3000):  # it says nothing new
        assert moved.max() < 0.03
    else:
        assert moved[:, WEST].mean() < moved[:, CELLS.lon > 74].mean() / 2


def test_a_large_network_and_a_large_grid_give_nearly_the_same(western, fitted, monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_GAUGES", 9)
    monkeypatch.setattr(fitting, "_LANDMARKS", 80)
    monkeypatch.setattr(fitting, "_MODES", 30)
    thinned = western.fit(GRID, EVERY)
    assert np.abs(np.log(thinned.monthly / fitted.monthly)).mean() < 0.03
    assert thinned.uncertainty.patterns.shape == (30, 240)
    spreads = [stats.tstd(each.uncertainty.of_totals(BASIN)[:, 0]) for each in (thinned, fitted)]
    np.testing.assert_allclose(*spreads, rtol=0.25)


def test_what_cannot_be_fitted_is_refused():
    gauges = gauges_at(WEST[::8])
    swapped = replace(gauges.sites, frame_lat=gauges.sites.lon, frame_lon=gauges.sites.lat)
    for words, attempt in {
        "swapped": lambda: model_of(replace(gauges, sites=swapped)),
        "only a grid": lambda: GaugePairs.of(gauges, gauges),
        "shares 3 years": lambda: model_of(gauges.during(MONTHS[24] > MONTHS)).fit(GRID, EVERY),
        "Check the units": lambda: model_of(replace(gauges, values=30 * gauges.values)).fit(GRID, EVERY),
        "in mm a year": lambda: model_of(gauges, (1.5, 2.5)).fit(GRID, EVERY),
        "the least, then the most": lambda: model_of(gauges, (900, 800)).fit(GRID, EVERY),
        "all twelve": lambda: model_of(gauges, (700, 800)).fit(GRID, calendar_month(MONTHS) < 6),
    }.items():
        with pytest.raises(InputError, match=words):
            attempt()
