"""Names for the kinds of array that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type AnyArray = NDArray[Any]
type Intercept = Any
"""A float, or an array with an entry per class or target."""
type MatrixLike = Any
"""A 2-D array-like, a SciPy sparse matrix or array, or a `fastlin.Dataset`."""

EPSILON = float(np.finfo(np.float64).eps)
