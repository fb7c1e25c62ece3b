"""The dual of the support vector machines, by decomposition. It minimises

    b' K b / 2 - y' b + epsilon |b|,  with lower <= b <= upper and sum(b) = 0

For classes, y is ±1 and one bound is 0. Each round solves on a working set of the worst violators
and the free coefficients, and then updates every residual by one block of kernel rows. Points that
stay clear of the margin are set aside for a while (shrinking). It stops on the duality gap.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import EPSILON, Floats, Indices
from fastlin.fitting import progress
from fastlin.kernel.cache import Gram
from fastlin.kernel.points import refuse_overflow
from fastlin.objective.resolution import Resolution

FEWEST_NEWCOMERS = 128  # violators that join a working set; fewer would not repay a round's Python
MOST_NEWCOMERS = 512  # each one that moves costs a whole row of the kernel matrix
MOST_WORKING = 3000  # points in a working set, whose block of the kernel matrix takes 72 MB
SAMPLED_FREE = 800  # coefficients in a working set that has no room for all that are free
ROUND_ACCURACY = 0.1  # of the largest violation, as the rest of the points will disturb the set
STEPS_PER_POINT = 30  # past this many steps of SMO, a factor of the working set is faster
SHRUNKEN_ACCURACY = 0.03  # of the gap; by then, some of the points set aside may be violators
SHRINKING_POINTS = 2000  # with fewer, a working set already holds most of the points that move
SMALL_POINTS = 300  # so few points fit in one working set, where more digits cost little
SMALL_AIM = 1e-11  # the relative gap for those, at which the coefficients have all their digits
PATIENCE = 30  # rounds in a row that do not improve the dual objective, before giving up


class Box(NamedTuple):
    lower: Floats
    upper: Floats
    epsilon: float

    def take(self, rows: Indices) -> Box:
        return Box(self.lower[rows], self.upper[rows], self.epsilon)

    def rates(self, coef: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """The gain from raising each coefficient, and the loss from lowering it."""
        up = down = residuals
        if self.epsilon:
            up = residuals + np.where(coef < 0, self.epsilon, -self.epsilon)
            down = residuals + np.where(coef > 0, -self.epsilon, self.epsilon)
        return np.where(coef < self.upper, up, -np.inf), np.where(coef > self.lower, down, np.inf)

    def loss(self, errors: Floats) -> float:
        above, below = np.maximum(errors - self.epsilon, 0), np.minimum(errors + self.epsilon, 0)
        return float(self.upper @ above + self.lower @ below)


class Solution(NamedTuple):
    coef: Floats
    intercept: float
    objective: float
    gap: float
    """Relative."""
    converged: bool
    n_steps: int


class _Descent:
    """`residuals` are y - K coef."""

    def __init__(self, gram: Gram, box: Box, coef: Floats, residuals: Floats) -> None:
        self.gram, self.box, self.coef, self.residuals = gram, box, coef, residuals
        self.n_steps = 0
        self._largest_value = self._travel = 0.0
        self._jitter = np.arange(len(coef)) * 0.6180339887 % 1  # breaks ties, as rows may be sorted
        self.measure()

    def measure(self) -> None:
        box, coef = self.box, self.coef
        self._up, self._down = box.rates(coef, refuse_overflow(self.residuals))
        self._is_free = self._up == self._down
        top, bottom = float(self._up.max()), float(self._down.min())
        self.violation = top - bottom
        self.intercept = (
            float(self._up[self._is_free].mean()) if self._is_free.any() else (top + bottom) / 2
        )
        errors = self.residuals - self.intercept
        self.loss = box.loss(errors)
        self.gap = max(
            self.loss - float(coef @ errors) + box.epsilon * float(np.abs(coef).sum()), 0.0
        )

    def rounding(self) -> float:
        """About how far rounding in the residuals could have moved the gap."""
        error = EPSILON * self._largest_value * math.sqrt(self._travel)
        return error * float((self.box.upper - self.box.lower) @ (self.coef != 0))

    def advance(self, goal: float, shrinks: bool, most_steps: float) -> None:
        """One round, or several on the points that may still move. `goal` is the gap wanted."""
        threads.checkpoint()
        rows = self._unsettled() if shrinks and len(self.coef) >= SHRINKING_POINTS else None
        if rows is None or 2 * len(rows) > len(self.coef):
            rows = self._working_set()
            coef = self._solve_on(rows, most_steps)
        else:
            part = _Descent(
                Gram(self.gram.points.take(rows)),
                self.box.take(rows),
                self.coef[rows],
                self.residuals[rows],
            )
            for _ in range(PATIENCE):
                part.advance(goal, False, most_steps - part.n_steps)
                if (
                    part.gap <= max(goal / 2, SHRUNKEN_ACCURACY * self.gap)
                    or part.n_steps >= most_steps
                ):
                    break
            coef, self.n_steps = part.coef, self.n_steps + part.n_steps
            self._largest_value = max(self._largest_value, part._largest_value)
        moved = np.flatnonzero(change := coef - self.coef[rows])
        self.residuals -= self.gram.combine(rows[moved], change[moved])
        self.coef[rows], self._travel = coef, self._travel + float(change @ change)
        self.measure()

    def _unsettled(self) -> Indices:
        reach = self.violation / 4
        return np.flatnonzero(
            (self._up > self.intercept - reach) | (self._down < self.intercept + reach)
        )

    def _working_set(self) -> Indices:
        n, n_free = len(self.coef), int(np.count_nonzero(self._is_free))
        n_new = min(max(n // 16, FEWEST_NEWCOMERS), MOST_NEWCOMERS)
        if n <= 1.5 * (n_new + n_free) and n <= MOST_WORKING:
            return np.arange(n)
        jitter = 1e-6 * self.violation * self._jitter
        up, down = jitter - self._up, jitter + self._down
        is_chosen = self._is_free.copy()
        if n_free + n_new > MOST_WORKING:  # the worst violators alone would zigzag
            n_new, lots = MOST_NEWCOMERS, np.random.default_rng(self.n_steps).random(n)
            is_chosen &= lots < SAMPLED_FREE / n_free
        up[is_chosen] = down[is_chosen] = np.inf
        for order in up, down:
            best = order.argpartition(n_new // 2)[: n_new // 2]
            is_chosen[best] = True
        return np.flatnonzero(is_chosen)

    def _solve_on(self, rows: Indices, most_steps: float) -> Floats:
        block, box = self.gram.block(rows), self.box.take(rows)
        self._largest_value = max(
            self._largest_value, float(refuse_overflow(block.diagonal()).max())
        )
        coef, residuals = self.coef[rows], self.residuals[rows]
        accuracy = ROUND_ACCURACY
        if len(rows) == len(self.coef):
            accuracy = SMALL_AIM / 30 if len(rows) <= SMALL_POINTS else ROUND_ACCURACY**3
        allowed = int(min(STEPS_PER_POINT * len(rows), most_steps))
        n_steps = kernels.smo_steps(
            block,
            coef,
            residuals,
            *box,
            max(accuracy * self.violation, 1e-14 * abs(self.intercept)),
            allowed,
        )
        self.n_steps += n_steps
        return _by_factor(block, box, coef, residuals) if n_steps == allowed < most_steps else coef


def _by_factor(block: Floats, box: Box, start: Floats, residuals: Floats) -> Floats:
    """An active-set method, for ill-conditioned blocks. Multipliers enforce the sum."""
    means = block.mean(axis=0)
    centred = block - means - means[:, None] + means.mean()  # the same, on steps that sum to 0
    if not centred.diagonal().min() >= 0:
        return start
    stiffness = float(centred.diagonal().mean()) or 1.0
    quadratic = kernels.GramQuadratic(centred + stiffness, threads.checkpoint)
    penalty = kernels.ElasticNet(len(start), box.epsilon, 0.0, None, box.lower, box.upper)
    coef, gradient = start.copy(), np.median(residuals) - residuals
    for _ in range(PATIENCE):
        quadratic.minimise(penalty, coef, gradient, 0.0, 0.0)
        excess = float((coef - start).sum())
        if abs(excess) <= 1e-14 * np.abs(coef).sum():
            break
        gradient += stiffness * excess
    else:
        return start
    step = coef - start
    gain = residuals @ step - step @ block @ step / 2 + penalty.value(start) - penalty.value(coef)
    return coef if gain > 0 else start


def solve(
    gram: Gram, y: Floats, box: Box, tol: float, shrinks: bool, most_steps: float
) -> Solution:
    shift = float(np.partition(y, len(y) // 2)[len(y) // 2])
    y = y - shift
    aim = min(tol, SMALL_AIM) if len(y) <= SMALL_POINTS and tol <= 1e-4 else tol
    state = _Descent(gram, box, np.zeros(len(y)), y.copy())
    null, best_dual, n_idle = (state.intercept, state.loss), -math.inf, 0
    resolution = Resolution.of_kinked_loss(state.loss)
    while True:
        # A kernel that is not positive definite can make this norm negative.
        half_norm = float(state.coef @ (y - state.residuals)) / 2
        size, dual = abs(half_norm) + state.loss, half_norm + state.loss - state.gap
        n_idle = 0 if dual > best_dual + 1e-15 * size else n_idle + 1
        goal, best_dual = resolution.target(aim, size), max(best_dual, dual)
        gap = state.gap + state.rounding()
        is_last = (
            min(gap, 10 * state.gap) <= goal or n_idle == PATIENCE or state.n_steps >= most_steps
        )
        relative = resolution.relative(gap, size)
        if progress.report(progress.Step(relative, tol, is_last)) or is_last:
            break
        state.advance(goal, shrinks, most_steps - state.n_steps)
    if state.rounding() > null[1]:  # nothing is left of the model but rounding errors
        return Solution(0 * y, null[0] + shift, null[1], 1.0, False, state.n_steps)
    model = state.coef, state.intercept + shift, half_norm + state.loss
    return Solution(*model, relative, gap <= resolution.target(tol, size), state.n_steps)
