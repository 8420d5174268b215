"""Exact GP regression on every month and site, for kernels that add a term for each.

Such a kernel is K = Z C Zᵀ. Z is fixed and sparse: month and site indicators, and each local input
interpolated onto knots. C is block-diagonal and comes from GPflow kernels. With ZᵀZ = R Rᵀ, the data
reduce to ỹ = R⁺ Zᵀy, whose covariance is Rᵀ C R + σ² I, and a remainder that is pure noise.
"""

from itertools import pairwise
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from scipy import linalg, sparse

from downscaler.model.gp.algebra import inverse_and_log_determinant, sandwich
from downscaler.model.gp.device import compiled
from downscaler.model.gp.fitting import Trainable
from downscaler.model.gp.gibbs import Gibbs
from downscaler.model.gp.kernels import AdditiveMatern, log_parameter, matern

KNOTS = 64
_PRIOR_SPREAD = 0.7  # of a log lengthscale in the anomaly form; the paper's has no priors
_MOST_STEPS, _TOLERANCE = 150, 0.05  # in log likelihood


@compiled([2, 2, 2, 1, 2, 2, 1, 0])
def _solve(months: Any, sites: Any, knots: Any, root_m: Any, root_s: Any, root_k: Any, reduced: Any, noise: Any) -> Any:
    """The loss of the reduced data, whose covariance is M = Rᵀ C R + σ² I, and its gradients.

    Each block's gradient is R_b W R_bᵀ, with W = ½ (M⁻¹ - α αᵀ) and α = M⁻¹ ỹ. R is lower
    triangular by blocks, so each block of its rows has only as many columns as it needs.
    That of the months is diagonal.
    """
    size = tf.shape(reduced)[0]

    def padded(corner: Any) -> Any:
        return tf.pad(corner, [[0, size - tf.shape(corner)[0]]] * 2)

    both_months = root_m[:, None] * root_m
    covariance = padded(both_months * months) + padded(sandwich(root_s, sites, transposed=True))
    covariance += sandwich(root_k, knots, transposed=True) + noise * tf.eye(size, dtype=tf.float64)
    inverse, log_determinant = inverse_and_log_determinant(covariance)
    alpha = tf.linalg.matvec(inverse, reduced)
    loss = 0.5 * (tf.reduce_sum(reduced * alpha) + log_determinant)
    weights = 0.5 * (inverse - alpha[:, None] * alpha)
    of_months, of_sites = (weights[:end, :end] for end in (tf.shape(root_m)[0], tf.shape(root_s)[1]))
    gradients = both_months * of_months, sandwich(root_s, of_sites), sandwich(root_k, weights)
    return loss, *gradients, tf.linalg.trace(weights)


