"""The real cases. benchmarks/skill.py measures all the targets; these guard the quick ones."""

import numpy as np
import pytest
import xarray as xr

import downscaler
from tests.helpers import QUIET, cli, members


@pytest.mark.parametrize(("case", "r2", "crps"), [("uib-circulation", 0.77, 0.375), ("uib-ssp", 0.95, 0.15)])
def test_cross_validated_skill(shared, tmp_path, case, r2, crps):
    skill = downscaler.evaluate(shared / f"cases/{case}.yaml", folds=5, output=tmp_path, **QUIET).skill
    assert skill["scores"]["r2"] >= r2
    assert skill["scores"]["crps"] <= crps
    assert 0.87 <= skill["scores"]["coverage_90"] <= 0.93
    assert skill["baselines"]["climatology"]["crps"] == pytest.approx(0.489, abs=0.002)


@pytest.mark.parametrize(("case", "years"), [("uib-ssp", ("2015", "2034")), ("alps-ssp370", ("1985", "2014"))])
def test_the_reference_period_is_like_the_observed(shared, tmp_path, case, years):
    result = downscaler.run(shared / f"cases/{case}.yaml", output=tmp_path, **QUIET)
    ours, observed = (xr.open_zarr(f"{result.path}/{name}.zarr").load() for name in ("series", "observed"))
    first, last = observed.attrs["reference_period"].split("-")
    ours, theirs = (
        ours["pr"][..., 0].sel(time=slice(*years)),
        observed["region_pr"][..., 0].sel(time=slice(first, last)),
    )
    spreads = [
        float((part.groupby("time.month") - part.groupby("time.month").mean(...)).std()) for part in (ours, theirs)
    ]
    assert float(ours.mean() / theirs.mean()) == pytest.approx(1, abs=0.03)
    assert spreads[0] / spreads[1] == pytest.approx(1, abs=0.15)
    assert (members(result)[..., observed["pr"][0, 0].notnull().values] >= 0).all()


@pytest.mark.parametrize("name", ["colorado", "chirchik"])
def test_real_gauges_are_finite_and_calibrated(shared, tmp_path, name):
    folder = shared / "data/observed"
    circulation = {
        "variable": "zg",
        "level": 500,
        "path": str(folder / "reanalysis/ncep_hgt500_monthly.nc"),
        "units": "m",
        "box": {"lat": [30, 55], "lon": [50, 90]},
        "eofs": 8,
    }
    series, spec, predictor, periods = {
        "colorado": (
            "monthly_precip",
            {"units": "cm"},
            {"variable": "pr"},
            {"train": [1940, 1985], "test": [1986, 1997]},
        ),
        "chirchik": ("precip", {"crs": "EPSG:32642"}, circulation, {"train": [1981, 2005], "test": [2006, 2015]}),
    }[name]
    target = {
        "paths": [str(folder / f"stations/{name}_{series}.csv")],
        "stations": str(folder / f"stations/{name}_stations.csv"),
        **spec,
    }
    job = downscaler.Job(target=target, predictors=[predictor], periods=periods, output=str(tmp_path))
    result = downscaler.evaluate(job, **QUIET)
    assert np.isfinite(members(f"{result.path}/hindcast.zarr")).all()
    assert 0.86 < result.skill["scores"]["coverage_90"] < 0.94
    assert result.skill["scores"]["crps"] < 0.9 * result.skill["baselines"]["climatology"]["crps"]


def test_from_init_to_a_report_on_the_alps(shared, tmp_path):
    alps = shared / "data/models/alps"
    files = (
        "--target",
        alps / "sel_era5_land_monthly_prcp_1981-2018.nc",
        "--reanalysis",
        alps / "sel_era5_monthly_*.nc",
        "--gcms",
        alps,
    )
    assert cli("init", *files, cwd=tmp_path).returncode == 0
    assert "IPSL-CM5A2-INCA r1i1p1f1" in cli("check", "job.yaml", cwd=tmp_path).stdout
    assert "2021–2050" in (tmp_path / downscaler.run(tmp_path / "job.yaml", **QUIET).report).read_text()
