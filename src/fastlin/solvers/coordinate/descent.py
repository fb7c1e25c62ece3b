"""Proximal Newton on a working set, by coordinate descent: for sparse models of many columns.

The loss's quadratic model on the set is minimised by reading its columns while that converges
quickly, and through its Gram matrix otherwise.
"""

import math

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data.dense import DenseDesign
from fastlin.data.sparse import SparseDesign
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.coordinate.by_columns import ColumnModel
from fastlin.solvers.coordinate.working_set import DenseWorkingSet, SparseWorkingSet, WorkingSet
from fastlin.solvers.line_search import backtrack
from fastlin.solvers.screening import ScreeningSolver, Selection

ROUGH_ACCURACY = 0.1  # enough while columns that should be in the set are still missing
FINEST_ACCURACY = 1e-6  # that is asked of sweeps in one iteration
LARGEST_WORKING_GRAM = 6000  # columns
CHEAP_GRAM_WORK = 2_000_000  # no more than the Python around a few dozen sweeps
MOST_SWEEPS = 200  # in one iteration
USUAL_SWEEPS, GRAM_SWEEPS = 30, 20  # of an iteration: on the columns, and on their Gram matrix


class CoordinateDescent(ScreeningSolver):
    name, drops_other_columns = "cd", False

    def __init__(
        self,
        problem: Problem,
        tol: float,
        seed: int,
        most_columns: float = math.inf,
        largest_gram: float = math.inf,
        wants_gram: bool = False,
    ) -> None:
        """It gives up past `most_columns`, or past `largest_gram` if it needs their Gram matrix."""
        super().__init__(problem, tol, seed)
        design = problem.design
        self._most_columns, self._largest_gram = most_columns, min(largest_gram, most_columns)
        self._random = np.random.default_rng(seed)
        self._swept_work, self._n_sweeps = 0.0, USUAL_SWEEPS
        self._prefers_gram = problem.loss.is_quadratic and (
            wants_gram or isinstance(design, DenseDesign)
        )
        if isinstance(design, DenseDesign):
            self._working_set: WorkingSet = DenseWorkingSet(problem, design)
        else:
            assert isinstance(design, SparseDesign)
            self._working_set = SparseWorkingSet(problem, design, settles=self._prefers_gram)

    def _improve(self, penalty: kernels.Penalty, point: Point, chosen: Selection) -> Point | None:
        if len(chosen.columns) > (self._largest_gram if self._prefers_gram else self._most_columns):
            return None
        self._working_set.include(chosen.columns)
        accuracy = ROUGH_ACCURACY
        if chosen.is_complete:
            reachable = self.target(chosen.objective)
            if not self.problem.loss.is_quadratic:  # a Newton step only squares the relative gap
                reachable = max(reachable, chosen.gap**2 / chosen.objective)
            accuracy = min(max(reachable / chosen.gap / 2, FINEST_ACCURACY), ROUGH_ACCURACY)
        return self._newton_step(penalty, point, chosen.gradient, accuracy)

    def _newton_step(
        self, penalty: kernels.Penalty, point: Point, gradient: Floats, accuracy: float
    ) -> Point:
        problem, working_set = self.problem, self._working_set
        columns = working_set.columns
        local_penalty, start, gradient = (
            penalty.take(columns),
            point.coef[columns],
            gradient[columns],
        )
        sweep_work, gram_work = working_set.costs()
        gram_work = gram_work / 4 + len(columns) ** 3 / 30  # it has threads, and no axpy per dot
        may_use_gram = len(columns) <= LARGEST_WORKING_GRAM
        is_sparse = isinstance(problem.design, SparseDesign)
        has_outgrown = GRAM_SWEEPS * len(columns) ** 2 > self._n_sweeps * sweep_work
        if self._prefers_gram and is_sparse and has_outgrown and self._n_sweeps < MOST_SWEEPS:
            self._prefers_gram, self._swept_work = False, 0.0
        if may_use_gram and (self._prefers_gram or gram_work <= CHEAP_GRAM_WORK):
            quadratic, means = working_set.gram_quadratic(point)
            new = start.copy()
            is_exact = accuracy < ROUGH_ACCURACY
            quadratic.minimise(
                local_penalty,
                new,
                gradient,
                problem.dual_norm(point),
                0.0 if is_exact else accuracy,
            )
            change = working_set.multiply(new - start)
        else:
            # Sweep until that has cost as much as the Gram matrix would, and then change over.
            affordable = max(gram_work - self._swept_work, 0) / sweep_work + 5
            model = ColumnModel(working_set, point, gradient, sweep_work, self._random)
            new, change, means, n_sweeps = model.minimise(
                local_penalty,
                start,
                accuracy,
                min(affordable if may_use_gram else np.inf, MOST_SWEEPS),
            )
            if problem.loss.is_quadratic or n_sweeps >= MOST_SWEEPS:  # a Gram matrix would save it
                self._swept_work += n_sweeps * sweep_work
            self._n_sweeps = max(n_sweeps, USUAL_SWEEPS)
            self._prefers_gram = n_sweeps >= affordable or self._swept_work > gram_work

        coef = point.coef.copy()
        coef[columns] = new
        intercept_step = -problem.slope_sum(point) / problem.total_curvature(point)
        intercept_step -= float(means.dot(new - start))
        change += intercept_step
        change += point.scores
        end = problem.point(coef, point.intercept + intercept_step, change)
        return end if problem.loss.is_quadratic else backtrack(problem, penalty, point, end)
