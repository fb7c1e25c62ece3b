"""The forms that `coef_` takes: sparse, and with one entry per feature for feature selection."""

import sys
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from fastlin.arrays import Floats
from fastlin.estimators.frames import Levels, level_columns

IMPORTANCE_READER = "_get_feature_importances"  # serves SelectFromModel, RFE and RFECV


def as_configured_csr(values: Any) -> Any:
    """A CSR array or matrix, whichever scikit-learn's `sparse_interface` asks for."""
    if get_config()["sparse_interface"] == "sparray":
        return scipy.sparse.csr_array(values)
    return scipy.sparse.csr_matrix(values)


def as_dense(coef: Any) -> Floats:
    return np.asarray(coef.toarray() if hasattr(coef, "toarray") else coef)


def per_feature(coef: Floats, levels: Levels) -> Floats:
    """Each categorical column's coefficients replaced by their range.

    The range is the most that the column can move a score. It is the same for any baseline, and
    for two levels it is the size of a dummy's coefficient.
    """
    merged, is_kept = np.array(coef, np.float64), np.ones(coef.shape[-1], bool)
    for span in level_columns(levels):
        merged[..., span.start] = np.ptp(coef[..., span], axis=-1)
        is_kept[span.start + 1 : span.stop] = False
    return merged[..., is_kept]


class Coefficients:
    """The attribute `coef_`: stored on the model, or computed by the method that this decorates.

    `coef_` has an entry for each level of a categorical column. scikit-learn's feature selectors
    expect an entry per column of the frame, and offer a model no other way to answer them. So the
    one function through which they read `coef_` gets `per_feature`, and other readers get it whole.
    """

    def __init__(self, compute: Callable[[Any], Any] | None = None) -> None:
        self._compute = compute

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        known = model.__dict__
        if self._compute is not None:
            coef = self._compute(model)
        elif (coef := known.get("coef_")) is None:
            raise AttributeError(f"This {type(model).__name__} has no coef_ until it is fitted.")
        if "_levels" in known and sys._getframe(1).f_code.co_name == IMPORTANCE_READER:
            return per_feature(as_dense(coef), known["_levels"])
        return coef

    def __set__(self, model: Any, coef: Any) -> None:
        if self._compute is not None:
            raise AttributeError(f"The coef_ of {type(model).__name__} cannot be assigned.")
        model.__dict__["coef_"] = coef

    def __delete__(self, model: Any) -> None:
        if model.__dict__.pop("coef_", None) is None:
            raise AttributeError("coef_")


class Sparsifiable:
    coef_: Any
    _dense_coef: Callable[[], Floats]

    def sparsify(self) -> Self:
        """Store `coef_` in CSR form, which is smaller if most of it is zero."""
        check_is_fitted(self)
        self.coef_ = as_configured_csr(self._dense_coef())
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        check_is_fitted(self)
        self.coef_ = self._dense_coef()
        return self
