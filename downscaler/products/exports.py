"""Published results in the forms that hydrology models and spreadsheets read."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import dask
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import days_in, first_days, within
from downscaler.core.variables import PRECIPITATION, TEMPERATURE
from downscaler.stores import cf
from downscaler.stores.folder import Folder, whole_file

Units = Literal["mm/day", "mm/month"]
_TOTAL = {
    "standard_name": "lwe_thickness_of_precipitation_amount",
    "long_name": "monthly precipitation total",
    "units": "mm",
    "cell_methods": "time: sum",
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_FACTORS = {  # each from its mean in extremes.zarr
    "factor": "pr_mean",
    "factor_by_model": "pr_mean_by_model",
    "region_factor": "region_pr_mean",
    "region_factor_by_model": "region_pr_mean_by_model",
}
_MEMBER_COLUMNS = ("realization", "source_id", "variant_label", "draw", "weight")


def as_text(name: object) -> object:
    """A leading apostrophe keeps a spreadsheet from taking a name for a formula."""
    if isinstance(name, str) and name.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{name}"
    return name


def write_csv(table: pd.DataFrame, path: Path) -> Path:
    with whole_file(path) as partial:
        table.map(as_text).rename(columns=as_text).to_csv(partial, index=False, float_format="%.6g")
    return path


def spanning_subset(folder: Folder, count: int) -> pd.DataFrame:
    """Members at evenly spaced weighted quantiles of the basin's mean in the last period, dry to wet."""
    series = cf.open_store(folder / "series.zarr")
    first, last = (cf.read_array(folder / "extremes.zarr", name)[-1] for name in ("period", "period_end"))
    late = within(cf.months_in(series), (first, last))
    basin = series[PRECIPITATION].isel(region=0, time=late if late.any() else slice(None))
    means = np.nanmean(basin.values, axis=1)
    order = means.argsort()
    cumulative_weight = np.cumsum(series["weight"].values[order])
    steps = np.arange(count)
    levels = (steps + 0.5) / count
    # Each rank is its step plus an offset that never falls, so that members are distinct even where
    # one has more weight than a whole step.
    offsets = np.maximum.accumulate(np.searchsorted(cumulative_weight, levels) - steps)
    chosen = order[np.minimum(offsets, len(order) - count) + steps]
    table = pd.DataFrame({name: series[name].values[chosen] for name in _MEMBER_COLUMNS})
    return table.assign(weight=1 / count, quantile=levels, basin_mean_mm_per_day=means[chosen])


def write_members(folder: Folder, members: Sequence[int], units: Units, to: Path) -> list[Path]:
    """A CF NetCDF file of (time, lat, lon) for each member, with its run's temperature."""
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
            member[TEMPERATURE] = _in_chunks(temperature[TEMPERATURE].isel(run=int(member["run_index"]))).variable
        member.attrs |= {name: member[name].values.item() for name in _MEMBER_COLUMNS}
        paths.append(_write_netcdf(member.drop_vars([*_MEMBER_COLUMNS, "run_index"]), to / f"member_{number:05d}.nc"))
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
    """A row per member and month, a column per region; and the same by run for temperature."""
    series = cf.open_store(folder / "series.zarr")
    months = cf.months_in(series)
    paths = [to / f"{PRECIPITATION}_{units.replace('/', '_per_')}.csv"]
    scale = days_in(months)[:, None] if units == "mm/month" else 1
    keys = {name: series[name].values[members] for name in _MEMBER_COLUMNS}
    _write_rows(paths[0], series, keys, (series[PRECIPITATION][number].values * scale for number in members))
    if TEMPERATURE in series:
        runs = np.unique(series["run_index"].values[members])
        paths.append(to / f"{TEMPERATURE}_degC.csv")
        keys = {name: series[f"run_{name}"].values[runs] for name in ("source_id", "variant_label")}
        _write_rows(paths[1], series, keys, (series[TEMPERATURE][run].values - 273.15 for run in runs))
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
