"""Reading X and y under scikit-learn's conventions. The engine checks the values."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from fastlin.arrays import AnyArray, Indices, MatrixLike
from fastlin.checks import real_array
from fastlin.dataset import Dataset
from fastlin.designs import as_array


def read_features(model: BaseEstimator, X: MatrixLike, *, is_fit: bool) -> MatrixLike:
    """X as an array or a sparse matrix. A fit notes its columns, which later calls must match."""
    is_bare = type(X) is np.ndarray or isinstance(X, Dataset) or scipy.sparse.issparse(X)
    if is_bare and len(X.shape) == 2 and 0 not in X.shape and _is_real(X):
        if is_fit:
            model.n_features_in_ = X.shape[1]
            vars(model).pop("feature_names_in_", None)
        if X.shape[1] == model.n_features_in_ and not hasattr(model, "feature_names_in_"):
            return X  # scikit-learn's checks take longer than a small fit
    if isinstance(X, np.ma.MaskedArray):
        X = real_array("X", X)
    return as_array(
        validate_data(model, X, reset=is_fit, accept_sparse=True, ensure_all_finite=False)
    )


def _is_real(X: Any) -> bool:
    return isinstance(X, Dataset) or X.dtype.kind in "biuf"


def read_dataset(model: BaseEstimator, X: MatrixLike) -> Dataset:
    """The result of `read_features`, ready for the engine."""
    if isinstance(X, Dataset):
        return X
    data = Dataset.deferred(X)
    data.column_names = getattr(model, "feature_names_in_", None)
    return data


def read_targets(model: BaseEstimator, y: ArrayLike | None, *, many: bool = False) -> AnyArray:
    """A vector of numbers, or with `many` also a matrix with a column per target."""
    _require(model, y)
    if type(y) is not np.ndarray or y.dtype.kind not in "biuf" or y.size == 0 or y.ndim > 2:
        y = real_array("y", y) if isinstance(y, np.ma.MaskedArray) else y
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    assert isinstance(y, np.ndarray)
    return y if y.ndim == 1 or (many and y.ndim == 2) else column_or_1d(y, warn=True)


def read_labels(model: BaseEstimator, y: ArrayLike | None, n_rows: int) -> tuple[AnyArray, Indices]:
    """The sorted classes, and each row's place among them."""
    _require(model, y)
    labels = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"y has {len(labels)} entries, but X has {n_rows} rows.")
    if labels.dtype.kind in "biuf":
        low, high = labels.min(), labels.max()
        is_high = labels == high
        are_whole = float(low).is_integer() and float(high).is_integer()
        if are_whole and low < high and (is_high | (labels == low)).all():
            return np.array([low, high]), is_high.astype(np.intp)  # two classes need no sort
    if labels.dtype.kind not in "biuUS":
        check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
    classes = np.unique(labels)
    return classes, classes.searchsorted(labels)


def _require(model: BaseEstimator, y: object) -> None:
    if y is None:
        name = type(model).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
