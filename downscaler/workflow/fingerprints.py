"""Fingerprints of settings, inputs and code, which decide what need not be done again."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from downscaler.inputs.files import signature


@cache
def code_version() -> str:
    """Of the source itself, since two checkouts can share a version number and differ."""
    package = Path(__file__).parent.parent
    digest = hashlib.sha256(np.__version__.encode())  # NumPy's random streams may change
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.html")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr((code_version(), parts)).encode()).hexdigest()[:24]


def signatures(paths: Iterable[str]) -> dict[str, str]:
    distinct = sorted(set(paths))
    with ThreadPoolExecutor(16) as threads:  # each remote one is a round trip
        return dict(zip(distinct, map(fingerprint, threads.map(signature, distinct)), strict=True))
