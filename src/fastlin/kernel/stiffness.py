"""Whether a polynomial kernel's matrix keeps enough digits for a fit, or it must be expanded.

A problem's stiffness is a typical k(x, x) times the sum of the rows' costs (C s, or s / alpha). It
estimates the condition number, and so how much the rounding of kernel values is magnified.
"""

import math

import numpy as np

from fastlin.arrays import Floats, Indices, MatrixLike
from fastlin.data.conversion import as_design
from fastlin.kernel.points import Formula
from fastlin.kernel.polynomial import Expansion, count_levels

FAR = 30  # squared mean over variance, for a column far from zero; data in [0, 1] stay below it
UNSCALED_VALUE = 1e4  # a typical kernel value that standardised columns seldom reach
# Of the kernel; the features are its square root, and solvers take up to 1e100.
LARGEST_VALUE = 1e180
MOST_DEGREE = 30  # of an expansion; its long decimals take seconds by then
CHEAP_RANK = 600  # features; a linear fit on so few is about as fast as one on the kernel matrix
MOST_RANK = 5000  # features; a linear fit on more takes many minutes
# The stiffness from which to expand: on a Nyström basis, up to CHEAP_RANK, and on centred columns.
NYSTROM_STIFFNESS = 1e5  # whitening drops what is below 1e-12, which must not reach a gap of 1e-6
CHEAP_STIFFNESS = 1e8  # half the digits are gone
UNSCALED_STIFFNESS = 1e11  # columns near zero lose less, and their solvers say when it is too much


def is_mild(formula: Formula, X: MatrixLike, n_rows: int, total_cost: float) -> bool:
    """Whether a quick bound shows the stiffness on any `n_rows` rows to be harmless.

    It spares small fits the cost of a `Stiffness`.
    """
    _, gamma, degree, coef0 = formula
    entries = (X if isinstance(X, np.ndarray) else X.data).astype(np.float64, copy=False)
    base = gamma * float(np.vdot(entries, entries)) / n_rows + abs(coef0)
    return not degree or bool(base * total_cost ** (1 / degree) < NYSTROM_STIFFNESS ** (1 / degree))


class Stiffness:
    def __init__(self, formula: Formula, X: MatrixLike, rows: Indices, total_cost: float) -> None:
        self._formula, self._X, self._rows = formula, X, rows
        shares = np.zeros(X.shape[0])
        shares[rows] = 1 / len(rows)
        self._moments: Floats = np.asarray(as_design(X).moments(shares))
        means, squares = self._moments[0] ** 2, self._moments[1]
        is_far = means > FAR * (squares - means)
        _, gamma, degree, coef0 = formula
        self._is_far = bool(gamma and degree) and (
            means.sum() > FAR * (squares - means).sum() or (gamma * means[is_far] > FAR).any()
        )
        with np.errstate(over="ignore"):
            self._typical = float((gamma * squares.sum() + abs(coef0)) ** degree)
        self._value = self._typical * total_cost

    def refuse_whitening(self) -> None:
        """Raise where Nyström whitening would drop real directions, and certify what is left."""
        if self._is_far and self._value > NYSTROM_STIFFNESS and self._typical <= LARGEST_VALUE:
            raise ValueError(
                "This polynomial kernel loses its digits on columns so far from zero. Centre and "
                f"scale X, or set n_components with a degree of at most {MOST_DEGREE}."
            )

    def expansion(
        self, n_components: int | None, has_intercept: bool, most: float
    ) -> Expansion | None:
        """The expansion to fit on, or None to use the kernel matrix.

        The matrix serves up to a stiffness of `most`, or less where an expansion is cheap. It also
        has to serve where no expansion is possible or affordable.
        """
        _, gamma, degree, coef0 = self._formula
        is_unscaled = self._typical > UNSCALED_VALUE and self._value > UNSCALED_STIFFNESS
        if not (self._is_far or (is_unscaled and coef0 >= 0)):
            return None
        if not (gamma and 1 <= degree <= MOST_DEGREE and self._typical <= LARGEST_VALUE):
            return None
        n_columns, n_basis = self._X.shape[1], min(n_components or math.inf, len(self._rows))
        n_levels = count_levels(degree, n_columns, int(n_basis))
        rank = min(math.comb(n_columns + degree - (coef0 == 0), degree), n_basis)
        if n_components is not None:
            most = NYSTROM_STIFFNESS
        elif rank <= CHEAP_RANK:
            most = CHEAP_STIFFNESS
        elif rank > MOST_RANK or not self._is_far:
            return None
        if self._value <= most:
            return None
        X = self._X[self._rows]
        return Expansion.of(self._formula, X, self._moments, n_levels, has_intercept)
