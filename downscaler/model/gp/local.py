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
from downscaler.stats.cycles import CYCLE, SEASON

_CYCLE_ORDERS = np.r_[1:7, 1:6].astype(float)
_VAGUE = 100.0  # the variance of a site's constant
_PRIOR_SPREAD = 2.0  # of each log hyperparameter: weak, but enough for a single gauge


class LocalPrior(Parameterised):
    """k = (1 + s cos θ) × (a l l' + Σ_j c exp(-d_j / D) u_j u_j' + b Σ_p x_p x_p') + 100 + Σ g h^-q cos hθ.

    θ is the angle between two months in the year. The inputs are the level l, the contrasts u to cells at distances
    d, and any other predictors' scores x. Each term is linear, so the kernel is φ diag(variances) φ' on `basis`.
    """

    def __init__(self, scores: int) -> None:
        super().__init__()
        kernels = gpflow.kernels
        self.scores, self.likelihood = scores, gpflow.likelihoods.Gaussian()
        self.level, self.contrasts, self.others = kernels.Linear(), kernels.Matern12(), kernels.Linear()
        self.season, self.cycle = kernels.Cosine(lengthscales=12.0), kernels.Cosine(lengthscales=12.0)
        starts = {"level": 0.05, "contrasts": 0.5, "others": 0.01, "season": 0.1, "cycle": 0.3}
        for name, variance in starts.items():
            getattr(self, name).variance = log_parameter(variance, _PRIOR_SPREAD)
        self.likelihood.variance = log_parameter(0.8, _PRIOR_SPREAD, floor=1e-4)
        self.contrasts.lengthscales = log_parameter(100.0, _PRIOR_SPREAD / 2)  # D, km
        self.roughness = log_parameter(2.5, _PRIOR_SPREAD / 4)  # q
        gpflow.set_trainable([self.season.lengthscales, self.cycle.lengthscales], False)

    def ratios(self, distances: NDArray) -> Any:
        """R, [site, basis]: the variances over the noise's. `distances` are [site, contrast], in km."""
        ones = tf.ones((len(distances), 1), tf.float64)
        contrasts = self.contrasts.K_r(distances / self.contrasts.lengthscales)
        others = self.others.variance * ones * np.ones(self.scores)
        inputs = tf.concat([self.level.variance * ones, contrasts, others], 1)
        seasonal = self.season.variance * inputs
        cycle = self.cycle.variance * tf.pow(_CYCLE_ORDERS, -self.roughness)
        return tf.concat([inputs, seasonal, seasonal, _VAGUE * ones, cycle * ones], 1) / self.likelihood.variance

    def describe(self) -> dict[str, float]:
        named = {"level": self.level, "contrasts": self.contrasts, "noise": self.likelihood}
        named |= {"other_predictors": self.others} if self.scores else {}
        variances = {f"{name}_variance": float(part.variance.numpy()) for name, part in named.items()}
        return variances | {"contrasts_reach_km": float(self.contrasts.lengthscales.numpy())}


def basis(inputs: Any, season: Any, cycle: Any) -> Any:
    """Φ, [site, ..., month, basis]: each term of the season times each input, then the cycle's terms."""
    leading = tf.shape(inputs)[:-1]
    products = tf.reshape(season[..., :, None] * inputs[..., None, :], tf.concat([leading, [-1]], 0))
    return tf.concat([products, tf.broadcast_to(cycle, tf.concat([leading, tf.shape(cycle)[-1:]], 0))], -1)


