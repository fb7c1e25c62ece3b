"""Regression that ignores up to half of the rows, wherever they lie. These fits are searches."""

import math
from dataclasses import KW_ONLY
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import _safe_indexing

from fastlin import losses, penalties
from fastlin.arrays import AnyArray, Floats, MatrixLike
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.data.prediction import linear_scores
from fastlin.estimators.base import Estimator, LinearRegressor, Objective, RegressorScore, warn_of
from fastlin.estimators.calls import fitting, predicting
from fastlin.estimators.coefficients import Coefficients
from fastlin.estimators.inputs import (
    check_entries,
    checked_rows,
    in_fitted_order,
    read_checked_targets,
    read_dataset,
    read_features,
)
from fastlin.estimators.least_squares import LinearRegression
from fastlin.estimators.parameters import parameters
from fastlin.fitting.driver import Driver, Seed
from fastlin.fitting.results import Fit
from fastlin.robust.median import least_median_of_squares
from fastlin.solvers.search.table import Table, refuse_too_wide
from fastlin.solvers.search.trimmed import CUTOFF, consistency, least_trimmed_squares, raw_scale

PASSES = 100  # over X, roughly, for a search; with that, a small X is already worth threads
SMALLEST_SCALE = 1e-10  # of the spread of y; in an exact fit, rounding must not make outliers
CAP_SCALES = 3  # robust scales; by default a residual is capped there, as in the three-sigma rule
LEAST_CUTOFF = 2.0  # robust scales; a spread is never corrected for a tighter cut than this


class _Start(NamedTuple):
    """A high-breakdown fit, before any reweighting."""

    data: Dataset
    y: Floats
    table: Table
    coef: Floats
    """In the table's units."""
    fit_intercept: bool

    def inliers(self) -> AnyArray:
        return np.abs(self.table.residuals(self.coef)) <= CUTOFF * raw_scale(self.table, self.coef)

    def refit(self, is_used: AnyArray) -> tuple[Fit, Floats]:
        """Least squares on these rows, and its residuals on all."""
        fit = Driver(
            self.data, self.y, sample_weight=is_used, fit_intercept=self.fit_intercept
        ).solve()
        return fit, self.y - linear_scores(self.data, fit.coef, fit.intercept, None)

    def scale(self, residuals: Floats, is_used: AnyArray, cutoff: float = CUTOFF) -> float:
        """The spread of the good rows, from a fit to those within `cutoff` scales."""
        freedom = max(int(np.count_nonzero(is_used)) - len(self.coef), 1)
        spread = math.sqrt(np.square(residuals[is_used]).sum() / freedom)
        return max(
            spread * consistency(math.erf(cutoff / math.sqrt(2))),
            SMALLEST_SCALE * float(self.table.y_spread),
        )


class _Search(Estimator):
    """A model that starts from a high-breakdown fit."""

    def _search(self, table: Table, random: np.random.Generator) -> Floats:
        return least_trimmed_squares(table, random)

    def _start(self, X: MatrixLike, y: ArrayLike) -> _Start:
        refuse_too_wide(X.shape[1])
        targets = read_checked_targets(self, y, X.shape[0])
        fit_intercept = checks.check_flag("fit_intercept", vars(self).get("fit_intercept", True))
        random = np.random.default_rng(self._chosen_seed())
        data = read_dataset(X)
        check_entries(data)
        table = Table(data.full_design, targets, fit_intercept, vars(self).get("h"))
        return _Start(data, targets, table, self._search(table, random), fit_intercept)


