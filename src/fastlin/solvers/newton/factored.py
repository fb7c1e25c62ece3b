"""Newton's method with the Hessian as a matrix, for any smooth loss of one score on few columns.

The model is minimised exactly: by a factor if the penalty is smooth, and otherwise by coordinate
descent on the matrix. On tall data the Hessian comes from a sample of the rows, and so does the
starting point, so that a step costs one pass.

It stops on the gap of the slopes that a step predicts. They are a feasible dual point, whichever
rows the Hessian came from, and so they certify free columns, and even fits with no penalty at all.
"""

import functools
import math

import numpy as np

from fastlin._core import kernels
from fastlin.data.hessian import Hessian
from fastlin.objective.certificate import newton_gap
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.newton.loop import WORTH_CERTIFYING, NewtonLoop, QuadraticModel, State, Step
from fastlin.solvers.sampling import Sample, Sampler

SLOW_CONTRACTION = 0.2  # of the predicted decrease per step; a sample that does worse is replaced
NEAR_OPTIMUM = 1e-2  # relative predicted decrease; farther out, even exact steps contract slowly


class Newton(NewtonLoop):
    def __init__(self, problem: Problem, tol: float, seed: int, may_sample: bool = True) -> None:
        samples = may_sample and not (problem.loss.is_quadratic or problem.is_small)
        model = SampledModel(problem, seed) if samples else FactoredModel(problem)
        super().__init__(model, tol, seed)


class FactoredModel(QuadraticModel):
    """With the Hessian of all the rows, unless it has a sample."""

    always_steps = True
    _sample: Sample | None = None

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.keeps_old_gap = problem.is_small  # one more step costs little, and pins every digit

    def minimise(self, state: State) -> Step:
        problem, penalty, point, sample = self.problem, state.penalty, state.point, self._sample
        hessian, slope_sum = self._hessian(point), problem.slope_sum(point)
        gradient = problem.gradient(point) - slope_sum * hessian.means
        coef = hessian.minimise(penalty, point.coef, gradient, problem.dual_norm(point))
        if penalty.is_smooth:
            ridge = penalty.ridge()
            if hessian.factor(ridge).has_null_space:
                coef = problem.weighted_gram().factor(ridge).shortest(coef)
        step, centre_step = coef - point.coef, -slope_sum / hessian.total
        new_gradient = gradient + hessian.times(step)
        loss_change = (float(step.dot(gradient + new_gradient)) + slope_sum * centre_step) / 2
        decrease = max(state.objective - point.loss - penalty.value(coef) - loss_change, 0.0)

        gap = math.inf
        # Only an exact Hessian can close a gap far above the target within one step.
        if decrease <= (state.target if sample else WORTH_CERTIFYING * state.objective):
            change = hessian.curvatures * (hessian.scores(step) + centre_step)
            if sample:
                change = np.bincount(sample.rows, change, len(point.slopes))
            gap = newton_gap(problem, penalty, point, change, new_gradient)
        intercept = point.intercept + centre_step - float(hessian.means.dot(step))
        return Step(coef, intercept, decrease, gap)

    def _hessian(self, point: Point) -> Hessian:
        problem, sample = self.problem, self._sample
        if problem.loss.is_quadratic:
            return problem.weighted_gram()
        if sample is None:
            return Hessian(problem.design, point.curvatures, problem.fit_intercept)
        curvatures = point.curvatures[sample.rows] * sample.multipliers
        return Hessian(sample.design, curvatures, problem.fit_intercept)


class SampledModel(FactoredModel):
    """It draws a sample where that pays, and replaces one that gives poor steps."""

    def __init__(self, problem: Problem, seed: int) -> None:
        super().__init__(problem)
        self._sampler, self._last_decrease = Sampler(problem, seed), math.inf

    def start(self, penalty: kernels.Penalty, point: Point, is_cold: bool) -> Point:
        self._last_decrease = math.inf
        if self._sample is None:
            self._resample(point)
        if not (is_cold and self._sample):
            return point
        exact = functools.partial(Newton, may_sample=False)
        return self._sampler.better_start(self._sample, exact, penalty, point)

    def review(self, before: State, step: Step, after: State) -> bool:
        last, self._last_decrease = self._last_decrease, step.decrease
        is_slow = SLOW_CONTRACTION * last < step.decrease < NEAR_OPTIMUM * before.objective
        has_overshot = not step.reaches(after.point) and last < math.inf  # a first step often does
        if self._sample and (is_slow or has_overshot or step.decrease <= self.problem.floor):
            self._resample(after.point)
            return False
        return True

    def _resample(self, point: Point) -> None:
        self._sample = None  # release its memory first
        self._sample, self._last_decrease = self._sampler.draw(point), math.inf
        self.always_steps = self._sample is None
