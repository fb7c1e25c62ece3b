"""The solver for the L0 penalty, which adds to the loss a price for each non-zero coefficient.

It runs the local search of `l0.py`, which stops when no single addition, removal or exchange of a
column improves the objective. That need not be the global optimum.
"""

from collections.abc import Iterator

from fastlin._core import kernels
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Chooser, Solver
from fastlin.solvers.search import l0
from fastlin.solvers.search.criteria import Criterion
from fastlin.solvers.search.subsets import Subsets, refit


class BestSubset(Solver):
    name = "best_subset"

    def __init__(self, problem: Problem, tol: float, seed: int, choose: Chooser) -> None:
        super().__init__(problem, tol, seed)
        self._subsets = Subsets(problem, choose)

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """The fit on the chosen columns has been verified."""
        return found

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        subsets = self._subsets
        columns = l0.best(subsets, Criterion(penalty.strength), subsets.largest).columns
        point = refit(self.problem, columns, subsets.choose)
        yield Iterate(
            point.coef,
            point.intercept,
            point.loss + penalty.value(point.coef),
            0.0,
            "decrement",
            point,
        )
