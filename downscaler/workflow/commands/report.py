"""`report`: one page across the published scenarios."""

from typing import Unpack

from downscaler.core.errors import InputError
from downscaler.workflow.reading.candidates import gcms_of
from downscaler.workflow.session import JobLike, Options, open_session


def report(job: JobLike, **options: Unpack[Options]) -> str:
    """Write one page across all the scenarios published under the job's output; returns its path."""
    from downscaler.products.report.across import PAGE, write_comparison

    with open_session(job, None, **options) as session:
        names = [name for name in session.results.names() if name.startswith(("ssp", "rcp"))]
        versions = {
            name: session.published(name, "series", "extremes") for name in names or [gcms_of(session.job).scenario]
        }
        if len({version.summary["model"] for version in versions.values()}) > 1:
            raise InputError(
                f"{session.results.root.url}: {', '.join(names)} come from different trained models, "
                "so they do not compare. Run each scenario's job again."
            )
        write_comparison({name: version.folder for name, version in versions.items()}, session.results.root)
        return f"{session.results.root.url}/{PAGE}"
