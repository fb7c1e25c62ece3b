"""A primal-dual interior point method, for a piecewise loss plus the penalty.

`Program` states the problem as a sum of kinks, which is a linear or quadratic program. Each
iteration is a predictor-corrector step (Mehrotra, 1992), and costs one weighted Gram matrix. About
fifteen reach any tolerance. It stops when the complementarity gap is within the tolerance and the
dual point is nearly feasible.

An interior point never lies exactly on a kink. So afterwards, coefficients that are heading for
zero or a bound are snapped there, and the solution of a small linear program is moved to a vertex.
The certificate then measures the gap of the result afresh.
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

TOL_DIVISOR = 4  # of the tolerance, which leaves room for what snapping and the certificate add

MOST_ITERATIONS = 150  # ten times the usual number; a guard against a stall
FEASIBLE = 1e-7  # share of the first dual residual; with less left, the gap can be taken as it is
ROUGH_TOL = 0.01  # a relative gap that is enough to tell which columns matter
# Of a typical residual; with more drift, the steps of `ByRows` have no digits left.
LOST_DRIFT = 1e-2
RUNAWAY = 1e6  # times the size of the model; a vertex so far from it comes from rounding errors
SNAPPING_STEPS = 6  # further iterations that may be spent on making the snap harmless
HARMLESS_SNAP = 1e-7  # of the objective; exact zeros are worth this much under any tolerance
# A relative gap at which it is clear which coefficients are at a zero or bound.
SNAPPING_TOL = 1e-10

type Form = Callable[[Program, Floats], System]


class _CentralPath:
    """The iterates of the method. theta is the coefficients followed by the intercept."""

    def __init__(self, program: Program, form: Form, theta: Floats, typical_loss: float) -> None:
        self._form = form
        self.program, self.theta, self.typical_loss = program, theta.copy(), typical_loss
        self.typical = 2 * typical_loss * program.shares / (program.high - program.low)
        """A typical size for each row's residual."""
        self.rows = kernels.Barrier(
            program.low, program.high, program.smoothing, program.shares, program.is_linear,
            program.apply(theta) - program.targets, self.typical,
        )  # fmt: skip
        self.is_lost = False
        self.infeasibility = 1.0  # the share of the first dual residual that is left

    def approach(self, tol: float, floor: float, feasible: float) -> None:
        """Iterate until the gap is within `tol` of the objective, or below `floor`."""
        value = math.inf
        for _ in range(MOST_ITERATIONS):
            threads.checkpoint()
            self.advance()
            if self.is_lost:
                return
            # The gap bounds nothing while the dual point is infeasible, so ask for far more then.
            gap = self.rows.gap() * (1 if self.infeasibility < feasible else 1e3)
            # Computing the objective takes time, so do it only when the last one suggests a stop.
            if gap <= max(10 * tol * value, floor) or self.rows.gap() <= 1e-6 * value:
                value = self.program.value(self.theta, self.rows.residuals)
                if min(gap, value) <= max(tol * value, floor):  # the optimum is at least 0
                    return

    def advance(self) -> None:
        """One iteration: the predictor and the corrector share one factor."""
        program, rows = self.program, self.rows
        system, right, drift = self._form(program, rows.weigh()), -program.ridge * self.theta, 0.0
        if isinstance(system, ByRows):
            drift = program.apply(self.theta) - program.targets - rows.residuals
            drift = drift[: program.design.n_rows]
            self.is_lost = np.abs(drift).max() > LOST_DRIFT * self.typical[0]
        for corrects in False, True:
            step, change = system.solve(rows.aim(corrects), right, drift)
            rows.follow(change)
        rows.move()
        self.theta += rows.primal_length * step
        self.infeasibility *= 1 - rows.dual_length

    def feasible_dual(self) -> Floats:
        """The dual point, with what is left of its residual moved onto the rows at a kink."""
        program, theta = self.program, self.theta.copy()
        dual = program.low + self.rows.footroom
        # The weights of the rows at a kink are huge by now, and uncapped would magnify rounding.
        weights = np.minimum(self.rows.weigh(), 1e5 * (program.high - program.low) / self.typical)
        system = self._form(program, weights)
        for _ in range(3):
            step, change = system.solve(dual, -program.ridge * theta, 0.0)
            dual += weights * change
            theta += step
        return np.asarray(dual)

    def snapped(self, closeness: float) -> Floats:
        """Theta, with the coefficients that are heading for a zero or a bound put there.

        Such a coefficient is nearer to its kink, relative to a typical residual, than both
        `closeness` and its dual value's relative distance from its limits.
        """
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
    path = _CentralPath(program, form, theta, typical_loss)
    path.approach(ROUGH_TOL if is_rough else tol, floor, ROUGH_TOL if is_rough else FEASIBLE)
    dual = path.feasible_dual()  # now, as further steps can cost it digits
    if is_rough or not len(program.term_columns):
        return path.snapped(1.0), dual
    if tol > SNAPPING_TOL:
        path.approach(SNAPPING_TOL, floor, FEASIBLE)
    theta, value = path.theta.copy(), program.value_at(path.theta)
    # Snapping moves the rows of X off their kinks, but by less after each further iteration.
    for _ in range(SNAPPING_STEPS):
        snapped = path.snapped(1e-5)
        excess = program.value_at(snapped) - value
        if excess <= max(tol * value, floor):
            return snapped, dual
        theta = snapped if excess <= HARMLESS_SNAP * value else theta
        path.advance()
    return theta, dual


def to_vertex(program: Program, theta: Floats) -> Floats:
    """Move to a vertex of the linear program, unless that raises the objective.

    It goes to the nearest kink, then along that kink to the next, until no direction is left.
    """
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
                self.tol / TOL_DIVISOR,
                problem.floor / TOL_DIVISOR or 1e-15,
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
        # The caller asks again only if that missed the tolerance, so try the more accurate form.
        yield self.certified(penalty, functools.partial(ByColumns, refines=True))
