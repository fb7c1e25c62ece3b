"""Features for models that are shared by all groups and adjusted for each."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from fastlin.arrays import AnyArray, Indices, MatrixLike
from fastlin.data import checks
from fastlin.data.conversion import as_array, as_design
from fastlin.data.sparse import SparseDesign
from fastlin.estimators.calls import all_or_nothing
from fastlin.estimators.coefficients import as_configured_csr
from fastlin.estimators.inputs import in_fitted_order, note_names
from fastlin.estimators.parameters import parameters


@parameters
class GlobalLocalFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Gives each row its features, and a copy of them in a block that belongs to its group.

    A linear model on the result has shared coefficients plus a correction for each group, which its
    penalty keeps small where a group has little data (Daumé, 2007). Only the pairs of a group and
    a feature that are non-zero in training get a column, so an unseen group gets the shared model.

    Parameters
    ----------
    group_column : int or str, optional
        The position or name of the column of X that holds each row's group. It is not a feature.
        Without it, pass `groups` to each method.
    local_scale : float
        Multiplies the copies. Under an L2 penalty, they are penalised 1 / local_scale² as much.

    Attributes
    ----------
    groups_ : array of shape (n_groups,)
    pairs_ : array of shape (n_pairs, 2)
        For each local column, its place in `groups_` and its feature.

    Examples
    --------
    >>> from fastlin import GlobalLocalFeatures
    >>> features = GlobalLocalFeatures(local_scale=0.5).fit([[1, 0], [0, 1]], groups=["a", "b"])
    >>> features.transform([[2, 4], [2, 4]], groups=["b", "new"]).toarray()
    array([[2., 4., 0., 2.],
           [2., 4., 0., 0.]])
    """

    group_column: int | str | None = None
    _: KW_ONLY
    local_scale: float = 1.0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @all_or_nothing
    def fit(self, X: MatrixLike, y: object = None, groups: ArrayLike | None = None) -> Self:
        """Note which features each group uses."""
        checks.check_number("local_scale", self.local_scale)
        features, labels = self._read(X, groups, is_fit=True)
        self.groups_, codes = np.unique(labels, return_inverse=True)
        keys = np.unique(_keys(features, codes))
        self.pairs_ = np.column_stack(np.divmod(keys, features.shape[1]))
        return self

    def transform(self, X: MatrixLike, groups: ArrayLike | None = None) -> Any:
        """In CSR form: the features, and then a column for each of `pairs_`."""
        check_is_fitted(self)
        features, labels = self._read(X, groups, is_fit=False)
        seen, inverse = np.unique(labels, return_inverse=True)
        code_of = {group: code for code, group in enumerate(self.groups_.tolist())}
        codes = np.array([code_of.get(group, -1) for group in seen.tolist()])[inverse]
        keys, known = _keys(features, codes), self.pairs_ @ [features.shape[1], 1]
        places = known.searchsorted(keys)
        # The appended key is below every real one, so keys past the last known pair match nothing.
        is_known = np.append(known, -1 - features.shape[1])[places] == keys
        pointers = np.append(0, is_known.cumsum())[features.indptr]
        arrays = self.local_scale * features.data[is_known], places[is_known], pointers
        local = scipy.sparse.csr_array(arrays, (features.shape[0], len(known)))
        return as_configured_csr(scipy.sparse.hstack([features, local], format="csr"))

    def fit_transform(
        self, X: MatrixLike, y: object = None, groups: ArrayLike | None = None
    ) -> Any:
        return self.fit(X, groups=groups).transform(X, groups)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> AnyArray:
        """The features' names, and then ``name[group]`` for each pair."""
        check_is_fitted(self)
        known = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        names = np.asarray(known if input_features is None else input_features).tolist()
        if len(names) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to {self.n_features_in_}.")
        if self.group_column is not None:
            del names[self._group_position()]
        return np.array(names + [f"{names[j]}[{self.groups_[k]}]" for k, j in self.pairs_], object)

    def _group_position(self) -> int:
        column, names = self.group_column, list(getattr(self, "feature_names_in_", []))
        if isinstance(column, str) and column in names:
            return names.index(column)
        if (
            isinstance(column, int | np.integer)
            and -self.n_features_in_ <= column < self.n_features_in_
        ):
            return int(column % self.n_features_in_)
        raise ValueError(f"group_column is {column!r}, which is no column of X.")

    def _read(self, X: MatrixLike, groups: Any, is_fit: bool) -> tuple[Any, AnyArray]:
        if (groups is None) == (self.group_column is None):
            raise ValueError("Give the groups in one way: set group_column, or pass groups.")
        checks.refuse_dask("X", X)
        checks.check_row_order({"X": X, "groups": groups})
        if not is_fit:
            X = in_fitted_order(self, X)
        else:
            self.__dict__.pop("_other_names", None)
            if hasattr(X, "columns"):
                note_names(self, list(X.columns))
        if scipy.sparse.issparse(X):
            SparseDesign.checked(as_array(X))  # before SciPy's unchecked loops read it
        if hasattr(X, "columns") and groups is None:  # a frame, whose groups need not be numbers
            validate_data(self, X, reset=is_fit, skip_check_array=True)
            name = X.columns[self._group_position()]
            X, groups = X[[other for other in X.columns if other != name]], X[name]
        else:
            X = validate_data(
                self, X, reset=is_fit, accept_sparse="csr", dtype="numeric", ensure_all_finite=False
            )
            if groups is None:
                is_group = np.arange(X.shape[1]) == self._group_position()
                X, groups = X[:, ~is_group], scipy.sparse.csr_array(X[:, is_group]).toarray()[:, 0]
        labels, X = checks.complete_array("groups", groups), as_array(X)
        if labels.shape != X.shape[:1]:
            raise ValueError(f"groups has shape {labels.shape}, but X has {X.shape[0]} rows.")
        as_design(X).raise_on_faulty_entry()
        features = scipy.sparse.csr_array(X, dtype=np.float64, copy=True)
        features.sum_duplicates()
        features.eliminate_zeros()
        return features, labels


def _keys(features: Any, codes: Indices) -> Indices:
    """One number for the group and the feature of each stored entry."""
    keys: Indices = codes.astype(np.int64).repeat(np.diff(features.indptr)) * features.shape[1]
    return np.asarray(keys + features.indices)
