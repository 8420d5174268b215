"""The dense algebra of the compiled steps: XLA's on a GPU, and on a CPU LAPACK's, which is several times
as fast as TensorFlow's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from scipy.linalg import lapack

from downscaler.model.gp import device


def inverse_factor(matrices: Any) -> Any:
    """L⁻¹ of positive definite matrices L Lᵀ, [..., n, n]. It is NaN for any other."""
    if not device.has_gpu():
        return _on_host(_inverse_factor, matrices)
    shape = tf.shape(matrices)
    identity = tf.eye(shape[-1], batch_shape=shape[:-2], dtype=tf.float64)
    return tf.linalg.triangular_solve(tf.linalg.cholesky(matrices), identity)


def inverse_and_log_determinant(matrices: Any) -> tuple[Any, Any]:
    """K⁻¹ = L⁻ᵀ L⁻¹, [..., n, n], and log |K| = 2 Σ log L_ii, [...]."""
    half = inverse_factor(matrices)
    inverse = tf.matmul(half, half, transpose_a=True) if device.has_gpu() else _on_host(_gram, half)
    return inverse, -2 * tf.reduce_sum(tf.math.log(tf.linalg.diag_part(half)), -1)


def sandwich(outer: Any, inner: Any, *, transposed: bool = False) -> Any:
    """A B Aᵀ, or Aᵀ B A."""
    if device.has_gpu():
        return tf.matmul(tf.matmul(outer, inner, transpose_a=transposed), outer, transpose_b=not transposed)
    return _on_host(lambda a, b: a.T @ b @ a if transposed else a @ b @ a.T, outer, inner)


def _on_host(function: Callable[..., NDArray], *tensors: Any) -> Any:
    result = tf.numpy_function(function, tensors, tf.float64, stateful=False)
    return tf.ensure_shape(result, [None] * len(tensors[0].shape))


def _inverse_factor(matrices: NDArray) -> NDArray:
    inverses = np.array(matrices, order="C")
    for matrix in inverses.reshape(-1, *matrices.shape[-2:]):
        # To LAPACK, which counts by columns, the lower triangle is the upper one.
        failed = lapack.dpotrf(matrix.T, overwrite_a=True)[1] or lapack.dtrtri(matrix.T, overwrite_c=True)[1]
        if failed:
            matrix[:] = np.nan
    return inverses


def _gram(factors: NDArray) -> NDArray:
    """Fᵀ F of lower triangular matrices."""
    grams = np.array(factors, order="C")
    for gram in grams.reshape(-1, *grams.shape[-2:]):
        lapack.dlauum(gram.T, overwrite_c=True)
        gram += np.tril(gram, -1).T
    return grams
