"""Coordinate ascent on the dual of an L2-penalised problem, one row at a time in random order.

The coefficients follow the dual point as w = -X' dual / l2. A free intercept constrains the dual to
sum to zero, which an augmented Lagrangian enforces: within a sweep the intercept is an ordinary
feature, penalised for its distance from where the sweep began.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.certificate import duality_gap
from fastlin.problem import Problem
from fastlin.solvers.base import Iterate, Solver

INTERCEPT_SHARE = 0.1  # the intercept's squared size as a feature, over that of a typical row
MOST_SWEEPS_PER_GAP = 25
TARGET, WEIGHT, OFFSET, NORM, DUAL = range(5)  # the columns of the kernel's table


def coupling(problem: Problem, penalty: kernels.Penalty) -> float:
    """A row's typical curvature over the penalty's. The number of sweeps grows with it."""
    data = problem.data
    squared_norm = float(np.sum((data.scales**2 + data.means**2) / penalty.strengths(penalty.l2)))
    return squared_norm * float(problem.null_point.curvatures @ problem.weights)


class DualCD(Solver):
    name = "dual_cd"

    def __init__(self, problem: Problem, tol: float, seed: int, gives_up: bool = False) -> None:
        super().__init__(problem, tol, seed)
        self._gives_up = gives_up
        self._rows = problem.design.by_rows()
        self._random = np.random.default_rng(seed)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, design = self.problem, self.problem.design
        metric = 1 / penalty.strengths(penalty.l2)
        table = np.zeros((design.n_rows, 5))
        table[:, TARGET], table[:, WEIGHT] = problem.targets, problem.weights
        table[:, OFFSET] = 0.0 if problem.offset is None else problem.offset
        table[:, NORM] = design.multiply(metric, squared=True)
        typical_norm = max(float(problem.weights @ table[:, NORM]), 1.0)
        intercept_norm = INTERCEPT_SHARE * typical_norm if problem.fit_intercept else 0.0
        intercept, pull = self._start(penalty, start, table, metric)
        inverse_weights = None if penalty.weights is None else 1 / penalty.weights
        n_pieces = 1 + int(4 * design.pass_work / threads.LONGEST_BLOCK_WORK)

        # Measuring the gap takes two passes, so first the gain of a sweep has to predict success.
        objective, gap_per_gain = problem.null_point.loss / 2, 1.0
        while True:
            for _ in range(MOST_SWEEPS_PER_GAP):
                gain = 0.0
                for order in np.array_split(self._random.permutation(design.n_rows), n_pieces):
                    intercept, piece_gain = kernels.dual_sweep(
                        self._rows, problem.kernel, table, order, pull,
                        inverse_weights, 1 / penalty.l2, intercept, intercept_norm,
                    )  # fmt: skip
                    gain += piece_gain
                if is_promising := gap_per_gain * gain <= self.target(objective):
                    break
            found = self._certified(penalty, pull * metric, intercept, table)
            yield found
            if self._gives_up and not (is_promising and gain > 0):
                return
            objective = found.objective
            gap_per_gain = max(found.gap / gain if gain else math.inf, 2 * gap_per_gain)

    def _start(
        self, penalty: kernels.Penalty, start: Iterate | None, table: Floats, metric: Floats
    ) -> tuple[float, Floats]:
        """Start from the slopes at `start`, if the model that they give beats the null model."""
        problem = self.problem
        if start is not None:
            point = self.starting_point(penalty, start)
            pull = -problem.gradient(point)
            if penalty.value(pull * metric) < problem.null_point.loss:
                table[:, DUAL] = point.slopes / np.maximum(problem.weights, 1e-300)
                return point.intercept, pull
        return problem.null_intercept, np.zeros(len(metric))

    def _certified(
        self, penalty: kernels.Penalty, coef: Floats, intercept: float, table: Floats
    ) -> Iterate:
        problem = self.problem
        point = problem.evaluate(coef, intercept)
        dual = problem.weights * table[:, DUAL]
        if problem.fit_intercept:
            dual -= dual.sum() / problem.total_curvature(point) * point.curvatures
        gap, _ = duality_gap(problem, penalty, point, dual, problem.design.combine(dual))
        return Iterate.at(point, penalty, gap)
