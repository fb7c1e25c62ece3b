"""Proximal Newton, for a smooth loss plus a convex penalty.

Each iteration replaces the loss by a quadratic model at the current point, minimises that model
plus the penalty, and searches along the step. A `QuadraticModel` says how the Hessian is held, how
the model is minimised, and where a dual point comes from. Everything else is in `NewtonLoop`.

The caller stops the loop once a gap meets its target. A point's gap is the first of these to exist:

1. What the model certifies at the point itself.
2. The gap from the slopes that the last step predicted, which are a feasible dual point.
3. The Newton decrement, which is the decrease that the last step predicted. That is an estimate
   and no bound, so it is reported only once it is negligible.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from fastlin._core import kernels
from fastlin.arrays import Floats, Intercept
from fastlin.objective.certificate import GapKind
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Solver
from fastlin.solvers.line_search import Trials, halvings, line_search

STATIONARY = 1e-3  # of the target; a non-convex loss has no gap, so it stops on such a decrement
WORTH_CERTIFYING = 0.1  # of the objective; no step that predicts a larger decrease ends a fit

type Bound = tuple[float, GapKind]


@dataclass(slots=True)
class State:
    """Where the loop stands."""

    penalty: kernels.Penalty
    point: Point
    objective: float
    target: float
    """The absolute gap at which the caller will stop."""


@dataclass(slots=True)
class Step:
    """The minimiser of a quadratic model plus the penalty."""

    coef: Floats
    intercept: Intercept
    decrease: float = math.inf
    """Of the objective, as the model predicts it. Infinite if the model makes no prediction."""
    gap: float = math.inf
    """That of the point where the step starts, by the slopes that the step predicts."""

    def reaches(self, point: Point) -> bool:
        """Whether the line search took the whole step, and so ended at `point`."""
        return point.coef is self.coef


class QuadraticModel(ABC):
    """A second-order model of the loss. It lasts for a whole path, and keeps what it can reuse.

    The loop calls `start` for each penalty, and then the other methods in turn, as listed here.
    """

    always_steps = False
    """Whether a step gains so many digits that even a certified point should take it."""
    keeps_old_gap = False
    """Whether the gap from before a step is reported unchanged, which buys one more step."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def start(self, penalty: kernels.Penalty, point: Point, is_cold: bool) -> Point:
        """Prepare for this penalty. If `point` `is_cold`, a better one may take its place."""
        return point

    def move_to(self, state: State) -> Bound | None:
        """Take up a new point, and return its gap if that can be had without solving for a step."""
        return None

    @abstractmethod
    def minimise(self, state: State) -> Step | None:
        """The step from the current point, or None to give up."""

    def trials(self, state: State, step: Step) -> Trials:
        """What the line search should try, from the whole step down."""
        end = self.problem.evaluate_with_gradient(step.coef, step.intercept)
        return halvings(self.problem, state.penalty, state.point, end)

    def review(self, before: State, step: Step, after: State) -> bool:
        """Adapt to how the step went, and return whether its `decrease` is to be believed."""
        return True


class NewtonLoop(Solver):
    name = "newton"

    def __init__(self, model: QuadraticModel, tol: float, seed: int) -> None:
        super().__init__(model.problem, tol, seed)
        self._model = model

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        model = self._model
        state = self._state(penalty, self._first_point(penalty, start))
        if (bound := model.move_to(state)) and bound[0] <= state.target:
            yield Iterate.at(state.point, penalty, *bound)
        while step := model.minimise(state):
            if step.gap <= state.target and not model.always_steps:
                yield Iterate.at(state.point, penalty, step.gap)
            state, bound = self._take(state, step)
            yield Iterate.at(state.point, penalty, *(model.move_to(state) or bound))

    def _first_point(self, penalty: kernels.Penalty, start: Iterate | None) -> Point:
        return self._model.start(penalty, self.starting_point(penalty, start), start is None)

    def _state(self, penalty: kernels.Penalty, point: Point) -> State:
        objective = point.loss + penalty.value(point.coef)
        return State(penalty, point, objective, self.target(objective))

    def _take(self, before: State, step: Step) -> tuple[State, Bound]:
        """The state after the line search, and what the step says of its gap."""
        model, problem, penalty = self._model, self.problem, before.penalty
        point = line_search(penalty, before.point, before.objective, model.trials(before, step))
        after = self._state(penalty, point)
        if model.review(before, step, after) and step.gap == math.inf:
            is_stationary = (
                not problem.loss.is_convex and step.decrease <= STATIONARY * before.target
            )
            if step.decrease <= problem.floor or is_stationary:
                return after, (step.decrease, "decrement")
        # A dual point bounds the optimum from below, so the gap falls as the objective does.
        gain = 0.0 if model.keeps_old_gap else before.objective - after.objective
        return after, (step.gap - gain, "duality")
