"""Regridding weights, `[coarse cell, source cell]`."""

import hashlib
import threading
import warnings
from collections.abc import MutableMapping
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse
from zict import LRU

from downscaler import job
from downscaler.core.errors import InputError
from downscaler.core.geometry import edges_of, on_sphere
from downscaler.grids.coarse import CoarseGrid

# ESMF works only on the thread that first used it, and Dask workers have several.
_ESMF_THREAD = ThreadPoolExecutor(1, thread_name_prefix="esmf")
_RECENT: MutableMapping[tuple, sparse.csr_array] = LRU(64, {})


# The distributions whose versions can move each regridder's weights.
LIBRARIES = {"xesmf": ("xesmf", "esmpy"), "xarray-regrid": ("xarray-regrid",), "inverse-distance": ("scipy",)}


def regridder_for(reanalysis: job.Reanalysis) -> str:
    if reanalysis.regridding == "inverse-distance":
        return reanalysis.regridding
    has_xesmf = find_spec("xesmf") and find_spec("esmpy")
    if reanalysis.regridder == "xesmf" and not has_xesmf:
        raise InputError(
            "`reanalysis.regridder` is xesmf, which only conda provides. Build the environment with micromamba, or "
            "choose xarray-regrid."
        )
    return reanalysis.regridder or ("xesmf" if has_xesmf else "xarray-regrid")


def source_edges(field: xr.DataArray) -> tuple[NDArray, NDArray]:
    """The cell edges of a rectilinear field, or the corners of a curvilinear one."""
    lat, lon = field["lat"].values, field["lon"].values
    if lat.ndim == 1:
        widths = field.attrs.get("lone_widths", (0, 0))
        return edges_of(lat, widths[0]).clip(-90, 90), edges_of(lon, widths[1])

    def corners(centres: NDArray) -> NDArray:
        return np.apply_along_axis(edges_of, 0, np.apply_along_axis(edges_of, 1, centres))

    return corners(lat).clip(-90, 90), corners(lon)


def weights_for(field: xr.DataArray, grid: CoarseGrid, regridder: str) -> sparse.csr_array:
    """A model's variables and runs share one grid, so each process keeps the weights that it made last."""
    axes = (*source_edges(field), field["lat"].values, field["lon"].values, grid.lat_edges, grid.lon_edges)
    key = regridder, hashlib.sha256(repr([axis.tolist() for axis in axes]).encode()).digest()
    if (weights := _RECENT.get(key)) is None:
        build = {"xesmf": _by_xesmf, "xarray-regrid": _by_xarray_regrid, "inverse-distance": _by_distance}
        _RECENT[key] = weights = sparse.csr_array(build[regridder](field, grid))
    return weights


def _by_xesmf(field: xr.DataArray, grid: CoarseGrid) -> sparse.csr_array:
    def build() -> sparse.csr_array:
        import xesmf

        lat_edges, lon_edges = source_edges(field)
        source = {"lat": field["lat"].values, "lon": field["lon"].values, "lat_b": lat_edges, "lon_b": lon_edges}
        target = {"lat": grid.lat, "lon": grid.lon, "lat_b": grid.lat_edges, "lon_b": grid.lon_edges}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Input array is not F_CONTIGUOUS")
            return xesmf.Regridder(source, target, "conservative").weights.data.tocsr()

    if threading.current_thread() is threading.main_thread():
        return build()
    return _ESMF_THREAD.submit(build).result()


def _by_xarray_regrid(field: xr.DataArray, grid: CoarseGrid) -> sparse.csr_array:
    import xarray_regrid  # noqa: F401 - adds the accessor

    if field["lat"].ndim == 2:
        raise InputError(
            f"{next(iter(field.attrs['credits']))}: a curvilinear grid needs xESMF as `reanalysis.regridder`, and only "
            "conda provides it. Build the environment with micromamba, or remap the file first."
        )
    lat_edges, lon_edges = source_edges(field)

    def along(axis: str, source: NDArray, target: NDArray) -> NDArray:
        """[target, source], by regridding the identity.

        xarray-regrid ignores bounds and blanks cells beyond the last source centre, so both axes
        are padded with further cells, which are then dropped.
        """
        both = np.ptp(np.concatenate([source, target]))
        pad = int(np.ceil(both / np.diff(source).min()))
        centres = field[axis].values
        before, after = (np.arange(1, pad + 1) * np.diff(source)[end] for end in (0, -1))
        padded = np.concatenate([centres[0] - before[::-1], centres, centres[-1] + after])
        identity = xr.DataArray(np.eye(len(padded))[pad:-pad], {"u": padded}, ("source", "u"))
        wanted = xr.Dataset(coords={"u": edges_of(target)})  # target's centres and one beyond
        shares = identity.regrid.conservative(wanted, skipna=False).transpose("u", "source")
        return np.nan_to_num(shares.values[1:-1])

    by_area = np.cos(np.radians(field["lat"].values))
    return sparse.kron(along("lat", lat_edges, grid.lat_edges) * by_area, along("lon", lon_edges, grid.lon_edges))


def _by_distance(field: xr.DataArray, grid: CoarseGrid) -> sparse.csr_array:
    from scipy.spatial import KDTree

    lat, lon = (axis.values.ravel() for axis in xr.broadcast(field["lat"], field["lon"]))
    nearest = list(range(1, min(4, len(lat)) + 1))
    distance, source = KDTree(on_sphere(lat, lon)).query(on_sphere(*grid.centres), nearest)
    cells = np.repeat(np.arange(grid.size), len(nearest))
    weights = np.maximum(distance.ravel(), 1e-3) ** -2.0
    return sparse.csr_array((weights, (cells, source.ravel())), shape=(grid.size, len(lat)))
