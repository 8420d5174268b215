"""The errors that users can put right themselves."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """A bad job or input. The message names the file, the cause and the remedy."""


class FitError(Exception):
    """A fit that diverged, or numbers that must not become output."""


class RunError(Exception):
    """A cluster or a remote service that cannot do the work."""


class Problems:
    """Collects input errors, so that the user sees them all at once."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    @contextmanager
    def collect(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.messages += str(error).splitlines()

    def raise_any(self) -> None:
        if self.messages:
            raise self.error()

    def error(self) -> InputError:
        return InputError("\n".join(dict.fromkeys(self.messages)))
