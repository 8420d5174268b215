"""A rerun does only what is missing or changed, and never touches what is not ours."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import downscaler
from downscaler import InputError
from tests.helpers import QUIET, cli, gcm_file, members, rewrite, scaled, stages_done


def test_each_change_redoes_only_its_own_work(job, small_run):
    output, only_b = job.parent / "results", {"gcms.models": ["Generated-B"]}
    assert downscaler.status(job)["ssp585"].state == "not done"
    first = members(downscaler.run(job, settings=only_b, **QUIET))
    np.testing.assert_array_equal(first, members(small_run)[3:])

    assert downscaler.run(job, settings=only_b).up_to_date
    assert stages_done(output) == set()
    state = downscaler.status(job)["ssp585"]
    assert (state.state, state.why.split("; ")[0]) == ("out of date", "runs.Generated-A r1i1p1f1 is new")

    assert downscaler.run(job, **QUIET).summary["newly_drawn"] == 3
    assert {state.state for state in downscaler.status(job).values()} == {"up to date"}
    np.testing.assert_array_equal(members(output / "ssp585/ensemble.zarr"), members(small_run))
    xr.testing.assert_equal(xr.open_zarr(output / "ssp585/extremes.zarr"), xr.open_zarr(small_run.extremes))

    events = {"extremes.events": [{"name": "wet", "months": [7, 8], "above": {"percentile": 80}}]}
    result = downscaler.run(job, settings=events, **QUIET)
    assert result.summary["newly_drawn"] == 0
    assert float(xr.open_zarr(result.extremes)["p_wet"][0].mean()) == pytest.approx(0.2, abs=0.08)

    result = downscaler.run(job, settings={"ensemble.draws": 4}, **QUIET)
    assert result.summary["newly_drawn"] == 2
    np.testing.assert_array_equal(members(result)[4:7], first)

    rewrite(gcm_file(job), scaled("pr", 1.2))
    result = downscaler.run(job, settings={"ensemble.draws": 4}, **QUIET)
    assert result.summary["newly_drawn"] == 4
    assert np.nanmean(members(result)[:3, -360:]) == pytest.approx(
        1.2 * np.nanmean(members(small_run)[:3, -360:]), rel=0.02
    )

    fields = len(list((output / ".downscaler/cache/fields").iterdir()))
    downscaler.run(job, scenario="ssp126", settings={"ensemble.draws": 4}, **QUIET)
    assert not stages_done(output) & {"Training modal", "Evaluating modal"}
    assert len(list((output / ".downscaler/cache/fields").iterdir())) == fields + 4  # no history again
    assert len(list((output / ".downscaler/versions/ssp585").iterdir())) == 2

    rewrite(job.parent / "era5/tp_monthly.nc", scaled("tp", 1.1))
    state = downscaler.status(job)["model"]
    assert (state.state, state.why) == ("out of date", "observations changed")


def test_a_months_values_do_not_depend_on_the_years_asked_for(small_world, small_run, tmp_path):
    settings = {"ensemble.years": [2050, 2060], "periods.horizons": [[2031, 2060]]}
    part = members(downscaler.run(small_world, output=tmp_path, settings=settings, **QUIET))
    np.testing.assert_allclose(part, members(small_run)[:, 12 * 55 : 12 * 66], rtol=1e-4, atol=1e-5)


def test_verify_finds_damage_and_run_repairs_it(small_world, small_run, tmp_path):
    options = {"output": tmp_path, **QUIET}
    store = Path(downscaler.run(small_world, **options).ensemble)
    assert not any(downscaler.verify(small_world, **options).values())
    (store / "pr/0.0.0.0").unlink()
    rotten = store / "pr/4.0.0.0"
    times = rotten.stat()
    rotten.write_bytes(rotten.read_bytes()[::-1])
    os.utime(rotten, ns=(times.st_atime_ns, times.st_mtime_ns))
    (tmp_path / "model/model.nc").write_bytes(b"")
    found = cli("verify", small_world, "--output", tmp_path)
    assert found.returncode == 1
    assert "ensemble.zarr/pr/0.0.0.0, ensemble.zarr/pr/4.0.0.0" in found.stdout
    repaired = downscaler.run(small_world, **options)
    assert repaired.summary["newly_drawn"] == 2
    np.testing.assert_array_equal(members(repaired), members(small_run))
    assert not any(downscaler.verify(small_world, **options).values())


def test_users_files_are_never_deleted(small_world, tmp_path):
    options = {"output": tmp_path, **QUIET}
    for taken in ("model/mine.txt", "catalog.json"):
        (tmp_path / taken).parent.mkdir(exist_ok=True)
        (tmp_path / taken).write_text("{}")
        with pytest.raises(InputError, match="will not be replaced"):
            downscaler.train(small_world, **options)
        (tmp_path / taken).unlink()
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
    notes = Path(downscaler.train(small_world, **options).path).resolve() / "notes.txt"
    notes.write_text("mine")
    for modes in (1, 2, 3):
        downscaler.train(small_world, settings={"method.modes": modes}, **options)
    assert notes.read_text() == "mine"
    assert not notes.with_name("model.nc").exists()


def test_a_moved_output_stays_valid_and_its_catalog_follows(small_world, small_run, tmp_path):
    moved = shutil.copytree(Path(small_run.path).parent, tmp_path / "moved", symlinks=True)
    assert downscaler.run(small_world, output=moved, **QUIET).up_to_date
    assert all(str(moved) in row["path"] for row in json.loads((moved / "catalog.json").read_text())["catalog_dict"])
