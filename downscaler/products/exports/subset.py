"""A few members that span the ensemble."""

import numpy as np
import pandas as pd
import xarray as xr

from downscaler.core.calendars import within
from downscaler.core.variables import PRECIPITATION
from downscaler.stores import cf
from downscaler.stores.folder import Folder

MEMBER_COLUMNS = ("realization", "source_id", "variant_label", "draw", "weight")


def members_in(store: xr.Dataset) -> pd.DataFrame:
    return pd.DataFrame({name: store[name].values for name in MEMBER_COLUMNS})


def spanning_subset(folder: Folder, count: int, among: pd.DataFrame | None = None) -> pd.DataFrame:
    """Members at evenly spaced weighted quantiles of the basin's mean in the last period, dry to wet."""
    series = cf.open_store(folder / "series.zarr")
    among = members_in(series) if among is None else among
    first, last = (cf.read_array(folder / "extremes.zarr", name)[-1] for name in ("period", "period_end"))
    late = within(cf.months_in(series), (first, last))
    basin = series[PRECIPITATION].isel(
        realization=among["realization"].to_numpy(), region=0, time=late if late.any() else slice(None)
    )
    means = np.nanmean(basin.values, axis=1)
    order = means.argsort()
    cumulative_weight = np.cumsum(among["weight"].to_numpy()[order])
    steps = np.arange(count)
    levels = (steps + 0.5) / count
    # Each rank is its step plus an offset that never falls, so that members are distinct even where
    # one has more weight than a whole step.
    offsets = np.maximum.accumulate(np.searchsorted(cumulative_weight, levels) - steps)
    chosen = order[np.minimum(offsets, len(order) - count) + steps]
    return among.iloc[chosen].assign(weight=1 / count, quantile=levels, basin_mean_mm_per_day=means[chosen])
