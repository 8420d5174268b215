"""Every method through the whole job, and the commands that judge them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import downscaler
from downscaler.job import METHODS
from downscaler.job.method import Entry
from downscaler.model import methods
from downscaler.workflow.commands.opening import opened
from downscaler.workflow.reading.target import TargetReading, TemperatureReading
from tests.helpers import QUIET, ROOT, cli, members, rewrite, scaled

SHORT = {"periods.train": [2000, 2009]}


def method(name):
    return {"name": name} | ({"trials": 4} if "trials" in METHODS[name].options else {})


@pytest.mark.parametrize("name", METHODS)
def test_each_method_saves_loads_and_projects_coherent_members(small_world, tmp_path, name):
    result = downscaler.run(small_world, output=tmp_path, settings={"method": method(name), **SHORT}, **QUIET)
    skill = json.loads((tmp_path / "evaluation/skill.json").read_text())
    assert skill["scores"]["crps"] < 0.75 * skill["baselines"]["climatology"]["crps"]
    assert 0.8 < skill["scores"]["coverage_90"] < 0.96
    assert skill["scores"]["basin_coverage_90"] > 0.75
    extremes = xr.open_zarr(result.extremes)
    ours, own = (
        extremes[n].values.reshape(2, 2, 12, -1)[..., 5:8, 0].sum(-1)
        for n in ("region_pr_mean_by_model", "gcm_pr_mean")
    )
    np.testing.assert_allclose(ours[:, 1] / ours[:, 0], own[:, 1] / own[:, 0], atol=0.05)
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".nc"}
    assert downscaler.load_model(tmp_path / "model").emulator.method.describe().keys() == skill["chosen"][0].keys()


NEW_METHOD = """
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from downscaler.core.arrays import Array, Dims
from downscaler.model.methods.base import Regression, fit_with_folds
from downscaler.model.methods.climatology import Climatology


@dataclass(frozen=True)
class LeastSquares(Regression):
    climatology: Climatology
    slopes: Annotated[Array, Dims("feature", "site")]

    @classmethod
    def fit(cls, data, options, tasks):
        return fit_with_folds(cls.on, data, tasks)

    @classmethod
    def on(cls, data):
        climatology = Climatology.fit(data)
        anomalies = climatology.remove(data.latent, data.months)
        return cls(climatology, np.linalg.lstsq(data.features.values, anomalies, rcond=None)[0])

    def predict(self, features):
        return self.climatology.restore(features.values @ self.slopes, features.months)
