"""The default method under coarse precipitation, and the statistics that it stands on."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from downscaler.core.calendars import months_of
from downscaler.core.geometry import Extent
from downscaler.core.sites import Sites
from downscaler.grids.coarse import CoarseGrid
from downscaler.inputs.target import Record
from downscaler.job import Method
from downscaler.model.cell_means import CellMeans, support_of
from downscaler.model.methods import base, local
from downscaler.model.methods.base import Training, year_blocks
from downscaler.model.methods.bcsd import Bcsd
from downscaler.model.methods.modal import Modal
from downscaler.model.predictors.features import Features, Group
from downscaler.stats.kriging import LENGTHSCALE, Support, area_to_point
from downscaler.stats.pycnophylactic import OVERSHOOT, smooth_ratios
from downscaler.stats.sparse_maps import NeighbourMap, from_neighbours, row_shares
from downscaler.stats.warp import Warp
from tests.helpers import fitted

SEEDS = st.integers(0, 10**6)
GRID = CoarseGrid(Extent((30, 38), (70, 78)), 2.0)
SITES = Sites.of_grid(np.arange(30.5, 38), np.arange(70.5, 78))
MEANS = row_shares(sparse.csr_array(GRID.cell_of(SITES.lat, SITES.lon) == np.arange(16)[:, None], dtype=float))
WARP = Warp(1 / 3, 0.01)


def weather(years=8, seed=0):
    """Generated: a smooth field, in which odd sites also feel a gradient and even ones another predictor."""
    rng, months = np.random.default_rng(seed), months_of((2000, 1999 + years))
    field = rng.multivariate_normal(np.zeros(64), np.exp(-cdist(SITES.points, SITES.points) / 600), len(months))
    other = rng.standard_normal((len(months), 1))
    own = np.where(np.arange(64) % 2, np.roll(field, 16, axis=1) - field, 0.3 * other)
    normal = 1.3 + 0.3 * np.cos(2 * np.pi * (months[:, None] / 12 + SITES.lat / 20))
    pr = (normal * (1 + 0.15 * field + 0.1 * own)) ** 3
    record, coarse = Record(months, pr, SITES, {}), pr @ MEANS.T
    kept = CellMeans.fit(record, coarse, MEANS, GRID, np.arange(16), WARP.offset)
    features = Features(months, other, (Group("prw mean", 0, 1, np.zeros((12, 1))),), real=True, coarse=coarse)
    return Training(WARP.forward(pr), features, SITES, {}, WARP, support_of(GRID, np.arange(16), kept, SITES)), kept


def dense_gp(prior, problem, site, rows):
    """The same prior from GPflow's own kernels, on the month, the weight and then the inputs."""
    import gpflow
    from gpflow.kernels import Constant, Cosine, Linear

    reach = prior.contrasts.lengthscales.numpy()
    contrasts = prior.contrasts.variance.numpy() * np.exp(-problem.distances[site] / reach)
    variances = np.r_[prior.level.variance.numpy(), contrasts, prior.others.variance.numpy()]
    season = Constant(1.0) + Cosine(prior.season.variance.numpy(), 12.0, active_dims=[0])
    kernel = season * Linear(variances, active_dims=slice(2, None)) + Constant(100.0)
    for order in range(1, 7):
        kernel += Cosine(prior.cycle.variance.numpy() * order ** -prior.roughness.numpy(), 12 / order, active_dims=[0])

    class OverTheWeight(gpflow.functions.Function):
        def __call__(self, X):
            return prior.likelihood.variance / X[:, 1:2] ** 2

    x = np.c_[problem.months % 12, problem.weights[site], problem.inputs()[site]]
    rows = rows & (problem.weights[site] > 0)
    data = x[rows], problem.targets[site][rows, None]
    return gpflow.models.GPR(data, kernel, likelihood=gpflow.likelihoods.Gaussian(OverTheWeight())), x


def test_the_batch_is_a_dense_gpflow_model_at_each_site():
    import tensorflow as tf

    from downscaler.model.gp.local import SharedHyperparameters

    data, _ = weather(years=7)
    data.latent[5:40:3, 1] = np.nan
    kriging = local.kriging_at(data, slice(3))
    problem, learnt = local.LocalProblem(data, slice(3), kriging), local.learn_hyperparameters(data)
    gps = SharedHyperparameters(problem.inputs(), data.months % 12, problem.targets, problem.weights, problem.distances)
    gps.prior.set_parameters(learnt.parameters)
    method, held_out = local.LocalGPs.at(data, learnt, slice(3), kriging)

    def latent(site, rows):
        model, x = dense_gp(gps.prior, problem, site, rows)
        residual = model.predict_f(x)[0].numpy()[:, 0] * problem.size[site]
        kriged = data.features.coarse_roots(WARP)[:, problem.cells[site]] @ problem.kriging[site]
        return (problem.amplitude[site] * (kriged + residual) - 1) / WARP.power

    def dense_evidence():
        return sum(float(dense_gp(gps.prior, problem, site, True)[0].log_marginal_likelihood()) for site in range(3))

    for site in range(3):
        np.testing.assert_allclose(method.predict(data.features)[:, site], latent(site, True), atol=1e-4)
        for block in year_blocks(data.months)[::2]:
            np.testing.assert_allclose(held_out[block, site], latent(site, ~block)[block], atol=1e-4)

    with tf.GradientTape() as tape:
        evidence = gps.log_marginal_likelihood()
    assert float(evidence) == pytest.approx(dense_evidence(), rel=1e-8)
    gradient, direction = tape.gradient(evidence, gps.trainable_variables), np.linspace(-1, 1, 8)
    gps.prior.set_parameters(learnt.parameters + 1e-5 * direction)
    assert (dense_evidence() - float(evidence)) / 1e-5 == pytest.approx(direction @ gradient, rel=1e-2)


