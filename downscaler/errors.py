"""The errors that users can put right themselves."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(Exception):
    """A bad job or input. The message names the file, the cause and the remedy."""


class FitError(Exception):
    """A fit that diverged, or numbers that must not become output."""


class RunError(Exception):
    """A cluster or a remote service that cannot do the work."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known word, or else all of them."""
    choices = sorted(known)
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {', '.join(choices[:40]) or 'nothing'}."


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
            raise InputError("\n".join(dict.fromkeys(self.messages)))
