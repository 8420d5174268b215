"""The default method under coarse precipitation: a local GP for each site, on what kriging leaves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month, in_cycles
from downscaler.core.randomness import stream
from downscaler.core.tasks import Tasks
from downscaler.model.gp.startup import start_gpflow
from downscaler.model.methods.base import HeldOut, Regression, Training, site_batches, year_blocks
from downscaler.model.predictors.features import Features
from downscaler.stats.cycles import CYCLE, SEASON, spread_cycle
from downscaler.stats.groups import monthly_anomalies
from downscaler.stats.kriging import area_to_point
from downscaler.stats.sparse_maps import NeighbourMap, from_neighbours
from downscaler.stats.warp import Warp

_CONTRASTS = 12
_SCORES_EACH, _MOST_SCORES = 3, 8  # of the other predictors
_SITES_SAMPLED = 96  # for the eight hyperparameters
Kriging = tuple[NDArray, NDArray]  # from `area_to_point`


@dataclass(frozen=True)
class LocalGPs(Regression):
    """x = a (Σ λ c + f), where x = (y + offset)^power at a site, and c is the same of a coarse cell.

    λ are the weights of area-to-point kriging, a is the site's mean over the kriged one, and f is the posterior mean
    of the site's own GP. All that is linear in c and in the other predictors' scores, so it is kept as slopes in
    latent space that follow the season.
    """

    warp: Warp
    coarse_mean: Annotated[Array, Dims("cell")]  # of c, which the slopes apply to departures from
    cells: Annotated[Array, Dims("site", "neighbour")]
    slopes: Annotated[Array, Dims("term", "site", "neighbour")]
    other_slopes: Annotated[Array, Dims("term", "score", "site")]
    intercept: Annotated[Array, Dims("calendar_month", "site")]
    hyperparameters: dict[str, float]

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        shared = tasks.shared(data)
        learnt = tasks(learn_hyperparameters, shared, kind="fit")
        batches = [
            tasks(cls.at, shared, learnt, sites, tasks(kriging_at, shared, sites), kind="fit")
            for sites in site_batches(data)
        ]
        return tasks(cls.joined, batches)

    @classmethod
    def at(cls, data: Training, learnt: "Learnt", sites: slice, kriging: Kriging) -> tuple[Self, NDArray]:
        """The fit at these sites, and its held-out predictions."""
        problem, power = LocalProblem(data, sites, kriging), data.warp.power
        coefficients, held_out = problem.solve(learnt)
        of_inputs, of_cycle = np.split(coefficients, [-len(CYCLE)], axis=1)
        of_inputs = of_inputs.reshape(len(of_cycle), SEASON.shape[1], -1).swapaxes(0, 1) / problem.scales
        level, contrasts, others = np.split(of_inputs, [1, 1 + problem.near.shape[1]], axis=2)
        level[0] += 1  # the mean function
        # The level is Σ λ c, and each contrast a cell's c less that.
        slopes = (level - contrasts.sum(axis=2, keepdims=True)) * problem.kriging
        slopes[:, np.arange(len(of_cycle))[:, None], problem.near] += contrasts
        gain = problem.amplitude / power
        method = cls(
            warp=data.warp,
            coarse_mean=problem.coarse_mean,
            cells=problem.cells.astype(np.int32),
            slopes=(gain[:, None] * slopes).astype(np.float32),
            other_slopes=(gain * others.swapaxes(1, 2)).astype(np.float32),
            intercept=(gain * (problem.kriged_mean + CYCLE @ of_cycle.T) - 1 / power).astype(np.float32),
            hyperparameters=learnt.values,
        )
        return method, (gain * (problem.kriged_mean + problem.level + held_out) - 1 / power).astype(np.float32)

    @classmethod
    def joined(cls, batches: list[tuple[Self, NDArray]]) -> tuple[Self, HeldOut]:
        parts, held_out = zip(*batches, strict=True)
        site_axes = {"cells": 0, "slopes": 1, "other_slopes": 2, "intercept": 1}
        arrays = {name: np.concatenate([getattr(p, name) for p in parts], axis) for name, axis in site_axes.items()}
        return replace(parts[0], **arrays), HeldOut(np.hstack(held_out))

    @property
    def needs_bias(self) -> bool:
        return False

    @cached_property
    def _of_cells(self) -> NeighbourMap:
        return NeighbourMap(self.cells, np.tensordot(SEASON.astype(np.float32), self.slopes, 1))

    def predict(self, features: Features) -> NDArray:
        coarse, calendar = in_cycles(features.coarse_roots(self.warp) - self.coarse_mean, features.months)
        latent = self._of_cells(coarse, calendar)
        latent += self.intercept[calendar]
        if self.other_slopes.shape[1]:
            seasonal = SEASON[calendar_month(features.months), :, None] * other_scores(features)[:, None]
            latent += np.tensordot(seasonal.astype(np.float32), self.other_slopes, 2).reshape(latent.shape)
        return latent.reshape(len(features.months), -1)

    def describe(self) -> dict[str, Any]:
        return {"form": "local", **self.hyperparameters}


def other_scores(features: Features) -> NDArray:
    """[month, score]: the leading ones of the other predictors, each predictor's first before any second."""
    groups = [group for group in features.groups if not group.is_coarse_target]
    columns = [group.first + rank for rank in range(_SCORES_EACH) for group in groups if rank < group.count]
    return features.values[:, columns[:_MOST_SCORES]]


