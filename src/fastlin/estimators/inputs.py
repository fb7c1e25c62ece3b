"""Reading X and y under scikit-learn's conventions. The engine checks the values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from fastlin.arrays import AnyArray, Floats, Indices, MatrixLike
from fastlin.data.checks import (
    LARGEST_MAGNITUDE,
    check_flag,
    check_vector,
    complete_array,
    is_dask,
    real_array,
    refuse_dask,
)
from fastlin.data.conversion import as_array, as_design
from fastlin.data.dataset import Dataset
from fastlin.data.dense import DenseDesign
from fastlin.data.sparse import SparseDesign
from fastlin.estimators import frames


def read_features(model: BaseEstimator, X: MatrixLike, *, is_fit: bool) -> MatrixLike:
    """X as an array, a sparse matrix or a dataset. A fit notes its columns, for later calls."""
    known = vars(model)
    earlier_levels = known.get("_levels", {})
    if is_fit:
        for name in "feature_names_in_", "coef_names_", "_other_names", "_levels", "n_passes_":
            known.pop(name, None)
    is_bare = type(X) is np.ndarray or isinstance(X, Dataset) or scipy.sparse.issparse(X)
    if is_bare and len(X.shape) == 2 and 0 not in X.shape and _is_real(X):
        if is_fit:
            model.n_features_in_ = X.shape[1]
        if X.shape[1] == count_coefficients(model) and (
            "feature_names_in_" not in known or isinstance(X, Dataset)
        ):
            return X  # scikit-learn's checks take longer than a small fit
    if isinstance(X, Dataset):
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(model).__name__} is expecting "
            f"{count_coefficients(model)}."
        )
    refuse_dask("X", X)
    if (frame := frames.as_frame(X)) is not None:
        return _read_frame(model, frame, is_fit, earlier_levels)
    if "_levels" in known:
        raise ValueError("The model was fitted on a frame with categorical columns; pass a frame.")
    if isinstance(X, np.ma.MaskedArray):
        X = real_array("X", X)
    return as_array(
        validate_data(model, X, reset=is_fit, accept_sparse=True, ensure_all_finite=False)
    )


def _read_frame(
    model: BaseEstimator, frame: Any, is_fit: bool, earlier_levels: frames.Levels
) -> Dataset:
    if (known := fitted_names(model)) is not None:
        frame = frames.in_order(frame, known)
    else:
        validate_data(model, frame.to_native(), reset=is_fit, skip_check_array=True)
    if is_fit and (found := frames.find_levels(frame)):
        model._levels = found
        if check_flag("warm_start", vars(model).get("warm_start", False)):
            # The same labels keep their order, so that each starts from its own coefficient.
            for place, labels in earlier_levels.items():
                if set(labels) == set(found.get(place, ())):
                    found[place] = labels
    levels = vars(model).get("_levels", {})
    names = frames.encoded_names(frame.columns, levels)
    if is_fit:
        note_names(model, frame.columns)
        model.coef_names_ = _as_text(names)
    return Dataset.deferred(as_array(frames.encode(frame, levels)), names)


def _as_text(names: Sequence[Any]) -> AnyArray:
    return np.array([str(name) for name in names], object)


def note_names(model: BaseEstimator, columns: Sequence[Any]) -> None:
    """scikit-learn keeps `feature_names_in_` for strings, but other names must be matched too."""
    if all(type(name) is str for name in columns):
        model.feature_names_in_ = np.array(columns, object)
    else:
        model._other_names = [str(name) for name in columns]


def fitted_names(model: BaseEstimator) -> Sequence[str] | None:
    """The columns of the fit as strings, if it was on a frame."""
    names: Sequence[str] | None = vars(model).get("feature_names_in_")
    return vars(model).get("_other_names") if names is None else names


def in_fitted_order(model: BaseEstimator, X: Any) -> Any:
    """A frame, in memory or on Dask, with its columns as in the fit. Any other X is unchanged."""
    if (names := fitted_names(model)) is None or not hasattr(type(X), "columns"):
        return X
    if is_dask(X):
        return X[[X.columns[place] for place in frames.places_of(X.columns, names)]]
    frame = frames.as_frame(X)
    return X if frame is None else frames.in_order(frame, names).to_native()


def admit_new_levels(model: BaseEstimator, X: MatrixLike) -> Indices | None:
    """Add the levels that are new in X. If there are any, returns where each coefficient moves."""
    if "_levels" not in vars(model) or is_dask(X):
        return None
    if (frame := frames.as_frame(in_fitted_order(model, X))) is None:
        return None
    levels, places = frames.extend_levels(frame, model._levels)
    if levels == model._levels:
        return None
    names = frames.encoded_names(frame.columns, levels)
    model._levels, model.coef_names_ = levels, _as_text(names)
    return places


def count_coefficients(model: BaseEstimator) -> int:
    """How many coefficients give one score. A categorical column has one for each level."""
    return len(model.coef_names_) if "_levels" in vars(model) else int(model.n_features_in_)


def _is_real(X: Any) -> bool:
    return isinstance(X, Dataset) or X.dtype.kind in "biuf"


def read_dataset(X: MatrixLike) -> Dataset:
    """The result of `read_features`, ready for the engine."""
    return X if isinstance(X, Dataset) else Dataset.deferred(X)


def check_entries(data: Dataset) -> None:
    """Raise now if an entry is faulty. An error from a part of X would name the wrong row."""
    data.centred(None, False).columns()


def read_targets(model: BaseEstimator, y: ArrayLike | None, *, many: bool = False) -> AnyArray:
    """A vector of numbers, or with `many` also a matrix with a column per target."""
    _require(model, y)
    if type(y) is not np.ndarray or y.dtype.kind not in "biuf" or y.size == 0 or y.ndim > 2:
        y = real_array("y", y) if isinstance(y, np.ma.MaskedArray) else _complete(y)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    assert isinstance(y, np.ndarray)
    return y if y.ndim == 1 or (many and y.ndim == 2) else column_or_1d(y, warn=True)


def read_checked_targets(
    model: BaseEstimator, y: ArrayLike | None, n_rows: int, *, many: bool = False
) -> Floats:
    """`read_targets`, with the engine's checks, for a fit that uses y before the engine sees it."""
    targets = read_targets(model, y, many=many)
    if targets.ndim == 1:
        return check_vector("y", targets, n_rows, "row")
    return np.column_stack([check_vector("y", column, n_rows, "row") for column in targets.T])


