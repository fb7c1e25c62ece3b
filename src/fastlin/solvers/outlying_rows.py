"""Classification beside a few rows with huge entries, such as codes for a missing value.

On its own side of the boundary such a row has no loss, but it would still set every scale that the
solvers measure by. So such rows are left out, and are in only while the fit gives them a loss. No
loss is negative, so a bound on the optimum without them is also one with them.
"""

from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data.centring import Centred
from fastlin.objective.iterate import Iterate
from fastlin.objective.precise_sums import precise_point
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Chooser, Solver
from fastlin.solvers.methods.task import is_hinged
from fastlin.solvers.safeguard import Safeguard

MOST_ROUNDS = 50
DISTANT = 1e3  # a score
MOST_RETURNS = 3  # of one row, after which it stays unless its score is distant
MOST_ITERATIONS = 1000  # of a round


def may_leave_out_outlying_rows(problem: Problem) -> bool:
    """Whether the loss is convex, and vanishes far out on a row's own side."""
    return problem.loss.is_convex and (problem.loss.is_of_margin or is_hinged(problem))


class Roster:
    """Which of the outlying rows are aside. At first, all are."""

    def __init__(self, problem: Problem, far: Indices, floor: float) -> None:
        """A slope below `floor` counts as none."""
        self._far, self._floor, self._n_rows = far, floor, len(problem.weights)
        self._is_aside, self._n_returns = np.ones(len(far), bool), np.zeros(len(far), np.intp)

    @property
    def aside(self) -> Indices:
        return self._far[self._is_aside]

    def review(self, point: Point, dual: Floats) -> tuple[AnyArray, AnyArray]:
        """Masks of the rows that should return, and of those that may leave."""
        # A small loss is no larger than its slope. At a kink, the dual point is the slope.
        is_wronged, is_pulled = (self._largest(at) > self._floor for at in (point.slopes, dual))
        is_free = (self._largest(point.scores) > DISTANT) | (self._n_returns < MOST_RETURNS)
        return self._is_aside & is_wronged, ~(self._is_aside | is_wronged | is_pulled) & is_free

    def move(self, rows: AnyArray) -> None:
        self._n_returns += rows & self._is_aside
        self._is_aside ^= rows

    def _largest(self, values: Floats) -> Floats:
        """Over the classes."""
        return np.asarray(np.abs(values.reshape(self._n_rows, -1)[self._far]).max(axis=1))


class WithoutOutlyingRows(Solver):
    def __init__(
        self,
        problem: Problem,
        tol: float,
        seed: int,
        choose: Chooser,
    ) -> None:
        super().__init__(problem, tol, seed)
        self._choose = choose

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """Each round's gap has been verified on its own rows."""
        return found

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem = self.problem
        roster = Roster(problem, problem.data.outlying_rows(), problem.floor)
        for _ in range(MOST_ROUNDS):
            found = self._without(roster.aside, penalty, start)
            assert found.point is not None
            point = problem.point(found.coef, found.intercept, found.point.scores)
            returns, leaves = roster.review(point, found.point.slopes)
            if not (returns.any() or leaves.any()):
                break
            roster.move(returns if returns.any() else leaves)
        else:
            found = found._replace(gap=found.objective, kind="duality")
        yield found

    def _without(self, aside: Indices, penalty: kernels.Penalty, start: Iterate | None) -> Iterate:
        """The fit without these rows, and its objective and gap with them."""
        problem, weights = self.problem, self.problem.weights.copy()
        weights[aside] = 0
        if not np.isin(problem.targets[aside], problem.targets[weights > 0]).all():
            weights = problem.weights  # they hold a whole class
        share = float(weights.sum())
        data = Centred(problem.design, weights / share, problem.fit_intercept, is_shifted=True)
        rest, own = problem.on_rows(data, np.arange(len(weights))), penalty.scaled(1 / share)
        if start is not None:
            start = Iterate.at(rest.evaluate(start.coef, start.intercept), own, np.inf)
            start = start if start.objective < rest.null_point.loss else None
        solver = Safeguard(self._choose(rest, own, self.tol / 2, self.seed), self._choose)
        found = solver.run(own, start, MOST_ITERATIONS)
        self.name, point = solver.name, precise_point(problem, found.coef, found.intercept)
        if found.point is not None and not problem.loss.is_smooth:
            point.slopes = share * found.point.slopes
        excess = point.loss + penalty.value(point.coef) - share * found.objective
        whole = Iterate.at(point, penalty, share * found.gap + excess, found.kind)
        return whole._replace(suspects=found.suspects)
