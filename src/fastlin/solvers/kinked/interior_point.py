"""Mehrotra's predictor-corrector method on a `Program`, and the solver that applies it to all rows.

Each residual is split into `above - below`, which complement the dual value's room to rise and to
fall. An iteration costs one weighted Gram matrix, and about fifteen reach any tolerance.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.certificate import certify
from fastlin.problem import Point, Problem
from fastlin.solvers.base import Iterate, Solver
from fastlin.solvers.kinked.program import Program

MOST_ITERATIONS = 150
TO_BOUNDARY = 0.9995
SNAPPING_TOL = 1e-10  # by then it is clear which coefficients lie on a zero or a bound


class _Step(NamedTuple):
    theta: Floats
    residuals: Floats
    dual: Floats
    above: Floats
    below: Floats
    primal_length: float
    dual_length: float


class _Path:
    def __init__(self, program: Program, theta: Floats, typical_loss: float) -> None:
        self.program, self.theta, self.typical_loss = program, theta.copy(), typical_loss
        self.residuals = program.apply(theta) - program.targets
        self.headroom = (program.high - program.low) / 2
        self.footroom = self.headroom.copy()
        self.typical = typical_loss * program.shares / self.headroom  # size of each residual
        self.above = np.maximum(self.residuals, 0) + self.typical
        self.below = self.above - self.residuals
        self.infeasibility = 1.0  # the share of the first dual residual that is left

    @property
    def dual(self) -> Floats:
        return np.asarray(self.program.low + self.footroom)

    def gap(self) -> float:
        return float(self.above @ self.headroom + self.below @ self.footroom)

    def weights(self) -> Floats:
        resistance = self.above / self.headroom + self.below / self.footroom
        return np.asarray(1 / (self.program.smoothing + resistance))

    def advance(self) -> None:
        program, dual = self.program, self.dual
        weights = self.weights()
        solve = program.solver(weights)
        errors = self.residuals - program.smoothing * dual

        def step_towards(upper: Floats | float, lower: Floats | float) -> _Step:
            """Aim the complementary products at these values, times the rooms."""
            pressure = weights * (errors - upper + lower)
            theta = -solve(program.adjoint(dual + pressure) + program.ridge * self.theta)
            residuals = program.apply(theta)
            change = weights * residuals + pressure
            rise, fall = change / self.headroom, change / self.footroom
            above, below = upper + self.above * (rise - 1), lower - self.below * (fall + 1)
            dual_length = 1 / max(rise.max(), -fall.min(), TO_BOUNDARY)
            primal_length = -1 / min(
                (above / self.above).min(), (below / self.below).min(), -TO_BOUNDARY
            )
            if not program.is_linear:
                primal_length = dual_length = min(primal_length, dual_length)
            lengths = TO_BOUNDARY * primal_length, TO_BOUNDARY * dual_length
            return _Step(theta, residuals, change, above, below, *lengths)

        guess, gap = step_towards(0.0, 0.0), self.gap()
        moved = guess.dual_length * guess.dual
        left = (self.above + guess.primal_length * guess.above) @ (self.headroom - moved)
        left += (self.below + guess.primal_length * guess.below) @ (self.footroom + moved)
        products = (left / gap) ** 3 * gap / (2 * program.shares.sum()) * program.shares
        step = step_towards(
            (products + guess.above * moved) / self.headroom,
            (products - guess.below * moved) / self.footroom,
        )
        self.theta += step.primal_length * step.theta
        self.residuals += step.primal_length * step.residuals
        self.above += step.primal_length * step.above
        self.below += step.primal_length * step.below
        self.headroom -= step.dual_length * step.dual
        self.footroom += step.dual_length * step.dual
        self.infeasibility *= 1 - step.dual_length

    def feasible_dual(self) -> Floats:
        """The dual point, with what is left of its residual moved onto the rows at a kink."""
        program, dual, theta = self.program, self.dual, self.theta.copy()
        # Capped, as the weights at the kinks would by now magnify rounding errors.
        weights = np.minimum(self.weights(), 1e5 * (program.high - program.low) / self.typical)
        solve = program.solver(weights)
        for _ in range(3):
            step = solve(program.adjoint(dual) + program.ridge * theta)
            dual -= weights * program.apply(step)
            theta -= step
        return dual

    def snapped(self) -> Floats:
        """Theta, with the coefficients that are heading for a zero or a bound put there."""
        program, theta = self.program, self.theta.copy()
        room = np.minimum(self.headroom, self.footroom) / (program.high - program.low)
        terms = slice(program.first_term, None)
        typical = np.minimum(
            self.typical[terms], self.typical_loss / program.scales[program.term_columns]
        )
        is_tight = np.abs(self.residuals[terms]) < np.minimum(room[terms], 1e-5) * typical
        theta[program.term_columns[is_tight]] = program.targets[program.first_term :][is_tight]
        return theta


def minimise(
    program: Program, theta: Floats, typical_loss: float, tol: float, floor: float
) -> tuple[Floats, Floats]:
    """The minimiser, and a dual value for each row of the program."""
    path = _Path(program, theta, typical_loss)
    tol = min(tol, SNAPPING_TOL) if len(program.term_columns) else tol
    for _ in range(MOST_ITERATIONS):
        threads.checkpoint()
        path.advance()
        target = max(tol * program.value(path.theta, path.residuals), floor)
        if path.gap() <= target * (1 if path.infeasibility < 1e-7 else 1e-3):
            break
    return path.snapped(), path.feasible_dual()


def to_vertex(program: Program, theta: Floats) -> Floats:
    """Move to the nearest kink, then along it to the next, until no direction is left."""
    rows = program.to_array()
    scales = np.sqrt(np.square(rows[: program.n_data]).sum(axis=0)) + ~program.is_live
    free, directions, vertex = rows / scales, np.diag(1 / scales), theta.copy()
    smallest = 1e-9 * np.linalg.norm(free, axis=1)
    for _ in range(len(theta)):
        residuals, norms = rows @ vertex - program.targets, np.linalg.norm(free, axis=1)
        if not len(movable := np.flatnonzero(norms > smallest)):
            break
        row = movable[np.argmin(np.abs(residuals[movable]) / norms[movable])]
        normal = free[row] / norms[row]
        vertex -= directions @ normal * (residuals[row] / norms[row])
        free -= np.outer(free @ normal, normal)
        directions -= np.outer(directions @ normal, normal)
    kinks = program.targets[program.first_term :]
    is_tight = (
        np.abs(vertex[program.term_columns] - kinks) * scales[program.term_columns]
        <= 1e-13 * np.abs(vertex) @ scales
    )
    vertex[program.term_columns[is_tight]] = kinks[is_tight]
    before, after = (program.value(t, rows @ t - program.targets) for t in (theta, vertex))
    return (
        vertex
        if after <= before * (1 + 1e-13) + 1e-15 * np.abs(program.targets) @ program.high
        else theta
    )


def point_with_dual(
    problem: Problem, penalty: kernels.Penalty, theta: Floats, dual: Floats
) -> Point:
    """At a kink the scores do not decide the slope, so the dual point stands in for it."""
    coef = penalty.project(np.where(problem.data.scales > 0, theta[:-1], 0.0))
    point = problem.evaluate(coef, float(theta[-1]))
    point.slopes = dual
    return point


class InteriorPoint(Solver):
    name = "interior_point"

    def solution(self, penalty: kernels.Penalty, start: Point) -> Point:
        problem, rows = self.problem, np.flatnonzero(self.problem.weights)
        program, dual = Program(problem, penalty, rows), np.zeros(len(problem.weights))
        theta = np.append(start.coef, start.intercept)
        if problem.null_point.loss or penalty.lower is not None or start.coef.any():
            typical_loss = max(start.loss, problem.null_point.loss / 10) or 1.0
            theta, duals = minimise(
                program, theta, typical_loss, self.tol / 4, problem.floor / 4 or 1e-15
            )
            dual[rows] = program.per_row(duals)
            if program.is_linear and problem.is_small and len(theta) <= len(rows):
                theta = to_vertex(program, theta)
        return point_with_dual(problem, penalty, theta, dual)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        point = self.solution(penalty, self.starting_point(penalty, None))
        yield Iterate.at(point, penalty, *certify(self.problem, penalty, point, 0.0, None)[:2])
