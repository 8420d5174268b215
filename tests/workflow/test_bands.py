"""A domain that is worked in stretches of years and bands of sites gives what it gives whole."""

import errno
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import downscaler
from downscaler.core import bands
from downscaler.core.calendars import calendar_month, months_of
from downscaler.core.errors import RunError
from downscaler.core.regions import Regions
from downscaler.core.sites import Sites
from downscaler.products import exports
from downscaler.products.extremes import banded, dataset
from downscaler.products.report import scenario
from downscaler.products.report.data import Scenario
from downscaler.products.report.page import Picture
from downscaler.sample.write import write_world
from downscaler.stores.folder import Folder
from tests.helpers import QUIET, SMALL_JOB

EVENTS = [
    {"name": "dry_winters", "months": [12, 1, 2], "below": {"percentile": 30}, "years": 2},
    {"name": "widely_wet", "months": [7, 8], "above": {"percentile": 70}, "area": 0.4},
]
GRID = {"extremes.events": EVENTS, "region.subbasins": "subbasins.geojson", "ensemble.draws": 2}
CASES = {
    "masked grid": GRID,
    "years beyond the ensemble's": GRID | {"ensemble.years": [2050, 2072]},
    "gauges": {
        "extremes.events": EVENTS,
        "target": {"paths": ["gauges.csv"], "stations": "stations.csv", "units": "mm/month"},
    },
}


@pytest.fixture(scope="module")
def warm_world(tmp_path_factory):
    job = write_world(tmp_path_factory.mktemp("bands"), seed=1, step=1.0, models=2, variables=("pr", "prw", "tas"))
    job.write_text(SMALL_JOB)
    return job


@pytest.fixture(autouse=True)
def _beside_the_job(warm_world, monkeypatch):
    monkeypatch.chdir(warm_world.parent)  # paths in `settings` are relative to here


@pytest.fixture(autouse=True)
def _without_pictures(monkeypatch):
    """They take longer than all else."""
    monkeypatch.setattr(scenario, "picture", lambda *_: Picture("", ""))


def use_small_pieces(monkeypatch):
    monkeypatch.setattr(bands, "STRETCH_BYTES", 12_000)
    monkeypatch.setattr(bands, "BAND_SITES", 7)
    monkeypatch.setattr(bands, "SLAB_BYTES", 4000)
    monkeypatch.setattr(banded, "MOST_BYTES", 1000)
    monkeypatch.setattr(dataset, "WRITTEN_AT_ONCE", 65_000)


def assert_same(found, wanted):
    """To rounding, which can also tip one count in thousands over a threshold."""
    assert found.keys() == wanted.keys()
    for name, values in wanted.variables.items():
        assert (found[name].dims, found[name].attrs, found[name].dtype) == (values.dims, values.attrs, values.dtype)
        if values.dtype.kind == "f":
            np.testing.assert_array_equal(np.isnan(found[name]), np.isnan(values), name)
            close = np.isclose(found[name], values, rtol=1e-3, atol=1e-5, equal_nan=True)
            assert close.mean() >= (0.98 if "p_" in name or "drought" in name else 1), name
        else:
            np.testing.assert_array_equal(found[name], values, name)


def store(result, name):
    return xr.load_dataset(f"{result.path}/{name}.zarr", engine="zarr")


@pytest.mark.parametrize("case", CASES)
def test_pieces_give_the_stores_exports_and_maps_of_the_whole(warm_world, tmp_path, monkeypatch, case):
    options = {"settings": CASES[case], **QUIET}
    downscaler.evaluate(warm_world, output=tmp_path / "whole", **options)
    shutil.copytree(tmp_path / "whole", tmp_path / "pieces", symlinks=True)  # so as to fit only once
    whole = downscaler.run(warm_world, output=tmp_path / "whole", **options)
    use_small_pieces(monkeypatch)
    pieces = downscaler.run(warm_world, output=tmp_path / "pieces", **options)
    for name in ("ensemble.zarr/pr/0.1*", "temperature.zarr/tas/0.1*", "extremes.zarr/threshold_wet90/0.1*"):
        assert list(Path(pieces.path).glob(name))
        assert not list(Path(whole.path).glob(name))
    for name in ("ensemble", "extremes", "series", "temperature", "observed"):
        assert_same(store(pieces, name), store(whole, name))
    assert not any(downscaler.verify(warm_world, output=tmp_path / "pieces", **options).values())

    def exported(result):
        folder, to = Folder(result.path), Path(result.path).parent / "export"
        paths = exports.write_change_factors(folder, to)[0], *exports.write_members(folder, [1], "mm/month", to)
        return map(xr.load_dataset, paths)

    for found, wanted in zip(exported(pieces), exported(whole), strict=True):
        assert_same(found, wanted)
    read, by_model = Scenario(Folder(pieces.path)), store(pieces, "extremes")["p_wet95_by_model"]
    np.testing.assert_allclose(read.chance("p_wet95_by_model"), 100 * by_model.mean("month"), rtol=1e-5)
    january = store(pieces, "extremes")["pr_mean_by_model"].sel(month=1)
    np.testing.assert_allclose(read.total("pr_mean_by_model", np.arange(12) == 0), 31 * january, rtol=1e-5)


