"""Coordinates and attributes by the CF conventions, and writing a consolidated Zarr v2 store."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import days_of, first_days, month_of
from downscaler.core.regions import Regions
from downscaler.core.sites import Sites
from downscaler.inputs.credits import Credits, is_generated
from downscaler.inputs.files import UNDECODED
from downscaler.job import Job
from downscaler.stores.folder import Folder

PRECIPITATION = {
    "standard_name": "lwe_precipitation_rate",
    "long_name": "monthly mean precipitation",
    "units": "mm day-1",
    "cell_methods": "time: mean",
}
TEMPERATURE = {
    "standard_name": "air_temperature",
    "long_name": "monthly mean near-surface air temperature",
    "units": "K",
    "units_metadata": "temperature: on_scale",
    "cell_methods": "time: mean",
}
TEMPERATURE_RANGE = TEMPERATURE | {
    "long_name": "monthly mean of the daily range of near-surface air temperature",
    "units_metadata": "temperature: difference",
    "cell_methods": "time: range (interval: 1 day) time: mean",
}
MAPPED = {"grid_mapping": "crs"}  # of a variable on the sites
GENERATED = "Generated sample data, not observations or climate projections."
_TIME_ENCODING = {"units": "days since 1850-01-01", "calendar": "standard", "dtype": "float64"}
_TIME_CODER = xr.coders.CFDatetimeCoder(time_unit="s")  # nanoseconds end in 2262
_LIBRARIES = ("downscaler", "numpy", "scipy", "xarray", "zarr", "gpflow", "tensorflow", "xesmf", "distributed")
_SECRETS = re.compile(r"(?<=://)[^/\s\"@]+@|(?<=[^\s\"])\?[\w-]+=[^\s\"]*")  # in URLs


def time_axis(months: NDArray) -> xr.Dataset:
    """Each month's first day and its bounds, encoded as CF numbers."""
    return _steps_between(first_days(np.c_[months, months + 1]))


def day_axis(months: NDArray) -> xr.Dataset:
    """The same for each day of the months."""
    return _steps_between((days_of(months)[:, None] + np.arange(2)).astype("datetime64[s]"))


def _steps_between(dates: NDArray) -> xr.Dataset:
    edges = _TIME_CODER.encode(xr.Variable(("time", "bnds"), dates, encoding=_TIME_ENCODING))
    attrs = {
        "standard_name": "time",
        "long_name": "time",
        "axis": "T",
        "bounds": "time_bnds",
        "units_metadata": "leap_seconds: none",
        **edges.attrs,
    }
    return xr.Dataset(coords={"time": ("time", edges.values[:, 0], attrs), "time_bnds": (edges.dims, edges.values)})


def labels(dim: str, texts: Sequence[str], long_name: str, **attrs: str) -> xr.Variable:
    """As characters, which xarray gives back as text. Unicode arrays stop netCDF-C."""
    return xr.Variable(dim, np.array(texts, dtype=object), {"long_name": long_name, **attrs}, {"dtype": "S1"})


def numbers(dim: str, values: Any, long_name: str, units: str = "1", **attrs: str) -> xr.Variable:
    values = np.asarray(values)
    values = values.astype(np.int32) if values.dtype.kind == "i" else values
    return xr.Variable(dim, values, {"long_name": long_name, "units": units, **attrs})


def realizations(count: int) -> xr.Variable:
    return numbers("realization", np.arange(count), "ensemble member", standard_name="realization")


def site_axes(sites: Sites) -> xr.Dataset:
    axes = xr.Dataset()
    for position, (name, long_name, direction, axis) in enumerate(
        (("lat", "latitude", "north", "Y"), ("lon", "longitude", "east", "X"))
    ):
        attrs = {"standard_name": long_name, "long_name": long_name, "units": f"degrees_{direction}"}
        values = (sites.frame_lat, sites.frame_lon)[position]
        if sites.is_rectilinear:
            edges = sites.edges[position]
            axes.coords[name] = name, values, attrs | {"axis": axis, "bounds": f"{name}_bnds"}
            axes.coords[f"{name}_bnds"] = (name, "bnds"), np.c_[edges[:-1], edges[1:]]
        else:
            axes.coords[name] = sites.dims, values, attrs
    if sites.are_gauges:
        axes.coords["station_id"] = labels("station", sites.names, "gauge id", cf_role="timeseries_id")
    sphere = {"semi_major_axis": 6378137.0, "inverse_flattening": 298.257223563}
    axes["crs"] = ((), np.int32(0), {"grid_mapping_name": "latitude_longitude", "long_name": "WGS 84", **sphere})
    return axes


