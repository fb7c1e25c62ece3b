"""X, checked and prepared once."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlin import threads
from fastlin.arrays import Floats, Indices, MatrixLike
from fastlin.data.centring import Centred
from fastlin.data.checks import check_threads, row_index
from fastlin.data.conversion import as_array, as_design
from fastlin.data.design import Design
from fastlin.data.sparse import SparseDesign


class Dataset:
    """A matrix that is checked once, and keeps what fits on it can share.

    Pass it wherever `solve` and `solve_path` take X. It keeps the column statistics, the Gram
    matrix and the sparse transpose as fits come to need them. It reads X where it lies, so X must
    not change while the dataset is in use. Threads may share it.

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

    is_sample = False
    """Whether these are only some of the rows. It is then a `Sample`, which can reach the rest."""
    row_index: Any = None
    """That of the pandas frame that it was made from, against which y's is checked."""

    def __init__(self, X: MatrixLike, *, n_threads: int | None = None) -> None:
        self.row_index, X = row_index(X), as_array(X)
        with threads.team(check_threads("n_threads", n_threads), X.size):
            self._adopt(as_design(X))
            self.centred(None, True).columns()  # which checks every entry

    @classmethod
    def deferred(cls, X: MatrixLike, names: Sequence[Any] | None = None) -> Self:
        """A dataset on the result of `as_array`, whose first fit will check the entries."""
        return cls.around(as_design(X), names)

    @classmethod
    def around(cls, design: Design, names: Sequence[Any] | None = None) -> Self:
        """A dataset on a design that needs no more checks."""
        dataset = cls.__new__(cls)
        dataset._adopt(design, names)
        return dataset

    def _adopt(self, design: Design, names: Sequence[Any] | None = None) -> None:
        self.shape, self.size = (design.n_rows, design.n_columns), design.n_stored
        self.column_names = design.column_names = names
        self.design = self.full_design = design
        self.kept_columns: Indices | None = None
        """The columns that `design` has, if it left out empty ones."""
        # Very wide X, as from feature hashing, has mostly empty columns. Dropping them keeps the
        # cost of a fit in proportion to the stored entries. A sample cannot tell which are empty.
        is_very_wide = 2 * design.n_stored < self.shape[1] and not self.is_sample
        if is_very_wide and isinstance(design, SparseDesign):
            design.raise_on_faulty_entry()  # while columns still have the caller's numbers
            self.design, self.kept_columns = design.without_empty_columns()
        self._centred: dict[tuple[bool, bool], Centred] = {}

    def on_rows(self, rows: Indices) -> Dataset:
        """A dataset on a copy of these rows."""
        return Dataset.around(self.full_design.take_rows(rows), self.column_names)

    def on_columns(self, columns: ArrayLike) -> Dataset:
        """A dataset on a copy of these columns (numbers or a mask), with what is known of them."""
        try:
            chosen = np.arange(self.shape[1])[np.asarray(columns)]
        except IndexError as error:
            raise ValueError(
                f"columns must be a mask, or numbers of columns of X: {error}"
            ) from error
        if chosen.ndim != 1 or not 0 < len(chosen) == len(set(chosen.tolist())):
            raise ValueError("columns must name at least one column, and none twice.")
        names = range(self.shape[1]) if self.column_names is None else self.column_names
        part = Dataset.around(self.full_design.take_columns(chosen), [names[j] for j in chosen])
        part.row_index = self.row_index
        if self.kept_columns is None and part.kept_columns is None:
            part._centred = {
                key: known.restricted(chosen, part.design)
                for key, known in self._centred.copy().items()
            }
        return part

    def with_centred(self, centred: Centred) -> Dataset:
        """The same X, for fits under the weights that `centred` has."""
        other = copy.copy(self)
        other._centred = {(centred.is_uniform, centred.fit_intercept): centred}
        return other

    def centred(self, weights: Floats | None, fit_intercept: bool) -> Centred:
        """X under these normalised weights. The unweighted and the last weighted form are kept."""
        key = weights is None, fit_intercept
        known = self._centred.get(key)
        if known is None or not (weights is None or np.array_equal(weights, known.weights)):
            known = self._centred[key] = Centred(self.design, weights, fit_intercept)
        return known
