"""A Matérn GP over gauges, with one lengthscale, one per covariate, or a full metric."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from numpy.typing import NDArray
from scipy import linalg

from downscaler.model.gp.fitting import Trainable
from downscaler.model.gp.kernels import log_parameter

_VALUES_AT_ONCE = 2**18  # of the kernel, so that its steps stay in the cache


class MetricMatern(gpflow.kernels.Kernel):
    """Matérn 3/2 of |(x - x') L|. The first two inputs are coordinates, and the others covariates."""

    def __init__(self, metric: str, inputs: int) -> None:
        super().__init__()
        self.used = 2 if metric == "coordinates" else inputs
        self.base = gpflow.kernels.Matern32()
        self.base.variance = log_parameter(1.0, 1.0)
        gpflow.set_trainable(self.base.lengthscales, False)
        self.relevance = log_parameter(np.full(1 if metric == "coordinates" else inputs, 0.7), 1.0)
        normal = tfp.distributions.Normal(np.float64(0), np.float64(0.5))
        self.shear = gpflow.Parameter(np.zeros((self.used, self.used)), prior=normal, trainable=metric == "cholesky")

    def factor(self) -> Any:
        """The lower triangular L."""
        return tf.linalg.diag(self.relevance * tf.ones(self.used, tf.float64)) + np.tri(self.used, k=-1) * self.shear

    def K(self, X: Any, X2: Any = None) -> Any:
        factor = self.factor()
        return self.base.K(X[:, : self.used] @ factor, None if X2 is None else X2[:, : self.used] @ factor)

    def K_diag(self, X: Any) -> Any:
        return self.base.K_diag(X)


class GaugeGP(Trainable):
    """Standardised values, with learned noise and, where known, the covariance of their sampling errors."""

    def __init__(self, inputs: NDArray, values: NDArray, errors: NDArray, metric: str) -> None:
        super().__init__()
        self.inputs, self.values, self.errors = inputs, values, errors
        self.kernel = MetricMatern(metric, inputs.shape[1])
        self.noise = log_parameter(0.1, 1.5)

    def _covariance(self) -> Any:
        return self.kernel(self.inputs) + self.errors + self.noise * np.eye(len(self.values))

    def log_marginal_likelihood(self) -> Any:
        column = self.values[:, None]
        return gpflow.logdensities.multivariate_normal(column, 0 * column, tf.linalg.cholesky(self._covariance()))[0]

    def predict(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """The mean and variance of what a gauge without sampling error would give.

        At each of `points`, [point, input], they are kᵀ K⁻¹ y and k(x, x) + σ² - kᵀ K⁻¹ k.
        """
        factor = np.linalg.cholesky(self._covariance())
        whitened, means, explained = linalg.solve_triangular(factor, self.values, lower=True), [], []
        for part in np.array_split(points, 1 + len(points) * len(factor) // _VALUES_AT_ONCE):
            cross = linalg.solve_triangular(factor, self.kernel(part, self.inputs).numpy().T, lower=True)
            means.append(whitened @ cross)
            explained.append((cross**2).sum(axis=0))
        return np.concatenate(means), float(self.kernel.base.variance + self.noise) - np.concatenate(explained)

    def leave_one_out(self) -> tuple[NDArray, NDArray]:
        """The same at each gauge from the others, in closed form.

        With P = K⁻¹, leaving out gauge i turns P into P - P_i P_iᵀ / P_ii. Without sampling errors the
        mean is then the familiar y_i - (P y)_i / P_ii (Rasmussen and Williams 2006, chapter 5).
        """
        precision, signal = np.linalg.inv(self._covariance()), self.kernel(self.inputs).numpy()
        alpha, through = precision @ self.values, signal @ precision
        share = through.diagonal() / precision.diagonal()
        explained = (through * signal).sum(axis=1) - share * through.diagonal()
        return signal @ alpha - share * alpha, signal.diagonal() + float(self.noise.numpy()) - explained
