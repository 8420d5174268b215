"""What members must have, on generated worlds that are spoilt in ways that real ones are."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import downscaler
from downscaler.core.calendars import months_of, within
from downscaler.grids.own_cells import OwnCells
from downscaler.stats import scores
from downscaler.stats.sparse_maps import from_neighbours
from tests.helpers import QUIET, members, rewrite, scaled

REFERENCE = slice("1985", "2014")
ONE_RUN = {"gcms.models": ["Generated-A"], "periods.train": [1985, 2009]}
PRESENT = ONE_RUN | {"ensemble.years": [1985, 2014], "periods.horizons": [[1995, 2014]]}


def by_month(field, years=REFERENCE):
    """[12, site], over any members."""
    values = field.sel(time=years).values
    return values.reshape(-1, 12, values[0, 0].size).mean(axis=0)


def stores(result):
    return (xr.open_zarr(f"{result.path}/{name}.zarr")["pr"].load() for name in ("ensemble", "observed"))


@pytest.mark.parametrize("method", ["modal", "pcr"])
def test_deserts_and_a_dry_season_keep_their_mean_and_their_dry_share(job, method):
    """One row of cells is wet in a tenth of its months, and all are in a fifth of their Novembers."""
    rng, shape = np.random.default_rng(0), xr.load_dataset(job.parent / "era5/tp_monthly.nc")["tp"].shape
    wet = np.ones(shape)
    wet[:, 3] = rng.random((shape[0], shape[2])) < 0.1
    wet[10::12] *= (np.arange(len(wet[10::12])) % 5 == 0)[:, None, None]
    rewrite(job.parent / "era5/tp_monthly.nc", scaled("tp", wet))
    ours, observed = stores(downscaler.run(job, settings=PRESENT | {"method": method, "ensemble.draws": 200}, **QUIET))
    sites = np.isfinite(by_month(observed)[0])
    normals = [part.values.reshape(len(part), 30, 12, -1).mean(axis=1)[..., sites] for part in (ours, observed)]
    in_threes = [sum(np.roll(part, lag, axis=1) for lag in range(3)) for part in normals]
    for (found, wanted), target in ((in_threes, 0.1), ([part.mean(axis=2) for part in normals], 0.03)):
        # The members' own standard error is up to 5% in the desert, and far under 1% elsewhere.
        assert (np.abs(found.mean(axis=0) - wanted) <= target * wanted + 2 * found.std(axis=0) / np.sqrt(200)).all()
    found, wanted = (by_month(part == 0)[:, sites] for part in (ours, observed))
    np.testing.assert_allclose(found, wanted, atol=0.04)
    assert wanted.max() > 0.9
    assert (found[wanted == 0] == 0).all()


def test_a_month_that_is_too_dry_in_the_model_spoils_no_other_months_change(job):
    for path in job.parent.glob("CMIP6/**/pr_*Generated-A*.nc"):
        factor = np.ones(xr.load_dataset(path, decode_times=False).sizes["time"])
        factor[8::12] = np.linspace(1, 2.5 if "ssp" in path.name else 1, len(factor) // 12) / 4
        rewrite(path, scaled("pr", factor[:, None, None]))
    settings = ONE_RUN | {"ensemble.draws": 20, "ensemble.years": [1985, 2100]}
    series = xr.open_zarr(f"{downscaler.run(job, settings=settings, **QUIET).path}/series.zarr").isel(region=0)
    ours, own = (by_month(series[n], slice("2071", "2100")) / by_month(series[n]) for n in ("pr", "gcm_pr"))
    assert own[8] > 2
    np.testing.assert_allclose(ours, own, rtol=0.04)


def test_a_model_with_no_rain_in_a_wet_month_gets_ordinary_weather_there(job):
    for path in job.parent.glob("CMIP6/**/pr_*Generated-A*.nc"):
        factor = np.ones(xr.load_dataset(path, decode_times=False).sizes["time"])
        factor[6::12] = 1e-4
        factor[6::240] = 0.1 if "ssp" in path.name else 1e-4  # a thousand times its normal, now and then
        rewrite(path, scaled("pr", factor[:, None, None]))
    settings = ONE_RUN | {"ensemble.draws": 10, "ensemble.years": [1985, 2100]}
    ours, observed = (
        part.mean(["lat", "lon"]).values[:, 6::12] for part in stores(downscaler.run(job, settings=settings, **QUIET))
    )
    assert ours.mean() == pytest.approx(observed.mean(), rel=0.1)
    assert ours.std() == pytest.approx(observed.std(), rel=0.35)
    assert ours.max() < 2.5 * observed.max()


def test_real_weather_through_a_coarser_grid_comes_back_with_honest_intervals(job):
    """The GCM is the target's own mean over 3° blocks, too wet by half. The job sees the target until 2004."""
    truth = xr.load_dataset(job.parent / "era5/tp_monthly.nc")["tp"].reset_coords(drop=True)
    truth = 1000 * truth.rename(valid_time="time", latitude="lat", longitude="lon").sortby("lat")[:, :9, :9]
    truth = truth.drop_encoding().drop_attrs(deep=False).assign_attrs(units="mm/day").rename("pr")
    truth.sel(time=slice("2004")).to_netcdf(job.parent / "observed.nc")
    shutil.rmtree(job.parent / "CMIP6")
    (job.parent / "CMIP6").mkdir()
    blocks = (1.5 * truth.coarsen(lat=3, lon=3).mean()).assign_attrs(units="mm/day")
    for experiment, years in (("historical", slice("2014")), ("ssp585", slice("2015", None))):
        blocks.sel(time=years).to_netcdf(job.parent / f"CMIP6/pr_Amon_Blocks_{experiment}_r1i1p1f1_gn_x.nc")
    job.write_text(
        "target: {paths: [observed.nc]}\npredictors: [{variable: pr}]\ngcms: {catalog: CMIP6, scenario: ssp585}\n"
        "periods: {train: [1980, 2000], test: [2001, 2004], reference: [1980, 2004], horizons: [[2000, 2019]]}\n"
        "ensemble: {draws: 40, years: [2005, 2019]}\noutput: results\n"
    )
    drawn, unseen = members(downscaler.run(job, **QUIET)), truth.sel(time=slice("2005", None)).values
    assert 0.86 < scores.covered(scores.in_order(drawn), unseen).mean() < 0.94

    normal = truth.sel(time=slice("2004")).values.reshape(-1, 12, 9, 9).mean(axis=0)[np.arange(180) % 12]
    in_blocks = [part.reshape(-1, 3, 3, 3, 3).mean(axis=(2, 4)) for part in (unseen, normal)]
    by_ratio = normal * np.kron(in_blocks[0] / in_blocks[1], np.ones((3, 3)))
    assert np.mean((drawn.mean(axis=0) - unseen) ** 2) < 0.9 * np.mean((by_ratio - unseen) ** 2)
    # What the blocks cannot resolve differs from draw to draw, also in a coarse cell's mean.
    assert drawn[:, :, 2:4, 2:4].mean(axis=(2, 3)).std(axis=0).mean() > 0.02


