"""The whole job on the generated world, against its known truth."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import downscaler
from downscaler.core.calendars import months_of, within
from downscaler.grids.regrid import coarsen
from downscaler.inputs.gridded.fields import read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.target import read_target
from downscaler.job import PERCENTILE_EVENTS
from downscaler.sample.world import Climate
from downscaler.sample.write import GCMS
from downscaler.stats.groups import area_mean, seasonal_mean
from tests.helpers import QUIET, members

MONTHS, REFERENCE, LATE = months_of((1985, 2100)), (1985, 2014), (2071, 2100)
WITHOUT_PR = [
    {"variable": "prw"},
    {"variable": "zg", "level": 500, "box": {"lat": [20, 44], "lon": [56, 94]}, "eofs": 6},
]


def change(values, years=LATE):
    later, today = (seasonal_mean(values[within(MONTHS, y)], MONTHS[within(MONTHS, y)]) for y in (years, REFERENCE))
    return 100 * (later / today - 1)


def downscaled_and_own(world, result, name):
    """[month, coarse cell] means over a model's members, and over its own runs."""
    model, ensemble = downscaler.load_model(Path(result.path).parent / "model"), xr.open_zarr(result.ensemble)
    cells, cell_of_site = model.cells.numbers, model.cells.of_site
    pr = model.sites.from_frame(ensemble["pr"][ensemble["source_id"].values == name].values).mean(axis=0)
    ours = np.transpose(
        [area_mean(pr[:, cell_of_site == n], model.sites.area[cell_of_site == n]) for n in range(len(cells))]
    )
    own = []
    for member in set(ensemble["variant_label"].values[ensemble["source_id"].values == name]):
        paths = [
            str(p)
            for e in ("historical", "ssp585")
            for p in world.parent.glob(f"CMIP6/**/pr_Amon_{name}_{e}_{member}_*.nc")
        ]
        own.append(
            coarsen(read_field(paths, Request("pr")), model.coarse_grid, "xarray-regrid", quantity="")
            .at(MONTHS)
            .values[:, cells]
        )
    return ours, np.mean(own, axis=0)


@pytest.fixture(scope="module")
def from_vapour(world, tmp_path_factory):
    def run(change, predictors):
        settings = {"predictors": predictors, "change": change, "gcms.runs": 1, "gcms.models": ["Generated-B"]}
        return downscaler.run(world, output=tmp_path_factory.mktemp(change), settings=settings, **QUIET)

    return run


@pytest.mark.parametrize("gcm", GCMS, ids=lambda gcm: gcm.name)
def test_each_models_change_is_its_own(world, projected, gcm):
    ours, own = downscaled_and_own(world, projected, gcm.name)
    for years in (LATE, (2056, 2085)):  # the second is no window of the adjustment
        assert np.abs(change(ours, years) - change(own, years)).max() < 5
    assert change(own)[2].mean() - change(own)[0].mean() > 15  # monsoon and winter diverge


def test_water_vapour_does_not_run_away_by_default(world, from_vapour):
    ours, own = downscaled_and_own(world, from_vapour("gcm", WITHOUT_PR), "Generated-B")
    assert np.abs(change(ours) - change(own)).max() < 5


def test_change_predictors_passes_it_through_and_says_so(world, from_vapour):
    result = from_vapour("predictors", [{"variable": "prw"}])
    ours, own = downscaled_and_own(world, result, "Generated-B")
    assert change(ours).mean() > change(own).mean() + 40
    series = xr.open_zarr(f"{result.path}/series.zarr")
    assert series["extrapolated"][:, -360:].mean() > 0.1
    assert "far too large" in series.attrs["change_note"]


@pytest.mark.parametrize("event", PERCENTILE_EVENTS, ids=lambda event: event.name)
def test_probabilities_are_nominal_today_and_follow_the_truth(projected, event):
    """The truth is each model's true change applied to a world that has exactly our thresholds today."""
    extremes, name, level = xr.open_zarr(projected.extremes), event.name, event.level
    lat, lon = extremes["lat"].values[:, None], extremes["lon"].values
    found, error = (
        seasonal_mean(extremes[f"p_{name}{s}"].mean(["lat", "lon"]).values.T, np.arange(12)) for s in ("", "_error")
    )
    error /= np.sqrt(3)  # three months to a season
    assert (np.abs(found[:, 0] - min(level, 1 - level)) < 2.5 * error[:, 0]).all()

    today = Climate("truth", months_of((2000, 2000)), fine=True)
    amounts = np.geomspace(0.01, 40, 3000)
    below = np.array([today.chance_below(amount, lat, lon) for amount in amounts])
    threshold = amounts[np.abs(below - level).argmin(axis=0)]
    inside = np.isfinite(extremes["threshold_wet90"].values[0])
    for period, years in enumerate([(2041, 2070), LATE], 1):
        months = months_of(years)
        worlds = (Climate("truth", months, fine=True, sensitivity=gcm.biases.get("sensitivity", 1)) for gcm in GCMS)
        chance = np.mean(
            [world.chance_below(threshold[months % 12], lat, lon)[:, inside] for world in worlds], axis=(0, 2)
        )
        truth = seasonal_mean(chance if level < 0.5 else 1 - chance, months)
        assert (np.abs(found[:, period] - truth) < 3 * error[:, period] + 0.1 * truth).all()


def test_the_present_day_matches_the_observed_by_site_and_season(world, projected):
    job = downscaler.load_job(world)
    record = read_target(job.target, job.region, job.periods)
    record = record.during(within(record.months, REFERENCE))
    ours = record.sites.from_frame(members(projected)[:, :360]).mean(axis=0)
    np.testing.assert_allclose(
        seasonal_mean(ours, record.months), seasonal_mean(record.values, record.months), rtol=0.02
    )


def test_temperature_has_the_observed_normal_and_the_runs_warming(projected):
    tas, observed = (xr.open_zarr(f"{projected.path}/{name}.zarr")["tas"] for name in ("temperature", "observed"))
    ours, theirs = (
        part.sel(time=slice("1985", "2014")).groupby("time.month").mean().values for part in (tas[0], observed[0])
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    warming = Climate("truth", MONTHS, sensitivity=0.8).warming.ravel()
    ours = tas[:3].mean(["run", "lat", "lon"]).values
    assert ours[-360:].mean() - ours[:360].mean() == pytest.approx(
        warming[-360:].mean() - warming[:360].mean(), abs=0.15
    )
    pr = xr.open_zarr(projected.ensemble)["pr"][0].mean(["lat", "lon"]).values
    assert np.corrcoef(pr[6:360:12], tas[0].mean(["lat", "lon"]).values[6:360:12])[0, 1] < -0.3  # wet Julys are cool


def test_the_perfect_model_test(world, tmp_path):
    periods = downscaler.perfect_model(world, "Generated-A", output=tmp_path, **QUIET).skill["periods"]
    assert periods["2071-2100"]["r2"] > 0.85
    assert abs(periods["2071-2100"]["relative_bias"]) < 0.03
