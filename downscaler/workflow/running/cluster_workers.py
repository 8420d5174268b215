"""Running graphs of tasks on a Dask cluster that starts when first needed."""

import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import dask
from dask.delayed import Delayed

from downscaler.core.errors import RunError
from downscaler.core.tasks import Tasks
from downscaler.workflow.running import worker_side
from downscaler.workflow.running.mapped import mapped_if_large
from downscaler.workflow.running.progress import Progress
from downscaler.workflow.running.workers import RETRIES, Phase, Workers, graph_of

PATIENCE = 600.0  # seconds without any worker before the job gives up
_HEARTBEAT = 1.0  # seconds between looks at the progress and at the workers
_SCHEDULER_LOST = "The Dask scheduler was lost. Run the job again to resume it."


@dataclass(frozen=True)
class ClusterOptions:
    count: int | None = None  # of local workers
    scheduler: str | None = None
    dashboard: str | None = None
    tls: dict[str, str] = field(default_factory=dict)
    performance_report: str | None = None


class ClusterWorkers(Workers):
    def __init__(self, progress: Progress, options: ClusterOptions) -> None:
        super().__init__(progress)
        self.options = options
        self.client: Any = None
        self.devices: dict[str, str] = {}  # of every worker seen
        self._lost: set[str] = set()
        self._id, self._lock = uuid.uuid4().hex, threading.RLock()
        self._warming: list[Any] = []
        self._scratch: Path | None = None
        self._ended = False

    def __exit__(self, *details: Any) -> Any:
        self._ended = True
        return super().__exit__(*details)

    def start(self, *, tensorflow: bool = False) -> None:
        with self._lock:
            if self._ended:
                raise RunError("The job has ended.")
            if self.client is None:
                self._connect()
            if tensorflow and not self._warming:
                self._warming = [
                    self.client.submit(worker_side.warm_up, key=("TensorFlow", self._id, number), workers=[worker])
                    for number, worker in enumerate(self._likely_to_fit())
                ]

    def begin(self, tasks: Tasks, wanted: Sequence[Delayed]) -> Sequence[Delayed]:
        with self._explaining():
            (futures,) = self._submit(tasks, [wanted])
        return [Delayed(future.key, {future.key: future}) for future in futures]

    def run(self, tasks: Tasks, *phases: Phase) -> list[list[Any]]:
        with self._explaining():
            submitted = self._submit(tasks, [phase.tasks for phase in phases])
            worker_side.give_back_freed_memory()  # what making the graph took: the job only waits now
            try:
                return [self._gather(phase, futures) for phase, futures in zip(phases, submitted, strict=True)]
            finally:
                for futures in submitted:
                    for future in futures:
                        future.release()

    def alongside(self, function: Callable[[], Any]) -> Future:
        future: Future = Future()

        def call() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        # Not a pool's thread: one that waits for another job's lock would keep this process from ending.
        threading.Thread(target=call, daemon=True).start()
        return future

    def usage(self) -> dict[str, Any]:
        of_workers = {}
        if self.client is not None and self.client.status == "running" and self.devices:
            with suppress(OSError):
                of_workers = self.client.run(worker_side.peak_memory, on_error="ignore")
        memory = {"job": worker_side.peak_memory(), "worker": max(of_workers.values(), default=0)}
        return super().usage() | {"peak_memory_bytes": memory, "workers": self.devices, "workers_lost": len(self._lost)}

    def _carrier(self, value: Any) -> Any:
        if self.options.scheduler:
            return value
        with self._lock:
            if self._scratch is None:
                from distributed.diskutils import WorkSpace

                # Unlike a plain temporary folder, it is removed by the next job if this one is killed.
                folder = WorkSpace(f"{tempfile.gettempdir()}/dask-scratch-space").new_work_dir(prefix="downscaler-")
                self.callback(folder.release)
                self._scratch = Path(folder.dir_path)
        return mapped_if_large(value, self._scratch)

    def _retried(self, function: Callable) -> Callable:
        return partial(worker_side.pausing, self._id, function)

    def _connect(self) -> None:
        from downscaler.workflow.running.cluster import joined_client, local_client

        options = self.options
        if options.scheduler:
            client = self.enter_context(joined_client(options.scheduler, options.tls))
        else:
            client = self.enter_context(local_client(options.count, options.dashboard))
        self.progress.say(f"Dask dashboard: {client.dashboard_link}", dashboard=client.dashboard_link)
        client.subscribe_topic(worker_side.FAILURES, self._count_retry)
        if options.performance_report:
            self.enter_context(_performance_report(client, options.performance_report))
        self.client = client

    def _count_retry(self, event: tuple[float, str]) -> None:
        self.retries += event[1] == self._id

    def _likely_to_fit(self) -> list[Any]:
        """Local workers by name, since they have no address yet."""
        if self.client.cluster:
            return list(self.client.cluster.worker_spec)[: len(worker_side.visible_gpus()) or None]
        present = self._greet()
        return self._with_gpu(present) or present

    def _with_gpu(self, workers: list[str]) -> list[str]:
        return [worker for worker in workers if self.devices.get(worker, "").startswith("GPU")]

    def _submit(self, tasks: Tasks, phases: Sequence[Sequence[Delayed]]) -> list[list[Any]]:
        present = self._wait_for_workers()
        gpus = self._with_gpu(present)
        preferred = {"fit": gpus, "read": [worker for worker in present if gpus and worker not in gpus]}
        preferred["data"] = present  # or Dask would hold it back in its queue, and every fold but the first with it
        graph: dict = {}
        priorities: dict = {}
        for number, phase in reversed(list(enumerate(phases))):
            graph |= (needed := graph_of(phase))
            priorities |= dict.fromkeys(needed, -number)
        kinds = {key: tasks.kinds.get(key, "plain") for key in graph}
        priorities |= {key: 1 for key, kind in kinds.items() if kind == "data"}
        # A preference, not a resource: a task that needs what no worker has would wait for ever.
        with dask.annotate(
            priority=priorities.get,
            retries={key: RETRIES * (kind in ("read", "write")) for key, kind in kinds.items()}.get,
            workers={key: preferred.get(kind, []) for key, kind in kinds.items()}.get,
            allow_other_workers=True,
        ):
            return self.client.get(graph, [[task.key for task in phase] for phase in phases], sync=False)

    def _gather(self, phase: Phase, futures: list[Any]) -> list[Any]:
        amounts, pending = phase.amount_by_key, futures
        with self.progress.stage(phase.title, sum(amounts.values())) as advance:
            while pending:
                with suppress(TimeoutError):  # `distributed.wait` would need a client that is set for the whole process
                    pending[-1].exception(_HEARTBEAT)
                ended = {future for future in pending if future.done()}
                for future in ended:
                    if future.status != "finished":
                        future.result()  # raises
                    advance(amounts[future.key])
                if pending := [future for future in pending if future not in ended]:
                    self._wait_for_workers()
            return self.client.gather(futures)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            label = error.task[0]  # type: ignore[index]
            raise RunError(
                f"The task '{label}' killed every worker that tried it. Give the workers more memory."
            ) from None
        except Exception as error:
            # A lost scheduler surfaces as whatever the call that was under way happens to raise.
            if isinstance(error, CancelledError) or (self.client is not None and not self._scheduler_answers()):
                raise RunError(_SCHEDULER_LOST) from None
            raise

    def _scheduler_answers(self) -> bool:
        with suppress(Exception):
            self.client.nthreads(callback_timeout=5 * _HEARTBEAT)
            return self.client.status == "running"
        return False

    def _wait_for_workers(self) -> list[str]:
        """Those present."""
        from downscaler.workflow.running.cluster import wait_until_started

        self.start()
        if self.client.cluster and not self.devices:
            wait_until_started(self.client.cluster)
        deadline, said = time.monotonic() + PATIENCE, False
        while not (present := self._greet()):
            if time.monotonic() > deadline:
                raise RunError(
                    f"The cluster has had no worker for {PATIENCE:.0f} s. Start some, and run the job again."
                )
            if not said:
                self.progress.say("Waiting for a Dask worker")
            said = True
            time.sleep(_HEARTBEAT / 10)
        return present

    def _greet(self) -> list[str]:
        """The workers that are present. New ones are logged with their device."""
        if self.client.status != "running":
            raise RunError(_SCHEDULER_LOST)
        with self._lock:
            present = list(self.client.nthreads())
            self._lost |= self.devices.keys() - set(present)
            if new := [worker for worker in present if worker not in self.devices]:
                for worker, device in self.client.run(
                    worker_side.device_in_use, workers=new, on_error="ignore"
                ).items():
                    self.devices[worker] = device
                    self.progress.say(f"Worker {worker} uses the {device}", worker=worker, device=device)
                if self._lost:
                    self.client.run_on_scheduler(_place_stranded_tasks)
        return present


def _place_stranded_tasks(dask_scheduler: Any) -> None:
    """Once a cluster has been empty, Dask offers a new worker no task that prefers another, even a lost one."""
    stranded = [task.key for task in dask_scheduler.unrunnable if task.loose_restrictions]
    dask_scheduler.transitions(dict.fromkeys(stranded, "processing"), "new worker")


@contextmanager
def _performance_report(client: Any, path: str) -> Iterator[None]:
    """It looks for the current client at both ends, which may lie in different threads."""
    import distributed

    with ExitStack() as report:
        with client.as_current():
            report.enter_context(distributed.performance_report(path))
        try:
            yield
        finally:
            with client.as_current():
                report.close()
