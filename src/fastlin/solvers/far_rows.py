"""Classification beside a few rows with huge entries, such as codes for a missing value.

On its own side of the boundary such a row has no loss, but it would still set every scale that the
solvers measure by. So far rows are left out, and are in only while the fit gives them a loss. No
loss is negative, so a bound on the optimum without them is also one with them.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.centring import Centred
from fastlin.certificate import MOST_PROJECTED
from fastlin.problem import Problem
from fastlin.solvers.base import Iterate, Solver

LEAST_PIVOT = 1e-7  # its square is lost in a Gram matrix
MOST_ROUNDS = 50
DISTANT = 1e3  # a score
MOST_RETURNS = 3  # of one row, after which it stays unless its score is distant
MOST_ITERATIONS, PATIENCE = 1000, 40  # of a round: in all, and without a lower objective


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
        problem, far = self.problem, self.problem.data.far_rows()
        is_aside, n_returns = np.ones(len(far), bool), np.zeros(len(far), np.intp)
        for _ in range(MOST_ROUNDS):
            found = self._without(far[is_aside], penalty, start)
            assert found.point is not None
            point = problem.point(found.coef, found.intercept, found.point.scores)
            # A small loss is no larger than its slope. At a kink, the dual point is the slope.
            is_wronged, is_pulled = (
                _largest(problem, at.slopes, far) > problem.floor for at in (point, found.point)
            )
            is_distant = _largest(problem, point.scores, far) > DISTANT
            returns = is_aside & is_wronged
            leaves = ~(is_aside | is_wronged | is_pulled) & (
                is_distant | (n_returns < MOST_RETURNS)
            )
            if not (returns.any() or leaves.any()):
                break
            is_aside ^= returns if returns.any() else leaves
            n_returns += returns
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
        solver = self._choose(rest, own, self.tol / 2)
        found = _until_stalled(solver, own, start)
        self.name, point = solver.name, problem.evaluate(found.coef, found.intercept)
        if found.point is not None and not problem.loss.is_smooth:
            point.slopes = share * found.point.slopes
        excess = point.loss + penalty.value(point.coef) - share * found.objective
        gap = share * found.gap + excess if _resolves_columns(rest, penalty) else np.inf
        return Iterate.at(point, penalty, gap, found.kind)


def _until_stalled(solver: Solver, penalty: kernels.Penalty, start: Iterate | None) -> Iterate:
    least, n_idle = np.inf, 0
    for found in itertools.islice(solver.iterate(penalty, start), MOST_ITERATIONS):
        threads.checkpoint()
        n_idle = 0 if found.objective < least - solver.problem.floor else n_idle + 1
        least = min(least, found.objective)
        if found.gap <= solver.target(found.objective) or n_idle == PATIENCE:
            break
    return found


def _resolves_columns(problem: Problem, penalty: kernels.Penalty) -> bool:
    """A row that is huge in several columns can make them one, to all but the methods with QR."""
    data, far = problem.data, problem.data.far_rows()
    if not len(far) or (penalty.is_smooth and problem.loss.is_smooth):
        return True
    columns = np.flatnonzero(
        data.design.take_rows(far).moments(data.weights[far])[1] > data.scales**2 / 2
    )
    if not 1 < len(columns) <= MOST_PROJECTED:
        return True
    factor = data.on_columns(columns).gram().factor(np.zeros(len(columns)))
    return bool(factor.smallest_pivot > LEAST_PIVOT)


def _largest(problem: Problem, values: Floats, rows: Indices) -> Floats:
    """Over the classes."""
    return np.asarray(np.abs(values.reshape(len(problem.weights), -1)[rows]).max(axis=1))
