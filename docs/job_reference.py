"""Writes docs/job.md from the schema:  python docs/job_reference.py > docs/job.md"""

import json
from typing import get_args

from downscaler.job import Box, Job
from downscaler.job.section import Section

HEAD = """\
# The job file

<!-- Generated from downscaler/job/ by docs/job_reference.py. -->

A job is YAML. Paths are relative to the file that holds them, and may be globs or fsspec URLs. Years
are `[first, last]`, inclusive. `extends: other.yaml` starts from another job: sections are merged, and
lists are replaced. A `box` is `{lat: [south, north], lon: [west, east]}` in either longitude
convention, so `lon: [350, 10]` crosses the meridian. `method: modal` is short for
`method: {name: modal}`.

| Key | Default | Meaning |
|---|---|---|"""


def section_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return None if annotation is Box else annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def default_of(field):
    if field.is_required():
        return "required"
    return "" if field.default in (None, ()) else f"`{json.dumps(field.default)}`".replace('"', "")


def rows(section, prefix=""):
    for name, field in section.model_fields.items():
        inner = section_in(field.annotation)
        if field.description:
            yield f"| `{prefix}{name}` | {default_of(field)} | {' '.join(field.description.split())} |"
        if inner:
            listed = "[]" * str(field.annotation).startswith("tuple")
            yield from rows(inner, f"{prefix}{name}{listed}.")


def page():
    return "\n".join([HEAD, *rows(Job)]) + "\n"


if __name__ == "__main__":
    print(page(), end="")
