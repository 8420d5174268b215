"""Gauges over a grid: how far five valley gauges reach, and the skill at gauges that are left out.

Each gauge is left out of the whole fit, hyperparameters included. The corrected grid is its cell's, as members get it.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from benchmarks.common import finish, shared, show
from downscaler import job
from downscaler.core.regions import Regions
from downscaler.grids.gauge_pairs import GaugePairs
from downscaler.grids.terrain import read_orography, terrain_at
from downscaler.inputs.target import read_record
from downscaler.model.correction.fitting import GaugeCorrection

VALLEYS = ["Astore", "Bunji", "Chilas", "Gilgit", "Gupis"]
FOOTHILLS = ["Balakot", "Kakul", "Murree"]
RANGE = (700, 900)  # mm a year; an example, above both the grid and the gauges


def read(path, names=None, orography=None, **source):
    record = read_record([str(shared() / "data" / path)], job.Source(**source), None, None)
    keep = np.isin(record.sites.names, names) if names else np.isfinite(record.values).any(axis=0)
    if orography:
        heights = read_orography(str(shared() / "data" / orography), record.sites.extent.widened(0.3))
        if heights[0].size == len(keep):  # the grid's own, which lacks three cells at the shore
            keep &= np.isfinite(heights.values.ravel())
    sites = record.sites.subset(keep)
    if orography:
        sites = replace(sites, elevation=terrain_at(heights, sites)["elevation"])
    return replace(record, values=record.values[:, keep], sites=sites)


def indus(names):
    grid = read("observed/uib/uib_spatio_temporal.csv", orography="observed/uib/era5-orography.nc", units="mm/day")
    return read("daily/pakistan/daily_screened.nc", names), grid


def valparaiso(name="pr_chirps"):
    path = "daily/valparaiso/grids_1983.nc"
    return read("daily/valparaiso/gauges_1983.nc"), read(path, orography=path, name=name)


def correction_of(pairs, grid, basin_total=None):
    return GaugeCorrection(pairs, {"elevation": grid.sites.elevation}, Regions.whole(grid.sites).basin, basin_total)


def reach():
    gauges, grid = indus(VALLEYS)
    pairs, every, basin = GaugePairs.of(gauges, grid), np.ones(len(grid.months), bool), Regions.whole(grid.sites)
    far = np.linalg.norm(grid.sites.points[:, None] - gauges.sites.points, axis=2).min(axis=1) > 200
    correction = correction_of(pairs, grid).fit(grid, every)
    show(
        f"Five valley gauges: largest change beyond 200 km, of {far.sum()} cells",
        np.abs(correction.monthly[:, far] - 1).max(),
        most=0.1,
    )
    show(
        "  narrowest 90% interval there, upper end over lower",
        np.exp(2 * 1.645 * correction.uncertainty.spread[:, far].min()),
        least=2,
    )
    for name, total in correction.basin_totals(grid, every, basin).items():
        show(f"  basin's total: {name}", total)
    correction = correction_of(pairs, grid, RANGE).fit(grid, every)
    totals = correction.basin_totals(grid, every, basin)
    members = totals["after"] * correction.uncertainty.of_totals(basin)
    for name, total in (("corrected", totals["after"]), ("driest member", members.min()), ("wettest", members.max())):
        show(f"  with a stated range: {name}, mm", total, least=RANGE[0], most=RANGE[1])


def left_out(title, gauges, grid):
    pairs, every = GaugePairs.of(gauges, grid), np.ones(len(grid.months), bool)
    normals, corrected, inside = pairs.normals(grid, every), [], []
    for gauge, site in enumerate(normals.site):
        others = np.arange(len(pairs.site)) != gauge
        fewer = replace(pairs, values=pairs.values[:, others], site=pairs.site[others], height=pairs.height[others])
        posterior, own = correction_of(fewer, grid).posterior(grid, every), normals.select([gauge])
        # The interval must not know what the gauge measured, so its sampling variance is that of the prediction.
        delta = posterior.mean()[:, [site]]
        expected = replace(own, gauge=own.grid * np.exp(delta))
        known = np.isfinite(own.gauge[:, 0])
        noise = posterior.gp.covariance(expected).numpy().diagonal() - posterior.prior.diagonal()[known]
        error = (own.log_ratio - delta)[known, 0]
        inside.append(np.mean(np.abs(error) < special.ndtri(0.95) * np.sqrt(posterior.variance()[known, site] + noise)))
        corrected.append(expected.gauge[:, 0])
    print(f"\n{title}: {len(inside)} gauges")
    measures = {
        "RMSE of monthly means, mm/day": lambda values: values - normals.gauge,
        "RMSE of the log total": lambda values: np.log(np.nansum(values, axis=0) / np.nansum(normals.gauge, axis=0)),
    }
    for name, errors_of in measures.items():
        raw, ours = (np.sqrt(np.nanmean(errors_of(values) ** 2)) for values in (normals.grid, np.transpose(corrected)))
        show(f"  {name}: raw", raw)
        show(f"  {name}: corrected", ours, most=raw)
    margin = 2 * np.std(inside, ddof=1) / np.sqrt(len(inside))  # a gauge's months are not independent
    show("  share of monthly means within the 90% interval", np.mean(inside), least=0.9 - margin, most=0.9 + margin)


if __name__ == "__main__":
    reach()
    left_out("Pakistan and ERA5", *indus(VALLEYS + FOOTHILLS))
    left_out("Valparaiso and CHIRPS", *valparaiso())
    finish()
