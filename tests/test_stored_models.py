"""Models that a release wrote open in every later one, and predict what they did."""

import zipfile

import numpy as np
import pytest

import downscaler
from downscaler.core.calendars import months_of
from downscaler.model.predictors.features import Features
from tests.helpers import ROOT


def standard_prediction(model):
    groups = model.features.groups
    values = np.sin(np.arange(12 * groups[-1].columns.stop)).reshape(12, -1) / 2
    latent = model.emulator.given(Features(months_of((2050, 2050)), values, groups))
    return np.array(model.emulator.scatter.warp.moments(latent.mean, latent.spread))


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
