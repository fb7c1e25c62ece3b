"""Column generation: the interior point method on a working set, for sparse models."""

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Indices
from fastlin.problem import Point
from fastlin.solvers.kinked.interior_point import InteriorPoint
from fastlin.solvers.screening import ScreeningSolver, Selection

MARGIN = 0.15  # of the L1 weight
MOST_SHARE = 0.7  # of the columns; one round on all costs less than several on so many
FEW_NEWCOMERS, SETTLED_SHARE = 100, 0.05


class ColumnGeneration(ScreeningSolver):
    name = "interior_point"
    _last_objective = np.inf
    _columns: Indices = np.empty(0, np.intp)

    def _improve(self, penalty: kernels.Penalty, point: Point, chosen: Selection) -> Point:
        # Columns at zero can hold the dual point in place, so those near to moving are kept.
        n_in_use = int(np.count_nonzero(point.coef))
        near, _ = self._choose(
            penalty, point.coef, chosen.gradient, MARGIN, 2 * n_in_use + FEW_NEWCOMERS
        )
        is_falling = chosen.objective < (1 - 1e-3) * self._last_objective
        self._last_objective = chosen.objective
        wanted = np.union1d(chosen.columns, near if is_falling else np.append(near, self._columns))
        if len(wanted) > MOST_SHARE * len(point.coef):
            wanted = np.arange(len(point.coef))
        reduced, columns = self.problem.on_columns(wanted)
        # While the set is still changing much, a rough solution tells as well how it should.
        n_new = len(np.setdiff1d(chosen.columns, self._columns)) * (len(columns) < len(point.coef))
        is_rough = n_new > max(FEW_NEWCOMERS, SETTLED_SHARE * len(columns)) and is_falling
        self._columns, local_penalty = columns, penalty.take(columns)
        solver = InteriorPoint(reduced, self.tol, self.seed)
        start, is_stalled = solver.starting_point(local_penalty, None), not (is_falling or n_new)
        local = solver.solution(local_penalty, start, is_careful=is_stalled, is_rough=is_rough)
        coef = np.zeros(len(point.coef))
        coef[columns] = local.coef
        return local.with_coef(coef)
