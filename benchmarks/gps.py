"""Tazi et al.'s GPs on 394 sites × 420 generated months, beside stock GPflow with the same kernel.

Both sides get both cores: stock GPflow as threads, `downscaler` as its default two workers.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks.common import finish, show, timed
from downscaler import job
from downscaler.core.calendars import months_of
from downscaler.core.sites import Sites
from downscaler.model.methods import single_location
from downscaler.model.methods.additive import Standardiser
from downscaler.model.methods.base import Training
from downscaler.model.methods.registry import method_named
from downscaler.model.predictors.features import Features, Group
from downscaler.sample.world import Climate
from downscaler.stats.cycles import mean_cycle
from downscaler.stats.warp import Warp
from downscaler.workflow.running.cluster_workers import ClusterOptions, ClusterWorkers
from downscaler.workflow.running.progress import Progress
from downscaler.workflow.running.worker_side import warm_up
from downscaler.workflow.running.workers import Phase

SITES, STOCK_POINTS, STOCK_SITES = 394, 2000, 12


def training(sites=SITES, years=35, seed=7):
    """Local water vapour, box-mean temperature and two geopotential scores."""
    months = months_of((2005 - years, 2004))
    climate = Climate("benchmark", months, seed=seed, fine=True)
    rows = int(np.ceil(np.sqrt(sites / 2)))
    lat, lon = np.linspace(31, 37, rows), np.linspace(72, 82, 2 * rows)
    frame = Sites.of_grid(lat, lon).subset(np.arange(2 * rows**2) < sites)
    pr, vapour, tas = (frame.from_frame(climate.field(name, lat[:, None], lon)) for name in ("pr", "prw", "tas"))
    height = frame.from_frame(climate.field("zg", lat[:, None], lon, 500))
    shared = np.c_[tas.mean(axis=1), height[:, 0], height[:, -1] - height[:, 0]]
    cycle, local_cycle = mean_cycle(shared, months), mean_cycle(np.log(vapour), months)
    groups = [Group(f"input {n}", n, 1, cycle[:, [n]]) for n in range(3)]
    groups.append(Group("prw", 3, sites, local_cycle, np.eye(sites), local_cycle))
    values = np.c_[shared - cycle[months % 12], np.log(vapour) - local_cycle[months % 12]]
    warp = Warp.fit(pr, months, pooled=True)
    return Training(warp.forward(pr), Features(months, values, tuple(groups), real=True), frame, {}, warp)


def stock_fit(x, y, spatial):
    from benchmarks.peers.stock_gpflow import additive

    return float(additive(x, y, spatial=spatial).training_loss())


def table(data, by_site):
    frame = Standardiser.fit(data, paper=True, by_site=by_site)
    columns = [data.months[:, None] / 12, *frame.inputs(data.features), data.sites.lat, data.sites.lon]
    y = frame.climatology.remove(data.latent, data.months)
    return np.stack(np.broadcast_arrays(*columns), axis=-1), y, frame


def stock():
    import gpflow  # noqa: F401 - its import is not timed

    data = training()
    x, y, _ = table(data, by_site=False)
    rows = np.random.default_rng(0).choice(y.size, STOCK_POINTS, replace=False)
    basin = timed(stock_fit, x.reshape(y.size, -1)[rows], y.ravel()[rows], spatial=True)[0]
    x, y, _ = table(data, by_site=True)
    fits = [timed(stock_fit, x[:, site], y[:, site], spatial=False) for site in sampled_sites()]
    return basin, np.mean([seconds for seconds, _ in fits]) * SITES, [loss for _, loss in fits]


def sampled_sites():
    return range(5, SITES, SITES // STOCK_SITES + 1)


def our_losses(data):
    _, y, frame = table(data, by_site=True)
    problem = single_location.Problem(y, data.months, frame.inputs(data.features), [""] * SITES)
    shared = single_location.shared_parameters(True, problem.at(slice(None, None, 50)))
    return [single_location.fit_sites(shared, True, problem.at(slice(s, s + 1)))[0][2][0] for s in sampled_sites()]


def fitted(workers, tasks, data, options):
    return workers.compute(tasks, method_named(options.name).fit(data, options, tasks))


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        basin, loop, stock_losses = process.submit(stock).result()
    show(f"Stock GPR on {STOCK_POINTS} points, s", basin)
    show(f"Stock GPR at each of {SITES} sites, s (from {len(stock_losses)} of them)", loop)
    data = training()
    with ClusterWorkers(Progress("none"), ClusterOptions()) as workers:
        tasks = workers.tasks("fit", "benchmark")
        workers.start(tensorflow=True)
        workers.run(tasks, Phase(None, [tasks(warm_up) for _ in range(2)]))
        limits = {"whole-basin": basin / 5, "non-stationary": basin, "cluster": basin, "single-location": loop / 10}
        for name, limit in limits.items():
            for form in ("paper", "anomalies"):
                fit = partial(fitted, workers, tasks, data, job.Method(name=name, form=form))
                show(f"{name}, {form} form, all points, with held-out predictions, s", timed(fit)[0], most=limit)
            if name == "whole-basin":
                show(
                    "whole-basin: peak memory of a worker, GB",
                    workers.usage()["peak_memory_bytes"]["worker"] / 1e9,
                    most=1.5,
                )
        excess = np.array(workers.compute(tasks, tasks(our_losses, data))) - stock_losses
    show("single-location: median loss less stock GPR's, nats per site", np.median(excess), most=0.1)
    finish()
