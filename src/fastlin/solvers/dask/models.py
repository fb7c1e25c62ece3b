"""Quadratic models that are summed over `Rows`, where no array has an entry for every row.

A point is then known only by its sums, and each trial of the line search costs a pass. So a trial
is accepted unless the objective rises, and its pass also sums all that the next step will need.
"""

import functools
import math
import operator

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices, Intercept
from fastlin.data.centring import NO_COLUMNS
from fastlin.objective import dask_sums
from fastlin.objective.certificate import ASSUMED_CURVATURE, may_be_unbounded
from fastlin.objective.dask_sums import Dual, Sums
from fastlin.objective.precise_sums import Rows, split
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.basis import CentredBasis
from fastlin.solvers.first_order.lbfgs import Lbfgs
from fastlin.solvers.line_search import Trials
from fastlin.solvers.newton.loop import Bound, QuadraticModel, State, Step

MOST_TRIALS = 20  # of one step, each of which is a pass, before the model gives up
FIRST_DAMPING = 1e-2  # of the stiffness; it is added to the Hessian when an undamped step fails
LEAST_DAMPING = 1e-6  # of the stiffness; less is dropped, so that exact steps resume
DAMPING_RISE = 8  # times, after a trial that fails; it is steep, as each trial is a pass
DAMPING_FALL = 4  # times, after a step; it is slower than the rise, so that few trials fail
NEGLIGIBLE_GAIN = 0.01  # of the target; then damping ends, as only an exact step can end the fit
SHORTENING = 3  # times, for an L-BFGS step that fails; more than halving, as each trial is a pass
WALL_LENGTHS = 60  # in each pass of the search for a wall; so many halvings span a float's digits
WALL_PASSES = 3  # one finds the length within a factor of 2, and each other one 30 times closer
# A column's hold is the curvature of its penalty over that of the loss. The gap overstates the
# distance to the optimum along that column by one over the hold.
LOOSE_HOLD = 1e-6  # below it, a gap of 1e-6 would need an objective that is right to 12 digits
FAR_LOOSER = 1e-3  # than the hold of the other columns, which would otherwise limit the gap anyway
MOST_LOOSE_COLUMNS = 50  # their Hessian then costs a pass little beside thousands of columns
SINGULAR = 1e-14  # of the largest eigenvalue; less is rounding, as for a shift of all the classes
# Of the largest eigenvalue, for unit columns. A step along a weaker direction would be so long that
# its rounding would keep the slopes from summing to zero.
WEAKEST_DIRECTION = 1e-8


class SummedPoint(Point):
    """It has no scores. `model` is its coefficients and then its intercepts."""

    __slots__ = "columns", "model", "sums"

    def __init__(
        self, coef: Floats, intercept: Intercept, sums: Sums, columns: Indices | None
    ) -> None:
        """`columns` are those of the Hessian in `sums`, or None for all."""
        super().__init__(coef, intercept, np.empty(0))
        self.model, self.sums, self.loss = np.append(coef, intercept), sums, sums.loss
        self.columns = columns


class SummedModel(QuadraticModel):
    """`problem` holds a sample of the `rows`, but has the means and the scales of them all."""

    _columns: Indices | None = None
    """Those on which each pass sums the Hessian, or None for all."""
    point: SummedPoint | None = None
    """The current one."""

    def __init__(self, problem: Problem, rows: Rows) -> None:
        super().__init__(problem)
        self._rows, self._scales = rows, np.append(problem.scales, np.ones(problem.width))

    def measure(self, coef: Floats, intercept: Intercept, dual: Dual | None = None) -> SummedPoint:
        """This point, with the sums for this dual point too. It takes a pass."""
        model, width = np.append(coef, intercept), self.problem.width
        measure = functools.partial(dask_sums.evaluate, model, self._columns, dual)
        sums = self._rows.sum(measure, Sums.merged)
        if not self.problem.fit_intercept:
            sums.gradient[-width:] = sums.dual_gradient[-width:] = 0
        return SummedPoint(coef, intercept, sums, self._columns)

    def start(self, penalty: kernels.Penalty, point: Point, is_cold: bool) -> Point:
        self._extended, self._is_stuck = penalty.with_free(self.problem.width), False
        return point

    def _gaps(
        self, penalty: kernels.Penalty, coef: Floats, gradient: Floats, sums: Sums
    ) -> tuple[float, float, float, float]:
        return penalty.gaps(coef, gradient, self._scales, sums.dual_norm, sums.curvature)


def _summed(state: State) -> SummedPoint:
    assert isinstance(state.point, SummedPoint)
    return state.point


