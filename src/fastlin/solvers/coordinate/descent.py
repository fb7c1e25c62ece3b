"""Newton's method on a working set, for sparse models of many columns and a loss of one score.

Each working set from `screening` gets one Newton step. Coordinate descent minimises the quadratic
model, on the columns of X while that converges quickly, and through their Gram matrix otherwise.

It stops on the gap of the slopes at each point, over all columns, or gives up if the set grows past
its limit.
"""

import math

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data.dense import DenseDesign
from fastlin.data.sparse import SparseDesign
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.coordinate.by_columns import ColumnModel, Descent
from fastlin.solvers.coordinate.working_set import DenseWorkingSet, SparseWorkingSet, WorkingSet
from fastlin.solvers.line_search import backtrack
from fastlin.solvers.screening import ScreeningSolver, Selection

ROUGH_ACCURACY = 0.1  # of the first sweep's moves; enough while the set still lacks some columns
FINEST_ACCURACY = 1e-6  # of the first sweep's moves; no iteration asks for more
LARGEST_WORKING_GRAM = 6000  # columns, whose Gram matrix takes 290 MB
CHEAP_GRAM_WORK = 2_000_000  # dense entries read; no more than the Python around a few dozen sweeps
MOST_SWEEPS = 200  # in one iteration; a set that needs more is better served by its Gram matrix
USUAL_SWEEPS = 30  # that an iteration is expected to take on the columns
GRAM_SWEEPS = 20  # that an iteration is expected to take on their Gram matrix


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
        problem = self.problem
        if len(chosen.columns) > (self._largest_gram if self._prefers_gram else self._most_columns):
            return None
        self._working_set.include(chosen.columns)
        columns, accuracy = self._working_set.columns, self._accuracy(chosen)
        start, gradient = point.coef[columns], chosen.gradient[columns]
        new, scores, means, _ = self._descend(
            penalty.take(columns), point, start, gradient, accuracy
        )
        coef = point.coef.copy()
        coef[columns] = new
        intercept_step = -problem.slope_sum(point) / problem.total_curvature(point)
        intercept_step -= float(means.dot(new - start))
        scores += intercept_step
        scores += point.scores
        end = problem.point(coef, point.intercept + intercept_step, scores)
        # A quadratic loss is its own model, so the whole step is safe.
        return end if problem.loss.is_quadratic else backtrack(problem, penalty, point, end)

    def _accuracy(self, chosen: Selection) -> float:
        """How small the moves of a sweep must become, against those of the first."""
        if not chosen.is_complete:
            return ROUGH_ACCURACY
        target = self.target(chosen.objective)
        if not self.problem.loss.is_quadratic:  # a Newton step only squares the relative gap
            target = max(target, chosen.gap**2 / chosen.objective)
        return min(max(target / chosen.gap / 2, FINEST_ACCURACY), ROUGH_ACCURACY)

    def _descend(
        self,
        penalty: kernels.Penalty,
        point: Point,
        start: Floats,
        gradient: Floats,
        accuracy: float,
    ) -> Descent:
        """Minimise on the working set, by its Gram matrix or its columns, whichever is cheaper."""
        problem, working_set, size = self.problem, self._working_set, len(start)
        sweep_work, gram_work = working_set.costs()
        # Forming a Gram matrix runs on threads, and has no update after each product as sweeps do.
        gram_work = gram_work / 4 + size**3 / 30
        may_use_gram = size <= LARGEST_WORKING_GRAM
        is_sparse = isinstance(problem.design, SparseDesign)
        has_outgrown = GRAM_SWEEPS * size**2 > self._n_sweeps * sweep_work
        if self._prefers_gram and is_sparse and has_outgrown and self._n_sweeps < MOST_SWEEPS:
            self._prefers_gram, self._swept_work = False, 0.0
        if may_use_gram and (self._prefers_gram or gram_work <= CHEAP_GRAM_WORK):
            quadratic, means = working_set.gram_quadratic(point)
            new = start.copy()
            accuracy = accuracy if accuracy == ROUGH_ACCURACY else 0.0  # 0 asks for the optimum
            quadratic.minimise(penalty, new, gradient, problem.dual_norm(point), accuracy)
            return Descent(new, working_set.multiply(new - start), means, 0)

        # Sweep until that has cost as much as the Gram matrix would, and then change over.
        affordable = max(gram_work - self._swept_work, 0) / sweep_work + 5
        most_sweeps = min(affordable, MOST_SWEEPS) if may_use_gram else MOST_SWEEPS
        model = ColumnModel(working_set, point, gradient, sweep_work, self._random)
        descent = model.minimise(penalty, start, accuracy, most_sweeps)
        n_sweeps = descent.n_sweeps
        if problem.loss.is_quadratic or n_sweeps >= MOST_SWEEPS:  # a Gram matrix would save this
            self._swept_work += n_sweeps * sweep_work
        self._n_sweeps = max(n_sweeps, USUAL_SWEEPS)
        self._prefers_gram = n_sweeps >= affordable or self._swept_work > gram_work
        return descent
