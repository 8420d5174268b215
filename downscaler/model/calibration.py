"""Corrections from held-out errors: how often months are dry, and how far the basin's mean spreads."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from downscaler.core.calendars import season_of
from downscaler.inputs.target import Record
from downscaler.model.latent import Latent
from downscaler.model.methods.base import INNER_FOLDS
from downscaler.stats.groups import area_mean, monthly_anomalies, monthly_mean, seasonal_mean
from downscaler.stats.warp import Warp

_TRIAL_MEMBERS = 40
_OFTEN_DRY = 0.3  # share of dry years above which a Gaussian fit no longer finds it by itself


def with_dry_months(offset: NDArray, record: Record, predicted: NDArray, variance: NDArray, warp: Warp) -> NDArray:
    """Where a calendar month is often dry, move its mean so that members are dry as often."""
    months, valid = record.months, np.isfinite(record.values)
    dry_share = monthly_mean(np.where(valid, record.values == 0, np.nan), months)
    signal = monthly_mean(monthly_anomalies(predicted, months) ** 2, months)
    wanted = warp.forward(np.zeros(1)) - ndtri(dry_share.clip(0.01, 0.995)) * np.sqrt(variance + signal)
    return np.where(dry_share >= _OFTEN_DRY, wanted - monthly_mean(predicted, months), offset)


def basin_gain(unseen: Latent, warp: Warp, record: Record) -> float:
    """By how much the members' basin means must spread more, or less, to match held-out errors.

    Where coarse precipitation is a predictor, errors at the sites cancel over the basin more
    exactly than any fixed covariance in latent space can express.
    """
    shares = np.isfinite(record.values) * record.sites.area
    shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
    members = (warp.back(unseen.draw(("basin", n))) for n in range(_TRIAL_MEMBERS))
    drawn = np.log(np.array([np.einsum("ms,ms->m", member, shares) for member in members]) + warp.offset)
    errors = np.log(area_mean(record.values, record.sites.area) + warp.offset) - np.mean(drawn, axis=0)
    errors -= seasonal_mean(errors, record.months)[season_of(record.months)]  # a factor removes this
    # As for the noise, the errors of fits on fewer years are scaled down to those of the full fit.
    errors *= np.sqrt(np.mean(unseen.spread**2) / np.nanmean((warp.forward(record.values) - unseen.mean) ** 2))
    errors /= np.std(drawn, axis=0, ddof=1) + 1e-6
    log_gain = np.log(np.quantile(np.abs(errors), 0.9) / ndtri(0.95) + 1e-6)
    chance = 1.5 / len(errors)  # about twice the sampling variance of log_gain
    log_gain *= max(0, 1 - chance / log_gain**2)
    if log_gain < 0:  # what does not cancel is the fit's own error, which more years reduce
        log_gain += max(log_gain, 0.5 * np.log(1 - 1 / INNER_FOLDS))
    return float(np.clip(np.exp(log_gain), 0.2, 1.5))
