"""Days of one variable as `[day, site]`, from grids or gauges."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.calendars import Years
from downscaler.core.geometry import Extent
from downscaler.core.sites import Sites
from downscaler.core.variables import PRECIPITATION
from downscaler.inputs.credits import Credits
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.periods import DAY, NotDailyError, every_day
from downscaler.inputs.quality.summary import Summary
from downscaler.inputs.sources import read_source

__all__ = ["DailyRecord", "NotDailyError", "read_days"]


@dataclass(frozen=True)
class DailyRecord:
    """Every day of each month that has any value is a row, in the source's own calendar."""

    months: Array  # [day], ascending
    values: Array  # [day, site], float32 in the variable's units, NaN where missing
    sites: Sites  # the files' own
    credits: Credits = field(compare=False)
    summary: Summary | None = field(default=None, compare=False)


def read_days(
    paths: Sequence[str],
    source: job.Source | None,
    box: Extent | None,
    years: Years | None,
    variable: str = PRECIPITATION,
) -> DailyRecord:
    """From daily or finer values, at most `periods.MOST_VALUES` of them once averaged.

    `source` is None for a model's output, in which a gap is a fault.
    Raises `AbsentError` if no file holds the variable, and `NotDailyError` if its steps are longer than a day.
    """
    read = read_source(paths, Request.of(source, variable, box, years, DAY))
    rows = every_day(np.unique(DAY.month_of(read.rows)), read.calendar)
    values = np.full((len(rows), len(read.sites)), np.nan, dtype=np.float32)
    values[np.isin(rows, read.rows)] = read.values[np.isin(read.rows, rows)]
    return DailyRecord(DAY.month_of(rows), values, read.sites, read.credits, read.summary)
