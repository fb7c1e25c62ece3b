"""A loss that is not convex is solved from the fit of a convex one, to a stationary point."""

from collections.abc import Callable, Iterator

from fastlin._core import kernels
from fastlin.losses import Logistic
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Solver

LOGIT_TOL, LOGIT_ITERATIONS = 1e-3, 12


class FromLogit(Solver):
    def __init__(self, main: Solver, choose: Callable[[Problem, float], Solver]) -> None:
        super().__init__(main.problem, main.tol, main.seed)
        self._main, self._choose = main, choose

    def escalate(self) -> bool:
        return self._main.escalate()

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        if start is None:
            problem = self.problem
            logit = Problem(problem.data, Logistic(), problem.targets, problem.offset)
            start = (
                self._choose(logit, LOGIT_TOL)
                .run(penalty, None, LOGIT_ITERATIONS)
                ._replace(point=None)
            )
        for found in self._main.iterate(penalty, start):
            self.name = self._main.name
            yield found
