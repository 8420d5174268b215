"""Holding coarse precipitation against the target's."""

from dataclasses import dataclass, field

import numpy as np

from downscaler.core.arrays import Array
from downscaler.core.calendars import Years, calendar_month, within
from downscaler.core.errors import InputError
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import CoarseField
from downscaler.inputs.gridded.fields import list_paths
from downscaler.inputs.target import Record
from downscaler.stats.groups import area_mean, monthly_mean


@dataclass(frozen=True)
class TargetAmount:
    mean: float  # mm/day over the basin
    calendar_months: Array  # those that the record has
    cell_area: Array  # [cell], of the sites in it
    where: str = field(compare=False)
    as_read: float | None = field(default=None, compare=False)  # the mean before any correction

    @classmethod
    def of(cls, record: Record, grid: CoarseGrid) -> "TargetAmount":
        sites = record.sites
        return cls(
            float(np.nanmean(area_mean(monthly_mean(record.values, record.months), sites.area))),
            np.unique(calendar_month(record.months)),
            np.bincount(grid.cell_of(sites.lat, sites.lon), sites.area, grid.size),
            list_paths(list(record.credits)),
            record.mean_as_read,
        )

    def require_alike(self, pr: CoarseField, years: Years) -> None:
        """Refuse precipitation of another order than the target's, before standardising hides it."""
        rows = within(pr.months, years) & np.isin(calendar_month(pr.months), self.calendar_months)
        if not rows.any():
            return
        mean = np.nanmean(area_mean(monthly_mean(pr.values[rows], pr.months[rows]), self.cell_area))
        # A correction may take the target far from a sound model, or bring it near.
        ratios = [mean / amount for amount in (self.as_read or self.mean, self.mean)]
        if not any(1 / LARGEST_PRECIPITATION_RATIO < ratio < LARGEST_PRECIPITATION_RATIO for ratio in ratios):
            raise InputError(
                f"{pr.where}: its pr is {ratios[0]:.3g} times that of {self.where}. "
                "One of the two is not in the units it states: correct the file, or set `units:` under `target:`."
            )
