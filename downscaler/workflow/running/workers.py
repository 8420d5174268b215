"""Running tasks: on a Dask cluster that starts when first needed, or in this process."""

import queue
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from functools import cached_property
from itertools import cycle
from typing import Any

from downscaler.core.errors import RunError
from downscaler.core.tasks import Map
from downscaler.workflow.fingerprints import code_version
from downscaler.workflow.running.progress import Progress
from downscaler.workflow.running.tasks import Outcome, device_in_use, perform

PATIENCE = 600.0  # seconds without any worker before the job gives up
_POLL = 1.0
_SCHEDULER_LOST = "The Dask scheduler was lost. Run the job again to resume it."


class Workers(ExitStack):
    def __init__(
        self,
        progress: Progress,
        *,
        count: int | None = None,
        scheduler: str | None = None,
        dashboard: str | None = None,
        tls: dict[str, str] | None = None,
        performance_report: str | None = None,
    ) -> None:
        """A `count` of zero works in this process, without Dask."""
        super().__init__()
        self.progress, self._count, self._scheduler = progress, count, scheduler
        self._dashboard, self._tls, self._report = dashboard, tls or {}, performance_report
        self.devices: dict[str, str] = {}  # of every worker seen
        self.lost: set[str] = set()
        self.retries = self.peak_memory = 0

    @cached_property
    def _client(self) -> Any:
        import distributed

        from downscaler.workflow.running.cluster import joined_client, local_client

        opening = (
            joined_client(self._scheduler, self._tls) if self._scheduler else local_client(self._count, self._dashboard)
        )
        client = self.enter_context(opening)
        self.progress.say(f"Dask dashboard: {client.dashboard_link}", dashboard=client.dashboard_link)
        if self._report:
            self.enter_context(client.as_current())
            self.enter_context(distributed.performance_report(self._report))
        return client

    def compute(self, task: Any) -> Any:
        if self._count == 0:
            return task.compute(scheduler="sync")
        self._wait_for_workers()
        return self._client.compute(task).result()

    def map(self, name: str, *, fitting: bool = False) -> Map:
        """A `map` whose tasks show on the dashboard under this name."""
        return lambda function, items: self.gather(function, items, [name] * len(items), fitting=fitting)

    def gather(
        self,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        names: Sequence[str],
        *,
        fitting: bool | None = None,
        on_done: Callable[[Any], None] = lambda item: None,
    ) -> list[Any]:
        values: list[Any] = [None] * len(items)
        for position, outcome in self.outcomes(function, items, names, fitting=fitting):
            if outcome.error:
                raise outcome.error
            values[position] = outcome.value
            on_done(items[position])
        return values

    def outcomes(
        self, function: Callable[[Any], Any], items: Sequence[Any], names: Sequence[str], *, fitting: bool | None = None
    ) -> Iterator[tuple[int, Outcome]]:
        """In order of completion. `fitting` prefers GPU workers, its opposite the others, None any."""
        if self._count == 0 or not items:
            finished: Iterator = ((n, perform(function, item, code_version())) for n, item in enumerate(items))
        else:
            finished = self._on_cluster(function, items, names, fitting)
        for position, outcome in finished:
            self.retries += outcome.retries
            self.peak_memory = max(self.peak_memory, outcome.peak_memory)
            yield position, outcome

    def _on_cluster(
        self, function: Callable[[Any], Any], items: Sequence[Any], names: Sequence[str], fitting: bool | None
    ) -> Iterator[tuple[int, Outcome]]:
        client, present = self._client, self._wait_for_workers()
        preferred = [w for w in present if self.devices.get(w, "").startswith("GPU") == fitting] or present
        # The function's data travels once, as a task, so that the scheduler can send it again.
        shared = client.submit(_Held(function), key=f"share-{uuid.uuid4().hex}")
        # Dask would queue every task on the worker that holds that data, so they are dealt out. This is a
        # preference, not a resource: a task that needs what no worker has would wait for ever.
        futures = [
            client.submit(
                _perform_held, shared, _Held(item), code_version(), key=(name, uuid.uuid4().hex), workers=[worker],
                allow_other_workers=True,
            )
            for item, name, worker in zip(items, names, cycle(preferred))
        ]  # fmt: skip
        done: queue.SimpleQueue = queue.SimpleQueue()
        try:
            for position, future in enumerate(futures):
                future.add_done_callback(lambda _, position=position: done.put(position))
            for _ in futures:
                position = self._next(done)
                yield position, _result(futures[position], names[position])
        finally:
            for future in (*futures, shared):
                future.release()

    def _next(self, done: queue.SimpleQueue) -> int:
        while True:
            try:
                return done.get(timeout=_POLL)
            except queue.Empty:
                self._wait_for_workers()

    def _wait_for_workers(self) -> list[str]:
        """Those present. New ones are logged with their device."""
        client, deadline = self._client, time.monotonic() + PATIENCE
        said = False
        while True:
            if client.status != "running":
                raise RunError(_SCHEDULER_LOST)
            if present := list(client.nthreads()):
                break
            if time.monotonic() > deadline:
                raise RunError(
                    f"The cluster has had no worker for {PATIENCE:.0f} s. Start some, and run the job again."
                )
            if not said:
                said = True
                self.progress.say("Waiting for a Dask worker")
            time.sleep(0.1)
        self.lost |= self.devices.keys() - set(present)
        if new := [worker for worker in present if worker not in self.devices]:
            for worker, device in client.run(device_in_use, workers=new, on_error="ignore").items():
                self.devices[worker] = device
                self.progress.say(f"Worker {worker} uses the {device}", worker=worker, device=device)
        return present


def _result(future: Any, name: str) -> Outcome:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        raise RunError(f"The task '{name}' killed every worker that tried it. Give the workers more memory.") from None
    except CancelledError:
        raise RunError(_SCHEDULER_LOST) from None


class _Held:
    """Keeps Dask from looking inside a value for tasks and keys."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def _perform_held(function: Callable[[Any], Any], item: _Held, version: str) -> Outcome:
    return perform(function, item.value, version)
