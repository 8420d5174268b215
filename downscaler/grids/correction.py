"""Correcting the target by calendar month before training, for instance towards gauges."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.calendars import calendar_month, days_in
from downscaler.core.errors import InputError
from downscaler.core.regions import Regions
from downscaler.core.sites import Sites
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO, PRECIPITATION
from downscaler.core.words import counted
from downscaler.grids.factor_uncertainty import FactorUncertainty, unit_columns
from downscaler.grids.terrain import at_sites
from downscaler.inputs.credits import Credits
from downscaler.inputs.files import expand, open_datasets
from downscaler.inputs.gridded.fields import AbsentError, read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.target import Record
from downscaler.stats.groups import monthly_mean

_DRIZZLE = 0.01  # mm/day; keeps the ratio of two nearly dry months near one
# In a file of factors, the parts of `FactorUncertainty`.
SPREAD, SEASONS, PATTERNS = "log_factor_standard_deviation", "error_seasons", "error_patterns"
BASIN, TOTALS = "basin_weight", "basin_total_ratio"


@dataclass(frozen=True)
class Correction:
    monthly: Array  # [12, site] or [12, 1]: factors, or the climatology to match in mm/day
    is_climatology: bool = False
    credits: Credits = field(default_factory=dict, compare=False)
    uncertainty: FactorUncertainty | None = None
    fit: dict[str, Any] | None = field(default=None, compare=False)  # facts about it, if it was to gauges

    def applied(self, record: Record, training: NDArray) -> Record:
        """`training` [month] marks the months whose means are brought to a climatology."""
        factors = self.monthly
        if self.is_climatology:
            own = monthly_mean(record.values[training], record.months[training])
            factors = (self.monthly + _DRIZZLE) / (own + _DRIZZLE)
        values = record.values * factors.astype(record.values.dtype)[calendar_month(record.months)]
        return replace(record, values=values, credits=record.credits | self.credits)

    def basin_totals(self, record: Record, training: NDArray, regions: Regions) -> dict[str, float]:
        """In mm over the calendar months that the record has, with the 90% interval if there is one."""
        before, after = (
            float(normal_of(each, training).sum(axis=0) @ regions.basin)
            for each in (record, self.applied(record, training))
        )
        totals = {"months": len(np.unique(calendar_month(record.months))), "before": before, "after": after}
        if self.uncertainty:
            lower, upper = after * self.uncertainty.interval_in(regions)[:, 0]
            totals |= {"lower": float(lower), "upper": float(upper)}
        return totals


def normal_of(record: Record, training: NDArray) -> NDArray:
    """[12, site] mm in each calendar month, and zero in those that the record lacks."""
    months = record.months[training]
    days = monthly_mean(days_in(months), months)[:, None]
    return np.nan_to_num(monthly_mean(record.values[training], months) * days)


def in_words(totals: dict[str, float], fit: dict[str, Any] | None) -> str:
    """What a correction does to the basin, and how gauges that are left out bear it out."""
    span = "a year" if totals["months"] == 12 else f"in its {totals['months']:g} calendar months"
    words = f"The correction takes the basin's total from {totals['before']:.0f} to {totals['after']:.0f} mm {span}"
    words += f" (90% interval {totals['lower']:.0f} to {totals['upper']:.0f})." if "lower" in totals else "."
    if not fit:
        return words
    errors = fit["leave_one_out_rmse"]
    words += (
        f" It rests on {counted(fit['gauges'], 'gauge')}, reaching {fit['reach_km']:.0f} km. With each left out, the "
        f"RMSE of its monthly means goes from {errors['raw']:.2f} to {errors['corrected']:.2f} mm/day, and 90% "
        f"intervals hold {fit['coverage_90']:.0%}."
    )
    if count := fit["gauges_left_out"]:
        words += f" Left out: {counted(count, 'gauge')} off the grid, or with too few of its years."
    if count := fit["gauges_without_heights"]:
        words += f" The height above the cell is unknown for {counted(count, 'gauge')}."
    return words


def read_correction(correction: job.Correction, record: Record, training: NDArray) -> Correction:
    """From twelve factors or a file."""
    if correction.path is None:
        return Correction(np.array(correction.factors)[:, None])
    paths, box = expand([correction.path]), record.sites.extent
    try:
        factors = read_field(paths, Request("factor", box=box, units="1"))
    except AbsentError:
        pr = read_field(paths, Request(PRECIPITATION, box=box, units=correction.units))
    else:
        monthly, credits = _monthly(factors, record), factors.attrs["credits"]
        normal = np.nan_to_num(monthly) * normal_of(record, training)
        return Correction(monthly, credits=credits, uncertainty=_read_uncertainty(credits, record.sites, normal))
    climatology = _monthly(pr, record)
    ratio = np.nanmean(climatology) / np.nanmean(monthly_mean(record.values, record.months))
    if not 1 / LARGEST_PRECIPITATION_RATIO < ratio < LARGEST_PRECIPITATION_RATIO:
        raise InputError(
            f"{correction.path}: its precipitation is {ratio:.3g} times the target's. Check the units of both."
        )
    return Correction(climatology, is_climatology=True, credits=pr.attrs["credits"])


def _monthly(gridded: xr.DataArray, record: Record) -> NDArray:
    means = monthly_mean(at_sites(gridded, record.sites), gridded["time"].values)
    needed = means[np.unique(calendar_month(record.months))]
    if not (needed >= 0).all():
        raise InputError(
            f"{next(iter(gridded.attrs['credits']))}: the correction lacks some calendar months or "
            "sites. Supply all of them."
        )
    return means


def _read_uncertainty(credits: Credits, sites: Sites, normal: NDArray) -> FactorUncertainty | None:
    """None unless the factors' file has the patterns of their error, as `interpolate` writes them."""
    with open_datasets(next(iter(credits))) as datasets:
        dataset = next((dataset for dataset in datasets if PATTERNS in dataset), None)
        if dataset is None:
            return None

        def read(name: str) -> NDArray:
            return at_sites(dataset[name].sortby(["lat", "lon"]).assign_attrs(credits=credits), sites)

        basin = totals = None
        # The range binds members only if the sites make up the basin for which it was stated.
        if TOTALS in dataset and abs(read(BASIN).sum() - 1) < 0.01:
            basin, totals = read(BASIN), dataset[TOTALS].values
        spread, patterns = read(SPREAD).astype(np.float32), unit_columns(read(PATTERNS))
        return FactorUncertainty(spread, dataset[SEASONS].values, patterns, normal.astype(np.float32), basin, totals)
