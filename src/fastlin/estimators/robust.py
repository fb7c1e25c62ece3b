"""Convex regression that resists outliers in y. For outliers in X too, see `high_breakdown`."""

import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlin import losses, penalties
from fastlin.arrays import Floats, MatrixLike
from fastlin.data import checks
from fastlin.data.prediction import linear_scores
from fastlin.estimators.base import ConvexRegressor, LinearRegressor, Objective, warn_of
from fastlin.estimators.calls import fitting
from fastlin.estimators.inputs import read_checked_targets, read_dataset, read_features
from fastlin.estimators.parameters import parameters
from fastlin.fitting.driver import Driver, StartLike
from fastlin.fitting.results import Fit
from fastlin.robust import huber

# Columns for each row. With more, most rows can be fitted exactly, and the scale is likely 0.
INTERPOLATING = 0.5
# Of `tol`, for the fit at one scale. The bound on the gap extends the chords between close scales,
# which magnifies the errors of those fits.
TRIAL_TOL = 1e-3
ZERO_SCALE_TOL = 0.1  # of `tol`, for the fit at a scale of 0; the rest pays for a positive `scale_`


@parameters
class LADRegressor(ConvexRegressor):
    """Least absolute deviations: minimises ``Σ sᵢ |yᵢ - xᵢ·w - b| / Σ sᵢ`` plus a penalty.

    Parameters
    ----------
    alpha, l1_ratio : float
        The penalty of `ElasticNet`. By default there is none.
    fit_intercept, tol, max_iter, warm_start, n_jobs
        As in `ElasticNet`.
    verbose : bool
        Whether to show a progress bar, with the gap.

    Attributes
    ----------
    coef_, intercept_, objective_, gap_, converged_, n_iter_
        As in `LinearRegression`. A small problem with no L2 penalty lands on a vertex: the fit
        passes exactly through as many rows as it has free coefficients.

    Examples
    --------
    >>> from fastlin import LADRegressor
    >>> LADRegressor().fit([[0], [1], [2], [3], [4]], [0, 2, 99, 6, 8]).coef_.round(9)
    array([2.])
    """

    alpha: float = 0.0
    _: KW_ONLY
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    tol: float = 1e-6
    max_iter: int = 1000
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: bool = False

    def _objectives(self, total_weight: float, n_targets: int) -> Sequence[Objective]:
        return [Objective(losses.Absolute(), penalties.ElasticNet(self.alpha, self.l1_ratio))]


@parameters
class QuantileRegressor(ConvexRegressor):
    """Minimises the weighted mean of `losses.Quantile`, plus the penalty of `ElasticNet`.

    Parameters
    ----------
    quantile : float
        Between 0 and 1.
    alpha, l1_ratio, fit_intercept, tol, max_iter, warm_start, n_jobs
        As in `LADRegressor`, but `alpha` is 1 by default, as in scikit-learn.
    solver, solver_options
        Change nothing.
    verbose : bool
        Whether to show a progress bar, with the gap.

    Attributes
    ----------
    coef_, intercept_, objective_, gap_, converged_, n_iter_
        As in `LADRegressor`.

    Examples
    --------
    >>> from fastlin import QuantileRegressor
    >>> QuantileRegressor(quantile=0.9).fit([[0]] * 11, range(11)).predict([[0]]).round(9)
    array([9.])
    """

    _: KW_ONLY
    quantile: float = 0.5
    alpha: float = 1.0
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    solver: str = "highs"
    solver_options: Any = None
    tol: float = 1e-6
    max_iter: int = 1000
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: bool = False

    def _objectives(self, total_weight: float, n_targets: int) -> Sequence[Objective]:
        penalty = penalties.ElasticNet(self.alpha, self.l1_ratio)
        return [Objective(losses.Quantile(self.quantile), penalty)]


