"""What happens on a worker around every task, and what it can be asked."""

import ctypes
import os
import resource
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from downscaler.model.gp.startup import start_gpflow
from downscaler.workflow.running.mapped import with_values

PAUSE = 1.0  # seconds before a failed read or write is tried again
FAILURES = "downscaler failures"  # the topic of Dask's event log


def guarded(check: Callable[[], None], function: Callable[..., Any], *arguments: Any) -> Any:
    check()
    # Sums are rounded alike only on one thread, and members must not depend on the machine's cores. The limit
    # stays, since a worker with several threads may be in the middle of another task when this one ends.
    _thread_pools().limit(limits=1)
    _give_back_once_in(second=int(time.monotonic()))
    return function(*with_values(arguments))


def pausing(job: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Dask tries again at once, and counts nothing."""
    try:
        return function(*arguments)
    except OSError:
        import distributed

        distributed.get_worker().log_event(FAILURES, job)
        time.sleep(PAUSE)
        raise


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 - its wheel brings a BLAS of its own, which must be loaded to be found

    return ThreadpoolController()


def give_back_freed_memory() -> None:
    """glibc keeps the holes in its heap, which come to hundreds of MB, and puts the largest arrays elsewhere."""
    with suppress(AttributeError):  # other C libraries
        ctypes.CDLL(None).malloc_trim(0)


@lru_cache(1)
def _give_back_once_in(second: int) -> None:
    """Not before every short task, which would then spend its time faulting the same pages in."""
    give_back_freed_memory()


def peak_memory() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, the usual counter starts from the parent process's
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS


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


def warm_up() -> None:
    start_gpflow()


def device_in_use() -> str:
    if not visible_gpus():
        return "CPU"
    warm_up()
    from downscaler.model.gp.device import has_gpu

    return f"GPU {visible_gpus()[0]}" if has_gpu() else "CPU (TensorFlow cannot use its GPU; install the `gpu` extra)"
