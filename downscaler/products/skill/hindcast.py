"""Predicting years that a model has not seen, from the reanalysis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month
from downscaler.inputs.target import Record
from downscaler.model.members import Sampler
from downscaler.model.methods.base import knows
from downscaler.model.predictors.features import Features
from downscaler.model.trained import Model
from downscaler.products.skill.forecasts import Truth, climatology_members, reduce_members
from downscaler.stats.cycles import spread_cycle
from downscaler.stats.groups import monthly_anomalies, monthly_mean


@dataclass(frozen=True)
class Fold:
    model: Model
    training: Record
    held_out: Record
    features: Features  # of the held-out months
    thresholds: dict[str, NDArray]  # [12, site], from the training years


@dataclass(frozen=True)
class Hindcast:
    members: NDArray  # [member, month, site]
    forecast: xr.Dataset
    climatology: xr.Dataset


def hindcast(folds: Sequence[Fold], months: NDArray, draws: int, seed: int) -> Hindcast:
    """Of those of `months` that the folds hold out."""
    parts = [_of_fold(f, keep, draws, seed) for f in folds if (keep := np.isin(f.held_out.months, months)).any()]
    forecast, climatology = (
        xr.concat([getattr(p, name) for p in parts], "time") for name in ("forecast", "climatology")
    )
    return Hindcast(np.concatenate([part.members for part in parts], axis=1), forecast, climatology)


def _of_fold(fold: Fold, keep: NDArray, draws: int, seed: int) -> Hindcast:
    record, training, warp = fold.held_out.during(keep), fold.training, fold.model.warp
    calendar, known = calendar_month(record.months), knows(training.values, training.months)
    record = replace(record, values=np.where(known, record.values, np.nan))
    truth = Truth(
        record.months, record.values, warp.forward(record.values),
        monthly_mean(training.values, training.months)[calendar],
        {name: threshold[calendar] for name, threshold in fold.thresholds.items()}, record.sites.area,
    )  # fmt: skip
    sampler = Sampler.hindcast(fold.model, fold.features.during(keep))
    members = np.array([sampler.draw((seed, "hindcast", draw)) for draw in range(draws)])
    members[..., ~known] = np.nan  # gauges whose whole record lies in the held-out years
    warped = warp.forward(training.values)
    usual = monthly_mean(warped, training.months)[calendar]
    spread = spread_cycle(monthly_anomalies(warped, training.months), training.months)[calendar]
    return Hindcast(
        members,
        reduce_members(members, sampler.latent.mean, sampler.latent.spread, truth),
        reduce_members(climatology_members(training.values, training.months, record.months), usual, spread, truth),
    )
