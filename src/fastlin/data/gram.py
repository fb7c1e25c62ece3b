"""X'X in place of X."""

import functools
import math

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data import checks
from fastlin.data.dataset import Dataset

SMALLEST_PIVOT = 1e-13  # of the matrix with a unit diagonal; a smaller one is rounding
NOTABLE = 1e-3  # a unit column's part in another; a warning names no column with a smaller one


class Gram:
    """The matrix X'X, which `solve` and `solve_path` take in place of X, with X'y in place of y.

    It serves least squares with ``fit_intercept=False``: centre X and y first for an intercept.
    As y'y is not known, `objective` lacks a constant, which is the loss of the unpenalised fit.
    X'X cannot tell apart columns that share over six digits. If that matters, the fit warns.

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
        tiny = self._rounding = _rounding_of(given)
        packed, pivots, rank, _ = scipy.linalg.lapack.dpstrf(unit, tol=tiny)
        root = np.zeros((max(rank, 1), len(unit)))
        root[:rank, pivots - 1] = np.triu(packed[:rank])
        if not np.abs(root.T @ root - unit).max() <= 1e3 * tiny:
            raise ValueError("The Gram matrix must be symmetric and positive semi-definite.")
        self._kept, self._root, self._scales = pivots[:rank] - 1, root * scales, scales
        self.data = Dataset(self._root * math.sqrt(len(root)))
        """A few rows whose mean products are those of X."""

    def targets(self, products: ArrayLike) -> tuple[Floats, Floats]:
        """The y for those rows that has these products with them, and the mean products it misses.

        It misses some if columns differ only past their seventh digit. X'X then takes them to be
        dependent, as it squares their difference, while X'y still tells them apart.
        """
        given = checks.real_array("X'y", products)
        means = checks.check_vector("X'y", given, self.data.shape[1], "column") / self._n_rows
        if not len(self._kept):
            return np.zeros(1), np.zeros(len(means))
        triangle, scales = self._root[:, self._kept], self._scales
        y = scipy.linalg.solve_triangular(triangle, means[self._kept], trans="T")
        if len(y) == len(means):
            return y * math.sqrt(len(y)), np.zeros(len(means))
        missed = means - y @ self._root
        coef = scipy.linalg.solve_triangular(triangle, y) * scales[self._kept]
        rounding = max(self._rounding, _rounding_of(given)) * (
            np.linalg.norm(y) + np.linalg.norm(coef)
        )
        is_real = np.abs(missed) > rounding * scales * np.linalg.norm(self._parts, axis=0)
        return y * math.sqrt(len(y)), np.where(is_real, missed, 0.0)

    def columns_like(self, is_chosen: AnyArray) -> Indices:
        """The chosen columns, and those that they are mainly combinations of."""
        partners = self._kept[(np.abs(self._parts[:, is_chosen]) > NOTABLE).any(axis=1)]
        return np.union1d(partners, np.flatnonzero(is_chosen))

    @functools.cached_property
    def _parts(self) -> Floats:
        """Each unit column as a combination of the kept ones."""
        unit = self._root / self._scales
        return scipy.linalg.solve_triangular(unit[:, self._kept], unit)


def _rounding_of(given: AnyArray) -> float:
    """The relative error of long sums in the precision of this array."""
    return max(SMALLEST_PIVOT, 30 * float(np.finfo(np.result_type(given, np.float32)).eps))
