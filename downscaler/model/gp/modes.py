"""Independent GPs, one for each mode, that share a finite basis.

With a basis Φ in blocks, mode k has the kernel σ²ₖ Σ_b r_kb Φ_b Φ_bᵀ and the noise σ²ₖ. Everything
follows from ΦᵀΦ, Φᵀy and yᵀy, so a step costs the same however many months there are.
"""

from typing import Any, NamedTuple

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
    """Log likelihood, posterior and best noise at these ratios, and MacKay's update of them.

    With D the prior's diagonal, I + D^½ ΦᵀΦ D^½ = L Lᵀ and n months, each mode has

        weights   w = S Sᵀ Φᵀy with S = D^½ L⁻ᵀ, of covariance σ² S Sᵀ
        noise     σ² = (yᵀy - |Sᵀ Φᵀy|²) / n
        evidence  log p(y) = -½ (n log 2πσ² + n + log |L Lᵀ|)
        update    r_b = |w_b|² / (σ² γ_b), apart from the prior on r

    where γ_b, the block's sum of 1 - diag (L Lᵀ)⁻¹, counts the weights that the data determine.
    MacKay (1992), doi:10.1162/neco.1992.4.3.415.

    `gram` is [basis, basis], `moments` [mode, basis], `squares` [mode], `blocks` [block, basis] and
    `ratios` [mode, block].
    """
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


class Posterior(NamedTuple):
    log_likelihood: NDArray  # [mode], marginal
    weights: NDArray  # [mode, basis]
    root: NDArray  # [mode, basis, basis], a square root of their covariance
    noise: NDArray  # [mode], the variance
    next_ratios: NDArray  # [mode, block], after MacKay's update


class ModeGPs:
    """Exact GP regression of every mode at once, with the noise variance at its optimum."""

    def __init__(self, basis: NDArray, block_of_column: NDArray, scores: NDArray, *, free: int) -> None:
        """`basis` is [month, basis] and `scores` [month, mode]. `free` is the number of months, less those
        spent on the seasonal mean."""
        blocks = np.eye(block_of_column.max() + 1)[block_of_column].T
        statistics = (basis.T @ basis, scores.T @ basis, (scores**2).sum(axis=0), free, blocks)
        self.statistics = [tf.constant(part, tf.float64) for part in statistics]
        self.shape = scores.shape[1], len(blocks)  # of the ratios

    def posterior(self, ratios: NDArray) -> Posterior:
        parts = _evidence_step(*self.statistics, tf.constant(ratios, tf.float64))
        return Posterior(*(part.numpy() for part in parts))

    def optimise(self) -> NDArray:
        """The ratios [mode, block] at MacKay's fixed point. It treats each mode apart, and so needs few steps."""
        for start in _STARTS:
            ratios, before = np.full(self.shape, start), np.full(self.shape[0], np.inf)
            for _ in range(_MOST_STEPS):
                likelihood, *_, ratios = self.posterior(ratios)
                if not np.abs(likelihood - before).max() > _TOLERANCE:  # NaN stops it too
                    break
                before = likelihood
            finite = np.isfinite(likelihood) & np.isfinite(ratios).all(axis=1)
            if finite.all():
                return ratios
        raise FitError(f"The fit of mode {finite.argmin() + 1} diverged from both starts.")
