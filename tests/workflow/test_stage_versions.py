"""A stage whose numbers move must raise its version, or users' old results would pass for current.

After raising one, store the new values with `python -m tests.workflow.test_stage_versions`.
"""

import io
import json
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import xarray as xr

import downscaler
from downscaler.job import METHODS
from downscaler.stores.cache import pack
from downscaler.workflow.projecting.drawing import DRAWING_VERSION, Counting
from downscaler.workflow.projecting.preparing import Preparation
from downscaler.workflow.projecting.scenario import Scenario
from downscaler.workflow.projecting.thresholds import PresentDaySimulation
from downscaler.workflow.reading.gcm_fields import FieldReading, Regridding
from downscaler.workflow.reading.reanalysis import ReanalysisReading
from downscaler.workflow.reading.target import RegionReading, TargetReading, TemperatureReading
from downscaler.workflow.stages.base import Cached
from downscaler.workflow.stages.evaluation import Evaluation
from downscaler.workflow.stages.training import Training
from tests.helpers import QUIET, ROOT

STORED = ROOT / "tests/data/stage-values.json"
OBSERVED = [TargetReading.version, ReanalysisReading.version]
FIELDS = [FieldReading.version, Regridding.version]
MODEL = [*OBSERVED, Training.version, METHODS["modal"].version]
MEMBERS = [*MODEL, *FIELDS, Preparation.version, DRAWING_VERSION]
COUNTS = [*MEMBERS, RegionReading.version, PresentDaySimulation.version, Counting.version]
# Each result, with the versions of its own stage and of all before it.
VERSIONS = {
    "TargetReading": [TargetReading.version],
    "RegionReading": [TargetReading.version, RegionReading.version],
    "TemperatureReading": [TargetReading.version, TemperatureReading.version],
    "ReanalysisReading": OBSERVED,
    "Regridding": FIELDS,
    "Preparation": [*MODEL, *FIELDS, Preparation.version],
    "PresentDaySimulation": [*MODEL, RegionReading.version, PresentDaySimulation.version],
    "Counting": COUNTS,
    "evaluation/hindcast": [*MODEL, Evaluation.version],
    "evaluation/maps": [*MODEL, Evaluation.version],
    "ssp585/ensemble": MEMBERS,
    "ssp585/temperature": [*FIELDS, TemperatureReading.version, Scenario.version],
    "ssp585/extremes": [*COUNTS, Scenario.version],
} | {name: [*OBSERVED, Training.version, entry.version] for name, entry in METHODS.items()}


def summary(arrays):
    """Two weighted means of each size's logarithm, so that neither order nor sign nor a large array hides a change."""
    sums = np.zeros(2)
    for array in (
        np.nan_to_num(np.ravel(array), posinf=0, neginf=0) for array in arrays if array.dtype.kind == "f" and array.size
    ):
        weights = 1 + np.sin(np.arange(array.size))
        sums += np.arcsinh(np.abs(array)).mean(), np.arcsinh(np.maximum(array, 0)) @ weights / array.size
    return sums.round(6).tolist()


def main_job_values(folder):
    made, make = defaultdict(list), Cached.make

    def recording(stage, workplace):
        value = make(stage, workplace)
        made[type(stage).__name__] += np.load(io.BytesIO(pack(value)[1])).values()
        return value

    with mock.patch.object(Cached, "make", recording):
        downscaler.run(folder / "job.yaml", output=folder / "new", **QUIET)
    for name in VERSIONS:
        if "/" in name:
            made[name] = [values.values for values in xr.open_zarr(folder / f"new/{name}.zarr").values()]
    return {name: summary(arrays) for name, arrays in made.items() if name in VERSIONS}


def method_values(folder, name):
    method = {"name": name} | ({"trials": 4} if "trials" in METHODS[name].options else {})
    path = downscaler.train(folder / "job.yaml", output=folder / name, settings={"method": method}, **QUIET).path
    model = downscaler.load_model(path)
    latent = model.emulator.given(model.simulated_features(5, "stage values"))
    return summary([latent.mean - latent.mean.reshape(5, 12, -1).mean(axis=0)[np.arange(60) % 12], latent.spread])


def check(name, values, tolerance):
    stored = json.loads(STORED.read_text()).get(name, {})
    assert stored.get("versions") == VERSIONS[name], f"{name} has a new version: store its values"
    assert values == pytest.approx(stored["values"], rel=tolerance), f"{name} moved: raise its stage's version"


def test_the_main_jobs_stages(released):
    values = main_job_values(released)
    assert values.keys() == VERSIONS.keys() - METHODS.keys()
    for name in values:
        check(name, values[name], 1e-4)


@pytest.mark.parametrize("name", METHODS)
def test_each_methods_fit(released, name):
    check(name, method_values(released, name), 1e-2)  # optimisers stop at other steps on other processors


if __name__ == "__main__":
    stored = json.loads(STORED.read_text()) if STORED.exists() else {}
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(ROOT / "tests/data/release-0.2.0.tar.xz") as archive:
        archive.extractall(scratch, filter="tar")
        of_main_job = main_job_values(Path(scratch))
        for name, versions in VERSIONS.items():
            if stored.get(name, {}).get("versions") != versions:
                stored[name] = {
                    "versions": versions,
                    "values": of_main_job.get(name) or method_values(Path(scratch), name),
                }
    STORED.write_text("{\n" + ",\n".join(f' "{name}": {json.dumps(stored[name])}' for name in VERSIONS) + "\n}\n")
