"""Proximal Newton with the Hessian as a matrix, for any smooth loss on few columns.

Each step minimises the penalty plus a quadratic model of the loss. On tall data the model's Hessian
comes from a sample of the rows, and so does the starting point, so that a step costs one pass.

The slopes that the model predicts after its step are a feasible dual point, whichever rows its
Hessian came from. That certifies free columns, and even fits with no penalty at all.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data.hessian import Hessian
from fastlin.objective.certificate import newton_gap
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Solver
from fastlin.solvers.line_search import backtrack
from fastlin.solvers.sampling import Sample, Sampler

SLOW_CONTRACTION = 0.2  # of the predicted decrease per step; a sample that does worse is replaced
NEAR_OPTIMUM = 1e-2  # relative predicted decrease; farther out, even exact steps contract slowly
SAMPLE_TOL = 1e-2  # the sample's own optimum is about this far from the true one
SAMPLE_STEPS = 12


class Newton(Solver):
    name = "newton"

    def __init__(self, problem: Problem, tol: float, seed: int, may_sample: bool = True) -> None:
        super().__init__(problem, tol, seed)
        samples = may_sample and not (problem.loss.is_quadratic or problem.is_small)
        self._sampler = Sampler(problem, seed) if samples else None
        self._sample: Sample | None = None

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem = self.problem
        point = self.starting_point(penalty, start)
        if self._sample is None:
            self._resample(point)
        if start is None and self._sample is not None:
            point = self._start_on_sample(self._sample, penalty, point)

        last_decrease = math.inf
        while True:
            objective = point.loss + penalty.value(point.coef)
            coef, intercept, decrease, gap = self._propose(penalty, point, objective)
            if self._sample is not None and gap <= self.target(objective):
                yield Iterate.at(point, penalty, gap)
            end = problem.evaluate_with_gradient(coef, intercept)
            point = backtrack(problem, penalty, point, end)
            if self._sample is not None and (
                SLOW_CONTRACTION * last_decrease < decrease < NEAR_OPTIMUM * objective
                or (point is not end and last_decrease < math.inf)
                or decrease <= problem.floor
            ):
                self._resample(point)
                decrease = math.inf
            last_decrease = decrease

            is_stationary = not problem.loss.is_convex and decrease <= self.target(objective) / 1000
            if gap == math.inf and (decrease <= problem.floor or is_stationary):
                yield Iterate.at(point, penalty, decrease, "decrement")
            elif problem.is_small:  # keeping the gap from before the step buys one more step
                yield Iterate.at(point, penalty, gap)
            else:
                gained = objective - point.loss - penalty.value(point.coef)
                yield Iterate.at(point, penalty, gap - gained)

    def _resample(self, point: Point) -> None:
        self._sample = None  # release its memory first
        self._sample = None if self._sampler is None else self._sampler.draw(point)

    def _start_on_sample(self, sample: Sample, penalty: kernels.Penalty, null: Point) -> Point:
        if np.ptp(self.problem.targets[sample.rows]) == 0:
            return null
        reduced = sample.problem(self.problem)
        found = Newton(reduced, SAMPLE_TOL, self.seed, False).run(penalty, None, SAMPLE_STEPS)
        intercept = found.intercept + reduced.intercept_shift(found.coef)
        point = self.problem.evaluate_with_gradient(found.coef, intercept)
        return min(point, null, key=lambda option: option.loss + penalty.value(option.coef))

    def _hessian(self, point: Point) -> Hessian:
        problem, sample = self.problem, self._sample
        if problem.loss.is_quadratic:
            return problem.weighted_gram()
        if sample is None:
            return Hessian(problem.design, point.curvatures, problem.fit_intercept)
        curvatures = point.curvatures[sample.rows] * sample.multipliers
        return Hessian(sample.design, curvatures, problem.fit_intercept)

    def _propose(
        self, penalty: kernels.Penalty, point: Point, objective: float
    ) -> tuple[Floats, float, float, float]:
        """The model's minimiser and intercept, the decrease that it predicts, and `point`'s gap."""
        problem, hessian = self.problem, self._hessian(point)
        slope_sum = problem.slope_sum(point)
        gradient = problem.gradient(point) - slope_sum * hessian.means
        coef = hessian.minimise(penalty, point.coef, gradient, problem.dual_norm(point))
        if penalty.is_smooth:
            ridge = penalty.ridge()
            if hessian.factor(ridge).has_null_space:
                coef = problem.weighted_gram().factor(ridge).shortest(coef)
        step, centre_step = coef - point.coef, -slope_sum / hessian.total
        new_gradient = gradient + hessian.times(step)
        loss_change = (float((gradient + new_gradient) @ step) + slope_sum * centre_step) / 2
        decrease = max(objective - point.loss - penalty.value(coef) - loss_change, 0.0)

        gap = math.inf
        # Only an exact Hessian can close so large a gap within one step.
        if decrease <= (self.target(objective) if self._sample else objective / 10):
            change = hessian.curvatures * (hessian.scores(step) + centre_step)
            if self._sample is not None:
                change = np.bincount(self._sample.rows, change, len(point.slopes))
            gap = newton_gap(problem, penalty, point, change, new_gradient)
        return coef, point.intercept + centre_step - float(hessian.means @ step), decrease, gap
