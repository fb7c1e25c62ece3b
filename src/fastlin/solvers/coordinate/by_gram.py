"""The lasso, the elastic net and bounded least squares, from the normal equations alone.

After one pass over X, coordinate descent on the Gram matrix with exact solves on the support finds
the optimum for every penalty on a path. The dual point is the residual, shrunk if need be. The
solver gives up where the Gram matrix has lost the digits that the objective needs.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Solver
from fastlin.solvers.newton.least_squares import OBJECTIVE_DIGITS, loss_from_gram


class GramCD(Solver):
    name = "cd"

    def __init__(self, problem: Problem, tol: float, seed: int) -> None:
        super().__init__(problem, tol, seed)
        self._hessian, self._correlations = problem.normal_equations()
        self._quadratic, self._scales = self._hessian.quadratic(), problem.scales

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, hessian, correlations = self.problem, self._hessian, self._correlations
        coef = penalty.project(np.zeros(penalty.size)) if start is None else start.coef.copy()
        is_zero = start is None and penalty.lower is None
        gradient = -correlations if is_zero else hessian.matrix.dot(coef) - correlations
        last_loss = problem.null_point.loss if start is None else start.objective
        self._quadratic.minimise(penalty, coef, gradient, math.sqrt(2 * last_loss) / 100, 0.0)

        gradient = hessian.matrix.dot(coef) - correlations  # afresh, for the certificate
        loss, error = loss_from_gram(
            problem.null_point.loss, coef, gradient, correlations, self._scales
        )
        objective = loss + penalty.value(coef)
        plain, factor, shrunken, _ = penalty.gaps(
            coef, gradient, self._scales, math.sqrt(2 * loss), 1.0
        )
        gap = min(plain, shrunken + (1 - factor) ** 2 * loss, objective)
        intercept = -kernels.compensated_dot(hessian.means, coef)
        if error <= OBJECTIVE_DIGITS * objective:
            yield Iterate(coef, intercept, objective, gap)
        else:
            yield Iterate.at(problem.evaluate_with_gradient(coef, intercept), penalty, math.inf)
