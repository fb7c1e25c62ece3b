"""Backtracking along a proximal Newton step. It works on scores, so it never reads X."""

from fastlin._core import kernels
from fastlin.objective.problem import Point, Problem

SUFFICIENT_DECREASE = 0.01  # of what the slope at the start predicts
OBJECTIVE_NOISE = 1e-13  # relative; near the optimum a good step may seem to rise by this
MOST_HALVINGS = 80  # losses bound their slope over their curvature by 1e10


def backtrack(problem: Problem, penalty: kernels.Penalty, start: Point, end: Point) -> Point:
    """The first of `end` and its halvings that meets Armijo's condition, or else `start`."""
    start_penalty, end_penalty = penalty.value(start.coef), penalty.value(end.coef)
    objective = start.loss + start_penalty
    direction = end.scores - start.scores
    slope = min(float(start.slopes @ direction) + end_penalty - start_penalty, 0.0)
    trial, length = end, 1.0
    for _ in range(MOST_HALVINGS):
        allowed = objective * (1 + OBJECTIVE_NOISE) + SUFFICIENT_DECREASE * length * slope
        value = trial.loss + (end_penalty if trial is end else penalty.value(trial.coef))
        if value <= allowed and not problem.nears_a_pole(start, trial):
            return trial
        length /= 2
        trial = problem.point(
            penalty.project(start.coef + length * (end.coef - start.coef)),
            start.intercept + length * (end.intercept - start.intercept),
            start.scores + length * direction,
        )
    return start
