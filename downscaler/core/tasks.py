"""Work as a graph of Dask tasks, with keys that a person can read and that a rerun repeats."""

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
    values: dict[int, Delayed] = field(default_factory=dict)  # those that are shared, by identity

    def named(self, label: str) -> "Tasks":
        return replace(self, label=label)

    def __call__(self, function: Callable[..., Any], *arguments: Any, kind: Kind = "plain") -> Delayed:
        return delayed(self.around(kind, function), name=self.label, traverse=False)(
            *arguments, dask_key_name=self._key(kind)
        )

    def shared(self, value: Any) -> Delayed:
        """A value that many tasks need. It travels once, and the scheduler can send it again."""
        if id(value) not in self.values:
            self.values[id(value)] = delayed(value, name=self.named("data")._key("data"), traverse=False)
        return self.values[id(value)]

    def _key(self, kind: Kind) -> tuple[str, str, int]:
        key = self.label, self.token, len(self.kinds)
        self.kinds[key] = kind
        return key
