"""What every method is given, and what it must offer."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import calendar_month, year_of
from downscaler.core.sites import Sites
from downscaler.core.tasks import Tasks
from downscaler.model.predictors.features import Features
from downscaler.stats.kriging import Support
from downscaler.stats.warp import Warp

INNER_FOLDS = 5
_SITES_AT_ONCE, _LEAST_BATCHES = 2048, 5


@dataclass(frozen=True)
class Training:
    latent: NDArray  # [month, site], warped precipitation; NaN where missing
    features: Features
    sites: Sites
    static: dict[str, NDArray]  # [site] each
    warp: Warp
    support: Support | None = None  # of the cells of `features.coarse`

    @property
    def months(self) -> NDArray:
        return self.features.months

    def during(self, keep: NDArray) -> "Training":
        return replace(self, latent=self.latent[keep], features=self.features.during(keep))


@dataclass(frozen=True)
class HeldOut:
    """Each block of training years, as predicted by a fit on the others. Both are [month, site]."""

    mean: NDArray
    variance: NDArray | None = None  # what `Regression.uncertainty` of those fits said


class Regression(ABC):
    """A regression from features to latent precipitation.

    A method is a frozen dataclass of plain values, arrays that declare their `Dims`, and such
    dataclasses, which is all that saving and loading need. A line in `job.METHODS` names it. The
    `Emulator` adds the noise that turns its predictions into members.
    """

    @classmethod
    @abstractmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        """A task for the method fitted on all the data, and its `HeldOut` predictions, as a pair."""

    @classmethod
    def fit_warp(cls, precipitation: NDArray, months: NDArray, options: job.Method, *, has_coarse_pr: bool) -> Warp:
        """The transform of precipitation, [month, site] in mm/day, under which the method is fitted."""
        return Warp.fit(precipitation, months)

    @property
    def corrects_means(self) -> bool:
        """Whether held-out errors may correct the seasonal means of its hindcasts."""
        return True

    @property
    def needs_bias(self) -> bool:
        """Whether its seasonal means are too smooth for a sharp onset, so that held-out errors should add to them."""
        return self.corrects_means

    @property
    def keeps_cell_means(self) -> bool:
        """Whether its draws are rescaled to the coarse precipitation that they were given."""
        return self.corrects_means

    @classmethod
    def other_forms(cls) -> tuple[type["Regression"], ...]:
        """The classes besides itself that its fit may return."""
        return ()

    @abstractmethod
    def predict(self, features: Features) -> NDArray:
        """[month, site] latent means, in a new array."""

    def uncertainty(self, features: Features) -> "FunctionUncertainty | None":
        """The posterior about `predict`, if the method can draw from it. If not, noise covers it."""
        return None

    def describe(self) -> dict[str, Any]:
        """What the fit chose, for `skill.json` and the log."""
        return {}

    def maps(self) -> dict[str, NDArray]:
        """[site] read-outs, saved with the evaluation."""
        return {}


class FunctionUncertainty(ABC):
    @abstractmethod
    def variance(self) -> NDArray:
        """[month, site]."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> NDArray:
        """[month, site] float32: one function's departure from the posterior mean."""


def year_blocks(months: NDArray, count: int = INNER_FOLDS) -> list[NDArray]:
    """Masks over `months` of consecutive blocks of whole years."""
    years = np.unique(year_of(months))
    return [np.isin(year_of(months), block) for block in np.array_split(years, min(count, len(years)))]


def site_batches(data: Training) -> list[slice]:
    """At least five where there are the sites, so that even a small fit can use several workers."""
    size = max(1, min(_SITES_AT_ONCE, len(data.sites) // _LEAST_BATCHES))
    return [slice(first, first + size) for first in range(0, len(data.sites), size)]


def knows(values: NDArray, months: NDArray) -> NDArray:
    """[site]: whether these data hold each calendar month at the site, so that a fit there means something."""
    valid, calendar = np.isfinite(values), calendar_month(months)
    return np.all([valid[calendar == month].any(axis=0) for month in np.unique(calendar)], axis=0)


def predictable(data: Training) -> NDArray:
    """[month, site]: whether the other blocks of years know the site. A short record may lie in one block."""
    known = np.empty(data.latent.shape, dtype=bool)
    for block in year_blocks(data.months):
        known[block] = knows(data.latent[~block], data.months[~block])
    return known


def fit_with_folds(refit: Callable[[Training], Regression] | Delayed, data: Training, tasks: Tasks) -> Delayed:
    """`Regression.fit` for a method that `refit` fits in one piece."""
    shared = tasks.shared(data)
    blocks = [tasks(_predict_block, refit, shared, block, kind="fit") for block in year_blocks(data.months)]
    return tasks(_paired, tasks(operator.call, refit, shared, kind="fit"), blocks)


def _predict_block(refit: Callable[[Training], Regression], data: Training, block: NDArray) -> NDArray:
    return refit(data.during(~block)).predict(data.features.during(block))


def _paired(method: Regression, blocks: list[NDArray]) -> tuple[Regression, HeldOut]:
    return method, HeldOut(np.concatenate(blocks))
