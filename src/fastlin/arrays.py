"""Names for the kinds of array that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
AnyArray: TypeAlias = NDArray[Any]
Intercept: TypeAlias = Any
"""A float, or an array with an entry per class or target."""
MatrixLike: TypeAlias = Any
"""A 2-D array-like, a SciPy sparse matrix or array, or a `fastlin.Dataset`."""

EPSILON = float(np.finfo(np.float64).eps)
