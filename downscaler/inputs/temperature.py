"""Temperature as its mean, its daily range and its skew, from whichever of its forms the files hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import day_in_month
from downscaler.core.sites import Sites
from downscaler.core.variables import TASMAX, TASMIN, TASRANGE, TASSKEW, TEMPERATURE
from downscaler.inputs.credits import Credits, merged
from downscaler.inputs.daily import DailyRecord
from downscaler.inputs.target import Record
from downscaler.stats.kriging import nearest_cells

AnyRecord = Record | DailyRecord
_STEPS = 32  # more than a month has days


@dataclass(frozen=True)
class Temperatures:
    """Each is [row, site] in K, with NaN for gaps. A row is a month or a day."""

    months: NDArray
    sites: Sites
    mean: NDArray
    range: NDArray | None  # tasmax - tasmin
    skew: NDArray | None  # (tas - tasmin) / range; None where the mean is that of the two
    credits: Credits = field(compare=False)


def read_temperatures(
    sources: Sequence[job.Source], read: Callable[[job.Source, str], AnyRecord | None]
) -> Temperatures | None:
    """The mean and the range each come from the first source that has them. `read` gives None for what one lacks."""
    held = cache(read)

    def first(variable: str) -> dict[str, AnyRecord]:
        for source in sources:
            found = {name: record for name in (variable, TASMAX, TASMIN) if (record := held(source, name))}
            if variable in found or len(found) == 2:
                return found
        return {}

    if not (records := first(TEMPERATURE)):
        return None
    if not records.keys() >= {TASMAX, TASMIN}:
        records = {TEMPERATURE: records[TEMPERATURE]} | first(TASRANGE)
    if TASRANGE in records and (skew := next(filter(None, (held(s, TASSKEW) for s in sources)), None)):
        records[TASSKEW] = skew
    steps = reduce(np.union1d, (step_keys(record.months) for record in records.values()))
    sites = _all_sites([record.sites for record in records.values()])
    values = {name: _on(record, steps, sites) for name, record in records.items()}
    credits = merged(record.credits for record in records.values())
    return Temperatures(steps // _STEPS, sites, *_mean_range_and_skew(values, sites), credits)


def step_keys(months: NDArray) -> NDArray:
    """Ascending numbers that name each row's month and day, in any calendar."""
    return _STEPS * months + day_in_month(months)


def _all_sites(each: list[Sites]) -> Sites:
    """Every gauge that has any of the forms, or else the finest grid."""
    if not all(sites.are_gauges for sites in each):
        return max((sites for sites in each if not sites.are_gauges), key=len)
    names, first = np.unique(np.concatenate([sites.names for sites in each]), return_index=True)
    lat, lon, elevation = (
        np.concatenate([getattr(s, part) for s in each])[first] for part in ("lat", "lon", "elevation")
    )
    return replace(
        each[0],
        frame_lat=lat,
        frame_lon=lon,
        index=np.arange(len(names)),
        elevation=elevation,
        names=tuple(names.tolist()),
    )


def _on(record: AnyRecord, steps: NDArray, sites: Sites) -> NDArray:
    values = np.full((len(steps), len(sites)), np.nan, dtype=np.float32)
    rows = np.searchsorted(steps, step_keys(record.months))
    if sites.are_gauges and record.sites.are_gauges:
        values[np.ix_(rows, np.searchsorted(sites.names, record.sites.names))] = record.values
    else:
        values[rows] = record.values[:, nearest_cells(record.sites.points, sites.points, 1)[:, 0]]
    return values


def _mean_range_and_skew(values: dict[str, NDArray], sites: Sites) -> tuple[NDArray, NDArray | None, NDArray | None]:
    if not values.keys() >= {TASMAX, TASMIN}:
        skew = values[TASSKEW].clip(0, 1) if TASSKEW in values else None
        return values[TEMPERATURE], values.get(TASRANGE), skew
    high, low = values[TASMAX], values[TASMIN]
    crossed = high < low  # one of the two is wrong, and nothing says which
    high[crossed] = low[crossed] = np.nan
    extent = high - low
    has = np.isfinite(extent).any(axis=0)
    if has.any():  # a gauge with only one of the two has its neighbour's range
        extent[:, ~has] = extent[:, has][:, nearest_cells(sites.points[has], sites.points[~has], 1)[:, 0]]
    middle = np.where(np.isnan(high), low + extent / 2, high - extent / 2)
    extent[np.isnan(middle)] = np.nan
    if TEMPERATURE not in values:
        return middle, extent, None
    mean = np.where(np.isnan(values[TEMPERATURE]), middle, values[TEMPERATURE])
    return mean, extent, (0.5 + (mean - middle) / np.maximum(extent, 1e-3)).clip(0, 1)
