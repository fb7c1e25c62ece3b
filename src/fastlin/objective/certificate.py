"""Duality gaps: bounds on how far an objective is above the optimum.

A dual point has one entry per row, and at the optimum equals the weighted slopes of the loss. It
must sum to zero if there is an intercept, and be orthogonal to every free column. The gap is a sum
of Fenchel-Young terms, one per row and one per coefficient, so nothing large cancels in it.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.hessian import Hessian
from fastlin.objective.problem import Point, Problem

type GapKind = Literal["duality", "decrement", "gradient"]

EFFECTIVELY_FREE = 1e3  # a column's pull over its penalty; past it, rescaling the dual is too weak
MOST_PROJECTED = 1000  # columns; projecting on them takes their Gram matrix
ASSUMED_CURVATURE = 1e-6  # of unit columns, where too many are free for a dual point to be built
NEGLIGIBLE_SLOPE = 1e-15  # of a row's weight; a smaller slope is lost in the sum over the rows
DUAL_ROUNDING = 1e-13  # of the dual values' total size; a sum within this of zero counts as zero


class Certificate(NamedTuple):
    gap: float
    kind: GapKind
    gradient: Floats
    """That of the loss, with the intercept eliminated."""


def duality_gap(
    problem: Problem, penalty: kernels.Penalty, point: Point, dual: Floats, gradient: Floats
) -> tuple[float, float]:
    """The gap for a dual point with `gradient` = X' dual, which is infinite if it is infeasible.

    Also returns the decrease that moving each coefficient on its own would promise.
    """
    if (repaired := _repaired(problem, dual)) is not None:
        dual, gradient = repaired, problem.combine(repaired)
    curvature = problem.total_curvature(point)
    plain, factor, shrunken, distance = penalty.gaps(
        point.coef, gradient, problem.scales, problem.dual_norm(point), curvature
    )
    promised = distance / (2 * curvature)
    if not problem.loss.is_convex:
        return math.inf, promised
    gap = shrunken + problem.loss_gap(point, dual, factor) if shrunken < math.inf else math.inf
    if factor < 1 and plain < gap:
        gap = min(gap, plain + problem.loss_gap(point, dual, 1.0))
    return gap, promised


def _repaired(problem: Problem, dual: Floats) -> Floats | None:
    """A piecewise loss's dual point within its limits and summing to zero, unless it already is."""
    if not isinstance(problem.kernel, kernels.Piecewise):
        return None
    confined = problem.kernel.confine(problem.targets, problem.weights, dual)
    excess, size = float(confined.sum()) * problem.fit_intercept, float(np.abs(confined).sum())
    if abs(excess) > DUAL_ROUNDING * size:  # shrinking the heavier side keeps within the limits
        confined[confined * excess > 0] *= (size - abs(excess)) / (size + abs(excess))
    return None if np.array_equal(confined, dual) else confined  # a huge row magnifies any change


def may_be_unbounded(problem: Problem, penalty: kernels.Penalty) -> bool:
    """Whether the loss could fall for ever along free columns."""
    return problem.loss.is_of_margin and not penalty.holds_all


def wipes_out_a_slope(problem: Problem, point: Point, change: Floats) -> bool:
    """Such a step may be heading for infinity, where there is nothing to certify."""
    left = problem.targets * (2 * change + point.slopes)
    return bool((left > NEGLIGIBLE_SLOPE * problem.weights).any())


def newton_gap(
    problem: Problem, penalty: kernels.Penalty, point: Point, change: Floats, gradient: Floats
) -> float:
    """The gap for the slopes that a Newton step predicts, which are `point.slopes + change`."""
    if may_be_unbounded(problem, penalty) and wipes_out_a_slope(problem, point, change):
        return math.inf
    return duality_gap(problem, penalty, point, point.slopes + change, gradient)[0]


def certify(
    problem: Problem, penalty: kernels.Penalty, point: Point, target: float, gradient: Floats | None
) -> Certificate:
    """Bound the gap from the slopes at `point`, trying harder only where that could meet `target`.

    `gradient` saves a pass, if the caller has it from an earlier certificate at this point.
    """
    dual = problem.balanced_slopes(point)
    if (repaired := _repaired(problem, dual)) is not None:
        dual, gradient = repaired, None
    if gradient is None:
        gradient = problem.gradient(point) if dual is point.slopes else problem.combine(dual)
    gap, promised = duality_gap(problem, penalty, point, dual, gradient)
    if gap <= target or promised > target or not problem.loss.is_smooth:
        return Certificate(gap, "duality", gradient)

    free = np.empty(0, np.intp)
    if problem.loss.is_convex and problem.width == 1 and penalty.is_elastic_net:
        free = _effectively_free(problem, penalty, point, gradient)
    if len(free):
        gap = min(gap, _projected_gap(problem, penalty, point, dual, gradient, free))
    if gap == math.inf and (not len(free) or promised <= ASSUMED_CURVATURE * problem.floor):
        intercept_part = float(np.sum(problem.slope_sum(point) ** 2)) / problem.total_curvature(
            point
        )
        return Certificate(promised / ASSUMED_CURVATURE + intercept_part, "gradient", gradient)
    return Certificate(gap, "duality", gradient)


def _effectively_free(
    problem: Problem, penalty: kernels.Penalty, point: Point, gradient: Floats
) -> Indices:
    """The columns in play whose penalty is tiny for their scale, or none if there are too many."""
    scales = problem.data.scales
    columns, _ = penalty.candidates(point.coef, gradient, scales, 0.5)
    if penalty.is_smooth:
        columns = np.flatnonzero(scales)
    firmness = np.maximum(
        penalty.thresholds()[columns] / max(problem.dual_norm(point), 1e-300),
        np.sqrt(penalty.ridge()[columns] / problem.total_curvature(point)),
    )
    limit = np.maximum(scales[columns], 1e-300)
    firmness, threshold = np.minimum(firmness, limit) / limit, 1 / EFFECTIVELY_FREE
    if len(columns) > MOST_PROJECTED:  # then only those that stand out from the rest can help
        threshold = min(threshold, np.partition(firmness, MOST_PROJECTED)[MOST_PROJECTED] / 10)
    return columns[firmness < threshold]


def _projected_gap(
    problem: Problem,
    penalty: kernels.Penalty,
    point: Point,
    dual: Floats,
    gradient: Floats,
    free: Indices,
) -> float:
    """The gap after moving the dual point as a Newton step on the `free` columns would."""
    hessian = Hessian(problem.design.take_columns(free), point.curvatures, problem.fit_intercept)
    coef = point.coef[free]
    step = (
        hessian.minimise(penalty.take(free), coef, gradient[free], problem.dual_norm(point)) - coef
    )
    change = point.curvatures * hessian.scores(step)
    gradient = gradient + problem.design.combine(change)
    return newton_gap(problem, penalty, point, change + (dual - point.slopes), gradient)
