"""The polynomial kernel in long decimals, for the rare data on which `polynomial` fails too.

All powers of a 0/1 column are equal. Multiplied by the powers of a huge column, they give features
that are exactly collinear, and whose rounding errors a fit would take for signal. A pivoted
Cholesky factor of the kernel matrix, in enough digits, finds the true rank. The factor's columns
are features that can safely be rounded to float64.
"""

import decimal
import math
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from fastlin import threads
from fastlin.arrays import Floats, Indices, MatrixLike
from fastlin.kernel.points import Formula
from fastlin.kernel.polynomial import dense

SPARE_DIGITS = 80  # digits after the point, so that what is dropped is too small to affect any gap
NOISY_DIGITS = 25  # the last digits, where the factor's rounding errors may gather
MOST_PRODUCTS = 3e8  # products of decimals in one factor, which take a minute or two
BATCH_ROWS = 256  # rows scored at a time; Ctrl-C is noticed between batches

type Decimals = Any
"""An array of `Decimal` objects."""
_as_decimals = np.frompyfunc(Decimal, 1, 1)


def _values(formula: Formula, products: Decimals) -> Decimals:
    return (Decimal(formula.gamma) * products + Decimal(formula.coef0)) ** formula.degree


def _long_rows(X: MatrixLike) -> Decimals:
    return _as_decimals(dense(X).astype(np.float64))


class DecimalModel(NamedTuple):
    """Σ coef k(row, x) + intercept. A fitted model stores it as a dict, with decimals as text."""

    digits: int
    rows: Floats
    coef: list[list[str]]
    """For each of the rows and then for the intercept, a number for each score."""

    def scores(self, formula: Formula, X: MatrixLike) -> Floats:
        parts = []
        with decimal.localcontext(decimal.Context(self.digits)):
            rows, coef = _long_rows(self.rows), _as_decimals(np.array(self.coef, object))
            for start in range(0, X.shape[0], BATCH_ROWS):
                threads.checkpoint()
                values = _values(formula, _long_rows(X[start : start + BATCH_ROWS]) @ rows.T)
                parts.append((values @ coef[:-1] + coef[-1]).astype(np.float64))
        return np.concatenate(parts)


def is_affordable(degree: int, shape: tuple[int, int], n_basis: int) -> bool:
    n_rows, n_columns = shape
    rank = min(math.comb(n_columns + degree, degree), n_basis)
    return n_rows * rank * (rank / 2 + 2 * n_columns) <= MOST_PRODUCTS


class DecimalFactor:
    """Orthonormal coordinates of the rows of X, in the span of its first `n_basis` rows.

    With an intercept, each point is taken relative to the first, so the basis spans only
    differences of rows. `is_whole` asks for the span of the rows themselves. For that, one more
    point stands for the origin of the feature space, and may become the last pivot.
    """

    def __init__(
        self, formula: Formula, X: MatrixLike, n_basis: int, has_intercept: bool, is_whole: bool
    ) -> None:
        self._formula, self._X = formula, dense(X).astype(np.float64)
        largest = formula.gamma * np.square(self._X).sum(axis=1).max() + formula.coef0
        self._digits = SPARE_DIGITS + math.ceil(formula.degree * math.log10(1 + largest))
        self._zero = len(self._X)
        self._origin = 0 if has_intercept else self._zero
        self._pivots: list[int] = []
        with decimal.localcontext(decimal.Context(self._digits)):
            self._rows = _long_rows(self._X)
            self._at_origin = self._kernel(self._origin)
            self._factor(n_basis, has_intercept and is_whole)

    def _kernel(self, point: int) -> Decimals:
        """This point's kernel values against every row, and then against the origin."""
        values = np.full(self._zero + 1, Decimal(0))
        if point != self._zero:
            values[:-1] = _values(self._formula, self._rows @ self._rows[point])
        return values

    def _factor(self, n_basis: int, spans_zero: bool) -> None:
        at_origin = self._at_origin
        rest: Decimals = np.full(self._zero + 1, Decimal(0))
        rest[:-1] = _values(self._formula, (self._rows**2).sum(axis=1))
        noise = rest.max().scaleb(NOISY_DIGITS - self._digits)
        rest += at_origin[self._origin] - 2 * at_origin
        self._columns: Decimals = np.full((len(rest), 0), Decimal(0))

        def add(pivot: int) -> None:
            threads.checkpoint()
            column = self._kernel(pivot) - at_origin
            column -= column[self._origin] + self._columns @ self._columns[pivot]
            column /= rest[pivot].sqrt()
            rest[:] -= column * column
            self._columns = np.column_stack([self._columns, column])
            self._pivots.append(pivot)

        while rest[pivot := int(rest[:n_basis].argmax())] > noise:
            add(pivot)
        if spans_zero and rest[self._zero] > noise:
            add(self._zero)

    def features(self) -> Floats:
        """The factor in float64, or one column of zeros if its rank is 0."""
        found = self._columns[:-1].astype(np.float64)
        return np.asarray(found if self._pivots else np.zeros((self._zero, 1)))

    def model(self, coef: Floats, intercept: Floats) -> tuple[DecimalModel, Indices]:
        """A linear model on `features` as a kernel model on a few rows, and those rows' numbers."""
        pivots, lower = self._pivots, self._columns[self._pivots]
        with decimal.localcontext(decimal.Context(self._digits)):
            dual = _as_decimals(coef[: len(pivots)])
            for k in reversed(range(len(pivots))):
                dual[k] = (dual[k] - lower[k + 1 :, k] @ dual[k + 1 :]) / lower[k, k]
            points = np.array([*pivots, self._origin])
            dual = np.vstack([dual, -dual.sum(axis=0)])
            shifted = _as_decimals(intercept) - self._at_origin[points] @ dual
        is_row = points != self._zero
        text = [list(map(str, numbers)) for numbers in (*dual[is_row], shifted)]
        return DecimalModel(self._digits, self._X[points[is_row]], text), points[is_row]
