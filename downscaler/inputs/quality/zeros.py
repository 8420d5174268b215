"""Zeros that mean missing: dry months beside wet neighbours, and a sea filled with zeros."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from downscaler.core.calendars import calendar_month
from downscaler.core.sites import Sites
from downscaler.inputs.quality.neighbours import Neighbours
from downscaler.inputs.quality.stretches import median
from downscaler.stats.groups import monthly_mean

_WET = 0.3  # mm/day, about 110 mm a year
_LEAST_MONTHS = 24  # to call a site rainless
_LEAST_SEA = 3  # cells; a lone one is taken to be dry
_BESIDE_WET, _ALONE = np.log(1e5), np.log(1e14)  # the odds against a run of dry months that make it false


def rainless(amounts: NDArray) -> NDArray[np.bool_]:
    """[month, site] to [site]: those that are exactly zero in all of two years or more."""
    candidates = np.flatnonzero(np.fmax.reduce(amounts, axis=0, initial=-1) == 0)
    found = np.zeros(amounts.shape[1], dtype=bool)
    found[candidates] = (amounts[:, candidates] == 0).sum(axis=0) >= _LEAST_MONTHS
    return found


def filled_with_zeros(amounts: NDArray, dry: NDArray[np.bool_], sites: Sites) -> NDArray[np.bool_]:
    """[site]: the `dry` sites that lie right beside wet ones. Towards a true desert the rain fades first."""
    valid = np.isfinite(amounts)
    means = np.where(dry | ~valid.any(axis=0), np.nan, amounts.sum(axis=0, where=valid) / valid.sum(axis=0).clip(1))
    if sites.are_gauges:
        return dry & (median(means[Neighbours.of(sites).nearest.T]) > _WET)
    patches, _ = ndimage.label(sites.to_frame(dry.astype(np.float32)) == 1)
    false, around = np.zeros(sites.shape, dtype=bool), sites.to_frame(means)
    for number in np.flatnonzero(np.bincount(patches.ravel())[1:] >= _LEAST_SEA) + 1:
        patch = patches == number
        false |= patch & (median(around[ndimage.binary_dilation(patch) & ~patch]) > _WET)
    return sites.from_frame(false)


def false_dry_runs(months: NDArray, amounts: NDArray, sites: Sites) -> NDArray[np.bool_]:
    """[month, site]: runs of months with no rain at all that are too long for their site.

    The odds against a run are Π 1 / p over its months, with p the site's share of dry years in that calendar month.
    Droughts persist, so the limit is high; it is lower where the neighbours had over half of their normal rain.
    """
    false = np.zeros(amounts.shape, dtype=bool)
    is_zero = amounts == 0
    suspects = np.flatnonzero((is_zero[:-2] & is_zero[1:-1] & is_zero[2:]).any(axis=0))
    if not len(suspects):
        return false
    calendar, own, zero = calendar_month(months), amounts[:, suspects], is_zero[:, suspects]
    dry_share = monthly_mean(np.where(np.isnan(own), np.nan, zero), months)[calendar]
    odds = np.cumsum(-np.log(dry_share, where=zero, out=np.zeros(zero.shape)), axis=0)
    odds -= np.maximum.accumulate(np.where(own > 0, odds, 0), axis=0)  # start again at each rain
    unlikely = np.flatnonzero(odds.max(axis=0) > _BESIDE_WET)
    if not len(unlikely):
        return false
    normal = np.where(np.isnan(amounts), np.nan, monthly_mean(amounts, months)[calendar])
    others = np.flatnonzero(~np.isin(np.arange(len(sites)), suspects[unlikely]))
    # A patch of cells fails together, so a cell's neighbours are the sound cells.
    nearest = Neighbours.of(sites).nearest if sites.are_gauges else None
    for column, site in zip(unlikely, suspects[unlikely], strict=True):
        around = others[:: len(others) // 20 + 1] if nearest is None else nearest[site, :4]
        run_of = np.cumsum(own[:, column] > 0)
        for run in np.unique(run_of[odds[:, column] > _BESIDE_WET]):
            rows = np.flatnonzero((run_of == run) & zero[:, column])
            wet, usual = (np.nansum(values[np.ix_(rows, around)]) for values in (amounts, normal))
            is_alone = odds[rows[-1], column] > _ALONE and np.nanmean(normal[:, site]) > _WET
            false[rows, site] = wet > 0.5 * usual > 0 or is_alone
    return false


def dry_among_wet(months: NDArray, amounts: NDArray, sites: Sites) -> NDArray[np.bool_]:
    """[month, gauge]: single dry months, where that gauge and its three nearest normally have over 1 mm/day.

    At least two of those three have a value, and each has over half of its normal.
    """
    found = amounts == 0
    row, site = np.divmod(np.flatnonzero(found), len(sites))
    normals, calendar = monthly_mean(amounts, months), calendar_month(months)[row]
    nearest = Neighbours.of(sites, 3).nearest[site]
    theirs, their_normal = amounts[row[:, None], nearest], normals[calendar[:, None], nearest]
    is_wet = (theirs > 0.5 * their_normal) & (their_normal > 1)
    found[row, site] = (
        (normals[calendar, site] > 1) & (is_wet | np.isnan(theirs)).all(axis=1) & (is_wet.sum(axis=1) >= 2)
    )
    return found
