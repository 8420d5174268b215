"""Where stages are done: the output folder, the workers and the progress. It knows nothing of the job."""

from contextlib import AbstractContextManager

from downscaler.core.errors import InputError
from downscaler.stores.publishing import Results
from downscaler.stores.versions import Version
from downscaler.workflow.running.progress import Progress
from downscaler.workflow.running.workers import Workers


class Workplace:
    def __init__(self, results: Results, writes: bool, workers: Workers | None = None) -> None:
        """Unless it `writes`, nothing is locked, kept or published."""
        self.results, self.writes = results, writes
        self.workers = workers or Workers(Progress("none"))
        self.progress = self.workers.progress
        self.made: list[str] = []  # the results that were published here

    def __reduce__(self) -> tuple:
        return Workplace, (self.results, self.writes)  # on a worker it works alone, and in silence

    def looking(self) -> "Workplace":
        return Workplace(self.results, False, self.workers)

    def lock(self, name: str) -> AbstractContextManager:
        return self.results.lock(name, lambda: self.progress.say(f"Waiting for another job that is writing {name}"))

    def published(self, name: str, *stores: str) -> Version:
        """The published result, however it was made. It must be there, and these stores whole."""
        version = self.results.published(name)
        if version is None:
            raise InputError(f"{self.results.root.url}: {name} is not published. Run `downscaler run` first.")
        if damaged := version.damaged(read_all=False, stores=stores):
            raise InputError(f"{version.folder.url}/{damaged[0]} is missing or altered. `downscaler run` repairs it.")
        return version
