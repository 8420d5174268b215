"""Scores from sums, against the whole arrays and plain loops."""

import numpy as np
import pytest
import scores as library
import xarray as xr

from downscaler.core.calendars import days_in, months_of
from downscaler.core.sites import Sites
from downscaler.job import PERCENTILE_EVENTS
from downscaler.products.skill import climate
from downscaler.products.skill.climate import Climate
from downscaler.products.skill.forecasts import Forecast, Truth
from downscaler.products.skill.scores import site_scores, summarise
from downscaler.products.skill.sums import Sums

MONTHS = months_of((2001, 2004))
SITES = Sites.of_grid(np.array([10.0, 60.0]), np.arange(3.0))  # of unequal areas
THRESHOLD = 1.5


def rain(rng, *shape):
    return np.maximum(rng.gamma(2, 1, shape) - 0.8, 0).astype(np.float32)


def sums_of(members, observed, months=MONTHS, sites=SITES, cuts=()):
    ones = np.ones(len(sites))
    thresholds = {event.name: THRESHOLD * ones for event in PERCENTILE_EVENTS}
    first, *later = (
        Sums.of(
            months[rows],
            [(Forecast(members[:, t], ones), Truth(observed[t], ones, thresholds)) for t in rows],
            sites.area,
        )
        for rows in np.split(np.arange(len(months)), cuts)
    )
    return sum(later, first)


@pytest.fixture(scope="module")
def case():
    """With dry months, gaps, a month that no site has, and a member that one site lacks."""
    rng = np.random.default_rng(0)
    members, observed = rain(rng, 20, 48, 6), rain(rng, 48, 6).astype(float)
    observed[rng.random(observed.shape) < 0.1] = observed[7] = members[3, :, 2] = np.nan
    return members, observed, sums_of(members, observed, cuts=[5, 6, 31])


def test_scores_are_those_of_the_whole_arrays(case):
    members, observed, sums = case
    ensemble, truth = xr.DataArray(members, dims=("m", "t", "s")), xr.DataArray(observed, dims=("t", "s"))
    crps = library.probability.crps_for_ensemble(ensemble, truth, "m", method="fair", preserve_dims="all")
    known = np.isfinite(observed)
    x, y = np.nanmean(members, axis=0)[known], observed[known]
    chance = ((members > THRESHOLD).sum(axis=0) / np.isfinite(members).sum(axis=0))[known]
    low, high = (bound[known] for bound in np.nanquantile(members, [0.05, 0.95], axis=0, method="weibull"))
    expected = {
        "crps": float(crps.mean()),
        "crps_ecdf": float(library.probability.crps_for_ensemble(ensemble, truth, "m", method="ecdf")),
        "r2": 1 - np.mean((x - y) ** 2) / y.var(),
        "r2_anomalies": 1 - np.mean((x - y) ** 2) / np.mean((y - 1) ** 2),
        "correlation": np.corrcoef(x, y)[0, 1],
        "coverage_90": np.mean((low <= y) & (y <= high)),
        "brier_wet90": np.mean((chance - (y > THRESHOLD)) ** 2),
        "frequency_dry10": np.mean(y < THRESHOLD),
    }
    found = summarise(sums, SITES)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    summer = np.isin(MONTHS % 12, [5, 6, 7])
    assert found["seasons"]["JJA"]["crps"] == pytest.approx(float(crps[summer].mean()), abs=1e-6)
    errors = np.nanmean((np.nanmean(members, axis=0) - observed)[summer] ** 2, axis=0)
    assert found["seasons"]["JJA"]["nse"] == pytest.approx(np.median(1 - errors / np.nanvar(observed[summer], axis=0)))
    np.testing.assert_allclose(site_scores(sums)["crps"], crps.mean("t"), atol=1e-6)
    counts = np.histogram(chance, [0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1])[0]
    assert found["reliability"]["wet90"]["count"] == counts[counts > 0].tolist()


def test_the_basin_is_the_area_mean_of_the_sites_that_were_observed():
    rng = np.random.default_rng(1)
    members, observed = rng.gamma(2, 1, (9, 48, 6)).astype(np.float32), rng.gamma(2, 1, (48, 6))
    observed[::3, 0] = observed[7] = np.nan
    counts, pairs = np.zeros(10), []
    for t in np.flatnonzero(np.isfinite(observed).any(axis=1)):
        weights = SITES.area * np.isfinite(observed[t])
        mean = np.average(np.nan_to_num(observed[t]), weights=weights)
        means = [np.average(member[t], weights=weights) for member in members]
        counts[sum(value < mean for value in means)] += 1  # nine members leave ten ranks
        pairs.append((np.median(means), mean))
    found, (x, y) = summarise(sums_of(members, observed, cuts=[20]), SITES), np.transpose(pairs)
    np.testing.assert_allclose(found["basin_rank_histogram"], counts / 47)
    assert found["basin_nse"] == pytest.approx(1 - np.mean((x - y) ** 2) / y.var(), abs=1e-5)


