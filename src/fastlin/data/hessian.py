"""The Hessian of a loss as a matrix, with the intercept eliminated."""

import copy
from collections.abc import Sequence

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.design import Design
from fastlin.data.factor import CHOLESKY_PIVOT, Factor


class Hessian:
    """`matrix` is sum_i curvatures_i (x_i - means)(x_i - means)'.

    Without an intercept, `means` is zero. The same pass gives `products`: for each of `vectors`,
    the sum of curvatures_i (x_i - means) v_i. `moments` are as `Design.moments` gives them.
    """

    def __init__(
        self,
        design: Design,
        curvatures: Floats,
        fit_intercept: bool,
        vectors: Sequence[Floats] = (),
        gram: Floats | None = None,
    ) -> None:
        """`gram` is that of [X, 1, vectors], if it is known."""
        self.design, self.curvatures, self.fit_intercept = design, curvatures, fit_intercept
        p = design.n_columns
        gram = design.gram(curvatures, (None, *vectors)) if gram is None else gram
        self.total = float(gram[p, p])
        self.matrix, self.means, self.products, self.moments = kernels.eliminate_intercept(
            gram, p, fit_intercept
        )
        self._factor: Factor | None = None

    def on_columns(self, columns: Indices, design: Design) -> Hessian:
        part = copy.copy(self)
        part.design, part.matrix, part._factor = design, self.matrix[np.ix_(columns, columns)], None
        part.means, part.products, part.moments = (
            self.means[columns],
            self.products[:, columns],
            self.moments[:, columns],
        )
        return part

    def factor(self, ridge: Floats) -> Factor:
        """A factor of `matrix + diag(ridge)`. The last one is remembered."""
        factor = self._factor
        if factor is None or ridge.tobytes() != factor.ridge.tobytes():
            factor = self._factor = Factor(self, ridge)
        return factor

    def quadratic(self) -> kernels.GramQuadratic:
        return kernels.GramQuadratic(self.matrix, threads.checkpoint)

    def scores(self, step: Floats) -> Floats:
        """(X - means) @ step."""
        scores = self.design.multiply(step)
        scores -= self.means.dot(step)
        return scores

    def residual(self, vector: Floats) -> tuple[float, Floats]:
        """The weighted norm of this vector's scores, and those scores times the curvatures."""
        scores = self.scores(vector)
        if self.fit_intercept:  # the means carry the rounding of their long sums
            scores -= self.curvatures @ scores / self.total
        weighted = self.curvatures * scores
        return float(np.sqrt(weighted @ scores)), weighted

    def times(self, step: Floats) -> Floats:
        """`matrix @ step`, but computed from X if a factor has shown the matrix to be too rough."""
        if self._factor is None or self._factor.smallest_pivot >= CHOLESKY_PIVOT:
            return np.asarray(self.matrix.dot(step))
        return self.design.combine(self.curvatures * self.scores(step))

    def minimise(
        self, penalty: kernels.Penalty, coef: Floats, gradient: Floats, dual_norm: float
    ) -> Floats:
        """The minimiser of the penalty plus the quadratic that has this gradient at `coef`."""
        if penalty.is_smooth:
            ridge = penalty.ridge()
            return coef - self.factor(ridge).solve(gradient + ridge * coef)
        coef = coef.copy()
        self.quadratic().minimise(penalty, coef, gradient.copy(), dual_norm, 0.0)
        return coef
