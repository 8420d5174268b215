"""Intake-ESM catalogs, and folders of model files catalogued on the fly."""

import io
import json
import re
import warnings
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

import fsspec
import pandas as pd

from downscaler.core.errors import InputError
from downscaler.core.variables import VARIABLES
from downscaler.inputs.files import filesystem, is_remote, open_datasets, reading, storage_options

if TYPE_CHECKING:
    from intake_esm import esm_datastore

# Each column, then what other catalogs and files' attributes call it.
_COLUMNS = {
    "source_id": ("model", "model_id", "source_model"),
    "experiment_id": ("experiment", "source_experiment"),
    "member_id": ("variant_label", "ensemble_member", "ensemble", "source_ensemble"),
    "table_id": ("mip_table", "cmor_table", "table"),
    "variable_id": ("variable",),
    "grid_label": (),
    "version": (),
    "path": ("zstore", "uri"),
}
_OPTIONAL = ("table_id", "grid_label", "version")
_FILE_NAME = re.compile(
    r"(?P<variable_id>[^_]+)_(?P<table_id>[^_]+)_(?P<source_id>[^_]+)_(?P<experiment_id>[^_]+)_"
    r"(?P<member_id>(s\d+-)?r\d+i\d+p\d+(f\d+)?)(_(?P<grid_label>g[nrm]\d?[a-z]?))?(_|\.)"
)
# CORDEX: variable, domain, driving model, experiment, member, regional model, its version, frequency.
_CORDEX_NAME = re.compile(
    r"(?P<variable_id>[^_]+)_(?P<grid_label>[A-Z]{3,4}-\d+i?)_(?P<driver>[^_]+)_(?P<experiment_id>[^_]+)_"
    r"(?P<member_id>r\d+i\d+p\d+(f\d+)?)_(?P<regional>.+)_(?P<release>[^_]+)_(?P<table_id>mon|day|\dhr|sem|fx)(_|\.)"
)
_VERSION = re.compile(r"[/_]v(\d{8}|\d(?=/))(?=[/_.])")


def open_catalog(path: str) -> "esm_datastore":
    """A catalog, a CSV table or a folder as one kind of datastore: a row per asset, with `_COLUMNS` as text."""
    import intake_esm

    table = _table_at(path)
    # Without a column of variables, Intake-ESM refuses a catalog once its user has registered a derived variable.
    control = {"variable_column_name": "variable_id", "groupby_attrs": []}
    return intake_esm.esm_datastore({"esmcat": descriptor("models") | {"aggregation_control": control}, "df": table})


def _table_at(path: str) -> pd.DataFrame:
    fs, inner = filesystem(path)
    fs.invalidate_cache()
    with reading(path):
        if not fs.exists(inner):
            raise InputError(f"{path}: no such catalog or folder. Correct `gcms.catalog`.")
        if not path.endswith(".json") and fs.isdir(inner):
            return _normalised(scan_folder(path), "path", path)
        if path.endswith((".csv", ".csv.gz")):
            return _normalised(_read_rows(path), "path", path)
        described = json.loads(fs.cat_file(inner))
    table = described.get("catalog_file") if isinstance(described, dict) else None
    # Intake-ESM looks for the table only on the descriptor's own file system.
    source = {"esmcat": described, "df": _read_rows(table)} if isinstance(table, str) and is_remote(table) else path
    return _through_intake(source, path)


def _read_rows(path: str) -> pd.DataFrame:
    with reading(path), fsspec.open(path, compression="infer", **storage_options(path)) as file:
        content = io.BytesIO(file.read())
    return pd.read_parquet(content) if path.endswith(".parquet") else pd.read_csv(content, dtype=str)


def _through_intake(source: Any, path: str) -> pd.DataFrame:
    import intake_esm

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            store = intake_esm.esm_datastore(source, storage_options=storage_options(path))
            table, assets = store.df, store.esmcat.assets.column_name
    except Exception as error:  # pydantic's, polars's and fsspec's kinds
        raise InputError(
            f"{path}: Intake-ESM cannot open it ({' '.join(str(error).split())[:300]}). "
            "Name a catalog's JSON file, a CSV table or a folder."
        ) from error
    return _normalised(table, assets, path)


def _normalised(table: pd.DataFrame, assets: str, where: str) -> pd.DataFrame:
    """The table under CMIP6's column names, so that one query serves every catalog."""
    columns = {}
    for column, aliases in _COLUMNS.items():
        names = (assets, column, *aliases) if column == "path" else (column, *aliases)
        name = next((name for name in names if name in table), None)
        if name is None and column not in _OPTIONAL:
            raise InputError(f"{where}: the catalog has no column '{column}'. Add it.")
        columns[column] = table[name].astype("string").fillna("") if name else ""
    return pd.DataFrame(columns)


