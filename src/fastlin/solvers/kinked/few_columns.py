"""Column generation: the interior point method on a working set, for sparse models."""

import functools

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Indices
from fastlin.data.design import packed_gram_work
from fastlin.objective.problem import Point
from fastlin.solvers.conjugate_gradients import CALL_WORK
from fastlin.solvers.kinked.interior_point import InteriorPoint
from fastlin.solvers.kinked.systems import ByColumns, ByRows
from fastlin.solvers.screening import ScreeningSolver, Selection

MARGIN = 0.15  # of the L1 weight
MOST_SHARE = 0.7  # of the columns; one round on all costs less than several on so many
USUAL_ROUNDS = 4  # that are still to come
WORK_PER_TERM = 400  # of an iteration, for each column
FEW_NEWCOMERS, SETTLED_SHARE = 100, 0.05


class ColumnGeneration(ScreeningSolver):
    name = "interior_point"
    _last_objective, _trusts_rows = np.inf, True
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
        if (whole := self._by_rows(penalty, len(wanted))) is not None:
            return whole
        reduced, columns = self.problem.on_columns(wanted)
        # While the set is still changing much, a rough solution tells as well how it should.
        n_new = len(np.setdiff1d(chosen.columns, self._columns)) * (len(columns) < len(point.coef))
        is_rough = n_new > max(FEW_NEWCOMERS, SETTLED_SHARE * len(columns)) and is_falling
        self._columns, local_penalty = columns, penalty.take(columns)
        solver = InteriorPoint(reduced, self.tol, self.seed)
        form = functools.partial(ByColumns, refines=not (is_falling or n_new))
        local = solver.solution(local_penalty, form, is_rough)
        coef = np.zeros(len(point.coef))
        coef[columns] = local.coef
        return local.with_coef(coef)

    def _by_rows(self, penalty: kernels.Penalty, n_wanted: int) -> Point | None:
        """The optimum on all columns at once, if that is cheaper than more rounds, and succeeds."""
        problem, design = self.problem, self.problem.design
        if not (self._trusts_rows and ByRows.suits(problem, penalty)):
            return None
        density = design.n_stored / (design.n_rows * design.n_columns)
        part = density * packed_gram_work(design.n_rows, n_wanted) + n_wanted**3 / 30 + CALL_WORK
        whole = design.T.gram_work() + design.n_rows**3 / 30 + WORK_PER_TERM * design.n_columns
        if whole > USUAL_ROUNDS * part:
            return None
        found = InteriorPoint(problem, self.tol, self.seed).certified(penalty, ByRows)
        self._trusts_rows = found.gap <= self.target(found.objective)
        return found.point if self._trusts_rows else None
