"""Type names that the package shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]

# An array, list, table, sparse matrix or Dask collection: these share no protocol.
Data: TypeAlias = Any