@parameters
class LeastTrimmedSquares(LinearRegressor, _Search):
    """Searches for the fit that minimises the sum of the h smallest squared residuals.

    The raw fit is least squares on its own h best rows: the best such fit from 500 starts. It is
    not certain to be the global minimum. X may have at most 100 features.

    Parameters
    ----------
    h : int, optional
        By default ``(n + p + 1) // 2``, where p counts the intercept, which is the most robust.
    reweight : bool
        Whether to finish with least squares on `inlier_mask_`, which is far more precise.
    random_state : int or generator, optional
        The default is a fixed seed.
    fit_intercept, n_jobs
        As in `LinearRegression`.

    Attributes
    ----------
    coef_, intercept_
    raw_coef_, raw_intercept_, objective_, h_
        The minimiser before reweighting, its objective, and the h in use.
    inlier_mask_ : boolean array of shape (n_samples,)
        The rows within 2.24 robust scales of the raw fit.
    scale_ : float
        The standard deviation of the good rows' errors.

    Examples
    --------
    >>> from fastlin import LeastTrimmedSquares
    >>> X, y = [[0], [1], [2], [3], [4], [40], [41]], [1, 3, 5, 7, 9, 0, 0]
    >>> model = LeastTrimmedSquares().fit(X, y)
    >>> model.coef_.round(6), model.inlier_mask_.astype(int)
    (array([2.]), array([1, 1, 1, 1, 1, 0, 0]))
    """

    h: int | None = None
    _: KW_ONLY
    reweight: bool = True
    fit_intercept: bool = True
    random_state: Seed | None = None
    n_jobs: int | None = None

    def _objective(self, smallest_squares: Floats) -> float:
        return float(smallest_squares.sum())

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Search for the fit. Sparse X is copied to a dense array."""
        X = read_features(self, X, is_fit=True)
        reweights = checks.check_flag("reweight", self.reweight)
        with self._team(PASSES * X.size):
            start = self._start(X, y)
            table, self.inlier_mask_ = start.table, start.inliers()
            fit, residuals = start.refit(self.inlier_mask_)
        self.raw_coef_, self.raw_intercept_ = raw = table.model(start.coef)
        self.coef_, self.intercept_ = (fit.coef, fit.intercept) if reweights else raw
        squares = np.partition(table.residuals(start.coef) ** 2, table.h - 1)[: table.h]
        self.objective_, self.h_ = self._objective(squares * table.y_spread**2), table.h
        self.scale_ = start.scale(residuals, self.inlier_mask_)
        return self


class LeastMedianOfSquares(LeastTrimmedSquares):
    """Searches for the fit that minimises the h-th smallest squared residual.

    It is exhaustive, and so exact for data in general position, if there are at most 60,000 subsets
    of p + 1 rows (of 2 rows, for a line) and n times their number is at most ten million. Otherwise
    it takes the best of 3,000 elemental fits and the trimmed fit, with a minimax polish. It has the
    parameters and attributes of `LeastTrimmedSquares`, which is more precise and faster.

    Examples
    --------
    >>> from fastlin import LeastMedianOfSquares
    >>> X, y = [[0], [1], [2], [3], [4], [40], [41]], [1, 3, 5, 7, 9, 0, 0]
    >>> LeastMedianOfSquares().fit(X, y).coef_.round(6)
    array([2.])
    """

    def _search(self, table: Table, random: np.random.Generator) -> Floats:
        return least_median_of_squares(table, random)

    def _objective(self, smallest_squares: Floats) -> float:
        return float(smallest_squares.max())


@parameters
class TruncatedSquaresRegressor(LinearRegressor, _Search):
    """Finds a local minimum of ``mean(min(rᵢ², C))`` plus the penalty of `ElasticNet`.

    It starts from `LeastTrimmedSquares`, and has its limit of 100 features.

    Parameters
    ----------
    C : float, optional
        The cap on a squared residual. By default ``(3 * scale_)²``.
    alpha, l1_ratio, fit_intercept, tol, max_iter, n_jobs
        As in `LADRegressor`.
    random_state : int or generator, optional

    Attributes
    ----------
    coef_, intercept_, objective_, converged_, n_iter_
    C_, scale_ : float
        The cap in use, and the robust scale of the start.
    inlier_mask_ : boolean array of shape (n_samples,)
        The rows whose squared residual is below the cap.

    Examples
    --------
    >>> from fastlin import TruncatedSquaresRegressor
    >>> X, y = [[0], [1], [2], [3], [4], [40], [41]], [1, 3, 5, 7, 9, 0, 0]
    >>> round(TruncatedSquaresRegressor(C=7.0).fit(X, y).objective_, 6)
    2.0
    """

    C: float | None = None
    _: KW_ONLY
    alpha: float = 0.0
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    tol: float = 1e-6
    max_iter: int = 1000
    random_state: Seed | None = None
    n_jobs: int | None = None

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Search for the fit. Sparse X is copied to a dense array."""
        X = read_features(self, X, is_fit=True)
        penalty = penalties.ElasticNet(self.alpha, self.l1_ratio)
        with self._team(PASSES * X.size):
            start = self._start(X, y)
            first, residuals = start.refit(is_used := start.inliers())
            self.scale_ = start.scale(residuals, is_used)
            self.C_ = (CAP_SCALES * self.scale_) ** 2 if self.C is None else self.C
            driver = self._driver(
                start.data, start.y, Objective(losses.TruncatedSquared(self.C_), penalty), None
            )
            fit = driver.solve(start.table.model(start.coef) if self.C is not None else first)
            self.inlier_mask_ = (
                start.y - linear_scores(start.data, fit.coef, fit.intercept, None)
            ) ** 2 < self.C_
        self.coef_, self.intercept_, self.objective_ = fit.coef, fit.intercept, fit.objective
        self.converged_, self.n_iter_ = fit.converged, fit.n_iter
        warn_of(driver.complaint)
        return self


