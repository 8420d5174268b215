"""The default method under coarse precipitation: a local GP for each site, on what kriging leaves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import in_cycles
from downscaler.core.randomness import stream
from downscaler.core.tasks import Tasks
from downscaler.model.gp.startup import start_gpflow
from downscaler.model.methods.base import HeldOut, Regression, Training
from downscaler.model.methods.bcsd import Bcsd, Kriged, site_batches
from downscaler.model.predictors.features import Features
from downscaler.stats.cycles import harmonics
from downscaler.stats.sparse_maps import SparseMap, from_neighbours

SEASON = np.c_[np.ones(12), harmonics(2)]  # [12, term]
_CONTRASTS = 12
_SCORES_EACH, _MOST_SCORES = 3, 8  # of the other predictors
_SITES_SAMPLED = 96  # for the seven hyperparameters


@dataclass(frozen=True)
class LocalGPs(Regression):
    """x = normal[m] (1 + Σ λ v + f), as in `Bcsd` but for f: the posterior mean of the site's own GP.

    That is linear in the cells' anomalies v and the other predictors' scores, with slopes that follow the season.
    """

    mean_function: Bcsd
    slopes: Annotated[Array, Dims("term", "site", "neighbour")]  # on the mean function's cells
    other_slopes: Annotated[Array, Dims("term", "score", "site")]
    hyperparameters: dict[str, float]

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        shared = tasks.shared(data)
        learnt = tasks(learn_hyperparameters, shared, kind="fit")
        return tasks(cls.joined, [tasks(cls.at, shared, learnt, sites, kind="fit") for sites in site_batches(data)])

    @classmethod
    def at(cls, data: Training, learnt: "Learnt", sites: slice) -> tuple[Self, NDArray]:
        """The fit at these sites, and its held-out predictions."""
        problem = LocalProblem(data, sites)
        weights, held_out = problem.solve(learnt)
        level, contrasts, others = np.split(weights / problem.scales, [1, 1 + problem.near.shape[1]], axis=2)
        # The level is Σ λ v, and each contrast a cell's v less that.
        method = problem.kriged.method
        slopes = (level - contrasts.sum(axis=2, keepdims=True)) * method.kriging[:, None]
        np.add.at(slopes.swapaxes(1, 2), (np.arange(len(slopes))[:, None], problem.near), contrasts.swapaxes(1, 2))
        slopes, others = slopes.swapaxes(0, 1).astype(np.float32), others.transpose(1, 2, 0).astype(np.float32)
        return cls(method, slopes, others, learnt.values), problem.kriged.held_out(held_out)

    @classmethod
    def joined(cls, batches: list[tuple["LocalGPs", NDArray]]) -> tuple[Self, HeldOut]:
        parts, held_out = zip(*batches, strict=True)
        method = cls(
            Bcsd.joined([part.mean_function for part in parts]),
            np.concatenate([part.slopes for part in parts], axis=1),
            np.concatenate([part.other_slopes for part in parts], axis=2),
            parts[0].hyperparameters,
        )
        return method, HeldOut(np.hstack(held_out))

    @cached_property
    def _by_month(self) -> list[tuple[SparseMap, NDArray]]:
        """The slopes on the cells, kriging included, and on the other scores."""
        mean, season = self.mean_function, SEASON.astype(np.float32)
        slopes, count = mean.kriging + np.tensordot(season, self.slopes, 1), mean.coarse_normal.shape[1]
        maps = (SparseMap(from_neighbours(mean.cells, of_month, count)) for of_month in slopes)
        return list(zip(maps, np.tensordot(season, self.other_slopes, 1), strict=True))

    def predict(self, features: Features) -> NDArray:
        months, mean = features.months, self.mean_function
        coarse, calendar = in_cycles(mean.anomalies(features).astype(np.float32), months)
        others = other_scores(features).astype(np.float32).reshape(*coarse.shape[:2], self.other_slopes.shape[1])
        anomalies = np.empty((*coarse.shape[:2], len(mean.cells)), dtype=np.float32)
        for place, month in enumerate(calendar):
            of_cells, of_others = self._by_month[month]
            anomalies[:, place] = of_cells(coarse[:, place])
            if len(of_others):
                anomalies[:, place] += others[:, place] @ of_others
        return mean.latent(anomalies.reshape(len(months), -1), months)

    def describe(self) -> dict[str, Any]:
        return {"form": "local", **self.hyperparameters}


def other_scores(features: Features) -> NDArray:
    """[month, score]: the leading ones of the other predictors, each predictor's first before any second."""
    groups = [group for group in features.groups if group.label not in job.COARSE_PR]
    columns = [group.first + rank for rank in range(_SCORES_EACH) for group in groups if rank < group.count]
    return features.values[:, columns[:_MOST_SCORES]]


