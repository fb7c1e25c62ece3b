"""Unpenalised fits on subsets of the columns, which predict what each change to the subset gains.

A `Subset` holds a quadratic model of the loss over all columns, with the Hessian as a partial
Cholesky factor. For least squares the model is exact, and adding a column updates it. For other
losses each subset is refitted, and the model's predictions are score tests.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data.hessian import Hessian
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Chooser
from fastlin.solvers.safeguard import Safeguard
from fastlin.solvers.search.projection import COLUMNS_AT_ONCE, Projection

COLLINEAR = 1e-12  # of a column's variance; a Gram matrix cannot measure a smaller part of it
NEARLY_EXPLAINED = 1e-9  # of the null model's loss; a Gram matrix has five digits of such a loss
BATCH = 24  # columns of the Gram matrix that one pass computes, for the likeliest next choices
WHOLE_GRAM_COLUMNS = 300  # up to here, the whole Gram matrix is cheap enough to form at the start
REFIT_TOL = 1e-9  # relative; tight, as subsets are compared by small differences in their losses
REFIT_ITERATIONS = 60  # a limit for columns that separate the classes, which have no optimum


class Chosen(NamedTuple):
    """A fit on some columns. Least squares needs no point to go on from."""

    columns: tuple[int, ...]
    loss: float
    point: Point | None


class Subset(NamedTuple):
    columns: tuple[int, ...]
    loss: float
    correlations: Floats
    """Minus the gradient. For least squares, each column's covariance with the residuals."""
    rows: Floats
    """The rows of the Hessian's upper Cholesky factor that belong to the chosen columns."""
    unexplained: Floats
    """Each column's curvature that the chosen ones leave. Infinite if none, so its gain is 0."""
    whitened: Floats
    """The coefficients times the factor."""
    point: Point | None = None

    def without(self, column: int) -> tuple[int, ...]:
        return tuple(j for j in self.columns if j != column)

    def gains(self) -> Floats:
        """How far the loss would fall if each column were added."""
        return self.correlations**2 / (2 * self.unexplained)

    def likeliest(self, count: int) -> list[int]:
        """The columns with the largest gains, among those that can be added."""
        gains = np.where(np.isfinite(self.unexplained), self.gains(), -1.0)
        best = [gains.argmax()] if count == 1 else np.argsort(-gains, kind="stable")[:count]
        return [int(j) for j in best if gains[j] >= 0]

    def _inverse_factor(self) -> Floats:
        factor = np.triu(self.rows[:, list(self.columns)])
        return np.asarray(scipy.linalg.lapack.dtrtri(factor)[0]) if self.columns else factor

    def coef(self) -> Floats:
        return np.asarray(self._inverse_factor() @ self.whitened)

    def _directions(self) -> Floats:
        """For each chosen column, the unit vector that only it spans."""
        inverse = self._inverse_factor()
        return np.asarray(inverse / np.linalg.norm(inverse, axis=1, keepdims=True))

    def cheapest(self) -> int:
        """The chosen column that the loss would miss the least."""
        return self.columns[int(np.abs(self._directions() @ self.whitened).argmin())]

    def exchange_gains(self) -> Floats:
        """How far the loss would fall if each chosen column gave way to each other one."""
        directions = self._directions()
        gains = directions @ self.rows
        kernels.exchange_gains(
            gains, directions @ self.whitened, self.correlations, self.unexplained
        )
        return np.asarray(gains)


def refit(
    problem: Problem, columns: Sequence[int], choose: Chooser, start: Point | None = None
) -> Point:
    """The optimum on these columns. With none, it fits one column that is bounded to zero."""
    chosen = np.array(columns or [0], np.intp)
    reduced, limit = problem.on_columns(chosen)[0], None if columns else np.zeros(1)
    penalty = kernels.ElasticNet(len(chosen), 0.0, 0.0, None, limit, limit)
    first = None
    if start is not None and columns:
        first = Iterate.at(reduced.evaluate(start.coef[chosen], start.intercept), penalty, np.inf)
        first = first if first.objective < problem.null_point.loss else None
    solver = choose(reduced, penalty, REFIT_TOL, 0)
    found = Safeguard(solver, choose).run(penalty, first, REFIT_ITERATIONS)
    coef = np.zeros(problem.design.n_columns)
    coef[chosen] = found.coef
    return solver.starting_point(penalty, found).with_coef(coef)


