"""The kinds of array that the package shares."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]

# An array, list, table, sparse matrix or Dask collection: these share no protocol.
Data: TypeAlias = Any


def is_dask(data: Data) -> bool:
    return type(data) is not np.ndarray and "dask" in sys.modules and sys.modules["dask"].is_dask_collection(data)


def is_readable(array: Array) -> bool:
    return array.dtype.kind in "fiub" and array.dtype.isnative