class SummedHessianModel(SummedModel):
    """The exact Hessian, for few coefficients. The slopes that a step predicts certify its end.

    A failed step raises the damping (as in the Levenberg-Marquardt method), which shortens it most
    where curvature is lacking. An outlying row is a wall that the Hessian cannot see, so a model
    that `meets_walls` first tries the best part of the failed step.
    """

    def __init__(self, problem: Problem, rows: Rows, meets_walls: bool) -> None:
        super().__init__(problem, rows)
        self._meets_walls = meets_walls

    def start(self, penalty: kernels.Penalty, point: Point, is_cold: bool) -> Point:
        self._damping = 0.0
        return super().start(penalty, point, is_cold)

    def move_to(self, state: State) -> Bound | None:
        point = self.point = _summed(state)
        sums = point.sums
        if sums.escapes and may_be_unbounded(self.problem, state.penalty):
            return None
        gap = sums.loss_gap + self._gaps(self._extended, point.model, sums.dual_gradient, sums)[0]
        return (gap, "duality") if gap < math.inf else None

    def minimise(self, state: State) -> Step | None:
        return None if self._is_stuck else self._damped_step(state)

    def trials(self, state: State, step: Step) -> Trials:
        origin, is_convex = _summed(state).model, self.problem.loss.is_convex
        for count in range(MOST_TRIALS):
            step = self._damped_step(state) if count else step
            move = np.append(step.coef, step.intercept) - origin
            trial = self.measure(
                step.coef, step.intercept, Dual(origin, move) if is_convex else None
            )
            trial.sums.dual_gradient[:] += self._predicted_gradient
            yield trial, 0.0
            if self._meets_walls and not count:
                trial = self.measure(*split(self.problem, self._best_along(origin, move)))
                if trial.loss + state.penalty.value(trial.coef) < state.objective:
                    yield trial, 0.0
            self._damping = max(DAMPING_RISE * self._damping, FIRST_DAMPING)
        self._is_stuck = True

    def review(self, before: State, step: Step, after: State) -> bool:
        damping = self._damping
        is_near = before.objective - after.objective <= NEGLIGIBLE_GAIN * after.target
        self._damping = 0.0 if is_near or damping < LEAST_DAMPING else damping / DAMPING_FALL
        return step.reaches(after.point) and not damping

    def _damped_step(self, state: State) -> Step:
        """The minimiser of the damped model. It also notes the gradient that is predicted there."""
        problem, point, damping = self.problem, _summed(state), self._damping
        sums, intercepts = point.sums, slice(-problem.width, None)
        stiffness = sums.secant
        if np.ndim(stiffness) == 0:
            stiffness = np.diag(self._scales**2 * problem.total_curvature(problem.null_point))
        hessian = np.ascontiguousarray(sums.hessian + damping * stiffness)
        if not problem.fit_intercept:
            hessian[intercepts] = hessian[:, intercepts] = 0
        new, gradient = point.model.copy(), sums.gradient.copy()
        kernels.GramQuadratic(hessian, threads.checkpoint).minimise(
            self._extended, new, gradient, sums.dual_norm / 100, 0.0
        )
        if damping:  # the damping is no part of the loss, so its pull is taken out again
            gradient -= damping * stiffness @ (new - point.model)
            gradient[intercepts] *= problem.fit_intercept
        self._predicted_gradient = gradient
        loss_change = float((sums.gradient + gradient) @ (new - point.model)) / 2
        decrease = state.objective - point.loss - self._extended.value(new) - loss_change
        return Step(*split(problem, new), max(decrease, 0.0))

    def _best_along(self, origin: Floats, move: Floats) -> Floats:
        """The model of least objective on the way from `origin` to `origin + move`."""
        lengths: Floats = np.logspace(0, 1 - WALL_LENGTHS, WALL_LENGTHS, base=2)
        for _ in range(WALL_PASSES):
            losses = functools.partial(dask_sums.losses_along, origin, move, lengths)
            values: Floats = self._rows.sum(losses, operator.add)
            values += [self._extended.value(origin + length * move) for length in lengths]
            place = int(values.argmin())
            best, neighbours = lengths[place], lengths[max(place - 1, 0) : place + 2]
            lengths = np.linspace(neighbours[0], neighbours[-1], WALL_LENGTHS)
        return np.asarray(origin + best * move)


