from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pytest

from downscaler import FitError, job
from downscaler.core.calendars import months_of
from downscaler.model.gp import algebra, device, site_gps
from downscaler.model.gp.gibbs import Gibbs
from downscaler.model.methods import basin_gps, single_location
from downscaler.model.methods.additive import Standardiser, stratified
from downscaler.model.methods.basin_gps import Cluster, NonStationary, WholeBasin
from downscaler.model.methods.registry import method_named
from downscaler.stats.groups import monthly_mean
from tests.helpers import fitted, toy_training

GPS = ["single-location", "cluster", "whole-basin", "non-stationary"]
PAPER = job.Method(name="whole-basin", form="paper")


def rows_of(data, standardiser, features):
    """A row per month and site: time, two scores, the local input, latitude and longitude."""
    columns = [features.months[:, None] / 12, *standardiser.inputs(features), data.sites.lat, data.sites.lon]
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


@pytest.mark.parametrize("method", [WholeBasin, NonStationary])
def test_the_low_rank_gp_is_dense_gpflow(method):
    import gpflow
    import tensorflow as tf

    whole = toy_training(years=6)
    data = whole.during(np.arange(72) < 60)
    data.latent[::7, 2] = np.nan
    regimes = method.regimes(data, PAPER)[0]
    gp, standardiser = method.gp(data, PAPER, regimes[0])
    gp.set_parameters([value + np.random.default_rng(0).normal(0, 0.3, value.shape) for value in gp.get_parameters()])

    def terms(additive, dims):
        stock = [gpflow.kernels.Matern32(active_dims=[dim]) for dim in dims]
        for number, kernel in enumerate(stock):
            kernel.variance, kernel.lengthscales = additive.variances[number], additive.lengthscales[number]
        return stock

    class Stock(gpflow.kernels.Kernel):
        """GPflow's kernels with the model's parameters, on every row."""

        def K(self, X, X2=None):
            X2 = X if X2 is None else X2
            monthly = reduce(add, (k(X[:, :3], X2[:, :3]) for k in (gp.time_kernel, *terms(gp.month_kernel, [1, 2]))))
            return monthly + terms(gp.local_kernel, [3])[0](X, X2) + gp.space_kernel(X[:, 4:], X2[:, 4:])

        def K_diag(self, X):
            return tf.linalg.diag_part(self.K(X))

    y = standardiser.climatology.remove(data.latent, data.months)
    dense = gpflow.models.GPR(
        (rows_of(data, standardiser, data.features)[np.isfinite(y)], y[np.isfinite(y)][:, None]), Stock()
    )
    with tf.GradientTape(persistent=True) as tape:
        dense.likelihood.variance = gp.noise
        fast, slow = gp.log_marginal_likelihood(), dense.log_marginal_likelihood()
    assert float(fast) == pytest.approx(float(slow), abs=0.05)
    for ours, theirs in zip(*(tape.gradient(value, gp.trainable_variables) for value in (fast, slow)), strict=True):
        if np.size(ours):
            np.testing.assert_allclose(ours, theirs, atol=0.05, rtol=0.01)
    unseen = whole.features.during(slice(60, None))
    expected = dense.predict_f(rows_of(data, standardiser, unseen).reshape(-1, 6))[0].numpy().reshape(12, -1)
    predicted = method.condition(PAPER, regimes, [(gp.get_parameters(), {})], {}, data).predict(unseen)
    np.testing.assert_allclose(standardiser.climatology.remove(predicted, unseen.months), expected, atol=5e-3)


@pytest.mark.parametrize("gpu", [False, True])
def test_each_devices_algebra_is_numpys(monkeypatch, gpu):
    import tensorflow as tf

    monkeypatch.setattr(device, "has_gpu", lambda: gpu)
    outer = np.random.default_rng(0).standard_normal((3, 5, 8))
    matrices = outer @ outer.swapaxes(1, 2)
    inverse, log_determinant = algebra.inverse_and_log_determinant(tf.constant(matrices))
    np.testing.assert_allclose(inverse, np.linalg.inv(matrices))
    np.testing.assert_allclose(log_determinant, np.linalg.slogdet(matrices)[1])
    a, b = tf.constant(outer[0]), tf.constant(matrices[1])
    np.testing.assert_allclose(algebra.sandwich(a, b, transposed=True), outer[0].T @ matrices[1] @ outer[0])
    np.testing.assert_allclose(algebra.sandwich(tf.transpose(a), b), outer[0].T @ matrices[1] @ outer[0])
    assert np.isnan(algebra.inverse_factor(tf.constant(-matrices))).any(axis=(1, 2)).all()


def test_a_kernel_from_half_of_the_sites_predicts_as_well(monkeypatch):
    data, options = toy_training(rows=6, columns=8), job.Method(name="whole-basin")
    errors = [np.mean((fitted(WholeBasin, data, options)[1].mean - data.latent) ** 2)]
    monkeypatch.setattr(basin_gps, "SITES_FOR_KERNEL", 24)
    errors.append(np.mean((fitted(WholeBasin, data, options)[1].mean - data.latent) ** 2))
    assert errors[1] == pytest.approx(errors[0], rel=0.03)


