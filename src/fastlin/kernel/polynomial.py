"""The polynomial kernel in a form that keeps its digits on columns far from zero.

There, every value of (gamma x·z + coef0)^d is huge and nearly the same, and what tells the rows
apart is lost to rounding. Scale the rows by √gamma, and reflect them so that their centre lies on
the first axis, at R. A row is then (R + s, u), where s and u are small, and the kernel is exactly

    Σ_j C(d, j) (u·u')^j ((R + s) (R + s') + coef0)^(d - j)

Call each term a level. Its first factor is a dot product of monomials in u. Its second is a kernel
in one variable, which is factored here, in long decimals, into polynomials in s. The products of
the two are features whose sizes differ vastly, but each of which is accurate to its own last digit.
Levels with too many monomials stay a kernel, the tail, from which the huge terms are absent.
"""

import decimal
import functools
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.linalg
import scipy.sparse

from fastlin.arrays import EPSILON, Floats, Indices, MatrixLike
from fastlin.kernel.points import WORK_PER_VALUE, Formula, Points, Tiles

DECIMAL_DIGITS = 700  # enough to survive cancellation across the whole range of float64
MONOMIALS_PER_BASIS_ROW = 2  # a level with more has a well-conditioned kernel matrix on the basis
FEW_MONOMIALS = 500  # a level with no more than this is cheap to write out for any basis
DEPENDENT = 20 * EPSILON  # of the rows that it mixes; a smaller remainder is rounding error


def count_levels(degree: int, n_columns: int, n_basis: int) -> int:
    """How many levels are small enough to be written out as features."""
    most = max(MONOMIALS_PER_BASIS_ROW * n_basis, FEW_MONOMIALS)
    sizes = (math.comb(n_columns + level - 2, level) for level in range(1, degree + 1))
    return 1 + sum(size <= most for size in sizes)


