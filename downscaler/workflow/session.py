"""What every command works with: the job, its output folder, workers and progress."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypedDict, Unpack

from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from downscaler.core.errors import InputError
from downscaler.grids.weights import regridder_for
from downscaler.inputs.target import Record
from downscaler.job import Job
from downscaler.job.file import load_job
from downscaler.model.observations import Observations
from downscaler.stores.cache import Cache
from downscaler.stores.folder import Folder
from downscaler.stores.publishing import Results, Version
from downscaler.workflow.fingerprints import fingerprint, signatures
from downscaler.workflow.reading.input_files import observed_paths
from downscaler.workflow.reading.mos import mos_runs, observations_from_gcms
from downscaler.workflow.reading.observations import read_observations, read_sites
from downscaler.workflow.running.progress import LogFormat, Progress
from downscaler.workflow.running.tasks import peak_memory
from downscaler.workflow.running.workers import Workers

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


@dataclass
class Session:
    job: Job
    results: Results
    workers: Workers
    progress: Progress
    cache: Cache

    @property
    def regridder(self) -> str:
        return regridder_for(self.job.reanalysis.regridding)

    @cached_property
    def _terrain(self) -> tuple[Record, dict[str, NDArray]]:
        record, static = read_sites(self.job)
        if record.left_out:
            self.progress.say(f"Left out {record.left_out} sites with too few values in the training years")
        return record, static

    @property
    def target(self) -> Record:
        return self._terrain[0]

    @cached_property
    def observations(self) -> Observations:
        with self.progress.stage("Reading observations"):
            if self.job.mos:
                return observations_from_gcms(self.job, *self._terrain, self.regridder, self.cache)
            return read_observations(self.job, lambda: self._terrain, self.regridder, self.cache)

    @cached_property
    def model_fingerprint(self) -> str:
        job, periods = self.job, self.job.periods
        paths = observed_paths(job) + [path for run in mos_runs(job) for path in run.paths]
        settings = (
            job.target,
            job.region.box,
            job.region.outline,
            job.reanalysis,
            job.predictors,
            job.method,
            job.change,
            job.mos,
        )
        return fingerprint(settings, periods.train, periods.test, periods.present, self.regridder, signatures(paths))

    def current(self, name: str, wanted: str) -> Version | None:
        """The published result, if it has this fingerprint and is whole."""
        version = self.results.published(name)
        if version is None or version.manifest["fingerprint"] != wanted:
            return None
        return None if version.damaged(read_all=False) else version

    def published(self, name: str, *stores: str) -> Version:
        """The published result, whatever its fingerprint. It must be there, and these stores whole."""
        version = self.results.published(name)
        if version is None:
            raise InputError(f"{self.results.root.url}: {name} is not published. Run `downscaler run` first.")
        if damaged := version.damaged(read_all=False, stores=stores):
            raise InputError(f"{version.folder.url}/{damaged[0]} is missing or altered. `downscaler run` repairs it.")
        return version

    def lock(self, name: str) -> AbstractContextManager:
        return self.results.lock(name, lambda: self.progress.say(f"Waiting for another job that is writing {name}"))


@contextmanager
def open_session(job: JobLike, command: str | None, **options: Unpack[Options]) -> Iterator[Session]:
    """With a `command`, the session writes under the output and leaves a summary of itself there."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    if options.get("scheduler") and options.get("workers") is not None:
        raise InputError("Give either --workers or --scheduler, not both.")
    loaded = load_job(
        job, output=options.get("output"), scenario=options.get("scenario"), settings=options.get("settings")
    )
    progress, results = Progress(options.get("log", "auto")), Results(Folder(loaded.output))
    given = {
        "tls_ca_file": options.get("tls_ca_file"),
        "tls_client_cert": options.get("tls_cert"),
        "tls_client_key": options.get("tls_key"),
    }
    workers = Workers(
        progress, count=options.get("workers"), scheduler=options.get("scheduler"), dashboard=options.get("dashboard"),
        tls={name: path for name, path in given.items() if path}, performance_report=options.get("performance_report"),
    )  # fmt: skip
    if command:
        results.require_writable([])
    session = Session(loaded, results, workers, progress, results.cache if command else {})
    started, outcome = time.perf_counter(), "done"
    try:
        with threadpool_limits(1), workers:
            yield session
    except BaseException as error:
        outcome = type(error).__name__
        raise
    finally:
        if command and outcome != "InputError":
            with suppress(OSError):  # a full disk must not hide the error that it caused
                _leave_summary(session, command, outcome, time.perf_counter() - started)


def _leave_summary(session: Session, command: str, outcome: str, seconds: float) -> None:
    workers, gcms = session.workers, session.job.gcms
    name = f"logs/{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{command}.json"
    session.results.root.write_json(name, {
        "command": command,
        "scenario": gcms and gcms.scenario,
        "outcome": outcome,
        "seconds": round(seconds, 3),
        "stages": {stage: round(spent, 3) for stage, spent in session.progress.seconds.items()},
        "peak_memory_bytes": {"job": peak_memory(), "worker": workers.peak_memory},
        "retries": workers.retries,
        "workers": workers.devices,
        "workers_lost": len(workers.lost),
    })  # fmt: skip
