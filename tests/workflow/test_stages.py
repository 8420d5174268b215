"""What is done again, and what is not, when files, code or libraries change."""

import errno
import json
import os
import shutil
import subprocess
import sys

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import downscaler
from downscaler.grids.weights import regridder_for
from downscaler.workflow.stages import keys
from tests.helpers import QUIET, ROOT, gcm_file, installed, members, rewrite, scaled, stages_done

PCR = {"settings": {"method": "pcr"}, **QUIET}
READING = {"Reading the target", "Reading the reanalysis", "Reading GCM runs"}
FITTING = {"Training pcr", "Evaluating pcr"}


@pytest.fixture
def upgrade(tmp_path, monkeypatch):
    def upgrade(name):
        monkeypatch.syspath_prepend(installed(tmp_path / name, name))
        keys.library_version.cache_clear()

    yield upgrade
    keys.library_version.cache_clear()


def on_s3(job, s3):
    """The settings that read the job's GCMs from there, and a function that gives the files fetched since."""
    for path in job.parent.glob("CMIP6/**/*.nc"):
        s3.fs.put_file(str(path), f"bucket/cmip6/{path.name}")

    def fetched():
        paths = {path for method, path in s3.requests if method == "GET" and path.endswith(".nc")}
        s3.requests.clear()
        return paths

    return {"method": "pcr", "gcms.catalog": "s3://bucket/cmip6"}, fetched


def test_a_new_template_docstring_or_release_redoes_the_report_at_most(job, s3, tmp_path):
    settings, fetched = on_s3(job, s3)
    result = downscaler.run(job, settings=settings, **QUIET)
    assert len(fetched()) == 8
    output, version = job.parent / "results", os.path.realpath(result.path)
    package = shutil.copytree(ROOT / "downscaler", tmp_path / "code/downscaler")

    def rerun():
        script = f"import downscaler; downscaler.run({str(job)!r}, settings={settings}, workers=0)"
        subprocess.run([sys.executable, "-c", script], cwd=package.parent, check=True, capture_output=True)
        return stages_done(output)

    for module in package.rglob("*.py"):
        module.write_text(module.read_text().replace('"""', '"""Edited. ', 1))
    assert rerun() == set()
    template = package / "products/report/page.html"
    template.write_text(template.read_text().replace("<body>", "<body>A new heading"))
    assert rerun() == {"Writing the report"}
    assert "A new heading" in (output / "ssp585/report.html").read_text()
    assert downscaler.status(job, settings=settings)["ssp585"].why == "only its report: template changed"
    installed(package.parent, "downscaler")
    assert rerun() == {"Writing the report"}
    assert (fetched(), os.path.realpath(result.path)) == (set(), version)
    assert not any(downscaler.verify(job, **QUIET).values())


def test_an_upgraded_library_redoes_the_stages_that_declare_it(job, s3, upgrade):
    settings, fetched = on_s3(job, s3)
    options, output = {"settings": settings, **QUIET}, job.parent / "results"
    downscaler.run(job, **options)
    fetched()

    upgrade("scikit-learn")
    assert downscaler.status(job, **options)["model"].why.endswith('and is "99"')
    assert downscaler.run(job, **options).summary["newly_drawn"] == 6  # the summary of the build that still stands
    assert stages_done(output) == {*FITTING, "Writing the report"}

    upgrade(regridder_for(downscaler.load_job(job).reanalysis))
    downscaler.run(job, **options)
    assert stages_done(output) == {"Reading the reanalysis", "Reading GCM runs"}  # which gave the same values

    upgrade("scipy")
    assert downscaler.run(job, **options).summary["newly_drawn"] == 6
    assert stages_done(output) >= {*FITTING, "Simulating the present day", "Drawing members"}
    assert fetched() == set()


def test_a_moved_project_or_a_touched_file_costs_one_read(job):
    downscaler.run(job, **PCR)
    moved = job.parent.rename(job.parent.with_name("renamed"))
    assert {state.state for state in downscaler.status(moved / "job.yaml", **PCR).values()} == {"up to date"}
    assert downscaler.run(moved / "job.yaml", **PCR).up_to_date
    assert stages_done(moved / "results") == READING
    for path in [*moved.glob("era5/*"), *moved.glob("CMIP6/**/*.nc"), moved / "basin.geojson"]:
        path.touch()
    assert downscaler.run(moved / "job.yaml", **PCR).up_to_date
    assert stages_done(moved / "results") == READING
    assert downscaler.run(moved / "job.yaml", **PCR).up_to_date
    assert stages_done(moved / "results") == set()


def test_a_finished_job_fetches_nothing_without_its_cache(job, s3):
    settings, fetched = on_s3(job, s3)
    downscaler.run(job, settings=settings, **QUIET)
    fetched()
    shutil.rmtree(job.parent / "results/.downscaler/cache")
    assert downscaler.run(job, settings=settings, **QUIET).up_to_date
    s3.fs.pipe_file(f"bucket/cmip6/{gcm_file(job).name}", b"replaced")
    assert downscaler.status(job, settings=settings)["ssp585"].why.endswith("has to be fetched")
    assert fetched() == set()


