"""Ridge regression, with alpha chosen by exact leave-one-out or by folds."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from fastlin import losses
from fastlin.arrays import Floats, MatrixLike
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.estimators.base import LinearRegressor, Objective, warn_of
from fastlin.estimators.inputs import read_checked_targets, read_dataset, sum_of_weights
from fastlin.estimators.least_squares import Ridge
from fastlin.estimators.least_squares_cv import LeastSquaresSearch
from fastlin.estimators.parameters import parameters
from fastlin.estimators.routing import CrossValidating, Router
from fastlin.estimators.scoring import Scorer, choose
from fastlin.estimators.splitting import read_folds
from fastlin.fitting.driver import Driver
from fastlin.fitting.many import solve_each
from fastlin.selection.folds import Fold
from fastlin.selection.leave_one_out import LeaveOneOut, leave_one_out_residuals


class _Predicted(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer the predictions that it is given as X."""

    def predict(self, X: Floats) -> Floats:
        return X


@parameters
class RidgeCV(LinearRegressor, CrossValidating):
    """`Ridge`, with `alpha` chosen by exact leave-one-out cross-validation, or by folds.

    Parameters
    ----------
    alphas : array
    cv : int, splitter or list of (train, test), optional
        By default each row is left out in turn, with all its weight. That takes at most 5,000 rows
        or 5,000 columns. If `fit` is given `groups`, the default is 5 folds of whole groups.
    scoring : str or scorer, optional
        By default minus the mean squared error for leave-one-out, and R² for folds.
    store_cv_results, alpha_per_target : bool
        Only for leave-one-out: whether to keep `cv_results_`, and to choose for each target.
    one_standard_error, fit_intercept, n_jobs
        As in `ElasticNetCV`.
    gcv_mode
        Changes nothing.
    verbose : bool
        Whether to show a progress bar, with the gap.

    Attributes
    ----------
    alpha_, best_score_ : float, or an array with `alpha_per_target`
    cv_scores_ : array of shape (1, n_alphas, n_folds), with one fold for leave-one-out
    cv_results_ : array of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        The weighted squared errors, or with `scoring` the predictions.
    alphas_, coef_path_, intercept_path_, coef_, intercept_, objective_, gap_, converged_
        As in `ElasticNetCV`.

    Examples
    --------
    >>> from fastlin import RidgeCV
    >>> RidgeCV().fit([[0], [1], [2], [3]], [0, 1, 2, 3]).alpha_
    0.1
    """

    alphas: ArrayLike = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False
    one_standard_error: bool = False
    n_jobs: int | None = None
    verbose: bool = False

    _takes_many_targets = True

    def _choose_and_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, route: Router
    ) -> None:
        targets = read_checked_targets(self, y, X.shape[0], many=True)
        weights = checks.optional_weights(sample_weight, X.shape[0])
        alphas = self.alphas_ = checks.check_weights("alphas", np.atleast_1d(self.alphas)).copy()
        routed = route(weights)
        has_folds = self.cv is not None or "groups" in routed.splitter
        if not len(alphas) or not (has_folds or alphas.all()):
            raise ValueError("alphas must not be empty, and for leave-one-out must be positive.")
        if has_folds and (self.store_cv_results or self.alpha_per_target):
            raise ValueError("store_cv_results and alpha_per_target need cv=None, and no groups.")
        Y, scorer = targets.reshape(len(targets), -1), None
        if has_folds or self.scoring is not None:
            scorer = Scorer(self.scoring or "r2", weights, routed.scorer)
        with self._team(X.size):
            data = read_dataset(X)
            if has_folds:
                folds = read_folds(self, X, targets, weights, routed.splitter)
                scores = [self._on_folds(X, data, Y, weights, folds, scorer)]
            else:
                scores = self._leave_one_out(data, targets, weights, scorer)
            winners = [choose(curve, alphas[None], self.one_standard_error) for curve in scores]
            _, best, means = map(list, zip(*winners, strict=True))
            self._fit_path(data, Y, weights, best)
        self.alpha_: Any
        self.best_score_: Any
        if len(best) > 1:
            self.alpha_, self.best_score_ = alphas[best], np.array(means)
        else:
            self.alpha_, self.best_score_ = float(alphas[best[0]]), means[0]
        self.cv_scores_: Floats = np.mean(scores, axis=0)
        if not has_folds:
            self.cv_scores_ = self.cv_scores_.mean(axis=2, keepdims=True)
        self.coef_path_: Floats
        self.intercept_path_: Floats
        if targets.ndim == 1:
            self.intercept_, self.intercept_path_ = self.intercept_[0], self.intercept_path_[:, 0]
        if Y.shape[1] == 1:  # scikit-learn flattens a single column of targets here
            self.coef_, self.coef_path_ = self.coef_[0], self.coef_path_[:, 0]

    def _fit_path(self, data: Dataset, Y: Floats, weights: Floats | None, best: list[int]) -> None:
        """Fit each target at each alpha on all rows, and take those at the `best` places."""
        total, n_targets = sum_of_weights(weights, len(Y)), Y.shape[1]
        objectives = Ridge(self.alphas_)._objectives(total, len(self.alphas_))

        def driver(k: int) -> Driver:
            return self._driver(data, Y[:, k % n_targets], objectives[k // n_targets], weights)

        fits, complaint = solve_each(driver, [None] * (len(self.alphas_) * n_targets))
        self.coef_path_ = np.reshape([fit.coef for fit in fits], (len(self.alphas_), n_targets, -1))
        self.intercept_path_ = np.reshape([fit.intercept for fit in fits], (-1, n_targets))
        places = np.array(best) * n_targets + np.arange(n_targets)
        self.coef_ = np.array([fits[k].coef for k in places])
        self.intercept_ = self.intercept_path_.ravel()[places]
        self._certify([fits[k] for k in places], [objectives[0].scale] * n_targets)
        warn_of(complaint)

    def _on_folds(
        self,
        X: MatrixLike,
        data: Dataset,
        Y: Floats,
        weights: Floats | None,
        folds: Sequence[Fold],
        scorer: Scorer | None,
    ) -> Floats:
        """Scores of shape (1, n_alphas, n_folds): the mean over the targets."""
        curves, grid = [], self.alphas_[None]
        for y in np.ascontiguousarray(Y.T):
            search = LeastSquaresSearch(self, X, data, y, weights, folds, scorer, True)
            search.run([0.0], grid, grid)
            search.warn()
            curves.append(self.cv_scores_)
        return np.asarray(np.mean(curves, axis=0))

    def _leave_one_out(
        self, data: Dataset, targets: Floats, weights: Floats | None, scorer: Scorer | None
    ) -> list[Floats]:
        """Scores of shape (1, n_alphas, n_rows or 1): for each target, or for all together."""
        Y = targets.reshape(len(targets), -1)
        counts = np.ones(len(targets)) if weights is None else weights
        if np.count_nonzero(counts) < 2:
            raise ValueError("Leave-one-out needs two rows of positive weight; X has 1 sample.")
        problem = self._driver(data, Y[:, 0], Objective(losses.Squared()), weights).problem
        is_apart = checks.check_flag("alpha_per_target", self.alpha_per_target)
        parts = [slice(k, k + 1) for k in range(Y.shape[1])] if is_apart else [slice(None)]
        if hasattr(data, "mean_squares"):  # compressed rows, whose originals are on Dask
            squares = data.mean_squares(
                LeaveOneOut(problem.data, Y, self.alphas_ / counts.sum()), counts.sum()
            )
            return [-squares[part].mean(axis=0)[None, :, None] for part in parts]
        residuals = leave_one_out_residuals(problem, Y, self.alphas_ / counts.sum())
        results = (
            residuals**2 * counts[:, None, None] if scorer is None else Y[:, :, None] - residuals
        )
        if checks.check_flag("store_cv_results", self.store_cv_results):
            self.cv_results_ = results[:, 0] if targets.ndim == 1 else results
        if scorer is None:
            results = results if counts.all() else results[counts > 0]
            return [-np.ascontiguousarray(results[:, part].T).mean(axis=1)[None] for part in parts]
        if self.one_standard_error:
            raise ValueError("one_standard_error with a scorer needs folds; pass cv.")
        scores = np.empty((len(parts), len(self.alphas_)))
        for k, value in np.ndindex(scores.shape):
            guesses, truth = results[:, parts[k], value], Y[:, parts[k]]
            if guesses.shape[1] == 1:  # one target is a vector, as a metric of one's own expects
                guesses, truth = guesses[:, 0], truth[:, 0]
            scores[k, value] = scorer.on_rows(guesses, truth)(_Predicted())
        return list(scores[:, None, :, None])