class LowRankGPR(Trainable):
    def __init__(
        self, target: NDArray, months: NDArray, inputs: list[NDArray], places: NDArray, *, gibbs: bool, paper: bool
    ) -> None:
        """`target` is [month, site] with NaN for gaps. An input is [month, 1] or, if local, [month, site].

        `places` are latitude, longitude and any standardised static features, [site, k].
        """
        super().__init__()
        self.is_local = np.array([values.shape[1] > 1 for values in inputs])
        used = np.isfinite(target).any(axis=0)
        self.all_places, self.places = places, places[used]
        self.month_inputs = np.hstack([months[:, None] / 12, *(v for v in inputs if v.shape[1] == 1)])
        local = [values[:, used] for values in inputs if values.shape[1] > 1]
        self.knots = np.linspace([v.min() for v in local], [v.max() + 1e-9 for v in local], KNOTS)
        self._make_kernels(len(inputs), gibbs=gibbs, paper=paper)
        self._reduce(target[:, used], local)

    def _make_kernels(self, input_count: int, *, gibbs: bool, paper: bool) -> None:
        spread = None if paper else _PRIOR_SPREAD
        seasonal = gpflow.kernels.SquaredExponential(active_dims=[0])
        seasonal.lengthscales = log_parameter(1.0, spread, floor=1e-2)
        periodic = gpflow.kernels.Periodic(seasonal, period=1.0)
        gpflow.set_trainable([periodic.period, seasonal.variance], False)
        self.time_kernel = periodic * matern(0.3 if paper else 0.01, 10.0, [0], spread)
        each = 0.5 / input_count
        self.month_kernel = AdditiveMatern(each, 3.0, range(1, self.month_inputs.shape[1]), spread)
        self.local_kernel = AdditiveMatern(each, 3.0, range(self.knots.shape[1]), spread)
        self.month_noise = 0.0 if paper else log_parameter(0.2, None)
        reach = np.ptp(self.all_places[:, :2], axis=0) / 5 + 0.05
        self.space_kernel = Gibbs(self.all_places[:, :2], reach / 3) if gibbs else matern(1.0, reach, [0, 1], None)
        self.site_kernel = self.space_kernel + AdditiveMatern(0.1, 2.0, range(2, self.places.shape[1]), spread)
        self.noise_shift = gpflow.Parameter(0.0)

    def _reduce(self, target: NDArray, local: list[NDArray]) -> None:
        """Build Z, and keep ZᵀZ, Zᵀy, R and ỹ in place of the data."""
        month, site = np.nonzero(np.isfinite(target))
        values, rows = target[month, site], np.arange(len(month))
        parts = [
            sparse.csr_array((np.ones(len(rows)), (rows, index)), (len(rows), size))
            for index, size in zip((month, site), target.shape, strict=True)
        ]
        parts += [_interpolation(v[month, site], knots) for v, knots in zip(local, self.knots.T, strict=True)]
        design = sparse.hstack(parts, format="csr")
        self.gram, self.moments = (design.T @ design).toarray(), design.T @ values
        # The indicators are not quite independent; a trace of a ridge spares a pivoted factorisation.
        root = np.linalg.cholesky(self.gram + 1e-9 * np.diag(self.gram.diagonal() + 1))
        reduced = linalg.solve_triangular(root, self.moments, lower=True)
        self.count, self.spare_count = len(values), len(values) - len(reduced)
        self.spare_squares = max(values @ values - reduced @ reduced, 0.0)
        # Far more values pin the noise than the kernels, so it starts at its estimate and moves in
        # small units. Otherwise it makes the optimisation ill-conditioned.
        pinned = self.spare_count > 100
        self._noise_start = max(self.spare_squares / self.spare_count, 1e-4) if pinned else 0.4
        self._noise_unit = 10 / np.sqrt(self.spare_count) if pinned else 1.0
        ends = np.cumsum([0, *target.shape, KNOTS * len(local)])
        self.parts = [slice(*span) for span in pairwise(ends)]
        self.roots = [tf.constant(root.diagonal()[self.parts[0]])]
        self.roots += [tf.constant(root[part, : part.stop]) for part in self.parts[1:]]
        self.reduced = tf.constant(reduced)

    @property
    def noise(self) -> Any:
        return self._noise_start * tf.exp(self._noise_unit * self.noise_shift)

    def _blocks(self) -> list[Any]:
        """C's three blocks: [month, month], [site, site] and [input × knot, input × knot]."""
        months = self.time_kernel(self.month_inputs) + self.month_kernel(self.month_inputs)
        months += self.month_noise * tf.eye(len(self.month_inputs), dtype=tf.float64)
        count = self.knots.shape[1]
        diagonal = self.local_kernel.terms(self.knots, self.knots)[:, :, None] * np.eye(count)[:, None, :, None]
        return [months, self.site_kernel(self.places), tf.reshape(diagonal, [KNOTS * count] * 2)]

    def log_marginal_likelihood(self) -> Any:
        """-½ (ỹᵀ M⁻¹ ỹ + log |M| + (yᵀy - ỹᵀỹ) / σ² + (n - m) log σ² + n log 2π), for n values reduced to m."""

        @tf.custom_gradient
        def reduced_loss(months: Any, sites: Any, knots: Any, noise: Any) -> Any:
            loss, *gradients = _solve(months, sites, knots, *self.roots, self.reduced, noise)
            return loss, lambda upstream: [upstream * gradient for gradient in gradients]

        noise = self.noise
        spare = self.spare_squares / noise + self.spare_count * tf.math.log(noise) + self.count * np.log(2 * np.pi)
        return -reduced_loss(*self._blocks(), noise) - 0.5 * spare

    def optimise(self, name: str) -> None:
        self.minimise(name, maxiter=_MOST_STEPS, ftol=_TOLERANCE / self.count, maxcor=30)

    def posterior_terms(self, months: NDArray, grids: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The posterior mean's site term at all places, time term at `months`, and each input's on its grid."""
        # Zᵀ K⁻¹ y = (ZᵀZ C + σ² I)⁻¹ Zᵀy, which needs no inverse and no gradient.
        system = np.hstack(
            [self.gram[:, part] @ block.numpy() for part, block in zip(self.parts, self._blocks(), strict=True)]
        )
        system[np.diag_indices_from(system)] += float(self.noise)
        weights = linalg.lu_solve(
            linalg.lu_factor(system.T, overwrite_a=True, check_finite=False), self.moments, trans=1
        )
        of_months, of_sites, of_knots = (weights[part] for part in self.parts)
        curves = np.empty(grids.shape)
        shared = self.month_kernel.terms(grids[~self.is_local].T, self.month_inputs[:, 1:])
        curves[~self.is_local] = shared.numpy() @ of_months
        local = self.local_kernel.terms(grids[self.is_local].T, self.knots)
        curves[self.is_local] = np.einsum("dgk,dk->dg", local, of_knots.reshape(-1, KNOTS))
        time = self.time_kernel(months[:, None] / 12, self.month_inputs[:, :1]).numpy() @ of_months
        return self.site_kernel(self.all_places, self.places).numpy() @ of_sites, time, curves

    def lengthscale_maps(self) -> dict[str, NDArray]:
        if not isinstance(self.space_kernel, Gibbs):
            return {}
        lat, lon = self.space_kernel.lengthscales_at(self.all_places[:, :2]).numpy().T
        return {"lengthscale_lat": lat, "lengthscale_lon": lon}


def _interpolation(values: NDArray, knots: NDArray) -> sparse.csr_array:
    """[value, knot] weights of linear interpolation between evenly spaced knots."""
    position = (values - knots[0]) / (knots[1] - knots[0])
    left = position.astype(int).clip(0, len(knots) - 2)
    weights, columns = np.c_[1 - (position - left), position - left], np.c_[left, left + 1]
    return sparse.csr_array(
        (weights.ravel(), columns.ravel(), 2 * np.arange(len(values) + 1)), (len(values), len(knots))
    )
