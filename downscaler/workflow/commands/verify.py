"""`verify`: whether the published results are whole."""

from contextlib import suppress
from typing import Unpack

from downscaler.core.errors import InputError
from downscaler.stores.versions import MANIFEST
from downscaler.workflow.commands.opening import JobLike, Options, opened


def verify(job: JobLike, **options: Unpack[Options]) -> dict[str, list[str]]:
    """Read every published file. Returns the missing or altered ones by result; `run` repairs them."""
    with opened(job, None, **options) as (_, workplace):
        results, damage = workplace.results, {}
        for name in results.names():
            version = results.published(name)
            with workplace.progress.stage(f"Verifying {name}"):
                damage[name] = (
                    version.damaged(read_all=True) + version.damaged_annexes(read_all=True) if version else [MANIFEST]
                )
            if version and damage[name]:
                with suppress(OSError):  # a reader may have no right to write
                    version.note_damage(damage[name])
        if not damage:
            raise InputError(f"{results.root.url}: nothing is published here. Run the job first, or name its --output.")
        return damage
