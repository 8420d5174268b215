"""GPflow kernels with priors, and a sum of Matérn kernels with a closed-form gradient."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from downscaler.model.gp.device import compiled

UNIT_MATERN, UNIT_GAUSSIAN = gpflow.kernels.Matern32(), gpflow.kernels.SquaredExponential()
# Constants, so that compiled graphs capture no variables.
UNIT_MATERN.variance = UNIT_GAUSSIAN.variance = np.float64(1)  # type: ignore[assignment]


def log_parameter(value: Any, spread: float | None, floor: float = 0.0) -> gpflow.Parameter:
    """Positive and optimised as a logarithm, on which `spread` puts a normal prior about its start."""
    value = np.asarray(value, dtype=float)
    prior = tfp.distributions.Normal(np.log(value), np.float64(spread)) if spread else None
    transform = gpflow.utilities.positive(floor, base="exp")
    return gpflow.Parameter(value, transform=transform, prior=prior, prior_on="unconstrained")


def matern(variance: float, lengthscales: Any, dims: list[int], spread: float | None) -> gpflow.kernels.Matern32:
    kernel = gpflow.kernels.Matern32(lengthscales=lengthscales, active_dims=dims)
    kernel.variance = log_parameter(variance, spread and 2 * spread)
    kernel.lengthscales = log_parameter(lengthscales, spread, floor=1e-3)
    return kernel


class AdditiveMatern(gpflow.kernels.Kernel):
    """A sum of Matérn 3/2 kernels, one for each input, evaluated in one pass.

    k(x, x') = Σ_d σ²_d (1 + √3 r_d) exp(-√3 r_d), with r_d = |x_d - x'_d| / ℓ_d.
    """

    def __init__(self, variance: float, lengthscale: float, dims: range, spread: float | None) -> None:
        super().__init__(active_dims=slice(dims.start, dims.stop))
        self.variances = log_parameter(np.full(len(dims), variance), spread and 2 * spread)
        self.lengthscales = log_parameter(np.full(len(dims), lengthscale), spread, floor=1e-3)

    def terms(self, X: Any, X2: Any) -> Any:
        """[input, row, row], from the inputs that are active."""
        return self.variances[:, None, None] * UNIT_MATERN.K_r(_distances(X, X2, self.lengthscales))

    def K(self, X: Any, X2: Any = None) -> Any:
        inputs = X, X if X2 is None else X2

        # Automatic differentiation would keep a dozen arrays of [input, row, row].
        @tf.custom_gradient
        def summed(variances: Any, lengthscales: Any) -> Any:
            total, *parts = _summed(*inputs, variances, lengthscales)
            return total, lambda upstream: _gradients(upstream, *parts, variances, lengthscales)

        return summed(*map(tf.convert_to_tensor, (self.variances, self.lengthscales)))

    def K_diag(self, X: Any) -> Any:
        return tf.fill(tf.shape(X)[:1], tf.reduce_sum(self.variances))


def matern_and_slope(distance: Any) -> tuple[Any, Any]:
    """The kernel, and the factor that turns it into its derivative by the log lengthscale.

    At r lengthscales, k = (1 + √3 r) exp(-√3 r) and ∂k / ∂log ℓ = k × 3r² / (1 + √3 r).
    """
    return UNIT_MATERN.K_r(distance), 3 * distance * distance / (1 + np.sqrt(3) * distance)


def _distances(one: Any, other: Any, lengthscales: Any) -> Any:
    return tf.abs(tf.transpose(one / lengthscales)[:, :, None] - tf.transpose(other / lengthscales)[:, None])


@compiled([2, 2, 1, 1])
def _summed(one: Any, other: Any, variances: Any, lengthscales: Any) -> tuple[Any, Any, Any]:
    kernels, slopes = matern_and_slope(_distances(one, other, lengthscales))
    return tf.tensordot(variances, kernels, 1), kernels, kernels * slopes


@compiled([2, 3, 3, 1, 1])
def _gradients(upstream: Any, kernels: Any, slopes: Any, variances: Any, lengthscales: Any) -> tuple[Any, Any]:
    return tf.tensordot(kernels, upstream, 2), tf.tensordot(slopes, upstream, 2) * variances / lengthscales
