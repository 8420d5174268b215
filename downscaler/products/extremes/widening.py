"""The uncertainty of the target's correction, added to the intervals of amounts in mm."""

import numpy as np
import xarray as xr

from downscaler.core.bands import Selection
from downscaler.core.regions import Regions
from downscaler.grids.factor_uncertainty import FactorUncertainty

_AMOUNTS = ("mm", "mm day-1")


def widened(
    pooled: xr.Dataset, uncertainty: FactorUncertainty | None, regions: Regions, sites: Selection | None
) -> xr.Dataset:
    """`pooled` is along `series`: these sites, or else the regions. It was counted without the members' factors.

    The factor f and the sampling error are independent, so on each side of an interval they add in quadrature:
    log(end / level)² grows by log(f at that end)². The factor is that of the yearly total.
    """
    if uncertainty is None:
        return pooled
    ends = uncertainty.interval_in(regions) if sites is None else uncertainty.interval_at(sites)
    variables = {}
    for side, sign, factor in zip(("_lower", "_upper"), (-1, 1), ends, strict=True):
        for name, end in pooled.data_vars.variables.items():
            if side in str(name) and end.attrs["units"] in _AMOUNTS:
                level = pooled[str(name).replace(side, "")].values
                ratio = np.divide(end.values, level, out=np.ones_like(level), where=(level > 0) & (end.values > 0))
                further = sign * np.hypot(np.log(ratio), np.log(factor)) - np.log(ratio)
                variables[name] = end.copy(data=end.values * np.exp(further, dtype=np.float32))
    return pooled.assign(variables)
