"""Starting TensorFlow as a worker needs it: quiet, on one thread, and sharing its GPU."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# TensorFlow reads these once, as it starts. A value that the user has set wins.
_ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
}
_starting = threading.Lock()


def start_tensorflow() -> None:
    """Import it and start its runtime, once. The settings above are in the environment only meanwhile.

    A program that has already started TensorFlow keeps its own settings.
    """
    with _starting:
        _start_tensorflow()


def start_gpflow() -> None:
    """Start TensorFlow, and import GPflow."""
    with _starting:
        _start_tensorflow()
        _import_gpflow()


@cache
def _start_tensorflow() -> None:
    with _start_up_environment():
        import tensorflow as tf

        # The first graph makes the devices and thread pools, and so reads the last of the settings.
        tf.function(tf.square, autograph=False)(tf.ones(1))


@cache
def _import_gpflow() -> None:
    with _start_up_environment():
        import check_shapes

        with check_shapes.disable_check_shapes():  # parsing its annotations would take a quarter of GPflow's import
            import gpflow  # noqa: F401


@contextmanager
def _start_up_environment() -> Iterator[None]:
    added = {name: value for name, value in _ENVIRONMENT.items() if name not in os.environ}
    os.environ.update(added)
    try:
        with _without_notices():
            yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def _without_notices() -> Iterator[None]:
    """TensorFlow's wheel reports errors about CUDA that are none, before it reads its log level."""
    with open(os.devnull, "w") as nowhere, open(os.dup(2), "w") as stderr:  # noqa: PTH123 - a descriptor
        os.dup2((nowhere if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3" else stderr).fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
