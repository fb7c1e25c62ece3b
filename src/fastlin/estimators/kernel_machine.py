"""What SVC and SVR share: solving their problems, by whichever method suits the kernel."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlin import losses, penalties, threads
from fastlin.arrays import Floats, Indices, MatrixLike
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.estimators.coefficients import Coefficients
from fastlin.estimators.kernel_base import KernelModel
from fastlin.fitting import progress
from fastlin.fitting.driver import Driver
from fastlin.kernel import decomposition
from fastlin.kernel.cache import Cache
from fastlin.kernel.decomposition import Box, Solution
from fastlin.kernel.expanded import Span
from fastlin.kernel.polynomial import Expansion

# Rows in a pair of classes. With a linear kernel, many pairs up to this size are solved on their
# kernel matrices, as setting up a linear solver for each would cost more than it saves.
SMALL_PAIR = 4000
STEPS_PER_ROW = 100  # of decomposition with a linear kernel, before a linear solver takes over
NEGLIGIBLE_DUAL = 1e-6  # of the largest dual coefficient, as interior points leave no exact zeros
type Problems = Sequence[tuple[tuple[int, ...], Floats]]
"""For each problem, the groups of rows that it is on, and its y for all rows."""
type Supports = list[tuple[Indices, Floats]]
"""For each problem, its support vectors' numbers and coefficients. Empty on a Nyström basis."""


