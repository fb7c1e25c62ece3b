"""What all solvers share: they yield better and better models, each with its gap."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.objective import rounding
from fastlin.objective.certificate import certify
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point, Problem

DEFAULT_MAX_ITER = 1000  # iterations; the fits within a fit always have this limit


class Solver(ABC):
    """One method on one problem. It keeps what it can reuse from one penalty to the next."""

    name: str
    promises_gap: ClassVar[bool] = True
    has_plain_objective: ClassVar[bool] = True
    """Whether it minimises the loss plus the penalty as given, so that another can take over."""

    def __init__(self, problem: Problem, tol: float, seed: int) -> None:
        self.problem, self.tol, self.seed = problem, tol, seed

    @abstractmethod
    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        """Yield until the caller stops, or this method can do no better. Never change a yield."""

    def run(self, penalty: kernels.Penalty, start: Iterate | None, most_iterations: int) -> Iterate:
        """The first iterate that meets the tolerance, or the last one allowed."""
        for found in itertools.islice(self.iterate(penalty, start), most_iterations):
            if found.gap <= self.target(found.objective):
                break
        return found

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """The iterate with a gap that allows for rounding, closely enough to judge it by `tol`."""
        return rounding.verified(self.problem, penalty, found, tol)

    def gradient(self, penalty: kernels.Penalty, found: Iterate) -> Floats:
        """That of the loss in the coefficients, at this model."""
        point = self.starting_point(penalty, found)
        return certify(self.problem, penalty, point, math.inf, None).gradient

    def can_hand_over(self, penalty: kernels.Penalty) -> bool:
        """Whether the solvers of last resort, which know only the elastic net, could go on."""
        return self.has_plain_objective and penalty.is_elastic_net

    def escalate(self) -> bool:
        """Change to a more robust method from the next iteration on, if there is one."""
        return False

    def target(self, objective: float) -> float:
        """The absolute gap at which the caller will stop."""
        return self.problem.resolution.target(self.tol, objective)

    def starting_point(self, penalty: kernels.Penalty, start: Iterate | None) -> Point:
        problem = self.problem
        if start is not None:
            return start.point or problem.evaluate(start.coef, start.intercept)
        if not penalty.is_elastic_net:
            coef = penalty.at_rest()
        elif penalty.lower is not None:
            coef = penalty.project(problem.null_point.coef)
        else:
            return problem.null_point
        if not coef.any():
            return problem.null_point
        return problem.evaluate(coef, problem.intercept_for(coef))


type Chooser = Callable[[Problem, kernels.Penalty, float, int], Solver]
"""Gives a solver for a problem, a penalty, a tolerance and a seed."""


class Fallback(Solver):
    """Runs one solver until it gives up or has had `patience` iterations, and then another.

    The second solver is made only when it is needed, and starts from the last model of the first.
    The change is for good: the later penalties of a path go straight to the second solver.
    """

    def __init__(
        self, first: Solver, make_second: Callable[[], Solver], patience: int | None = None
    ) -> None:
        super().__init__(first.problem, first.tol, first.seed)
        self._current, self._patience = first, patience
        self._make_second: Callable[[], Solver] | None = make_second

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        while True:
            for count, start in enumerate(self._current.iterate(penalty, start), 1):  # noqa: B020
                self.name = self._current.name
                yield start
                if self._patience is not None and count >= self._patience:
                    break
            if self._make_second is None:
                return
            self._current, self._make_second, self._patience = self._make_second(), None, None

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        return self._current.verified(penalty, found, tol)

    def escalate(self) -> bool:
        if self._current.escalate():
            return True
        if self._make_second is not None:
            self._patience = 0
        return self._make_second is not None