@parameters
class HuberRegressor(LinearRegressor):
    """Minimises ``Σ sᵢ (scale + scale H(rᵢ / scale)) + alpha ‖w‖²`` over w, b and the scale.

    rᵢ is the residual. H(t) is t² up to ``|t| = epsilon``, and a straight line beyond.

    Parameters
    ----------
    epsilon : float
        At least 1. A smaller value is more robust.
    alpha : float
    max_iter : int
        The most scales to try.
    fit_intercept, tol, warm_start, n_jobs
        As in `ElasticNet`.
    verbose : bool
        Whether to show a progress bar, with the gap.

    Attributes
    ----------
    scale_ : float
    outliers_ : boolean array of shape (n_samples,)
        The rows whose residual exceeds ``epsilon * scale_``.
    coef_, intercept_, objective_, gap_, converged_, n_iter_
        As in `LinearRegression`.

    Examples
    --------
    >>> from fastlin import HuberRegressor
    >>> y = [0.1, 0.9, 2.1, 2.9, 50.0, 5.1, 5.9, 7.1]
    >>> HuberRegressor().fit([[k] for k in range(8)], y).coef_.round(1)
    array([1.])
    """

    _: KW_ONLY
    epsilon: float = 1.35
    max_iter: int = 100
    alpha: float = 1e-4
    warm_start: bool = False
    fit_intercept: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    verbose: bool = False

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, as `LinearRegression.fit` does."""
        X = read_features(self, X, is_fit=True)
        n_rows, n_columns = X.shape
        targets = read_checked_targets(self, y, n_rows)
        weights = (
            np.ones(n_rows)
            if sample_weight is None
            else checks.check_sample_weight(sample_weight, n_rows)
        )
        epsilon, total = checks.check_number("epsilon", self.epsilon, 1.0), float(weights.sum())
        alpha, tol = checks.check_number("alpha", self.alpha), checks.check_number("tol", self.tol)
        most, first = checks.check_count("max_iter", self.max_iter), self._starts(1, n_columns)[0]

        def solve(scale: float, start: StartLike | None) -> huber.Trial:
            objective = losses.Huber(epsilon * scale), penalties.L2(alpha * scale / total)
            shares = None if sample_weight is None else weights
            driver = Driver(
                data, targets, *objective, shares, None, self.fit_intercept, tol=TRIAL_TOL * tol
            )
            driver.checked_tol = tol
            fit = driver.solve(first if start is None else start)
            if data.is_sample:  # on Dask, where each sum is a pass
                return huber.Trial(scale, fit, functools.partial(huber.sums_on_dask, data, fit), 1)
            return huber.Trial(
                scale, fit, functools.partial(huber.clipped_sums, errors(fit), weights / total)
            )

        def errors(fit: Fit) -> Floats:
            return targets - linear_scores(data, fit.coef, fit.intercept, None)

        def without_scale() -> Fit | None:
            """The fit at a scale of 0, where the loss is 2 epsilon |r|, if that is the optimum."""
            if n_columns < INTERPOLATING * np.count_nonzero(weights) or data.is_sample:
                return None
            objective = losses.Absolute(), penalties.L2(alpha / (epsilon * total))
            driver = Driver(
                data,
                targets,
                *objective,
                weights,
                None,
                self.fit_intercept,
                tol=ZERO_SCALE_TOL * tol,
            )
            fit, found = driver.fit(driver.alpha, None)
            is_optimal = found.point and huber.at_zero_scale(
                fit, found.point.slopes, weights / total, epsilon
            )
            return fit if is_optimal else None

        with self._team(X.size):
            data = read_dataset(X)
            if (fit := without_scale()) is not None:
                spare = max(tol - fit.gap, 0.0) / 2
                value, self.gap_, self.n_iter_ = 2 * epsilon * fit.objective, fit.gap + spare, 1
                # `scale_` must be positive, and it adds at most itself to the objective.
                self.scale_ = max(spare * value, 1e-100)
            else:
                best, self.gap_, self.n_iter_ = huber.minimise(
                    solve, targets, weights / total, epsilon, tol, most
                )
                fit, value, self.scale_ = best.fit, best.value, best.scale
            self.outliers_ = np.abs(errors(fit)) > epsilon * self.scale_
        self.coef_, self.intercept_ = fit.coef, fit.intercept
        self.objective_, self.converged_ = total * value, self.gap_ <= tol
        if not self.converged_:
            warn_of(
                f"The fit did not converge: it has a relative gap of {self.gap_:.2e} "
                f"against tol={tol:g}."
            )
        return self
