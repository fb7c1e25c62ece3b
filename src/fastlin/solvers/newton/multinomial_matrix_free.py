"""Newton's method for the multinomial loss, with a smooth penalty on many coefficients.

Conjugate gradients minimise the model, under one of the `preconditioners`. On tall data the
starting point and the Hessian come from a sample of the rows.

It stops on the gap of the slopes that a step predicts, or gives up when it has used its products.
"""

import functools
import itertools
import math

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.objective.certificate import ASSUMED_CURVATURE, duality_gap
from fastlin.objective.multinomial import MultinomialProblem
from fastlin.objective.problem import Point
from fastlin.solvers.basis import CentredBasis
from fastlin.solvers.conjugate_gradients import (
    CALL_WORK,
    LinearMap,
    Progress,
    conjugate_gradients,
    inverse,
)
from fastlin.solvers.newton import preconditioners
from fastlin.solvers.newton.loop import NewtonLoop, QuadraticModel, State, Step
from fastlin.solvers.sampling import Sample, Sampler

KRONECKER_COLUMNS = 1000  # at most, as the preconditioner's eigenvectors cost their cube
FIRST_PRODUCTS = 20  # with the Hessian, that any fit is likely to need
SAMPLED_PRODUCT = 0.2  # of a product on all rows; a sample has at most about this share of them
MOST_STEPS = 250  # of conjugate gradients, before the model is formed anew
SLOW_CONTRACTION = 0.3  # of the predicted decrease per step; a sample that does worse is dropped
CLOSABLE = 30  # times the target; with all rows, a step that predicts less may end the fit
LOOSEST_FORCING = 0.05  # of the squared residual; even a rough model is solved this closely
TIGHTEST_FORCING = 0.003  # of the squared residual; only a step that may end the fit goes further


class KroneckerNewton(NewtonLoop):
    def __init__(
        self,
        problem: MultinomialProblem,
        tol: float,
        seed: int,
        most_products: float = math.inf,
        is_rough: bool = False,
    ) -> None:
        """It gives up after `most_products`. If it `is_rough`, it stops on the Newton decrement."""
        super().__init__(KroneckerModel(problem, seed, most_products, is_rough), tol, seed)


class KroneckerModel(QuadraticModel):
    problem: MultinomialProblem
    _sample: Sample | None
    _curved: MultinomialProblem
    """The problem whose Hessian is used: that of the sample, or else the whole one."""
    _kronecker: LinearMap | None

    def __init__(
        self, problem: MultinomialProblem, seed: int, most_products: float, is_rough: bool
    ) -> None:
        super().__init__(problem)
        self._seed, self._products_left = seed, most_products
        self._is_rough = self.always_steps = self.keeps_old_gap = is_rough
        self._work_since_kronecker = 0.0

    def start(self, penalty: kernels.Penalty, point: Point, is_cold: bool) -> Point:
        problem = self.problem
        self._basis, self._kronecker, self._last_decrease = CentredBasis(problem), None, math.inf
        self._ridge = np.append(penalty.ridge(), np.zeros(problem.width))
        self._sample, self._curved = None, problem  # release the last penalty's sample first
        sampler = Sampler(problem, self._seed, problem.width)
        if is_cold and not self._is_rough and (first := sampler.draw(point)):
            rough = functools.partial(KroneckerNewton, is_rough=True)
            point = sampler.better_start(first, rough, penalty, point)
            del first  # the Hessian gets a sample that suits the new point
        if not self._is_rough and (sample := sampler.draw(point)):
            self._sample, self._curved = sample, sample.problem(problem)
        return point

    def minimise(self, state: State) -> Step | None:
        if self._products_left <= 0:
            return None
        basis, point, ridge = self._basis, state.point, self._ridge
        at = self._curved.evaluate(point.coef, point.intercept) if self._sample else point
        position = basis.position(point)
        right = -(basis.gradient(point) + ridge * position)
        step, residual, decrease, _ = self._solve(state, at, right)
        gap = decrease if self._is_rough else math.inf
        if self._may_end_fit(state, decrease):
            change = self._curved.slope_change(at, *basis.model(step))
            gap = self._gap(state, change, -(residual + ridge * (position + step)))
        return Step(*basis.model(position + step), decrease, gap)

    def review(self, before: State, step: Step, after: State) -> bool:
        if not step.reaches(after.point) or step.decrease > SLOW_CONTRACTION * self._last_decrease:
            self._sample, self._curved = None, self.problem
        self._last_decrease = step.decrease
        return True

    def _may_end_fit(self, state: State, decrease: float) -> bool:
        return not self._is_rough and decrease <= state.target * (1 if self._sample else CLOSABLE)

    def _gap(self, state: State, change: Floats, gradient: Floats) -> float:
        """The gap after this change in the slopes, which gives this gradient in the basis."""
        problem, penalty, point = self.problem, state.penalty, state.point
        dual, rows = point.slopes.copy(), self._sample.rows if self._sample else slice(None)
        problem.table(dual)[rows] += problem.table(change)
        if not problem.fit_intercept:
            return duality_gap(problem, penalty, point, dual, gradient[: -problem.width])[0]
        dual = problem.balanced_slopes(point, dual)  # an inexact step leaves a sum other than 0
        return duality_gap(problem, penalty, point, dual, problem.combine(dual))[0]

    def _solve(self, state: State, at: Point, right: Floats) -> Progress:
        """Solve for the Newton step. `at` is the current point, on the rows of the Hessian."""
        curved, basis, ridge = self._curved, self._basis, self._ridge
        product_work = curved.design.pass_work * (2 + curved.width / 2) + CALL_WORK

        def multiply(direction: Floats) -> Floats:
            self._products_left -= SAMPLED_PRODUCT if self._sample else 1
            self._work_since_kronecker += product_work
            product = basis.centre(*curved.curve(at, *basis.model(direction)))
            product += ridge * direction
            return product

        gap_weights = inverse(np.maximum(ridge, ASSUMED_CURVATURE**2 * basis.diagonal(at)))
        gap_weights[-curved.width :] = 0
        steps = conjugate_gradients(multiply, self._preconditioner(at, product_work), right)
        for progress in itertools.islice(steps, MOST_STEPS):
            _, residual, decrease, shrinkage = progress
            if self._may_end_fit(state, decrease):
                # The residual has to close the gap, unless nothing but rounding is left of it.
                if shrinkage <= 1e-22 or (
                    shrinkage <= 0.1 and residual @ (residual * gap_weights) <= state.target / 2
                ):
                    break
            elif shrinkage <= min(
                max(decrease / state.objective, TIGHTEST_FORCING), LOOSEST_FORCING
            ):
                break
        return progress

    def _preconditioner(self, at: Point, product_work: float) -> LinearMap:
        """Eigenvectors are found, or renewed, once the products since have cost about as much."""
        n_columns = self.problem.design.n_columns
        cost = n_columns**3 if n_columns <= KRONECKER_COLUMNS else math.inf
        if self._kronecker is None:
            cost -= FIRST_PRODUCTS * product_work
        arguments = self.problem.data, self._curved, at, self._ridge[:: self.problem.width]
        if self._work_since_kronecker >= cost:
            self._kronecker, self._work_since_kronecker = preconditioners.kronecker(*arguments), 0.0
        return self._kronecker or preconditioners.diagonal(*arguments)
