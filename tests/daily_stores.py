"""Small generated stores of days, laid out as a run's are."""

import numpy as np
import xarray as xr

from downscaler.stores.cf import GENERATED

LAT, LON = np.array([40.0, 41, 42]), np.array([259.0, 260, 261])
NAMES = ["basin", "=1+1", "../Zürich, #a\n", "گلگت", "0 to 1000 m"]
KINDS = ["basin", "subbasin", "subbasin", "subbasin", "elevation_band"]
AREA = 9000.0  # km² a cell


def write_stores(folder, days, *, variables=("pr", "tas", "tasmax", "tasmin", "pet"), gauges=False, blank=None):
    """Members 0 and 7 on three rows of cells, each row a sub-basin. The last cell lies outside the region."""
    rng, shape = np.random.default_rng(0), (2, len(days), 3, 3)
    dims = ("realization", "time", "lat", "lon")
    tas = 280 + 8 * rng.standard_normal(shape)
    fields = {"pr": rng.gamma(0.3, 12, shape), "tas": tas, "pet": 3 * rng.random(shape)}
    fields |= {"tasmax": tas + 9 * rng.random(shape), "tasmin": tas - 4 * rng.random(shape)}
    members = {"source_id": ["A", "B"], "variant_label": ["r1", "r2"], "draw": [0, 0], "weight": [0.5, 0.5]}
    coords = {name: ("realization", values) for name, values in members.items()}
    daily = xr.Dataset(
        {name: (dims, fields[name].astype(np.float32)) for name in variables},
        coords | {"realization": [0, 7], "time": days, "lat": LAT, "lon": LON},
    )
    inside = (daily["lat"] < LAT[-1]) | (daily["lon"] < LON[-1])
    daily = daily.where(inside) if blank is None else daily.where(inside & ~xr.DataArray(blank, dims="time"))
    rows = xr.DataArray(np.r_[np.ones((1, 3)), np.eye(3), np.ones((1, 3))], dims=("region", "lat"))
    area = (rows * AREA).where(inside)
    weights = area / area.sum(["lat", "lon"])
    elevation = (100 * (daily["lat"] - LAT[0]) + 500).where(inside) * (np.nan if gauges else 1)
    observed = xr.Dataset({"region_weight": weights, "elevation": elevation, "cell_area": area[0]})
    series = (daily * weights).sum(["lat", "lon"], min_count=1).astype(np.float32)
    series = series.assign_coords(region_name=("region", NAMES), region_kind=("region", KINDS))
    series["region_elevation"] = (elevation * weights).sum(["lat", "lon"], min_count=1)
    series["region_area"] = area.sum(["lat", "lon"])
    stores = {"daily": daily, "daily_series": series, "observed": observed}
    if gauges:
        stores["daily_series"] = series.drop_vars("region_area")
        for name, store in (("daily", daily), ("observed", observed.drop_vars("cell_area"))):
            stations = store.stack(station=("lat", "lon")).reset_index("station").isel(station=slice(8))
            stores[name] = stations.assign_coords(station_id=("station", list("AaBbCcDd")))
    for name, store in stores.items():
        sizes = {dim: size for dim, size in (("realization", 1), ("time", 100)) if dim in store.dims}
        store.attrs["generated"] = GENERATED
        store.chunk(sizes).to_zarr(folder / f"{name}.zarr", zarr_format=2)
    return folder
