"""Mehrotra's predictor-corrector method on a `Program`, and the solver that applies it to all rows.

An iteration costs one weighted Gram matrix, and about fifteen reach any tolerance.
"""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.objective.certificate import certify
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Solver
from fastlin.solvers.kinked.program import Program
from fastlin.solvers.kinked.systems import ByColumns, ByRows, System

MOST_ITERATIONS = 150
FEASIBLE = 1e-7  # of the first dual residual
ROUGH_TOL = 0.01  # enough to tell which columns matter
LOST_DRIFT = 1e-2  # of a typical residual; the steps by rows have then run out of digits
RUNAWAY = 1e6  # times the size of a model; no vertex beside it is so far away
SNAPPING_STEPS = 6
HARMLESS_SNAP = 1e-7  # of the objective; exact zeros are worth so much under any tolerance
SNAPPING_TOL = 1e-10  # by then it is clear which coefficients lie on a zero or a bound

type Form = Callable[[Program, Floats], System]


class _Path:
    def __init__(self, program: Program, form: Form, theta: Floats, typical_loss: float) -> None:
        self._form = form
        self.program, self.theta, self.typical_loss = program, theta.copy(), typical_loss
        self.typical = 2 * typical_loss * program.shares / (program.high - program.low)
        """The size of each residual."""
        self.rows = kernels.Barrier(
            program.low, program.high, program.smoothing, program.shares, program.is_linear,
            program.apply(theta) - program.targets, self.typical,
        )  # fmt: skip
        self.is_lost = False
        self.infeasibility = 1.0  # the share of the first dual residual that is left

    def approach(self, tol: float, floor: float, feasible: float) -> None:
        value = math.inf
        for _ in range(MOST_ITERATIONS):
            threads.checkpoint()
            self.advance()
            if self.is_lost:
                return
            gap = self.rows.gap() * (1 if self.infeasibility < feasible else 1e3)
            # The last value tells when a new one is needed.
            if gap <= max(10 * tol * value, floor) or self.rows.gap() <= 1e-6 * value:
                value = self.program.value(self.theta, self.rows.residuals)
                if min(gap, value) <= max(tol * value, floor):  # no value is negative
                    return

    def advance(self) -> None:
        program, rows = self.program, self.rows
        system, pull, drift = self._form(program, rows.weigh()), -program.ridge * self.theta, 0.0
        if isinstance(system, ByRows):
            drift = program.apply(self.theta) - program.targets - rows.residuals
            drift = drift[: program.design.n_rows]
            self.is_lost = np.abs(drift).max() > LOST_DRIFT * self.typical[0]
        for corrects in False, True:
            step, change = system.solve(rows.aim(corrects), pull, drift)
            rows.follow(change)
        rows.move()
        self.theta += rows.primal_length * step
        self.infeasibility *= 1 - rows.dual_length

    def feasible_dual(self) -> Floats:
        """The dual point, with what is left of its residual moved onto the rows at a kink."""
        program, theta = self.program, self.theta.copy()
        dual = program.low + self.rows.footroom
        # Capped, as the weights at the kinks would by now magnify rounding errors.
        weights = np.minimum(self.rows.weigh(), 1e5 * (program.high - program.low) / self.typical)
        system = self._form(program, weights)
        for _ in range(3):
            step, change = system.solve(dual, -program.ridge * theta, 0.0)
            dual += weights * change
            theta += step
        return np.asarray(dual)

    def snapped(self, closeness: float) -> Floats:
        """Theta, with the coefficients that are heading for a zero or a bound put there."""
        program, theta = self.program, self.theta.copy()
        room = np.minimum(self.rows.headroom, self.rows.footroom) / (program.high - program.low)
        terms = slice(program.first_term, None)
        typical = np.minimum(
            self.typical[terms], self.typical_loss / program.scales[program.term_columns]
        )
        is_tight = np.abs(self.rows.residuals[terms]) < np.minimum(room[terms], closeness) * typical
        theta[program.term_columns[is_tight]] = program.targets[program.first_term :][is_tight]
        return theta


def minimise(
    program: Program,
    theta: Floats,
    typical_loss: float,
    tol: float,
    floor: float,
    is_rough: bool = False,
    form: Form = ByColumns,
) -> tuple[Floats, Floats]:
    """The minimiser, and a dual value for each row of the program."""
    path = _Path(program, form, theta, typical_loss)
    path.approach(ROUGH_TOL if is_rough else tol, floor, ROUGH_TOL if is_rough else FEASIBLE)
    dual = path.feasible_dual()  # now, as further steps can cost it digits
    if is_rough or not len(program.term_columns):
        return path.snapped(1.0), dual
    if tol > SNAPPING_TOL:
        path.approach(SNAPPING_TOL, floor, FEASIBLE)
    theta, value = path.theta.copy(), program.value_at(path.theta)
    for _ in range(SNAPPING_STEPS):  # it moves the rows off their kinks, by less after each step
        snapped = path.snapped(1e-5)
        excess = program.value_at(snapped) - value
        if excess <= max(tol * value, floor):
            return snapped, dual
        theta = snapped if excess <= HARMLESS_SNAP * value else theta
        path.advance()
    return theta, dual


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
    if np.abs(vertex) @ scales > RUNAWAY * (np.abs(theta) @ scales + np.abs(program.targets).sum()):
        return theta  # it followed a direction that only rounding had left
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

    def solution(self, penalty: kernels.Penalty, form: Form, is_rough: bool = False) -> Point:
        problem, rows = self.problem, np.flatnonzero(self.problem.weights)
        start = self.starting_point(penalty, None)
        ceiling = start.loss + penalty.value(start.coef)
        program, dual = Program(problem, penalty, rows, ceiling), np.zeros(len(problem.weights))
        theta = np.append(start.coef, start.intercept)
        if ceiling:
            typical_loss = max(start.loss, problem.null_point.loss / 10) or 1.0
            theta, duals = minimise(
                program,
                theta,
                typical_loss,
                self.tol / 4,
                problem.floor / 4 or 1e-15,
                is_rough,
                form,
            )
            dual[rows] = program.per_row(duals)
            if program.is_linear and problem.is_small and len(theta) <= len(rows):
                theta = to_vertex(program, theta)
        return point_with_dual(problem, penalty, theta, dual)

    def certified(self, penalty: kernels.Penalty, form: Form) -> Iterate:
        point = self.solution(penalty, form)
        return Iterate.at(point, penalty, *certify(self.problem, penalty, point, 0.0, None)[:2])

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        yield self.certified(penalty, ByRows if ByRows.suits(self.problem, penalty) else ByColumns)
        yield self.certified(penalty, functools.partial(ByColumns, refines=True))