def kriging_at(data: Training, sites: slice | NDArray) -> Kriging:
    assert data.support is not None
    return area_to_point(data.support, data.sites.points[sites])


class Learnt(NamedTuple):
    parameters: list[NDArray]  # of a `LocalPrior`
    values: dict[str, float]  # some of them, by name


class LocalProblem:
    """The GPs' inputs and targets at some of the sites."""

    def __init__(self, data: Training, sites: slice | NDArray, kriging: Kriging) -> None:
        assert data.support is not None
        self.months, points = data.months, data.sites.points[sites]
        self.cells, self.kriging = kriging
        distances = np.linalg.norm(data.support.centres[self.cells] - points[:, None], axis=2)
        self.near = distances.argsort(axis=1)[:, :_CONTRASTS]  # among the site's cells
        self.distances = np.take_along_axis(distances, self.near, 1)

        coarse = data.features.coarse_roots(data.warp)
        self.coarse_mean = coarse.mean(axis=0)
        self.coarse, self.others = coarse - self.coarse_mean, other_scores(data.features)
        to_sites = from_neighbours(self.cells, self.kriging, coarse.shape[1]).T
        self.kriged_mean, self.level = self.coarse_mean @ to_sites, self.coarse @ to_sites
        weather = monthly_anomalies(coarse, self.months).std() + 1e-9
        self.scales = np.r_[np.full(1 + self.near.shape[1], weather), np.ones(self.others.shape[1])]

        roots, kriged = 1 + data.warp.power * data.latent[:, sites].astype(float), self.kriged_mean + self.level
        valid = np.isfinite(roots)
        self.amplitude = (np.nansum(roots, axis=0) + 1e-9) / (np.sum(np.abs(kriged), axis=0, where=valid) + 1e-9)
        residuals = roots / self.amplitude - kriged
        # The noise follows the season halfway, so that a month which is always dry does not outweigh the rest.
        spread = spread_cycle(monthly_anomalies(residuals, self.months), self.months)
        self.size = np.sqrt(np.mean(spread**2, axis=0)) + 1e-4 * weather
        weights = np.sqrt(2 / (1 + (spread / self.size) ** 2))[calendar_month(self.months)]
        self.targets, self.weights = np.nan_to_num(residuals / self.size).T, (weights * valid).T

    def inputs(self, sites: slice = slice(None)) -> NDArray:
        """[site, month, input]: the level, the contrasts and the other scores."""
        level = self.level[:, sites].T[..., None]
        contrasts = self.coarse.T[np.take_along_axis(self.cells[sites], self.near[sites], 1)].swapaxes(1, 2) - level
        others = np.broadcast_to(self.others, (len(level), *self.others.shape))
        return np.concatenate([level, contrasts, others], axis=2) / self.scales

    def solve(self, learnt: Learnt) -> tuple[NDArray, NDArray]:
        """Coefficients [site, basis] and held-out predictions [month, site], in the residuals' own units."""
        start_gpflow()
        from downscaler.model.gp.device import memory_for_batches
        from downscaler.model.gp.local import LocalPrior, posterior_means

        prior = LocalPrior(self.others.shape[1])
        prior.set_parameters(learnt.parameters)
        ratios = prior.ratios(self.distances).numpy()
        lengths = np.sum(year_blocks(self.months), axis=1, keepdims=True)
        inside = np.arange(lengths.max()) < lengths  # [block, month]
        rows = np.cumsum(inside).reshape(inside.shape) - 1
        season, cycle = (terms[calendar_month(self.months[rows])] for terms in (SEASON, CYCLE))
        bytes_per_site = 8 * 4 * ratios.shape[1] * (inside.size + len(inside) * ratios.shape[1])
        step = max(1, memory_for_batches() // bytes_per_site)
        coefficients, held_out = [], []
        for sites in (slice(first, first + step) for first in range(0, len(ratios), step)):
            targets, weights = self.targets[sites][:, rows], self.weights[sites][:, rows] * inside
            found, predicted = posterior_means(
                self.inputs(sites)[:, rows], season, cycle, targets, weights, ratios[sites]
            )
            coefficients.append(found.numpy())
            held_out.append(predicted.numpy()[:, inside])
        return np.vstack(coefficients) * self.size[:, None], np.vstack(held_out).T * self.size


def learn_hyperparameters(data: Training) -> Learnt:
    start_gpflow()
    from downscaler.model.gp.local import SharedHyperparameters

    sites = np.sort(stream("local sample").permutation(len(data.sites))[:_SITES_SAMPLED])
    sample = LocalProblem(data, sites, kriging_at(data, sites))
    gps = SharedHyperparameters(
        sample.inputs(), calendar_month(data.months), sample.targets, sample.weights, sample.distances
    )
    gps.minimise("the local GPs", maxiter=30, ftol=1e-5)
    return Learnt(gps.prior.get_parameters(), gps.prior.describe())
