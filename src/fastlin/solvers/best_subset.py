"""The L0 penalty, by local search along a path of sizes.

Each move is a coordinate step with hard thresholding in which the other coefficients follow, or an
exchange of two columns. The fit is a minimum among those moves, and need not be the global one.
"""

from collections.abc import Iterator

from fastlin._core import kernels
from fastlin.problem import Problem
from fastlin.selection import search
from fastlin.selection.criteria import PerFeature
from fastlin.selection.subsets import Chooser, Subsets, refit
from fastlin.solvers.base import Iterate, Solver


class BestSubset(Solver):
    """It reads the cost of a feature from the penalty's `l1`."""

    name = "best_subset"

    def __init__(self, problem: Problem, tol: float, seed: int, choose: Chooser) -> None:
        super().__init__(problem, tol, seed)
        self._subsets = Subsets(problem, choose)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        subsets = self._subsets
        columns = search.best(subsets, PerFeature(penalty.l1), subsets.largest).columns
        point = refit(self.problem, columns, subsets.choose)
        yield Iterate(
            point.coef,
            point.intercept,
            point.loss + penalty.l1 * len(columns),
            0.0,
            "decrement",
            point,
        )
