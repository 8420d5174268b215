"""The layouts of the evaluation's stores."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.sites import Sites
from downscaler.products.skill.climate import Climate, held_out_climates, relative_bias
from downscaler.products.skill.scores import site_scores
from downscaler.products.skill.sums import Sums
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
_MONTHLY_MAPS = {
    "monthly_relative_bias": "relative bias of the members in the held-out years",
    "dry_share": "share of the members' months without precipitation in the held-out years",
    "observed_dry_share": "share of the observed months without precipitation in the held-out years",
    "present_day_relative_bias": "relative bias of the simulated present day against the last fold's training years",
    "present_day_dry_share": "share of months without precipitation in the simulated present day",
    "training_dry_share": "share of the observed months without precipitation in the last fold's training years",
}


def hindcast_dataset(sites: Sites, array: MemberArray, months: NDArray) -> xr.Dataset:
    dataset = cf.time_axis(months).merge(cf.site_axes(sites)).assign_coords(realization=cf.realizations(array.shape[0]))
    dataset[array.name] = array.placeholder(cf.PRECIPITATION | {"grid_mapping": "crs"})
    return dataset.assign_attrs(title="Monthly precipitation predicted from the reanalysis for held-out years")


def held_out_maps(sums: Sums) -> dict[str, NDArray]:
    members, observed = held_out_climates(sums)
    return site_scores(sums) | {
        "monthly_relative_bias": relative_bias(members, observed),
        "dry_share": members.dry_share,
        "observed_dry_share": observed.dry_share,
    }


def present_day_maps(simulated: Climate, training: Climate) -> dict[str, NDArray]:
    return {
        "present_day_relative_bias": relative_bias(simulated, training),
        "present_day_dry_share": np.where(training.count > 0, simulated.dry_share, np.nan),
        "training_dry_share": training.dry_share,
    }


def maps_dataset(sites: Sites, maps: dict[str, NDArray]) -> xr.Dataset:
    """`maps` are [site], or [12, site]."""
    dataset = cf.site_axes(sites).assign_coords(month=cf.numbers("month", np.arange(1, 13), "calendar month"))
    for name, values in maps.items():
        finite = np.where(np.isfinite(values), values, np.nan)
        if name in _MAPS:
            dataset[name] = cf.on_sites(sites, (), finite, dict(zip(("long_name", "units"), _MAPS[name], strict=True)))
        elif name in _MONTHLY_MAPS:
            dataset[name] = cf.on_sites(sites, ("month",), finite, {"long_name": _MONTHLY_MAPS[name], "units": "1"})
    return dataset.assign_attrs(title="Skill on held-out years, by site")
