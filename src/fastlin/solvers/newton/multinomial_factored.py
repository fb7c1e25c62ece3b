"""Newton's method for the multinomial loss, with an exact Hessian of the coefficients in play.

The Hessian is a Gram matrix per class, less the Gram matrix of the rows x_i ⊗ p_i, so it suits few
coefficients. Coordinate descent on that matrix minimises the model exactly.

It stops on the gap of the slopes that a step predicts, which are a feasible dual point.
"""

import math

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.objective.certificate import duality_gap
from fastlin.objective.multinomial import MultinomialProblem, exact_hessian
from fastlin.objective.problem import Point
from fastlin.solvers.basis import CentredBasis
from fastlin.solvers.newton.loop import WORTH_CERTIFYING, QuadraticModel, State, Step

FEWEST_NEWCOMERS = 300  # coefficients that may enter in a step, beyond as many as are in use
NEAR_VIOLATION = 0.2  # coefficients within this share of their L1 weight may enter during the step


class ExactMultinomialModel(QuadraticModel):
    always_steps = keeps_old_gap = True
    problem: MultinomialProblem

    def start(self, penalty: kernels.Penalty, point: Point, is_cold: bool) -> Point:
        self._basis = CentredBasis(self.problem)
        self._extended = penalty.with_free(self.problem.width)  # the intercepts are not penalised
        return point

    def minimise(self, state: State) -> Step:
        problem, penalty, point = self.problem, state.penalty, state.point
        basis, extended = self._basis, self._extended
        position, gradient = basis.position(point), basis.gradient(point)
        chosen = self._choose(penalty, point, gradient)
        local, new_gradient = position[chosen], gradient[chosen]  # the kernel updates these copies
        kernels.GramQuadratic(exact_hessian(problem, point, chosen), threads.checkpoint).minimise(
            extended.take(chosen), local, new_gradient, problem.dual_norm(point) / 100, 0.0
        )
        new = position.copy()
        new[chosen] = local
        loss_change = float((gradient[chosen] + new_gradient) @ (new - position)[chosen]) / 2
        decrease = max(state.objective - point.loss - extended.value(new) - loss_change, 0.0)

        gap = math.inf
        if decrease <= WORTH_CERTIFYING * state.objective:
            dual = point.slopes + problem.slope_change(point, *basis.model(new - position))
            gap = duality_gap(problem, penalty, point, dual, problem.combine(dual))[0]
        return Step(*basis.model(new), decrease, gap)

    def _choose(self, penalty: kernels.Penalty, point: Point, gradient: Floats) -> Indices:
        """The places in the basis of the coefficients in play and any intercepts, by class."""
        problem, coef = self.problem, point.coef
        chosen = np.flatnonzero(problem.scales)
        if not penalty.is_smooth:
            chosen, priorities = penalty.candidates(coef, gradient, problem.scales, NEAR_VIOLATION)
            size = 2 * np.count_nonzero(coef) + FEWEST_NEWCOMERS
            chosen = chosen[np.argsort(-priorities, kind="stable")[:size]]
        chosen = np.append(chosen, len(coef) + np.arange(problem.width * problem.fit_intercept))
        if not len(chosen):
            return np.zeros(1, np.intp)  # so that the Hessian is never empty
        return chosen[np.argsort(chosen % problem.width, kind="stable")]
