"""Proximal Newton for smooth losses, where each step is a few passes over the rows.

The line search follows the slope of the objective, which keeps its digits long after the objective
itself has stopped changing. It also lengthens steps, as a row with huge entries would otherwise
leave the boundary at the rate of one unit of score an iteration.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.factor import stacked_triangle
from fastlin.objective import precise_sums as sums
from fastlin.objective.precise_certificate import Dual
from fastlin.objective.precise_sums import Rows, Sums
from fastlin.objective.problem import Problem
from fastlin.solvers.precise.active_set import Quadratic

MOST_STEPS = 200  # a guard, for a loss that falls for ever
SETTLED = 1e-8  # of the objective; a smaller gain that does not shrink comes from rounding
SHORT_STEP = 1e-6  # of a Newton step; rows that have no curvature have then misled it
LEAST_DAMPING = 1e-8  # the curvature that is first added to every row, after such a short step
DAMPING_CHANGE = 100  # the factor on that curvature after each further short step, or a good one
FLAT = 0.1  # of the first slope along a step; the line search ends where the slope is below it
LONGEST_STEP = 1024.0  # in Newton steps; it takes any row far beyond where its slope underflows
SEARCH_LENGTHS = 16  # step lengths that one pass over the rows tries together
SEARCH_PASSES = 14  # together they narrow a length down to its last digit


class Candidate(NamedTuple):
    model: Floats
    dual: Dual
    decrease: float
    """What the step to this model was predicted to gain."""


def steps(
    rows: Rows,
    penalty: kernels.Penalty,
    model: Floats,
    chosen: Indices,
    target: Callable[[float], float],
) -> Iterator[Candidate | None]:
    """Each step's model if it may be within `target` of the optimum over the chosen places."""
    local, last_decrease, damping = penalty.take(chosen), np.inf, 0.0
    for count in range(1, MOST_STEPS + 1):
        found = rows.sum(functools.partial(_derivatives, model, chosen, damping), Sums.merged)
        gradient, new, step = found.gradient.sum(axis=0)[chosen], model.copy(), np.zeros(len(model))
        new[chosen], step[chosen] = Quadratic(found.root, local).minimise(gradient, model[chosen])
        decrease = local.value(model[chosen]) - local.value(new[chosen]) - gradient @ step[chosen]
        objective = float(found.totals[0]) + penalty.value(model)
        is_near = (
            decrease <= target(objective) or last_decrease / 2 < decrease < SETTLED * objective
        )
        if (is_near and not damping) or count == MOST_STEPS:
            yield Candidate(new, functools.partial(_predicted_slopes, model, step), decrease)
        else:
            yield None
        last_decrease = decrease
        length = _step_length(rows, penalty, model, new, step)
        model = new if length == 1 else penalty.project(model + length * step)
        if length < SHORT_STEP and not is_near:
            damping = max(DAMPING_CHANGE * damping, LEAST_DAMPING)
        elif length > 1 / 2 or is_near:
            damping = damping / DAMPING_CHANGE if damping > LEAST_DAMPING else 0.0


def _derivatives(
    model: Floats, chosen: Indices, damping: float, problem: Problem, share: float
) -> Sums:
    point = sums.point_at(problem, model)
    root = sums.root(problem, functools.partial(problem.curvature_roots, point), chosen)
    if damping:
        roots, classes = np.sqrt(damping * problem.weights)[:, None, None], np.eye(problem.width)
        root = stacked_triangle(
            [root, sums.root(problem, lambda run: roots[run] * classes, chosen)]
        )
    gradient = sums.gradient(problem, share * point.slopes)
    return Sums(np.array([share * point.loss]), gradient, np.sqrt(share) * root)


def _predicted_slopes(model: Floats, step: Floats, problem: Problem) -> Floats:
    point = sums.point_at(problem, model)
    return problem.predicted_dual(point, sums.scores(problem, step))


def _loss_slopes(
    model: Floats, step: Floats, lengths: Floats, problem: Problem, share: float
) -> Floats:
    start, change = sums.point_at(problem, model), sums.scores(problem, step)
    slopes = np.empty(len(lengths))
    for k, length in enumerate(lengths):
        point = problem.point(start.coef, start.intercept, start.scores + length * change)
        slopes[k] = np.inf if problem.nears_a_pole(start, point) else point.slopes @ change
    return share * slopes


def _step_length(
    rows: Rows, penalty: kernels.Penalty, model: Floats, new: Floats, step: Floats
) -> float:
    moving = np.flatnonzero(step)
    local, start, end, direction = penalty.take(moving), model[moving], new[moving], step[moving]

    def slopes_at(lengths: Floats) -> Floats:
        """On arrival at each length, and on departure from 0."""
        slopes: Floats = rows.sum(functools.partial(_loss_slopes, model, step, lengths), np.add)
        for k, length in enumerate(lengths):
            at = end if length == 1 else local.project(start + length * direction)
            low, high = local.subgradients(at)
            own = np.where((direction > 0) == (length > 0), low, high)
            slopes[k] += direction @ np.where(np.isfinite(own), own, 0.0)  # a bound stops the move
        return np.asarray(slopes)

    first, last = slopes_at(np.array([0.0, 1.0]))
    longest = _longest_length(local, end, direction)
    if not first < 0 or abs(last) <= FLAT * -first or (last < 0 and longest == 1):
        return 1.0
    short, long = (1.0, longest) if last < 0 else (0.0, 1.0)
    for _ in range(SEARCH_PASSES):
        lengths = np.linspace(short, long, SEARCH_LENGTHS + 1)
        slopes = np.append(first, slopes_at(lengths[1:]))
        if (slopes < 0).all() and long == LONGEST_STEP:
            return float(lengths[1])  # it falls for ever, so any long step will do
        turn = int(np.argmin(slopes < 0)) or SEARCH_LENGTHS
        short, long = float(lengths[turn - 1]), float(lengths[turn])
        if abs(slopes[turn]) <= FLAT * -first or slopes[turn] < 0:
            return long
        if abs(slopes[turn - 1]) <= FLAT * -first:
            break
    return short


def _longest_length(penalty: kernels.Penalty, end: Floats, direction: Floats) -> float:
    """Where a step that has reached `end` would meet its next kink or bound."""
    kinks = np.copysign(np.inf, direction)
    kinks[(penalty.thresholds() > 0) & (end * direction <= 0)] = 0
    with np.errstate(over="ignore"):
        return 1 + float(
            np.min((penalty.project(kinks) - end) / direction, initial=LONGEST_STEP - 1)
        )
