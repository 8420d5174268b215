import numpy as np
import pytest
from scipy import stats

from downscaler.core.calendars import months_of, within
from downscaler.grids.regrid import CoarseField
from downscaler.job import Predictor
from downscaler.model.predictors.climate import FeatureClimate
from downscaler.model.predictors.encoder import Encoder
from downscaler.stats.slow import slow_part
from downscaler.stats.warp import Warp

PRESENT, RUN, REFERENCE = months_of((1970, 2019)), months_of((1950, 2100)), (1970, 2019)


def fit(values, change="gcm", **spec):
    field = CoarseField(PRESENT, values, {"reanalysis": {}})
    return Encoder.fit(
        Predictor(**spec), field, np.ones(values.shape[1]), Warp(1 / 3, 0.01), reference=REFERENCE, change=change
    ), field


def test_the_slow_part_follows_each_seasons_trend_to_the_ends():
    trend = ((RUN - RUN.mean()) / 600 * (2 + np.cos(2 * np.pi * RUN / 12)))[:, None]
    noisy = trend + np.random.default_rng(0).normal(0, 0.3, trend.shape)
    assert np.abs(slow_part(noisy, RUN) - trend).max() < 0.3


@pytest.mark.parametrize(("change", "shift"), [("gcm", 0), ("predictors", 3.4)])
def test_warming_passes_for_weather_only_if_asked(change, shift):
    rng = np.random.default_rng(0)
    encoder, _ = fit(20 * rng.lognormal(0, 0.1, (len(PRESENT), 1)), change, variable="prw", mean=True)
    moistening = np.exp(0.005 * np.maximum(RUN / 12 - 2020, 0))[:, None]
    scores = encoder.of_gcm(CoarseField(RUN, 9 * moistening * rng.lognormal(0, 0.1, (len(RUN), 1)), {}), REFERENCE)
    assert scores[within(RUN, (2076, 2100))].mean() == pytest.approx(shift, abs=0.3)


def test_cells_missing_at_times_are_left_out_and_a_gcms_gaps_are_bridged():
    rng = np.random.default_rng(0)
    patterns = rng.normal(0, 20, (2, 12))
    values = 280 + rng.standard_normal((len(PRESENT), 2)) @ patterns / 10
    gappy = values.copy()
    gappy[::7, 3] = np.nan
    encoder, field = fit(gappy, "predictors", variable="ta", level=850, eofs=2)
    assert encoder.left_out.tolist() == [3]
    values[5, :3] = np.nan
    np.testing.assert_allclose(
        encoder.of_gcm(CoarseField(PRESENT, values, {}), REFERENCE), encoder.of_reanalysis(field), atol=0.25
    )


def test_a_lag_shifts_the_scores():
    values = np.random.default_rng(0).normal(280, 1, (len(PRESENT), 1))
    now, lagged = (e.of_reanalysis(f) for e, f in (fit(values, variable="tas", lag=lag) for lag in (0, 2)))
    np.testing.assert_allclose(lagged[2:], now[:-2])


def test_the_nao_is_azores_less_iceland_each_standardised():
    values = np.random.default_rng(0).normal(101e3, [200, 700], (len(PRESENT), 2))
    encoder, field = fit(values, "predictors", index="nao")
    assert np.corrcoef(encoder.of_reanalysis(field)[:, 0], stats.zscore(values) @ [1, -1])[0, 1] > 0.99


def test_a_smooth_gcm_gets_the_observed_covariance_and_skew_and_keeps_its_weather():
    rng = np.random.default_rng(0)
    observed = (rng.gamma(6, 1, (len(PRESENT), 3)) - 6) * [0.4, 0.2, 0.1]
    own = rng.standard_normal((len(RUN), 1)) * [2, 0.6, -0.2]  # one degree of freedom
    harmonised = FeatureClimate.fit(observed, PRESENT).harmonise(own, RUN, REFERENCE, 3)
    mapped = harmonised.given(rng.standard_normal(own.shape), RUN)
    present = mapped[within(RUN, REFERENCE)]
    np.testing.assert_allclose(present.std(axis=0), observed.std(axis=0), rtol=0.06)
    np.testing.assert_allclose(np.corrcoef(present.T), np.corrcoef(observed.T), atol=0.12)
    kept = stats.skew(present) / stats.skew(observed)  # shrunk on purpose
    assert ((kept > 0.55) & (kept < 1.1)).all()
    assert np.corrcoef(mapped[:, 0], own[:, 0])[0, 1] > 0.9


def test_simulated_weather_goes_beyond_the_record():
    rng = np.random.default_rng(0)
    observed = rng.standard_normal((len(PRESENT), 2))
    simulated = FeatureClimate.fit(observed, PRESENT).simulate(months_of((0, 2999)), rng)
    np.testing.assert_allclose(np.quantile(simulated, [0.001, 0.999]), [-3.09, 3.09], atol=0.3)
    assert simulated.max() > observed.max()
