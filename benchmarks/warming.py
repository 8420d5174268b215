"""Warming levels in the sample world, beside its true change, and the time of a question."""

import numpy as np
import xarray as xr

import downscaler
from benchmarks.common import finish, scratch, show, timed
from downscaler.core.calendars import days_in, months_of
from downscaler.sample.world import Climate
from downscaler.sample.write import GCMS, write_world

LEVELS, REFERENCE = (1.5, 2, 3), (1985, 2014)
SETTINGS = {
    "predictors": [{"variable": "pr"}],
    "periods.warming_levels": LEVELS,
    "ensemble": {"draws": 10, "weather": "new"},
}


def window_by_hand(level, sensitivity):
    """Under ssp585 it warms by s (1.1 + 4.7 x^1.3) K, with x = (t - 2015) / 85, and by 0.02 s a year before."""

    def integral(t):
        t -= 1 / 24  # a month has the value of its first day
        return 1.1 * t + 0.01 * min(t - 2015, 0) ** 2 + 4.7 * 85 / 2.3 * (max(t - 2015, 0) / 85) ** 2.3

    first = next(y for y in range(1990, 2082) if sensitivity * (integral(y + 20) - integral(y)) / 20 >= level)
    return first, first + 19


def true_total(years, sensitivity, observed):
    months, weights = months_of(years), observed["region_weight"][0].fillna(0).values
    world = Climate("truth", months, fine=True, sensitivity=sensitivity)
    rates = world.mean_precipitation(observed["lat"].values[:, None], observed["lon"].values)
    return np.average((rates * weights).sum(axis=(1, 2)), weights=days_in(months))


def main(folder):
    job = write_world(folder, seed=11, step=1.0, runs=3, variables=("pr",))
    settings = SETTINGS | {"gcms.global_temperature": folder / "gsat.csv"}
    result = downscaler.run(job, settings=settings, workers=0, log="none")
    levels, observed = (xr.open_zarr(f"{result.path}/{name}.zarr") for name in ("warming_levels", "observed"))
    sensitivities = [gcm.biases.get("sensitivity", 1) for gcm in GCMS]
    for level in LEVELS:
        found, windows = levels.sel(warming_level=level), [window_by_hand(level, each) for each in sensitivities]
        wrong = np.sum(found["window_start"].values != np.repeat([first for first, _ in windows], 3))
        show(f"{level} K: windows that differ from those by hand, of 9", wrong, most=0)
        pairs = list(zip(windows, sensitivities, strict=True))
        later, today = np.mean([[true_total(y, each, observed) for y in (w, REFERENCE)] for w, each in pairs], axis=0)
        truth = 100 * (later / today - 1)
        miss = abs(float(found["region_pr_season_change"][0, 0]) - truth)
        show(f"{level} K: miss of the basin's true change of {truth:+.1f}%, points", miss, most=3)
    event = {"months": [6, 7, 8, 9], "above": {"like": 2010}}
    show("A question to 90 members, s", timed(downscaler.ask, job, event, since=2030, by=2050)[0])


if __name__ == "__main__":
    with scratch() as folder:
        main(folder)
    finish()
