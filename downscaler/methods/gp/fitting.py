"""What the GPflow models share: priors, and optimising with one retry."""

from contextlib import suppress
from typing import Any

import check_shapes
import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from numpy.typing import NDArray

from downscaler.errors import FitError

UNIT_MATERN, UNIT_GAUSSIAN = gpflow.kernels.Matern32(), gpflow.kernels.SquaredExponential()
# Constants, so that compiled graphs capture no variables.
UNIT_MATERN.variance = UNIT_GAUSSIAN.variance = np.float64(1)  # type: ignore[assignment]


def log_parameter(value: Any, spread: float | None, floor: float = 1e-6) -> gpflow.Parameter:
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
    """A sum of Matérn 3/2 kernels, one for each input, evaluated in one pass."""

    def __init__(self, variance: float, lengthscale: float, dims: range, spread: float | None) -> None:
        super().__init__(active_dims=slice(dims.start, dims.stop))
        self.variances = log_parameter(np.full(len(dims), variance), spread and 2 * spread)
        self.lengthscales = log_parameter(np.full(len(dims), lengthscale), spread, floor=1e-3)

    def terms(self, X: Any, X2: Any) -> Any:
        """[input, row, row], from the inputs that are active."""
        one, other = (tf.transpose(x / self.lengthscales) for x in (X, X2))
        return self.variances[:, None, None] * UNIT_MATERN.K_r(tf.abs(one[:, :, None] - other[:, None]))

    def K(self, X: Any, X2: Any = None) -> Any:
        return tf.reduce_sum(self.terms(X, X if X2 is None else X2), 0)

    def K_diag(self, X: Any) -> Any:
        return tf.fill(tf.shape(X)[:1], tf.reduce_sum(self.variances))


class Fitted(gpflow.models.BayesianModel):
    def get_parameters(self) -> list[NDArray]:
        return [variable.numpy() for variable in self.trainable_variables]

    def set_parameters(self, values: list[NDArray]) -> None:
        for variable, value in zip(self.trainable_variables, values, strict=True):
            variable.assign(value)

    def loss(self) -> Any:
        return -self.log_posterior_density()

    def minimise(self, name: str, **options: float) -> None:
        """Eagerly: each compiled model would stay in memory, and its tracing costs more than it saves."""
        start = self.get_parameters()
        for shift in (0.0, -0.7):
            self.set_parameters([value + shift for value in start])
            with suppress(tf.errors.InvalidArgumentError), check_shapes.disable_check_shapes():
                result = gpflow.optimizers.Scipy().minimize(
                    self.loss,
                    self.trainable_variables,
                    compile=False,
                    options=options,
                    bounds=[(-14, 9)] * sum(map(np.size, start)),
                )
                if np.isfinite(result.fun) and np.isfinite(result.jac).all():
                    return
        raise FitError(f"The fit of {name} diverged from both starts.")
