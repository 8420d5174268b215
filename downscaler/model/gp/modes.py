"""Independent GPs, one for each mode, that share a finite basis.

With a basis Φ in blocks, mode k has the kernel σ²ₖ Σ_b r_kb Φ_b Φ_bᵀ and the noise σ²ₖ. Everything
follows from ΦᵀΦ, Φᵀy and yᵀy, so a step costs the same however many months there are.
"""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from downscaler.core.errors import FitError
from downscaler.model.gp.algebra import inverse_factor
from downscaler.model.gp.device import compiled

# A weak inverse-gamma prior on each ratio r, worth a tenth of a basis function.
PRIOR_COUNT, PRIOR_RATIO = 0.1, 0.02
_STARTS = (0.3, 0.01)
_MOST_STEPS, _TOLERANCE = 40, 0.02  # in log likelihood


@compiled([2, 2, 1, 0, 2, 2])
def _evidence_step(gram: Any, moments: Any, squares: Any, count: Any, blocks: Any, ratios: Any) -> Any:
    """Log likelihood, posterior and best noise at these ratios, and MacKay's update of them."""
    prior = tf.matmul(ratios, blocks)  # [mode, basis]
    root = tf.sqrt(prior)
    inverse = inverse_factor(tf.eye(tf.shape(gram)[0], dtype=tf.float64) + root[:, :, None] * gram * root[:, None, :])
    posterior_root = root[:, :, None] * tf.linalg.matrix_transpose(inverse)
    half = tf.linalg.matvec(posterior_root, moments, transpose_a=True)
    weights = tf.linalg.matvec(posterior_root, half)
    noise = tf.maximum(squares - tf.reduce_sum(half**2, 1), 1e-9 * squares) / count
    log_determinant = -2 * tf.reduce_sum(tf.math.log(tf.linalg.diag_part(inverse)), 1)
    likelihood = -0.5 * (count * (tf.math.log(2 * np.pi * noise) + 1) + log_determinant)
    determined = tf.matmul(1 - tf.reduce_sum(inverse**2, 1), blocks, transpose_b=True)
    size = tf.matmul(weights**2, blocks, transpose_b=True) / noise[:, None]
    better = (size + PRIOR_COUNT * PRIOR_RATIO) / (determined + PRIOR_COUNT)
    return likelihood, weights, posterior_root * tf.sqrt(noise)[:, None, None], noise, better


class ModeGPs(gpflow.models.BayesianModel):
    """Exact GP regression of every mode at once, with the noise variance at its optimum."""

    def __init__(self, basis: NDArray, block_of_column: NDArray, scores: NDArray, *, free: int) -> None:
        """`free` is the number of months, less those spent on the seasonal mean."""
        super().__init__()
        blocks = np.eye(block_of_column.max() + 1)[block_of_column].T
        statistics = (basis.T @ basis, scores.T @ basis, (scores**2).sum(axis=0), free, blocks)
        self.statistics = [tf.constant(part, tf.float64) for part in statistics]
        self.ratios = gpflow.Parameter(np.full((scores.shape[1], len(blocks)), _STARTS[0]))

    def maximum_log_likelihood_objective(self) -> Any:
        return tf.reduce_sum(self._step(self.ratios)[0])

    def posterior(self) -> tuple[NDArray, NDArray, NDArray]:
        """Weights [mode, basis], square roots of their covariances, and noise variances [mode]."""
        _, weights, root, noise, _ = self._step(self.ratios)
        return weights.numpy(), root.numpy(), noise.numpy()

    def optimise(self) -> None:
        """MacKay's fixed point. It treats each mode apart, and so needs few steps."""
        for start in _STARTS:
            ratios, before = np.full(self.ratios.shape, start), np.inf
            for _ in range(_MOST_STEPS):
                likelihood, *_, ratios = self._step(ratios)
                if not np.abs(likelihood - before).max() > _TOLERANCE:
                    break
                before = likelihood
            finite = np.isfinite(likelihood) & np.isfinite(ratios).all(axis=1)
            if finite.all():
                self.ratios.assign(ratios)
                return
        raise FitError(f"The fit of mode {finite.argmin() + 1} diverged from both starts.")

    def _step(self, ratios: Any) -> Any:
        return _evidence_step(*self.statistics, tf.convert_to_tensor(ratios, tf.float64))