class Machine(KernelModel):
    """A support vector machine with a kernel."""

    _MOST_STIFFNESS = 1e11  # rounding then adds about 1e-6 to the gap
    C: float
    tol: float
    shrinking: bool
    cache_size: float
    max_iter: int

    def _solve(
        self,
        X: MatrixLike,
        weights: Floats | None,
        groups: Sequence[Indices],
        problems: Problems,
        loss: losses.Loss,
    ) -> tuple[Supports, str]:
        """Fit each problem. Also returns the complaint, if there is one."""
        C = checks.check_number("C", self.C, is_open=True)
        tol = checks.check_number("tol", self.tol)
        most = math.inf if self.max_iter == -1 else checks.check_count("max_iter", self.max_iter)
        megabytes = checks.check_number("cache_size", self.cache_size)
        shrinks = checks.check_flag("shrinking", self.shrinking)
        if checks.check_number("degree", self.degree) % 1:
            raise ValueError(f"degree must be an integer; got {self.degree!r}.")
        costs = np.full(X.shape[0], C) if weights is None else C * weights
        used, total_cost = np.flatnonzero(costs), float(costs.sum())
        whitening, is_linear = None, self.kernel == "linear"
        progress.expect(len(problems))
        if not is_linear and (expansion := self._expansion(X, used, total_cost, True)):
            return self._solve_expanded(X, costs, groups, problems, loss, expansion)
        if is_linear:
            data, models = Dataset.deferred(X), np.empty((len(problems), X.shape[1]))
        elif self.n_components is not None:
            data, whitening = self._on_nystrom_basis(X, used)
            models = np.empty((len(problems), data.shape[1]))
        is_exact = whitening is None and not (
            is_linear and (len(problems) == 1 or 2 * max(map(len, groups)) > SMALL_PAIR)
        )
        if is_exact:
            cache = Cache(self._points(X), groups, megabytes)

        def by_decomposition(k: int) -> tuple[Indices, Solution]:
            gram, rows = cache.gram(problems[k][0])
            y, limits = problems[k][1][rows], costs[rows]
            box = Box(-limits, limits, getattr(loss, "epsilon", 0.0))
            if not loss.is_of_residual:
                box = Box(-limits * (y < 0), limits * (y > 0), 0.0)
            if not is_linear:
                return rows, decomposition.solve(gram, y, box, tol, shrinks, most)
            solution = decomposition.solve(
                gram, y, box, tol, shrinks, min(most, STEPS_PER_ROW * len(rows))
            )
            models[k] = solution.coef @ X[rows]
            return (rows, solution) if solution.converged else on_features(k)

        def on_features(k: int) -> tuple[Indices, Solution]:
            rows = np.sort(np.concatenate([groups[group] for group in problems[k][0]]))
            total = float(costs[rows].sum())
            part = data if len(rows) == X.shape[0] else data.on_rows(rows)
            driver = Driver(
                part, problems[k][1][rows], loss, penalties.L2(1 / total), costs[rows], tol=tol,
                max_iter=None if most == math.inf else self.max_iter,
            )  # fmt: skip
            fit, found = driver.fit(driver.alpha, None)
            assert found.point is not None
            dual, models[k] = -total * found.point.slopes, fit.coef
            return rows, Solution(
                _without_negligible(dual),
                fit.intercept,
                total * fit.objective,
                fit.gap,
                fit.converged,
                fit.n_iter,
            )

        solve = by_decomposition if is_exact else on_features
        # Small problems spend their time in Python, so threads would only queue for the GIL.
        if 2 * max(map(len, groups)) <= decomposition.SMALL_POINTS:
            found = list(map(solve, range(len(problems))))
        else:
            found = threads.map_tasks(solve, len(problems))
        self._describe([solution for _, solution in found], X.shape)
        if whitening is not None:
            self.dual_coef_ = models @ whitening.T
            return [], self._complaint()
        if is_linear:
            self._linear = models
        supports = [(rows[each.coef != 0], each.coef[each.coef != 0]) for rows, each in found]
        return supports, self._complaint()

    def _solve_expanded(
        self,
        X: MatrixLike,
        costs: Floats,
        groups: Sequence[Indices],
        problems: Problems,
        loss: losses.Loss,
        expansion: Expansion,
    ) -> tuple[Supports, str]:
        basis = None if self.n_components is None else self._draw_basis(X, np.flatnonzero(costs))
        max_iter = None if self.max_iter == -1 else self.max_iter
        solutions, supports = [], []
        for chosen, y in problems:
            rows = np.sort(np.concatenate([groups[k] for k in chosen]))
            span = Span(expansion, X, rows, basis, fit_intercept=True)
            solutions.append(span.fit(y[rows], loss, costs[rows], 1.0, self.tol, max_iter))
            if basis is None:
                dual = _without_negligible(solutions[-1].dual_coef[:, 0])
                supports.append((rows[dual != 0], dual[dual != 0]))
        if basis is not None:
            self.dual_coef_ = np.hstack([found.dual_coef for found in solutions]).T
        complaint = self._adopt_expansion(X, expansion, solutions)
        self._note_progress([found.n_iter for found in solutions], X.shape)
        return supports, complaint

    def _describe(self, solutions: Sequence[Solution], shape: tuple[int, int]) -> None:
        self.intercept_ = np.array([solution.intercept for solution in solutions])
        self._certify(solutions)
        self._note_progress([solution.n_steps for solution in solutions], shape)

    def _note_progress(self, n_iter: Sequence[int], shape: tuple[int, int]) -> None:
        self.n_iter_: Any = np.array(n_iter)
        self.fit_status_, self.shape_fit_ = int(not self.converged_), shape

    def _complaint(self) -> str:
        if self.converged_:
            return ""
        cause = (
            "max_iter was reached"
            if 0 < self.max_iter <= np.max(self.n_iter_)
            else "it stalled or was stopped"
        )
        return (
            f"The fit did not converge: {cause}, with a relative gap of {self.gap_:.2e} "
            f"against tol={self.tol:g}. It may help to centre and scale X, or to set n_components."
        )

    @property
    def support_vectors_(self) -> MatrixLike:
        return self._public_basis()

    @Coefficients
    def coef_(self) -> Floats:
        if not hasattr(self, "_linear"):
            raise AttributeError("coef_ is only available when using a linear kernel.")
        return self._linear


def _without_negligible(dual: Floats) -> Floats:
    return np.where(np.abs(dual) > NEGLIGIBLE_DUAL * np.abs(dual).max(), dual, 0.0)