def test_new_values_under_the_old_size_and_mtime_are_drawn_again(job):
    before, path = members(downscaler.run(job, **PCR)), gcm_file(job)
    rewrite(path, lambda dataset: dataset)  # uncompressed, so that its size can stay
    assert downscaler.run(job, **PCR).up_to_date
    old = path.stat()
    with netCDF4.Dataset(path, "a") as file:
        file["pr"][600:] *= 1.3
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_mtime_ns) == (old.st_size, old.st_mtime_ns)
    result = downscaler.run(job, **PCR)
    assert result.summary["newly_drawn"] == 3
    assert np.nanmean(members(result)[:3, -360:]) / np.nanmean(before[:3, -360:]) == pytest.approx(1.3, abs=0.03)


def test_a_read_that_failed_once_is_tried_again_by_the_next_run(job, monkeypatch):
    options, open_dataset = {"settings": {"method": "pcr", "gcms.skip_broken": True}, **QUIET}, xr.open_dataset

    def failing(path, **more):
        if path == str(gcm_file(job)):
            raise OSError(errno.EIO, "Input/output error")
        return open_dataset(path, **more)

    with monkeypatch.context() as patch:
        patch.setattr(xr, "open_dataset", failing)
        assert downscaler.run(job, **options).summary["models"] == ["Generated-B"]
    summary = downscaler.run(job, **options).summary
    assert (summary["models"], summary["newly_drawn"]) == (["Generated-A", "Generated-B"], 3)


def test_a_lost_report_is_found_and_written_alone(job):
    os.remove(downscaler.run(job, **PCR).report)  # noqa: PTH107
    assert downscaler.verify(job, **QUIET)["ssp585"] == ["report.html"]
    assert not downscaler.run(job, **PCR).up_to_date
    assert stages_done(job.parent / "results") == {"Writing the report"}
    assert downscaler.verify(job, **QUIET)["ssp585"] == []


@pytest.mark.parametrize("leak", ["correction", "normals"])
def test_nothing_from_a_held_out_fold_reaches(job, leak):
    """One year is altered. The other years of its fold, 1995-1998, are then predicted exactly as before."""
    shutil.copy(job.parent / "era5/tp_monthly.nc", job.parent / "climatology.nc")
    gauges = {"paths": [job.parent / "gauges.csv"], "stations": job.parent / "stations.csv", "units": "mm"}
    settings = {"method": "pcr"} | {
        "correction": {
            "target.correction": {"path": job.parent / "climatology.nc"},
            "predictors": [{"variable": "prw"}],
        },
        "normals": {"target": gauges, "reanalysis.paths": [], "predictors": [{"variable": "pr"}]},
    }[leak]

    def hindcast():
        return members(downscaler.evaluate(job, folds=5, settings=settings, **QUIET).path + "/hindcast.zarr")

    before = hindcast()
    rewrite(job.parent / "era5/tp_monthly.nc", scaled("tp", np.where(np.arange(480) // 12 == 15, 2, 1)[:, None, None]))
    table = pd.read_csv(job.parent / "gauges.csv", comment="#", index_col=0)
    table.loc[table.index.str.startswith("1995"), table.columns[::2]] *= 3
    table.to_csv(job.parent / "gauges.csv")
    after = hindcast()
    np.testing.assert_array_equal(after[:, 12:48], before[:, 12:48])
    assert np.nanmax(np.abs(after[:, 48:] - before[:, 48:])) > 0.01  # the other folds do learn from it


def test_the_regridder_can_be_chosen_and_is_logged(job, capsys):
    downscaler.train(job, settings={"method": "pcr"}, workers=0, log="json")
    default = json.loads(capsys.readouterr().err.splitlines()[0])["regridder"]
    assert default == regridder_for(downscaler.load_job(job).reanalysis)
    path = downscaler.evaluate(job, settings={"method": "pcr", "reanalysis.regridder": "xarray-regrid"}, **QUIET).path
    assert xr.open_zarr(f"{path}/maps.zarr").attrs["regridder"] == "xarray-regrid"


TREES = st.recursive(
    st.integers(-3, 3) | st.text("ab", max_size=2),
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(st.sampled_from("xyz"), parts, min_size=1),
)


@given(st.dictionaries(st.sampled_from("xyz"), TREES), st.dictionaries(st.sampled_from("xyz"), TREES))
def test_declarations_differ_in_words_exactly_when_their_digests_do(one, other):
    assert bool(list(keys.differences(one, other))) == (keys.digest(one) != keys.digest(other))
    assert keys.digest(dict(reversed(one.items()))) == keys.digest(one)
