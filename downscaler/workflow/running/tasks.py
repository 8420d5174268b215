"""What happens around every task on a worker: retries, limits and bookkeeping."""

import os
import resource
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from downscaler.core.errors import FitError, InputError
from downscaler.model.gp.startup import start_tensorflow
from downscaler.workflow.fingerprints import code_version

RETRIES = 3
_FIRST_PAUSE = 0.5  # seconds, doubled at each retry


@dataclass(frozen=True)
class Outcome:
    value: Any
    error: InputError | FitError | None
    retries: int
    peak_memory: int  # of the worker so far, bytes


def peak_memory() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, the usual counter starts from the parent process's
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 - its wheel brings a BLAS of its own, which must be loaded to be found

    return ThreadpoolController()


def perform(function: Callable[[Any], Any], item: Any, version: str) -> Outcome:
    """Errors that a retry cannot cure come back as values, so that the other tasks finish."""
    if version != code_version():
        error = InputError(
            "A worker runs another version of downscaler or NumPy than this job. Install the same on all."
        )
        return Outcome(None, error, 0, 0)
    # Sums are rounded alike only on one thread, and members must not depend on the machine's cores. The limit
    # stays, since a worker with several threads may be in the middle of another task when this one ends.
    _thread_pools().limit(limits=1)
    for attempt in range(RETRIES + 1):
        try:
            return Outcome(function(item), None, attempt, peak_memory())
        except (InputError, FitError) as error:
            return Outcome(None, error, attempt, peak_memory())
        except OSError:
            if attempt == RETRIES:
                raise
            time.sleep(_FIRST_PAUSE * 2**attempt)
    raise AssertionError("unreachable")


def visible_gpus() -> list[str]:
    """The ids of the NVIDIA cards that this process may use, found without starting TensorFlow."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is not None:
        return [card for card in chosen.split(",") if card.strip() not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    return listing.stdout.split() if listing.returncode == 0 else []


def device_in_use() -> str:
    if not visible_gpus():
        return "CPU"
    start_tensorflow()
    from downscaler.model.gp.device import has_gpu

    return f"GPU {visible_gpus()[0]}" if has_gpu() else "CPU (TensorFlow cannot use its GPU; install the `gpu` extra)"
