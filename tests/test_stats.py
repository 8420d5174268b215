from dataclasses import astuple
from itertools import combinations

import numpy as np
import pytest
import scores.probability
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from downscaler.core.calendars import months_of
from downscaler.stats.bma import bma_weights
from downscaler.stats.cycles import mean_cycle
from downscaler.stats.gev import GeneralisedNormal, Gev
from downscaler.stats.l_moments import LMoments, weighted_moments
from downscaler.stats.linear import leading_patterns, with_memory
from downscaler.stats.scores import covered, crps, quantile
from downscaler.stats.slow import slow_part
from downscaler.stats.warp import Warp

SEEDS = st.integers(0, 10**6)


@given(seed=SEEDS, count=st.integers(3, 40), method=st.sampled_from(["fair", "ecdf"]))
def test_crps_agrees_with_the_scores_package(seed, count, method):
    rng = np.random.default_rng(seed)
    members, observed = rng.gamma(2, 1, (count, 7)), rng.gamma(2, 1, 7)
    members[0, :3] = np.nan
    expected = scores.probability.crps_for_ensemble(
        xr.DataArray(members, dims=("m", "x")),
        xr.DataArray(observed, dims="x"),
        "m",
        method=method,
        preserve_dims="all",
    )
    np.testing.assert_allclose(crps(np.sort(members, axis=0), observed, fair=method == "fair"), expected, atol=1e-12)


@given(seed=SEEDS, count=st.integers(2, 40), level=st.floats(0, 1))
def test_quantiles_are_weibulls(seed, count, level):
    members = np.random.default_rng(seed).random((count, 4))
    members[0, 0] = np.nan
    np.testing.assert_allclose(
        quantile(np.sort(members, axis=0), level), np.nanquantile(members, level, axis=0, method="weibull")
    )


@given(seed=SEEDS, count=st.integers(2, 40), level=st.floats(0, 1))
def test_three_eighths_gives_bloms_quantile(seed, count, level):
    members = np.random.default_rng(seed).random((count, 4))
    expected = np.quantile(members, level, axis=0, method="normal_unbiased")
    np.testing.assert_allclose(quantile(np.sort(members, axis=0), level, 3 / 8), expected)


def test_the_slow_part_of_a_long_straight_line_is_that_line():
    months = months_of((1951, 2010))
    line = 0.1 * (months // 12 - 1980.5)[:, None]
    np.testing.assert_allclose(slow_part(line + np.sin(np.pi * months / 6)[:, None], months), line, atol=1e-6)


def test_twenty_members_of_the_right_distribution_cover_ninety_per_cent():
    values = np.random.default_rng(0).standard_normal((21, 50_000))
    assert covered(np.sort(values[1:], axis=0), values[0]).mean() == pytest.approx(0.9, abs=0.005)


@given(power=st.floats(0.1, 1), seed=SEEDS)
def test_the_warp_turns_back(power, seed):
    rain, warp = np.random.default_rng(seed).gamma(0.5, 4, 50), Warp(power, 0.01)
    np.testing.assert_allclose(warp.back(warp.forward(rain)), rain, atol=1e-9)


def test_the_pooled_warp_is_scipys_box_cox():
    rain = np.random.default_rng(0).gamma(2, 1, (600, 5))
    warp = Warp.fit(rain, months_of((1951, 2000)), pooled=True)
    assert warp.power == pytest.approx(stats.boxcox(rain.ravel() + warp.offset)[1], abs=0.02)


@given(seed=SEEDS)
def test_the_seasonal_cycle_is_least_squares_on_the_valid_months(seed):
    rng, months = np.random.default_rng(seed), months_of((2000, 2009))
    values = rng.standard_normal((120, 1))
    values[rng.choice(np.arange(12, 120), 30)] = np.nan
    angle = 2 * np.pi * months / 12
    design = np.column_stack([np.ones(120), *(f(k * angle) for k in (1, 2, 3) for f in (np.sin, np.cos))])
    valid = np.isfinite(values[:, 0])
    np.testing.assert_allclose(
        mean_cycle(values, months),
        design[:12] @ np.linalg.lstsq(design[valid], values[valid], rcond=None)[0],
        atol=1e-8,
    )


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_patterns_are_the_singular_vectors(shape):
    values = np.random.default_rng(0).standard_normal(shape)
    patterns, spread = leading_patterns(values, 4)
    _, singular, vectors = np.linalg.svd(values)
    np.testing.assert_allclose(np.abs(patterns @ vectors[:4].T), np.eye(4), atol=1e-9)
    np.testing.assert_allclose(spread, singular[:4] / np.sqrt(shape[0]))


def test_memory_is_autoregressive():
    series = with_memory(np.random.default_rng(0).standard_normal((10**5, 2)), np.array([0, 0.6]))
    for lag in range(4):
        np.testing.assert_allclose(
            (series[lag:] * series[: len(series) - lag]).mean(axis=0), np.array([0, 0.6]) ** lag, atol=0.02
        )


@given(seed=SEEDS, count=st.integers(3, 12))
def test_l_moments_are_the_means_over_all_pairs_and_triples(seed, count):
    values = np.random.default_rng(seed).gamma(2, 1, count)
    scale = np.mean([(high - low) / 2 for low, high in combinations(sorted(values), 2)])
    third = np.mean([(high - 2 * middle + low) / 3 for low, middle, high in combinations(sorted(values), 3)])
    found = LMoments.of_sample(np.append(values, np.nan))
    np.testing.assert_allclose(astuple(found), [values.mean(), scale, third / scale], atol=1e-9)


@pytest.mark.parametrize("k", [-0.2, 0.0, 0.25])
def test_the_gev_agrees_with_scipy(k):
    truth = stats.genextreme(k, 5, 2)
    gev = Gev.of_moments(LMoments.of_sample(truth.rvs(200_000, random_state=0)))
    assert gev.level(100) == pytest.approx(truth.isf(0.01), rel=0.015)
    assert gev.exceedance(truth.isf(0.05)) == pytest.approx(0.05, rel=0.04)
    assert gev.density(6.0) == pytest.approx(truth.pdf(6), rel=0.015)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_generalised_normal_is_scipys_lognormal(sign):
    truth = stats.lognorm(0.5, 3, 2)
    fitted = GeneralisedNormal.of_moments(LMoments.of_sample(sign * truth.rvs(200_000, random_state=0)))
    level = sign * truth.ppf(0.5 + 0.49 * sign)
    assert fitted.level(100) == pytest.approx(level, rel=0.01)
    assert fitted.exceedance(level) == pytest.approx(0.01, rel=0.1)


def test_influence_gives_the_sampling_error_of_the_moments():
    moments, influence = weighted_moments(np.random.default_rng(0).gumbel(size=(2000, 200)))
    np.testing.assert_allclose(np.sqrt((influence**2).mean(axis=(1, 2)) / 200), moments.std(axis=1), rtol=0.05)


def test_model_averaging_recovers_known_weights():
    rng, weights = np.random.default_rng(0), [0.6, 0.3, 0.1, 0.0]
    forecasts = rng.normal(0, 2, (4, 5000))
    observed = forecasts[rng.choice(4, 5000, p=weights), np.arange(5000)] + rng.normal(0, 0.5, 5000)
    np.testing.assert_allclose(bma_weights(forecasts, observed), weights, atol=0.025)
