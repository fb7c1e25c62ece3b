"""Newton's method with conjugate gradients, for L2 problems too large for a Hessian matrix.

Each product with the Hessian is one pass over X. The intercept is eliminated, which centres the
columns without filling them in, and the Hessian's diagonal is the preconditioner.

It stops on the gap of the slopes at each point, or gives up when it has used its passes.
"""

import itertools

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.objective.certificate import ASSUMED_CURVATURE, certify
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.conjugate_gradients import conjugate_gradients, inverse
from fastlin.solvers.newton.loop import Bound, QuadraticModel, State, Step

FIRST_STEP_LIMIT = 100  # conjugate gradient steps; doubled each time, as a restart loses ground
LAST_STEP_LIMIT = 3200  # steps; the doubling ends here, so that the gap is still checked at times
LOOSEST_FORCING = 0.03  # of the squared residual; even a rough model is solved this closely
TIGHTEST_FORCING = 1e-24  # of the squared residual; what is left is then mostly rounding
# Preconditioning changes which of many least-squares solutions is found. So with no penalty, the
# first iterations go without it, and find the one of least norm unless X is very badly scaled.
PLAIN_ITERATIONS = 5


class MatrixFreeModel(QuadraticModel):
    def __init__(self, problem: Problem, most_passes: float) -> None:
        """It gives up after `most_passes` products with the Hessian."""
        super().__init__(problem)
        self._passes_left, self._n_steps = most_passes, 0

    def start(self, penalty: kernels.Penalty, point: Point, is_cold: bool) -> Point:
        self._ridge, self._n_steps = penalty.ridge(), 0
        self._wants_least_norm = not penalty.has_ridge and self.problem.loss.is_quadratic
        return point

    def move_to(self, state: State) -> Bound:
        problem, point = self.problem, state.point
        total, slope_sum = problem.total_curvature(point), problem.slope_sum(point)
        self._means, self._diagonal = self._column_moments(point, total)
        self._gradient = problem.gradient(point) - slope_sum * self._means
        self._centre_step = -slope_sum / total
        return certify(problem, state.penalty, point, state.target, self._gradient)[:2]

    def minimise(self, state: State) -> Step | None:
        if self._passes_left <= 0:
            return None
        point, step = state.point, self._solve(state)
        self._n_steps += 1
        intercept = point.intercept + self._centre_step - float(self._means @ step)
        return Step(np.where(self._diagonal > 0, point.coef + step, 0.0), intercept)

    def _column_moments(self, point: Point, total: float) -> tuple[Floats, Floats]:
        """The curvature-weighted means of the columns, and the diagonal of the centred Hessian."""
        problem = self.problem
        if problem.loss.is_quadratic or (point is problem.null_point and problem.offset is None):
            return problem.data.means, total * problem.data.scales**2
        sums, squares = problem.design.moments(point.curvatures)
        means = sums / total if problem.fit_intercept else np.zeros(len(sums))
        return means, np.maximum(squares - sums * means, 1e-12 * squares)

    def _solve(self, state: State) -> Floats:
        """Solve for the Newton step, until its residual would close the gap or is small enough."""
        problem, point, ridge = self.problem, state.point, self._ridge

        def multiply(direction: Floats) -> Floats:
            self._passes_left -= 1
            constant = -float(self._means @ direction)
            product = problem.design.sum_pass(
                kernels.hessian_pass, point.curvatures, direction, constant
            )
            product += ridge * direction
            return product

        metric = self._diagonal + ridge
        if self._wants_least_norm and self._n_steps < PLAIN_ITERATIONS:
            metric = np.where(metric > 0, metric.max(), 0.0)
        preconditioner, right = inverse(metric), -(self._gradient + ridge * point.coef)
        gap_weights = inverse(np.maximum(ridge, ASSUMED_CURVATURE * self._diagonal))
        steps = conjugate_gradients(multiply, lambda vector: vector * preconditioner, right)
        limit = min(FIRST_STEP_LIMIT << self._n_steps, LAST_STEP_LIMIT)
        for step, residual, decrease, shrinkage in itertools.islice(steps, limit):  # noqa: B007
            if not decrease:
                continue
            share = decrease / state.objective
            target = max(state.target * (1 - share), problem.floor)  # as it will be after the step
            if float(residual @ (residual * gap_weights)) <= target:
                break
            # Far from the optimum, the model is too rough to be worth solving accurately.
            forcing = 0.0 if problem.loss.is_quadratic else min(LOOSEST_FORCING, share)
            if shrinkage <= max(forcing, TIGHTEST_FORCING) or self._passes_left <= 0:
                break
        return step
