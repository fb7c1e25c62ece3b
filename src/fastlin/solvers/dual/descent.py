"""Dual coordinate ascent, for a convex loss with an L2 penalty. It solves

    minimise Σ_i s_i loss(y_i, x_i·w + b) + l2 |w|² / 2

through its dual, which has a variable u_i for each row, and for which w = -X' (s u) / l2. A sweep
visits the rows in random order, and maximises the dual in each row's variable (Hsieh et al., 2008;
Shalev-Shwartz and Zhang, 2013). For piecewise losses, rows whose variables are stuck at a limit are
set aside for a while (shrinking).

A free intercept constrains s u to sum to zero, which an augmented Lagrangian enforces: within a
sweep the intercept is an ordinary feature, penalised for its distance from where the sweep began.

Large problems run in two lanes. Each is a thread with half of the rows and its own copy of w, and
the copies are averaged several times a sweep (CoCoA+: Ma et al., 2015). That takes hardly more
sweeps than one lane, and unlike racing on a shared w it is reproducible.

It stops on the duality gap. Measuring that takes a pass or two, so it is done only when a sweep's
gain predicts success, or after `MOST_SWEEPS_PER_GAP` sweeps.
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

# The intercept's squared size as a feature, over a typical row's squared norm. A larger one moves
# the intercept faster, but shortens every row's step.
INTERCEPT_SHARE = 0.1
MOST_LOOSENING = 1000  # times that first size, to which it may grow while the intercept lags
MOST_SWEEPS_PER_GAP = 25  # so that the gap adds little cost, but slow progress is still noticed
LEAST_TRIAL = 12  # slow iterations before their rate is judged, as the first are erratic
LANE_WORK = 2_000_000  # dense entries read in a sweep; from here, two lanes repay their averaging
# Factor that shortens the steps, by the number of lanes. Each of two lanes sees its own steps
# doubled, so without damping they could oscillate.
LANE_DAMPING = {1: 1.0, 2: 1.15}
ROUND_WORK = 500_000  # the least dense entries read between averages, to hide the threads' start
WORK_PER_MERGED = 100  # the least of those for each coefficient, to hide the averaging itself
MOST_ROUNDS = 8  # averages per sweep; more would keep the lanes closer, but each one costs time
NORM_SAMPLE_ROWS = 1000  # enough for a rough median of the rows' norms
TARGET, WEIGHT, OFFSET, NORM, DUAL, SLACK = range(6)  # the columns of the kernel's table


def coupling(problem: Problem, penalty: kernels.Penalty) -> float:
    """A row's typical curvature over the penalty's. The number of sweeps grows with it."""
    data, point = problem.data, problem.null_point
    ridge = penalty.ridge()[:: np.size(point.intercept)]
    squared_norm = float(np.sum((data.scales**2 + data.means**2) / ridge))
    # The multinomial loss keeps no curvatures. Those of any one class are at most 1/4.
    curvature = problem.total_curvature(point) if len(point.curvatures) else 0.25
    return squared_norm * curvature * float(problem.weights @ problem.weights)


def _unsettled(table: Floats, rows: Indices) -> Indices:
    """The rows to keep visiting: those whose slack is under half of the worst violation."""
    slacks = table[rows, SLACK]
    return np.asarray(rows[slacks <= max(-0.5 * float(slacks.min(initial=0.0)), 0.0)])


def is_too_slow(values: list[float], wanted: float, n_more: float) -> bool:
    """Whether these falling values would still be above `wanted` after `n_more` more.

    It extrapolates geometrically, at the rate of the later half of the values.
    """
    span = len(values) // 2
    if span < 3 or not min(values[-1], values[-1 - span]) > wanted or n_more == math.inf:
        return False
    return bool(values[-1] * min(values[-1] / values[-1 - span], 1.0) ** (n_more / span) > wanted)


class _Intercept:
    """The intercept as the multiplier of the constraint that the weighted duals sum to zero.

    `norm` is its squared size as a feature, which is also the augmented Lagrangian's weight. The
    norm triples while the sum (the excess) hardly changes from sweep to sweep, and falls back when
    the sum changes sign.
    """

    def __init__(self, norm: float) -> None:
        self.norm = self._least = norm
        self._excess, self._n_alike = 0.0, 0

    @property
    def is_creeping(self) -> bool:
        return self._n_alike >= 2

    @property
    def gain(self) -> float:
        """What the intercept's last move gained in the dual objective."""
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
        """It gives up after more than `patience` iterations that used all their sweeps.

        It gives up sooner if the gap falls so slowly that twice that many would not be enough.
        """
        super().__init__(problem, tol, seed)
        self._patience, self._n_slow = patience, 0
        self._rows = problem.design.by_rows()
        self._random = np.random.default_rng(seed)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, design = self.problem, self.problem.design
        preconditioner = DualMetric(problem, penalty)
        metric = preconditioner.inverse_ridge
        is_piecewise = isinstance(problem.kernel, kernels.Piecewise)
        is_plain = penalty.weights is None and not len(preconditioner.dominant)
        table = np.zeros((design.n_rows, 6))
        table[:, TARGET], table[:, WEIGHT] = problem.targets, problem.weights
        table[:, OFFSET] = 0.0 if problem.offset is None else problem.offset
        if is_plain:
            table[:, NORM] = problem.data.row_norms / penalty.strength
        else:
            table[:, NORM] = design.multiply(metric, squared=True)
        some_norms = table[:: 1 + len(table) // NORM_SAMPLE_ROWS, NORM]
        typical_norm = max(float(np.median(some_norms)), 1.0)
        intercept = _Intercept(INTERCEPT_SHARE * typical_norm * problem.fit_intercept)
        model = self._start(penalty, None if len(preconditioner.dominant) else start, table, metric)
        inverse_weights = None if is_plain else metric * penalty.strength
        settings = inverse_weights, 1 / penalty.strength

        # First guesses. Each measured gap then corrects the ratio that predicts the next one.
        objective, gap_per_gain = problem.null_point.loss / 2, 0.5
        everything = active = np.flatnonzero(problem.weights)
        gaps: list[float] = []
        # With no patience, stop as soon as the gains show that one iteration will not be enough.
        is_on_trial = self._patience == 0 and not is_piecewise
        while True:
            gains: list[float] = []
            budget = MOST_SWEEPS_PER_GAP * len(everything)
            while budget > 0:
                model[-1] += intercept.step(float(problem.weights @ table[:, DUAL]))
                active = everything if intercept.is_creeping else active
                preconditioner.recentre(model)
                gain = self._sweep(table, active, model, (*settings, intercept.norm))
                # For its overhead, even a tiny sweep counts as a twentieth of a whole one.
                budget -= max(len(active), len(everything) // 20)
                merit = gain if problem.loss.is_smooth else self._violation(table, active)
                merit += intercept.gain
                if is_promising := gap_per_gain * merit <= self.target(objective):
                    break
                gains.append(gain)
                if is_on_trial and is_too_slow(gains, self.target(objective), MOST_SWEEPS_PER_GAP):
                    break
                active = _unsettled(table, active) if is_piecewise else active
            found = self._certified(penalty, model, preconditioner, table)
            yield found
            self._n_slow += not (is_promising and merit > 0)
            objective = found.objective
            gaps.append(min([found.gap, *gaps[-1:]]))
            if self._n_slow > self._patience or (
                self._n_slow > max(self._patience / 10, LEAST_TRIAL)
                and is_too_slow(gaps, self.target(objective), 2 * self._patience)
            ):
                return
            # The prediction only becomes stricter, and by at most four times at once.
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
        """Visit these rows once, in one or more rounds. Returns the gain in the dual objective."""
        work, gain = self.problem.design.pass_work * len(rows) / len(table), 0.0
        is_long = work >= max(LANE_WORK, WORK_PER_MERGED * len(model) / 4)
        n_lanes = 2 if is_long and not self.problem.is_one_of_many else 1
        n_affordable = 1 + int(work / max(WORK_PER_MERGED * len(model), ROUND_WORK))
        n_rounds = min(n_affordable, MOST_ROUNDS) if n_lanes > 1 else 1
        # More rounds let Ctrl-C be noticed. Rows in random order are slower to read than in a pass.
        n_rounds += int(8 * work / threads.LONGEST_BLOCK_WORK)
        order = rows[shuffled(self._random, len(rows))]
        for piece in np.array_split(order, n_rounds) if n_rounds > 1 else [order]:
            gain += self._round(table, piece, model, settings, n_lanes)
        return gain

    def _round(
        self, table: Floats, order: Indices, model: Floats, settings: tuple[Any, ...], n_lanes: int
    ) -> float:
        """Split these rows between the lanes, and then average the lanes' models."""
        threads.checkpoint()
        edges = threads.even_edges(len(order), n_lanes)
        start = model.copy() if n_lanes > 1 else model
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
            combination = -problem.gradient(point)
            if penalty.value(combination * metric) < problem.null_point.loss:
                table[:, DUAL] = point.slopes / np.maximum(problem.weights, 1e-300)
                return np.append(combination, point.intercept)
        return np.append(np.zeros(len(metric)), problem.null_intercept)

    def _certified(
        self, penalty: kernels.Penalty, model: Floats, preconditioner: DualMetric, table: Floats
    ) -> Iterate:
        """The model with its duality gap, at a dual point that is corrected to be feasible."""
        problem = self.problem
        point = problem.evaluate(model[:-1] * preconditioner.inverse_ridge, float(model[-1]))
        dual, gradient = problem.weights * table[:, DUAL], -model[:-1]
        if len(preconditioner.dominant):
            dual = preconditioner.projected(point, dual)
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