def resolve(asset: str, catalog: str) -> str:
    """An asset's path. A relative one lies beside its catalog."""
    if "://" in asset or asset.startswith("/"):
        return asset.removeprefix("file://")
    if catalog.startswith("http"):
        return urljoin(catalog, asset)
    return f"{catalog.rpartition('/')[0]}/{asset}"


def scan_folder(folder: str) -> pd.DataFrame:
    """Identify the files and stores below a folder by their names, or else by their attributes."""
    fs, root = filesystem(folder)
    rows = []
    for path in _assets(fs, root.rstrip("/")):
        url = fs.unstrip_protocol(path) if is_remote(folder) else path
        named = _facets_in_name(PurePosixPath(path).name)
        version = (_VERSION.findall(path + "/") or [""])[-1]
        for facets in [named] if named else _facets_of(url):
            rows.append(facets | {"version": version, "path": url})
    if not rows:
        raise InputError(
            f"{folder}: holds no model output. Keep ESGF's file names, such as "
            "pr_Amon_MIROC6_ssp585_r1i1p1f1_gn_201501-210012.nc, or the files' CMIP attributes."
        )
    return pd.DataFrame(rows, columns=list(_COLUMNS)).fillna("")


def _facets_in_name(name: str) -> dict[str, str] | None:
    """A regional model is one model with each of its drivers."""
    if match := _CORDEX_NAME.match(name):
        return match.groupdict() | {"source_id": "{driver}_{regional}_{release}".format(**match.groupdict())}
    return match.groupdict("") if (match := _FILE_NAME.match(name)) else None


def _assets(fs: Any, folder: str, depth: int = 0) -> list[str]:
    entries = sorted(fs.ls(folder, detail=True), key=lambda entry: entry["name"])
    names = [PurePosixPath(entry["name"]).name for entry in entries]
    if {".zgroup", "zarr.json"} & set(names):
        return [folder]
    found = []
    for entry, name in zip(entries, names, strict=True):
        if name.endswith((".nc", ".nc4")) and not name.startswith("."):
            found.append(entry["name"])
        elif not name.startswith(".") and depth < 16 and entry["name"] != folder and fs.isdir(entry["name"]):
            found += _assets(fs, entry["name"], depth + 1)
    return found


def _facets_of(path: str) -> list[dict[str, str]]:
    with open_datasets(path) as datasets:
        attrs, variables = datasets[0].attrs, list(map(str, datasets[0].data_vars))
    facets = {
        column: str(next((attrs[name] for name in (column, *aliases) if name in attrs), ""))
        for column, aliases in _COLUMNS.items()
    }
    if not (facets["source_id"] and facets["experiment_id"]):
        return []
    if not facets["member_id"] and "realization" in attrs:  # CMIP5
        parts = (attrs.get(key, 1) for key in ("realization", "initialization_method", "physics_version"))
        facets["member_id"] = "r{}i{}p{}".format(*parts)
    facets["table_id"] = facets["table_id"].removeprefix("Table ").partition(" ")[0]
    return [facets | {"variable_id": name} for name in variables if name in VARIABLES]


def descriptor(name: str, columns: tuple[str, ...] = tuple(_COLUMNS)[:-1], kind: str = "netcdf") -> dict[str, Any]:
    """The JSON part of a catalog whose assets are in the column `path`."""
    return {
        "esmcat_version": "0.1.0",
        "id": name,
        "description": f"Catalog of {name}, written by downscaler",
        "attributes": [{"column_name": column, "vocabulary": ""} for column in columns],
        "assets": {"column_name": "path", "format": kind},
    }


def catalog_text(table: pd.DataFrame) -> str:
    """A self-contained Intake-ESM catalog of a scanned folder."""
    is_netcdf = table["path"].str.endswith((".nc", ".nc4"))
    rows = table.assign(format=is_netcdf.map({True: "netcdf", False: "zarr"}))
    rows["path"] = rows["path"].where(is_netcdf | rows["path"].str.contains("://"), "file://" + rows["path"])
    grouped = ["source_id", "experiment_id", "member_id", "table_id", "grid_label", "version"]
    catalog = descriptor("models") | {
        "assets": {"column_name": "path", "format_column_name": "format"},
        "aggregation_control": {
            "variable_column_name": "variable_id",
            "groupby_attrs": [column for column in grouped if rows[column].ne("").all()],
            "aggregations": [{"type": "union", "attribute_name": "variable_id"}],
        },
        "catalog_dict": rows.to_dict("records"),
    }
    return json.dumps(catalog, indent=1)
