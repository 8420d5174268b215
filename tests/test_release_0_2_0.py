"""What release 0.2.0 wrote for a small generated job, kept with its inputs in tests/data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import downscaler
from tests.helpers import QUIET, members

STORES = ["ensemble", "series", "temperature", "observed", "extremes", "../evaluation/hindcast", "../evaluation/maps"]


def test_its_output_opens_verifies_exports_and_reports(released):
    job = released / "job.yaml"
    assert downscaler.verify(job, **QUIET) == {"evaluation": [], "model": [], "ssp585": []}
    assert len(downscaler.load_model(released / "results/model").sites) == 12
    (path,) = downscaler.export(job, "members", members=[3])
    np.testing.assert_array_equal(xr.load_dataset(path)["pr"], members(released / "results/ssp585/ensemble.zarr")[3])
    assert len(pd.read_csv(downscaler.export(job, "series")[0])) == 4 * 61 * 12
    assert all(path.stat().st_size for path in downscaler.export(job, "change-factors"))
    assert "Generated-B r1i1p1f2" in Path(downscaler.report(job)).read_text()


def test_the_same_job_gives_stores_of_the_same_form_and_replaces_them(released):
    old = (released / "results/ssp585").resolve(), (released / "results/evaluation").resolve()
    new = Path(downscaler.run(released / "job.yaml", **QUIET).path)
    for name in STORES:
        theirs = xr.open_zarr(old[name.startswith("..")] / f"{Path(name).name}.zarr")
        ours = xr.open_zarr(new.parent / f"{name.removeprefix('../') if '/' in name else 'ssp585/' + name}.zarr")
        ours = ours.drop_vars(ours.variables.keys() - theirs.variables.keys())  # those that came later
        assert {key: ours[key].sizes for key in ours} == {key: theirs[key].sizes for key in theirs}
        drawn = [] if name in ("observed", "temperature") else list(ours)  # members are now drawn otherwise
        xr.testing.assert_allclose(ours.drop_vars(drawn), theirs.drop_vars(drawn), rtol=2e-3, atol=2e-3)
        assert {key: ours[key].attrs for key in ours.variables} == {key: theirs[key].attrs for key in ours.variables}
    ours, theirs = (json.loads((path / "skill.json").read_text()) for path in (new.parent / "evaluation", old[1]))
    assert ours["scores"].keys() >= theirs["scores"].keys()
    np.testing.assert_allclose(*(skill["baselines"]["climatology"]["crps"] for skill in (ours, theirs)), rtol=1e-4)
    np.testing.assert_allclose(*(members(path / "ensemble.zarr").mean() for path in (new, old[0])), rtol=0.02)
    assert not any(downscaler.verify(released / "job.yaml", **QUIET).values())
