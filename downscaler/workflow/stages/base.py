"""What a stage is, where its result is kept, and the one sequence that brings it up to date."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, TypeVar

from downscaler.core.errors import InputError
from downscaler.core.tasks import Tasks
from downscaler.stores.folder import Folder
from downscaler.stores.versions import Version
from downscaler.workflow.stages.keys import canonical_fields, differences, digest, library_version
from downscaler.workflow.workplace import Workplace

Result = TypeVar("Result")
NUMERICS = ("numpy", "scipy")


class NotCurrentError(Exception):
    """A stage would have to be done, in a workplace that only looks. The message says why."""


def ensure(stage: "Stage[Result]", workplace: Workplace) -> Result:
    """The stage's result: the one that is kept if it was made from the same declaration, or else a new one.

    A build that raises leaves nothing behind that could be taken for a result.
    """
    with stage.lock(workplace) if workplace.writes else nullcontext():
        if (found := stage.find(workplace)) is not None:
            return found
        if not (workplace.writes or stage.is_cheap):
            raise NotCurrentError(stage.why_not_current(workplace))
        return stage.make(workplace)


@dataclass(frozen=True)
class Stage(ABC, Generic[Result]):
    """A frozen dataclass whose fields are all that it reads: settings, and `Input`s.

    A field with `compare=False` is not in the key, and so must not affect any number.
    """

    version: ClassVar[int]  # raised when the same declaration gives another result

    @property
    def libraries(self) -> tuple[str, ...]:
        """The distributions that affect its numbers."""
        return ()

    @property
    def is_cheap(self) -> bool:
        """Whether `check` and `status` may do it, keeping nothing."""
        return False

    @cached_property
    def declaration(self) -> dict[str, Any]:
        libraries = {name: library_version(name) for name in self.libraries}
        return canonical_fields(self) | {"stage version": self.version, "library": libraries}

    @cached_property
    def key(self) -> str:
        return digest([type(self).__name__, self.declaration])

    def tasks(self, workplace: Workplace, label: str, scope: Any = None) -> Tasks:
        """Equal keys on one scheduler mean equal work, so `scope` names what else they depend on, like a folder."""
        token = digest([self.key, workplace.results.root, workplace.writes, scope])
        check = partial(_require_same, type(self), _versions(type(self), self.libraries))
        return workplace.workers.tasks(label, token, check)

    def lock(self, workplace: Workplace) -> AbstractContextManager:
        return nullcontext()

    def why_not_current(self, workplace: Workplace) -> str:
        return "it has not been done"

    @abstractmethod
    def find(self, workplace: Workplace) -> Result | None: ...

    @abstractmethod
    def make(self, workplace: Workplace) -> Result: ...


def _versions(kind: type[Stage], libraries: tuple[str, ...]) -> dict[str, Any]:
    return {
        "stage version": kind.version,
        "library": {name: library_version(name) for name in ("downscaler", *libraries)},
    }


def _require_same(kind: type[Stage], wanted: dict[str, Any]) -> None:
    own = _versions(kind, tuple(wanted["library"]))
    unlike = [name for name, version in wanted["library"].items() if own["library"][name] != version]
    if own != wanted:
        name = next(iter(unlike), "downscaler")
        raise InputError(f"A worker runs another version of {name} than this job. Install the same on all.")


@dataclass(frozen=True)
class Cached(Stage[Result]):
    """Its result is a value in the output's hidden folder."""

    kind: ClassVar[type]  # of the result

    @property
    @abstractmethod
    def slot(self) -> str:
        """Its file there, which a result with another key replaces."""

    @property
    def is_cheap(self) -> bool:
        return True

    @abstractmethod
    def build(self, workplace: Workplace) -> Result: ...

    def find(self, workplace: Workplace) -> Result | None:
        return workplace.results.kept.get(self.slot, self.key, self.kind)

    def make(self, workplace: Workplace) -> Result:
        value = self.build(workplace)
        if workplace.writes:
            workplace.results.kept.put(self.slot, self.key, value)
        return value


@dataclass(frozen=True)
class Built:
    summary: dict[str, Any] = field(default_factory=dict)
    checksums: dict[str, int] = field(default_factory=dict)  # of files that need not be read again for them


@dataclass(frozen=True)
class Published(Stage[Version]):
    """Its result is a folder for users, built out of sight and published at once."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def build(self, workplace: Workplace, folder: Folder) -> Built: ...

    def published(self, workplace: Workplace) -> Version | None:
        return workplace.results.published(self.name)

    def lock(self, workplace: Workplace) -> AbstractContextManager:
        return workplace.lock(self.name)

    def find(self, workplace: Workplace) -> Version | None:
        version = self.published(workplace)
        return version if version and version.key == self.key and not version.damaged(read_all=False) else None

    def make(self, workplace: Workplace) -> Version:
        folder = workplace.results.begin(self.name)
        built = self.build(workplace, folder)
        workplace.made.append(self.name)
        return workplace.results.publish(self.name, Version.of(folder, self.key, self.declaration, **vars(built)))

    def why_not_current(self, workplace: Workplace) -> str:
        version = self.published(workplace)
        if version is None:
            return super().why_not_current(workplace)
        if version.declaration is None:
            return "it was written by release 0.2.0, which did not record what it read"
        return "; ".join(differences(version.declaration, self.declaration)) or "a file is missing or altered"


@dataclass(frozen=True)
class Annex(Published):
    """One file in another stage's folder, which is replaced without touching the rest."""

    folder: Folder = field(compare=False)
    file: ClassVar[str]

    def published(self, workplace: Workplace) -> Version | None:
        return Version.read(self.folder, annex=self.file)

    def make(self, workplace: Workplace) -> Version:
        built = self.build(workplace, self.folder)
        workplace.made.append(self.name)
        return Version.of(self.folder, self.key, self.declaration, **vars(built), annex=self.file)
