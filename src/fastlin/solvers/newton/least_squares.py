"""Least squares and ridge by the normal equations, with iterative refinement.

One pass gives X'X and X'y. Where those are ill-conditioned, or the fit is so close that its loss
cancels in them, their factor only preconditions Newton steps whose gradients come from X itself
(the corrected semi-normal equations). The gap is the decrease that the next step would bring.

The loss is its own quadratic model, so there is no line search, and a fit is one iteration.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import EPSILON, AnyArray, Floats
from fastlin.data.factor import CHOLESKY_PIVOT, Factor
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Solver

WELL_CONDITIONED_PIVOT = 1e-2  # the normal equations then give eleven digits on their own
OBJECTIVE_DIGITS = 1e-10  # what cancellation in the normal equations may cost the objective
MOST_REFINEMENTS = 10  # steps, each a pass; they end sooner once the gap stops falling fourfold
EXTENDED_ENTRIES = 1_000_000  # of an ill-conditioned X; its copy in extended precision is 16 MB


def loss_from_gram(
    null_loss: float, coef: Floats, gradient: Floats, correlations: Floats, scales: Floats
) -> tuple[float, float]:
    """The squared loss from the normal equations alone, and its rounding error."""
    loss = null_loss + kernels.compensated_dot(gradient - correlations, coef) / 2
    reach = kernels.reach(coef, scales)
    return max(loss, 0.0), EPSILON * reach * (reach + 2 * math.sqrt(2 * null_loss))


class LeastSquares(Solver):
    name = "newton"
    _is_clear = False

    def __init__(self, problem: Problem, tol: float, seed: int) -> None:
        super().__init__(problem, tol, seed)
        problem.normal_equations()

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """Its gap forgives no rounding, and a good factor of all the columns hides none."""
        return found if self._is_clear else super().verified(penalty, found, tol)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem = self.problem
        hessian, correlations = problem.normal_equations()
        factor = hessian.factor(penalty.ridge())
        is_whole = factor.null_probe is None
        self._is_clear = is_whole and factor.smallest_pivot >= WELL_CONDITIONED_PIVOT
        coef = factor.shortest(factor.solve(correlations))
        intercept = -float(hessian.means @ coef)
        n_entries = problem.design.n_rows * problem.design.n_columns
        is_delicate = factor.smallest_pivot < CHOLESKY_PIVOT and n_entries <= EXTENDED_ENTRIES
        if (problem.is_small or is_delicate) and not penalty.has_ridge:
            yield self._refine_in_extended_precision(factor, coef)
            return

        gradient = hessian.matrix @ coef - correlations
        loss, error = loss_from_gram(
            problem.null_point.loss, coef, gradient, correlations, problem.scales
        )
        objective = loss + penalty.value(coef)
        if (
            factor.smallest_pivot >= WELL_CONDITIONED_PIVOT
            and error <= OBJECTIVE_DIGITS * objective
        ):
            gradient += factor.ridge * coef
            yield Iterate(coef, intercept, objective, float(gradient @ factor.solve(gradient)) / 2)
        else:
            yield self._refine(penalty, factor, coef, intercept)

    def _refine(
        self, penalty: kernels.Penalty, factor: Factor, coef: Floats, intercept: float
    ) -> Iterate:
        problem, means = self.problem, self.problem.weighted_gram().means
        contraction = min(100 * EPSILON / factor.smallest_pivot**2, 1.0)
        last_gap = math.inf
        for _ in range(MOST_REFINEMENTS):
            point = problem.evaluate_with_gradient(coef, intercept)
            slope_sum = problem.slope_sum(point)
            gradient = problem.gradient(point) - slope_sum * means + factor.ridge * coef
            step = factor.solve(gradient)
            gap = (float(gradient @ step) + slope_sum**2) / 2
            objective = point.loss + penalty.value(coef)
            coef, intercept = factor.shortest(coef - step), intercept - slope_sum + means @ step
            settled = contraction**2 * gap <= EPSILON**2 * problem.null_point.loss
            if gap > last_gap / 4 or (settled and gap <= self.target(objective)):
                break
            last_gap = gap
        return Iterate(coef, float(intercept), objective, min(gap, objective))

    def _refine_in_extended_precision(self, factor: Factor, start: Floats) -> Iterate:
        """Refine on the caller's own numbers, where that is cheap, to get every digit they hold."""
        problem = self.problem
        X = problem.data.unshifted_design.to_array(0, len(problem.targets)).astype(np.longdouble)
        y = problem.unshifted_targets.astype(np.longdouble)
        weights: AnyArray = problem.weights.astype(np.longdouble)
        coef: AnyArray = start.astype(np.longdouble)
        x_mean, y_mean = np.zeros_like(coef), np.zeros((), np.longdouble)
        if problem.fit_intercept:
            weights /= weights.sum()
            x_mean, y_mean = weights @ X, weights @ y
            X -= x_mean
            y -= y_mean
        last_gap = math.inf
        for _ in range(MOST_REFINEMENTS):
            errors = X @ coef - y
            gradient = ((weights * errors) @ X).astype(np.float64)
            step = factor.solve(gradient)
            gap = float(gradient @ step) / 2
            coef = factor.shortest(coef - step)
            if gap >= last_gap / 4 or factor.smallest_pivot >= WELL_CONDITIONED_PIVOT:
                break
            last_gap = gap
        rounded, intercept = coef.astype(np.float64), float(y_mean - x_mean @ coef)
        objective = float(weights @ errors**2) / 2
        shifted = intercept - problem.intercept_shift(rounded)
        return Iterate(rounded, shifted, objective, min(gap, objective), exact_intercept=intercept)