def test_the_gibbs_kernel_by_its_formula():
    places = np.random.default_rng(0).random((6, 2))
    kernel = Gibbs(places, np.array([0.3, 0.5]))
    kernel.white.assign(np.random.default_rng(1).standard_normal(kernel.white.shape))
    scales = kernel.lengthscales_at(places).numpy()
    assert np.ptp(np.log(scales), axis=0).min() > 0.2
    for i, j in np.ndindex(6, 6):
        squares = scales[i] ** 2 + scales[j] ** 2
        expected = np.sqrt(2 * scales[i] * scales[j] / squares).prod() * np.exp(
            -((places[i] - places[j]) ** 2 / squares).sum()
        )
        assert float(kernel(places)[i, j]) == pytest.approx(expected)


def stock_site(x, y, parameters):
    import gpflow
    from gpflow.kernels import Matern32, Periodic, SquaredExponential

    value = np.exp(parameters)
    periodic = Periodic(SquaredExponential(lengthscales=value[1], active_dims=[0]), period=1.0)
    time, inputs = (
        Matern32(value[0], value[2], active_dims=[0]),
        [Matern32(value[4 + d], value[7 + d], active_dims=[1 + d]) for d in range(3)],
    )
    model = gpflow.models.GPR((x, y[:, None]), sum(inputs, periodic * time), noise_variance=value[3])
    order = [time.variance, periodic.base_kernel.lengthscales, time.lengthscales, model.likelihood.variance]
    return model, [*order, *(k.variance for k in inputs), *(k.lengthscales for k in inputs)]


def test_batched_sites_are_dense_gpflow():
    import tensorflow as tf

    data = toy_training(rows=1, columns=3)
    data.latent[::5, 1] = np.nan
    standardiser = Standardiser.fit(data, paper=True, by_site=True)
    x, y = (
        rows_of(data, standardiser, data.features)[..., :4],
        standardiser.climatology.remove(data.latent, data.months),
    )
    sites = site_gps.SiteData.of(y, data.months, standardiser.inputs(data.features))
    parameters = single_location.first_guess(3, paper=True) + np.random.default_rng(0).normal(0, 0.4, (3, 10))
    loss, gradient, _, alpha = sites.step(parameters)
    later, grid = months_of((2007, 2007)), np.linspace(-2, 2, 12)
    time, curves = sites.terms(parameters, alpha, later, np.tile(grid, (3, 1)))
    for site in range(3):
        valid = np.isfinite(y[:, site])
        model, variables = stock_site(x[valid, site], y[valid, site], parameters[site])
        with tf.GradientTape() as tape:
            expected = model.training_loss()
        slopes = tape.gradient(expected, [v.unconstrained_variable for v in variables])
        by_log = [
            float(slope * v / tf.sigmoid(v.unconstrained_variable)) for slope, v in zip(slopes, variables, strict=True)
        ]
        assert loss[site] == pytest.approx(float(expected), abs=1e-5)
        np.testing.assert_allclose(gradient[site], by_log, atol=1e-4)
        np.testing.assert_allclose(
            time[site] + curves[site].sum(axis=0),
            model.predict_f(np.c_[later / 12, grid, grid, grid])[0][:, 0],
            atol=1e-6,
        )


@pytest.mark.parametrize("form", ["anomalies", "paper"])
@pytest.mark.parametrize("name", GPS)
def test_2100_keeps_its_seasonal_cycle(name, form):
    data = toy_training()
    model, unseen = fitted(method_named(name), data, job.Method(name=name, form=form))
    late = replace(data.features, months=data.months + 12 * 95, real=False)
    cycle, observed = (monthly_mean(values.mean(axis=1), data.months) for values in (model.predict(late), data.latent))
    np.testing.assert_allclose(cycle, observed, atol=0.2)
    assert np.ptp(cycle) > 0.7
    assert np.mean((unseen.mean - data.latent) ** 2) < 0.35 * data.latent.var()
    variance = model.describe()["variance_by_feature"]
    assert variance["pr"] > 5 * variance["zg EOF 2"]


def test_regimes_ignore_position_and_sites_between_them_are_predicted():
    data = toy_training(rows=4, columns=5)
    kind = np.arange(20) % 2 * 1.0
    kind[7] = 0.5
    data = replace(data, latent=data.latent + 6 * kind)
    model, _ = fitted(Cluster, data, job.Method(name="cluster", clusters=2))
    assert model.maps()["regime"].tolist() == np.where(kind == 0.5, 0, 2 - kind).tolist()
    assert np.corrcoef(model.predict(data.features)[:, 7], data.latent[:, 7])[0, 1] > 0.85


def test_a_sample_is_stratified_by_location():
    counts = np.isfinite(stratified(np.ones((60, 12)), job.Method(name="cluster", sample=126))).sum(axis=0)
    assert (counts.sum(), counts.min(), counts.max()) == (126, 10, 11)


@pytest.mark.parametrize(("name", "place"), [("single-location", "30N 70E"), ("whole-basin", "the basin")])
def test_a_diverging_fit_is_named(name, place):
    data = toy_training()
    data.features.values[3, 0] = np.nan
    with pytest.raises(FitError, match=f"{place} diverged from both starts"):
        fitted(method_named(name), data, job.Method(name=name))
