"""Adding variables to a copy of the package, as docs/inputs.md describes."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import xarray as xr

from tests.helpers import ROOT, SMALL_JOB, members

ENTRIES = """
    "prwTwin": Variable("surface", "kg m-2", ("twin",), (0.1, 85), "twin_in_store", transform="log", change="ratio"),
    "extra": Variable("surface", "kg m-2", (), (0, 85), "extra_in_store"),
    "both": Variable("surface", "kg m-2", (), (0, 170), "both_in_store"),
    "net": Variable(
        "surface", "kg m-2", (), (0, 85), transform="log", derived=Derived(formulas.less, ("both", "extra"))
    ),
"""
FORMULA = "\n\ndef less(whole, part):\n    return whole - part\n"
JOB = SMALL_JOB.replace("{variable: prw, mean: true}", "{variable: FIRST, mean: true}, {variable: SECOND, lag: 1}")
SCRIPT = """
import json, downscaler
for name in ("known", "new"):
    result = downscaler.run(f"{name}.yaml", output=name, workers=0, log="none")
    print(result.ensemble)
print(json.dumps(sorted({d.request["variable"][0] for d in downscaler.fetch_era5("new.yaml", dry_run=True)})))
"""


def replace_vapour(path, name):
    """Beside a file of water vapour: a copy under a new name, and two fields whose difference it is."""
    dataset = xr.load_dataset(path, decode_times=False).drop_encoding()
    vapour = dataset[name].astype(float)
    extra = np.random.default_rng(0).uniform(0, 20, vapour.shape)
    twin = "prwTwin" if name == "prw" else "twin"
    for new, values in ((twin, vapour.values), ("extra", extra), ("both", vapour.values + extra)):
        changed = dataset.drop_vars(name).assign({new: vapour.copy(data=values)})
        changed.to_netcdf(path.with_name(path.name.replace(name, new, 1)))


def test_a_plain_and_a_derived_variable_drive_a_job_as_the_one_that_they_equal(job, tmp_path):
    package = shutil.copytree(ROOT / "downscaler", tmp_path / "source/downscaler")
    registry, formulas = package / "core/variables.py", package / "core/formulas.py"
    registry.write_text(registry.read_text().replace("\nVARIABLES = {\n", "\nVARIABLES = {" + ENTRIES))
    formulas.write_text(formulas.read_text() + FORMULA)
    folder = job.parent
    replace_vapour(folder / "era5/tcwv_monthly.nc", "tcwv")
    for path in list(folder.glob("CMIP6/**/prw_*.nc")):
        replace_vapour(path, "prw")
    for name, (first, second) in {"known": ("prw", "prw"), "new": ("prwTwin", "net")}.items():
        (folder / f"{name}.yaml").write_text(JOB.replace("FIRST", first).replace("SECOND", second))

    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=folder, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    known, new, fetched = done.stdout.splitlines()[-3:]
    np.testing.assert_allclose(members(folder / new), members(folder / known), rtol=1e-3, atol=1e-3)
    always = {"2m_temperature", "total_precipitation"}
    assert set(json.loads(fetched)) == always | {"twin_in_store", "both_in_store", "extra_in_store"}
