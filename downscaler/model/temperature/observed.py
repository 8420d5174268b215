"""The observed temperature at the sites."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.arrays import Array
from downscaler.core.calendars import Years, within
from downscaler.core.sites import Sites
from downscaler.grids.temperature import LAPSE_RATE
from downscaler.grids.terrain import at_sites
from downscaler.inputs.credits import Credits
from downscaler.stats.groups import monthly_mean


@dataclass(frozen=True)
class SiteTemperature:
    months: Array
    values: Array  # [month, site], K
    credits: Credits = field(compare=False)
    range: Array | None = None  # the same of tasmax - tasmin

    @classmethod
    def of(cls, tas: xr.DataArray, sites: Sites, reanalysis_elevation: NDArray | None) -> "SiteTemperature":
        """The reanalysis at the sites, moved from its own surface to theirs where both are known."""
        climb = 0 if reanalysis_elevation is None else np.nan_to_num(sites.elevation - reanalysis_elevation)
        return cls(tas["time"].values, at_sites(tas, sites) - LAPSE_RATE * climb, tas.attrs["credits"])

    def during(self, keep: NDArray) -> "SiteTemperature":
        extent = None if self.range is None else self.range[keep]
        return SiteTemperature(self.months[keep], self.values[keep], self.credits, extent)

    def normal(self, reference: Years) -> NDArray:
        present = within(self.months, reference)
        return monthly_mean(self.values[present], self.months[present])