class SharedHyperparameters(Trainable):
    """The joint marginal likelihood of a sample of sites, taken as independent."""

    def __init__(
        self, inputs: NDArray, calendar: NDArray, targets: NDArray, weights: NDArray, distances: NDArray
    ) -> None:
        """`inputs` are [site, month, input]. `targets` and `weights` are [site, month].

        A month's noise is the likelihood's over its weight, which is zero in a gap.
        """
        super().__init__()
        self.prior, self.distances = LocalPrior(inputs.shape[2] - 1 - distances.shape[1]), distances
        scaled = basis(inputs, SEASON[calendar], CYCLE[calendar]) * weights[..., None]
        self.gram = tf.matmul(scaled, scaled, transpose_a=True)
        self.moments = tf.linalg.matvec(scaled, weights * targets, transpose_a=True)
        self.squares, self.count = float(np.sum((weights * targets) ** 2)), np.count_nonzero(weights)
        self.log_weights = float(np.log(weights[weights > 0]).sum())

    def log_marginal_likelihood(self) -> Any:
        """-½ (n log 2πσ² + Σ log |A| + (yᵀy - Σ bᵀ A⁻¹ b) / σ²), with A = I + R^½ ΦᵀΦ R^½ and b = R^½ Φᵀy.

        Each month's φ and y are multiplied by its weight, whose logarithm is added.
        """

        @tf.custom_gradient
        def of_ratios(ratios: Any, noise: Any) -> Any:
            value, by_ratios, by_noise = _evidence(self.gram, self.moments, ratios, noise)
            return value, lambda upstream: (upstream * by_ratios, upstream * by_noise)

        noise = tf.convert_to_tensor(self.prior.likelihood.variance)
        of_noise = self.log_weights - 0.5 * (self.count * tf.math.log(2 * np.pi * noise) + self.squares / noise)
        return of_noise + of_ratios(self.prior.ratios(self.distances), noise)


@compiled([3, 2, 2, 0])
def _evidence(gram: Any, moments: Any, ratios: Any, noise: Any) -> tuple[Any, Any, Any]:
    """½ (Σ bᵀ A⁻¹ b / σ² - Σ log |A|), and its derivatives by the ratios R and by σ².

    With β = A⁻¹ b, the first derivative is ½ (β² / σ² - 1 + diag A⁻¹) / R.
    """
    root = tf.sqrt(ratios)
    system = tf.eye(tf.shape(gram)[-1], dtype=tf.float64) + root[:, :, None] * gram * root[:, None, :]
    inverse, log_determinant = inverse_and_log_determinant(system)
    solved = tf.linalg.matvec(inverse, root * moments)
    explained = tf.reduce_sum(solved * root * moments)
    by_ratios = 0.5 * (solved**2 / noise - 1 + tf.linalg.diag_part(inverse)) / ratios
    return 0.5 * (explained / noise - tf.reduce_sum(log_determinant)), by_ratios, -0.5 * explained / noise**2


@compiled([4, 3, 3, 3, 3, 2])
def posterior_means(inputs: Any, season: Any, cycle: Any, targets: Any, weights: Any, ratios: Any) -> tuple[Any, Any]:
    """The coefficients on all years, [site, basis], and each block's months as predicted from the others.

    They are (ΦᵀΦ + R⁻¹)⁻¹ Φᵀy, where a fit without a block takes that block's part from both sums.

    Months are [block, month], padded with weights of zero: `inputs` are [site, block, month, input], `season` and
    `cycle` [block, month, term], and `targets` and `weights` [site, block, month].
    """
    plain = basis(inputs, season, cycle)
    scaled = plain * weights[..., None]
    grams = tf.matmul(scaled, scaled, transpose_a=True)
    moments = tf.matmul(scaled, (weights * targets)[..., None], transpose_a=True)

    def by_fit(of_blocks: Any, prior: Any) -> Any:
        whole = tf.reduce_sum(of_blocks, 1, keepdims=True) + prior
        return tf.concat([whole - of_blocks, whole], 1)

    factors = tf.linalg.cholesky(by_fit(grams, tf.linalg.diag(1 / ratios)[:, None]))
    coefficients = tf.linalg.cholesky_solve(factors, by_fit(moments, 0))
    return coefficients[:, -1, :, 0], tf.matmul(plain, coefficients[:, :-1])[..., 0]
