"""Coordinate descent on a quadratic model that is read from the columns of X.

Sweeps keep to the coefficients that are in use, and return to the others now and then. Every few
sweeps, Anderson extrapolation combines the last iterates, and is kept if it helps. Then the order
is shuffled, as a fixed one crawls on columns that share a direction.

It stops when a sweep's moves are a given fraction of the first sweep's, or at a limit on sweeps.
"""

from typing import NamedTuple

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.objective.problem import Point
from fastlin.solvers.coordinate.working_set import WorkingSet

ANDERSON_SWEEPS = 5  # between extrapolations; each one keeps a copy of the scores until then


class Descent(NamedTuple):
    coef: Floats
    scores: Floats
    """The change in X coef."""
    means: Floats
    n_sweeps: int


class ColumnModel:
    """The loss's second-order model at `point`, on a working set."""

    def __init__(
        self,
        working_set: WorkingSet,
        point: Point,
        gradient: Floats,
        work: float,
        random: np.random.Generator,
    ) -> None:
        """`gradient` is that on the working set, and `work` the cost of reading it once."""
        problem, self._random = working_set.problem, random
        self._gradient, self._curvatures = gradient, point.curvatures
        self._total, self._dual_norm = problem.total_curvature(point), problem.dual_norm(point)
        self._n_pieces = 1 + int(2 * work / threads.LONGEST_BLOCK_WORK)
        matrix, lines = working_set.lines()
        if problem.loss.is_quadratic:
            self._means = problem.data.means[working_set.columns]
            scales = problem.data.scales[working_set.columns]
        else:
            moments = np.empty((len(lines), 2))
            threads.map_blocks(
                lambda a, b: kernels.column_moments(matrix, a, b, lines, point.curvatures, moments),
                threads.even_edges(len(lines), threads.count_blocks(4 * work)),
            )
            sums, squares = moments.T
            self._means = sums / self._total * problem.fit_intercept
            scales = np.sqrt(np.maximum(squares - sums * self._means, 1e-12 * squares))
        self._scales = scales
        self._state = np.zeros(len(point.scores) + 1)
        is_uniform = problem.loss.is_quadratic and problem.data.is_uniform
        self._quadratic = kernels.ColumnQuadratic(
            matrix, lines, gradient, None if is_uniform else point.curvatures,
            self._total, self._means, scales, self._state,
        )  # fmt: skip

    def minimise(
        self, penalty: kernels.Penalty, start: Floats, accuracy: float, most_sweeps: float
    ) -> Descent:
        """Sweep until the moves are `accuracy` times those of the first sweep."""
        coef, everything = start.copy(), self._random.permutation(len(start))
        decrease = self._sweep(penalty, coef, everything)
        goal, n_sweeps = accuracy**2 * decrease, 1
        while decrease > goal and n_sweeps < most_sweeps:
            in_use = self._random.permutation(coef.nonzero()[0])
            coefs = [coef.copy()]
            states: list[Floats] = []
            while decrease > goal and len(states) < ANDERSON_SWEEPS:
                decrease = self._sweep(penalty, coef, in_use)
                coefs.append(coef.copy())
                states.append(self._state.copy())
            n_sweeps += len(states)
            if decrease > goal:
                self._extrapolate(penalty, start, coef, np.array(coefs), states)
            decrease += self._sweep(penalty, coef, np.flatnonzero(coef == 0))
        return Descent(coef, self._state[:-1], self._means, n_sweeps)

    def _sweep(self, penalty: kernels.Penalty, coef: Floats, order: Indices) -> float:
        pieces = np.array_split(order, self._n_pieces) if self._n_pieces > 1 else [order]
        return sum(self._quadratic.sweep(penalty, coef, piece, self._dual_norm) for piece in pieces)

    def _value(self, penalty: kernels.Penalty, start: Floats, coef: Floats) -> float:
        scores = self._state[:-1] - self._state[-1]
        curved = float((self._curvatures * scores) @ scores) / 2
        return float(self._gradient @ (coef - start)) + curved + penalty.value(coef)

    def _extrapolate(
        self,
        penalty: kernels.Penalty,
        start: Floats,
        coef: Floats,
        coefs: Floats,
        states: list[Floats],
    ) -> None:
        steps = np.diff(coefs, axis=0) * self._scales
        products = steps @ steps.T
        if not products.trace() > 0:
            return
        products += 1e-12 * products.trace() * np.eye(len(steps))
        shares = np.linalg.solve(products / products.trace(), np.ones(len(steps)))
        shares /= shares.sum()
        before = self._value(penalty, start, coef)
        mixed = shares @ coefs[1:]
        # Coefficients that the sweeps left at zero stay there, and none changes its sign.
        allowed = penalty.project(
            np.where(mixed * coef > 0, mixed, 0.0) if penalty.has_kinks else mixed
        )
        self._state[:] = sum(share * state for share, state in zip(shares, states, strict=True))
        self._quadratic.shift(allowed - mixed)
        if self._value(penalty, start, allowed) < before:
            coef[:] = allowed
        else:
            self._state[:] = states[-1]
