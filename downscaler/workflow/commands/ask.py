"""`ask`: the chance of a new event, from the published members."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Unpack

import xarray as xr

from downscaler.core.errors import InputError
from downscaler.job.file import load_event
from downscaler.stores.scenario import PRESENT_DAY
from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.reading.candidates import gcms_of


def ask(
    job: JobLike,
    event: Mapping[str, Any] | str,
    *,
    by: int | None = None,
    since: int | None = None,
    warming: float | None = None,
    **options: Unpack[Options],
) -> xr.Dataset:
    """The yearly chance `p` of an event in each region and period, with its 90% interval. Nothing is written.

    `event` has the keys of one of the job's events, and needs no name; or it is the name of one. With `by`, there is
    also `at_least_one`, from `since` (by default this year) to that year. `warming` replaces the horizons.
    """
    from downscaler.products.extremes.questions import StoredScenario, answer

    if since and not by:
        raise InputError("`since` starts the years in which at least one is to happen. End them with `by`.")
    with opened(job, None, **options) as (job, workplace):
        asked = load_event(event, job)
        version = workplace.published(gcms_of(job).scenario, "series", "present_day")
    if PRESENT_DAY not in version.folder.names():
        raise InputError(f"{version.folder.url}: was written by an earlier release. Run the job again.")
    span = (since or date.today().year, by) if by else None
    found = answer(StoredScenario(version.folder), asked, span=span, warming=warming)
    return found.assign_attrs({"since": span[0], "by": by} if span else {})