class SummedLbfgsModel(SummedModel):
    """L-BFGS, for many coefficients.

    Its dual point is the slopes after a Newton step on the intercepts, and on the few columns that
    the penalty barely holds, such as timestamps. A gap needs all the digits of their gradient to
    be optimal, which L-BFGS alone does not achieve.

    That dual point takes a pass or two of its own, which are spent only once they look like
    certifying the point.
    """

    _columns = NO_COLUMNS

    def __init__(self, problem: Problem, rows: Rows, seed: int) -> None:
        super().__init__(problem, rows)
        self._seed, self._basis = seed, CentredBasis(problem)
        self._first_hessian = self._basis.spiked_diagonal(problem.null_point)

    def start(self, penalty: kernels.Penalty, point: Point, is_cold: bool) -> Point:
        self._memory, self._columns = Lbfgs(self._seed), self._loose_columns(penalty)
        return super().start(penalty, point, is_cold)

    def move_to(self, state: State) -> Bound:
        point = self.point = _summed(state)
        penalty, coef, sums = state.penalty, point.coef, point.sums
        gradient = self._gradient(state)
        distance = self._gaps(penalty, coef, gradient, sums)[3]
        move, decrease = self._dual_step(point, gradient)
        plain, factor, shrunken, _ = self._gaps(penalty, coef, gradient, sums)
        guess = decrease + min(plain, shrunken + (1 - factor) ** 2 * sums.loss)
        if guess == math.inf or not self.problem.loss.is_convex:
            return distance / (2 * sums.curvature * ASSUMED_CURVATURE), "gradient"
        if guess > state.target / 2:
            return max(guess, 2 * state.target), "gradient"  # a guess must never end the fit

        at_dual = self.measure(coef, point.intercept, Dual(point.model, move)).sums
        plain, factor, shrunken, _ = self._gaps(penalty, coef, at_dual.dual_gradient, sums)
        gap = plain + at_dual.loss_gap
        if factor < 1 and gap > state.target:
            at_dual = self.measure(coef, point.intercept, Dual(point.model, move, factor)).sums
            gap = min(gap, shrunken + at_dual.loss_gap)
        if self.problem.fit_intercept and isinstance(self.problem.kernel, kernels.Piecewise):
            # Keeping the slopes within their limits leaves their sum a little off zero. That hides
            # this sum times the intercept's error, which is below the size of a residual.
            gap += abs(float(at_dual.dual_gradient[-1])) * sums.dual_norm / sums.curvature
        return gap, "duality"

    def minimise(self, state: State) -> Step | None:
        if self._is_stuck:
            return None
        position, gradient = self._basis.position(state.point), self._gradient(state)
        new = self._memory.minimise(self._extended, position, gradient, *self._first_hessian)
        return Step(*self._basis.model(new))

    def trials(self, state: State, step: Step) -> Trials:
        origin = _summed(state).model
        move = np.append(step.coef, step.intercept) - origin
        for count in range(MOST_TRIALS):
            model = self._extended.project(origin + move / SHORTENING**count)
            yield self.measure(*split(self.problem, model)), 0.0
        self._is_stuck = True

    def review(self, before: State, step: Step, after: State) -> bool:
        move = self._basis.position(after.point) - self._basis.position(before.point)
        self._memory.learn(move, self._gradient(after) - self._gradient(before))
        return False

    def _loose_columns(self, penalty: kernels.Penalty) -> Indices:
        problem, null = self.problem, self.problem.null_point
        curvatures = problem.total_curvature(null) * problem.scales**2
        with np.errstate(divide="ignore", invalid="ignore"):  # a constant column is never loose
            # An L1 term counts as its threshold over the usual size of the gradient, squared.
            of_threshold = (penalty.thresholds() / (problem.dual_norm(null) * problem.scales)) ** 2
            holds = (penalty.ridge() / curvatures + of_threshold)[:: problem.width]
        holds[np.isnan(holds)] = np.inf
        of_others = np.sort(holds)[: MOST_LOOSE_COLUMNS + 1][-1]
        return np.flatnonzero(holds < min(LOOSE_HOLD, FAR_LOOSER * of_others))

    def _dual_step(self, point: SummedPoint, gradient: Floats) -> tuple[Floats, float]:
        """The step that gives the dual point, and the loose columns' share of the gap there.

        The step makes their entries of the centred `gradient` optimal, and these are set so.
        """
        assert point.columns is not None
        width, sums = self.problem.width, point.sums
        loose = (point.columns[:, None] * width + np.arange(width)).ravel()
        hessian, cross = sums.hessian[:-width, :-width], sums.hessian[-width:, :-width]
        inverse = (
            np.linalg.pinv(sums.hessian[-width:, -width:], SINGULAR) * self.problem.fit_intercept
        )
        move, decrease = np.zeros(len(point.model)), 0.0
        if len(loose):
            # The intercepts are eliminated, so that their own step is exact whatever the rest is.
            hessian = hessian - cross.T @ inverse @ cross
            pulls = cross.T @ inverse @ sums.gradient[-width:] - sums.gradient[loose]
            low, high = self._extended.subgradients(point.model)
            optimal, scales = pulls.clip(low[loose], high[loose]), self._scales[loose]
            unit_hessian, excess = hessian / np.outer(scales, scales), (pulls - optimal) / scales
            step = np.linalg.lstsq(unit_hessian, excess, WEAKEST_DIRECTION)[0]
            move[loose], gradient[loose], decrease = step / scales, -optimal, step @ excess / 2
        move[-width:] = -inverse @ (sums.gradient[-width:] + cross @ move[loose])
        return move, decrease

    def _gradient(self, state: State) -> Floats:
        """In the centred basis."""
        return self._basis.centre(*split(self.problem, _summed(state).sums.gradient))
