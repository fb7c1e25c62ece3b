"""Newton's method with conjugate gradients, for L2 problems too large for a Hessian matrix.

Each product with the Hessian is one pass over X. The intercept is eliminated, which centres the
columns without filling them in, and the Hessian's diagonal is the preconditioner.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.objective.certificate import ASSUMED_CURVATURE, certify
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Solver
from fastlin.solvers.conjugate_gradients import conjugate_gradients, inverse
from fastlin.solvers.line_search import backtrack

FIRST_STEP_LIMIT = 100  # conjugate gradient steps; doubled each time, as a restart loses ground
LAST_STEP_LIMIT = 3200
# Preconditioning changes which of many least-squares solutions is found. So with no penalty, the
# first iterations go without it, and find the one of least norm unless X is very badly scaled.
PLAIN_ITERATIONS = 5


class NewtonCG(Solver):
    name = "newton"

    def __init__(
        self, problem: Problem, tol: float, seed: int, most_passes: float = math.inf
    ) -> None:
        """It gives up after `most_passes` products with the Hessian."""
        super().__init__(problem, tol, seed)
        self._passes_left = most_passes

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem = self.problem
        point = self.starting_point(penalty, start)
        ridge = penalty.ridge()
        wants_least_norm = not penalty.has_ridge and problem.loss.is_quadratic
        for count in itertools.count():
            objective = point.loss + penalty.value(point.coef)
            total, slope_sum = problem.total_curvature(point), problem.slope_sum(point)
            means, diagonal = self._column_moments(point, total)
            gradient = problem.gradient(point) - slope_sum * means
            gap, kind, _ = certify(problem, penalty, point, self.target(objective), gradient)
            if count or gap <= self.target(objective):
                yield Iterate.at(point, penalty, gap, kind)
            if self._passes_left <= 0:
                return

            metric = diagonal + ridge
            if wants_least_norm and count < PLAIN_ITERATIONS:
                metric = np.where(metric > 0, metric.max(), 0.0)
            step = self._conjugate_gradients(
                point,
                means,
                ridge,
                -(gradient + ridge * point.coef),
                inverse(metric),
                inverse(np.maximum(ridge, ASSUMED_CURVATURE * diagonal)),
                objective,
                min(FIRST_STEP_LIMIT << count, LAST_STEP_LIMIT),
            )
            intercept = point.intercept - slope_sum / total - float(means @ step)
            coef = np.where(diagonal > 0, point.coef + step, 0.0)
            point = backtrack(
                problem, penalty, point, problem.evaluate_with_gradient(coef, intercept)
            )

    def _column_moments(self, point: Point, total: float) -> tuple[Floats, Floats]:
        """The curvature-weighted means of the columns, and the diagonal of the centred Hessian."""
        problem = self.problem
        if problem.loss.is_quadratic or (point is problem.null_point and problem.offset is None):
            return problem.data.means, total * problem.data.scales**2
        sums, squares = problem.design.moments(point.curvatures)
        means = sums / total if problem.fit_intercept else np.zeros(len(sums))
        return means, np.maximum(squares - sums * means, 1e-12 * squares)

    def _conjugate_gradients(
        self,
        point: Point,
        means: Floats,
        ridge: Floats,
        right: Floats,
        preconditioner: Floats,
        gap_weights: Floats,
        objective: float,
        most_steps: int,
    ) -> Floats:
        """Solve for the Newton step, until its residual would close the gap or is small enough."""
        problem = self.problem

        def multiply(direction: Floats) -> Floats:
            self._passes_left -= 1
            constant = -float(means @ direction)
            product = problem.design.sum_pass(
                kernels.hessian_pass, point.curvatures, direction, constant
            )
            product += ridge * direction
            return product

        steps = conjugate_gradients(multiply, lambda vector: vector * preconditioner, right)
        for step, residual, decrease, shrinkage in itertools.islice(steps, most_steps):  # noqa: B007
            if not decrease:
                continue
            if float(residual @ (residual * gap_weights)) <= self.target(objective - decrease):
                break
            # Far from the optimum, the model is too rough to be worth solving accurately.
            forcing = 0.0 if problem.loss.is_quadratic else min(0.03, decrease / objective)
            if shrinkage <= max(forcing, 1e-24) or self._passes_left <= 0:
                break
        return step
