"""A GP for each site, all with the same hyperparameters, solved as one batch in weight space."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from downscaler.model.gp.algebra import inverse_and_log_determinant
from downscaler.model.gp.device import compiled
from downscaler.model.gp.fitting import Parameterised, Trainable
from downscaler.model.gp.kernels import log_parameter

_PRIOR_SPREAD = 2.0  # of each log hyperparameter: weak, but enough for a single gauge


class LocalPrior(Parameterised):
    """k = (1 + Σ_h s_h cos(2π h Δt / 12)) × (a ℓ ℓ' + Σ_j c exp(-d_j / D) u_j u_j' + b Σ_p x_p x_p').

    The inputs are the level ℓ, the contrasts u to cells at distances d, and any other predictors' scores x.
    Each term is linear, so the kernel is φ diag(variances) φ' on the products φ of season and inputs.
    """

    def __init__(self, harmonics: int, scores: int) -> None:
        super().__init__()
        self.scores, self.likelihood = scores, gpflow.likelihoods.Gaussian()
        self.likelihood.variance = log_parameter(0.8, _PRIOR_SPREAD, floor=1e-4)
        self.level, self.others = gpflow.kernels.Linear(), gpflow.kernels.Linear()
        self.contrasts = gpflow.kernels.Matern12()
        self.seasons = [gpflow.kernels.Cosine(lengthscales=12 / h) for h in range(1, harmonics + 1)]
        for kernel, variance in ((self.level, 0.03), (self.others, 0.01), (self.contrasts, 0.5)):
            kernel.variance = log_parameter(variance, _PRIOR_SPREAD)
        self.contrasts.lengthscales = log_parameter(100.0, _PRIOR_SPREAD / 2)  # km
        for season in self.seasons:
            season.variance = log_parameter(0.1, _PRIOR_SPREAD)
            gpflow.set_trainable(season.lengthscales, False)

    def ratios(self, distances: NDArray) -> Any:
        """R, [site, term × input]: the variances over the noise's. Terms are 1, the cosines, then the sines.

        `distances` are [site, contrast], in km.
        """
        ones = tf.ones((len(distances), 1), tf.float64)
        contrasts = self.contrasts.K_r(distances / self.contrasts.lengthscales)
        inputs = tf.concat(
            [self.level.variance * ones, contrasts, tf.tile(self.others.variance * ones, [1, self.scores])], 1
        )
        terms = [1.0, *(season.variance for season in 2 * self.seasons)]
        return tf.concat([term * inputs for term in terms], 1) / self.likelihood.variance

    def describe(self) -> dict[str, float]:
        named = {"level": self.level, "contrasts": self.contrasts, "noise": self.likelihood}
        named |= {f"harmonic {number}": season for number, season in enumerate(self.seasons, 1)}
        named |= {"other predictors": self.others} if self.scores else {}
        variances = {f"variance of {name}": float(part.variance.numpy()) for name, part in named.items()}
        return variances | {"reach of contrasts, km": float(self.contrasts.lengthscales.numpy())}


class SharedHyperparameters(Trainable):
    """The joint marginal likelihood of a sample of sites, taken as independent."""

    def __init__(self, inputs: NDArray, season: NDArray, targets: NDArray, distances: NDArray) -> None:
        """`inputs` are [site, month, input], `season` [month, term] and `targets` [site, month], NaN in gaps."""
        super().__init__()
        self.prior = LocalPrior(season.shape[1] // 2, inputs.shape[2] - 1 - distances.shape[1])
        valid, targets = np.isfinite(targets), np.nan_to_num(targets)
        basis = _basis(tf.constant(inputs * valid[..., None], tf.float64), season)
        self.gram = tf.matmul(basis, basis, transpose_a=True)
        self.moments = tf.linalg.matvec(basis, targets, transpose_a=True)
        self.squares, self.count = float(np.sum(targets**2)), int(valid.sum())
        self.distances = distances

    def log_marginal_likelihood(self) -> Any:
        """-½ (n log 2πσ² + Σ log |A| + (yᵀy - Σ bᵀ A⁻¹ b) / σ²), with A = I + R^½ ΦᵀΦ R^½ and b = R^½ Φᵀy."""

        @tf.custom_gradient
        def of_ratios(ratios: Any, noise: Any) -> Any:
            value, by_ratios, by_noise = _evidence(self.gram, self.moments, ratios, noise)
            return value, lambda upstream: (upstream * by_ratios, upstream * by_noise)

        noise = tf.convert_to_tensor(self.prior.likelihood.variance)
        of_noise = -0.5 * (self.count * tf.math.log(2 * np.pi * noise) + self.squares / noise)
        return of_noise + of_ratios(self.prior.ratios(self.distances), noise)


@compiled([3, 2, 2, 0])
def _evidence(gram: Any, moments: Any, ratios: Any, noise: Any) -> tuple[Any, Any, Any]:
    """½ (Σ bᵀ A⁻¹ b / σ² - Σ log |A|), and its derivatives by the ratios R and by σ².

    With α = A⁻¹ b, the first is ½ (α² / σ² - 1 + diag A⁻¹) / R.
    """
    root = tf.sqrt(ratios)
    inverse, log_determinant = inverse_and_log_determinant(_system(gram, root))
    alpha = tf.linalg.matvec(inverse, root * moments)
    explained = tf.reduce_sum(alpha * root * moments)
    by_ratios = 0.5 * (alpha**2 / noise - 1 + tf.linalg.diag_part(inverse)) / ratios
    return 0.5 * (explained / noise - tf.reduce_sum(log_determinant)), by_ratios, -0.5 * explained / noise**2


def _system(gram: Any, root: Any) -> Any:
    return tf.eye(tf.shape(gram)[-1], dtype=tf.float64) + root[..., :, None] * gram * root[..., None, :]


def _basis(inputs: Any, season: Any) -> Any:
    """Φ, [..., month, term × input]."""
    products = season[..., :, None] * inputs[..., None, :]
    return tf.reshape(products, tf.concat([tf.shape(inputs)[:-1], [-1]], 0))


@compiled([4, 3, 4, 3, 2])
def posterior_means(inputs: Any, season: Any, targets: Any, valid: Any, ratios: Any) -> tuple[Any, Any]:
    """The weights on all years, [site, term × input], and each block as predicted from the others.

    w = (ΦᵀΦ + R⁻¹)⁻¹ Φᵀy, where a fit without a block takes that block's part from ΦᵀΦ.

    Months are [block, month], padded with zeros. `inputs` are [site, block, month, input], `season`
    [block, month, term] and `valid` [site, block, month]. `targets` are [site, fit, block, month], zero where a
    fit does not see them; the last fit is on all blocks.
    """
    basis = _basis(inputs, season)
    seen = basis * valid[..., None]
    of_blocks = tf.matmul(seen, seen, transpose_a=True)
    whole = tf.reduce_sum(of_blocks, 1, keepdims=True) + tf.linalg.diag(1 / ratios)[:, None]
    sites, fits, size = tf.shape(targets)[0], tf.shape(targets)[1], tf.shape(basis)[-1]
    moments = tf.matmul(tf.reshape(targets, [sites, fits, -1]), tf.reshape(seen, [sites, -1, size]))
    factors = tf.linalg.cholesky(tf.concat([whole - of_blocks, whole], 1))
    weights = tf.linalg.cholesky_solve(factors, moments[..., None])
    return weights[:, -1, :, 0], tf.matmul(basis, weights[:, :-1])[..., 0]
