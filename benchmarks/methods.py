"""`train`, `evaluate` and `run` for every method, on the small and the large world, each beside its peer.

python -m benchmarks.methods [--functions-only] [METHOD ...]
"""

import argparse
import shutil
from functools import cached_property, partial

import numpy as np

import downscaler
from benchmarks.common import THIN, TWICE, beside, best_of, command, finish, heading, scratch, show, timed, warm_cluster
from benchmarks.peers import ensembles, reading, regressions, stock_gpflow
from benchmarks.worlds import LARGE, SMALL, world
from downscaler.job import METHODS

STEPS = ("train", "evaluate", "run")
LEARNERS = ("svr", "random-forest", "mlp")
# These methods hand the fit itself to their peer.
CALLING = {"pls": regressions.pls, "pcr": regressions.pcr, "qdm": regressions.qdm} | {
    name: partial(regressions.learner, name) for name in LEARNERS
}


class Peer:
    """The seconds of a plain script that does each step's job on one world."""

    def __init__(self, path, size):
        self.folder, self.size, self.job = path.parent, size, downscaler.load_job(path)
        self.data = reading.training_data(self.folder)
        self.reading = best_of(2, reading.training_data, self.folder)
        early = self.data.years <= self.job.periods.train[1]
        self.training, self.test = self.data.during(early), self.data.during(~early)
        residuals = self.training.y - regressions.pcr(self.training)
        self.noise = best_of(2, ensembles.noise_of, residuals)
        scoring = partial(ensembles.scored, self.training, self.test, self.test.y, ensembles.noise_of(residuals), 20)
        self.scoring = best_of(2, scoring)

    def train(self, name):
        return self.reading + self._fit(name, self.data) + self.noise

    def evaluate(self, name):
        return self.reading + self._fit(name, self.training) + self.noise + self.scoring

    def run(self, *_):
        return self._run

    @cached_property
    def _run(self):
        """xsdba gives one member for a run, so its time is counted once for each of ours."""
        seconds, runs = timed(reading.gcm_fields, self.folder)
        member = ensembles.qdm_member(self.data, runs[0]["pr"], self.folder / "qdm.zarr")
        return seconds + len(runs) * self.size.draws * best_of(2, member)

    @cached_property
    def _basin(self):
        return stock_gpflow.basin_seconds(self.data)

    def _fit(self, name, data):
        if name in CALLING:
            return best_of(1 if name in LEARNERS else 2, CALLING[name], data)
        if name == "bcsd":
            return best_of(2, regressions.bcsd, data)
        if name == "modal":
            return stock_gpflow.modal_seconds(data)
        return stock_gpflow.single_location_seconds(data) if name == "single-location" else self._basin


def functions(path, name, options):
    output = path.parent / "by-function"
    done = [
        timed(getattr(downscaler, step), path, settings={"method": name}, output=output, **options) for step in STEPS
    ]
    shutil.rmtree(output)
    return [seconds for seconds, _ in done], done[2][1].summary


def commands(path, name):
    output = path.parent / "by-command"
    seconds = [command(step, path, "--set", f"method={name}", "--output", output) for step in STEPS]
    shutil.rmtree(output)
    return seconds


def measure(path, size, names, options, *, with_commands):
    peer, floor = Peer(path, size), ensembles.bare_rate(path.parent, size.sites)
    heading(f"{size.sites} sites, {size.years} years")
    for name in names:
        if size is SMALL:  # the workers' imports, and the graphs that they trace
            functions(path, name, options)
        ours, summary = functions(path, name, options)
        lines = commands(path, name) if with_commands else [None] * len(STEPS)
        for step, line, seconds in zip(STEPS, lines, ours, strict=True):
            least = THIN if name in CALLING and step != "run" else TWICE
            beside(f"{name}: {step}", line, seconds, getattr(peer, step)(name), least if size is LARGE else None)
        values = summary["members"] * summary["sites"] * 12 * (np.ptp(summary["years"]) + 1)
        show(f"{name}: run's rate over one core's bare rate", values / ours[2] / floor)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--functions-only", action="store_true")
    arguments = parser.parse_args()
    with warm_cluster() as options:
        for size in (SMALL, LARGE):
            with scratch() as folder:
                measure(
                    world(folder, size), size, arguments.methods, options, with_commands=not arguments.functions_only
                )
    finish()
