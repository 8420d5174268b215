"""Predicting years that a model has not seen, from the reanalysis or from the training years alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month
from downscaler.inputs.target import Record
from downscaler.model.members import Sampler
from downscaler.model.predictors.features import Features
from downscaler.model.trained import Model
from downscaler.products.skill.climate import Climate
from downscaler.products.skill.forecasts import Forecast, Truth
from downscaler.products.skill.sums import Sums
from downscaler.stats.cycles import spread_cycle
from downscaler.stats.groups import monthly_mean
from downscaler.stats.scores import log_loss
from downscaler.stats.warp import Warp

_SITES_AT_ONCE = 4096


@dataclass(frozen=True)
class Fold:
    """The statistics of a fold's training years, against which every method is scored. Arrays are [12, site]."""

    training: NDArray  # [month of the record]: whether it is trained on
    climate: Climate  # empty at a site that lacks a calendar month, where no fit means anything
    thresholds: dict[str, NDArray]  # by built-in event
    warp: Warp
    warped_mean: NDArray
    warped_spread: NDArray

    @classmethod
    def of(cls, record: Record, training: NDArray, warp: Warp, thresholds: dict[str, NDArray]) -> "Fold":
        months = record.months[training]
        climate = Climate.of(record.values, record.months, training)
        known = (climate.count[np.unique(calendar_month(months))] > 0).all(axis=0)
        climate = Climate(known * climate.count, known * climate.total, known * climate.dry)
        mean, spread = np.empty((2, 12, len(record.sites)), np.float32)
        for first in range(0, len(record.sites), _SITES_AT_ONCE):
            sites = slice(first, first + _SITES_AT_ONCE)
            warped = warp.forward(record.values[training, sites])
            mean[:, sites] = usual = monthly_mean(warped, months)
            spread[:, sites] = spread_cycle(warped - usual[calendar_month(months)], months)
        return cls(training, climate, thresholds, warp, mean, spread)

    @property
    def known(self) -> NDArray:
        """[site]: false for a gauge whose record lies in the held-out years."""
        return self.climate.count.any(axis=0)

    def truths(self, record: Record, months: NDArray) -> Iterator[Truth]:
        known, normal = self.known, self.climate.mean
        for row, calendar in zip(np.searchsorted(record.months, months), calendar_month(months), strict=True):
            thresholds = {name: threshold[calendar] for name, threshold in self.thresholds.items()}
            yield Truth(np.where(known, record.values[row], np.nan), normal[calendar], thresholds)


def hindcast(
    model: Model, features: Features, fold: Fold, record: Record, *, draws: int, seed: int
) -> tuple[NDArray, Sums]:
    """The members, [member, month, site], in the months of these features, and their sums."""
    sampler = Sampler.hindcast(model, features)
    members = np.empty((draws, len(features.months), len(record.sites)), np.float32)
    for draw in range(draws):
        members[draw] = sampler.draw((seed, "hindcast", draw))
    members[..., ~fold.known] = np.nan
    mean, spread = sampler.latent.mean, sampler.latent.spread
    pairs = (
        (Forecast(members[:, row], log_loss(mean[row], spread[row], model.warp.forward(truth.observed))), truth)
        for row, truth in enumerate(fold.truths(record, features.months))
    )
    return members, Sums.of(features.months, pairs, record.sites.area)


def climatology(fold: Fold, record: Record, months: NDArray) -> Sums:
    """Of an ensemble whose members are the same calendar month in each training year."""

    def forecast(calendar: int, truth: Truth) -> Forecast:
        members = record.values[fold.training & (calendar_month(record.months) == calendar)].astype(np.float32)
        warped = fold.warp.forward(truth.observed)
        return Forecast(members, log_loss(fold.warped_mean[calendar], fold.warped_spread[calendar], warped))

    truths = zip(calendar_month(months), fold.truths(record, months), strict=True)
    return Sums.of(months, ((forecast(calendar, truth), truth) for calendar, truth in truths), record.sites.area)