def region_axes(regions: Regions) -> xr.Dataset:
    return xr.Dataset(coords={
        "region_name": labels("region", regions.names, "name of the region"),
        "region_kind": labels("region", regions.kinds, "basin, subbasin or elevation_band"),
        "region_coverage": numbers("region", regions.coverage, "share of the outline that the grid covers"),
    })  # fmt: skip


def on_sites(sites: Sites, dims: tuple, values: NDArray, attrs: dict[str, Any]) -> xr.Variable:
    """[..., site] as maps, or as gauge series."""
    return xr.Variable((*dims, *sites.dims), sites.to_frame(values.astype(np.float32)), attrs | MAPPED)


def without_secrets(text: str) -> str:
    return _SECRETS.sub("", text)


def provenance(job: Job, credits: Credits, regridder: str) -> dict[str, str]:
    versions = {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
    attrs = {
        "Conventions": "CF-1.11",
        "source": f"downscaler {versions['downscaler']}, method {job.method.name}",
        "history": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} written by downscaler",
        "job": without_secrets(job.model_dump_json()),
        "inputs": without_secrets(json.dumps(credits)),
        "versions": json.dumps(versions),
        "regridder": regridder,
    }
    return attrs | ({"generated": GENERATED} if is_generated(credits) else {})


def prepared(dataset: xr.Dataset) -> xr.Dataset:
    """With fill values only where CF allows them, and bounds kept out of the `coordinates` attribute."""
    dataset = dataset.reset_coords([name for name in dataset.coords if str(name).endswith("_bnds")]).copy()
    for name, variable in dataset.variables.items():
        if name in dataset.dims or name in ("lat", "lon") or str(name).endswith("_bnds"):
            variable.encoding["_FillValue"] = None
        if str(name).endswith("_bnds"):
            variable.encoding["coordinates"] = None
    if "station" in dataset.dims and "time" in dataset.dims:
        dataset.attrs["featureType"] = "timeSeries"
    return dataset


class _Files(dict[str, Any]):
    """They pickle as nothing. Dask would hash them all for each placeholder, to name a graph that is never computed."""

    def __reduce__(self) -> tuple:
        return dict, ()


def write_store(dataset: xr.Dataset, folder: Folder) -> None:
    """Zarr's own writes cost milliseconds each, so the store is made in memory and copied out."""
    from zarr.storage import MemoryStore

    files = _Files()
    prepared(dataset).to_zarr(
        MemoryStore(files), zarr_format=2, consolidated=True, compute=False, safe_chunks=False, write_empty_chunks=True
    )  # type: ignore[call-overload]
    for name, content in files.items():
        folder[name] = content.to_bytes()


def open_store(folder: Folder) -> xr.Dataset:
    """Lazily, with the time axis left as numbers; see `months_in`."""
    return xr.open_dataset(folder.store, engine="zarr", zarr_format=2, **UNDECODED)


def read_array(store: Folder, name: str) -> NDArray:
    """Without opening the store's other variables, which can be hundreds."""
    import zarr

    return np.asarray(zarr.open_array((store / name).store, mode="r", zarr_format=2))


def decoded(dataset: xr.Dataset) -> xr.Dataset:
    """As xarray would open its store."""
    return xr.decode_cf(prepared(dataset), decode_times=_TIME_CODER, concat_characters=False)


def months_in(dataset: xr.Dataset) -> NDArray:
    return month_of(_TIME_CODER.decode(dataset["time"].variable).values)
