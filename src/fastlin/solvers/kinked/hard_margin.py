"""Hinge losses on separable classes, where the penalty is nearly nothing beside the columns' scale.

The optimum is then the separating plane with the least penalty: the hard-margin SVM. Its objective
is so near zero that the rounding of one margin outweighs it, and solvers stop at any plane that
separates. But the plane is the same under a stronger penalty, for as long as no row enters the
margin. So the hinge is fitted under a penalty magnified until its objective can be measured.

No loss is negative, so dividing that fit's lower bound by the magnification gives a lower bound
here. Stretching its model until every margin exceeds 1 leaves no loss, and gives an upper bound.
"""

import math

import numpy as np

from fastlin._core import kernels
from fastlin.losses import Hinge
from fastlin.objective.iterate import Iterate
from fastlin.objective.precise_sums import precise_point
from fastlin.objective.problem import Problem
from fastlin.solvers.base import DEFAULT_MAX_ITER, Chooser
from fastlin.solvers.safeguard import Safeguard

UNMEASURABLE = 1e-6  # an objective; below it, the check against rounding can use up the tolerance
MAGNIFIED = 0.1  # of the lightest row's weight; at half of it, a row may enter the margin
MARGIN_SLACK = 1e-9  # keeps the margins above 1 in the caller's own arithmetic
MOST_MAGNIFICATIONS = 10  # each is short of the last only if the first plane was a poor one


def largest_objective(problem: Problem, penalty: kernels.Penalty, tol: float) -> float:
    """A model with a lower objective proves that this method applies. Negative if none can."""
    kernel = problem.kernel
    if not (isinstance(kernel, kernels.Piecewise) and kernel.is_of_margin):
        return -1.0
    if not penalty.strength or (problem.offset is not None and problem.offset.any()):
        return -1.0
    # Under a rounded kink, rows always enter the margin a little, which must gain less than `tol`.
    share = max(tol, MARGIN_SLACK) / 4 if kernel.smoothing else MAGNIFIED
    return min(UNMEASURABLE, share * problem.lightest_weight())


def solve(
    problem: Problem, penalty: kernels.Penalty, start: Iterate, tol: float, choose: Chooser
) -> Iterate:
    """The better of `start` and the hard-margin model, with the gap that this method proves."""
    assert isinstance(problem.kernel, kernels.Piecewise)
    hinge = Problem(problem.data, Hinge(), problem.targets, None)
    lightest, is_counted = problem.lightest_weight(), problem.weights > 0
    best, lower = start, max(start.objective - start.gap, 0.0)
    for _ in range(MOST_MAGNIFICATIONS):
        size = penalty.value(best.coef)
        if not size or best.objective - lower <= tol * best.objective:
            break
        magnification = MAGNIFIED * lightest / size
        stronger = penalty.scaled(magnification)
        solver = Safeguard(choose(hinge, stronger, tol / 10, 0), choose)
        found = solver.run(stronger, None, DEFAULT_MAX_ITER)
        assert found.point is not None
        dual = found.point.slopes / magnification
        # Rounding the kink charges the square of each dual value, over its row's weight.
        charge = problem.kernel.smoothing * float(dual @ dual) / (2 * lightest)
        lower = max(lower, (found.objective - found.gap) / magnification - charge)
        scores = precise_point(problem, found.coef, found.intercept).scores
        if (margin := float(np.min((problem.targets * scores)[is_counted]))) <= 0:
            break
        stretch = (1 + MARGIN_SLACK) / margin
        point = precise_point(
            problem, penalty.project(stretch * found.coef), stretch * found.intercept
        )
        point.slopes = dual  # which kernel machines read
        if not (stretched := Iterate.at(point, penalty, math.inf)).objective < best.objective:
            break
        best = stretched
    return best._replace(gap=max(best.objective - lower, 0.0), kind="duality", suspects=None)
