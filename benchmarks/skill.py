"""Skill and calibration of the default method on real data."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import xarray as xr

import downscaler
from benchmarks.common import finish, shared, show
from downscaler.core.calendars import months_of, within
from downscaler.inputs.target import read_target
from downscaler.job import PERCENTILE_EVENTS
from downscaler.products.extremes.events import passes
from downscaler.stats.groups import area_mean, monthly_anomalies
from downscaler.workflow.commands.opening import opened
from downscaler.workflow.reading.observed import read_observed
from downscaler.workflow.running.workers import Phase
from downscaler.workflow.stages.holding_out import HoldingOut
from downscaler.workflow.stages.training import Fit


def fitted_folds(job, folds, **options):
    with opened(job, None, workers=2, log="none", **options) as (job, workplace):
        tasks = workplace.workers.tasks("fit", "benchmark")
        plan = HoldingOut.of(job, folds).plan(read_observed(job, workplace), tasks)
        fitted = workplace.workers.run(tasks, Phase(None, plan.folds(plan.models(Fit.of(job)))))[0]
    records = (split.observations.target for split in plan.splits)
    return [
        SimpleNamespace(training=r.during(f.training), held_out=r.during(~f.training), thresholds=f.thresholds)
        for r, f in zip(records, fitted, strict=True)
    ]


def brazil(output):
    return downscaler.Job.model_validate({
        "target": {"paths": [str(shared() / "data/observed/long-grids/era5_tp_south_brazil.nc")]},
        "predictors": [{"variable": "pr"}],
        "periods": {"train": [1970, 2004], "test": [2005, 2019]},
        "ensemble": {"draws": 100},
        "output": str(output),
    })  # fmt: skip


def calibration(name, skill):
    """Where draws keep the coarse means, the basin's is all but exact, and its interval says nothing."""
    scores, months = skill["scores"], 12 * (skill["years"][1] - skill["years"][0] + 1)
    show(f"{name}: within the 90% interval", scores["coverage_90"], least=0.87, most=0.93)
    if "bcsd" not in skill["baselines"]:
        error = 2 * np.sqrt(0.09 / months)
        show(f"{name}: the same, basin mean", scores["basin_coverage_90"], least=0.9 - error, most=0.9 + error)


def on_test_years(name, skill, most):
    show(f"{name}, test years: CRPS", skill["scores"]["crps"], most=most)
    show(f"{name}, test years: R²", skill["scores"]["r2"])
    for baseline, scores in skill["baselines"].items():
        for key in ("r2", "crps", "coverage_90"):
            show(f"{name}, test years: {key} of {baseline}", scores[key])
    calibration(name, skill)


def cross_validation(scratch):
    for case, r2, crps in (("uib-circulation", 0.807, 0.375), ("uib-ssp", 0.95, 0.15)):
        skill = downscaler.evaluate(shared() / f"cases/{case}.yaml", folds=5, output=scratch / case, log="none").skill
        show(f"{case}, five folds: R²", skill["scores"]["r2"], least=r2)
        show(f"{case}, five folds: CRPS", skill["scores"]["crps"], most=crps)
        for key in ("r2", "crps"):
            for name, baseline in skill["baselines"].items():
                show(f"{case}, five folds: {key} of {name}", baseline[key])
        calibration(case, skill)
    skill = downscaler.evaluate(shared() / "cases/uib-ssp.yaml", output=scratch / "uib-ssp", log="none").skill
    on_test_years("uib-ssp", skill, 0.135)


def south_brazil(scratch):
    skill = downscaler.evaluate(brazil(scratch / "brazil"), log="none").skill
    on_test_years("South Brazil", skill, 0.315)
    (fold,) = fitted_folds(brazil(scratch), None)
    trend = fold.held_out.values.mean() / fold.training.values.mean()
    show("South Brazil: held-out mean over the training years'", trend)
    for event in PERCENTILE_EVENTS:
        name, level = event.name, event.level
        threshold = trend * fold.thresholds[name][fold.held_out.months % 12]
        yearly = passes(fold.held_out.values, threshold, above=event.above).reshape(15, -1).mean(axis=1)
        nominal, error = min(level, 1 - level), 2 * yearly.std(ddof=1) / np.sqrt(15)
        show(f"South Brazil: held-out months past {name}", skill["scores"][f"frequency_{name}"])
        show("  with the thresholds scaled by that trend", yearly.mean(), least=nominal - error, most=nominal + error)


def thresholds(scratch):
    """Five folds within the training years, so that the thresholds come from 22 to 28 years."""
    alps = downscaler.load_job(shared() / "cases/alps-ssp370.yaml", output=scratch)
    for name, job in (("South Brazil", brazil(scratch)), ("Alps", alps)):
        within_training = {"periods.test": None, "periods.reference": None}
        folds = fitted_folds(job, 5, settings=within_training)
        for part in ("training", "held_out"):
            records = [(getattr(fold, part), fold.thresholds["wet99"]) for fold in folds]
            passed = np.concatenate([record.values > level[record.months % 12] for record, level in records])
            show(f"{name}: share of {part} months past wet99", passed.mean())


def reference_period(scratch):
    for case in ("uib-ssp", "alps-ssp370"):
        job = downscaler.load_job(shared() / f"cases/{case}.yaml", output=scratch / case)
        result, record = downscaler.run(job, log="none"), read_target(job.target, job.region, job.periods)
        record = record.during(within(record.months, job.periods.present))
        first, last = job.gcms.reference or job.periods.present
        pr = xr.open_zarr(result.ensemble)["pr"]
        values = record.sites.from_frame(pr.values)
        show(f"{case}: values negative or missing", (~(values >= 0)).sum(), most=0)
        members = area_mean(values[:, within(months_of(job.years), (first, last))], record.sites.area)
        observed = area_mean(record.values, record.sites.area)
        spread = monthly_anomalies(members.T, months_of((first, last))).std()
        show(f"{case}: reference mean over the observed", members.mean() / observed.mean(), least=0.97, most=1.03)
        ratio = spread / monthly_anomalies(observed, record.months).std()
        show(f"{case}: spread of the basin-mean anomaly over the observed", ratio, least=0.85, most=1.15)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in (cross_validation, south_brazil, thresholds, reference_period):
            part(Path(folder))
    finish()
