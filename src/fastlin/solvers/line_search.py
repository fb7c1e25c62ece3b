"""The line search: how much of a proximal Newton step to take.

It tries the whole step and then shorter ones, and stops at the first that lowers the objective
enough. In memory each is half of the one before, and "enough" is Armijo's condition. Scores are
linear in the step, so the halvings never read X.
"""

from collections.abc import Iterator

from fastlin._core import kernels
from fastlin.objective.problem import Point, Problem

SUFFICIENT_DECREASE = 0.01  # of the fall that the slope at the start predicts
OBJECTIVE_NOISE = 1e-13  # relative; near the optimum a good step may seem to rise by this
MOST_HALVINGS = 80  # far more than a step needs, as losses bound slope over curvature by 1e10

type Trials = Iterator[tuple[Point, float]]
"""Points to try in turn, each with the amount by which it must lower the objective."""


def line_search(penalty: kernels.Penalty, start: Point, objective: float, trials: Trials) -> Point:
    """The first trial that improves enough on `start`, which has this objective. Else `start`."""
    ceiling = objective * (1 + OBJECTIVE_NOISE)
    for trial, least_gain in trials:
        if trial.loss + penalty.value(trial.coef) <= ceiling - least_gain:
            return trial
    return start


def halvings(problem: Problem, penalty: kernels.Penalty, start: Point, end: Point) -> Trials:
    """`end`, and then the points that are a half, a quarter and so on of the way to it."""
    direction = end.scores - start.scores
    slope = float(start.slopes.dot(direction)) + penalty.value(end.coef) - penalty.value(start.coef)
    trial, length = end, 1.0
    for _ in range(MOST_HALVINGS):
        if not problem.nears_a_pole(start, trial):
            yield trial, -SUFFICIENT_DECREASE * length * min(slope, 0.0)
        length /= 2
        trial = problem.point(
            penalty.project(start.coef + length * (end.coef - start.coef)),
            start.intercept + length * (end.intercept - start.intercept),
            start.scores + length * direction,
        )


def backtrack(problem: Problem, penalty: kernels.Penalty, start: Point, end: Point) -> Point:
    """The first of `end` and its halvings that meets Armijo's condition, or else `start`."""
    objective = start.loss + penalty.value(start.coef)
    return line_search(penalty, start, objective, halvings(problem, penalty, start, end))