@parameters
class OutlierRemovalRegressor(MetaEstimatorMixin, RegressorScore, _Search):  # type: ignore[misc]
    """Fits any regressor, drops the rows that it misses, readmits those that it fits, and repeats.

    The first rows are the inliers of `LeastTrimmedSquares`, so X may have at most 100 features. It
    ends at a set of rows that reproduces itself, and always keeps more than half of them.

    Parameters
    ----------
    estimator : regressor, default: LinearRegression()
    threshold : float
        How many robust scales a residual may be.
    max_iter : int
    random_state, n_jobs
        Those of the start, as in `LeastTrimmedSquares`.

    Attributes
    ----------
    estimator_ : regressor
        Fitted on the rows of `inlier_mask_`. Its `coef_` and `intercept_` are attributes here too.
    inlier_mask_, scale_, n_iter_, converged_

    Examples
    --------
    >>> from fastlin import OutlierRemovalRegressor
    >>> X, y = [[0], [1], [2], [3], [4], [40], [41]], [1, 3, 5, 7, 9, 0, 0]
    >>> OutlierRemovalRegressor().fit(X, y).predict([[10]]).round(6)
    array([21.])
    """

    estimator: Any = None
    _: KW_ONLY
    threshold: float = 3.0
    max_iter: int = 100
    random_state: Seed | None = None
    n_jobs: int | None = None

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Find the inliers, and fit the estimator on them."""
        threshold = checks.check_number("threshold", self.threshold, is_open=True)
        most = checks.check_count("max_iter", self.max_iter)
        features = read_features(self, X, is_fit=True)
        with self._team(PASSES * features.size):
            start = self._start(features, y)
        if not self._passes_frame(X):
            X = checked_rows(features)
        template = (
            LinearRegression(n_jobs=self.n_jobs) if self.estimator is None else self.estimator
        )
        is_used = start.inliers()
        seen: set[bytes] = set()
        while len(seen) < most and is_used.tobytes() not in seen:  # a set that recurs ends the loop
            seen.add(is_used.tobytes())
            self.inlier_mask_, rows = is_used, np.flatnonzero(is_used)
            self.estimator_ = clone(template).fit(_safe_indexing(X, rows), start.y[rows])
            sizes = np.abs(start.y - np.ravel(self.estimator_.predict(X)))
            self.scale_ = start.scale(sizes, is_used, max(threshold, LEAST_CUTOFF))
            half = np.partition(sizes, start.table.h - 1)[start.table.h - 1]
            is_used = sizes <= max(threshold * self.scale_, half)
        self.n_iter_, self.converged_ = len(seen), is_used.tobytes() in seen
        if not self.converged_:
            warn_of(f"The inliers were still changing when max_iter={most} was reached.")
        return self

    @predicting
    def predict(self, X: MatrixLike) -> Floats:
        """The prediction of `estimator_`."""
        features = self._new_rows(X, "estimator_")
        rows = in_fitted_order(self, X) if self._passes_frame(X) else checked_rows(features)
        return np.asarray(self.estimator_.predict(rows))

    def _passes_frame(self, X: MatrixLike) -> bool:
        """The caller's estimator may need the frame. The default one gets the encoded columns."""
        return hasattr(X, "columns") and self.estimator is not None

    @Coefficients
    def coef_(self) -> Any:
        return self.estimator_.coef_

    @property
    def intercept_(self) -> Any:
        return self.estimator_.intercept_
