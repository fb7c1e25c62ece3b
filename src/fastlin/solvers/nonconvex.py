"""A loss that is not convex is solved from the fit of a convex one, to a stationary point."""

from collections.abc import Callable, Iterator

from fastlin._core import kernels
from fastlin.losses import Logistic
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Solver

LOGIT_TOL = 1e-3  # a relative gap; the logistic fit is only a start, so a rough one will do
LOGIT_ITERATIONS = 12  # at most, as on separable classes the logistic fit may have no optimum


class FromLogit(Solver):
    """Runs `main` from a logistic fit with the same penalty, unless the caller gives a start."""

    def __init__(self, main: Solver, choose: Callable[[Problem, float], Solver]) -> None:
        """`choose` gives the solver for the logistic problem and its tolerance."""
        super().__init__(main.problem, main.tol, main.seed)
        self._main, self._choose = main, choose

    def escalate(self) -> bool:
        return self._main.escalate()

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        if start is None:
            problem = self.problem
            logit = Problem(problem.data, Logistic(), problem.targets, problem.offset)
            rough = self._choose(logit, LOGIT_TOL).run(penalty, None, LOGIT_ITERATIONS)
            start = rough._replace(point=None)  # the point holds the slopes of the logistic loss
        for found in self._main.iterate(penalty, start):
            self.name = self._main.name
            yield found