def sum_of_weights(weights: Floats | None, n_rows: int) -> float:
    """The sum of the weights, where None means a weight of 1 for each row."""
    return float(n_rows if weights is None else weights.sum())


def read_labels(model: BaseEstimator, y: ArrayLike | None, n_rows: int) -> tuple[AnyArray, Indices]:
    """The sorted classes, and each row's place among them."""
    _require(model, y)
    labels = _complete(y)
    if type(labels) is not np.ndarray or labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"y has {len(labels)} entries, but X has {n_rows} rows.")
    if labels.dtype.kind in "biuf":
        low, high = labels.min(), labels.max()
        is_high = labels == high
        are_whole = float(low).is_integer() and float(high).is_integer()
        if are_whole and low < high and (is_high | (labels == low)).all():
            return np.array([low, high]), is_high.astype(np.intp)  # two classes need no sort
    if labels.dtype.kind not in "biuUS":
        if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError("y mixes strings with labels of other types; convert them to one.")
        check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
    classes = np.unique(labels)
    return classes, classes.searchsorted(labels)


def _complete(y: Any) -> Any:
    """Raises if y has a missing value. Sparse y is left for scikit-learn to refuse."""
    return y if scipy.sparse.issparse(y) else complete_array("y", y)


def _require(model: BaseEstimator, y: object) -> None:
    refuse_dask("y", y)
    if y is None:
        name = type(model).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def checked_rows(X: MatrixLike) -> MatrixLike:
    """The result of `read_features` as an array or a canonical CSR array. Raises if not finite."""
    design = X.full_design if isinstance(X, Dataset) else as_design(X)
    assert isinstance(design, DenseDesign | SparseDesign)
    values: Any = (
        design.array
        if isinstance(design, DenseDesign)
        else scipy.sparse.csr_array(design.to_scipy())
    )
    entries = values if isinstance(values, np.ndarray) else values.data
    if entries.size and not max(entries.max(), -entries.min()) <= np.float64(LARGEST_MAGNITUDE):
        design.raise_on_faulty_entry()
    return values
