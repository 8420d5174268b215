"""The trained model on disk: its tree in one NetCDF file, and `model.json` with the format's version."""

import hashlib
import io
import os
import zipfile
from typing import Any

import xarray as xr

from downscaler.core.errors import InputError
from downscaler.model.trained import Model
from downscaler.stores.folder import Folder
from downscaler.stores.model_format_1 import read_format_1
from downscaler.stores.model_tree import NewerModelError, from_tree, to_tree

FORMAT = 2
ENGINE: Any = "h5netcdf"  # unlike netCDF4, it gives the same bytes for the same model


def save_model(model: Model, folder: Folder) -> None:
    content = bytes(to_tree(model).to_netcdf(engine=ENGINE))
    folder["model.nc"] = content
    checksum = hashlib.sha256(content).hexdigest()
    folder.write_json("model.json", {"format_version": FORMAT, "method": model.method["name"], "sha256": checksum})


def load_model(path: str | os.PathLike) -> Model:
    """Open a `model/` folder that `train` wrote, in this release or an earlier one."""
    folder = Folder(os.fspath(path))
    header = folder.read_json("model.json")
    version = header.get("format_version") if isinstance(header, dict) else None
    if version is None:
        raise InputError(f"{folder.url}: holds no trained model. Run `downscaler train` first.")
    try:
        if version not in (1, FORMAT):
            raise NewerModelError(f"has model format {version}, and this release reads up to {FORMAT}")
        return from_tree(read_format_1(folder)) if version == 1 else _read_model(folder, header["sha256"])
    except NewerModelError as error:
        raise InputError(f"{folder.url}: {error}. Upgrade downscaler.") from None
    except (OSError, ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{folder.url}: the model is damaged ({cause}). Train it again.") from error


def _read_model(folder: Folder, checksum: str) -> Model:
    """The tree stays lazy: its nodes refer to each other, and would hold a second copy until the next collection."""
    with io.BytesIO(folder["model.nc"]) as file:
        if hashlib.sha256(file.getvalue()).hexdigest() != checksum:  # HDF5 does not notice a changed value
            raise ValueError("model.nc does not match its checksum")
        with xr.open_datatree(file, engine=ENGINE, cache=False, decode_times=False, decode_timedelta=False) as tree:
            return from_tree(tree)
