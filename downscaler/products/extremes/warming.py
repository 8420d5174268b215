"""Figures at levels of global warming, where each run has a window of its own."""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr

from downscaler.core.calendars import Years
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.stores import cf

Windows = Sequence[Sequence[Years | None]]  # by run, then by level
# Given the design of the runs that reach a level, their numbers among all runs, and the level's number
AtLevel = Callable[[EnsembleDesign, list[int], int], xr.Dataset]


def by_warming_level(design: EnsembleDesign, windows: Windows, at_level: AtLevel) -> xr.Dataset:
    """On `warming_level` in place of `period`. NaN for a model, or a level, of which no run has a window."""
    models, found = list(design.model_weights), {}
    for level, of_runs in enumerate(zip(*windows, strict=True)):
        if reached := {run: window for run, window in enumerate(of_runs) if window}:
            part = design.in_windows(reached)
            dataset = at_level(part, list(reached), level).isel(period=[1])
            found[level] = dataset.assign_coords(model=list(part.model_weights), period=[level]).reindex(model=models)
    joined = xr.concat(found.values(), "period", data_vars="minimal").reindex(period=range(len(windows[0])))
    return joined.drop_vars(["model", "period"]).rename_dims(period="warming_level")


def window_axes(levels: Sequence[float], windows: Windows, runs: dict[str, xr.Variable]) -> xr.Dataset:
    """`runs` are the coordinates along `run`."""
    years = np.array([[window or (np.nan, np.nan) for window in of_run] for of_run in windows], dtype=np.float32)
    axes = xr.Dataset(coords=runs)
    words = "global mean temperature above that of 1850-1900"
    axes.coords["warming_level"] = cf.numbers(
        "warming_level", np.array(levels, dtype=float), words, "K", units_metadata="temperature: difference"
    )
    for name, values in zip(("start", "end"), np.moveaxis(years, -1, 0), strict=True):
        attrs = {"long_name": f"year at the {name} of the run's window; NaN if it has none", "units": "1"}
        axes[f"window_{name}"] = ("run", "warming_level"), values, attrs
    return axes


def windows_in(store: xr.Dataset, level: float) -> dict[int, Years]:
    """By run, of those that have one."""
    starts, ends = (store[f"window_{name}"].sel(warming_level=level).values for name in ("start", "end"))
    return {int(run): (int(starts[run]), int(ends[run])) for run in np.flatnonzero(np.isfinite(starts))}
