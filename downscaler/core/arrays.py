"""The annotation of a dataclass's arrays, by which they are stored."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator
from scipy import sparse


class Dims:
    """Names an array field's axes and units: `mean: Annotated[Array, Dims("calendar_month", "site")]`.

    Where the axes vary, `of` gives them from the object that holds the array. Latent values and
    standardised scores have the units "1".
    """

    def __init__(self, *names: str, units: str = "1", of: Callable[[Any], tuple[str, ...]] | None = None) -> None:
        self.units, self._names, self._of = units, names, of

    def names(self, owner: object) -> tuple[str, ...]:
        return self._of(owner) if self._of else self._names


def _set_aside(array: NDArray, info: Any) -> str:
    key = f"array_{len(info.context)}"
    info.context[key] = array
    return key


def _look_up(key: str, info: Any) -> NDArray:
    return info.context[key]


Array = Annotated[np.ndarray, PlainValidator(_look_up), PlainSerializer(_set_aside)]


def _set_sparse_aside(matrix: sparse.csr_array, info: Any) -> list:
    return [[_set_aside(part, info) for part in (matrix.data, matrix.indices, matrix.indptr)], matrix.shape]


def _look_sparse_up(stored: list, info: Any) -> sparse.csr_array:
    keys, shape = stored
    return sparse.csr_array(tuple(_look_up(key, info) for key in keys), tuple(shape))


Sparse = Annotated[sparse.csr_array, PlainValidator(_look_sparse_up), PlainSerializer(_set_sparse_aside)]
