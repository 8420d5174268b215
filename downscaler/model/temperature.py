"""Each run's temperature at the sites, to go with its precipitation."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.arrays import Array
from downscaler.core.calendars import Years, calendar_month, within
from downscaler.core.sites import Sites
from downscaler.grids.regrid import CoarseField
from downscaler.grids.terrain import at_sites
from downscaler.inputs.credits import Credits
from downscaler.model.trained import Model
from downscaler.stats.groups import monthly_mean

LAPSE_RATE = 0.0065  # K per metre, as in the standard atmosphere


@dataclass(frozen=True)
class SiteTemperature:
    months: Array
    values: Array  # [month, site], K
    credits: Credits = field(compare=False)

    @classmethod
    def of(cls, tas: xr.DataArray, sites: Sites, reanalysis_elevation: NDArray | None) -> "SiteTemperature":
        """The reanalysis at the sites, moved from its own surface to theirs where both are known."""
        climb = 0 if reanalysis_elevation is None else np.nan_to_num(sites.elevation - reanalysis_elevation)
        return cls(tas["time"].values, at_sites(tas, sites) - LAPSE_RATE * climb, tas.attrs["credits"])

    def normal(self, reference: Years) -> NDArray:
        present = within(self.months, reference)
        return monthly_mean(self.values[present], self.months[present])


def run_temperature(model: Model, normal: NDArray, tas: CoarseField, reference: Years, months: NDArray) -> NDArray:
    """[month, site]: the observed normal plus the run's departure from its own, warming and all."""
    cells, present = model.cells[0], within(tas.months, reference)
    own = monthly_mean(tas.values[present][:, cells], tas.months[present])
    to_sites = model.coarse_grid.interpolation(model.sites.lat, model.sites.lon, cells)
    departure = tas.at(months).values[:, cells] - own[calendar_month(months)]
    return (normal[calendar_month(months)] + departure @ to_sites.T).astype(np.float32)