def test_the_local_gps_find_what_kriging_cannot_and_batches_change_nothing(monkeypatch):
    data, _ = weather(years=20)
    (method, ours), (_, theirs) = (fitted(kind, data, Method()) for kind in (Modal, Bcsd))
    assert np.mean((ours.mean - data.latent) ** 2) < 0.8 * np.mean((theirs.mean - data.latent) ** 2)
    monkeypatch.setattr(base, "_LEAST_BATCHES", 1)
    in_batches = fitted(Modal, data, Method())[0]
    np.testing.assert_allclose(in_batches.predict(data.features), method.predict(data.features), atol=1e-5)


def test_asking_for_modes_gives_global_modes():
    assert fitted(Modal, weather()[0], Method(modes=2))[0].describe()["modes"] == 2


def test_bcsd_recovers_a_fixed_pattern_times_a_uniform_ratio():
    data, _ = weather()
    rng = np.random.default_rng(0)
    pr = rng.uniform(1, 5, 64) * rng.gamma(4, 0.25, (len(data.months), 1))
    warp = Warp(1 / 3, 0.0)
    data = replace(data, latent=warp.forward(pr), features=replace(data.features, coarse=pr @ MEANS.T), warp=warp)
    method, held_out = fitted(Bcsd, data, Method(name="bcsd"))
    for latent in (method.predict(data.features), held_out.mean):
        np.testing.assert_allclose(warp.back(latent), pr, rtol=1e-4)


def test_kriging_from_points_is_gpflows_posterior_mean():
    import gpflow

    rng = np.random.default_rng(0)
    known, wanted, values = SITES.points[rng.permutation(64)[:12]], SITES.points, rng.standard_normal((12, 1))
    cells, weights = area_to_point(Support(known[:, None], np.ones((12, 1))), wanted)
    kernel = gpflow.kernels.Matern32(lengthscales=LENGTHSCALE) + gpflow.kernels.Constant(1e5)
    centre = known.mean(axis=0)
    dense = gpflow.models.GPR((known - centre, values), kernel, noise_variance=1e-4).predict_f(wanted - centre)[0]
    np.testing.assert_allclose(np.sum(weights * values[cells, 0], axis=1), dense[:, 0], atol=1e-3)


@given(seed=SEEDS)
def test_kriging_keeps_the_cells_means(seed):
    values = np.random.default_rng(seed).standard_normal(16)
    support = Support.of(MEANS, SITES.lat, SITES.lon, SITES.points)
    np.testing.assert_allclose(
        MEANS @ from_neighbours(*area_to_point(support, SITES.points), 16) @ values, values, atol=0.02
    )


@given(seed=SEEDS)
def test_rescaled_draws_have_the_given_means_and_keep_their_zeros(seed):
    rng, (data, kept) = np.random.default_rng(seed), weather(years=1)
    drawn = (rng.gamma(2, 1, (12, 64)) * (np.arange(64) % 3 > 0)).astype(np.float32)
    values = kept.keep(drawn.copy(), data.features.coarse)
    np.testing.assert_allclose(values @ MEANS.T, data.features.coarse, rtol=1e-3)
    np.testing.assert_array_equal(values == 0, drawn == 0)


def test_a_cell_is_not_kept_if_its_mean_is_of_more_than_the_target():
    data, _ = weather()
    coarse = data.features.coarse.copy()
    coarse[:, 3] = (coarse[:, 3] + coarse[:, 2]) / 2
    record = Record(data.months, WARP.back(data.latent.copy()), SITES, {})
    assert np.setdiff1d(range(16), CellMeans.fit(record, coarse, MEANS, GRID, np.arange(16), 0.01).cells) == [3]


@given(seed=SEEDS, calendar=st.sampled_from([range(12), [5, 6, 7], [11, 0]]))
def test_the_neighbour_map_is_the_plain_sum(seed, calendar):
    rng, calendar = np.random.default_rng(seed), np.array(calendar)
    neighbours, weights = np.array([rng.permutation(5)[:3] for _ in range(30)]), rng.standard_normal((12, 30, 3))
    values = rng.standard_normal((4, len(calendar), 5))
    plain = np.sum(values[..., neighbours] * weights[calendar], axis=-1)
    np.testing.assert_allclose(NeighbourMap(neighbours, weights)(values, calendar), plain, atol=1e-5)


@given(seed=SEEDS)
def test_smooth_ratios_keep_their_cells_means_with_no_ringing_and_no_edge(seed):
    ratios = np.random.default_rng(seed).uniform(0.7, 1.3, (1, 3, 4))
    steps = np.kron(ratios[0], np.ones((12, 12)))
    cell = np.kron(np.arange(12).reshape(3, 4), np.ones((12, 12), int))
    overlap = from_neighbours(cell.reshape(-1, 1), np.ones((cell.size, 1)), 12)
    field = smooth_ratios(ratios.reshape(1, 12), overlap, np.ones((1, 36, 48)))[0]
    np.testing.assert_allclose(field.reshape(3, 12, 4, 12).mean(axis=(1, 3)), ratios[0], atol=0.04)
    assert ratios.min() - OVERSHOOT - 1e-5 < field.min() < field.max() < ratios.max() + OVERSHOOT + 1e-5
    for axis in (0, 1):
        assert np.abs(np.diff(field, axis=axis)).max() < 0.5 * np.abs(np.diff(steps, axis=axis)).max()
