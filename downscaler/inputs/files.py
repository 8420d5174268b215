"""Finding and opening files, on this machine or behind an fsspec URL."""

import glob
import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import fsspec
import xarray as xr

from downscaler.core.errors import InputError

LARGEST_EXPANSION = 4 * 2**30  # bytes that a zip archive may unpack to
GRIB_SUFFIXES = (".grib", ".grb", ".grib2", ".grb2")
UNDECODED: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "cache": False}
_PUBLIC_BUCKETS: dict[str, dict[str, Any]] = {
    "gs://cmip6/": {"token": "anon"},
    "gs://gcp-public-data-arco-era5/": {"token": "anon"},
    "s3://cmip6-pds/": {"anon": True},
    "s3://esgf-world/": {"anon": True},
}


def is_remote(path: str) -> bool:
    return "://" in path and not path.startswith("file://")


def is_table(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt"))


def list_paths(paths: Sequence[str]) -> str:
    return ", ".join(paths[:2]) + (f" and {len(paths) - 2} more" if len(paths) > 2 else "")


def storage_options(path: str) -> dict[str, Any]:
    """Public archives are read anonymously; all else follows fsspec's own configuration."""
    return next((o for bucket, o in _PUBLIC_BUCKETS.items() if path.startswith(bucket)), {})


def filesystem(path: str) -> tuple[Any, str]:
    try:
        return fsspec.core.url_to_fs(path, **storage_options(path))
    except (ValueError, ImportError) as error:
        raise InputError(f"{path}: {error}. Check the start of the URL.") from error


def expand(patterns: Sequence[str]) -> list[str]:
    """The files that the paths and globs name, each once."""
    found: list[str] = []
    for pattern in patterns:
        fs, path = filesystem(pattern)
        fs.invalidate_cache()
        with reading(pattern):
            matches = [path] if fs.exists(path) else []
            if not matches and is_remote(pattern):
                matches = fs.glob(path)
            elif not matches:
                matches = glob.glob(literal_folders(path), recursive=True)  # noqa: PTH207 - the pattern is absolute
        if not matches:
            raise InputError(f"{pattern}: no such file. Paths in a job are relative to the job's own folder.")
        name = fs.unstrip_protocol if is_remote(pattern) else lambda p: str(Path(p).resolve())
        found += sorted(map(name, matches))
    return list(dict.fromkeys(found))


def literal_folders(pattern: str) -> str:
    """The same glob, in which folders that exist stand for themselves, although one is called `Indus [2024]`."""
    folder = next(parent for parent in Path(pattern).absolute().parents if parent.is_dir())
    return str(Path(glob.escape(str(folder)), Path(pattern).absolute().relative_to(folder)))


def signature(path: str) -> str:
    """Text that changes when the file, or any part of the Zarr store, does."""
    fs, inner = filesystem(path)
    with reading(path):
        details = fs.find(inner.rstrip("/"), detail=True)
    marks = ("size", "mtime", "ETag", "etag", "LastModified", "updated")
    return repr([(name, [info.get(m) for m in marks]) for name, info in sorted(details.items())])


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Report a failure to read as the file's fault."""
    try:
        yield
    except (OSError, ValueError, KeyError, RuntimeError, EOFError, zipfile.BadZipFile) as error:
        if (
            is_remote(path)
            and isinstance(error, OSError)
            and not isinstance(error, FileNotFoundError | PermissionError)
        ):
            raise  # the network's fault, which a retry may cure
        cause = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise InputError(
            f"{path}: cannot be read ({cause}). Check that it is there, whole and of the right "
            "kind, or download it again."
        ) from error


@contextmanager
def open_datasets(path: str) -> Iterator[list[xr.Dataset]]:
    """The lazy data sets in a NetCDF, GRIB or zip file or a Zarr store, with raw time axes."""
    fs, inner = filesystem(path)
    raw: dict[str, Any] = UNDECODED | {"create_default_indexes": False}
    with reading(path), ExitStack() as stack:
        if fs.isdir(inner):
            store = fs.get_mapper(inner) if is_remote(path) else inner
            datasets = [xr.open_dataset(store, engine="zarr", **raw)]
        elif path.lower().endswith(GRIB_SUFFIXES):
            datasets = _open_grib(path)
        else:
            file = stack.enter_context(fs.open(inner))
            start = file.read(4)
            file.seek(0)
            if start == b"PK\x03\x04":  # the Copernicus store names its zips .nc
                datasets = [xr.open_dataset(member, **raw) for member in _members(file, path)]
            elif is_remote(path):
                datasets = _open_netcdf(file, raw)
            else:
                # netCDF-C reads zeros from a classic file that was cut short; SciPy notices.
                engine = "scipy" if start in (b"CDF\x01", b"CDF\x02") else "netcdf4"
                datasets = _open_netcdf(inner, raw | {"engine": engine})
        for dataset in datasets:
            stack.callback(dataset.close)
        yield datasets


def _open_netcdf(source: Any, options: dict[str, Any]) -> list[xr.Dataset]:
    """IMERG keeps its variables in a group."""
    root = xr.open_dataset(source, **options)
    if root.data_vars or options.get("engine") == "scipy":
        return [root]
    return [*xr.open_groups(source, **options).values(), root]


def _members(file: IO[bytes], path: str) -> list[io.BytesIO]:
    """An archive's NetCDF files, unpacked in memory, so that their names lead nowhere."""
    with zipfile.ZipFile(file) as archive:
        members = [
            member
            for member in archive.infolist()
            if member.filename.endswith(".nc") and not member.filename.startswith("__MACOSX")
        ]
        if sum(member.file_size for member in members) > LARGEST_EXPANSION:
            raise InputError(
                f"{path}: this zip archive unpacks to more than {LARGEST_EXPANSION // 2**30} GiB. "
                "Unpack it yourself and name the files in it."
            )
        return [io.BytesIO(archive.read(member)) for member in members]


def _open_grib(path: str) -> list[xr.Dataset]:
    try:
        import cfgrib
    except ImportError as error:
        raise InputError(
            f"{path}: reading GRIB needs the `grib` extra: pip install '.[grib]' in the checkout."
        ) from error
    # By valid time: ECMWF files an accumulation under the start of its forecast.
    backend = {"indexpath": "", "time_dims": ("valid_time",)}
    return cfgrib.open_datasets(path, backend_kwargs=backend, **UNDECODED)
