"""Where TensorFlow's graphs run."""

import os
import subprocess
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import tensorflow as tf

_CPU_BATCH, _SMALL_CARD = 2**25, 2**32


@cache
def has_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


def compiled(ranks: Sequence[int]) -> Callable[[Callable[..., Any]], Any]:
    """Trace once for float64 tensors of these ranks and any size, so that fits leak no graphs.

    XLA is for the GPU alone: its Cholesky on a CPU is many times slower than TensorFlow's own.
    """
    signature = [tf.TensorSpec([None] * rank, tf.float64) for rank in ranks]
    return tf.function(input_signature=signature, jit_compile=has_gpu(), autograph=False)


@cache
def memory_for_batches() -> int:
    """Bytes. A GPU wants large batches; a CPU is quickest when they stay in its cache."""
    if not has_gpu():
        return _CPU_BATCH
    card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = ["nvidia-smi", f"--id={card}", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
    try:
        return int(subprocess.run(query, capture_output=True, text=True).stdout) * 2**20 // 2
    except (OSError, ValueError):  # a slice of a card does not report its memory
        return _SMALL_CARD
