"""X, checked and prepared once."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlin import threads
from fastlin.arrays import Floats, Indices, MatrixLike
from fastlin.centring import Centred
from fastlin.checks import check_threads
from fastlin.designs import Design, SparseDesign, as_array, as_design


class Dataset:
    """A matrix that is checked once, and keeps what fits on it can share.

    Pass it wherever `solve` and `solve_path` take X. It keeps the column statistics, the Gram
    matrix and the sparse transpose as fits come to need them. It reads X where it lies, so X must
    not change while the dataset is in use.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_rows, n_columns)
    n_threads : int, optional
        Threads for the checks, as in `solve`.

    Examples
    --------
    >>> from fastlin import Dataset, solve
    >>> data = Dataset([[0.0], [1.0], [2.0]])
    >>> [solve(data, y).coef.round(6) for y in ([1, 3, 5], [0, -1, -2])]
    [array([2.]), array([-1.])]
    """

    def __init__(self, X: MatrixLike, *, n_threads: int | None = None) -> None:
        X = as_array(X)
        with threads.team(check_threads("n_threads", n_threads), X.size):
            self._adopt(as_design(X))
            self.centred(None, True).columns()  # which checks every entry

    @classmethod
    def deferred(cls, X: MatrixLike) -> "Dataset":
        """A dataset on the result of `as_array`, whose first fit will check the entries."""
        return cls.around(as_design(X))

    @classmethod
    def around(cls, design: Design, names: Sequence[Any] | None = None) -> "Dataset":
        dataset = cls.__new__(cls)
        dataset._adopt(design)
        dataset.column_names = names
        return dataset

    def _adopt(self, design: Design) -> None:
        self.shape, self.size = (design.n_rows, design.n_columns), design.n_stored
        self.column_names: Sequence[Any] | None = None
        self.design = self.full_design = design
        self.kept_columns: Indices | None = None
        """The columns that `design` has, if it left out empty ones."""
        if isinstance(self.design, SparseDesign) and 2 * self.design.n_stored < self.shape[1]:
            self.design.raise_on_faulty_entry()  # while columns still have the caller's numbers
            self.design, self.kept_columns = self.design.without_empty_columns()
        self._centred: dict[tuple[bool, bool], Centred] = {}

    def on_rows(self, rows: Indices) -> "Dataset":
        """A dataset on a copy of these rows."""
        return self.around(self.full_design.take_rows(rows), self.column_names)

    def on_columns(self, columns: Indices) -> "Dataset":
        """A dataset on a copy of these columns, which keep their names or numbers."""
        names = range(self.shape[1]) if self.column_names is None else self.column_names
        return self.around(self.full_design.take_columns(columns), [names[j] for j in columns])

    def with_centred(self, centred: Centred) -> "Dataset":
        """The same X, for fits under the weights that `centred` has."""
        other = copy.copy(self)
        other._centred = {(centred.is_uniform, centred.fit_intercept): centred}
        return other

    def centred(self, weights: Floats | None, fit_intercept: bool) -> Centred:
        """X under these normalised weights. The last weights, and none, are remembered."""
        key = weights is None, fit_intercept
        known = self._centred.get(key)
        if known is None or not (weights is None or np.array_equal(weights, known.weights)):
            known = self._centred[key] = Centred(self.design, weights, fit_intercept)
        return known