@pytest.mark.parametrize("method", ["modal", "pls", "qdm"])
def test_no_gauge_predicts_itself(job, method):
    """The first gauge stands alone in its cell, and has weather that no other shares."""
    table, stations = pd.read_csv(job.parent / "gauges.csv", comment="#", index_col=0), job.parent / "stations.csv"
    table.iloc[:, 0] = np.random.default_rng(0).gamma(3, 20, len(table))
    table.iloc[:, :6].to_csv(job.parent / "gauges.csv")
    places = pd.read_csv(stations, comment="#", dtype=str)
    places.loc[:5, ["lat", "lon"]] = [["31", "73"], *([f"{34.2 + 0.3 * n}", "76.5"] for n in range(5))]
    places[:6].to_csv(stations, index=False)
    target = {"paths": [job.parent / "gauges.csv"], "stations": stations, "units": "mm"}
    settings = PRESENT | {"target": target, "region": {}, "reanalysis": {}, "method": method, "ensemble.draws": 40}
    result = downscaler.run(job, settings=settings | {"predictors": [{"variable": "pr"}]}, **QUIET)
    maps = xr.open_zarr(job.parent / "results/evaluation/maps.zarr")
    assert maps["r2"].values[0] < 0.1 < maps["r2"].values[1:].min()
    assert (np.abs(maps["coverage_90"].values - 0.9) < 0.1).all()  # 3.5 standard errors of 120 months
    assert json.loads((job.parent / "results/evaluation/skill.json").read_text())["scores"]["r2"] < 0.95
    ours, observed = (part.values[..., 0] for part in stores(result))
    assert ours.std() == pytest.approx(observed.std(), rel=0.15)
    assert ours.std(axis=0).mean() > 0.1 * observed.std()  # nor is it taken for its cell's mean


def test_a_history_on_another_grid_joins_its_scenario():
    def cells(years, values, cell_of_node):
        months = months_of(years)
        return OwnCells(
            months,
            np.tile(values, (len(months), 1)),
            from_neighbours(np.c_[cell_of_node], np.ones((4, 1)), len(values)),
        )

    joined = cells((2015, 2016), [7.0, 9.0], [0, 0, 1, 1]).after(cells((2014, 2015), [1.0, 2.0, 4.0], [0, 1, 1, 2]))
    np.testing.assert_array_equal(joined.values[within(joined.months, (2014, 2014))], [[1.5, 3]] * 12)
    np.testing.assert_array_equal(joined.values[12:], [[7, 9]] * 24)


def test_a_record_of_winters_only_projects_its_winters(job):
    rewrite(job.parent / "era5/tp_monthly.nc", lambda d: d.isel(valid_time=np.isin(np.arange(480) % 12, (0, 1, 11))))
    settings = PRESENT | {"predictors": [{"variable": "pr"}], "ensemble.draws": 20}
    ours, observed = (by_month(part) for part in stores(downscaler.run(job, settings=settings, **QUIET)))
    assert np.isnan(ours[2:11]).all()
    np.testing.assert_allclose(ours, observed, rtol=0.1)
