"""The prior and the noise of the multi-fidelity model, log gauge = log grid + δ + ε."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from downscaler.grids.gauge_pairs import Normals
from downscaler.model.gp.fitting import Trainable
from downscaler.model.gp.kernels import log_parameter

_ANGLES = 2 * np.pi * np.arange(12) / 12
MONTHS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])  # on the unit circle


class TaperedMatern(gpflow.kernels.Kernel):
    """Matérn 3/2 × (1 - r)⁴ (1 + 4r), with r = distance / reach, and zero from r = 1 on.

    The taper is Wendland's, which is positive definite in three dimensions. The inputs are a position in km
    (three columns), then any covariates in units of their likely lengthscale.
    """

    def __init__(self, variance: float, reach: float, inputs: int) -> None:
        super().__init__()
        self.reach, self.of_input = reach, [0, 0, *range(inputs - 2)]
        self.base = gpflow.kernels.Matern32()
        self.base.variance = log_parameter(variance, 1.0)
        gpflow.set_trainable(self.base.lengthscales, False)
        self.lengthscales = log_parameter([reach / 2, *np.ones(inputs - 3)], 1.0)

    def K(self, X: Any, X2: Any = None) -> Any:
        X2 = X if X2 is None else X2
        r = tf.sqrt(tf.clip_by_value(gpflow.utilities.ops.square_distance(X[:, :3], X2[:, :3]) / self.reach**2, 0, 1))
        lengthscales = tf.gather(self.lengthscales, self.of_input)
        return self.base.K(X / lengthscales, X2 / lengthscales) * (1 - r) ** 4 * (1 + 4 * r)

    def K_diag(self, X: Any) -> Any:
        return self.base.K_diag(X)


class SamplingVariance(gpflow.functions.Function):
    """A floor, plus a multiple of `Normals.sampling`, which is the input."""

    def __init__(self) -> None:
        super().__init__()
        self.floor, self.storm = log_parameter(0.003, 1.5), log_parameter(0.1, 1.5)

    def __call__(self, X: Any) -> Any:
        return self.floor + self.storm * X


class CorrectionGP(Trainable):
    """With x a cell, m a calendar month and c a Matérn 3/2 correlation round the year,

        cov δ = lasting(x, x') + seasonal(x, x') c(m, m'),
        cov ε = (siting + per_gap gap²) (1 + share c(m, m')) at one and the same gauge, plus sampling variance.

    The parameters have log-normal priors, so that a few gauges suffice. Their medians say that a grid is off by
    about 30% and by a further 20% in a season, and a gauge from its cell by 15% and by 30% per km of height.
    """

    def __init__(self, normals: Normals, places: NDArray, reach: float) -> None:
        """`places` are [site, input], as `TaperedMatern` takes them."""
        super().__init__()
        self.normals, self.places = normals, places
        self.lasting = TaperedMatern(0.3**2, reach, places.shape[1])
        self.seasonal = TaperedMatern(0.2**2, reach, places.shape[1])
        self.cycle = gpflow.kernels.Matern32()
        self.cycle.lengthscales = log_parameter(1.5, 0.7)
        gpflow.set_trainable(self.cycle.variance, False)
        self.siting, self.per_gap = log_parameter(0.15**2, 1.0), log_parameter(0.3**2, 1.0)
        self.share = log_parameter(0.3, 1.0)
        self.likelihood = gpflow.likelihoods.Gaussian(variance=SamplingVariance())

    def terms(self, one: NDArray, other: NDArray) -> NDArray:
        """[2, one, other]: the lasting and the seasonal kernel between these sites."""
        return np.array([kernel(self.places[one], self.places[other]) for kernel in (self.lasting, self.seasonal)])

    def seasons(self) -> NDArray:
        """[2, 12, 12]: what multiplies each of `terms`."""
        return np.array([np.ones((12, 12)), self.cycle(MONTHS)])

    def covariance(self, normals: Normals) -> Any:
        """Of the log ratios that are known, in the order of `np.nonzero` on [12, gauge]."""
        month, gauge = np.nonzero(np.isfinite(normals.log_ratio))
        at_gauges = self.places[normals.site]
        own = tf.linalg.diag(self.siting + self.per_gap * normals.gap**2)
        lasting, seasonal = self.lasting(at_gauges) + own, self.seasonal(at_gauges) + self.share * own
        sampling = self.likelihood.variance_at(normals.sampling[month, gauge, None])[:, 0]
        in_season = _between(seasonal, gauge) * _between(self.cycle(MONTHS), month)
        return _between(lasting, gauge) + in_season + tf.linalg.diag(sampling)

    def log_marginal_likelihood(self) -> Any:
        values = self.normals.log_ratio
        column = values[np.isfinite(values)][:, None]
        factor = tf.linalg.cholesky(self.covariance(self.normals))
        return gpflow.logdensities.multivariate_normal(column, 0 * column, factor)[0]


def _between(matrix: Any, rows: NDArray) -> Any:
    """matrix[rows][:, rows], as products, whose gradient is quicker than a gather's."""
    choice = np.eye(matrix.shape[0])[rows]
    return tf.matmul(tf.matmul(choice, matrix), choice, transpose_b=True)
