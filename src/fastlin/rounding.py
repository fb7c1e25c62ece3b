"""Whether a fast solver's gap survives the rounding that it forgave.

Those gaps take each entry of the gradient to be optimal if it is within its rounding error of that.
What this hides is the error times the distance to the optimum, which is huge along the difference
of two close columns. So before a gap is reported, that distance is bounded too. Usually the penalty
bounds it, at no cost. For the columns that it holds too loosely, their conditioning does.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlin import conditioning
from fastlin._core import kernels
from fastlin.arrays import EPSILON, AnyArray, Floats, Indices, Intercept
from fastlin.losses import Custom
from fastlin.problem import Point, Problem

NEARLY_LOOSE = 1e-3  # of the budget; such columns are examined too, as they may lean on loose ones
LARGEST_GRAM = 5000  # columns to examine, where the solver has factored as many
MOST_EXAMINED = 500  # columns, where it has not; their factor takes a few milliseconds
OFF_THE_KINK = 1e-10  # of the mean dual value; a row with less is clearly on its own side
CLEAR_MARGIN = 1e-4  # of the gradient's usual size; no correction within a budget is that large

type Suspects = Callable[[], Indices]
"""Finds the columns that are too close to tell apart, which takes a few passes."""


class Claim(NamedTuple):
    """A model and its gap, as a fast solver has them."""

    coef: Floats
    intercept: Intercept
    objective: float
    gap: float
    point: Point | None
    is_factored: bool
    """Whether the solver has factored the columns, so that doing so again is affordable."""


class Allowance(NamedTuple):
    cost: float
    """To add to the gap."""
    is_bound: bool = True
    """If not, there were too many columns to examine them all."""
    suspects: Suspects | None = None
    """If the columns' conditioning took the cost past its budget, this finds those to blame."""


def allowance(
    problem: Problem, penalty: kernels.Penalty, claim: Claim, budget: float, is_sample: bool = False
) -> Allowance:
    """What rounding may have hidden from the gap. It looks no closer once that is within `budget`.

    If the problem `is_sample`, its scales are those of all the data.
    """
    coef, scales, point = claim.coef, problem.scales, claim.point
    curvature = problem.total_curvature(point or problem.null_point)
    dual_norm = problem.dual_norm(point) if point else math.sqrt(2 * claim.objective * curvature)
    measures = coef, scales, dual_norm, curvature, claim.objective, claim.gap
    greatest, noise, reach = penalty.rounding_costs(*measures, None)
    blur = EPSILON * dual_norm * reach  # large terms that cancel make the objective uncertain
    if greatest + blur <= budget:
        return Allowance(greatest + blur)
    if not problem.design.is_stored:
        return Allowance(blur, False)

    costs, weights = np.empty(penalty.size), problem.weights
    penalty.rounding_costs(*measures, costs)
    is_held = np.zeros(penalty.size, bool)
    if not (problem.loss.is_quadratic and problem.data.hessian is not None):
        point = point or problem.evaluate(coef, claim.intercept)
        weights = _row_weights(problem, point)
        if not (penalty.is_smooth or is_sample):
            # A gap also limits how far the gradient can be from that at the optimum.
            margin = CLEAR_MARGIN * dual_norm + 3 * math.sqrt(claim.gap * curvature)
            is_held = _is_held(problem, penalty, point, margin * scales)
    open_costs = _by_column(problem, np.where(is_held, 0.0, costs))
    by_penalty = blur + float(open_costs.max())
    loose, is_bound = _loose_columns(problem, open_costs, budget, claim.is_factored)
    if by_penalty <= budget or not (len(loose) and weights.any()):
        return Allowance(by_penalty)

    ridge = penalty.strengths(penalty.l2 * problem.loss.is_smooth)[:: problem.width]
    # At a kink of the penalty, a cheaper way to the same scores lets the loss fall too.
    gains = np.where(penalty.strengths(penalty.l1), np.inf, penalty.strengths(penalty.l2) * coef**2)
    dependence = _by_column(problem, costs), _by_column(problem, gains), penalty.lower is not None
    for look in conditioning.examine(problem, loose, ridge, weights, is_sample):
        # The correction that would make the dual point exactly feasible, in rounding errors.
        gain = math.sqrt(len(loose)) / max(look.least_singular_value(), 1e-100)
        size = gain * noise
        if problem.loss.is_smooth:
            cost = blur + size * (size / 2 + math.sqrt(2 * claim.gap))
        else:
            cost = blur + size * claim.objective
        cost += look.cost_of_dependence(*dependence)
        if is_bound:  # the correction disturbs the gradients of the other columns too
            cost += gain * float(np.delete(open_costs, look.columns).max(initial=0))
        if cost <= budget:
            return Allowance(cost, is_bound)
    return Allowance(min(cost, by_penalty), is_bound, functools.cache(look.suspects))


def _by_column(problem: Problem, values: Floats) -> Floats:
    """The largest over the classes."""
    return values if problem.width == 1 else values.reshape(-1, problem.width).max(axis=1)


def _loose_columns(
    problem: Problem, costs: Floats, budget: float, is_factored: bool
) -> tuple[Indices, bool]:
    """The columns to examine, and whether those are all that the penalty holds too loosely."""
    loose, n_rows = np.flatnonzero(costs > NEARLY_LOOSE * budget), len(problem.weights)
    if len(loose) <= max(min(LARGEST_GRAM * is_factored, n_rows), MOST_EXAMINED):
        return loose, True
    # Measurements are what nearly coincide, and they have larger scales than counts or dummies.
    order = np.argsort(-problem.data.scales[loose], kind="stable")
    return np.sort(loose[order[: min(MOST_EXAMINED, n_rows // 2 + 1)]]), False


def _is_held(problem: Problem, penalty: kernels.Penalty, point: Point, margins: Floats) -> AnyArray:
    """The coefficients at a kink or a bound that their gradient is far from moving."""
    low, high = penalty.subgradients(point.coef)
    pulls = -problem.combine(problem.balanced_slopes(point))
    return np.asarray((low + margins < pulls) & (pulls < high - margins))


def _row_weights(problem: Problem, point: Point) -> Floats:
    """How much each row can contribute to a correction of the dual point.

    A row that is far on its own side of a boundary can contribute nothing, however large it is.
    """
    loss = problem.loss
    if loss.is_smooth and (loss.is_of_residual or isinstance(loss, Custom)):
        return point.curvatures
    room = problem.dual_slack(point) if loss.is_of_residual else np.abs(point.slopes)
    if problem.width > 1:
        room = room.reshape(-1, problem.width).max(axis=1)
    elif loss.is_smooth:
        room = np.minimum(room, point.curvatures)
    elif not loss.is_of_residual:  # an interior point never quite reaches the limit of zero
        room[room < OFF_THE_KINK * problem.weights * (room.sum() / problem.weights.sum())] = 0
    return np.asarray(room * (room / np.maximum(problem.weights, 1e-300)))
