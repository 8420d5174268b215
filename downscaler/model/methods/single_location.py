"""`single-location`: one GP per site."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import calendar_month
from downscaler.core.errors import FitError
from downscaler.core.tasks import Tasks
from downscaler.model.gp.startup import start_gpflow
from downscaler.model.methods.additive import AdditiveGp, Curves, Standardiser, curve_grid, stratified, time_grid
from downscaler.model.methods.base import HeldOut, Training, year_blocks
from downscaler.stats.cycles import mean_cycle

_SITES_FOR_START = 8
_SITES_PER_TASK = 64
_TOWARDS_SHARED = 4.0  # prior precision of a site's log parameters, in the anomaly form


@dataclass(frozen=True)
class Problem:
    """Standardised data for some of the sites."""

    target: NDArray  # [month, site]
    months: NDArray
    inputs: list[NDArray]  # [month, site] or [month, 1] each
    names: list[str]

    def at(self, sites: slice) -> "Problem":
        inputs = [values[:, sites] if values.shape[1] > 1 else values for values in self.inputs]
        return Problem(self.target[:, sites], self.months, inputs, self.names[sites])


@dataclass(frozen=True)
class SingleLocation(AdditiveGp):
    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        standardiser = Standardiser.fit(data, paper=options.form == "paper", by_site=True)
        target = stratified(standardiser.climatology.remove(data.latent, data.months), options)
        sites = range(len(data.sites))
        problem = Problem(target, data.months, standardiser.inputs(data.features), list(map(data.sites.name, sites)))
        sample = problem.at(slice(None, None, math.ceil(len(sites) / _SITES_FOR_START)))
        start = tasks(shared_parameters, standardiser.paper, sample, kind="fit")
        grids = np.array([curve_grid(values) for values in problem.inputs])
        parts = [problem.at(slice(first, first + _SITES_PER_TASK)) for first in sites[::_SITES_PER_TASK]]
        fitted = [tasks(_fit_part, start, standardiser.paper, grids, part, kind="fit") for part in parts]
        return tasks(cls.assemble, tasks.shared(data), standardiser, target, grids, fitted)

    @classmethod
    def assemble(
        cls,
        data: Training,
        standardiser: Standardiser,
        target: NDArray,
        grids: NDArray,
        fitted: list[tuple[NDArray, ...]],
    ) -> tuple[Self, HeldOut]:
        time, curves, unseen = (np.concatenate(each, axis=-1) for each in zip(*fitted, strict=True))
        terms = Curves(np.zeros(len(data.sites)), time, curves)
        model = cls(standardiser, terms, grids[:, [0, -1]], data.months, variance={}, read_outs={})
        model = replace(model, variance=model.term_variances(data, target))
        return model, HeldOut(standardiser.climatology.restore(unseen, data.months))


def first_guess(input_count: int, *, paper: bool) -> NDArray:
    """Log parameters, in the order of `site_gps`. Anomalies have little variance left for the time term."""
    time_variance, periodic_lengthscale, years, noise = 0.3 if paper else 0.01, 1, 10, 0.4
    variances, lengthscales = [0.5 / input_count] * input_count, [3] * input_count
    return np.log([time_variance, periodic_lengthscale, years, noise, *variances, *lengthscales])


def shared_parameters(paper: bool, sample: Problem) -> NDArray:
    """One kernel for a sample of the sites, from which each site's fit starts."""
    start_gpflow()
    from downscaler.model.gp.site_gps import Prior, SiteData, minimise

    batches = SiteData.of(sample.target, sample.months, sample.inputs).batches()

    def average(parameters: NDArray) -> list[NDArray]:
        steps = [batch.step(parameters.repeat(len(batch.rows), axis=0))[:3] for batch in batches]
        return [np.concatenate(part).mean(axis=0, keepdims=True) for part in zip(*steps, strict=True)]

    guess = first_guess(len(sample.inputs), paper=paper)
    # A term that the sample does without must stay alive, since other sites may need it.
    return minimise(average, guess[None], Prior(guess, 0.1 if paper else 1.0))[0][0]


def fit_sites(shared: NDArray, paper: bool, problem: Problem) -> list[tuple]:
    """Each batch of sites, with its parameters, its losses and its α = K⁻¹ y."""
    start_gpflow()
    from downscaler.model.gp.site_gps import Prior, SiteData, minimise

    prior, fits, done = Prior(shared, 0.0 if paper else _TOWARDS_SHARED), [], 0
    for batch in SiteData.of(problem.target, problem.months, problem.inputs).batches():
        parameters, loss, alpha = minimise(batch.step, np.tile(shared, (len(batch.rows), 1)), prior)
        if not np.isfinite(loss).all():
            guess = first_guess(len(problem.inputs), paper=paper)
            parameters, loss, alpha = minimise(
                batch.step, np.where(np.isfinite(loss)[:, None], parameters, guess), prior
            )
        if not np.isfinite(loss).all():
            raise FitError(f"The fit at {problem.names[done + np.isfinite(loss).argmin()]} diverged from both starts.")
        fits.append((batch, parameters, loss, alpha))
        done += len(loss)
    return fits


def _fit_part(shared: NDArray, paper: bool, grids: NDArray, problem: Problem) -> tuple[NDArray, NDArray, NDArray]:
    """Held-out predictions use the shared kernel, which is not tuned to any one site's years."""
    months, blocks = problem.months, year_blocks(problem.months)
    times, curves, unseen = [], [], []
    for batch, parameters, _, alpha in fit_sites(shared, paper, problem):
        time, of_inputs = batch.terms(parameters, alpha, time_grid(months), grids)
        times.append(time)
        curves.append(of_inputs)
        for site, inverse in enumerate(batch.inverse(np.tile(shared, (len(parameters), 1)))):
            known = slice(int(batch.present[site].sum()))
            own = inverse[known, known], batch.values[site, known], batch.rows[site, known]
            unseen.append(_leave_blocks_out(*own, months, blocks, paper))
    return (
        np.concatenate(times).T.astype(np.float32),
        np.concatenate(curves).transpose(1, 2, 0).astype(np.float32),
        np.transpose(unseen),
    )


def _leave_blocks_out(
    inverse: NDArray, values: NDArray, rows: NDArray, months: NDArray, blocks: list[NDArray], paper: bool
) -> NDArray:
    """In closed form, a block's errors are (K⁻¹)_bb⁻¹ (K⁻¹ y)_b. The seasonal mean is refitted too.

    This is leave-one-out (Rasmussen and Williams 2006, chapter 5) for blocks. `inverse` is one site's K⁻¹, and
    `values` its y, which lie at `rows` of `months`. Returns the held-out predictions, [month].
    """
    predicted = np.zeros(len(months))
    for block in blocks:
        out = block[rows]
        others = np.full((len(months), 1), np.nan)
        others[rows[~out], 0] = values[~out]
        cycle = 0 if paper else mean_cycle(others, months)[calendar_month(months[rows]), 0]
        errors = np.linalg.solve(inverse[np.ix_(out, out)], (inverse @ (values - cycle))[out])
        predicted[rows[out]] = values[out] - errors
    return predicted
