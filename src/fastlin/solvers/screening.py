"""Working sets: how a sparse model of many columns is fitted on a few of them at a time.

Each iteration reads all of X once, for the gradient that both certifies the model and picks the
columns to work on: those in use, and the worst violators. Along a path, the strong rule screens in
the columns that are about to enter. The gap on all columns decides when to stop.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.dense import DenseDesign
from fastlin.objective.certificate import certify
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Solver

FEWEST_NEWCOMERS = 100  # columns that may enter at once, as each choice of them costs a pass
ROWS_PER_NEWCOMER = 20  # sparse columns are rarely collinear while they are this much fewer
SATURATING_GROWTH = 0.3  # a lasso has no more columns in use than rows, so few more will stay
NEAR_VIOLATION = 0.05  # columns within this share of their threshold are likely to enter soon
WIDEST_MARGIN = 0.25  # of a threshold; after a long jump the strong rule would let in too many


class Selection(NamedTuple):
    columns: Indices
    is_complete: bool
    """Whether the columns include every violator."""
    gradient: Floats
    """On all columns, with the intercept eliminated."""
    gap: float
    objective: float


class ScreeningSolver(Solver):
    """The loop over working sets. A subclass says how to improve the model on one of them."""

    drops_other_columns: ClassVar[bool] = True
    """Whether it solves on a copy of the chosen columns, which must then include all in use."""

    def __init__(self, problem: Problem, tol: float, seed: int) -> None:
        super().__init__(problem, tol, seed)
        n_rows = 0 if isinstance(problem.design, DenseDesign) else problem.design.n_rows
        self._fewest_newcomers = max(FEWEST_NEWCOMERS, n_rows // ROWS_PER_NEWCOMER)
        self._last: tuple[Point, Floats, float] | None = None  # with its gradient and strength

    @abstractmethod
    def _improve(self, penalty: kernels.Penalty, point: Point, chosen: Selection) -> Point | None:
        """A better point that moves only the chosen columns, or None to give up."""

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        point, strength = self.starting_point(penalty, start), penalty.strength
        gradient, margin, has_moved = None, NEAR_VIOLATION, False
        if self._last is not None and self._last[0] is point:  # as it is along a path
            _, gradient, last_strength = self._last
            if (
                penalty.has_kinks and 0 < strength < last_strength
            ):  # the strong rule: gradients move no faster than alpha
                margin = min(last_strength / strength - 1, WIDEST_MARGIN)
        while True:
            objective = point.loss + penalty.value(point.coef)
            target = self.target(objective)
            gap, kind, gradient = certify(self.problem, penalty, point, target, gradient)
            self._last = point, gradient, strength
            if has_moved or gap <= target:
                yield Iterate.at(point, penalty, gap, kind)
            columns, is_complete = self._choose(penalty, point.coef, gradient, margin)
            if self.drops_other_columns and penalty.lower is not None:
                columns = np.union1d(columns, point.coef.nonzero()[0])  # those held at a bound
            chosen = Selection(columns, is_complete, gradient, min(gap, objective), objective)
            if (better := self._improve(penalty, point, chosen)) is None:
                return
            point, gradient, margin, has_moved = better, None, NEAR_VIOLATION, True

    def _choose(
        self, penalty: kernels.Penalty, coef: Floats, gradient: Floats, margin: float, size: int = 0
    ) -> tuple[Indices, bool]:
        """The best `size` columns within `margin` of moving, and whether all violators are in."""
        columns, priorities = penalty.candidates(coef, gradient, self.problem.scales, margin)
        n_in_use = int(np.count_nonzero(coef))
        is_saturating = n_in_use < self.problem.design.n_rows < 2 * n_in_use
        growth = SATURATING_GROWTH if is_saturating else 1.0
        size = size or n_in_use + max(int(growth * n_in_use), self._fewest_newcomers)
        if len(columns) <= size or penalty.is_smooth:
            return (columns if len(columns) else np.zeros(1, np.intp)), True
        order = np.argpartition(-priorities, size)
        return columns[np.sort(order[:size])], bool(priorities[order[size]] <= 0)
