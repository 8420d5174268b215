"""Work as a graph of Dask tasks, with keys that a person can read and that a rerun repeats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from dask.delayed import Delayed

Kind = Literal["plain", "fit", "read", "write"]  # fits prefer GPU workers and reads the others; I/O is retried


@dataclass(frozen=True)
class Tasks:
    """Makes lazy calls. An argument that is a task, or a list of tasks, is a dependency.

    A key is (label, token, number). The dashboard groups tasks by label, and shows its first 12 characters.
    """

    label: str = "task"
    token: str = ""  # tells this graph from any other on the same scheduler
    kinds: dict[tuple, Kind] = field(default_factory=dict)  # by key
    numbers: Iterator[int] = field(default_factory=count)

    def named(self, label: str) -> "Tasks":
        return replace(self, label=label)

    def __call__(self, function: Callable[..., Any], *arguments: Any, kind: Kind = "plain") -> "Delayed":
        import dask

        key = self.label, self.token, next(self.numbers)
        self.kinds[key] = kind
        return dask.delayed(function, name=self.label, traverse=False)(*arguments, dask_key_name=key)

    def shared(self, value: Any) -> "Delayed":
        """A value that many tasks need. It travels once, and the scheduler can send it again."""
        import dask

        return dask.delayed(value, name=(self.label, self.token, next(self.numbers)), traverse=False)
