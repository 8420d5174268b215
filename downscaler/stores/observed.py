"""observed.zarr: the record as an ensemble of one member, so that the same code reads both."""

from typing import Any

import numpy as np
import xarray as xr

from downscaler.core.calendars import months_of, on_time_axis, year_of
from downscaler.core.regions import Regions
from downscaler.core.sites import Sites
from downscaler.core.variables import PRECIPITATION, TEMPERATURE
from downscaler.inputs.target import Record
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.stores import cf
from downscaler.stores.chunked import Chunks, OpenArray, placeholder
from downscaler.stores.folder import Folder
from downscaler.stores.member_array import MemberArray

_STORE, _WEIGHTS = "observed.zarr", "region_weight"
_REGIONS_IN_A_CHUNK = 32


def write_observed(
    folder: Folder, record: Record, temperature: SiteTemperature | None, regions: Regions, attrs: dict[str, Any]
) -> Chunks:
    """A chunk at a time, so that the record is never copied whole."""
    sites, axis = record.sites, months_of((year_of(record.months[0]), year_of(record.months[-1])))
    dataset = cf.time_axis(axis).merge(cf.site_axes(sites)).merge(cf.region_axes(regions))
    dataset.coords["realization"] = cf.realizations(1)
    fields = {PRECIPITATION: (record, cf.PRECIPITATION), TEMPERATURE: (temperature, cf.TEMPERATURE)}
    chunks: Chunks = {}
    for name, (source, of_field) in fields.items():
        if source is None:
            continue
        array = MemberArray(_STORE, name, ("realization", "time", *sites.dims), (1, len(axis), *sites.shape))
        array.create(folder)
        opened, means = array.open(folder), []
        for rows in array.stretches:
            values = on_time_axis(source.values, source.months, axis[rows])
            chunks |= opened.write((0, rows), sites.to_frame(values.astype(np.float32)))
            means.append(regions.known_mean(values))
        dataset[name] = array.placeholder(of_field | cf.MAPPED)
        dataset[f"region_{name}"] = ("realization", "time", "region"), np.concatenate(means)[None], of_field
    dataset = dataset.assign(_of_sites(sites, regions))
    cf.write_store(
        dataset.assign_attrs({"title": "The observed record that the model was fitted to"} | attrs), folder / _STORE
    )
    weights = OpenArray(folder, f"{_STORE}/{_WEIGHTS}")
    for first in range(0, len(regions), _REGIONS_IN_A_CHUNK):
        rows = slice(first, min(first + _REGIONS_IN_A_CHUNK, len(regions)))
        chunks |= weights.write(rows, sites.to_frame(regions.weights[rows].toarray()))
    return chunks


def _of_sites(sites: Sites, regions: Regions) -> dict[str, xr.Variable]:
    variables = {}
    if not sites.are_gauges:
        variables["cell_area"] = cf.on_sites(sites, (), sites.area, {"standard_name": "cell_area", "units": "km2"})
    variables["elevation"] = cf.on_sites(
        sites, (), sites.elevation, {"standard_name": "surface_altitude", "units": "m"}
    )
    variables[_WEIGHTS] = placeholder(
        ("region", *sites.dims),
        (len(regions), *sites.shape),
        (min(len(regions), _REGIONS_IN_A_CHUNK), *sites.shape),
        {"long_name": "weight of each site in each region's mean", "units": "1"} | cf.MAPPED,
    )
    return variables
