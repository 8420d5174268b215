"""What every job command starts and ends with."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TypedDict, Unpack

from threadpoolctl import threadpool_limits

from downscaler.core.errors import InputError
from downscaler.grids.weights import regridder_for
from downscaler.job import Job
from downscaler.job.file import load_job
from downscaler.stores.folder import Folder
from downscaler.stores.publishing import Results
from downscaler.workflow.running.cluster_workers import ClusterOptions, ClusterWorkers
from downscaler.workflow.running.progress import LogFormat, Progress
from downscaler.workflow.running.workers import Workers
from downscaler.workflow.workplace import Workplace

JobLike = Job | str | os.PathLike


class Options(TypedDict, total=False):
    """The keyword arguments of every job function; docs/commands.md describes them."""

    output: str | os.PathLike | None
    scenario: str | None
    settings: Mapping[str, Any] | None
    workers: int | None
    scheduler: str | None
    dashboard: str | None
    tls_ca_file: str | None
    tls_cert: str | None
    tls_key: str | None
    performance_report: str | None
    log: LogFormat


@contextmanager
def opened(given: JobLike, command: str | None, **options: Unpack[Options]) -> Iterator[tuple[Job, Workplace]]:
    """With a `command`, the workplace writes under the output, and a summary is left there."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    if options.get("scheduler") and options.get("workers") is not None:
        raise InputError("Give either --workers or --scheduler, not both.")
    job = load_job(
        given, output=options.get("output"), scenario=options.get("scenario"), settings=options.get("settings")
    )
    workplace = Workplace(Results(Folder(job.output)), bool(command), _workers(options, by_default=bool(command)))
    if command:
        workplace.results.require_writable([])
        say_regridder(job, workplace)
    started, outcome = time.perf_counter(), "done"
    with threadpool_limits(1), workplace.workers:
        try:
            yield job, workplace
        except BaseException as error:
            outcome = type(error).__name__
            raise
        finally:
            if command and outcome != "InputError":
                with suppress(OSError):  # a full disk must not hide the error that it caused
                    _leave_summary(job, workplace, command, outcome, time.perf_counter() - started)


def say_regridder(job: Job, workplace: Workplace) -> None:
    regridder = regridder_for(job.reanalysis)
    workplace.progress.say(f"The regridder is {regridder}", regridder=regridder)


def _workers(options: Options, *, by_default: bool) -> Workers:
    """A command that only looks is quicker without a cluster, unless it is given one."""
    progress, count, scheduler = Progress(options.get("log", "auto")), options.get("workers"), options.get("scheduler")
    if count == 0 or not (count or scheduler or by_default):
        return Workers(progress)
    tls = {
        "tls_ca_file": options.get("tls_ca_file"),
        "tls_client_cert": options.get("tls_cert"),
        "tls_client_key": options.get("tls_key"),
    }
    given = {name: path for name, path in tls.items() if path}
    return ClusterWorkers(
        progress, ClusterOptions(count, scheduler, options.get("dashboard"), given, options.get("performance_report"))
    )


def _leave_summary(job: Job, workplace: Workplace, command: str, outcome: str, seconds: float) -> None:
    summary = {
        "command": command,
        "scenario": job.gcms and job.gcms.scenario,
        "outcome": outcome,
        "seconds": round(seconds, 3),
        "stages": {stage: round(spent, 3) for stage, spent in workplace.progress.seconds.items()},
    }
    name = f"logs/{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{command}.json"
    workplace.results.root.write_json(name, summary | workplace.workers.usage())
