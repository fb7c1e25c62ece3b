"""Coordinate ascent on the dual of an L2-penalised problem, one row at a time in random order.

The coefficients follow the dual point as w = -X' dual / l2. A free intercept constrains the dual to
sum to zero, which an augmented Lagrangian enforces: within a sweep the intercept is an ordinary
feature, penalised for its distance from where the sweep began.

Large problems run in two lanes, each on half of the rows with its own copy of w, which are averaged
several times a sweep (CoCoA+: Ma et al., 2015). That takes hardly more sweeps than one lane, and
unlike racing on a shared w it is reproducible.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.objective.certificate import duality_gap
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Solver
from fastlin.solvers.dual.metric import DualMetric
from fastlin.solvers.shuffling import shuffled

INTERCEPT_SHARE = 0.1  # the intercept's squared size as a feature, over that of a typical row
MOST_LOOSENING = 1000  # of that size, while the intercept lags
MOST_SWEEPS_PER_GAP = 25
LEAST_TRIAL = 12  # slow iterations, before their rate is judged
LANE_WORK = 2_000_000  # from here, two lanes repay their merging
LANE_DAMPING = {1: 1.0, 2: 1.15}  # a lane sees its steps doubled, so undamped they could oscillate
ROUND_WORK, WORK_PER_MERGED = 500_000, 100  # between merges: in all, and per coefficient
TARGET, WEIGHT, OFFSET, NORM, DUAL, SLACK = range(6)  # the columns of the kernel's table


def coupling(problem: Problem, penalty: kernels.Penalty) -> float:
    """A row's typical curvature over the penalty's. The number of sweeps grows with it."""
    data, point = problem.data, problem.null_point
    ridge = penalty.strengths(penalty.l2)[:: np.size(point.intercept)]
    squared_norm = float(np.sum((data.scales**2 + data.means**2) / ridge))
    curvature = problem.total_curvature(point) if len(point.curvatures) else 0.25
    return squared_norm * curvature * float(problem.weights @ problem.weights)


def _unsettled(table: Floats, rows: Indices) -> Indices:
    """The rows that are not held at a limit by more than the others still move (shrinking)."""
    slacks = table[rows, SLACK]
    return np.asarray(rows[slacks <= max(-0.5 * float(slacks.min(initial=0.0)), 0.0)])


def is_too_slow(values: list[float], wanted: float, n_more: float) -> bool:
    """Whether falling values would miss `wanted` after so many more, at their recent rate."""
    span = len(values) // 2
    if span < 3 or not min(values[-1], values[-1 - span]) > wanted or n_more == math.inf:
        return False
    return bool(values[-1] * min(values[-1] / values[-1 - span], 1.0) ** (n_more / span) > wanted)


class _Intercept:
    """Its squared size as a feature, which grows while it creeps in one direction."""

    def __init__(self, norm: float) -> None:
        self.norm = self._least = norm
        self._excess, self._n_alike = 0.0, 0

    @property
    def is_creeping(self) -> bool:
        return self._n_alike >= 2

    @property
    def gain(self) -> float:
        """What its last move gained."""
        return self.norm * self._excess**2

    def step(self, excess: float) -> float:
        """The multiplier's move, for a dual point with this sum."""
        if not self.norm:  # there is no intercept
            return 0.0
        move, ratio = -self.norm * excess, excess / self._excess if self._excess else 0.0
        self._excess, self._n_alike = excess, self._n_alike + 1 if 0.7 < ratio < 1.2 else 0
        if self.is_creeping:
            self.norm = min(3 * self.norm, MOST_LOOSENING * self._least)
        elif ratio < 0:
            self.norm = max(self.norm / 3, self._least)
        return move


