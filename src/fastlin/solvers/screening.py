"""Working sets: how a sparse model of many columns is fitted on a few of them at a time.

Each iteration reads all of X once, for the gradient that both certifies the model and picks the
columns to work on: those in use, and the worst violators. Along a path, the strong rule screens in
the columns that are about to enter. The gap on all columns decides when to stop.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.dense import DenseDesign
from fastlin.objective.certificate import GapKind, certify
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Solver

FEWEST_NEWCOMERS = 100  # columns that may enter at once, as each choice of them costs a pass
ROWS_PER_NEWCOMER = 20  # sparse columns are rarely collinear while they are this much fewer
SATURATING_GROWTH = 0.3  # a lasso has no more columns in use than rows, so few more will stay
NEAR_VIOLATION = 0.05  # columns within this share of their L1 weight are likely to enter soon
WIDEST_MARGIN = 0.25  # of the L1 weight; after a long jump the strong rule would let in too many


class Selection(NamedTuple):
    columns: Indices
    is_complete: bool
    """Whether the columns include every violator."""
    gradient: Floats
    """On all columns, with the intercept eliminated."""
    gap: float
    objective: float


class Screen:
    """Certifies a point on all columns, and then selects those to work on from that point."""

    _point: Point | None = None
    _gradient: Floats
    _l1: float

    def __init__(self, problem: Problem) -> None:
        self._problem, self._fewest_newcomers = problem, FEWEST_NEWCOMERS
        if not isinstance(problem.design, DenseDesign):
            self._fewest_newcomers = max(
                FEWEST_NEWCOMERS, problem.design.n_rows // ROWS_PER_NEWCOMER
            )

    def certify(
        self, penalty: kernels.Penalty, point: Point, target: float
    ) -> tuple[float, GapKind]:
        known, l1, self._margin = None, penalty.l1, NEAR_VIOLATION
        if point is self._point:  # as at the start of each fit along a path
            known = self._gradient
            if 0 < l1 < self._l1:  # the strong rule: gradients move no faster than alpha
                self._margin = min(self._l1 / l1 - 1, WIDEST_MARGIN)
        self._gap, kind, self._gradient = certify(self._problem, penalty, point, target, known)
        self._point, self._l1 = point, l1
        return self._gap, kind

    def select(self, penalty: kernels.Penalty, coef: Floats, objective: float) -> Selection:
        """For the point that was certified last, which has this `coef` and `objective`."""
        columns, is_complete = self.choose(penalty, coef, self._gradient, self._margin)
        return Selection(columns, is_complete, self._gradient, min(self._gap, objective), objective)

    def choose(
        self, penalty: kernels.Penalty, coef: Floats, gradient: Floats, margin: float, size: int = 0
    ) -> tuple[Indices, bool]:
        """The best `size` columns within `margin` of moving, and whether all violators are in."""
        columns, priorities = penalty.candidates(coef, gradient, self._problem.scales, margin)
        n_in_use = int(np.count_nonzero(coef))
        is_saturating = n_in_use < self._problem.design.n_rows < 2 * n_in_use
        growth = SATURATING_GROWTH if is_saturating else 1.0
        size = size or n_in_use + max(int(growth * n_in_use), self._fewest_newcomers)
        if len(columns) <= size or penalty.is_smooth:
            return (columns if len(columns) else np.zeros(1, np.intp)), True
        order = np.argpartition(-priorities, size)
        return columns[np.sort(order[:size])], bool(priorities[order[size]] <= 0)


class ScreeningSolver(Solver):
    """Solves the whole problem, by any method, on a copy of each selection of columns in turn."""

    def __init__(self, problem: Problem, tol: float, seed: int) -> None:
        super().__init__(problem, tol, seed)
        self._screen = Screen(problem)
        self._choose = self._screen.choose

    @abstractmethod
    def _improve(self, penalty: kernels.Penalty, point: Point, chosen: Selection) -> Point | None:
        """A better point that moves only the chosen columns, or None to give up."""

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        point: Point | None = self.starting_point(penalty, start)
        has_moved = False
        while point is not None:
            objective = point.loss + penalty.value(point.coef)
            gap, kind = self._screen.certify(penalty, point, self.target(objective))
            if has_moved or gap <= self.target(objective):
                yield Iterate.at(point, penalty, gap, kind)
            chosen = self._screen.select(penalty, point.coef, objective)
            if penalty.lower is not None:  # the copy also needs the columns held at a bound
                chosen = chosen._replace(
                    columns=np.union1d(chosen.columns, point.coef.nonzero()[0])
                )
            point, has_moved = self._improve(penalty, point, chosen), True
