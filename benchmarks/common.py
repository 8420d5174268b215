"""Timing, and printing figures beside their targets."""

import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

MISSED = []
# The least that a peer's time may be over ours: for our own work, and where we call that peer.
TWICE, THIN = 2.0, 1 / 1.2

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)


def shared():
    """The folder with `cases/` and `data/`."""
    if "DOWNSCALER_DATA" not in os.environ:
        sys.exit("Set DOWNSCALER_DATA to the folder that holds cases/ and data/.")
    return Path(os.environ["DOWNSCALER_DATA"]).resolve()


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@contextmanager
def warm_cluster():
    """Yields the options that make a function use two workers which outlive it."""
    from downscaler.workflow.running.cluster import local_client

    with local_client(2, "127.0.0.1:0") as client:
        client.wait_for_workers(2)
        yield {"scheduler": client.scheduler.address, "log": "none"}


def timed(function, *arguments, **options):
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def best_of(count, function, *arguments, **options):
    return min(timed(function, *arguments, **options)[0] for _ in range(count))


def command(*words, **options):
    """Seconds for one command line, start-up included."""
    line = [Path(sys.executable).with_name("downscaler"), *map(str, words)]
    return timed(subprocess.run, line, check=True, capture_output=True, **options)[0]


def _judged(what, value, least, most):
    met = (least is None or value >= least) and (most is None or value <= most)
    if not met:
        MISSED.append(what)
    target = " and ".join(f"{sign} {limit:.3g}" for sign, limit in ((">=", least), ("<=", most)) if limit is not None)
    return target + "  MISSED" * (not met)


def show(what, value, *, least=None, most=None):
    print(f"{what:<76}{value:>10.4g}  {_judged(what, value, least, most)}", flush=True)


def heading(title):
    print(f"\n{title:<40}{'command, s':>12}{'function, s':>13}{'peer, s':>10}{'peer/ours':>11}", flush=True)


def beside(what, line, function, peer, least=None):
    """A row under `heading`. `line` is None where there is no command."""
    times = f"{'' if line is None else f'{line:.2f}':>12}{function:>13.3f}{peer:>10.3f}{peer / function:>11.2f}"
    print(f"{what:<40}{times}  {_judged(what, peer / function, least, None)}", flush=True)


def finish():
    sys.exit(f"Missed: {'; '.join(MISSED)}" if MISSED else 0)
