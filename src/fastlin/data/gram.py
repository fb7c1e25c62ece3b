"""X'X in place of X."""

import math

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from fastlin.arrays import Floats
from fastlin.data import checks
from fastlin.data.dataset import Dataset

SMALLEST_PIVOT = 1e-13  # of the matrix with a unit diagonal; a smaller one is rounding


class Gram:
    """The matrix X'X, which `solve` and `solve_path` take in place of X, with X'y in place of y.

    It serves least squares with ``fit_intercept=False``: centre X and y first for an intercept.
    As y'y is not known, `objective` lacks a constant, which is the loss of the unpenalised fit.

    Parameters
    ----------
    matrix : array of shape (n_columns, n_columns)
    n_rows : float
        The rows of X, or their total weight.

    Examples
    --------
    >>> from fastlin import Gram, penalties, solve
    >>> solve(Gram([[2.0]], 2), [6.0], penalty=penalties.L1(1.0), fit_intercept=False).coef.round(6)
    array([2.])
    """

    def __init__(self, matrix: ArrayLike, n_rows: float) -> None:
        given = checks.real_array("The Gram matrix", matrix)
        if given.ndim != 2 or not 0 < len(given) == given.shape[1]:
            raise ValueError(f"The Gram matrix must be square; its shape is {given.shape}.")
        self._n_rows = checks.check_number("n_rows", n_rows, is_open=True)
        means = checks.check_vector("The Gram matrix", given.ravel()).reshape(given.shape) / n_rows
        scales = np.sqrt(np.abs(means.diagonal()))
        scales[scales == 0] = 1
        unit = means / scales / scales[:, None]
        tiny = max(SMALLEST_PIVOT, 30 * np.finfo(np.result_type(given, np.float32)).eps)
        packed, pivots, rank, _ = scipy.linalg.lapack.dpstrf(unit, tol=tiny)
        root = np.zeros((max(rank, 1), len(unit)))
        root[:rank, pivots - 1] = np.triu(packed[:rank])
        if not np.abs(root.T @ root - unit).max() <= 1e3 * tiny:
            raise ValueError("The Gram matrix must be symmetric and positive semi-definite.")
        self._kept, self._root = pivots[:rank] - 1, root * scales
        self.data = Dataset(self._root * math.sqrt(len(root)))
        """A few rows whose mean products are those of X."""

    def targets(self, products: ArrayLike) -> Floats:
        """The y for those rows that has these products with them."""
        means = checks.check_vector("X'y", products, self.data.shape[1], "column") / self._n_rows
        if not len(self._kept):
            return np.zeros(1)
        y = scipy.linalg.solve_triangular(self._root[:, self._kept], means[self._kept], trans="T")
        return np.asarray(y * math.sqrt(len(y)))
