"""The trained model on disk: JSON and NumPy arrays, with a format version."""

import os
import zipfile

from pydantic import ValidationError

from downscaler.analysis.model import Model, Setting
from downscaler.errors import InputError
from downscaler.methods.emulator import Emulator, Scatter
from downscaler.methods.registry import method_named
from downscaler.outputs.folder import Folder
from downscaler.storage import pack, unpack

FORMAT = 1


def save_model(model: Model, folder: Folder) -> None:
    parts = {"setting": model.setting, "method": model.emulator.method, "scatter": model.emulator.scatter}
    for name, part in parts.items():
        folder[f"{name}.json"], folder[f"{name}.npz"] = pack(part)
    folder.write_json("model.json", {"format_version": FORMAT, "method": model.setting.method.name})


def load_model(path: str | os.PathLike) -> Model:
    """Open a `model/` folder that `train` wrote."""
    folder = Folder(os.fspath(path))
    version = (folder.read_json("model.json") or {}).get("format_version")
    if version is None:
        raise InputError(f"{folder.url}: holds no trained model. Run `downscaler train` first.")
    if version != FORMAT:
        raise InputError(
            f"{folder.url}: has model format {version}, and this release reads {FORMAT}. Upgrade downscaler."
        )
    try:
        setting = unpack(Setting, folder["setting.json"], folder["setting.npz"])
        method = unpack(method_named(setting.method.name), folder["method.json"], folder["method.npz"])
        return Model(setting, Emulator(method, unpack(Scatter, folder["scatter.json"], folder["scatter.npz"])))
    except (OSError, ValueError, KeyError, EOFError, ValidationError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{folder.url}: the model is damaged ({cause}). Train it again.") from error
