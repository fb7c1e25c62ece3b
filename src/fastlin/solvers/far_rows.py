"""Classification beside a few rows with huge entries, such as codes for a missing value.

On its own side of the boundary such a row has no loss, but it would still set every scale that the
solvers measure by. So far rows are left out, and come back only if the fit gives them a loss. No
loss is negative, so a bound on the optimum without them is also one with them.
"""

import itertools
from collections.abc import Callable, Generator, Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Indices
from fastlin.centring import Centred
from fastlin.problem import Point, Problem
from fastlin.solvers.base import Iterate, Solver

MOST_ROUNDS = 6
MOST_ITERATIONS = 200  # of a round


class WithoutFarRows(Solver):
    def __init__(
        self,
        problem: Problem,
        tol: float,
        seed: int,
        choose: Callable[[Problem, kernels.Penalty, float], Solver],
    ) -> None:
        super().__init__(problem, tol, seed)
        self._choose = choose

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        aside = self.problem.data.far_rows()
        for _ in range(MOST_ROUNDS):
            if not len(aside) or not len(wronged := (yield from self._round(penalty, aside))):
                break
            aside = np.setdiff1d(aside, wronged)
        solver = self._choose(self.problem, penalty, self.tol)
        for found in solver.iterate(penalty, None):
            self.name = solver.name
            yield found

    def _round(self, penalty: kernels.Penalty, aside: Indices) -> Generator[Iterate, None, Indices]:
        """Yield the fits without these rows that do right by them. Return those to add back."""
        problem, weights = self.problem, self.problem.weights.copy()
        weights[aside] = 0
        if not np.isin(problem.targets[aside], problem.targets[weights > 0]).all():
            return aside  # they hold a whole class
        share = float(weights.sum())
        data = Centred(problem.design, weights / share, problem.fit_intercept, is_shifted=True)
        rest, own = problem.on_rows(data, np.arange(len(weights))), penalty.scaled(1 / share)
        solver = self._choose(rest, own, self.tol / 2)
        for found in itertools.islice(solver.iterate(own, None), MOST_ITERATIONS):
            self.name, point = solver.name, problem.evaluate(found.coef, found.intercept)
            excess = point.loss + penalty.value(point.coef) - share * found.objective
            wronged = self._wronged(point, aside)
            if not len(wronged):
                if found.point is not None and not problem.loss.is_smooth:
                    point.slopes = share * found.point.slopes
                yield Iterate.at(point, penalty, share * found.gap + excess, found.kind)
            if found.gap <= solver.target(found.objective):
                break
        return wronged

    def _wronged(self, point: Point, aside: Indices) -> Indices:
        """A small loss is no larger than its slope."""
        pulls = np.abs(point.slopes.reshape(len(self.problem.weights), -1)[aside]).max(axis=1)
        return np.asarray(aside[pulls > self.problem.floor])
