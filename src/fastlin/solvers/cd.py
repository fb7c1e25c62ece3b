"""Proximal Newton on a working set, by coordinate descent: for sparse models of many columns.

Each iteration reads all of X once, for the gradient that both certifies the model and picks the
columns to work on: those in use, and the worst violators. Along a path, the strong rule screens in
the columns that are about to enter. The loss's quadratic model on that set is then minimised, by
reading its columns while that converges quickly, and through its Gram matrix otherwise.
"""

from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.certificate import certify
from fastlin.designs import DenseDesign, SparseDesign
from fastlin.designs.base import packed_gram_work
from fastlin.designs.sparse import WORK_PER_STORED
from fastlin.problem import Point, Problem
from fastlin.solvers.base import Iterate, Solver
from fastlin.solvers.column_cd import ColumnModel
from fastlin.solvers.line_search import backtrack
from fastlin.solvers.working_set import GatheredWorkingSet, WorkingSet

FEWEST_NEWCOMERS = 100
NEAR_VIOLATION = 0.05  # columns within this share of their L1 weight are likely to enter soon
ROUGH_ACCURACY = 0.1  # enough while columns that should be in the set are still missing
FINEST_ACCURACY = 1e-6  # that is asked of sweeps in one iteration
LARGEST_GRAM = 4000  # columns
CHEAP_GRAM_WORK = 2_000_000  # no more than the Python around a few dozen sweeps
MOST_SWEEPS = 200  # in one iteration
LARGEST_GATHERED_SHARE = 0.15  # of tall dense X, beyond which its whole Gram matrix is better


class CoordinateDescent(Solver):
    name = "cd"

    def __init__(self, problem: Problem, tol: float, seed: int, gives_up: bool = False) -> None:
        super().__init__(problem, tol, seed)
        design = problem.design
        self._most_columns = LARGEST_GATHERED_SHARE * design.n_columns if gives_up else np.inf
        self._column_work: Floats | None = None
        if isinstance(design, DenseDesign):
            self._working_set: WorkingSet = GatheredWorkingSet(problem, design)
        else:
            assert isinstance(design, SparseDesign)
            self._working_set = WorkingSet(problem)
            self._column_work = WORK_PER_STORED * np.diff(design.T.pointers()).astype(np.float64)
        self._prefers_gram = isinstance(design, DenseDesign) and problem.loss.is_quadratic
        self._last: tuple[Point, Floats, float] | None = None  # a point, its gradient, and l1

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem = self.problem
        point, gradient, margin = self.starting_point(penalty, start), None, NEAR_VIOLATION
        if self._last is not None and self._last[0] is point:
            _, gradient, last_l1 = self._last
            if 0 < penalty.l1 < last_l1:  # the strong rule: gradients move no faster than alpha
                margin = min(last_l1 / penalty.l1 - 1, 0.25)
        has_moved = False
        while True:
            objective = point.loss + penalty.value(point.coef)
            target = self.target(objective)
            gap, kind, gradient = certify(problem, penalty, point, target, gradient)
            self._last = point, gradient, penalty.l1
            if has_moved or gap <= target:
                yield Iterate.at(point, penalty, gap, kind)

            wanted, is_complete = self._choose_columns(penalty, point.coef, gradient, margin)
            if len(wanted) > self._most_columns:
                return
            self._working_set.include(wanted)
            accuracy = ROUGH_ACCURACY
            if is_complete:
                gap = min(gap, objective)
                # A Newton step on a loss that is not quadratic only squares the relative gap.
                reachable = target if problem.loss.is_quadratic else max(target, gap**2 / objective)
                accuracy = min(max(reachable / gap / 2, FINEST_ACCURACY), ROUGH_ACCURACY)
            point = self._newton_step(penalty, point, gradient, accuracy)
            gradient, margin, has_moved = None, NEAR_VIOLATION, True

    def _choose_columns(
        self, penalty: kernels.Penalty, coef: Floats, gradient: Floats, margin: float
    ) -> tuple[Indices, bool]:
        """The columns to work on, and whether they include every violator."""
        columns, priorities = penalty.candidates(coef, gradient, self.problem.data.scales, margin)
        n_in_use = np.count_nonzero(coef)
        size = n_in_use + max(n_in_use, FEWEST_NEWCOMERS)
        if len(columns) <= size or penalty.is_smooth:
            return (columns if len(columns) else np.zeros(1, np.intp)), True
        order = np.argpartition(-priorities, size)
        return columns[np.sort(order[:size])], bool(priorities[order[size]] <= 0)

    def _newton_step(
        self, penalty: kernels.Penalty, point: Point, gradient: Floats, accuracy: float
    ) -> Point:
        problem, working_set = self.problem, self._working_set
        columns = working_set.columns
        local_penalty, start, gradient = penalty.take(columns), point.coef[columns], gradient[columns]
        sweep_work, gram_work = self._costs(columns)
        may_use_gram = len(columns) <= LARGEST_GRAM
        if may_use_gram and (self._prefers_gram or gram_work <= CHEAP_GRAM_WORK):
            quadratic, means = working_set.gram_quadratic(point)
            new = start.copy()
            is_exact = accuracy < ROUGH_ACCURACY
            quadratic.minimise(
                local_penalty, new, gradient, problem.dual_norm(point), 0.0 if is_exact else accuracy
            )
            change = working_set.multiply(new - start)
        else:
            # Sweep until that has cost as much as the Gram matrix would, and then change over.
            most_sweeps = int(gram_work / sweep_work) + 5 if may_use_gram else MOST_SWEEPS
            model = ColumnModel(working_set, point, gradient, sweep_work)
            new, change, means, finished = model.minimise(
                local_penalty, start, accuracy, min(most_sweeps, MOST_SWEEPS)
            )
            self._prefers_gram = not finished

        coef = point.coef.copy()
        coef[columns] = new
        intercept_step = -problem.slope_sum(point) / problem.total_curvature(point)
        intercept_step -= float(means.dot(new - start))
        change += intercept_step
        change += point.scores
        end = problem.point(coef, point.intercept + intercept_step, change)
        return end if problem.loss.is_quadratic else backtrack(problem, penalty, point, end)

    def _costs(self, columns: Indices) -> tuple[float, float]:
        """The work of one sweep over these columns, and of forming and factoring their Gram."""
        n_rows, size = self.problem.design.n_rows, len(columns)
        gram_work = packed_gram_work(n_rows, size)
        if self._column_work is None:
            sweep_work = float(n_rows * size)
        else:
            sweep_work = float(self._column_work[columns].sum()) + size
            gram_work = min(gram_work, sweep_work * (10 + sweep_work / (WORK_PER_STORED * n_rows) / 2))
        return sweep_work, gram_work / 2 + size**3 / 30
