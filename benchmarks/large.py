"""Memory and CPU time of a whole `run` on a large generated grid, summed over all its processes.

python -m benchmarks.large [--cells 40000] [--models 1 30] [--beside SOURCE]
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from ruamel.yaml import YAML

from benchmarks.common import finish, scratch, show
from benchmarks.worlds import SEED
from downscaler.sample.write import write_world

SOURCE = Path(__file__).parent.parent
FULL_SIZE, MOST_GB, MOST_CPU_SECONDS = 40_000, 3, 215
_DEGREES, _SOUTH, _WEST = 8, 30, 72  # of the square that the cells fill
_BETWEEN_SAMPLES = 0.2  # seconds


@dataclass(frozen=True)
class Usage:
    peak_gb: float
    cpu_seconds: float
    log: dict


def world(folder, cells, models):
    """The path of a job with 40 observed years, 116 projected ones and temperature."""
    side = round(cells**0.5)
    step = _DEGREES / side
    path = write_world(folder, seed=SEED, step=step, models=models, observed=(1975, 2014), variables=("pr", "tas"))
    job = YAML().load(path)
    box = {"lat": [_SOUTH + step / 2, _SOUTH + _DEGREES], "lon": [_WEST, _WEST + _DEGREES - step / 2]}
    job |= {"region": {"box": box}, "predictors": [{"variable": "pr"}]}
    job["periods"] |= {"train": [1975, 2008], "test": [2009, 2014]}
    job["ensemble"] |= {"draws": 10 if models == 1 else 2, "years": [1985, 2100]}
    YAML().dump(job, path)
    return path


def measured(path, source, output):
    """One `run` from nothing on two workers, by the downscaler in the folder `source`.

    Memory is the proportional set size, which counts a library that processes share once. It needs Linux.
    """
    line = [sys.executable, "-m", "downscaler", "run", path, "--output", output, "--workers", "2", "--log", "none"]
    environment = os.environ | {"PYTHONPATH": str(source)}
    job = psutil.Popen(line, cwd=path.parent, env=environment, stdout=subprocess.DEVNULL)
    peak, cpu_seconds = 0, {}
    while job.poll() is None:
        memory = 0
        with suppress(psutil.Error):  # a process may end while it is looked at
            for process in (job, *job.children(recursive=True)):
                cpu_seconds[process.pid] = sum(process.cpu_times()[:2])
                memory += process.memory_full_info().pss
        peak = max(peak, memory)
        time.sleep(_BETWEEN_SAMPLES)
    if job.returncode:
        sys.exit(f"The job of {source} failed.")
    return Usage(peak / 1e9, sum(cpu_seconds.values()), json.loads(max((output / "logs").iterdir()).read_text()))


def report(cells, models, beside):
    print(f"\nGenerated data: {cells:,} cells × 40 years; models: {models}", flush=True)
    with scratch() as folder:
        path = world(folder, cells, models)
        most_seconds = MOST_CPU_SECONDS
        if beside and models == 1:
            theirs = measured(path, beside.resolve(), folder / "theirs")
            show(f"{beside}: peak memory of all processes, GB", theirs.peak_gb)
            show(f"{beside}: CPU-s", theirs.cpu_seconds)
            most_seconds = max(most_seconds, theirs.cpu_seconds / 2)
        ours = measured(path, SOURCE, folder / "ours")
    has_target = cells == FULL_SIZE
    show("Peak memory of all processes, GB", ours.peak_gb, most=MOST_GB if has_target else None)
    for process, size in ours.log["peak_memory_bytes"].items():
        show(f"  Peak resident memory of the {process}, GB", size / 1e9)
    show("CPU-s", ours.cpu_seconds, most=most_seconds if has_target and models == 1 else None)
    for stage, seconds in ours.log["stages"].items():
        show(f"  {stage}, s", seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=FULL_SIZE)
    parser.add_argument("--models", type=int, nargs="+", default=[1, 30])
    parser.add_argument("--beside", type=Path, help="another source tree, to be timed on the job with one model")
    arguments = parser.parse_args()
    for count in arguments.models:
        report(arguments.cells, count, arguments.beside)
    finish()