class Subsets:
    """Makes the `Subset` for any columns of one problem."""

    def __init__(self, problem: Problem, choose: Chooser, is_narrow: bool = False) -> None:
        self.problem, self.choose = problem, choose
        self._gram: dict[int, Floats] = {}
        n_columns = problem.design.n_columns
        self.is_narrow = is_narrow or n_columns <= WHOLE_GRAM_COLUMNS
        """Whether a Hessian of all the columns is affordable."""
        if problem.loss.is_quadratic:
            if self.is_narrow:
                hessian, self._null_correlations = problem.normal_equations()
                self._gram = dict(enumerate(hessian.matrix))
            else:
                self._null_correlations = -problem.gradient(problem.null_point)
        self.n_candidates = int(np.count_nonzero(problem.data.scales))
        self.largest = min(
            self.n_candidates, int(np.count_nonzero(problem.weights)) - problem.fit_intercept
        )
        self._store = np.empty((0, n_columns))  # rows shared by a chain of growing subsets
        self._stored: tuple[int, ...] = ()
        self._is_examined = problem.data.scales == 0  # known to be exactly dependent
        self._needs_projection = False

    def on(self, columns: tuple[int, ...], near: Subset | Chosen | None = None) -> Subset:
        """`near` is a subset that differs little, from which to update or start."""
        threads.checkpoint()
        if not self._needs_projection:
            subset = self._by_gram(columns, near)
            if not (self._has_lost_its_loss(subset) or self._hides_a_column(subset)):
                return subset
            self._needs_projection = True
        return self._by_projection(columns, near)

    def _has_lost_its_loss(self, subset: Subset) -> bool:
        """A Gram matrix gives the loss as a difference, which cancels if y is nearly explained."""
        problem = self.problem
        return (
            problem.loss.is_quadratic and subset.loss < NEARLY_EXPLAINED * problem.null_point.loss
        )

    def _hides_a_column(self, subset: Subset) -> bool:
        """Whether a column that the Gram matrix takes for dependent is only nearly so."""
        problem, columns = self.problem, list(subset.columns)
        is_hidden = np.isinf(subset.unexplained) & ~self._is_examined
        is_hidden[columns] = False
        if len(columns) >= self.largest or not is_hidden.any():
            return False
        hidden = np.flatnonzero(is_hidden)
        scales = problem.data.scales
        # Where the rows are nearly used up, thousands of columns can look dependent. Only those
        # with the largest spreads are tested, as measurements that nearly coincide are among them.
        self._is_examined[hidden] = True
        hidden = np.sort(hidden[np.argsort(-scales[hidden])[:COLUMNS_AT_ONCE]])
        projection = Projection(problem, columns, problem.weights)
        unexplained = projection.remainders(hidden, problem.weights)[0]
        return bool((unexplained < 100 * COLLINEAR * scales[hidden] ** 2).any())

    def _by_projection(self, columns: tuple[int, ...], near: Subset | Chosen | None) -> Subset:
        problem, own = self.problem, list(columns)
        point = refit(problem, columns, self.choose, near.point if near else None)
        projection = Projection(problem, columns, point.curvatures)
        rows = projection.rows() if columns else np.empty((0, len(point.coef)))
        rows[:, own] = projection.triangle
        others = np.setdiff1d(np.arange(len(point.coef)), own)
        unexplained, correlations = np.full(len(point.coef), np.inf), np.zeros(len(point.coef))
        unexplained[others], correlations[others] = projection.remainders(others, -point.slopes)
        whitened = projection.triangle @ point.coef[own]
        loss = max(point.loss, problem.resolution.zero)
        return Subset(columns, loss, correlations, rows, unexplained, whitened, point)

    def _by_gram(self, columns: tuple[int, ...], near: Subset | Chosen | None) -> Subset:
        problem = self.problem
        if not problem.loss.is_quadratic:
            return self._modelled(
                columns, refit(problem, columns, self.choose, near.point if near else None)
            )
        if isinstance(near, Subset) and columns and columns[:-1] == near.columns:
            return self._extended(near, columns[-1])
        self._fetch(columns)
        products = np.array([self._gram[j] for j in columns]).reshape(
            len(columns), len(self._null_correlations)
        )
        lower, rows = _factored(products, columns)
        whitened = scipy.linalg.solve_triangular(
            lower, self._null_correlations[list(columns)], lower=True
        )
        loss = max(problem.null_point.loss - float(whitened @ whitened) / 2, problem.floor)
        unexplained = _unexplained(problem.data.scales**2, rows)
        return Subset(
            columns, loss, self._null_correlations - whitened @ rows, rows, unexplained, whitened
        )

    def hessian(self, subset: Subset) -> Floats:
        problem = self.problem
        if subset.point is None:
            return problem.weighted_gram().matrix
        return Hessian(problem.design, subset.point.curvatures, problem.fit_intercept).matrix

    def _extended(self, subset: Subset, column: int) -> Subset:
        """The subset with one more column, by one more row of the Cholesky factor."""
        if column not in self._gram:
            gains = subset.gains()
            gains[list(self._gram)] = -1
            likely = np.argpartition(-gains, min(BATCH, len(gains) - 1))[:BATCH]
            self._fetch({column, *likely.tolist()})
        size, root = len(subset.columns), np.sqrt(subset.unexplained[column])
        if self._stored != subset.columns or size == len(self._store):
            self._store = np.empty((2 * size + 8, len(subset.correlations)))
            self._store[:size] = subset.rows
        self._stored = columns = (*subset.columns, column)
        row = self._store[size] = (self._gram[column] - subset.rows[:, column] @ subset.rows) / root
        step, unexplained = subset.correlations[column] / root, subset.unexplained - row**2
        unexplained[unexplained <= COLLINEAR * self.problem.data.scales**2] = np.inf
        loss = max(subset.loss - float(step) ** 2 / 2, self.problem.floor)
        return Subset(
            columns,
            loss,
            subset.correlations - step * row,
            self._store[: size + 1],
            unexplained,
            np.append(subset.whitened, step),
        )

    def _fetch(self, columns: Iterable[int]) -> None:
        if missing := sorted(set(columns) - self._gram.keys()):
            problem = self.problem
            self._gram.update(
                zip(
                    missing,
                    self._products(missing, problem.weights, problem.data.means),
                    strict=True,
                )
            )

    def _products(self, columns: Sequence[int], curvatures: Floats, means: Floats) -> Floats:
        """These rows of the centred Hessian."""
        design, chosen = self.problem.design, np.array(columns, np.intp)
        if not len(chosen):
            return np.empty((0, design.n_columns))
        block = design.take_columns(chosen).to_array(0, design.n_rows) - means[chosen]
        return design.combine_many(np.ascontiguousarray(block * curvatures[:, None]), "F").T

    def _modelled(self, columns: tuple[int, ...], point: Point) -> Subset:
        """The subset for a fit of a loss that is not quadratic, from the Hessian at that fit."""
        problem = self.problem
        sums, squares = problem.design.moments(point.curvatures)
        means = sums / problem.total_curvature(point) * problem.fit_intercept
        lower, rows = _factored(self._products(columns, point.curvatures, means), columns)
        unexplained = _unexplained(
            np.maximum(squares - sums * means, 0) * (problem.data.scales > 0), rows
        )
        unexplained[list(columns)] = np.inf
        correlations = -problem.combine(problem.balanced_slopes(point))
        return Subset(
            columns,
            point.loss,
            correlations,
            rows,
            unexplained,
            point.coef[list(columns)] @ lower,
            point,
        )


def _factored(products: Floats, columns: tuple[int, ...]) -> tuple[Floats, Floats]:
    """From the Hessian's rows for `columns`: their lower factor, and `Subset.rows`."""
    corner = products[:, list(columns)]
    if not columns:
        return corner, products
    # The damping starts just above rounding, relative to the diagonal, and grows until it works.
    damping = 1e-14
    while True:  # where the classes are separated, rounding can leave the matrix indefinite
        lower, failed = scipy.linalg.lapack.dpotrf(
            corner + np.diag(damping * np.abs(corner.diagonal()) + 1e-300), lower=True
        )
        if not failed:
            rows = scipy.linalg.blas.dtrsm(1.0, lower, products.T, side=1, lower=1, trans_a=1)
            return lower, rows.T
        damping *= 100


def _unexplained(curvatures: Floats, rows: Floats) -> Floats:
    unexplained = curvatures - np.einsum("kj,kj->j", rows, rows)
    return np.asarray(np.where(unexplained > COLLINEAR * curvatures, unexplained, np.inf))
