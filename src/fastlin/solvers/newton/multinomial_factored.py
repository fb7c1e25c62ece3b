"""Proximal Newton with the exact Hessian of the coefficients in play, while those are few.

The Hessian is a Gram matrix per class, less the Gram matrix of the rows x_i ⊗ p_i. The slopes that
a step predicts are a feasible dual point, as for one score.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.objective.certificate import duality_gap
from fastlin.objective.iterate import Iterate
from fastlin.objective.multinomial import MultinomialProblem, exact_hessian
from fastlin.objective.problem import Point
from fastlin.solvers.base import Solver
from fastlin.solvers.basis import CentredBasis
from fastlin.solvers.line_search import backtrack

FEWEST_NEWCOMERS = 300


class ExactNewton(Solver):
    name = "newton"
    problem: MultinomialProblem

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, basis = self.problem, CentredBasis(self.problem)
        point, extended = self.starting_point(penalty, start), penalty.with_free(problem.width)
        while True:
            objective = point.loss + penalty.value(point.coef)
            position, gradient = basis.position(point), basis.gradient(point)
            chosen = self._choose(penalty, point, gradient)
            local, slopes = position[chosen], gradient[chosen]
            hessian = kernels.GramQuadratic(
                exact_hessian(problem, point, chosen), threads.checkpoint
            )
            hessian.minimise(
                extended.take(chosen), local, slopes, problem.dual_norm(point) / 100, 0.0
            )
            new = position.copy()
            new[chosen] = local
            change = float((gradient[chosen] + slopes) @ (new - position)[chosen]) / 2
            decrease = max(objective - point.loss - extended.value(new) - change, 0.0)

            gap = math.inf
            if decrease <= objective / 10:
                dual = point.slopes + problem.slope_change(point, *basis.model(new - position))
                gap = duality_gap(problem, penalty, point, dual, problem.combine(dual))[0]
            point = backtrack(
                problem, penalty, point, problem.evaluate_with_gradient(*basis.model(new))
            )
            if gap == math.inf and decrease <= problem.floor:
                yield Iterate.at(point, penalty, decrease, "decrement")
            else:
                yield Iterate.at(point, penalty, gap)

    def _choose(self, penalty: kernels.Penalty, point: Point, gradient: Floats) -> Indices:
        """The places in the basis of the coefficients in play, and of any intercepts."""
        problem = self.problem
        chosen = np.flatnonzero(problem.scales)
        if not penalty.is_smooth:
            chosen, priorities = penalty.candidates(point.coef, gradient, problem.scales, 0.2)
            size = 2 * np.count_nonzero(point.coef) + FEWEST_NEWCOMERS
            chosen = chosen[np.argsort(-priorities, kind="stable")[:size]]
        chosen = np.append(
            chosen, len(point.coef) + np.arange(problem.width * problem.fit_intercept)
        )
        return (
            chosen[np.argsort(chosen % problem.width, kind="stable")]
            if len(chosen)
            else np.zeros(1, np.intp)
        )
