"""Gauges beside the cells of a grid that hold them, and the ratios of the two."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from downscaler.core.arrays import Array
from downscaler.core.calendars import by_year, on_time_axis
from downscaler.core.errors import InputError
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO
from downscaler.inputs.credits import Credits
from downscaler.inputs.quality.summary import Summary
from downscaler.inputs.target import LEAST_YEARS, Record
from downscaler.stats.groups import group_mean, monthly_mean

_DRIZZLE = 0.05  # mm/day


@dataclass(frozen=True)
class Normals:
    """Means in mm/day over the months that a gauge and its cell both have; NaN where those are too few."""

    gauge: NDArray  # [12, gauge]
    grid: NDArray  # [12, gauge]
    years: NDArray  # [12, gauge]
    site: NDArray  # [gauge], its cell
    gap: NDArray  # [gauge], km between its height and its cell's

    @property
    def log_ratio(self) -> NDArray:
        """[12, gauge]. Drizzle is added to both in the ratio of their totals, which a dry month therefore takes."""
        of_totals = (np.nansum(self.gauge, axis=0) + _DRIZZLE) / (np.nansum(self.grid, axis=0) + _DRIZZLE)
        return np.log((self.gauge + _DRIZZLE * of_totals) / (self.grid + _DRIZZLE))

    @property
    def sampling(self) -> NDArray:
        """[12, gauge]: (1 / gauge + 1 / grid) / years. If rain comes as a Poisson count of storms, the sampling
        variance of the log ratio is in proportion to this, so that dry months and short records count for little."""
        return (1 / (self.gauge + _DRIZZLE) + 1 / (self.grid + _DRIZZLE)) / self.years

    def select(self, gauges: NDArray) -> "Normals":
        return Normals(*(part[..., gauges] for part in vars(self).values()))

    def merged(self, group: NDArray, sites: NDArray) -> "Normals":
        """Each group's mean, as one gauge at its site. `group` [gauge] counts along `sites`."""
        gauge, grid, years, gap = (
            group_mean(part.T, group, len(sites)).T for part in (self.gauge, self.grid, self.years, self.gap)
        )
        return Normals(gauge, grid, years, sites, gap)


@dataclass(frozen=True)
class GaugePairs:
    values: Array  # [month of the grid, gauge], mm/day
    site: Array  # [gauge], its cell
    height: Array  # [gauge], m above its cell; NaN where either's is unknown
    off_grid: int  # gauges that were left out
    credits: Credits = field(compare=False)
    summary: Summary | None = field(compare=False)

    @classmethod
    def of(cls, gauges: Record, grid: Record) -> "GaugePairs":
        """A gauge's cell is the nearest that has values, if that is within a cell's width."""
        cells = grid.sites
        if cells.are_gauges:
            raise InputError("Gauges can correct only a grid, and this precipitation is at gauges itself.")
        distance, site = KDTree(cells.points).query(gauges.sites.points)
        on_grid = distance <= np.sqrt(cells.area[site])
        if not on_grid.any():
            raise InputError(
                f"None of the {len(site)} gauges lies on the grid: the nearest is {distance.min():.0f} km from a cell. "
                "Check that their lat and lon are not swapped."
            )
        height = gauges.sites.elevation - cells.elevation[site]
        values = on_time_axis(gauges.values[:, on_grid], gauges.months, grid.months)
        return cls(values, site[on_grid], height[on_grid], int((~on_grid).sum()), gauges.credits, gauges.summary)

    def normals(self, grid: Record, training: NDArray) -> Normals:
        """From the months that `training` marks, of the gauges that have any.

        A calendar month counts if the gauge has three years of it, or all that the grid has.
        """
        months, gauge = grid.months[training], self.values[training]
        gridded = grid.values[:, self.site][training].astype(float)
        both = np.isfinite(gauge + gridded)
        years = by_year(both, months).sum(axis=0)
        enough = years >= by_year(np.isfinite(gridded), months).sum(axis=0).clip(1, LEAST_YEARS)
        if not enough.any():
            raise InputError(f"No gauge shares {LEAST_YEARS} years with the grid, in the years that are trained on.")
        gauge, gridded = (
            np.where(enough, monthly_mean(np.where(both, part, np.nan), months), np.nan) for part in (gauge, gridded)
        )
        ratio = (np.nanmean(gauge) + 1e-9) / (np.nanmean(gridded) + 1e-9)
        if not 1 / LARGEST_PRECIPITATION_RATIO < ratio < LARGEST_PRECIPITATION_RATIO:
            raise InputError(f"The gauges have {ratio:.3g} times the grid's precipitation. Check the units of both.")
        gap, known = np.abs(self.height) / 1000, np.isfinite(self.height)
        gap[~known] = gap[known].mean() if known.any() else 0
        return Normals(gauge, gridded, np.where(enough, years, np.nan), self.site, gap).select(enough.any(axis=0))
