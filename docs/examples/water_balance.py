"""A monthly water balance with a snow store, driven by every member. Prints quantiles of yearly flow.

    python docs/examples/water_balance.py demo/results/ssp585

It shows how to read the stores. Its parameters are not calibrated: use observed.zarr for that.
"""

import sys

import numpy as np
import xarray as xr

MELT = 3.0  # mm per day and degree above freezing
EVAPORATION = 0.12  # mm per day and degree above freezing, from a wet soil
SOIL = 150.0  # mm
OUTFLOW = 0.5  # share of the groundwater per month


def water_balance(pr, celsius, days):
    """[month, site] mm/day and °C. Returns runoff and evaporation in mm, and the water still stored."""
    snow, soil, ground = np.zeros((3, pr.shape[1]))
    runoff, evaporation = np.zeros((2, *pr.shape))
    for month, length in enumerate(days):
        water, warmth = pr[month] * length, np.maximum(celsius[month], 0)
        snowfall = water * np.clip((3 - celsius[month]) / 6, 0, 1)
        melt = np.minimum(snow + snowfall, MELT * warmth * length)
        snow += snowfall - melt
        soil += water - snowfall + melt
        evaporation[month] = np.minimum(soil, EVAPORATION * warmth * length)
        soil -= evaporation[month]
        ground += np.maximum(soil - SOIL, 0)
        soil = np.minimum(soil, SOIL)
        runoff[month] = OUTFLOW * ground
        ground -= runoff[month]
    return runoff, evaporation, snow + soil + ground


def flow_quantiles(folder, levels=(0.05, 0.5, 0.95)):
    """Quantiles of the basin's yearly mean flow in m³/s, by period."""
    names = ("ensemble", "temperature", "observed", "series", "extremes")
    ensemble, temperature, observed, series, extremes = (xr.open_zarr(f"{folder}/{name}.zarr") for name in names)
    weights = observed["region_weight"].isel(region=0).fillna(0).values
    inside, area = weights > 0, float(series["region_area"][0]) * 1e6
    days = ensemble["time"].dt.days_in_month.values
    flows = []
    for number, run in enumerate(ensemble["run_index"].values):  # one member at a time
        pr, tas = ensemble["pr"][number].values[:, inside], temperature["tas"][run].values[:, inside]
        depth = water_balance(pr, tas - 273.15, days)[0] @ weights[inside]
        flows.append(depth.reshape(-1, 12).sum(axis=1) / 1000 * area / (days.reshape(-1, 12).sum(axis=1) * 86400))
    flow = xr.DataArray(flows, {"year": np.unique(ensemble["time"].dt.year)}, ("realization", "year"))
    flow = flow.isel(year=slice(2, None))  # the stores fill in the first years
    return {
        (int(first), int(last)): flow.sel(year=slice(first, last))
        .weighted(ensemble["weight"].load())
        .quantile(levels)
        .values
        for first, last in zip(extremes["period"].values, extremes["period_end"].values, strict=True)
    }


if __name__ == "__main__":
    for (first, last), (low, middle, high) in flow_quantiles(sys.argv[1]).items():
        print(f"{first}-{last}: median {middle:.0f} m³/s, 5-95% {low:.0f} to {high:.0f}")