class Learnt(NamedTuple):
    parameters: list[NDArray]  # of a `SharedHyperparameters`
    values: dict[str, float]  # the same, by name


class LocalProblem:
    """The GPs' inputs at some of the sites. All are scaled by what every site shares."""

    def __init__(self, data: Training, sites: slice | NDArray) -> None:
        assert data.support is not None
        self.kriged = kriged = Kriged(data, sites)
        distances = np.linalg.norm(data.support.centres[kriged.method.cells] - data.sites.points[sites, None], axis=2)
        self.near = distances.argsort(axis=1)[:, :_CONTRASTS]  # among the site's cells
        self.distances = np.take_along_axis(distances, self.near, 1)
        self.others, self.season = other_scores(data.features), SEASON[kriged.calendar]
        self.scales = np.r_[np.full(1 + self.near.shape[1], kriged.coarse.std()), np.ones(self.others.shape[1])]

    def inputs(self, sites: slice) -> NDArray:
        """[site, month, input]: the level, the contrasts and the other scores."""
        level = self.kriged.kriged[:, sites].T[..., None]
        cells = np.take_along_axis(self.kriged.method.cells[sites], self.near[sites], 1)
        contrasts = self.kriged.coarse.T[cells].swapaxes(1, 2) - level
        others = np.broadcast_to(self.others, (len(level), *self.others.shape))
        return np.concatenate([level, contrasts, others], axis=2) / self.scales

    def targets(self) -> NDArray:
        """[site, month] residuals of unit variance, from the fit on all years."""
        residuals = self.kriged.residuals(slice(None))[-1].T.astype(float)
        count = np.maximum(np.isfinite(residuals).sum(axis=1, keepdims=True), 1)
        return residuals / np.sqrt(np.nansum(residuals**2, axis=1, keepdims=True) / count + 1e-12)

    def solve(self, learnt: Learnt) -> tuple[NDArray, NDArray]:
        """Weights [site, term, input], and held-out residuals [month, site]."""
        start_gpflow()
        from downscaler.model.gp.device import memory_for_batches
        from downscaler.model.gp.local import LocalPrior, posterior_means

        prior = LocalPrior(SEASON.shape[1] // 2, self.others.shape[1])
        prior.set_parameters(learnt.parameters)
        ratios = prior.ratios(self.distances).numpy()
        blocks = np.array(self.kriged.blocks)
        inside = np.arange(blocks.sum(axis=1).max()) < blocks.sum(axis=1, keepdims=True)  # [block, month]
        rows = np.cumsum(inside).reshape(inside.shape) - 1
        sees = np.r_[1 - np.eye(len(blocks)), np.ones((1, len(blocks)))][..., None] * inside  # [fit, block, month]
        step = max(1, memory_for_batches() // (32 * ratios.shape[1] * (inside.size + len(sees) * ratios.shape[1])))
        weights, held_out = [], []
        for sites in (slice(first, first + step) for first in range(0, len(ratios), step)):
            residuals = self.kriged.residuals(sites).transpose(2, 0, 1)[..., rows]
            valid = np.isfinite(residuals[:, -1]) * sees[-1]
            inputs, targets = self.inputs(sites)[:, rows], np.nan_to_num(residuals) * sees
            found, predicted = posterior_means(inputs, self.season[rows], targets, valid, ratios[sites])
            weights.append(found.numpy().reshape(len(valid), SEASON.shape[1], -1))
            held_out.append(predicted.numpy()[:, inside].T.astype(np.float32))
        return np.vstack(weights), np.hstack(held_out)


def learn_hyperparameters(data: Training) -> Learnt:
    start_gpflow()
    from downscaler.model.gp.local import SharedHyperparameters

    sample = np.sort(stream("local sample").permutation(len(data.sites))[:_SITES_SAMPLED])
    problem = LocalProblem(data, sample)
    gps = SharedHyperparameters(problem.inputs(slice(None)), problem.season, problem.targets(), problem.distances)
    gps.minimise("the local GPs", maxiter=30, ftol=1e-5)
    return Learnt(gps.prior.get_parameters(), gps.prior.describe())
