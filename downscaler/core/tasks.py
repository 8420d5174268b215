"""Work as a graph of Dask tasks, with keys that a person can read and that a rerun repeats."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dask.delayed import Delayed, delayed

# Data goes first. Fits prefer GPU workers, and reads the others. Reads and writes are retried.
Kind = Literal["plain", "data", "fit", "read", "write"]

Compute = Callable[[Delayed], Any]


@dataclass(frozen=True)
class Tasks:
    """Makes lazy calls. An argument that is a task, or a list of tasks, is a dependency.

    A key is (label, token, number). The dashboard groups tasks by label, and shows its first 12 characters.
    """

    label: str = "task"
    token: str = ""  # tells this graph from any other on the same scheduler
    around: Callable[[Kind, Callable], Callable] = lambda kind, function: function  # wraps every task
    kinds: dict[tuple, Kind] = field(default_factory=dict)  # by key
    carrier: Callable[[Any], Any] = lambda value: value  # what travels for a shared value; `around` unpacks it
    values: list[tuple[Callable[[], Any], Delayed]] = field(default_factory=list)  # references to those shared

    def named(self, label: str) -> "Tasks":
        return replace(self, label=label)

    def __call__(self, function: Callable[..., Any], *arguments: Any, kind: Kind = "plain") -> Delayed:
        return delayed(self.around(kind, function), name=self.label, traverse=False)(
            *arguments, dask_key_name=self._key(kind)
        )

    def shared(self, value: Any) -> Delayed:
        """A value that many tasks need. It travels once, and the scheduler can send it again."""
        for reference, task in self.values:
            if value is not None and reference() is value:
                return task
        task = delayed(self.carrier(value), name=self.named("data")._key("data"), traverse=False)
        try:
            self.values.append((weakref.ref(value), task))  # so that a value which has a carrier can be freed
        except TypeError:
            self.values.append((lambda: value, task))
        return task

    def _key(self, kind: Kind) -> tuple[str, str, int]:
        key = self.label, self.token, len(self.kinds)
        self.kinds[key] = kind
        return key
