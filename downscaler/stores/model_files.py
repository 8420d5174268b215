"""The trained model on disk: JSON and NumPy arrays, with a format version."""

import os
import zipfile
from dataclasses import fields, make_dataclass
from typing import Any

from pydantic import ValidationError

from downscaler.core.errors import InputError
from downscaler.model.emulator import Emulator, Scatter
from downscaler.model.methods.registry import method_named
from downscaler.model.trained import Model
from downscaler.stores.cache import pack, unpack
from downscaler.stores.folder import Folder

FORMAT = 1


Setting = make_dataclass(
    "Setting", [("home" if f.name == "coarse_grid" else f.name, f.type) for f in fields(Model) if f.name != "emulator"]
)


def save_model(model: Model, folder: Folder) -> None:
    setting = Setting(*(getattr(model, f.name) for f in fields(Model)[:-1]))
    parts = {"setting": setting, "method": model.emulator.method, "scatter": model.emulator.scatter}
    for name, part in parts.items():
        folder[f"{name}.json"], folder[f"{name}.npz"] = pack(part)
    folder.write_json("model.json", {"format_version": FORMAT, "method": model.method.name})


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
        setting: Any = unpack(Setting, folder["setting.json"], folder["setting.npz"])
        method = unpack(method_named(setting.method.name), folder["method.json"], folder["method.npz"])
        scatter = unpack(Scatter, folder["scatter.json"], folder["scatter.npz"])
        return Model(**{"coarse_grid": vars(setting).pop("home")} | vars(setting), emulator=Emulator(method, scatter))
    except (OSError, ValueError, KeyError, EOFError, ValidationError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{folder.url}: the model is damaged ({cause}). Train it again.") from error
