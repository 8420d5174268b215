"""Inputs that break downscaling tools. A refusal comes before any fitting and publishes nothing."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import downscaler
from downscaler import InputError
from downscaler.inputs import target
from tests.helpers import QUIET, cli, gcm_file, members, rewrite, scaled


def refused(job, message, **settings):
    with pytest.raises(InputError, match=message):
        downscaler.run(job, settings=settings, **QUIET)
    assert [path.name for path in (job.parent / "results").glob("[!.]*")] == []


def without_years(first, last, blank=False):
    def change(dataset):
        year = 2015 + np.arange(dataset.sizes["time"]) // 12
        keep = xr.DataArray((year < first) | (year > last), dims="time")
        return dataset.assign(pr=dataset["pr"].where(keep)) if blank else dataset.isel(time=keep.values)

    return change


def test_a_model_a_thousand_times_too_dry(job):
    for experiment in ("historical", "ssp585"):
        rewrite(gcm_file(job, experiment=experiment), scaled("pr", 1e-3))
    refused(job, r"Generated-A r1i1p1f1: .*pr_Amon.*its pr is 0\.001\d* times that of .*tp_monthly")


def test_a_model_three_times_too_wet_gives_the_same_members(job, small_run):
    for experiment in ("historical", "ssp585"):
        rewrite(gcm_file(job, experiment=experiment), scaled("pr", 2))  # it was 1.6 times too wet
    np.testing.assert_allclose(members(downscaler.run(job, **QUIET)), members(small_run), rtol=0.03, atol=0.01)


def test_gauge_totals_in_cm_labelled_mm(job):
    (pd.read_csv(job.parent / "gauges.csv", comment="#", index_col=0) / 10).to_csv(job.parent / "gauges.csv")
    refused(
        job,
        r"is 1\d\.\d times that of .*gauges\.csv",
        target={"paths": [job.parent / "gauges.csv"], "stations": job.parent / "stations.csv", "units": "mm"},
    )


@pytest.mark.parametrize(
    ("variable", "factor", "message"),
    [("pr", 10, "its pr is .* times that of"), ("prw", 1e-3, "outside the believable")],
)
def test_only_the_scenarios_file_in_other_units(job, variable, factor, message):
    rewrite(gcm_file(job, variable), scaled(variable, factor))
    refused(job, f"{variable}_Amon_Generated-A_ssp585.*{message}")


def test_a_model_that_covers_part_of_the_box(job):
    rewrite(gcm_file(job, "prw"), lambda dataset: dataset.sel(lon=slice(None, 77)))
    refused(job, r"prw_Amon.*leaves \d+ of \d+ coarse cells uncovered")


@pytest.mark.parametrize("blank", [False, True])
def test_a_scenario_that_lacks_five_years(job, blank):
    rewrite(gcm_file(job), without_years(2031, 2035, blank))
    refused(job, "Generated-A r1i1p1f1 has no values for 2031-01 to 2035-12")


def test_two_files_that_disagree(job):
    twin = shutil.copy(gcm_file(job), str(gcm_file(job)).replace("201501", "201502"))
    assert len(downscaler.check(job, log="none").runs) == 2
    rewrite(twin, scaled("pr", 1.1))
    refused(job, "201501.* and .*201502.* disagree on pr in 2015-01")


def test_history_that_overlaps_its_scenario_loses_and_2300_is_cropped(job, small_run):
    def extended(years):
        def change(dataset):
            more = xr.concat([dataset] * 3, "time", data_vars="minimal").isel(time=slice(12 * years))
            end = (
                365 * (np.arange(len(more["time"])) // 12)
                + np.tile(dataset["time_bnds"][:12].values.T, years)
                + dataset["time_bnds"].values[-1, 1]
                - dataset["time_bnds"].values[0, 0]
            )
            more = more.assign(time_bnds=(("time", "bnds"), end.T)).assign_coords(
                time=("time", end.mean(axis=0), dataset["time"].attrs)
            )
            return xr.concat([dataset, more], "time", data_vars="minimal")

        return change

    rewrite(gcm_file(job, experiment="historical"), extended(2))
    rewrite(gcm_file(job), extended(200))
    np.testing.assert_array_equal(members(downscaler.run(job, **QUIET)), members(small_run))


def test_incomplete_runs_are_named_with_the_setting_that_admits_them(job):
    rewrite(gcm_file(job), without_years(2100, 2100))
    assert "by 2099 admits it" in downscaler.check(job, log="none").left_out["Generated-A r1i1p1f1"]
    refused(job, "incomplete.*lacks 2100-01 to 2100-12", **{"gcms.models": ["Generated-A"]})
    shutil.rmtree(job.parent / "CMIP6/CMIP/Sample/Generated-B")
    refused(job, r"no historical part. `gcms.reference: \[2015, 2034\]`")
    admitted = {"gcms.reference": [2015, 2034], "periods.horizons": [[2070, 2099]]}
    attrs = xr.open_zarr(downscaler.run(job, settings=admitted, **QUIET).ensemble).attrs
    assert attrs["reference_note"].endswith("do not cover: Generated-B r1i1p1f2.")


def test_a_model_that_lacks_a_predictor(job, capsys):
    gcm_file(job, "prw").unlink()
    refused(job, "Generated-A lacks prw in ssp585", **{"gcms.models": ["Generated-A", "Generated-B"]})
    result = downscaler.run(job, workers=0)
    assert result.summary["models"] == ["Generated-B"]
    assert "Left out: Generated-A lacks prw" in capsys.readouterr().err
    assert "Left out: Generated-A lacks prw" in (job.parent / "results/ssp585/report.html").read_text()


def test_one_broken_model_fails_the_job_unless_it_may_be_skipped(job):
    gcm_file(job).write_bytes(b"<html>503</html>")
    refused(job, "Generated-A r1i1p1f1: .*cannot be read")
    assert len(list((job.parent / "results/.downscaler/cache/fields").iterdir())) >= 4  # the other's work
    assert downscaler.check(job, settings={"gcms.skip_broken": True}, log="none").runs == ("Generated-B r1i1p1f2",)


def spoil_target(job, fill):
    """Cells at 34N: one always missing, two with gaps, one always dry and one dry in July."""

    def change(dataset):
        cells = dataset["tp"].values[:, 4]
        cells[:, 3] = cells[200, 4] = cells[::5, 5] = fill
        cells[:, 6] = cells[6::12, 2] = 0
        cells[12 * 20 + 6, 2] = 20 / 31 / 1000
        return dataset

    rewrite(job.parent / "era5/tp_monthly.nc", change)
    settings = {"region": {}, "periods.train": [1985, 2009], "ensemble.draws": 20, "gcms.models": ["Generated-A"]}
    return downscaler.run(job, settings=settings, **QUIET)


def test_gaps_and_dry_cells(job, small_world):
    result = spoil_target(job, np.nan)
    pr, extremes = members(result), xr.open_zarr(result.extremes).load()
    assert np.argwhere(np.isnan(pr).any(axis=(0, 1))).tolist() == [[4, 3]]
    assert np.isnan(pr[..., 4, 3]).all()
    assert extremes["p_wet90"][..., 4, 3].isnull().all()
    assert (pr[..., 4, 6] == 0).all()
    julys = pr[:, 6::12, 4, 2]
    assert (julys == 0).mean() > 0.8
    assert julys.max() < 5 * 20 / 31
    assert (extremes["p_dry10"][:, :, 4, 6] == 0).all()
    assert (extremes["p_dry05"][:, 6, 4, 2] == 0).all()
    assert (extremes["drought_probability"][..., 4, 6] == 0).all()
    shutil.copy(small_world.parent / "era5/tp_monthly.nc", job.parent / "era5")
    np.testing.assert_array_equal(members(spoil_target(job, -999)), pr)


def test_a_record_of_summers_only(job):
    rewrite(
        job.parent / "era5/tp_monthly.nc",
        lambda dataset: dataset.isel(valid_time=np.isin(np.arange(480) % 12, [5, 6, 7, 8])),
    )
    result = downscaler.run(job, **QUIET)
    basin = np.mean(members(result)[..., 3, 3].reshape(6, -1, 12), axis=(0, 1))
    assert np.isfinite(basin).tolist() == [False] * 5 + [True] * 4 + [False] * 3
    chance = xr.open_zarr(result.extremes)["p_wet90"][0]
    assert float(chance.mean()) == pytest.approx(0.1, abs=0.03)


def test_cells_below_the_ground_are_left_out_and_recorded(world, tmp_path):
    predictor = {"variable": "zg", "level": 850, "box": {"lat": [22, 44], "lon": [60, 86]}, "eofs": 3}
    result = downscaler.run(
        world, output=tmp_path, settings={"predictors": [predictor], "gcms.runs": 1, "ensemble.draws": 2}, **QUIET
    )
    left_out = json.loads((tmp_path / "model/manifest.json").read_text())["summary"]["coarse_cells_left_out"]
    assert 20 < left_out["zg850 22..44N 60..86E"] < 60
    assert np.isfinite(xr.open_zarr(f"{result.path}/series.zarr")["pr"]).all()


def test_check_reports_every_problem_at_once_and_writes_nothing(job):
    rewrite(job.parent / "era5/tcwv_monthly.nc", lambda dataset: dataset.isel(valid_time=slice(300)))
    rewrite(gcm_file(job), without_years(2031, 2035))
    rewrite(gcm_file(job, "prw", model="Generated-B"), scaled("prw", 1e3))
    failed = cli("check", job, "--set", "region.subbasins=nowhere.geojson", "--log", "none")
    assert failed.returncode == 2
    for problem in (
        "nowhere.geojson: no such file",
        "missing for 2005-01 to 2014-12",
        "2031-01 to 2035-12",
        "outside the believable",
    ):
        assert problem in failed.stderr
    assert "Traceback" not in failed.stderr
    assert not (job.parent / "results").exists()


def test_limits(job, monkeypatch):
    refused(job, "limits are 200,000", **{"ensemble.draws": 100_000, "gcms.catalog": _three_models(job)})
    monkeypatch.setattr(target, "MOST_SITES", 10)
    refused(job, "pass the limit of 10", output=str(job.parent / "nothing read yet"))


def _three_models(job):
    for path in list(job.parent.glob("CMIP6/**/*Generated-A*.nc")):
        shutil.copy(path, job.parent / "CMIP6" / path.name.replace("-A", "-Z"))
    return job.parent / "CMIP6"


def test_a_models_name_leads_nowhere(job):
    catalog = downscaler.build_catalog(job.parent / "CMIP6")
    text = (job.parent / "CMIP6/catalog.json").read_text().replace('"Generated-A"', '"../../../../../../x"')
    (job.parent / "CMIP6/catalog.json").write_text(text)
    before = set(job.parent.parent.rglob("*"))
    options = {"settings": {"gcms.catalog": catalog}, **QUIET}
    assert downscaler.run(job, **options).summary["models"][0] == "../../../../../../x"
    downscaler.export(job, "members", members=[0], **options)
    assert all(path.is_relative_to(job.parent / "results") for path in set(job.parent.parent.rglob("*")) - before)


def test_memory_levels_off_over_200_fits():
    import psutil

    from downscaler.model.methods.modal import Modal, Structure
    from tests.helpers import toy_training

    used = []
    for number in range(200):
        Modal.with_structure(Structure(2 + number % 5), toy_training(years=4 + number % 7))
        used.append(psutil.Process().memory_info().rss)
    assert used[-1] - used[50] < 30e6  # a graph kept per fit would be about 500 MB


def test_a_projected_target_with_only_its_grid_mapping(job):
    from pyproj import CRS, Transformer

    crs, fine = CRS("EPSG:32643"), xr.load_dataset(job.parent / "era5/tp_monthly.nc")["tp"].reset_coords(drop=True)
    x, y = np.arange(400e3, 800e3, 1e5), np.arange(3700e3, 4000e3, 1e5)
    lon, lat = (
        xr.DataArray(a, dims=("y", "x"))
        for a in Transformer.from_crs(crs, 4326, always_xy=True).transform(*np.meshgrid(x, y))
    )
    values = fine.interp(latitude=lat, longitude=lon).reset_coords(drop=True).assign_attrs(grid_mapping="crs")
    axes = {
        name: (name, axis, {"standard_name": f"projection_{name}_coordinate", "units": "m"})
        for name, axis in (("x", x), ("y", y))
    }
    xr.Dataset({"tp": values, "crs": ((), 0, crs.to_cf())}, axes).to_netcdf(job.parent / "utm.nc")
    ensemble = xr.open_zarr(
        downscaler.run(job, settings={"target.paths": [job.parent / "utm.nc"], "region": {}}, **QUIET).ensemble
    )
    np.testing.assert_allclose(ensemble["lat"], lat, atol=1e-5)
    np.testing.assert_allclose(
        ensemble["pr"][:, :240].mean(["realization", "time"]), 1000 * values[180:420].mean("valid_time"), rtol=0.03
    )


def test_cmip5_names_and_rcps(job):
    for path in list(job.parent.glob("CMIP6/**/*Generated-A*.nc")):
        variable, _, _, experiment, *_ = path.name.split("_")
        (job.parent / "cmip5").mkdir(exist_ok=True)
        path.rename(
            job.parent / f"cmip5/{variable}_Amon_Old_{experiment.replace('ssp585', 'rcp85')}_r1i1p1_000101-999912.nc"
        )
    assert downscaler.check(
        job, scenario="rcp85", settings={"gcms.catalog": job.parent / "cmip5"}, log="none"
    ).runs == ("Old r1i1p1",)
