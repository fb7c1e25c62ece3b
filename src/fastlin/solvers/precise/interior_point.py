"""An interior point method for piecewise losses, with only the rows behind the barrier.

The penalty stays as it is: each step minimises it plus the barrier's quadratic model, by the
active-set method. So every model has exact zeros and keeps to its bounds. The barrier's own
residuals trail those of the model, and catch up as far as each step lets them.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.objective import precise_sums as sums
from fastlin.objective.problem import Problem
from fastlin.solvers.kinked.program import DRAG, Program
from fastlin.solvers.precise.active_set import Quadratic
from fastlin.solvers.precise.newton import Candidate

MOST_ITERATIONS = 100  # a guard; the method needs a few dozen, whatever the size
STIFFEST = 100  # times a typical row's weight; a factor would lose the digits of heavier ones
REFINEMENTS = 2  # of a dual point; each gains three digits or more


def candidates(
    problem: Problem,
    penalty: kernels.Penalty,
    model: Floats,
    chosen: Indices,
    target: Callable[[float], float],
) -> Iterator[Candidate]:
    """The models that may be within `target` of the optimum over the chosen places."""
    path = _Path(problem, penalty, model, chosen)
    for count in range(1, MOST_ITERATIONS + 1):
        path.advance()
        gap = path.barrier.gap()
        objective = sums.point_at(problem, path.model).loss + penalty.value(path.model)
        if min(gap, objective) <= target(objective) or count == MOST_ITERATIONS:
            for at_limits in True, False:
                yield Candidate(path.model, functools.partial(_given, path.dual(at_limits)), gap)


def _given(dual: Floats, _: Problem) -> Floats:
    return dual


class _Path:
    def __init__(
        self, problem: Problem, penalty: kernels.Penalty, model: Floats, chosen: Indices
    ) -> None:
        self._problem, self._penalty, self._chosen = problem, penalty.take(chosen), chosen
        self.model, self._rows = model, np.flatnonzero(problem.weights)
        loss = sums.point_at(problem, model).loss
        typical_loss = max(loss, problem.null_point.loss / 10) or 1.0
        unpenalised = kernels.ElasticNet(problem.design.n_columns, 0.0, 0.0)
        program = Program(problem, unpenalised, self._rows, typical_loss + penalty.value(model))
        self._program, self._widths = program, program.high - program.low
        self._typical = 2 * typical_loss * program.shares / self._widths  # the size of a residual
        self._drag = DRAG * self._widths / self._typical * (not problem.loss.is_of_residual)
        if not problem.loss.is_of_residual:  # a huge row has to be free to go far
            self._drag[np.isin(self._rows, problem.data.outlying_rows())] = 0
        self.barrier = kernels.Barrier(
            program.low, program.high, program.smoothing, program.shares, False,
            self._apply(model) - program.targets, self._typical,
        )  # fmt: skip

    def _apply(self, model: Floats) -> Floats:
        return self._program.stacked(sums.scores(self._problem, model)[self._rows], model)

    def _per_row(self, values: Floats) -> Floats:
        result = np.zeros(len(self._problem.weights))
        result[self._rows] = self._program.per_row(values)
        return result

    def _quadratic(self, weights: Floats) -> Quadratic:
        factors = sums.one_copy(np.sqrt(self._per_row(weights)))
        return Quadratic(sums.root(self._problem, factors, self._chosen), self._penalty)

    def _solve(
        self, quadratic: Quadratic, weights: Floats, dual: Floats, model: Floats, n_rounds: int
    ) -> tuple[Floats, Floats]:
        """The model and the change in the scores, at which `dual + weights * change` is optimal."""
        chosen, model, change = self._chosen, model.copy(), np.zeros(len(dual))
        for _ in range(n_rounds):
            gradient = sums.gradient(self._problem, self._per_row(dual + weights * change))
            step = np.zeros(len(model))
            model[chosen], step[chosen] = quadratic.minimise(
                gradient.sum(axis=0)[chosen], model[chosen]
            )
            change += self._apply(step)
        return model, change

    def advance(self) -> None:
        """Mehrotra's predictor and corrector."""
        barrier = self.barrier
        weights = barrier.weigh()
        quadratic = self._quadratic(weights + self._drag)
        lead = self._apply(self.model) - self._program.targets - barrier.residuals
        for corrects in False, True:
            dual = barrier.aim(corrects) + weights * lead
            model, change = self._solve(quadratic, weights, dual, self.model, 1 + corrects)
            barrier.follow(lead + change)
        barrier.move()
        self.model = model

    def dual(self, at_limits: bool) -> Floats:
        """The dual point, on request with the rows that are off their kinks at their limits.

        Only that can be feasible if the optima are unbounded, but it may misjudge a huge row.
        """
        program, barrier = self._program, self.barrier
        dual = program.low + barrier.footroom
        weights = np.minimum(barrier.weigh(), STIFFEST * self._widths / self._typical)
        if at_limits:
            # Of a row's room and its distance from the kink, the barrier drives one to zero.
            room = np.minimum(barrier.headroom, barrier.footroom) / self._widths
            distance = np.abs(barrier.residuals - program.smoothing * dual) / self._typical
            limits = np.where(barrier.headroom < barrier.footroom, program.high, program.low)
            is_off = room < distance
            dual[is_off], weights[is_off] = limits[is_off], 0.0
        _, change = self._solve(self._quadratic(weights), weights, dual, self.model, REFINEMENTS)
        return self._per_row(np.clip(dual + weights * change, program.low, program.high))