def test_members_stored_in_stretches_are_shared_counted_and_repaired(warm_world, tmp_path, monkeypatch):
    downscaler.evaluate(warm_world, output=tmp_path / "fresh", **QUIET)
    shutil.copytree(tmp_path / "fresh", tmp_path / "reused", symlinks=True)
    use_small_pieces(monkeypatch)
    fresh = downscaler.run(warm_world, output=tmp_path / "fresh", settings=GRID, **QUIET)
    options = {"output": tmp_path / "reused", **QUIET}
    first = downscaler.run(warm_world, settings={"ensemble.draws": 2}, **options)
    assert len(list(Path(first.ensemble).glob("pr/0.*"))) > 10  # so that names do not sort as numbers do
    (Path(first.ensemble) / "pr/1.3.0.0").unlink()
    reused = downscaler.run(warm_world, settings=GRID, **options)
    assert reused.summary["newly_drawn"] == 1
    for name in ("ensemble", "extremes", "series"):
        xr.testing.assert_equal(store(reused, name), store(fresh, name))


def scattered_sites(seed):
    """In no order, and with empty rows."""
    frame = Sites.of_grid(np.arange(12.0), np.arange(5.0))
    index = np.random.default_rng(seed).permutation(np.r_[0:10, 31:60])[:33]
    return replace(frame, index=index, elevation=np.zeros(33))


def test_sites_in_no_order_come_back_in_their_cells(monkeypatch):
    use_small_pieces(monkeypatch)
    sites, values = scattered_sites(0), np.random.default_rng(0).random((2, 30, 33), dtype=np.float32)
    parts, regions = bands.bands_of(sites), Regions.whole(sites)
    with banded.BandedMembers(parts, regions) as members:
        for member in values:
            members.add(np.split(member, [12, 13]))
        by_band = [np.array(list(members.in_band(number))) for number in range(len(parts))]
    np.testing.assert_array_equal(bands.joined(parts, by_band), values)
    np.testing.assert_allclose(members.region_means, regions.mean(values), rtol=1e-6)
    pooled = [xr.Dataset({"x": (("draw", "month", "series"), part)}) for part in by_band]
    maps = dataset.on_rows(sites, slice(1, 12), parts[1:], pooled[1:], "x")
    np.testing.assert_array_equal(maps, sites.to_frame(values)[..., 1:, :])


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (23, 37), (2049, 1), (200, 200), (3, 1500)])
def test_bands_hold_each_site_once_and_at_most_1024_or_a_row(shape):
    sites = Sites.of_grid(*map(np.arange, shape))
    parts = [sites.index[band.sites] for band in bands.bands_of(sites)]
    np.testing.assert_array_equal(np.concatenate(parts), sites.index)
    assert all(0 < len(part) <= max(1024, shape[1]) for part in parts)
    assert len(parts) >= min(2, shape[0])


def test_stretches_of_a_record_of_summers_are_whole_years():
    months = months_of((2001, 2040))
    months = months[np.isin(calendar_month(months), [5, 6, 7])]
    assert bands.stretches_of(months, 40_000) == [slice(0, 51), slice(51, 102), slice(102, 120)]


def test_a_full_temporary_folder_is_named(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "write", full)
    sites = scattered_sites(0)
    members = banded.BandedMembers(bands.bands_of(sites), Regions.whole(sites))
    with members, pytest.raises(RunError, match="Set TMPDIR"):
        members.add([np.ones((12, 33))])
