"""The L0 penalty, by the search of `l0.py`.

No one addition, removal or exchange of a column improves the fit. It need not be the global one.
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
    """It reads the cost of a feature from the penalty's `l1`."""

    name, has_plain_objective = "best_subset", False

    def __init__(self, problem: Problem, tol: float, seed: int, choose: Chooser) -> None:
        super().__init__(problem, tol, seed)
        self._subsets = Subsets(problem, choose)

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """The fit on the chosen columns has been verified."""
        return found

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        subsets = self._subsets
        columns = l0.best(subsets, Criterion(penalty.l1), subsets.largest).columns
        point = refit(self.problem, columns, subsets.choose)
        yield Iterate(
            point.coef,
            point.intercept,
            point.loss + penalty.l1 * len(columns),
            0.0,
            "decrement",
            point,
        )
