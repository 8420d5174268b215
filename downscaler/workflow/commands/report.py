"""`report`: one page across the published scenarios."""

from typing import Unpack

from downscaler.core.errors import InputError
from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.reading.candidates import gcms_of


def report(job: JobLike, **options: Unpack[Options]) -> str:
    """Write one page across all the scenarios published under the job's output; returns its path."""
    from downscaler.products.report.across import PAGE, write_comparison

    with opened(job, None, **options) as (job, workplace):
        names = [name for name in workplace.results.names() if name.startswith(("ssp", "rcp"))]
        versions = {name: workplace.published(name, "series", "extremes") for name in names or [gcms_of(job).scenario]}
        if len({version.summary["model"] for version in versions.values()}) > 1:
            raise InputError(
                f"{workplace.results.root.url}: {', '.join(names)} come from different trained models, "
                "so they do not compare. Run each scenario's job again."
            )
        write_comparison({name: version.folder for name, version in versions.items()}, workplace.results.root)
        return f"{workplace.results.root.url}/{PAGE}"
