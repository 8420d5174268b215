"""The layouts of the evaluation's stores."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.sites import Sites
from downscaler.stores import cf
from downscaler.stores.member_array import MemberArray

_MAPS = {
    "r2": ("R2 of the ensemble mean, which at one site is the Nash-Sutcliffe efficiency", "1"),
    "r2_median": ("R2 of the ensemble median", "1"),
    "rmse": ("root mean square error of the ensemble mean", "mm day-1"),
    "rmse_median": ("root mean square error of the ensemble median", "mm day-1"),
    "mll": ("mean log loss in warped space", "1"),
    "crps": ("continuous ranked probability score", "mm day-1"),
    "relative_bias": ("relative bias of the ensemble mean", "1"),
    "coverage_90": ("share of observations within the 90% interval", "1"),
    "regime": ("precipitation regime; 0 where no membership reaches the threshold", "1"),
    "regime_membership": ("membership of the nearest precipitation regime", "1"),
    "lengthscale_lat": ("north-south lengthscale of the Gibbs kernel", "degree"),
    "lengthscale_lon": ("east-west lengthscale of the Gibbs kernel", "degree"),
}


def hindcast_dataset(sites: Sites, array: MemberArray, months: NDArray) -> xr.Dataset:
    dataset = cf.time_axis(months).merge(cf.site_axes(sites)).assign_coords(realization=cf.realizations(array.shape[0]))
    dataset[array.name] = array.placeholder(cf.PRECIPITATION | {"grid_mapping": "crs"})
    return dataset.assign_attrs(title="Monthly precipitation predicted from the reanalysis for held-out years")


def maps_dataset(sites: Sites, scores: dict[str, NDArray], read_outs: dict[str, NDArray]) -> xr.Dataset:
    dataset = cf.site_axes(sites)
    for name, values in (scores | read_outs).items():
        if name in _MAPS:
            finite = np.where(np.isfinite(values), values, np.nan)
            dataset[name] = cf.on_sites(sites, (), finite, dict(zip(("long_name", "units"), _MAPS[name], strict=True)))
    return dataset.assign_attrs(title="Skill on held-out years, by site")
