"""Coordinate ascent on the dual of an L2-penalised problem, one row at a time in random order.

The coefficients follow the dual point as w = -X' dual / l2. A free intercept constrains the dual to
sum to zero, which an augmented Lagrangian enforces: within a sweep the intercept is an ordinary
feature, penalised for its distance from where the sweep began.

Large problems run in two lanes, each on half of the rows with its own copy of w, which are averaged
several times a sweep (CoCoA+: Ma et al., 2015). That takes hardly more sweeps than one lane, and
unlike racing on a shared w it is reproducible.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.certificate import duality_gap
from fastlin.problem import Problem
from fastlin.solvers.base import Iterate, Solver

INTERCEPT_SHARE = 0.1  # the intercept's squared size as a feature, over that of a typical row
MOST_SWEEPS_PER_GAP = 25
LANE_WORK = 2_000_000  # from here, two lanes repay their merging
LANE_DAMPING = {1: 1.0, 2: 1.15}  # a lane sees its steps doubled, so undamped they could oscillate
ROUND_WORK, WORK_PER_MERGED = 500_000, 100  # between merges: in all, and per coefficient
RUN = 4  # neighbouring rows that are visited together, which memory serves a quarter faster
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
        model = self._start(penalty, start, table, metric)
        inverse_weights = None if penalty.weights is None else 1 / penalty.weights
        settings = inverse_weights, 1 / penalty.l2, intercept_norm

        # Measuring the gap takes two passes, so first the gain of a sweep has to predict success.
        objective, gap_per_gain = problem.null_point.loss / 2, 0.5
        while True:
            for _ in range(MOST_SWEEPS_PER_GAP):
                model[-1] -= intercept_norm * float(problem.weights @ table[:, DUAL])
                gain = self._sweep(table, model, settings)
                if is_promising := gap_per_gain * gain <= self.target(objective):
                    break
            found = self._certified(penalty, model, metric, table)
            yield found
            if self._gives_up and not (is_promising and gain > 0):
                return
            objective = found.objective
            gap_per_gain = max(found.gap / gain if gain else math.inf, 1.2 * gap_per_gain)

    def _sweep(self, table: Floats, model: Floats, settings: tuple[Any, ...]) -> float:
        design, kernel, gain = self.problem.design, self.problem.kernel, 0.0
        n_lanes = 2 if design.pass_work >= LANE_WORK else 1
        n_rounds = 1 + int(design.pass_work / max(WORK_PER_MERGED * len(model), ROUND_WORK))
        n_rounds = min(n_rounds, 8 + int(8 * design.pass_work / threads.LONGEST_BLOCK_WORK))
        run = RUN if n_lanes > 1 else 1
        order = (run * self._random.permutation(design.n_rows // run + 1)[:, None] + range(run)).ravel()
        pieces = iter(np.array_split(order[order < design.n_rows], n_rounds * n_lanes))
        for _ in range(n_rounds):
            lanes = [(next(pieces), model.copy()) for _ in range(n_lanes)]
            gains = threads.map_tasks(
                lambda k, lanes=lanes: kernels.dual_sweep(  # type: ignore[misc]
                    self._rows, kernel, table, *lanes[k], *settings, n_lanes, LANE_DAMPING[n_lanes]
                ),
                n_lanes,
            )
            model[:] = (lanes[0][1] + lanes[-1][1]) / 2
            gain += sum(gains)
        return gain

    def _start(
        self, penalty: kernels.Penalty, start: Iterate | None, table: Floats, metric: Floats
    ) -> Floats:
        """Start from the slopes at `start`, if the model that they give beats the null model."""
        problem = self.problem
        if start is not None:
            point = self.starting_point(penalty, start)
            pull = -problem.gradient(point)
            if penalty.value(pull * metric) < problem.null_point.loss:
                table[:, DUAL] = point.slopes / np.maximum(problem.weights, 1e-300)
                return np.append(pull, point.intercept)
        return np.append(np.zeros(len(metric)), problem.null_intercept)

    def _certified(
        self, penalty: kernels.Penalty, model: Floats, metric: Floats, table: Floats
    ) -> Iterate:
        problem = self.problem
        point = problem.evaluate(model[:-1] * metric, float(model[-1]))
        dual, gradient = problem.weights * table[:, DUAL], -model[:-1]
        if problem.fit_intercept:
            excess = dual.sum() / problem.total_curvature(point)
            dual -= excess * point.curvatures
            is_known = problem.loss.is_quadratic
            gradient -= excess * (problem.data.means if is_known else problem.design.combine(point.curvatures))
        return Iterate.at(point, penalty, duality_gap(problem, penalty, point, dual, gradient)[0])
