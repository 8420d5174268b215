import warnings

import numpy as np
import pytest
import xarray as xr
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from downscaler import job
from downscaler.core.calendars import first_days, months_of
from downscaler.model.methods.base import year_blocks
from downscaler.model.methods.estimators import Forest, Perceptron, SupportVectors
from downscaler.model.methods.linear import Pls, PlsPath
from downscaler.model.methods.qdm import Qdm
from tests.helpers import fitted, toy_training

RNG = np.random.default_rng(0)
X, NEW = RNG.standard_normal((120, 5)) * [3, 2, 1, 1, 0.5], RNG.standard_normal((30, 5))
Y = np.c_[X[:, 0] + np.sin(X[:, 1]), X[:, 1] - X[:, 2]] + 0.3 * RNG.standard_normal((120, 2))


def textbook_pls(x, y, count):
    """Weights, and each component's gain in explained variance, by deflation."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    weights, gains = [], []
    for _ in range(count):
        weights.append(np.linalg.svd(x.T @ y)[0][:, 0])
        score = x @ weights[-1]
        gains.append(((y.T @ score) ** 2).sum() / (score @ score))
        x, y = (part - np.outer(score, score @ part) / (score @ score) for part in (x, y))
    return np.transpose(weights), np.array(gains)


def test_vip_and_q2_match_values_worked_out_the_long_way():
    blocks = year_blocks(months_of((2000, 2009)))
    path, (weights, gains) = PlsPath.fit(X, Y, blocks, 3), textbook_pls(X, Y, 3)
    np.testing.assert_allclose(path.vip, np.sqrt(5 * (weights**2 * gains).sum(axis=1) / gains.sum()), atol=1e-4)
    total = ((Y - Y.mean(axis=0)) ** 2).sum()
    press = [
        sum(((PLSRegression(h, scale=False).fit(X[~b], Y[~b]).predict(X[b]) - Y[b]) ** 2).sum() for b in blocks)
        for h in (1, 2, 3)
    ]
    np.testing.assert_allclose(path.q2_cum, 1 - np.cumprod(press / (total - np.r_[0, gains.cumsum()[:2]])), atol=1e-4)
    np.testing.assert_allclose(path.r2y_cum, gains.cumsum() / total, atol=1e-5)
    assert PlsPath.fit(X, Y, blocks, 5).r2x_cum[-1] == pytest.approx(1)


def test_pls_drops_a_predictor_with_a_low_vip():
    data = toy_training(years=30)
    data.features.values[:, :2] = RNG.standard_normal((360, 2)) / np.sqrt(2)
    model, _ = fitted(Pls, data, job.Method(name="pls"))
    assert model.describe()["vip"]["zg"] < 0.8 < model.describe()["vip"]["pr"]
    assert not model.coefficients[:2].any()


def test_saved_arrays_predict_as_scikit_learn_does():
    settings = {"C": 2.0, "gamma": 0.1, "epsilon": 0.1}
    expected = [SVR(**settings).fit(X, y / y.std()).predict(NEW) * y.std() for y in Y.T]
    ours = SupportVectors.fit(X, Y, settings).predict(NEW).T
    np.testing.assert_allclose(ours, expected, atol=3e-3)  # libsvm stops at 1e-3
    settings = {"n_estimators": 20, "max_depth": 6}
    expected = RandomForestRegressor(random_state=0, **settings).fit(X, Y).predict(NEW)
    np.testing.assert_allclose(Forest.fit(X, Y, settings).predict(NEW), expected)
    for activation in ("tanh", "relu"):
        with warnings.catch_warnings(action="ignore"):
            stock = MLPRegressor(
                hidden_layer_sizes=[8, 8],
                activation=activation,
                alpha=0.5,
                solver="lbfgs",
                max_iter=150,
                random_state=0,
            ).fit(X, Y)
        perceptron = Perceptron.fit(X, Y, {"width": 8, "layers": 2, "activation": activation, "alpha": 1.0})
        np.testing.assert_allclose(perceptron.predict(NEW), stock.predict(NEW))


def test_qdm_gives_xsdbas_adjustment_on_the_training_years():
    import xsdba

    data = toy_training(years=40)
    warp, coarse = data.warp, data.features.at_sites(data.features.groups[1], with_cycle=True)
    ref, hist = (
        xr.DataArray(warp.back(v.copy()), {"time": first_days(data.months)}, ("time", "site"), attrs={"units": "mm/d"})
        for v in (data.latent, coarse)
    )
    expected = xsdba.QuantileDeltaMapping.train(ref, hist, nquantiles=20, kind="*", group="time.month").adjust(hist)
    ratio = warp.back(Qdm.on(data).predict(data.features)) / expected.transpose("time", "site").values
    assert np.quantile(np.abs(ratio - 1), 0.9) < 0.03
