"""Column generation: the interior point method on a working set, for sparse models."""

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Indices
from fastlin.problem import Point
from fastlin.solvers.kinked.interior_point import InteriorPoint
from fastlin.solvers.screening import ScreeningSolver, Selection


class ColumnGeneration(ScreeningSolver):
    name = "interior_point"
    _last_objective = np.inf
    _columns: Indices = np.empty(0, np.intp)

    def _improve(self, penalty: kernels.Penalty, point: Point, chosen: Selection) -> Point:
        # Columns at zero can hold the dual point in place, so dropping them could cycle.
        near, _ = penalty.candidates(point.coef, chosen.gradient, self.problem.scales, 1e-3)
        kept = np.intersect1d(near, self._columns)
        if chosen.objective > (1 - 1e-3) * self._last_objective:
            kept = self._columns
        self._last_objective = chosen.objective
        reduced, columns = self.problem.on_columns(np.union1d(chosen.columns, kept))
        self._columns, local_penalty = columns, penalty.take(columns)
        solver = InteriorPoint(reduced, self.tol, self.seed)
        local = solver.solution(local_penalty, solver.starting_point(local_penalty, None))
        coef = np.zeros(len(point.coef))
        coef[columns] = local.coef
        return local.with_coef(coef)
