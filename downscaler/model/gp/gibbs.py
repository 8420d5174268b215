"""The Gibbs kernel, whose lengthscales vary in space as latent GPs."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from numpy.typing import NDArray

_KNOTS_PER_AXIS = 5
_LATENT_VARIANCE, _LATENT_LENGTHSCALE = 0.25, 0.35  # the latter as a share of the basin's extent


class Gibbs(gpflow.kernels.Kernel):
    """k(x, x') = σ² Π_d sqrt(2 ℓ_d ℓ'_d / (ℓ_d² + ℓ'_d²)) exp(-(x_d - x'_d)² / (ℓ_d² + ℓ'_d²)).

    log ℓ_d(x) is a GP, held at a grid of knots in whitened form and fitted at its posterior mode.
    The kernel is Gibbs's, as Tazi et al. (2025) use it, doi:10.1017/eds.2025.10020.
    """

    def __init__(self, places: NDArray, lengthscales: NDArray) -> None:
        super().__init__(active_dims=[0, 1])
        extent = np.ptp(places, axis=0) + 1e-3
        shares = np.linspace(0, 1, _KNOTS_PER_AXIS)
        self.knots = places.min(axis=0) + extent * np.stack(np.meshgrid(shares, shares), -1).reshape(-1, 2)
        self.latent = gpflow.kernels.SquaredExponential(_LATENT_VARIANCE, _LATENT_LENGTHSCALE * extent)
        gpflow.set_trainable(self.latent, False)
        root = np.linalg.cholesky(self.latent(self.knots) + 1e-8 * np.eye(len(self.knots)))
        self.whitening = np.linalg.inv(root).T
        self.variance = gpflow.Parameter(1.0, transform=gpflow.utilities.positive())
        self.lengthscales = gpflow.Parameter(lengthscales, transform=gpflow.utilities.positive())
        standard = tfp.distributions.Normal(np.float64(0), np.float64(1))
        self.white = gpflow.Parameter(np.zeros((len(self.knots), 2)), prior=standard)

    def lengthscales_at(self, places: Any) -> Any:
        """[place, 2]: ℓ(x) = ℓ₀ exp(K_xu L⁻ᵀ v), for the knots' covariance L Lᵀ and whitened values v."""
        return self.lengthscales * tf.exp(self.latent(places, self.knots) @ self.whitening @ self.white)

    def K(self, X: Any, X2: Any = None) -> Any:
        X2 = X if X2 is None else X2
        own, other = self.lengthscales_at(X), self.lengthscales_at(X2)
        ratio, exponent = 1.0, 0.0
        for axis in range(2):
            squares = own[:, axis, None] ** 2 + other[:, axis] ** 2
            ratio *= 2 * own[:, axis, None] * other[:, axis] / squares
            exponent += (X[:, axis, None] - X2[:, axis]) ** 2 / squares
        return self.variance * tf.sqrt(ratio) * tf.exp(-exponent)

    def K_diag(self, X: Any) -> Any:
        return tf.fill(tf.shape(X)[:1], self.variance)
