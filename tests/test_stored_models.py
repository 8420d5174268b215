"""Models that a release wrote open in every later one, and predict what they did."""

import json
import shutil
import tarfile
import zipfile
from collections import Counter
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from unittest import mock

import numpy as np
import pytest
import xarray as xr
from pydantic import BaseModel

import downscaler
from downscaler import InputError
from downscaler.core.arrays import Array
from downscaler.core.calendars import months_of
from downscaler.core.sites import Sites
from downscaler.grids.own_cells import OwnCells
from downscaler.grids.regrid import CoarseField, coarsen
from downscaler.inputs.gridded.fields import read_field
from downscaler.inputs.gridded.request import Request
from downscaler.job import METHODS, Method
from downscaler.model.change import fit_adjustment
from downscaler.model.members import RunMembers
from downscaler.model.predictors.features import Features
from downscaler.model.weather import RunWeather
from downscaler.stores import model_tree
from downscaler.stores.folder import Folder
from downscaler.stores.model_files import FORMAT, save_model
from downscaler.stores.model_format_1 import read_format_1
from downscaler.stores.model_tree import NewerModelError, from_tree, to_tree
from downscaler.stores.trees import from_node, nodes_of
from tests.helpers import QUIET, ROOT

RELEASED = [
    "modal",
    "single-location",
    "cluster",
    "whole-basin",
    "whole-basin-paper",
    "non-stationary",
    "pls",
    "pcr",
    "svr",
    "random-forest",
    "mlp",
    "qdm",
]
RUN = (1, "Generated-A", "r1i1p1f1")  # the job's seed, and the run that the members come from
MONTHS = months_of((2000, 2060))
KEPT = slice(None, None, 29)  # the months that were kept


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Release 0.2.0's job and models, which no test here may change."""
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(ROOT / "tests/data/release-0.2.0.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    return folder


def released_model(release, name):
    return downscaler.load_model(release / "methods" / name / "model")


@cache
def gcm_field(release, variable, level, grid):
    request, parts = Request(variable, level, grid.whole_cells), []
    for experiment in ("historical", "ssp585"):
        paths = [str(path) for path in release.glob(f"CMIP6/{variable}_Amon_{RUN[1]}_{experiment}_*.nc")]
        parts.append(coarsen(read_field(paths, request), grid, "inverse-distance", quantity=variable))
    return CoarseField(np.concatenate([p.months for p in parts]), np.concatenate([p.values for p in parts]), {})


def drawn(release, model):
    """[draw, month, site] from 2000 to 2060. The model itself says which fields it needs."""
    wanted = [encoder.predictor for encoder in model.features.encoders]
    coarse = [gcm_field(release, each.variable, each.level, model.coarse_grid.over(each.box)) for each in wanted]
    own_pr = OwnCells.of_coarse(gcm_field(release, "pr", None, model.coarse_grid), model.coarse_grid)
    weather = RunWeather.fit(model, coarse, own_pr, model.reference, None)
    sampler = RunMembers(model, weather, fit_adjustment(model, weather, own_pr, model.reference), MONTHS)
    return np.array([sampler.draw((*RUN, draw)) for draw in range(2)])


def standard_prediction(model):
    groups = model.features.groups
    values = np.sin(np.arange(12 * groups[-1].columns.stop)).reshape(12, -1) / 2
    latent = model.emulator.given(Features(months_of((2050, 2050)), values, groups))
    nodes, weights = np.polynomial.hermite_e.hermegauss(6)
    amounts = model.warp.back(latent.mean + np.multiply.outer(nodes, latent.spread))
    return np.tensordot(weights / weights.sum(), [amounts, amounts**2], (0, 1))


def contents(value):
    """All that a model is compared by, down to the bytes of its arrays."""
    assert not isinstance(value, BaseModel), "a class of the job schema"
    if is_dataclass(value):
        return type(value), {f.name: contents(getattr(value, f.name)) for f in fields(value) if f.compare}
    if isinstance(value, dict):
        return [(key, contents(item)) for key, item in value.items()]
    if isinstance(value, tuple | list):
        return type(value), [contents(item) for item in value]
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


def saved(model, path):
    save_model(model, Folder(str(path)))
    return path


@pytest.mark.parametrize("archive", sorted(ROOT.glob("tests/data/models-format-*.zip")), ids=lambda path: path.stem)
def test_stored_models_open_and_predict_as_they_did(archive, tmp_path):
    with zipfile.ZipFile(archive) as stored:
        stored.extractall(tmp_path)
    folders = [path for path in tmp_path.iterdir() if path.is_dir()]
    assert len(folders) >= 11
    for folder in folders:
        np.testing.assert_allclose(
            standard_prediction(downscaler.load_model(folder)), np.load(folder / "predicted.npy"), rtol=1e-4
        )


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_model_projects_and_survives_saving(release, tmp_path, name):
    model = released_model(release, name)
    assert model.method.items() >= json.loads((release / "methods" / name / "method.json").read_text()).items()
    members = drawn(release, model)
    golden = model.sites.from_frame(np.load(release / "methods" / name / "members.npy"))
    # The noise has the same streams, but the margins and the change are now solved otherwise.
    assert np.corrcoef(members[:, KEPT].ravel(), golden.ravel())[0, 1] > 0.95
    assert members[:, KEPT].mean() == pytest.approx(golden.mean(), rel=0.05)
    again = downscaler.load_model(saved(model, tmp_path))
    assert contents(again) == contents(model)
    assert again.credits == model.credits != {}
    np.testing.assert_array_equal(drawn(release, again), members)


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_model_predicts_its_latent_means(release, name):
    """The features are those that release 0.2.0 encoded for the run, and the means what it predicted from them."""
    model, golden = released_model(release, name), np.load(ROOT / "tests/data/latent-means-0.2.0.npz")
    features = Features(
        golden["months"], golden[f"{name}/features"], model.features.groups, slow=golden[f"{name}/slow"]
    )
    np.testing.assert_allclose(model.emulator.given(features).mean, golden[f"{name}/mean"], atol=1e-5)


@pytest.mark.parametrize("name", RELEASED)
def test_migration_keeps_every_array_and_labels_it_as_the_classes_do(release, name):
    folder = release / "methods" / name / "model"
    tree = read_format_1(Folder(str(folder)))
    old = [array for part in folder.glob("*.npz") for array in np.load(part).values() if array.ndim]
    new = [variable.values for node in tree.subtree for variable in node.variables.values()]
    old, new = (Counter(np.nan_to_num(np.concatenate([a.ravel() for a in arrays])).tolist()) for arrays in (old, new))
    assert old <= new
    xr.testing.assert_identical(to_tree(from_tree(tree)), model_tree.migrated(tree))


def test_a_new_default_spoils_no_model(release, tmp_path, monkeypatch):
    folders = [release / "methods/modal/model", saved(released_model(release, "modal"), tmp_path)]
    expected = contents(downscaler.load_model(folders[0]))
    monkeypatch.setattr(Method.model_fields["trials"], "default", 48)
    with pytest.raises(ValueError, match="no option of modal"):  # so the job schema refuses what format 1 holds
        Method(**json.loads((folders[0] / "setting.json").read_text())["method"])
    for folder in folders:
        assert contents(downscaler.load_model(folder)) == expected


def test_fits_on_the_same_values_in_two_folders_are_equal(release, tmp_path):
    models = []
    for name in ("here", "there"):
        folder = shutil.copytree(release, tmp_path / name, ignore=shutil.ignore_patterns("results", "methods", "CMIP6"))
        predictors = [{"variable": "pr"}, {"variable": "prw", "mean": True, "path": folder / "era5/tcwv_monthly.nc"}]
        trained = downscaler.train(folder / "job.yaml", settings={"method": "pcr", "predictors": predictors}, **QUIET)
        models.append(downscaler.load_model(trained.path))
    assert models[0].credits != models[1].credits
    assert contents(models[0]) == contents(models[1])


def test_any_netcdf_reader_sees_dimensions_units_and_versions(release, tmp_path):
    model = released_model(release, "modal")
    first, second = (saved(model, tmp_path / name) / "model.nc" for name in "ab")
    assert first.read_bytes() == second.read_bytes()
    with xr.open_datatree(first, engine="netcdf4") as tree:
        versions = {name: node.attrs["component_version"] for name, node in tree.children.items()}
        assert versions == dict.fromkeys(["sites", "coarse_grid", "features", "present", "regression", "residuals"], 1)
        mean = tree["present/mean"]
        assert (mean.dims, mean.attrs["units"]) == (("calendar_month", "site"), "mm/day")
        assert tree["features/encoders/0/left_out"].shape == (0,)


@pytest.mark.parametrize(
    ("sites", "dims"),
    [
        (Sites.of_grid(*np.meshgrid([30.0, 31.0], [70.0, 71.0, 72.0])), ("y", "x")),
        (Sites(("station",), np.ones(2), np.zeros(2), np.arange(2), np.r_[np.nan, 9], ("São José", "1")), ("station",)),
    ],
)
def test_gauges_and_curvilinear_grids_keep_their_axes(release, tmp_path, sites, dims):
    folder = saved(replace(released_model(release, "pcr"), sites=sites), tmp_path)
    assert xr.load_dataset(folder / "model.nc", group="sites")["frame_lon"].dims == dims
    assert contents(downscaler.load_model(folder).sites) == contents(sites)


def test_a_model_on_s3(release, s3):
    model = released_model(release, "modal")
    assert contents(downscaler.load_model(saved(model, "s3://bucket/model"))) == contents(model)


def test_an_array_without_dimensions_is_refused_by_name():
    @dataclass(frozen=True)
    class Careless:
        slopes: Array

    with pytest.raises(TypeError, match=r"Careless\.slopes cannot be saved"):
        nodes_of(Careless(np.ones(2)), "")


def test_a_field_keeps_the_default_that_it_was_saved_with():
    @dataclass(frozen=True)
    class Before:
        steps: int = 1

    @dataclass(frozen=True)
    class After:
        steps: int = 2

    assert from_node(After, xr.DataTree.from_dict(nodes_of(Before(), ""))).steps == 1


def test_a_component_is_migrated_from_its_own_version(release, tmp_path, monkeypatch):
    def scaling(factor):
        def step(tree):
            tree["present/mean"] = factor * tree["present/mean"]
            return tree

        return step

    model = released_model(release, "pcr")
    first = saved(model, tmp_path / "first")
    monkeypatch.setitem(model_tree.MIGRATIONS, "present", [scaling(2)])
    second = saved(model, tmp_path / "second")
    monkeypatch.setitem(model_tree.MIGRATIONS, "present", [scaling(2), scaling(3)])
    for folder, factor in ((release / "methods/pcr/model", 6), (first, 6), (second, 3)):
        np.testing.assert_allclose(downscaler.load_model(folder).present.mean, factor * model.present.mean)
    monkeypatch.delitem(model_tree.MIGRATIONS, "present")
    with pytest.raises(InputError, match=r"version 2 of 'present'.*Upgrade downscaler"):
        downscaler.load_model(second)


def test_a_later_releases_model_asks_for_an_upgrade(release, tmp_path):
    model = released_model(release, "pcr")
    with mock.patch.dict(METHODS, kriging=METHODS["pcr"]):
        saved(replace(model, method={"name": "kriging"}), tmp_path)
    with pytest.raises(InputError, match=r"method 'kriging'.*Upgrade downscaler"):
        downscaler.load_model(tmp_path)
    with pytest.raises(NewerModelError, match="component 'days'"):
        from_tree(to_tree(model).assign(days=xr.DataTree()))
    (tmp_path / "model.json").write_text(json.dumps({"format_version": FORMAT + 1}))
    with pytest.raises(InputError, match="Upgrade downscaler"):
        downscaler.load_model(tmp_path)


def test_a_changed_value_or_a_missing_file_is_damage(release, tmp_path):
    model = released_model(release, "pcr")
    path = saved(model, tmp_path) / "model.nc"
    path.write_bytes(path.read_bytes().replace(model.present.mean[0, 0].tobytes(), bytes(8)))
    with pytest.raises(InputError, match=r"damaged.*checksum"):
        downscaler.load_model(tmp_path)
    path.unlink()
    with pytest.raises(InputError, match="damaged"):
        downscaler.load_model(tmp_path)


def test_a_pickle_in_a_released_model_is_not_run(release, tmp_path):
    folder = shutil.copytree(release / "methods/pcr/model", tmp_path / "model")
    np.savez(folder / "method.npz", **{f"array_{n}": np.array([print], dtype=object) for n in range(9)})
    with pytest.raises(InputError, match="damaged") as refusal:
        downscaler.load_model(folder)
    assert "allow_pickle=False" in str(refusal.value.__cause__)
