"""The target: observed fine-scale precipitation as `[month, site]`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.calendars import Years, calendar_month, describe, month_at, within, year_of
from downscaler.core.errors import InputError
from downscaler.core.geometry import Extent
from downscaler.core.sites import Sites
from downscaler.core.variables import PRECIPITATION
from downscaler.inputs import outlines
from downscaler.inputs.credits import Credits
from downscaler.inputs.files import expand
from downscaler.inputs.gridded.fields import list_paths
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.periods import MONTH
from downscaler.inputs.quality.summary import Summary
from downscaler.inputs.sources import read_source

MOST_SITES = 200_000
LEAST_YEARS = 3  # with a value in each calendar month, for a site to be fitted
DRIEST_MEAN = 0.005  # mm/day over a whole region, about 2 mm a year


@dataclass(frozen=True)
class Record:
    months: Array  # ascending; may have gaps
    values: Array  # [month, site], in the variable's units, NaN where missing
    sites: Sites
    credits: Credits = dataclasses.field(compare=False)
    left_out: int = 0  # sites with some values, but too few
    summary: Summary | None = dataclasses.field(default=None, compare=False)
    mean_as_read: float | None = dataclasses.field(default=None, compare=False)  # before any correction

    def during(self, keep: NDArray[np.bool_]) -> "Record":
        return replace(self, months=self.months[keep], values=self.values[keep])


def read_target(target: job.Target, region: job.Region, periods: job.Periods) -> Record:
    """The fitted years at the region's sites that have enough values in the training years."""
    paths = expand(target.paths)
    where = list_paths(paths)
    outline = outlines.read_outline(region.outline) if region.outline else None
    box = region.extent or (outlines.bounding_box(outline) if outline else None)
    record = read_record(paths, target, box, (periods.fitted[0], periods.fitted[-1]))
    record = record.during(np.isin(year_of(record.months), periods.fitted))
    sites = record.sites
    inside = np.ones(len(sites), dtype=bool)
    if region.extent:
        inside &= region.extent.holds(sites.lat, sites.lon)
    if outline:
        inside &= outlines.share_inside(outline, sites) > 0
    if not inside.any():
        raise InputError(f"{where}: no site lies in the region. Check `region:`, and that lat and lon are not swapped.")
    valid = np.isfinite(record.values) & inside
    record, valid = record.during(valid.any(axis=1)), valid[valid.any(axis=1)]
    _require_years(record.months, periods, where)
    keep = _least_years(valid, record.months, periods.train) >= LEAST_YEARS
    if not keep.any():
        raise InputError(
            f"{where}: no site has {LEAST_YEARS} values for each calendar month in "
            f"{periods.train[0]}-{periods.train[1]}. Lengthen `periods.train`."
        )
    if keep.sum() > MOST_SITES:
        raise InputError(f"{where}: {keep.sum():,} sites pass the limit of {MOST_SITES:,}. Set a smaller `region:`.")
    values = record.values[:, keep]
    if (mean := float(np.nanmean(values))) < DRIEST_MEAN:
        raise InputError(
            f"{where}: the mean precipitation is {mean:.2g} mm/day, less than in any "
            "desert. The stated units are wrong: set `units:` under `target:`."
        )
    too_short, summary = valid.any(axis=0) & ~keep, record.summary
    if summary and sites.are_gauges:
        outside = set(sites.subset(~inside).names)
        summary = summary.of_gauges(summary.gauges.keys() - outside)
        summary = summary.leaving_out("with too few values in the training years", sites.subset(inside & ~keep).names)
    sites = _trimmed(sites.subset(keep)) if box else sites.subset(keep)
    record = Record(record.months, values, sites, record.credits, int(too_short.sum()), summary, mean)
    return record.during(np.isfinite(values).any(axis=1))


def read_record(
    paths: Sequence[str], source: job.Source, box: Extent | None, years: Years | None, variable: str = PRECIPITATION
) -> Record:
    """Monthly means at the files' own sites. Raises `AbsentError` if no file holds the variable."""
    read = read_source(paths, Request.of(source, variable, box, years, MONTH))
    return Record(read.rows, read.values, read.sites, read.credits, summary=read.summary)


def _least_years(valid: NDArray[np.bool_], months: NDArray, train: Years) -> NDArray:
    """[month, site] to [site]: the training years with a value, in the record's poorest calendar month."""
    training, calendar = within(months, train), calendar_month(months)
    return np.min([valid[training & (calendar == month)].sum(axis=0) for month in np.unique(calendar)], axis=0)


def _require_years(months: NDArray, periods: job.Periods, where: str) -> None:
    """Gaps within the record are fitted around; periods that reach beyond it are a mistake."""
    wanted = np.array(periods.fitted)
    held = year_of(months)
    beyond = wanted[(wanted < held.min(initial=9999)) | (wanted > held.max(initial=0))]
    if len(beyond):
        missing = describe(month_at(beyond[:, None], np.arange(1, 13)).ravel())
        raise InputError(
            f"{where}: has no precipitation for {missing}. "
            "Shorten `periods.train` and `periods.test`, or add the files for those years."
        )


def _trimmed(sites: Sites) -> Sites:
    """Without the empty border of a regional cut, unless that leaves the cell size unknown."""
    if not sites.is_rectilinear:
        return sites
    places = np.unravel_index(sites.index, sites.shape)
    spans = []
    for place, size in zip(places, sites.shape, strict=True):
        first = max(min(place.min(), size - 2), 0)
        spans.append(slice(first, max(place.max() + 1, first + 2)))
    lat, lon = sites.frame_lat[spans[0]], sites.frame_lon[spans[1]]
    index = (places[0] - spans[0].start) * len(lon) + places[1] - spans[1].start
    return replace(sites, frame_lat=lat, frame_lon=lon, index=index)