def test_members_that_are_right_at_each_site_but_independent_fail_the_basins_ranks():
    rng, months, sites = (
        np.random.default_rng(2),
        months_of((2001, 2020)),
        Sites.of_grid(np.arange(5.0), np.arange(5.0)),
    )
    found = summarise(sums_of(rain(rng, 19, 240, 25), rain(rng, 240, 1).repeat(25, axis=1), months, sites), sites)
    np.testing.assert_allclose(found["rank_histogram"], 0.1, atol=0.06)
    assert found["basin_rank_histogram"][0] + found["basin_rank_histogram"][-1] > 0.6


def test_bias_and_dry_shares_by_plain_loops(case):
    members, observed, sums = case
    ours, theirs = climate.held_out_climates(sums)
    x, y, dry_x, dry_y, count = np.zeros((5, 12, 6))
    for month, site in np.ndindex(12, 6):
        rows = [t for t in range(month, 48, 12) if np.isfinite(observed[t, site])]
        drawn = members[:, rows, site][np.isfinite(members[:, rows, site])]
        x[month, site], y[month, site], count[month, site] = drawn.mean(), observed[rows, site].mean(), len(rows)
        dry_x[month, site], dry_y[month, site] = np.mean(drawn == 0), np.mean(observed[rows, site] == 0)
    np.testing.assert_allclose(climate.relative_bias(ours, theirs) + 1, x / np.where(y > 0, y, np.nan), rtol=1e-5)
    np.testing.assert_allclose([ours.dry_share, theirs.dry_share], [dry_x, dry_y], atol=1e-6)
    direct = Climate.of(observed, MONTHS)
    np.testing.assert_allclose([direct.mean, direct.dry_share], [y, dry_y], atol=1e-6)

    found, days = climate.summarise(ours, theirs, SITES.area), days_in(MONTHS[:12])
    np.testing.assert_allclose(found["basin_relative_bias"], x @ SITES.area / (y @ SITES.area) - 1, atol=1e-5)
    windows = [np.arange(first, first + 3) % 12 for first in range(12)]
    biases = [days[rows] @ x[rows] / (days[rows] @ y[rows]) - 1 for rows in windows]
    np.testing.assert_allclose(found["three_month_bias"], np.quantile(biases, found["quantile_levels"]), atol=1e-5)
    winter = [11, 0, 1]
    shares = (np.average(dry[winter], weights=count[winter]) for dry in (dry_x, dry_y))
    assert found["dry_share"]["DJF"] == pytest.approx(dict(zip(("members", "observed"), shares, strict=True)))


def test_months_that_the_record_lacks_have_no_bias():
    summer = MONTHS[np.isin(MONTHS % 12, [5, 6, 7, 8])]
    observed = np.ones((len(summer), 6))
    found = climate.summarise(Climate.of(1.1 * observed, summer), Climate.of(observed, summer), SITES.area)
    np.testing.assert_allclose(found["basin_relative_bias"], [np.nan] * 5 + [0.1] * 4 + [np.nan] * 3, atol=1e-6)
    np.testing.assert_allclose(found["three_month_bias"], 0.1, atol=1e-6)
    assert list(found["dry_share"]) == ["JJA", "SON"]


def test_the_simulations_standard_error_is_that_of_a_mean():
    rng, months, ones = np.random.default_rng(3), months_of((2001, 2040)), np.ones((48, 200))
    batches = [Climate.of(rng.exponential(1, (480, 200)), months) for _ in range(10)]
    found = climate.summarise_simulation(batches, Climate.of(ones, MONTHS), ones[0])
    assert found["three_month_bias_error"][2] == pytest.approx(1 / np.sqrt(3 * 400), rel=0.1)
    assert np.mean(found["basin_relative_bias_error"]) == pytest.approx(1 / np.sqrt(200 * 400), rel=0.2)


def test_sums_of_many_sites_grow_with_the_months_only_by_a_sample():
    rng, sites = np.random.default_rng(4), Sites.of_grid(np.linspace(0, 9, 100), np.linspace(0, 9, 100))
    members, observed = rain(rng, 2, 24, 10_000), rain(rng, 24, 10_000)
    sums = sums_of(members, observed, MONTHS[:24], sites)
    assert sums.kept["members"].shape[-1] <= 2300
    found = summarise(sums, sites)["structure"]
    np.testing.assert_allclose(found["quantiles"], np.quantile(members, found["quantile_levels"]), rtol=0.05, atol=0.02)
