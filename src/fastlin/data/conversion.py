"""From the caller's X to a `Design`."""

import scipy.sparse

from fastlin.arrays import MatrixLike
from fastlin.data.checks import real_array
from fastlin.data.dense import DenseDesign
from fastlin.data.design import Design
from fastlin.data.sparse import SparseDesign


def as_array(X: MatrixLike) -> MatrixLike:
    """X as a 2-D NumPy array or a sparse matrix, not empty. `size` counts its stored entries."""
    if not scipy.sparse.issparse(X):
        if hasattr(X, "columns"):
            _refuse_labels(X)
        X = real_array("X", X)
    if X.ndim != 2:
        raise ValueError(f"X must be two-dimensional; its shape is {X.shape}.")
    if 0 in X.shape:
        raise ValueError(f"X has no {'columns' if X.shape[0] else 'rows'}; its shape is {X.shape}.")
    return X


def _refuse_labels(frame: MatrixLike) -> None:
    for name, dtype in zip(frame.columns, getattr(frame, "dtypes", ()), strict=False):
        if str(dtype).lower().startswith(("cat", "str", "enum")):
            raise ValueError(
                f"Column {name!r} of X holds labels, which only the estimators encode."
            )


def as_design(X: MatrixLike) -> Design:
    """The result of `as_array` as a `Design`, copied only if the kernels cannot read it."""
    return SparseDesign.checked(X) if scipy.sparse.issparse(X) else DenseDesign.checked(X)
