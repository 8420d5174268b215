"""Starting a local Dask cluster, or joining one."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
import distributed
from dask.system import CPU_COUNT

from downscaler.workflow.running.worker_side import visible_gpus

DASHBOARD = "127.0.0.1:8787"  # Dask's own default listens on every interface
_MOST_DEFAULT_WORKERS = 16
_WORKER_START = """
import gc, signal
signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C here too, but the job closes the workers
gc.set_threshold(50_000)  # the default spends a fifth of TensorFlow's import on collecting
"""
_CONFIG = {
    "distributed.admin.large-graph-warning-threshold": "2 GB",
    # Fits hold the interpreter for long stretches; that is no fault.
    "distributed.admin.tick.limit": "1h",
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.work-stealing-interval": "100ms",  # most stages last only seconds
    # Dask has freed memory returned at once, and every member's arrays then fault their pages in anew.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,  # other threads' arenas ignore those two
}


@contextmanager
def local_client(workers: int | None, dashboard: str | None) -> Iterator[distributed.Client]:
    """One single-threaded worker per core, each GPU belonging to one. It yields while they are still starting."""
    gpus = visible_gpus()
    count = workers or max(min(CPU_COUNT, _MOST_DEFAULT_WORKERS), len(gpus))
    with dask.config.set(_CONFIG), _script_hidden(), _quiet_about_taken_port():
        cluster = distributed.LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address=dashboard or DASHBOARD,
            silence_logs=logging.CRITICAL,
        )
        with cluster:
            for number in range(count):
                card = gpus[number] if number < len(gpus) else ""
                options = cluster.new_spec["options"] | {
                    "env": {"CUDA_VISIBLE_DEVICES": card},
                    "preload": _WORKER_START,
                }
                cluster.worker_spec[number] = cluster.new_spec | {"options": options}
            cluster.scale(count)
            with distributed.Client(cluster, set_as_default=False) as client:
                yield client


def wait_until_started(cluster: distributed.SpecCluster) -> None:
    """Raises if a worker cannot start."""

    async def started() -> None:
        await cluster

    cluster.sync(started)


@contextmanager
def joined_client(address: str, tls: dict[str, str]) -> Iterator[distributed.Client]:
    security = distributed.Security(require_encryption=True, **tls) if tls else None
    with dask.config.set(_CONFIG), distributed.Client(address, security=security, set_as_default=False) as client:
        yield client


@contextmanager
def _script_hidden() -> Iterator[None]:
    """A spawned worker runs the caller's script again unless it cannot find it.

    Workers need nothing from it, and this way it needs no `if __name__ == "__main__"`.
    """
    script: dict[str, Any] = vars(sys.modules["__main__"])
    hidden: dict[str, Any] = {name: script[name] for name in ("__file__", "__spec__") if name in script}
    script.update(dict.fromkeys(hidden))
    try:
        yield
    finally:
        script.update(hidden)


@contextmanager
def _quiet_about_taken_port() -> Iterator[None]:
    """Dask then picks another, and the address in use is printed anyway."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Port .* is already in use")
        yield
