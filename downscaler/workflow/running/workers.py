"""Running graphs of tasks in this process, and what a cluster must offer in its place."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
from dask.delayed import Delayed
from dask.task_spec import DataNode

from downscaler.core.tasks import Kind, Tasks
from downscaler.workflow.running import worker_side
from downscaler.workflow.running.progress import Progress

RETRIES = 3


@dataclass(frozen=True)
class Phase:
    """Tasks whose progress is shown together. An earlier phase goes first, but a later one does not wait for it."""

    title: str | None
    tasks: Sequence[Delayed]
    amounts: Sequence[int] | None = None  # of the work that each does; by default one

    @property
    def amount_by_key(self) -> dict[Any, int]:
        return dict(zip((task.key for task in self.tasks), self.amounts or [1] * len(self.tasks), strict=True))


def graph_of(tasks: Iterable[Delayed]) -> dict:
    graph: dict = {}
    for task in tasks:
        graph.update(task.dask)
    return graph


class Workers(ExitStack):
    """Without a cluster: one task after another."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self.progress, self.retries = progress, 0

    def tasks(self, label: str, token: str, check: Callable[[], None] = lambda: None) -> Tasks:
        """`check` is called before each task, where it runs."""

        def around(kind: Kind, function: Callable) -> Callable:
            retried = self._retried(function) if kind in ("read", "write") else function
            return partial(worker_side.guarded, check, retried)

        return Tasks(label, token, around, carrier=self._carrier)

    def start(self, *, tensorflow: bool = False) -> None:
        """Get ready for work that is likely to come, without waiting."""

    def begin(self, tasks: Tasks, wanted: Sequence[Delayed]) -> Sequence[Delayed]:
        """Let these run meanwhile. The tasks that come back stand for them."""
        return wanted

    def run(self, tasks: Tasks, *phases: Phase) -> list[list[Any]]:
        """The results of each phase's tasks."""
        graph, results = graph_of(task for phase in phases for task in phase.tasks), []
        for phase in phases:
            amounts = phase.amount_by_key
            with self.progress.stage(phase.title, sum(amounts.values())) as advance:
                after_task = partial(_advance, advance, amounts)
                values = dask.get(graph, list(amounts), callbacks=[(None, None, None, after_task, None)])
            graph |= {key: DataNode(key, value) for key, value in zip(amounts, values, strict=True)}
            results.append(list(values))
        return results

    def compute(self, tasks: Tasks, task: Delayed, title: str | None = None) -> Any:
        return self.run(tasks, Phase(title, [task]))[0][0]

    def here(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A write of what only this process holds, and is too large to send. It is retried as a task would be."""
        return Workers._retried(self, function)(*arguments)

    def alongside(self, function: Callable[[], Any]) -> Future:
        """Call a function that waits for tasks, beside the caller if there are workers to share."""
        future: Future = Future()
        future.set_result(function())
        return future

    def usage(self) -> dict[str, Any]:
        """For the log."""
        memory = worker_side.peak_memory()
        return {
            "peak_memory_bytes": {"job": memory, "worker": memory},
            "retries": self.retries,
            "workers": {},
            "workers_lost": 0,
        }

    def _carrier(self, value: Any) -> Any:
        return value

    def _retried(self, function: Callable) -> Callable:
        """Dask's scheduler for one process has no retries."""

        def retried(*arguments: Any) -> Any:
            for _ in range(RETRIES):
                try:
                    return function(*arguments)
                except OSError:
                    self.retries += 1
                    time.sleep(worker_side.PAUSE)
            return function(*arguments)

        return retried


def _advance(advance: Callable[[int], None], amounts: dict[Any, int], key: Any, *_: Any) -> None:
    advance(amounts.get(key, 0))
