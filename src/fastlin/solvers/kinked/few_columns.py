"""Column generation, for a piecewise loss with an L1 penalty on many columns.

Few coefficients of the optimum are non-zero. So each round runs the interior point method on a
working set of columns, and its dual point shows which other columns should enter. Where the rows
are few enough, one solve on all the columns in the form `ByRows` is cheaper, and is tried instead.
It stops on the duality gap over all columns.
"""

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

MARGIN = 0.15  # of its L1 weight; a column whose gradient is this near to entering is kept
MOST_SHARE = 0.7  # of the columns; one round on all costs less than several on so many
USUAL_ROUNDS = 4  # rounds that are assumed to remain, when weighing one solve on all columns
WORK_PER_TERM = 400  # dense entries read, for the elementwise work of an iteration on one L1 term
FEW_NEWCOMERS = 100  # new columns in a round; a working set that gains no more counts as settled
SETTLED_SHARE = 0.05  # the same as a share of the working set, for large sets
LEAST_FALL = 1e-3  # of the objective in a round; with less, no column is dropped, so none can cycle
FACTOR_SPEED = 30  # a Cholesky factor of size n costs n³ / this many dense entries read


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
        is_falling = chosen.objective < (1 - LEAST_FALL) * self._last_objective
        self._last_objective = chosen.objective
        wanted = np.union1d(chosen.columns, near if is_falling else np.append(near, self._columns))
        if len(wanted) > MOST_SHARE * len(point.coef):
            wanted = np.arange(len(point.coef))
        if (whole := self._by_rows(penalty, len(wanted))) is not None:
            return whole
        reduced, columns = self.problem.on_columns(wanted)
        # While the working set still changes much, a rough solution is enough to choose the next.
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
        n, p = design.n_rows, design.n_columns
        part = density * packed_gram_work(n, n_wanted) + n_wanted**3 / FACTOR_SPEED + CALL_WORK
        whole = design.T.gram_work() + n**3 / FACTOR_SPEED + WORK_PER_TERM * p
        if whole > USUAL_ROUNDS * part:
            return None
        found = InteriorPoint(problem, self.tol, self.seed).certified(penalty, ByRows)
        self._trusts_rows = found.gap <= self.target(found.objective)
        return found.point if self._trusts_rows else None