class DualCD(Solver):
    name = "dual_cd"

    def __init__(self, problem: Problem, tol: float, seed: int, patience: float = math.inf) -> None:
        """It gives up after more than `patience` iterations that use all their sweeps."""
        super().__init__(problem, tol, seed)
        self._patience, self._n_slow = patience, 0
        self._rows = problem.design.by_rows()
        self._random = np.random.default_rng(seed)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, design = self.problem, self.problem.design
        tamed = DualMetric(problem, penalty)
        metric, is_piecewise = tamed.inverse_ridge, isinstance(problem.kernel, kernels.Piecewise)
        is_plain = penalty.weights is None and not len(tamed.dominant)
        table = np.zeros((design.n_rows, 6))
        table[:, TARGET], table[:, WEIGHT] = problem.targets, problem.weights
        table[:, OFFSET] = 0.0 if problem.offset is None else problem.offset
        if is_plain:
            table[:, NORM] = problem.data.row_norms / penalty.l2
        else:
            table[:, NORM] = design.multiply(metric, squared=True)
        typical_norm = max(float(np.median(table[:: 1 + len(table) // 1000, NORM])), 1.0)
        intercept = _Intercept(INTERCEPT_SHARE * typical_norm * problem.fit_intercept)
        model = self._start(penalty, None if len(tamed.dominant) else start, table, metric)
        inverse_weights = None if is_plain else metric * penalty.l2
        settings = inverse_weights, 1 / penalty.l2

        # Measuring the gap takes a pass or two, so a sweep's gain has to predict success first.
        objective, gap_per_gain = problem.null_point.loss / 2, 0.5
        everything = active = np.flatnonzero(problem.weights)
        gaps: list[float] = []
        is_on_trial = self._patience == 0 and not is_piecewise
        while True:
            gains: list[float] = []
            budget = MOST_SWEEPS_PER_GAP * len(everything)
            while budget > 0:
                model[-1] += intercept.step(float(problem.weights @ table[:, DUAL]))
                active = everything if intercept.is_creeping else active
                tamed.recentre(model)
                gain = self._sweep(table, active, model, (*settings, intercept.norm))
                budget -= max(len(active), len(everything) // 20)
                merit = gain if problem.loss.is_smooth else self._violation(table, active)
                merit += intercept.gain
                if is_promising := gap_per_gain * merit <= self.target(objective):
                    break
                gains.append(gain)
                if is_on_trial and is_too_slow(gains, self.target(objective), MOST_SWEEPS_PER_GAP):
                    break
                active = _unsettled(table, active) if is_piecewise else active
            found = self._certified(penalty, model, tamed, table)
            yield found
            self._n_slow += not (is_promising and merit > 0)
            objective = found.objective
            gaps.append(min([found.gap, *gaps[-1:]]))
            if self._n_slow > self._patience or (
                self._n_slow > max(self._patience / 10, LEAST_TRIAL)
                and is_too_slow(gaps, self.target(objective), 2 * self._patience)
            ):
                return
            gap_per_gain = min(
                max(found.gap / merit if merit else 1.0, gap_per_gain), 4 * gap_per_gain
            )
            if is_piecewise:  # a row that was set aside may have to move after all
                assert found.point is not None
                kernels.refresh_slacks(problem.kernel, table, found.point.scores)
                active = _unsettled(table, everything)

    def _violation(self, table: Floats, active: Indices) -> float:
        """The gap that these rows had when they were last visited, roughly."""
        return -float(self.problem.weights[active] @ np.minimum(table[active, SLACK], 0)) / 2

    def _sweep(
        self, table: Floats, rows: Indices, model: Floats, settings: tuple[Any, ...]
    ) -> float:
        work, gain = self.problem.design.pass_work * len(rows) / len(table), 0.0
        is_long = work >= max(LANE_WORK, WORK_PER_MERGED * len(model) / 4)
        n_lanes = 2 if is_long and not self.problem.is_one_of_many else 1
        n_rounds = 1 + min(int(work / max(WORK_PER_MERGED * len(model), ROUND_WORK)), 7) * (
            n_lanes - 1
        )
        n_rounds += int(8 * work / threads.LONGEST_BLOCK_WORK)
        order = rows[shuffled(self._random, len(rows))]
        for piece in np.array_split(order, n_rounds) if n_rounds > 1 else [order]:
            gain += self._round(table, piece, model, settings, n_lanes)
        return gain

    def _round(
        self, table: Floats, order: Indices, model: Floats, settings: tuple[Any, ...], n_lanes: int
    ) -> float:
        threads.checkpoint()
        edges, start = (
            threads.even_edges(len(order), n_lanes),
            model.copy() if n_lanes > 1 else model,
        )
        models, kernel = (model, start), self.problem.kernel
        sweep = functools.partial(kernels.dual_sweep, self._rows, kernel, table)
        settings = (*settings, n_lanes, LANE_DAMPING[n_lanes])
        gains = threads.map_tasks(
            lambda k: sweep(order[edges[k] : edges[k + 1]], models[k], *settings), n_lanes
        )
        if n_lanes > 1:
            model += start
            model /= 2
        return sum(gains)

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
        self, penalty: kernels.Penalty, model: Floats, tamed: DualMetric, table: Floats
    ) -> Iterate:
        problem = self.problem
        point = problem.evaluate(model[:-1] * tamed.inverse_ridge, float(model[-1]))
        dual, gradient = problem.weights * table[:, DUAL], -model[:-1]
        if len(tamed.dominant):
            dual = tamed.projected(point, dual)
            gradient = problem.combine(dual)
        elif problem.fit_intercept and not isinstance(problem.kernel, kernels.Piecewise):
            excess = dual.sum() / problem.total_curvature(point)
            dual -= excess * point.curvatures
            is_known = problem.loss.is_quadratic
            gradient -= excess * (
                problem.data.means if is_known else problem.design.combine(point.curvatures)
            )
        gap, _ = duality_gap(problem, penalty, point, dual, gradient)
        if not problem.loss.is_smooth:
            point.slopes = dual
        return Iterate.at(point, penalty, gap)
