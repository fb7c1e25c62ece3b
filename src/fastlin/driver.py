"""Running a solver: checking the caller's options, deciding when to stop, and reporting."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fastlin import checks, threads
from fastlin._core import kernels
from fastlin.arrays import Indices
from fastlin.certificate import may_be_unbounded
from fastlin.dataset import Dataset
from fastlin.losses import Loss, Squared
from fastlin.penalties import Penalty
from fastlin.problem import ROUNDING_FLOOR, Problem
from fastlin.results import Fit
from fastlin.separation import separating_columns
from fastlin.solvers import Iterate, Solver, choose_solver

Bounds: TypeAlias = tuple[ArrayLike | None, ArrayLike | None]
Callback: TypeAlias = Callable[[Fit], bool | None]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState
StartLike: TypeAlias = Fit | tuple[ArrayLike, float] | ArrayLike

DEFAULT_TOL = 1e-6
DEFAULT_MAX_ITER = 1000
SMALL_PROBLEM_TOL = 1e-11  # small problems go on to this, which costs little and pins every digit
PATIENCE = 8  # iterations that lower neither the gap nor the objective, before giving up
MOST_NAMED_COLUMNS = 20


class Driver:
    """One problem, ready to be fitted for any strength of its penalty."""

    def __init__(
        self,
        data: Dataset,
        y: ArrayLike,
        loss: Loss | None = None,
        penalty: Penalty | None = None,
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
        n_rows, self.n_columns = data.shape
        self._kept = data.kept_columns
        self._tol = DEFAULT_TOL if tol is None else checks.check_number("tol", tol)
        self._max_iter = (
            DEFAULT_MAX_ITER if max_iter is None else checks.check_count("max_iter", max_iter)
        )
        self._seed = 0 if random_state is None else _as_seed(random_state)
        if not (callback is None or callable(callback)):
            raise ValueError(f"callback must be callable; got {callback!r}.")
        self._callback, self._solver_name = callback, solver
        self._solver: Solver | None = None
        self.complaint = ""
        """Why the last fit did not converge, unless its callback stopped it."""
        self.was_stopped = False
        self._column_names = data.column_names

        if not (penalty is None or isinstance(penalty, Penalty)):
            raise ValueError(f"penalty must be None or from fastlin.penalties; got {penalty!r}.")
        self.alpha = 0.0 if penalty is None else float(penalty.alpha)
        self.l1_ratio = 0.0 if penalty is None else float(penalty.l1_ratio)
        weights = None if penalty is None else penalty.weights
        if weights is not None:
            weights = checks.check_vector("The penalty's weights", weights, self.n_columns, "column")
        self._penalty_arrays = weights, *checks.check_bounds(bounds, self.n_columns)

        loss = Squared() if loss is None else loss
        if not isinstance(loss, Loss):
            raise ValueError(f"loss must be an instance from fastlin.losses; got {loss!r}.")
        targets = loss.targets(checks.check_vector("y", y, n_rows, "row"))
        shares = None
        if sample_weight is not None:
            shares = checks.check_sample_weight(sample_weight, n_rows)
            shares = shares / shares.sum()
        offsets = None if offset is None else checks.check_vector("offset", offset, n_rows, "row")
        centred = data.centred(shares, checks.check_flag("fit_intercept", fit_intercept))
        self.problem = Problem(centred, loss, targets, offsets)

    def penalty(self, alpha: float, on_all_columns: bool = False) -> kernels.Penalty:
        l1, l2 = alpha * self.l1_ratio, alpha * (1 - self.l1_ratio)
        penalty = kernels.Penalty(self.n_columns, l1, l2, *self._penalty_arrays)
        return penalty if self._kept is None or on_all_columns else penalty.take(self._kept)

    def starting_iterate(self, start: StartLike | None, alpha: float) -> Iterate | None:
        """The caller's start in the solvers' coordinates, or None if the null model is better."""
        if start is None:
            return None
        intercept: object = None
        if isinstance(start, Fit):
            start, intercept = start.coef, start.intercept
        elif isinstance(start, tuple) and len(start) == 2 and np.ndim(start[0]) == 1:
            start, intercept = start
        problem, penalty = self.problem, self.penalty(alpha)
        coef = checks.check_vector("start", start, self.n_columns, "column")
        coef = coef if self._kept is None else coef[self._kept]
        coef = penalty.project(np.where(problem.data.scales > 0, coef, 0.0))
        shifted = problem.null_intercept - float(problem.data.means @ coef)
        if problem.fit_intercept and intercept is not None:
            given = checks.check_number("The intercept of start", intercept, -math.inf)
            shifted = given - problem.intercept_shift(coef)
        iterate = Iterate.at(problem.evaluate(coef, shifted), penalty, math.inf)
        return iterate if iterate.objective < problem.null_point.loss else None

    def solver(self, penalty: kernels.Penalty) -> Solver:
        aim = self._tol
        if self.problem.is_small and aim <= DEFAULT_TOL:
            aim = min(aim, SMALL_PROBLEM_TOL)
        return choose_solver(self._solver_name, self.problem, penalty, aim, self._seed)

    def solve(self, start: StartLike | None = None) -> Fit:
        """The fit at the penalty's own alpha."""
        return self.fit(self.alpha, self.starting_iterate(start, self.alpha))[0]

    def fit(self, alpha: float, start: Iterate | None) -> tuple[Fit, Iterate]:
        """The fit at this alpha, and the same in the form from which the next one can start."""
        penalty = self.penalty(alpha)
        if self._solver is None or alpha == 0:
            self._solver = self.solver(penalty)
            self._refuse_underflow(penalty)  # now, as making the solver may have measured X
        solver = self._solver
        best_gap = best_objective = math.inf
        n_iter = last_progress = 0
        for found in solver.iterate(penalty, start):
            n_iter += 1
            threads.checkpoint()
            if self._callback is not None:
                self.was_stopped = bool(self._callback(self._report(alpha, found, n_iter)))
            if found.gap <= solver.target(found.objective) or self.was_stopped:
                break
            if found.gap < 0.99 * best_gap or found.objective < (1 - ROUNDING_FLOOR) * best_objective:
                last_progress = n_iter
            if n_iter in (self._max_iter, last_progress + PATIENCE):
                break
            best_gap, best_objective = min(best_gap, found.gap), min(best_objective, found.objective)

        fit = self._report(alpha, found, n_iter)
        self.complaint = ""
        if may_be_unbounded(self.problem, penalty) and len(columns := self._separating(penalty, found)):
            fit = fit._replace(converged=False)
            self.complaint = self._describe_separation(columns)
        elif not (fit.converged or self.was_stopped):
            cause = "max_iter was reached" if n_iter == self._max_iter else "progress stalled"
            self.complaint = (
                f"The fit did not converge: {cause} after {n_iter} iterations, with a relative "
                f"gap of {fit.gap:.2e} against tol={self._tol:g}."
            )
        return fit, found

    def _report(self, alpha: float, found: Iterate, n_iter: int) -> Fit:
        problem, objective = self.problem, found.objective
        coef, intercept = found.coef.copy(), found.exact_intercept
        if intercept is None:
            intercept = float(found.intercept + problem.intercept_shift(coef))
        if self._kept is not None:
            everywhere = self.penalty(alpha, on_all_columns=True)
            coef = everywhere.project(np.zeros(self.n_columns))
            coef[self._kept] = 0
            objective += everywhere.value(coef)
            coef[self._kept] = found.coef
        converged = found.gap <= max(self._tol * objective, problem.floor)
        gap = found.gap / max(objective, problem.floor / DEFAULT_TOL, 1e-300)
        assert self._solver is not None
        name = self._solver.name
        return Fit(coef, intercept, objective, gap, found.kind, converged, n_iter, name)

    def _callers_columns(self, columns: Indices) -> list[object]:
        numbers = (columns if self._kept is None else self._kept[columns]).tolist()
        return numbers if self._column_names is None else [self._column_names[j] for j in numbers]

    def _refuse_underflow(self, penalty: kernels.Penalty) -> None:
        """Tiny columns and targets vanish from sums of squares, which is right only by a penalty."""
        problem, smallest = self.problem, 1 / checks.LARGEST_MAGNITUDE
        if problem.null_point.loss < smallest**2 and (problem.targets * problem.weights).any():
            if problem.loss.is_of_residual:
                raise ValueError(f"y is too small to square safely (below {smallest:g}); rescale it.")
        if len(tiny := problem.data.underflowing_columns()):
            columns = tiny[penalty.strengths(penalty.l1 + penalty.l2)[tiny] < smallest]
            if len(columns):
                raise ValueError(
                    f"Column {self._callers_columns(columns)[0]!r} of X is too small to square "
                    f"safely (it varies by less than {smallest:g}); rescale it."
                )

    def _separating(self, penalty: kernels.Penalty, found: Iterate) -> Indices:
        point = found.point or self.problem.evaluate(found.coef, found.intercept)
        return separating_columns(self.problem, penalty, point)

    def _describe_separation(self, columns: Indices) -> str:
        named = self._callers_columns(np.sort(columns[:MOST_NAMED_COLUMNS]))
        more = f" and {len(columns) - len(named)} more" if len(columns) > len(named) else ""
        return (
            f"The classes show complete or quasi-complete separation by columns {named}{more}, so "
            "no finite optimum exists and their coefficients are arbitrary. Add a penalty, or "
            "remove those columns."
        )


def _as_seed(random_state: Seed) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    try:
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"random_state must be a non-negative integer or a generator; got {random_state!r}."
        ) from error