"""


def test_a_new_method_is_one_file_and_one_line(small_world, tmp_path, monkeypatch):
    (tmp_path / "least_squares.py").write_text(NEW_METHOD)
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    monkeypatch.setitem(METHODS, "least-squares", Entry("least_squares:LeastSquares"))
    output = tmp_path / "results"
    result = downscaler.run(small_world, output=output, settings={"method": "least-squares", **SHORT}, **QUIET)
    skill = json.loads((output / "evaluation/skill.json").read_text())
    assert skill["scores"]["crps"] < 0.75 * skill["baselines"]["climatology"]["crps"]
    assert np.nanmax(np.ptp(members(result)[:3], axis=0)) > 0.1  # the draws of one run differ
    stored = xr.load_dataset(output / "model/model.nc", group="regression")["slopes"]
    assert (stored.dims, stored.attrs["units"]) == (("feature", "site"), "1")
    np.testing.assert_array_equal(downscaler.load_model(output / "model").emulator.method.slopes, stored)


def gauges(world, **more):
    target = {"paths": [world.parent / "gauges.csv"], "stations": world.parent / "stations.csv", "units": "mm"}
    return {"target": target, "gcms.runs": 1, "ensemble.draws": 2, **more}


def test_gauges_run_through_to_the_report(world, tmp_path):
    result = downscaler.run(world, output=tmp_path, settings=gauges(world), **QUIET)
    ensemble = xr.open_zarr(result.ensemble)
    assert ensemble["pr"].dims == ("realization", "time", "station")
    assert (ensemble.attrs["featureType"], ensemble["station_id"].attrs["cf_role"]) == ("timeSeries", "timeseries_id")
    assert ensemble["station_id"].values[0] == "0001"
    assert np.isfinite(members(result)).all()
    assert "Findings" in Path(result.report).read_text()


@pytest.mark.parametrize("name", METHODS)
def test_each_method_works_on_a_single_gauge(small_world, tmp_path, name):
    lines = (small_world.parent / "gauges.csv").read_text().splitlines()[1:]
    (tmp_path / "one.csv").write_text("".join(",".join(line.split(",")[:2]) + "\n" for line in lines))
    settings = gauges(small_world, method=method(name), region={}) | {"target.paths": [tmp_path / "one.csv"]}
    skill = downscaler.evaluate(small_world, output=tmp_path / "out", settings=settings, **QUIET).skill
    assert skill["scores"]["crps"] < skill["baselines"]["climatology"]["crps"]


def test_the_upper_indus_jobs_predictors_run_on_the_sample_world(world, tmp_path):
    predictors = [p.model_dump(exclude_defaults=True) for p in downscaler.load_job(ROOT / "jobs/uib.yaml").predictors]
    settings = {
        "predictors": predictors,
        "method": "non-stationary",
        "gcms.runs": 1,
        "ensemble.draws": 2,
        "periods.train": [2002, 2009],
        "periods.test": [2010, 2011],
        "periods.reference": None,
    }
    result = downscaler.run(world, output=tmp_path, settings=settings, **QUIET)
    assert result.summary["runs"] == 3
    skill, maps = (
        json.loads((tmp_path / "evaluation/skill.json").read_text()),
        xr.open_zarr(tmp_path / "evaluation/maps.zarr"),
    )
    assert skill["scores"]["r2_anomalies"] > 0.4
    assert {"nao", "nino34", "tdps local"} <= set(skill["chosen"][0]["variance_by_feature"])
    assert all(float(maps[name].min()) > 0 for name in ("lengthscale_lat", "lengthscale_lon", "rmse_median"))


def test_the_test_years_play_no_part_in_evaluation_or_selection(job):
    candidates = [{"index": "nao", "path": job.parent / "noise.data"}, {"variable": "pr"}]
    noise = np.random.default_rng(0).standard_normal((40, 12)).round(2)
    (job.parent / "noise.data").write_text(
        "1980 2019\n" + "".join(f"{1980 + n} {' '.join(map(str, row))}\n" for n, row in enumerate(noise)) + "-99.9\n"
    )

    def outcome():
        path = downscaler.evaluate(job, settings={"predictors": [{"variable": "prw"}]}, **QUIET).path
        return members(f"{path}/hindcast.zarr"), downscaler.select(
            job, settings={"predictors": candidates, "method": "pcr"}, **QUIET
        )

    hindcast, selected = outcome()
    assert [(step["feature"], step["kept"]) for step in selected.steps[1:]] == [("pr", True), ("nao", False)]
    assert Path(selected.path, "curve.png").read_bytes().startswith(b"\x89PNG")
    (job.parent / "chosen.yaml").write_text(f"extends: job.yaml\n{selected.predictors}")
    assert [p.variable for p in downscaler.load_job(job.parent / "chosen.yaml").predictors] == ["pr"]
    rewrite(job.parent / "era5/tp_monthly.nc", scaled("tp", np.where(np.arange(480) >= 360, 2, 1)[:, None, None]))
    again, reselected = outcome()
    np.testing.assert_array_equal(again, hindcast)
    assert reselected.steps == selected.steps


def test_scores_are_those_of_the_stored_hindcast(small_run):
    import scores

    evaluation = Path(small_run.path).parent / "evaluation"
    hindcast, skill = (
        xr.open_zarr(evaluation / "hindcast.zarr")["pr"].load(),
        json.loads((evaluation / "skill.json").read_text())["scores"],
    )
    observed = (
        xr.open_zarr(f"{small_run.path}/observed.zarr")["pr"][0]
        .sel(time=hindcast["time"])
        .drop_vars("realization")
        .load()
    )
    mean = hindcast.mean("realization")
    expected = {
        "crps": scores.probability.crps_for_ensemble(hindcast, observed, "realization", method="fair"),
        "rmse": scores.continuous.rmse(mean, observed),
        "mae": scores.continuous.mae(mean, observed),
        "r2": 1 - ((mean - observed) ** 2).mean() / observed.var(),
        "correlation": xr.corr(mean, observed),
        "relative_bias": mean.mean() / observed.mean() - 1,
        "nse": (1 - ((mean - observed) ** 2).mean("time") / observed.var("time")).median(),
    }
    assert {name: skill[name] for name in expected} == pytest.approx(
        {n: float(v) for n, v in expected.items()}, abs=1e-5
    )
    summer = (mean - observed).sel(time=hindcast["time"].dt.season == "JJA")
    assert skill["seasons"]["JJA"]["mae"] == pytest.approx(float(abs(summer).mean()), abs=1e-5)
    assert skill["intervals"]["crps"][0] < skill["crps"] < skill["intervals"]["crps"][1]


def test_compare_scores_as_evaluate_does(small_world, small_run, tmp_path):
    scored = downscaler.compare(small_world, methods=["modal", "pcr"], output=tmp_path, **QUIET).comparison["methods"]
    skill = json.loads((Path(small_run.path).parent / "evaluation/skill.json").read_text())
    assert scored["modal"]["crps"] == skill["scores"]["crps"]
    assert list(scored)[-1] == "climatology"
    assert scored["climatology"]["intervals"]["crps_difference"][0] > 0
    assert "Taylor" in cli("compare", small_world, "--methods", "modal,pcr", "--output", tmp_path).stdout


@pytest.mark.parametrize("source", ["Generated-A", "mean", "bma"])
def test_model_output_statistics_know_only_the_seasons(small_world, tmp_path, source):
    skill = downscaler.evaluate(small_world, output=tmp_path, settings={"mos": source}, **QUIET).skill
    assert skill["scores"]["crps"] == pytest.approx(skill["baselines"]["climatology"]["crps"], rel=0.1)
    assert "share only the seasonal cycle" in skill["measures"]


def test_weights_by_model_averaging(small_world, tmp_path):
    result = downscaler.run(small_world, output=tmp_path, settings={"gcms.weights": "bma"}, **QUIET)
    weight, extremes = xr.open_zarr(result.ensemble)["weight"].values, xr.open_zarr(result.extremes)
    assert weight.sum() == pytest.approx(1)
    assert abs(weight[0] - 1 / 6) > 0.005
    np.testing.assert_allclose(
        extremes["p_wet90"], np.tensordot(3 * weight[::3], extremes["p_wet90_by_model"], 1), atol=1e-6
    )


def test_a_gauge_whose_whole_record_lies_in_one_block_of_years(job):
    table = pd.read_csv(job.parent / "gauges.csv", comment="#", index_col=0)
    source = table.iloc[:, 0].fillna(table.iloc[:, 1]).fillna(60)
    table.iloc[:, 0] = source.where((table.index >= "1999") & (table.index < "2003")) + 300
    table.to_csv(job.parent / "gauges.csv")
    settings = gauges(job) | {"ensemble.draws": 20}
    model = downscaler.load_model(downscaler.train(job, settings=settings, **QUIET).path)
    assert np.abs(model.emulator.residuals.bias[:, 0]).max() < 0.3
    result = downscaler.evaluate(job, folds=5, settings=settings, **QUIET)
    unknown = np.isnan(members(f"{result.path}/hindcast.zarr")[0])
    assert np.flatnonzero(unknown[:, 0]).tolist() == list(range(48, 96))
    assert 0.85 < result.skill["scores"]["coverage_90"] < 0.95


def test_temperature_moves_with_a_gauges_height(world):
    with opened(world, None, settings=gauges(world), **QUIET) as (job, workplace):
        sites = TargetReading.of(job).build(workplace).record.sites
        raised = (replace(sites, elevation=sites.elevation + rise) for rise in (0, 1000))
        low, high = (TemperatureReading.of(job, each).build(workplace).at_sites.values for each in raised)
    np.testing.assert_allclose(low - high, 6.5, rtol=0, atol=np.spacing(np.float32(300)))  # single precision
