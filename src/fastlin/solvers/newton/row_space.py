"""L2 and unpenalised problems on wide data, solved exactly in the span of the rows.

The optimum is a combination of the rows of X. With X X' = Z Z', the problem on Z has the same
scores and the same penalty, and no more columns than rows. Columns that are free, or so large that
they would drown the others in X X', stay out of it and join Z as they are.

Another solver fits Z, in what the caller sees as one iteration. The gap is the smaller of the one
on X and the one on Z, to which the rounding of X X' is added.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.centring import Centred
from fastlin.data.dense import DenseDesign
from fastlin.data.factor import Factor
from fastlin.data.hessian import Hessian
from fastlin.objective.certificate import certify
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Solver

DOMINANT_STRENGTH = 1e6  # times the median variance over weight; such a column costs X X' 6 digits
REDUCED_ACCURACY = 1e-4  # of the gap that is wanted; the gap on X is looser than that on Z
MOST_REDUCED_STEPS = 60  # iterations on Z, before the gap is checked on X
FACTOR_ERROR = 1e-12  # relative; what forming and factoring X X' is allowed to have rounded away


def _column_weights(problem: Problem, penalty: kernels.Penalty) -> Floats:
    if not penalty.has_ridge or penalty.weights is None:
        return np.ones(problem.design.n_columns)
    return penalty.weights[:: np.size(problem.null_intercept)]


def outstanding_columns(problem: Problem, penalty: kernels.Penalty) -> Indices:
    variances = problem.data.scales**2
    weights = _column_weights(problem, penalty)
    ordinary = (variances > 0) & (weights > 0)
    typical = np.median(variances[ordinary] / weights[ordinary]) if ordinary.any() else 0.0
    return np.flatnonzero(variances > DOMINANT_STRENGTH * typical * weights)


class RowSpace(Solver):
    name = "newton"

    def __init__(
        self,
        problem: Problem,
        tol: float,
        seed: int,
        penalty: kernels.Penalty,
        make_solver: Callable[[Problem, float, int], Solver],
    ) -> None:
        """`penalty` gives the weights of the features, and `make_solver` the method for Z."""
        super().__init__(problem, tol, seed)
        design = problem.design
        self._apart = outstanding_columns(problem, penalty)
        weights = _column_weights(problem, penalty)
        self._metric = 1 / np.where(weights > 0, weights, np.inf)
        self._metric[self._apart] = 0
        basis = problem.data.row_space if penalty.weights is None else None
        self._factor, data = basis or self._find_basis()
        if penalty.weights is None:
            problem.data.row_space = self._factor, data
        self.data = data
        """That of Z."""
        weights = np.append(np.ones(data.design.n_columns - len(self._apart)), weights[self._apart])
        self._weights = weights.repeat(np.size(problem.null_intercept))
        self._reduced = problem.on_rows(data, np.arange(design.n_rows))
        self._reduced.resolution = self._reduced.resolution.times(REDUCED_ACCURACY)
        self._solver = make_solver(self._reduced, REDUCED_ACCURACY * tol, seed)
        self._last: Iterate | None = None

    def _find_basis(self) -> tuple[Factor, Centred]:
        problem, design = self.problem, self.problem.design
        factor = Hessian(design.T, self._metric, False).factor(np.zeros(design.n_rows))
        blocks = [factor.root(), np.zeros((1, design.n_rows))]  # so that Z is never empty
        if len(self._apart):
            blocks[1] = design.take_columns(self._apart).to_array(0, design.n_rows).T
        reduced = DenseDesign(np.vstack(blocks).T)
        return factor, Centred(reduced, problem.weights, problem.fit_intercept)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem = self.problem
        reduced_penalty = kernels.ElasticNet(
            len(self._weights), 0.0, penalty.strength, self._weights
        )
        found = self._last = self._solver.run(reduced_penalty, self._last, MOST_REDUCED_STEPS)
        self.name = self._solver.name
        intercept = found.intercept + self._reduced.intercept_shift(found.coef)
        point = problem.evaluate(self._expand(found.coef), intercept)
        if found.point is not None and self.name == "interior_point":
            point.slopes = found.point.slopes
        # Under a very weak penalty the gap on X is loose, but Z has its optimum up to rounding.
        objective, target = point.loss + penalty.value(point.coef), self.target(found.objective)
        rounding = FACTOR_ERROR / self._factor.smallest_pivot**2 * objective
        inherited = found.gap + abs(objective - found.objective) + rounding
        gap, kind, _ = certify(problem, penalty, point, target * (inherited > target), None)
        if inherited < gap:
            gap, kind = inherited, found.kind
        yield Iterate.at(point, penalty, gap, kind)

    def _expand(self, reduced: Floats) -> Floats:
        factor, design = self._factor, self.problem.design
        table = reduced.reshape(self.data.design.n_columns, -1)  # a column for each score
        mixture = np.zeros((design.n_rows, table.shape[1]))
        mixture[factor.kept] = scipy.linalg.solve_triangular(factor.triangle, table[: factor.rank])
        sums = self.problem.combine((mixture * factor.inverse_scales[:, None]).ravel())
        coef = self._metric[:, None] * sums.reshape(design.n_columns, -1)
        coef[self._apart] = table[len(table) - len(self._apart) :]
        return coef.ravel()
