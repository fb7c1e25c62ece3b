"""A subset's factor by QR of its columns, for where a Gram matrix cannot tell them apart."""

from collections.abc import Sequence

import numpy as np

from fastlin.arrays import Floats, Indices
from fastlin.data.factor import NULL_RESIDUAL
from fastlin.objective.problem import Problem

COLUMNS_AT_ONCE = 64  # columns copied to a dense array at a time, which bounds the memory


class Projection:
    """The projection onto some columns, centred and weighted by the rows' `curvatures`."""

    def __init__(self, problem: Problem, columns: Sequence[int], curvatures: Floats) -> None:
        self._problem, self._roots = problem, np.sqrt(curvatures)[:, None]
        chosen = self._weighted(np.array(columns, np.intp))
        ones = self._roots[:, : int(problem.fit_intercept)]
        self._basis, triangle = np.linalg.qr(np.hstack([ones, chosen]))
        self._own = slice(ones.shape[1], None)
        self.triangle = triangle[self._own, self._own]
        """The upper factor of the chosen columns' Hessian."""

    def _weighted(self, columns: Indices) -> Floats:
        design = self._problem.design
        if not len(columns):
            return np.empty((design.n_rows, 0))
        return np.asarray(design.take_columns(columns).to_array(0, design.n_rows) * self._roots)

    def rows(self) -> Floats:
        """The coordinates of every column of X in an orthonormal basis of the chosen columns."""
        weighted = np.ascontiguousarray(self._basis[:, self._own] * self._roots)
        return np.array(self._problem.design.combine_many(weighted, "F").T, order="C")

    def remainders(self, columns: Indices, slopes: Floats) -> tuple[Floats, Floats]:
        """For each column's residual from the projection: its squared norm, and its dot `slopes`.

        The norm is given as infinite where only rounding is left, so that the column gains nothing.
        """
        squares, products = np.empty((2, len(columns)))
        scaled = slopes / np.maximum(self._roots[:, 0], 1e-100)
        for first in range(0, len(columns), COLUMNS_AT_ONCE):
            run = slice(first, first + COLUMNS_AT_ONCE)
            left = self._weighted(columns[run])
            rounding = NULL_RESIDUAL**2 * np.einsum("ij,ij->j", left, left)
            for _ in range(2):  # the first round leaves its own rounding in the span
                left -= self._basis @ (self._basis.T @ left)
            own = np.einsum("ij,ij->j", left, left)
            squares[run], products[run] = np.where(own > rounding, own, np.inf), scaled @ left
        return squares, products
