"""Timing, and printing figures beside their targets."""

import os
import subprocess
import sys
import time
from pathlib import Path

MISSED = []


def shared():
    """The folder with `cases/` and `data/`."""
    if "DOWNSCALER_DATA" not in os.environ:
        sys.exit("Set DOWNSCALER_DATA to the folder that holds cases/ and data/.")
    return Path(os.environ["DOWNSCALER_DATA"]).resolve()


def timed(function, *arguments, **options):
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def best_of(count, function, *arguments, **options):
    return min(timed(function, *arguments, **options)[0] for _ in range(count))


def command(*words):
    """Seconds for one command line, start-up included."""
    line = [Path(sys.executable).with_name("downscaler"), *map(str, words)]
    return timed(subprocess.run, line, check=True, capture_output=True)[0]


def show(what, value, *, least=None, most=None):
    met = (least is None or value >= least) and (most is None or value <= most)
    target = " and ".join(f"{sign} {limit:.4g}" for sign, limit in ((">=", least), ("<=", most)) if limit is not None)
    print(f"{what:<76}{value:>10.4g}  {target}{'' if met else '  MISSED'}", flush=True)
    if not met:
        MISSED.append(what)


def finish():
    sys.exit(f"Missed: {'; '.join(MISSED)}" if MISSED else 0)
