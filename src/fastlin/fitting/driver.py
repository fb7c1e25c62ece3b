"""Running a solver under the caller's options: where it starts, when it stops, and its `Fit`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Intercept
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.fitting import complaints, progress
from fastlin.fitting.posing import checked_loss, pose
from fastlin.fitting.results import Fit
from fastlin.losses import Loss
from fastlin.objective import diagnosis, far_targets, rounding
from fastlin.objective.iterate import Iterate
from fastlin.objective.layout import Layout
from fastlin.penalties import L2, Ball, Penalty
from fastlin.solvers.base import DEFAULT_MAX_ITER, Solver
from fastlin.solvers.kinked import hard_margin
from fastlin.solvers.routing import check_chunked, choose_ball_solver, choose_freely, choose_solver
from fastlin.solvers.safeguard import Safeguard

type Bounds = tuple[ArrayLike | None, ArrayLike | None]
type Callback = Callable[[Fit], bool | None]
type Seed = int | np.random.Generator | np.random.RandomState
type StartLike = Fit | tuple[ArrayLike, Intercept] | ArrayLike

_NO_PENALTY = L2(0.0)
# The relative gap that small problems go on to. That costs little, and settles the coefficients,
# which a gap pins only to about its square root.
SMALL_PROBLEM_TOL = 1e-11


class Driver:
    """One problem, ready to be fitted for any strength of its penalty."""

    def __init__(
        self,
        data: Dataset,
        y: ArrayLike,
        loss: Loss | None = None,
        penalty: Penalty | Ball | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        fit_intercept: bool = True,
        bounds: Bounds | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Seed | None = None,
        callback: Callback | None = None,
        solver: str = "auto",
    ) -> None:
        loss = checked_loss(loss)
        if data.is_sample:
            check_chunked(solver, loss, penalty)
        self._tol = loss.default_tol if tol is None else checks.check_number("tol", tol)
        self.checked_tol = self._tol
        """How closely gaps are checked against rounding. A fit within a search may need less."""
        self._max_iter = (
            DEFAULT_MAX_ITER if max_iter is None else checks.check_count("max_iter", max_iter)
        )
        self._seed = 0 if random_state is None else checks.check_seed(random_state)
        if not (callback is None or callable(callback)):
            raise ValueError(f"callback must be callable; got {callback!r}.")
        self._callback, self._solver_name = callback, solver
        self._solver: Safeguard | None = None
        self.complaint = ""
        """Why the last fit did not converge, unless its callback stopped it."""
        self.was_stopped = False
        """Whether the callback stopped the last fit."""

        self.limit: float | None = None
        """For a ball, the most that the penalty may come to."""
        if isinstance(penalty, Ball):
            if bounds is not None or not loss.is_convex:
                raise ValueError("A ball needs a convex loss, and cannot be combined with bounds.")
            penalty, self.limit = penalty.as_limit()
        if not (penalty is None or isinstance(penalty, Penalty)):
            raise ValueError(f"penalty must be None or from fastlin.penalties; got {penalty!r}.")
        penalty = _NO_PENALTY if penalty is None else penalty
        self.alpha = float(penalty.alpha)
        limits = checks.check_bounds(bounds, data.shape[1], is_positive=loss.is_of_rate)
        self.problem = pose(data, y, loss, sample_weight, offset, fit_intercept)
        # Clipping a sample's targets would leave those of the chunks as they are.
        self._clipping = None if data.is_sample else far_targets.clip(self.problem)
        self.layout = Layout(data, self.problem, penalty, limits)
        self.penalty = self.layout.penalty
        """Gives the solvers' penalty for an alpha."""

    def starting_iterate(self, start: StartLike | None, alpha: float) -> Iterate | None:
        """The caller's start in the solvers' terms, or None if the null model is better."""
        if start is None:
            return None
        coef: Any = start
        intercept = None
        if isinstance(start, Fit):
            coef, intercept = start.coef, start.intercept
        elif isinstance(start, tuple) and len(start) == 2 and np.ndim(coef[0]):
            coef, intercept = start
        penalty = self.penalty(alpha)
        point = self.problem.evaluate(*self.layout.read(coef, intercept, penalty))
        iterate = Iterate.at(point, penalty, math.inf)
        is_better = iterate.objective < self.problem.null_point.loss
        return iterate if is_better or not self.problem.loss.is_convex else None

    def _choose_solver(self, penalty: kernels.Penalty) -> Solver:
        problem, aim, name = self.problem, self._tol, self._solver_name
        if self.limit is not None:
            return choose_ball_solver(name, problem, penalty, self.limit, aim, self._seed)
        is_cheap = problem.is_small and penalty.is_elastic_net and name == "auto"
        if is_cheap and problem.rows is None and aim <= problem.loss.default_tol:
            aim = min(aim, SMALL_PROBLEM_TOL)
        return choose_solver(name, problem, penalty, aim, self._seed)

    def solve(self, start: StartLike | None = None) -> Fit:
        """The fit at the penalty's own alpha."""
        return self.fit(self.alpha, self.starting_iterate(start, self.alpha))[0]

    def fit(
        self, alpha: float, start: Iterate | None, has_gap: bool = False
    ) -> tuple[Fit, Iterate]:
        """The fit at this alpha, and the same in the form from which the next one can start.

        If `start` `has_gap` at this alpha, it counts as the first iteration.
        """
        penalty = self.penalty(alpha)
        if self._solver is None or alpha == 0:
            choose = functools.partial(choose_solver, self._solver_name)
            self._solver = Safeguard(self._choose_solver(penalty), choose, self.checked_tol)
            # This needs the columns' scales, which making the solver may have found for free.
            diagnosis.refuse_underflow(self.problem, penalty, self.layout)
        # A small X needs no team, but with many coefficients BLAS would start threads of its own.
        with threads.team(1, penalty.size**2):
            found, n_iter, is_cut_short = self._run(self._solver, penalty, start, has_gap)
        if self._clipping and self._clipping.is_reached(found):
            self._clipping.undo()
            self._clipping = self._solver = None
            return self.fit(alpha, None)

        fit, self.complaint = self._report(penalty, found, n_iter), ""
        if self.problem.loss.is_of_labels:
            self.complaint = complaints.of_separation(
                self._solver, penalty, found, self._tol, self.layout
            )
        if self.complaint:
            fit = fit._replace(converged=False)
        elif not (fit.converged or is_cut_short) and self._solver.fast.promises_gap:
            self.complaint = complaints.of_missed_tolerance(
                fit, found, self._tol, self._max_iter, self.layout
            )
        return fit, found

    def _run(
        self, solver: Safeguard, penalty: kernels.Penalty, start: Iterate | None, has_gap: bool
    ) -> tuple[Iterate, int, bool]:
        """The last iterate, its number, and whether a callback or a watcher cut the run short."""
        # Below either of these objectives the classes are separated, and the solver's job is done.
        separated_loss = hard_margin_loss = -1.0
        if self.problem.loss.is_of_labels:
            if solver.fast.can_hand_over(penalty) and self.problem.rows is None:
                hard_margin_loss = hard_margin.largest_objective(self.problem, penalty, self._tol)
            separated_loss = max(diagnosis.separable_loss(self.problem, penalty), hard_margin_loss)
        is_cut_short = False
        for n_iter, (found, is_answer) in enumerate(solver.iterate(penalty, start, has_gap), 1):
            if self._callback is not None:
                is_cut_short = bool(self._callback(self._report(penalty, found, n_iter)))
                self.was_stopped = is_cut_short
            is_last = is_answer or is_cut_short or found.objective < separated_loss
            if progress.is_watched():
                so_far = self._report(penalty, found, n_iter)
                step = progress.Step(so_far.gap, self._tol, is_last, so_far)
                is_cut_short |= progress.report(step)
            if is_last or is_cut_short or n_iter == self._max_iter:
                break
        found = self._with_whole_gap(penalty, solver.result(penalty))
        if found.objective < hard_margin_loss and not is_cut_short:
            found = hard_margin.solve(self.problem, penalty, found, self._tol, choose_freely)
        return found, n_iter, is_cut_short

    def _with_whole_gap(self, penalty: kernels.Penalty, found: Iterate) -> Iterate:
        """`GramDriver` adds the gap of the part of X'y that its `problem` lacks."""
        return found

    def _report(self, penalty: kernels.Penalty, found: Iterate, n_iter: int) -> Fit:
        coef, intercept, extra = self.layout.write(found.coef, found.intercept, penalty)
        if found.exact_intercept is not None:
            intercept = found.exact_intercept
        objective = float(found.objective + extra + (self._clipping.loss if self._clipping else 0))
        gap = self.problem.resolution.relative(float(found.gap), objective)
        converged = bool(
            gap <= self._tol
            or found.gap <= self.problem.resolution.target(self._tol, objective)
            or rounding.is_down_to_last_bits(self.problem, found)
        )
        assert self._solver is not None
        solver = self._solver.name
        return Fit(coef, intercept, objective, gap, found.kind, converged, n_iter, solver)
