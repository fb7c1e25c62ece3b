"""Proximal L-BFGS on a working set, for a smooth loss plus the penalty on tall sparse data.

Each step minimises an L-BFGS model of the loss plus the penalty, and then backtracks (Scheinberg
and Tang, 2016). While the working set has far fewer columns than X has rows, they are nearly
orthogonal, and a diagonal with a few corrections models their Hessian well. A step is then one
threaded pass over a copy of those columns, by rows: several times cheaper than a sweep of
coordinate descent, with no transpose.

The steps end on an estimate of the working set's gap. `ScreeningSolver` then measures the gap on
all columns, and stops or chooses the next working set.
"""

import math
from collections.abc import Callable

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Indices
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.basis import CentredBasis
from fastlin.solvers.first_order.lbfgs import Lbfgs
from fastlin.solvers.line_search import backtrack
from fastlin.solvers.screening import ScreeningSolver, Selection

SPARE = 5  # times the columns needed; a new working set costs five steps, so it gets room to grow
FIRST_GAP = 0.02  # share of the gap to leave while columns may be missing, as it shows which are
MOST_STEPS = 30  # in one iteration, after which its progress is judged
# Share of the gap left after those steps; coordinate descent would leave less.
SLOW_PROGRESS = 0.002


class QuasiNewton(ScreeningSolver):
    name = "quasi_newton"

    def __init__(
        self,
        problem: Problem,
        tol: float,
        seed: int,
        gives_up: Callable[[Problem, int, int], bool] = lambda *_: False,
    ) -> None:
        """When progress is slow, it asks `gives_up(problem, n_coefficients, n_steps)`."""
        super().__init__(problem, tol, seed)
        self._gives_up, self._is_slow, self._n_steps = gives_up, False, 0
        self._first_strength: float | None = None
        self._columns: Indices = np.empty(0, np.intp)
        self._reduced, self._model = problem, Lbfgs(seed)

    def _improve(self, penalty: kernels.Penalty, point: Point, chosen: Selection) -> Point | None:
        self._first_strength = self._first_strength or penalty.strength
        # Along a path of least squares, one Gram matrix would serve every alpha.
        on_path = self.problem.loss.is_quadratic and penalty.strength != self._first_strength
        if (self._is_slow or on_path) and self._gives_up(
            self.problem, len(chosen.columns), self._n_steps
        ):
            return None
        goal = self.target(chosen.objective) / 2
        # While columns are missing, or the optimum is still far, an exact solve would be wasted.
        if not chosen.is_complete or chosen.gap > chosen.objective / 5:
            goal = max(goal, FIRST_GAP * chosen.gap)
        if not np.isin(chosen.columns, self._columns).all():
            spare, _ = self._choose(
                penalty, point.coef, chosen.gradient, 1.0, SPARE * len(chosen.columns)
            )
            self._reduced = self.problem  # release the last copy first
            self._reduced, self._columns = self.problem.on_columns(
                np.union1d(chosen.columns, spare)
            )
            self._model = Lbfgs(self.seed)

        columns = self._columns
        local = point.with_coef(point.coef[columns])
        local, gap = self._descend(penalty.take(columns), local, goal)
        self._is_slow = gap > max(goal, SLOW_PROGRESS * chosen.gap)
        coef = np.zeros(len(point.coef))
        coef[columns] = local.coef
        return local.with_coef(coef)

    def _descend(self, penalty: kernels.Penalty, point: Point, goal: float) -> tuple[Point, float]:
        """Step until the gap on the working set is about `goal`, and return that gap too."""
        problem = self._reduced
        basis = CentredBasis(problem)
        shape = basis.spiked_diagonal(point)
        extended = penalty.with_free(basis.n_outputs)
        gradient, gap = basis.gradient(point), math.inf
        for _ in range(MOST_STEPS):
            position = basis.position(point)
            self._n_steps += 1
            proposal = self._model.minimise(extended, position, gradient, *shape)
            moved = backtrack(
                problem, penalty, point, problem.evaluate_with_gradient(*basis.model(proposal))
            )
            if moved is point:
                self._model = Lbfgs(self.seed)
                break
            point, last_gradient, gradient = moved, gradient, basis.gradient(moved)
            self._model.learn(basis.position(point) - position, gradient - last_gradient)
            plain, factor, shrunken, _ = penalty.gaps(
                point.coef, gradient, problem.scales, 0.0, 0.0
            )
            if (gap := min(plain, shrunken + (1 - factor) ** 2 * point.loss)) <= goal:
                break
        return point, gap
