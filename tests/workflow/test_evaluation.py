"""Baselines, bias and dry months, and a gauge that has nothing to be predicted from."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import downscaler
from downscaler.cli import summaries
from downscaler.core.errors import InputError
from downscaler.job import METHODS
from downscaler.model.members import Sampler
from downscaler.workflow.commands.opening import opened
from downscaler.workflow.reading.observed import read_observed
from downscaler.workflow.stages import holding_out
from downscaler.workflow.stages.evaluation import Evaluation
from downscaler.workflow.stages.holding_out import BASELINE
from downscaler.workflow.stages.keys import Input
from tests.helpers import QUIET, fitted_target, members

PCR = {"method": "pcr"}


@pytest.fixture(scope="module")
def evaluated(small_world, tmp_path_factory):
    return downscaler.evaluate(small_world, output=tmp_path_factory.mktemp("pcr"), settings=PCR, **QUIET)


def test_the_baseline_scores_as_that_method_does_on_its_own(small_world, evaluated, tmp_path, capsys):
    alone = downscaler.evaluate(small_world, output=tmp_path, settings={"method": BASELINE}, **QUIET).skill
    assert alone["baselines"][BASELINE] == alone["scores"]
    own, baseline = evaluated.skill["scores"], evaluated.skill["baselines"][BASELINE]
    assert baseline.keys() == own.keys()
    assert baseline["crps"] == alone["scores"]["crps"] != own["crps"]
    assert baseline["frequency_wet90"] == own["frequency_wet90"]  # the thresholds are the main method's
    rows = downscaler.compare(small_world, methods=["pcr"], output=tmp_path, **QUIET).comparison["methods"]
    assert (set(rows), rows[BASELINE]["crps"]) == ({"pcr", BASELINE, "climatology"}, baseline["crps"])
    summaries.evaluated(evaluated)
    assert capsys.readouterr().out.splitlines()[1].split() == ["pcr", BASELINE, "climatology"]


@pytest.mark.parametrize(
    "settings", [{"mos": "mean"}, {"predictors": [{"variable": "prw"}]}, {"predictors": [{"variable": "pr", "lag": 1}]}]
)
def test_there_is_no_baseline_without_the_months_own_coarse_precipitation(small_world, settings):
    assert holding_out.baseline_of(downscaler.load_job(small_world, settings=settings)) is None


def test_a_new_version_of_the_baseline_is_a_new_evaluation(small_world, tmp_path, monkeypatch):
    with opened(small_world, None, output=tmp_path, settings=PCR, **QUIET) as (job, workplace):
        observed = Input.of(read_observed(job, workplace))
    before = Evaluation.of(job, observed, None).key
    monkeypatch.setitem(METHODS, BASELINE, METHODS[BASELINE]._replace(version=99))
    assert Evaluation.of(job, observed, None).key != before
    monkeypatch.setitem(METHODS, BASELINE, METHODS[BASELINE]._replace(libraries=("pandas",)))
    assert "pandas" in Evaluation.of(job, observed, None).declaration["library"]


def test_chunks_of_less_than_a_year_across_folds_change_no_score(small_world, tmp_path, monkeypatch):
    settings = PCR | {"periods.train": [2003, 2009], "predictors": [{"variable": "prw"}]}
    whole = downscaler.evaluate(small_world, folds=2, output=tmp_path / "whole", settings=settings, **QUIET)
    hindcast = members(f"{whole.path}/hindcast.zarr")
    monkeypatch.setattr(holding_out, "_VALUES_AT_ONCE", 7 * int(np.isfinite(hindcast[:, 0]).sum()))
    cut = downscaler.evaluate(small_world, folds=2, output=tmp_path / "cut", settings=settings, **QUIET)
    assert xr.open_zarr(f"{cut.path}/hindcast.zarr")["pr"].encoding["chunks"][1] == 7
    np.testing.assert_allclose(members(f"{cut.path}/hindcast.zarr"), hindcast, atol=1e-4)
    xr.testing.assert_allclose(*(xr.open_zarr(f"{result.path}/maps.zarr") for result in (cut, whole)), atol=1e-4)
    for key in ("crps", "nse", "basin_nse", "basin_rank_histogram"):
        assert cut.skill["scores"][key] == pytest.approx(whole.skill["scores"][key], abs=1e-5)


def test_bias_and_dry_months_are_those_of_the_members(job):
    table = pd.read_csv(job.parent / "gauges.csv", comment="#", index_col=0)
    (table - table.quantile(0.3)).clip(lower=0).to_csv(job.parent / "gauges.csv")
    target = {"paths": [job.parent / "gauges.csv"], "stations": job.parent / "stations.csv", "units": "mm"}
    settings = PCR | {"target": target}
    result = downscaler.evaluate(job, settings=settings, **QUIET)
    maps, record = xr.open_zarr(f"{result.path}/maps.zarr"), fitted_target(downscaler.load_job(job, settings=settings))
    assert (maps["dry_share"].dims, maps["month"].values.tolist()) == (("month", "station"), list(range(1, 13)))

    def by_month(values):
        """The mean and the dry share, [12, site]."""
        years = np.ma.masked_invalid(values.reshape(-1, 12, values.shape[-1]))
        return years.mean(axis=0).filled(np.nan), (years == 0).mean(axis=0).filled(np.nan)

    training, held_out = np.split(record.values, [15 * 12])
    drawn = np.where(np.isnan(held_out), np.nan, members(f"{result.path}/hindcast.zarr"))
    (mean, dry), (observed, observed_dry), (normal, training_dry) = map(by_month, (drawn, held_out, training))
    assert np.nanmean(observed_dry) > 0.2
    expected = {
        "monthly_relative_bias": mean / np.where(observed > 0, observed, np.nan) - 1,
        "dry_share": dry,
        "observed_dry_share": observed_dry,
        "training_dry_share": training_dry,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(maps[name], values, rtol=1e-4, atol=1e-5, err_msg=name)

    # The same fit, and another simulation of it.
    model = downscaler.load_model(downscaler.train(job, settings=settings | {"periods.test": None}, **QUIET).path)
    mean, dry = by_month(np.concatenate([Sampler.present_day(model, 25, n).draw((n,)) for n in range(80)]))
    np.testing.assert_allclose(maps["present_day_dry_share"], dry, atol=0.12)
    wet = normal > np.nanmedian(normal)
    np.testing.assert_allclose((1 + maps["present_day_relative_bias"].values)[wet], mean[wet] / normal[wet], rtol=0.2)
    summer = result.skill["climate"]["present_day"]["dry_share"]["JJA"]
    assert summer["members"] == pytest.approx(dry[5:8].mean(), abs=0.03)
    in_summer = training.reshape(15, 12, -1)[:, 5:8]
    assert summer["observed"] == pytest.approx((in_summer == 0).sum() / np.isfinite(in_summer).sum())


def test_one_gauge_alone_has_no_scores_but_runs(job, capsys):
    lines = (job.parent / "gauges.csv").read_text().splitlines()[1:]
    (job.parent / "one.csv").write_text("".join(",".join(line.split(",")[:2]) + "\n" for line in lines))
    target = {"paths": [job.parent / "one.csv"], "stations": job.parent / "stations.csv", "units": "mm"}
    settings = {"target": target, "region": {}, "reanalysis": {}, "predictors": [{"variable": "pr"}]}
    reason = "monthly skill cannot be measured"

    result = downscaler.evaluate(job, settings=settings, workers=0, log="plain")
    summaries.evaluated(result)
    printed, skill = capsys.readouterr(), result.skill
    assert all(reason in text for text in (printed.out, printed.err, skill["measures"]))
    assert "CRPS" not in printed.out
    assert {"r2", "crps"} <= skill["scores"].keys() and set(skill["scores"].values()) == {None}
    assert (list(skill["baselines"]), skill["climate"]["held_out"]) == (["climatology"], None)
    assert not Path(result.path, "hindcast.zarr").exists()
    maps = set(xr.open_zarr(f"{result.path}/maps.zarr"))
    assert maps == {"crs", "present_day_relative_bias", "present_day_dry_share", "training_dry_share"}

    with pytest.raises(InputError, match=reason):
        downscaler.compare(job, methods=["pcr"], settings=settings, **QUIET)
    projected = downscaler.run(job, settings=settings, **QUIET)
    page = Path(projected.report).read_text()
    assert reason in page and "CRPS" not in page
    assert np.isfinite(members(projected)).all()
    assert json.loads(Path(result.path, "skill.json").read_text()) == skill
