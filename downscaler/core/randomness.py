"""Random streams keyed by name, so that no draw depends on which others are made."""

import hashlib

import numpy as np

Key = tuple[int | str, ...]


def stream(*key: int | str) -> np.random.Generator:
    entropy = int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:16])
    return np.random.Generator(np.random.SFC64(entropy))