class Expansion(NamedTuple):
    """The coordinates and polynomials of the expanded kernel. Fitted models store it as a dict."""

    gamma: float
    degree: int
    coef0: float
    far: Indices
    """The columns that are centred and reflected. The others are left alone, and stay sparse."""
    centre: Floats
    mirror: Floats
    """The unit normal of the reflection."""
    radius: float
    axes: Floats
    """The monomials are in u @ axes, whose columns are not collinear as those of u may be."""
    polynomials: list[Floats]
    """For each level of features, a column of coefficients for each of its polynomials in s."""
    signs: list[Floats]
    """The sign of each polynomial's term in the kernel. A negative coef0 makes some negative."""
    constants: Floats
    """The huge constant terms of level 0, if they were left out for an intercept to absorb."""

    @classmethod
    def of(
        cls, formula: Formula, X: MatrixLike, moments: Floats, n_levels: int, has_intercept: bool
    ) -> Self:
        """`moments` are the means of the columns and of their squares."""
        _, gamma, degree, coef0 = formula
        means, squares = moments
        order = np.argsort(-np.abs(means), kind="stable")
        is_far = 2 * means[order] ** 2 > squares[order]  # the mean exceeds the spread
        far = order[is_far] if is_far.any() else order[:1]
        centre = means[far]
        length = math.copysign(float(np.linalg.norm(centre)), centre[0])
        mirror = centre.copy()
        mirror[0] += length or 1.0
        mirror /= np.linalg.norm(mirror)
        radius, empty = -length * math.sqrt(gamma), np.empty((0, 0))
        bare = cls(gamma, degree, coef0, far, centre, mirror, radius, empty, [], [], empty)

        s, u = bare.coordinates(X)
        spread = float(s.std()) or 1.0
        polynomials, signs = zip(
            *(
                _factor(degree - level, coef0, radius, spread, has_intercept and level == 0)
                for level in range(n_levels)
            ),
            strict=True,
        )
        constants = polynomials[0][0] * has_intercept
        polynomials[0][0] -= constants
        return bare._replace(
            axes=graded_basis(dense(u).T)[0] if n_levels > 1 else empty,
            polynomials=list(polynomials),
            signs=list(signs),
            constants=constants,
        )

    def coordinates(self, X: MatrixLike, is_shaken: bool = False) -> tuple[Floats, MatrixLike]:
        """s and u for these rows.

        `is_shaken` perturbs their last bits, to show how much a result owes to rounding errors.
        """
        is_sparse, root = scipy.sparse.issparse(X), math.sqrt(self.gamma)
        X = X.astype(np.float64, copy=False)
        moved = root * (dense(X[:, self.far]) - self.centre)
        others = root * X[:, np.delete(np.arange(X.shape[1]), self.far)]
        if is_shaken:
            rng = np.random.default_rng(0)
            for entries in moved, others.data if is_sparse else others:
                entries *= 1 + EPSILON * rng.integers(-2, 3, entries.shape)
        moved -= np.outer(moved @ self.mirror, 2 * self.mirror)
        if is_sparse:
            parts = scipy.sparse.csr_array(moved[:, 1:]), others
            return moved[:, 0], scipy.sparse.hstack(parts, "csr")
        return moved[:, 0], np.hstack([moved[:, 1:], others])

    @property
    def formula(self) -> Formula:
        return Formula("poly", self.gamma, self.degree, self.coef0)

    @property
    def has_tail(self) -> bool:
        return len(self.polynomials) <= self.degree

    def feature_signs(self) -> Floats:
        n_axes = self.axes.shape[1]
        counts = [math.comb(n_axes + j - 1, j) if j else 1 for j in range(len(self.signs))]
        return np.concatenate(list(map(np.repeat, self.signs, counts, strict=True)))

    def features(self, s: Floats, u: MatrixLike) -> Floats:
        powers = np.vander(s, self.degree + 1, increasing=True)
        monomials, blocks = np.ones((len(s), 1)), []
        for level, polynomials in enumerate(self.polynomials):
            if level == 1:
                monomials = u = u @ self.axes
            elif level > 1:
                parents, variables, factors = _next_monomials(u.shape[1], level)
                monomials = monomials[:, parents] * u[:, variables] * factors
            values = powers[:, : len(polynomials)] @ polynomials
            values *= math.sqrt(math.comb(self.degree, level))
            blocks.append((values[:, :, None] * monomials[:, None, :]).reshape(len(s), -1))
        return np.hstack(blocks)

    def tail(self, s: Floats, other_s: Floats, products: Floats) -> Floats:
        """The kernel's remaining levels, from the `products` u·u', by Horner's rule."""
        first = len(self.polynomials)
        along = np.outer(self.radius + s, self.radius + other_s) + self.coef0
        total = np.zeros(products.shape)
        for level in range(first, self.degree + 1):
            total = total * along + float(math.comb(self.degree, level)) * products**level
        return total


def dense(X: MatrixLike) -> Floats:
    return X if isinstance(X, np.ndarray) else np.asarray(X.toarray())


@functools.lru_cache(64)
def _next_monomials(n_variables: int, level: int) -> tuple[Indices, Indices, Floats]:
    """Each monomial as a parent from the level before, times its last variable, times a factor.

    The factors build up the square roots of the multinomial coefficients.
    """
    last, exponents = np.arange(n_variables), np.ones(n_variables)
    for _ in range(1, level):
        parents, variables = np.nonzero(last[:, None] <= np.arange(n_variables))
        last, exponents = variables, 1 + exponents[parents] * (last[parents] == variables)
    return parents, variables, np.sqrt(level / exponents)


