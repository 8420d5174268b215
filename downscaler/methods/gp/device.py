"""Where TensorFlow's graphs run."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import tensorflow as tf


@cache
def has_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


def compiled(ranks: Sequence[int]) -> Callable[[Callable[..., Any]], Any]:
    """Trace once for float64 tensors of these ranks and any size, so that fits leak no graphs.

    XLA is for the GPU alone: its Cholesky on a CPU is many times slower than TensorFlow's own.
    """
    signature = [tf.TensorSpec([None] * rank, tf.float64) for rank in ranks]
    return tf.function(input_signature=signature, jit_compile=has_gpu(), autograph=False)
