"""Whether a fast solver's gap survives the rounding that it forgave.

Those gaps take each entry of the gradient to be optimal if it is within its rounding error of that.
What this hides is the error times the distance to the optimum, which is huge along the difference
of two close columns. So before a gap is reported, that distance is bounded too. Usually the penalty
bounds it, at no cost. For the columns that it holds too loosely, their conditioning does.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import EPSILON, AnyArray, Floats, Indices
from fastlin.objective import conditioning
from fastlin.objective.iterate import Iterate
from fastlin.objective.precise_sums import precise_point
from fastlin.objective.problem import Point, Problem

USUAL_ROUNDING = 1e-11  # of the objective; every gap holds up to this, so that tol=0 can be met
ROUNDING_SHARE = 0.05  # of the tolerance, that rounding may take before it is looked into
NEARLY_LOOSE = 1e-3  # of that budget; such columns are examined too, as they may lean on loose ones
LARGEST_GRAM = 5000  # columns to examine, where the solver has factored as many
MOST_EXAMINED = 500  # columns, where it has not; their factor takes a few milliseconds
OFF_THE_KINK = 1e-10  # of the mean dual value; a row with less is clearly on its own side
LAST_BITS = 4 * EPSILON  # of a coefficient; a few roundings of it cannot be avoided
CLEAR_MARGIN = 1e-4  # of the gradient's usual size; no correction within a budget is that large


class _Model(NamedTuple):
    """What decides the rounding error of a gradient, as `Penalty.rounding_costs` takes it."""

    coef: Floats
    scales: Floats
    dual_norm: float
    curvature: float
    objective: float
    gap: float


def verified(
    problem: Problem, penalty: kernels.Penalty, found: Iterate, tol: float, is_sample: bool = False
) -> Iterate:
    """The iterate with what rounding may have hidden added to its gap.

    It looks no closer than it takes to judge the gap by `tol`. If the problem `is_sample`, its
    scales are those of all the data.
    """
    coef, intercept, objective, gap, kind, point, exact_intercept, _ = found
    if objective <= problem.resolution.zero:  # no objective is negative, whatever the rounding
        return found._replace(gap=objective, kind="duality")
    target, usual = problem.resolution.target(tol, objective), USUAL_ROUNDING * objective
    curvature = problem.total_curvature(point or problem.null_point)
    dual_norm = problem.dual_norm(point) if point else math.sqrt(2 * objective * curvature)
    model = coef, problem.scales, dual_norm, curvature, objective, gap if gap < target else target
    nearby = penalty.as_elastic_net(coef)
    hidden, _, term_size = nearby.rounding_costs(*model, None)
    # A score is a sum of terms. If those are large and cancel, the objective itself is uncertain.
    blur = EPSILON * dual_norm * term_size
    if hidden + blur <= usual:
        return found
    budget, suspects = ROUNDING_SHARE * target + usual, None
    if blur > budget / 2 and problem.design.is_stored and not is_sample:
        blur = min(blur, _measured_blur(problem, penalty, found))
    if hidden > budget - blur:
        hidden, is_bound, suspects = _by_conditioning(
            problem, nearby, found, _Model(*model), budget - blur, is_sample
        )
        kind = kind if is_bound else "gradient"
    if hidden + blur > usual:
        gap = min(gap + hidden + blur - usual, objective)
    return Iterate(coef, intercept, objective, gap, kind, point, exact_intercept, suspects)


def is_down_to_last_bits(problem: Problem, found: Iterate) -> bool:
    """Whether the gap is below the floor, and no more than rounding the coefficients would cost."""
    if not found.gap <= problem.floor:
        return False
    error = LAST_BITS * kernels.reach(found.coef, problem.scales)  # in each score
    curvature = problem.total_curvature(problem.null_point)
    return found.gap <= (curvature * error**2 / 2 if problem.loss.is_smooth else error)


def _measured_blur(problem: Problem, penalty: kernels.Penalty, found: Iterate) -> float:
    """How far the rounding of the scores has really moved the objective and its lower bound."""
    rounded = found.point or problem.evaluate(found.coef, found.intercept)
    precise = precise_point(problem, found.coef, found.intercept)
    of_objective = precise.loss + penalty.value(found.coef) - found.objective
    of_bound = float(rounded.slopes @ (precise.scores - rounded.scores))
    return abs(of_objective) + abs(of_bound)


def _by_conditioning(
    problem: Problem,
    penalty: kernels.Penalty,
    found: Iterate,
    model: _Model,
    budget: float,
    is_sample: bool,
) -> tuple[float, bool, Indices | None]:
    """What rounding may have hidden, given how far the loose columns are from dependent.

    Also returns whether all of those columns were examined, and the suspects if over `budget`.
    """
    if not problem.design.is_stored:
        return 0.0, False, None
    # A column's cost is what the error in its gradient may hide, if only the penalty holds it.
    costs, weights, is_held = np.empty(penalty.size), problem.weights, np.zeros(penalty.size, bool)
    _, gradient_error, _ = penalty.rounding_costs(*model, costs)
    if not (problem.loss.is_quadratic and problem.data.hessian is not None):
        point = found.point or problem.evaluate(model.coef, found.intercept)
        weights = _row_weights(problem, point)
        if not (penalty.is_smooth or is_sample):
            # A gap also limits how far the gradient can be from that at the optimum.
            margin = CLEAR_MARGIN * model.dual_norm + 3 * math.sqrt(model.gap * model.curvature)
            is_held = _is_held(problem, penalty, point, margin * model.scales)
    open_costs = _by_column(problem, np.where(is_held, 0.0, costs))
    by_penalty = float(open_costs.max())
    loose, is_bound = _loose_columns(problem, open_costs, budget, found.kind != "gradient")
    if by_penalty <= budget or not (len(loose) and weights.any()):
        return by_penalty, True, None

    ridge = penalty.ridge()[:: problem.width] * problem.loss.is_smooth
    # Moving along exact dependence can save a column's ridge at most. At a kink of the penalty
    # there is no such limit, as a cheaper way to the same scores lets the loss fall too.
    savings = np.where(penalty.thresholds(), np.inf, penalty.ridge() * model.coef**2)
    limits = _by_column(problem, costs), _by_column(problem, savings), penalty.lower is not None
    for look in conditioning.examine(problem, loose, ridge, weights, is_sample):
        # The dual point would be exactly feasible after a correction of this length.
        magnification = math.sqrt(len(loose)) / max(look.least_singular_value(), 1e-100)
        length = magnification * gradient_error
        if problem.loss.is_smooth:
            hidden = length * (length / 2 + math.sqrt(2 * model.gap))
        else:
            hidden = length * model.objective
        hidden += look.cost_of_dependence(*limits)
        if is_bound:  # the correction disturbs the gradients of the other columns too
            hidden += magnification * float(np.delete(open_costs, look.columns).max(initial=0))
        if hidden <= budget:
            return hidden, is_bound, None
    return min(hidden, by_penalty), is_bound, look.suspects()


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
    count = min(MOST_EXAMINED, n_rows // 2 + 1)
    return np.sort(loose[np.argpartition(-problem.data.scales[loose], count)[:count]]), False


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
    if loss.is_smooth and not loss.is_of_labels:
        return point.curvatures
    room = problem.dual_slack(point) if loss.is_of_residual else np.abs(point.slopes)
    if problem.width > 1:
        room = room.reshape(-1, problem.width).max(axis=1)
    elif loss.is_smooth:
        room = np.minimum(room, point.curvatures)
    elif not loss.is_of_residual:  # an interior point never quite reaches the limit of zero
        room[room < OFF_THE_KINK * problem.weights * (room.sum() / problem.weights.sum())] = 0
    return np.asarray(room * (room / np.maximum(problem.weights, 1e-300)))
