"""Classification beside a few rows with huge entries, such as codes for a missing value.

On its own side of the boundary such a row has no loss, but it would still set every scale that the
solvers measure by. So such rows are left out, and are in only while the fit gives them a loss. No
loss is negative, so a bound on the optimum without them is also one with them.

Each round fits the rows that are in. If that fit gives a loss to rows that are aside, they return.
Otherwise the outlying rows that have lost their pull leave again. It stops when no row has to move.
"""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data.centring import Centred
from fastlin.objective.iterate import Iterate
from fastlin.objective.precise_sums import precise_point
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import DEFAULT_MAX_ITER, Chooser, Solver
from fastlin.solvers.methods.task import is_hinged
from fastlin.solvers.safeguard import Safeguard

MOST_ROUNDS = 50  # each is a whole fit; rows that have not settled by then get no certificate
DISTANT = 1e3  # a score; a row so far from the boundary spoils the scales, and may always leave
MOST_RETURNS = 3  # of one row; it then stays unless its score is distant, so that rounds end


def may_leave_out_outlying_rows(problem: Problem) -> bool:
    """Whether the loss is convex, and vanishes far out on a row's own side."""
    return problem.loss.is_convex and (problem.loss.is_of_margin or is_hinged(problem))


class Roster:
    """Which of the outlying rows are aside. At first, all are."""

    def __init__(self, problem: Problem, rows: Indices, floor: float) -> None:
        """`rows` are the outlying ones. A slope below `floor` counts as none."""
        self._rows, self._floor, self._n_rows = rows, floor, len(problem.weights)
        self._is_aside, self._n_returns = np.ones(len(rows), bool), np.zeros(len(rows), np.intp)

    @property
    def aside(self) -> Indices:
        return self._rows[self._is_aside]

    def review(self, point: Point, dual: Floats) -> tuple[AnyArray, AnyArray]:
        """Masks of the rows that should return, and of those that may leave."""
        # A small loss is no larger than its slope. At a kink, the dual point is the slope.
        is_wronged, is_pulled = (self._largest(at) > self._floor for at in (point.slopes, dual))
        is_free = (self._largest(point.scores) > DISTANT) | (self._n_returns < MOST_RETURNS)
        return self._is_aside & is_wronged, ~(self._is_aside | is_wronged | is_pulled) & is_free

    def move(self, movers: AnyArray) -> None:
        self._n_returns += movers & self._is_aside
        self._is_aside ^= movers

    def _largest(self, values: Floats) -> Floats:
        """For each outlying row, the largest absolute value among its classes."""
        return np.asarray(np.abs(values.reshape(self._n_rows, -1)[self._rows]).max(axis=1))


class Round(NamedTuple):
    found: Iterate
    """The fit without the rows that are aside, with its objective and gap on all the rows."""
    has_returns: bool
    has_leaves: bool


class InRounds(Solver):
    """The search itself. A subclass knows where the rows are, and so how to leave some out."""

    @abstractmethod
    def _rounds(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Round]:
        """Round after round. Between two, rows return if any should, and otherwise rows leave."""

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        rounds, seen = itertools.islice(self._rounds(penalty, start), MOST_ROUNDS), set[float]()
        for found, has_returns, has_leaves in rounds:
            # An objective that comes up again means that rows are leaving only to return.
            if not has_returns and (not has_leaves or found.objective in seen):
                break
            seen.add(found.objective)
        else:
            found = found._replace(gap=found.objective, kind="duality")
        yield found

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """Each round's gap has been verified on its own rows."""
        return found

    def _run(self, solver: Safeguard, penalty: kernels.Penalty, start: Iterate | None) -> Iterate:
        found = solver.run(penalty, start, DEFAULT_MAX_ITER)
        self.name = solver.name
        return found


class WithoutOutlyingRows(InRounds):
    """In memory, where one `Roster` lasts for all the rounds."""

    def __init__(self, problem: Problem, tol: float, seed: int, choose: Chooser) -> None:
        super().__init__(problem, tol, seed)
        self._choose = choose

    def _rounds(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Round]:
        problem = self.problem
        roster = Roster(problem, problem.data.outlying_rows(), problem.floor)
        while True:
            found = self._without(roster.aside, penalty, start)
            assert found.point is not None
            point = problem.point(found.coef, found.intercept, found.point.scores)
            returns, leaves = roster.review(point, found.point.slopes)
            yield Round(found, bool(returns.any()), bool(leaves.any()))
            roster.move(returns if returns.any() else leaves)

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
        found = self._run(solver, own, start)
        point = precise_point(problem, found.coef, found.intercept)
        if found.point is not None and not problem.loss.is_smooth:
            point.slopes = share * found.point.slopes
        excess = point.loss + penalty.value(point.coef) - share * found.objective
        whole = Iterate.at(point, penalty, share * found.gap + excess, found.kind)
        return whole._replace(suspects=found.suspects)