def _factor(
    degree: int, coef0: float, radius: float, spread: float, ends_with_constant: bool
) -> tuple[Floats, Floats]:
    """Polynomials g and signs with Σ sign g(s) g(s') = ((radius + s) (radius + s') + coef0)^degree.

    This is Cholesky's method on the Taylor coefficients, with the largest term at |s| = `spread` as
    each pivot. With `ends_with_constant`, the constant term is the last pivot, so that the
    polynomials stay independent when an intercept absorbs their constants.
    """
    with decimal.localcontext(decimal.Context(DECIMAL_DIGITS)):
        terms = range(degree + 1)
        shifts: Any = np.zeros((degree + 1, degree + 1), object)  # column i is (radius + s)^i
        shifts[0, 0] = Decimal(1)
        for i in terms[1:]:
            shifts[:, i] = Decimal(radius) * shifts[:, i - 1] + np.roll(shifts[:, i - 1], 1)
        weights = [math.comb(degree, i) * Decimal(coef0) ** (degree - i) for i in terms[:-1]]
        taylor = (shifts * [*weights, 1]) @ shifts.T
        waiting, columns, signs = list(terms), [], []
        for _ in range(degree + 1 if coef0 else 1):  # the rank
            sizes = {k: abs(taylor[k, k]) * Decimal(spread) ** (2 * k) for k in waiting}
            if ends_with_constant and any(sizes[k] for k in waiting if k):
                del sizes[0]
            waiting.remove(pivot := max(sizes, key=sizes.__getitem__))
            signs.append(1 if taylor[pivot, pivot] > 0 else -1)
            columns.append(taylor[pivot] / abs(taylor[pivot, pivot]).sqrt())
            taylor = taylor - signs[-1] * np.outer(columns[-1], columns[-1])
            taylor[pivot] = taylor[:, pivot] = Decimal(0)
    return np.array(columns, float).T, np.array(signs, float)


def graded_basis(
    vectors: Floats, drops_dependent: bool = False, last: Floats | None = None
) -> tuple[Floats, float]:
    """An orthonormal basis for these columns, whose rows may differ vastly in size.

    Also returns the most that rounding can have hidden in a column that was dropped as dependent.
    Householder's QR keeps the digits of each row if the rows are sorted and the columns pivoted
    (Cox and Higham, 1998). `last` is one more column to span, which is not to be pivoted forward.
    """
    sizes = np.abs(vectors).max(axis=1, initial=0)
    order = np.argsort(-sizes, kind="stable")
    vectors = vectors[order]
    Q, R, pivots = scipy.linalg.qr(vectors, mode="economic", pivoting=True)
    noise = DEPENDENT * (sizes[order] @ np.abs(Q))
    is_dropped = drops_dependent & (np.abs(R.diagonal()) <= noise)
    if last is not None or is_dropped.any():
        kept = [vectors[:, pivots[: len(noise)][~is_dropped]]]
        columns = np.column_stack(kept if last is None else [*kept, last[order]])
        Q = scipy.linalg.qr(columns, mode="economic")[0]
    return Q[order.argsort()], float(noise[is_dropped].max(initial=0))


class ExpandedPoints(Points):
    """Rows in the coordinates of an expansion. Their kernel is its tail."""

    def __init__(self, expansion: Expansion, s: Floats, u: MatrixLike) -> None:
        self.expansion, self.s, self.u, self.size = expansion, s, u, len(s)
        self.work = WORK_PER_VALUE * (1 + expansion.degree)

    @classmethod
    def of(cls, expansion: Expansion, X: MatrixLike, is_shaken: bool = False) -> Self:
        return cls(expansion, *expansion.coordinates(X, is_shaken))

    def alike(self, X: MatrixLike) -> Self:
        return self.of(self.expansion, X)

    def take(self, rows: Indices) -> Self:
        return type(self)(self.expansion, self.s[rows], self.u[rows])

    def as_basis(self) -> Callable[[Self], Tiles]:
        return lambda points: lambda a, b: self._values(points.s[a:b], points.u[a:b])

    def _values(self, s: Floats, u: MatrixLike) -> Floats:
        return self.expansion.tail(s, self.s, dense(u @ self.u.T))


class Terms(ExpandedPoints):
    """The basis of a model: the expansion's features, and then its tail at each of these rows."""

    def __init__(self, tail: ExpandedPoints) -> None:
        super().__init__(tail.expansion, tail.s, tail.u)
        self.size += len(tail.expansion.feature_signs())

    def _values(self, s: Floats, u: MatrixLike) -> Floats:
        return np.hstack([self.expansion.features(s, u), super()._values(s, u)])
