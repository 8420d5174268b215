"""Monthly members, series and change factors as NetCDF and CSV."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import dask
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.constants import zero_Celsius

from downscaler.core.calendars import days_in, first_days
from downscaler.core.variables import PRECIPITATION, TEMPERATURE
from downscaler.products.exports.subset import MEMBER_COLUMNS
from downscaler.products.exports.text import as_text, write_csv
from downscaler.stores import cf
from downscaler.stores.folder import Folder, whole_file

Units = Literal["mm/day", "mm/month"]
_TOTAL = {
    "standard_name": "lwe_thickness_of_precipitation_amount",
    "long_name": "monthly precipitation total",
    "units": "mm",
    "cell_methods": "time: sum",
}
_FACTORS = {  # each from its mean in extremes.zarr
    "factor": "pr_mean",
    "factor_by_model": "pr_mean_by_model",
    "region_factor": "region_pr_mean",
    "region_factor_by_model": "region_pr_mean_by_model",
}


def write_members(folder: Folder, members: Sequence[int], units: Units, to: Path) -> list[Path]:
    """A CF NetCDF file of (time, lat, lon) for each member, with its own temperature or else its run's."""
    ensemble = cf.open_store(folder / "ensemble.zarr")
    temperature = cf.open_store(folder / "temperature.zarr") if "temperature.zarr" in folder.names() else None
    paths = []
    for number in members:
        member = ensemble.isel(realization=number)
        member[PRECIPITATION] = _in_chunks(member[PRECIPITATION])
        if units == "mm/month":
            days = xr.DataArray(days_in(cf.months_in(ensemble)).astype(np.float32), dims="time")
            rate = member[PRECIPITATION]
            member[PRECIPITATION] = rate.copy(data=(rate * days).data).assign_attrs(_TOTAL)
        if temperature is not None:
            tas = temperature[TEMPERATURE]
            own = tas[number if "realization" in tas.dims else int(member["run_index"])]
            member[TEMPERATURE] = _in_chunks(own).variable
        member.attrs |= {name: member[name].values.item() for name in MEMBER_COLUMNS}
        paths.append(_write_netcdf(member.drop_vars([*MEMBER_COLUMNS, "run_index"]), to / f"member_{number:05d}.nc"))
    return paths


def _in_chunks(stored: xr.DataArray) -> xr.DataArray:
    """To be read, changed and written one chunk of its store at a time. A single chunk is quicker without Dask."""
    chunks = {dim: stored.encoding["preferred_chunks"][dim] for dim in stored.dims}
    if all(size >= stored.sizes[dim] for dim, size in chunks.items()):
        return stored.load()
    return stored.copy(deep=False, data=stored.variable.chunk(chunks).data)


def _write_netcdf(dataset: xr.Dataset, path: Path) -> Path:
    with whole_file(path) as partial, dask.config.set(scheduler="synchronous"):
        cf.prepared(dataset.drop_encoding()).to_netcdf(partial)
    return path


def write_series(folder: Folder, members: Sequence[int], units: Units, to: Path) -> list[Path]:
    """A row per member and month, a column per region; and the same for temperature, by member or by run."""
    series = cf.open_store(folder / "series.zarr")
    months = cf.months_in(series)
    paths = [to / f"{PRECIPITATION}_{units.replace('/', '_per_')}.csv"]
    scale = days_in(months)[:, None] if units == "mm/month" else 1
    keys = {name: series[name].values[members] for name in MEMBER_COLUMNS}
    _write_rows(paths[0], series, keys, (series[PRECIPITATION][number].values * scale for number in members))
    if TEMPERATURE in series:
        rows = np.array(members)
        if "run" in series[TEMPERATURE].dims:
            rows = np.unique(series["run_index"].values[members])
            keys = {name: series[f"run_{name}"].values[rows] for name in ("source_id", "variant_label")}
        paths.append(to / f"{TEMPERATURE}_degC.csv")
        _write_rows(paths[1], series, keys, (series[TEMPERATURE][row].values - zero_Celsius for row in rows))
    return paths


def _write_rows(path: Path, series: xr.Dataset, keys: dict[str, NDArray], blocks: Iterator[NDArray]) -> None:
    def line(cells: Sequence[object]) -> str:
        return pd.DataFrame([list(map(as_text, cells))]).to_csv(header=False, index=False, lineterminator="\n")

    names, dates = series["region_name"].values, first_days(cf.months_in(series)).astype("datetime64[D]")
    # One format call per member is five times quicker than pandas' writer.
    rows = [f"{date}{',%.5g' * len(names)}\n" for date in dates]
    with whole_file(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(line([*keys, "date", *names]))
        for cells, values in zip(zip(*keys.values(), strict=True), blocks, strict=True):
            start = line(cells).removesuffix("\n").replace("%", "%%") + ","
            text = (start + start.join(rows)) % tuple(values.ravel().tolist())
            if np.isnan(values).any() and ",nan" not in start:
                text = text.replace(",nan", ",")
            file.write(text)


def write_change_factors(folder: Folder, to: Path) -> list[Path]:
    """Each horizon's monthly mean over the reference's: by region as CSV, by site as NetCDF."""
    extremes = cf.open_store(folder / "extremes.zarr")
    factors = xr.Dataset({"crs": extremes["crs"]}, attrs=extremes.attrs | {"title": "Monthly change factors"})
    for name, source in _FACTORS.items():
        mean = _in_chunks(extremes[source])
        today = mean.isel(period=0, drop=True)
        ratio = mean.isel(period=slice(1, None)) / today.where(today > 0)
        ratio.attrs = mean.attrs | {"long_name": "mean precipitation over that of the reference period", "units": "1"}
        factors[name] = ratio
    bounds = [axis.attrs["bounds"] for axis in factors.coords.values() if "bounds" in axis.attrs]
    factors = factors.merge(extremes[bounds].reset_coords(drop=True))
    by_site = _write_netcdf(factors, to / "change_factors.nc")
    tables = [factors["region_factor"].assign_coords(source_id="pooled"), factors["region_factor_by_model"]]
    table = pd.concat([part.to_dataframe("factor").reset_index() for part in tables])
    columns = ["source_id", "region_name", "period", "period_end", "month", "factor"]
    return [by_site, write_csv(table[columns], to / "change_factors.csv")]
