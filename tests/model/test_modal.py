import numpy as np
import pytest

from downscaler import FitError
from downscaler.core.calendars import months_of
from downscaler.core.sites import Sites
from downscaler.model.gp import modes
from downscaler.model.methods import modal
from downscaler.model.residuals import CorrelatedNoise
from tests.helpers import toy_training


def dense_kernel(ratios, noise, groups):
    """The same prior from GPflow's own kernels, on inputs of the month and then the features."""
    from gpflow.kernels import Cosine, Linear, Matern32

    season = Cosine(0.5, 12.0, active_dims=[0]) + Cosine(0.5, 6.0, active_dims=[0])
    variances = iter(ratios * noise)
    terms = []
    for group in groups:
        dims = list(range(1 + group.first, 1 + group.first + group.count))
        terms += [Linear(next(variances), active_dims=dims), season * Linear(next(variances), active_dims=dims)]
    return sum(terms, Matern32(next(variances), 2 * np.sqrt(len(groups)), active_dims=list(range(1, 6))))


def test_each_mode_is_a_dense_gpflow_model():
    import gpflow

    data = toy_training()
    seen, unseen = data.features.during(slice(48)), data.features.during(slice(48, None))
    blocks, new_blocks = (modal.basis_blocks(part, data.features.values) for part in (seen, unseen))
    scores = data.latent[:48, :3] - data.latent[:48, :3].mean(axis=0)
    fast = modes.ModeGPs(np.hstack(blocks), np.repeat(range(5), [block.shape[1] for block in blocks]), scores, free=48)
    best = fast.optimise()
    likelihoods, weights, roots, noise, _ = fast.posterior(best)
    x, new_x, basis = np.c_[seen.months, seen.values], np.c_[unseen.months, unseen.values], np.hstack(new_blocks)
    for mode, ratios in enumerate(best):
        dense = gpflow.models.GPR(
            (x, scores[:, [mode]]), dense_kernel(ratios, noise[mode], seen.groups), noise_variance=noise[mode]
        )
        mean, covariance = dense.predict_f(new_x, full_cov=True)
        np.testing.assert_allclose(basis @ weights[mode], mean[:, 0], atol=1e-6)
        np.testing.assert_allclose(basis @ roots[mode] @ roots[mode].T @ basis.T, covariance[0], atol=1e-6)
        likelihood = float(dense.log_marginal_likelihood())
        assert likelihoods[mode] == pytest.approx(likelihood, rel=1e-7)
        for worse in (0.9, 1.1):  # the noise is at its optimum
            kernel = dense_kernel(ratios, worse * noise[mode], seen.groups)
            assert (
                gpflow.models.GPR(dense.data, kernel, noise_variance=worse * noise[mode]).log_marginal_likelihood()
                < likelihood
            )


def test_the_fixed_point_finds_which_block_matters():
    rng = np.random.default_rng(0)
    basis = rng.standard_normal((400, 40))
    scores = basis[:, :20] @ rng.normal(0, 0.5, (20, 30)) + rng.standard_normal((400, 30))
    model = modes.ModeGPs(basis, np.repeat([0, 1], 20), scores, free=400)
    np.testing.assert_allclose(model.optimise().mean(axis=0), [0.25, 0], atol=0.03)


def test_a_diverging_mode_is_named():
    scores = np.ones((20, 3))
    scores[0, 1] = np.nan
    with pytest.raises(FitError, match="mode 2 diverged"):
        modes.ModeGPs(np.eye(20)[:, :4], np.zeros(4, int), scores, free=20).optimise()


def test_drawn_functions_have_the_stated_variance():
    data = toy_training()
    posterior = modal.Modal.with_structure(modal.Structure(4, seasonal_scale=True), data).uncertainty(data.features)
    rng = np.random.default_rng(0)
    np.testing.assert_allclose(
        np.var([posterior.draw(rng) for _ in range(4000)], axis=0), posterior.variance(), rtol=0.12
    )


@pytest.fixture(scope="module")
def noise():
    """Fitted to AR(1) residuals with a known covariance, a third of them missing."""
    rng, months = np.random.default_rng(0), months_of((1801, 2000))
    sites = Sites.of_grid(np.arange(5.0), np.arange(6.0))
    covariance = 4 * np.exp(-np.linalg.norm(sites.points[:, None] - sites.points, axis=-1) / 400)
    residuals = rng.multivariate_normal(np.zeros(30), covariance, len(months))
    for row in range(1, len(months)):
        residuals[row] = 0.4 * residuals[row - 1] + np.sqrt(1 - 0.16) * residuals[row]
    residuals[:, :10][rng.random((len(months), 10)) < 0.33] = np.nan
    return CorrelatedNoise.fit(residuals, months, sites, 0.0), covariance


def test_noise_has_the_covariance_and_autocorrelation_of_the_residuals(noise):
    fitted, covariance = noise
    drawn = fitted.draw(months_of((0, 1999)), ("test",))
    np.testing.assert_allclose(np.cov(drawn.T), covariance, atol=0.55)
    basin = drawn.mean(axis=1)
    assert basin.var() == pytest.approx(covariance.mean(), rel=0.1)
    assert np.corrcoef(basin[1:], basin[:-1])[0, 1] == pytest.approx(0.4, abs=0.05)


def test_a_months_noise_does_not_depend_on_the_others_asked_for(noise):
    whole, part = (noise[0].draw(months_of(years), ("test",)) for years in ((1985, 2100), (2051, 2053)))
    np.testing.assert_allclose(part, whole[12 * 66 : 12 * 69], atol=1e-5)
