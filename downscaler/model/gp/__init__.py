"""The GPflow models. Importing this starts TensorFlow, so only fitting does, on a worker."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# TensorFlow reads these once, as it starts. A worker has one core and shares its GPU.
for _name, _value in {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
}.items():
    os.environ.setdefault(_name, _value)


@contextmanager
def _without_notices() -> Iterator[None]:
    """TensorFlow's wheel reports errors about CUDA that are none, before it reads its log level."""
    with open(os.devnull, "w") as nowhere, open(os.dup(2), "w") as stderr:  # noqa: PTH123 - a descriptor
        os.dup2((nowhere if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3" else stderr).fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)


with _without_notices():
    import check_shapes

    with check_shapes.disable_check_shapes():  # parsing its annotations would take a quarter of GPflow's import
        import gpflow  # noqa: F401
