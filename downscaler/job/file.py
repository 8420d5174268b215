"""Reading a job from YAML: `extends`, relative paths and overrides."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from downscaler.core.errors import InputError
from downscaler.job.events import Event
from downscaler.job.whole import Job

LARGEST_FILE = 256 * 1024  # bytes
MOST_ENTRIES = 20_000  # with aliases expanded
DEEPEST_NESTING = 12  # of a file, and of `extends`
_PATH_KEYS = {
    "paths",
    "path",
    "outline",
    "subbasins",
    "orography",
    "catalog",
    "output",
    "stations",
    "elevation",
    "global_temperature",
}


def load_job(
    path: Job | str | os.PathLike,
    *,
    output: str | os.PathLike | None = None,
    scenario: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Job:
    """Read and validate a job file.

    `settings` maps dotted keys, such as `ensemble.draws` or `predictors.0.eofs`, to values. Paths
    in it and in `output` are relative to the working directory.
    """
    if isinstance(path, Job):
        tree, path = _anchored(path.model_dump(mode="json", exclude_unset=True), Path.cwd(), ""), "the job"
    else:
        tree = _read(Path(path), ())
    overrides = {"output": output and os.fspath(output), "gcms.scenario": scenario}
    for key, value in {**(settings or {}), **{k: v for k, v in overrides.items() if v}}.items():
        _assign(tree, key, _anchored(value, Path.cwd(), key.rpartition(".")[2]))
    try:
        return Job.model_validate(tree)
    except ValidationError as error:
        raise InputError("\n".join(_explain(path, item) for item in error.errors())) from None


def load_event(given: Mapping[str, Any] | str, job: Job) -> Event:
    """From the keys of one, as a mapping or as YAML, or else from the name of one of the job's."""
    tree = parse_yaml(given, "the event") if isinstance(given, str) else given
    if not isinstance(tree, Mapping):
        events = {event.name: event for event in job.extremes.events}
        if given not in events:
            raise InputError(
                f"The job has no event '{given}'. Write one like '{{months: [6, 7, 8, 9], above: {{like: 2010}}}}'."
            )
        return events[given]
    try:
        return Event.model_validate({"name": "asked", **tree})
    except ValidationError as error:
        raise InputError("\n".join(_explain("the event", item) for item in error.errors())) from None


def parse_yaml(text: bytes | str, where: str) -> Any:
    try:
        tree = YAML(typ="safe", pure=True).load(text)
    except RecursionError:
        raise InputError(f"{where}: nested more than {DEEPEST_NESTING} deep.") from None
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        raise InputError(
            f"{where}{f', line {mark.line + 1}' if mark else ''}: not valid YAML: {problem}. "
            "Save it as UTF-8, indent with spaces, and quote text that starts with * or {."
        ) from None
    level, count = [tree], 0
    for _ in range(DEEPEST_NESTING):
        containers = [n.values() if isinstance(n, dict) else n for n in level if isinstance(n, dict | list)]
        count += sum(map(len, containers))
        if count > MOST_ENTRIES:
            raise InputError(f"{where}: more than {MOST_ENTRIES:,} entries. Is this a job?")
        level = [child for container in containers for child in container]
    if level:
        raise InputError(f"{where}: nested more than {DEEPEST_NESTING} deep.")
    return tree


def _read(path: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in extended_by or len(extended_by) > DEEPEST_NESTING:
        raise InputError(f"{path}: `extends` leads in a circle, or too far. Remove one of them.")
    try:
        with path.open("rb") as file:
            text = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if len(text) > LARGEST_FILE:
        raise InputError(f"{path}: larger than {LARGEST_FILE // 1024} KiB. Is this a job file?")
    tree = parse_yaml(text, str(path))
    if not isinstance(tree, dict):
        raise InputError(f"{path}: a job is a set of `key: value` lines, such as `target:`.")
    base = tree.pop("extends", None)
    tree = _anchored(tree, path.absolute().parent, "")
    if base is None:
        return tree
    return _merged(_read(path.parent / str(base), (*extended_by, path.resolve())), tree)


def _anchored(node: Any, folder: Path, key: str) -> Any:
    """The tree with its paths made absolute."""
    if isinstance(node, dict):
        return {name: _anchored(child, folder, name) for name, child in node.items()}
    if isinstance(node, list | tuple):
        return [_anchored(child, folder, key) for child in node]
    if key in _PATH_KEYS and isinstance(node, str | os.PathLike) and "://" not in str(node):
        return os.path.realpath(folder / Path(node).expanduser())
    return node


def _merged(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
    return changes


def _assign(tree: dict[str, Any], key: str, value: Any) -> None:
    if key.startswith("method.") and isinstance(tree.get("method"), str):
        tree["method"] = {"name": tree["method"]}
    *parents, last = key.split(".")
    node: Any = tree
    try:
        for name in parents:
            node = node[int(name)] if isinstance(node, list) else node.setdefault(name, {})
        node[int(last) if isinstance(node, list) else last] = value
    except (ValueError, IndexError, TypeError, AttributeError):
        raise InputError(
            f"--set {key}: the job has no such place. List entries count from 0, as in predictors.0.eofs=5."
        ) from None


def _explain(path: str | os.PathLike, error: Any) -> str:
    place = ".".join(map(str, error["loc"]))
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "missing":
        message = "this is required. Add it."
    elif error["type"] == "string_pattern_mismatch":
        message = f"'{error['input']}' is no scenario. Write it like ssp585 or rcp45."
    elif error["type"] != "value_error":
        given = error["input"]
        message += f", not {given!r}." if isinstance(given, str | int | float) else "."
        message = message.replace("tuple", "list in [brackets]").replace("Tuple", "List")
    return f"{path}: {place + ': ' if place else ''}{message}"
