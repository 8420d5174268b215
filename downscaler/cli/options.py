"""The options that all job commands share."""

import inspect
import re
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from downscaler.core.errors import InputError

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job's YAML file.", show_default=False)]


class Log(StrEnum):
    auto = "auto"
    plain = "plain"
    json = "json"
    none = "none"


def option(kind: Any, help_text: str, *names: str, **more: Any) -> Any:
    return Annotated[kind, typer.Option(*names, help=help_text, show_default=False, **more)]


_SHARED = {
    "output": option(str | None, "Write here, and not to the job's `output`.", metavar="DIR"),
    "scenario": option(str | None, "Use this scenario, and not the job's.", metavar="S"),
    "settings": option(list[str] | None, "Override a job key, as in ensemble.draws=100.", "--set", metavar="KEY=VALUE"),
    "workers": option(
        int | None, "Local Dask workers; one per core by default. 0 works in this process.", min=0, metavar="N"
    ),
    "scheduler": option(str | None, "Join this Dask scheduler.", metavar="ADDRESS"),
    "dashboard": option(str | None, "Where a local cluster's dashboard listens (127.0.0.1:8787).", metavar="HOST:PORT"),
    "tls_ca_file": option(str | None, "The certificate authority of a tls:// scheduler.", metavar="FILE"),
    "tls_cert": option(str | None, "This client's certificate.", metavar="FILE"),
    "tls_key": option(str | None, "This client's private key.", metavar="FILE"),
    "performance_report": option(str | None, "Save Dask's performance report here.", metavar="FILE"),
    "log": option(Log | None, "Progress on standard error: bars on a terminal and plain lines elsewhere by default."),
}


def with_job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options, which it receives as `**options`."""

    @wraps(command)
    def wrapped(**given: Any) -> None:
        given["settings"] = dict(map(_setting, given["settings"] or ()))
        given["log"] = str(given["log"] or "auto")
        command(**given)

    own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
    shared = [
        inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=a) for n, a in _SHARED.items()
    ]
    wrapped.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    wrapped.__annotations__ = {p.name: p.annotation for p in (*own, *shared)}
    return wrapped


def _setting(text: str) -> tuple[str, Any]:
    from downscaler.job.file import parse_yaml

    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: write it as key=value, such as ensemble.draws=100.")
    return key.strip(), parse_yaml(value, f"--set {key}")


def listed(text: str | None) -> list[str] | None:
    return [word.strip() for word in text.split(",")] if text else None


def member_numbers(text: str | None) -> list[int] | None:
    """Such as 0,5,10-19."""
    try:
        spans = [[int(end) for end in word.split("-", 1)] for word in listed(text) or ()]
    except ValueError:
        raise InputError(f"--members {text}: write numbers and ranges, such as 0,5,10-19.") from None
    return [number for span in spans for number in range(span[0], min(span[-1], 10**6) + 1)] if spans else None


def year_span(text: str | None) -> tuple[int, int] | None:
    """Such as 2071-2100, or one year."""
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{4})(?:-(\d{4}))?", text)):
        raise InputError(f"--years {text}: write the first and the last, such as 2071-2100.")
    return int(found[1]), int(found[2] or found[1])
