"""Telling the user what is happening: bars on a terminal, plain or JSON lines elsewhere."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

from rich import progress as bars
from rich.console import Console

LogFormat = Literal["auto", "plain", "json", "none"]
_SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self, log: LogFormat = "auto") -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._format = "plain" if log == "auto" and not self._console.is_terminal else log
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(), console=self._console, transient=True, disable=self._format != "auto",
        )  # fmt: skip
        self.seconds: dict[str, float] = defaultdict(float)

    def say(self, message: str, **facts: object) -> None:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        if self._format == "json":
            self._console.print(json.dumps({"time": now, "message": message, **facts}))
        elif self._format != "none":
            self._console.print(message if self._format == "auto" else f"{now} {message}")

    @contextmanager
    def stage(self, name: str | None, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Yields a function to call with each amount of work done. Work with no name is not shown."""
        if name is None:
            yield lambda amount: None
            return
        started = spoke = time.perf_counter()
        done = 0
        if self._format == "auto":
            self._bars.start()
        task = self._bars.add_task(name, total=total)

        def advance(amount: int) -> None:
            nonlocal done, spoke
            done += amount
            self._bars.advance(task, amount)
            if self._format != "auto" and time.perf_counter() - spoke > _SECONDS_BETWEEN_LINES:
                spoke = time.perf_counter()
                self.say(f"{name}: {done} of {total}", stage=name, done=done, total=total)

        try:
            yield advance
        finally:
            self._bars.remove_task(task)
            if self._format == "auto" and not self._bars.tasks:
                self._bars.stop()
        seconds = time.perf_counter() - started
        self.seconds[name] += seconds
        self.say(f"{name}: done in {seconds:.1f} s", stage=name, seconds=round(seconds, 3))
