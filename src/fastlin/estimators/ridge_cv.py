"""Ridge regression, with alpha chosen by exact leave-one-out or by folds."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import Tags

from fastlin import checks, losses, threads
from fastlin.arrays import Floats, MatrixLike
from fastlin.dataset import Dataset
from fastlin.driver import Driver
from fastlin.estimators.base import LinearRegressor, Objective, warn_of
from fastlin.estimators.calls import fitting
from fastlin.estimators.cross_validated import GROUPS_ON_REQUEST, choose, read_folds
from fastlin.estimators.inputs import read_dataset
from fastlin.estimators.least_squares import Ridge
from fastlin.estimators.least_squares_cv import LeastSquaresSearch, read_problem
from fastlin.many import solve_each
from fastlin.selection.leave_one_out import LeaveOneOut, leave_one_out_residuals


class _Predicted(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer the predictions that it is given as X."""

    def predict(self, X: Floats) -> Floats:
        return X


class RidgeCV(LinearRegressor):
    """`Ridge`, with `alpha` chosen by exact leave-one-out cross-validation, or by folds.

    Parameters
    ----------
    alphas : array
    cv : int, splitter or list of (train, test), optional
        By default each row is left out in turn, with all its weight. That takes at most 5,000 rows
        or 5,000 columns.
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

    __metadata_request__fit: ClassVar = GROUPS_ON_REQUEST
    alpha_: Any
    best_score_: Any
    cv_scores_: Floats
    coef_path_: Floats
    intercept_path_: Floats

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        one_standard_error: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.one_standard_error = one_standard_error
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @fitting
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose by cross-validation, and fit on all rows. `groups` goes to the splitter."""
        X, targets, weights = read_problem(self, X, y, sample_weight, True)
        alphas = self.alphas_ = checks.check_weights("alphas", np.atleast_1d(self.alphas)).copy()
        if not len(alphas) or (self.cv is None and not alphas.all()):
            raise ValueError("alphas must not be empty, and for leave-one-out must be positive.")
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise ValueError("store_cv_results and alpha_per_target need cv=None.")
        Y = targets.reshape(len(targets), -1)
        with threads.team(self._n_threads(), X.size):
            data = read_dataset(X)
            if self.cv is None:
                scores = self._leave_one_out(data, targets, weights)
            else:
                folds, curves = read_folds(self, X, targets, weights, groups), []
                for column in Y.T:
                    search = LeastSquaresSearch(
                        self, X, data, np.ascontiguousarray(column), weights, folds, True
                    )
                    search.run([0.0], alphas[None], alphas[None])
                    curves.append(self.cv_scores_)
                    warn_of(search.complaint())
                scores = [np.mean(curves, axis=0)]
            best = [choose(curve, alphas[None], self.one_standard_error)[1] for curve in scores]
            self._fit_path(data, Y, weights, best)
        means = np.array(
            [curve[0, place].mean() for curve, place in zip(scores, best, strict=True)]
        )
        self.alpha_, self.best_score_ = (
            (alphas[best], means) if len(best) > 1 else (float(alphas[best[0]]), float(means[0]))
        )
        self.cv_scores_ = np.mean(scores, axis=0)
        if self.cv is None:
            self.cv_scores_ = self.cv_scores_.mean(axis=2, keepdims=True)
        if targets.ndim == 1:
            self.intercept_, self.intercept_path_ = self.intercept_[0], self.intercept_path_[:, 0]
        if Y.shape[1] == 1:  # scikit-learn flattens a single column of targets here
            self.coef_, self.coef_path_ = self.coef_[0], self.coef_path_[:, 0]
        return self

    def _fit_path(self, data: Dataset, Y: Floats, weights: Floats | None, best: list[int]) -> None:
        """Fit each target at each alpha on all rows, and take those at the `best` places."""
        total, n_targets = len(Y) if weights is None else float(weights.sum()), Y.shape[1]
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

    def _leave_one_out(
        self, data: Dataset, targets: Floats, weights: Floats | None
    ) -> list[Floats]:
        """Scores of shape (1, n_alphas, n_rows or 1): for each target, or for all together."""
        Y, counts = (
            targets.reshape(len(targets), -1),
            np.ones(len(targets)) if weights is None else weights,
        )
        if np.count_nonzero(counts) < 2:
            raise ValueError("Leave-one-out needs two rows of positive weight; X has 1 sample.")
        problem = self._driver(data, Y[:, 0], Objective(losses.Squared()), weights).problem
        is_apart = checks.check_flag("alpha_per_target", self.alpha_per_target)
        parts = [slice(k, k + 1) for k in range(Y.shape[1])] if is_apart else [slice(None)]
        if hasattr(data, "mean_squares"):  # its rows stand in for those on Dask
            squares = data.mean_squares(
                LeaveOneOut(problem.data, Y, self.alphas_ / counts.sum()), counts.sum()
            )
            return [-squares[part].mean(axis=0)[None, :, None] for part in parts]
        residuals = leave_one_out_residuals(problem, Y, self.alphas_ / counts.sum())
        results = (
            residuals**2 * counts[:, None, None]
            if self.scoring is None
            else Y[:, :, None] - residuals
        )
        if checks.check_flag("store_cv_results", self.store_cv_results):
            self.cv_results_ = results[:, 0] if targets.ndim == 1 else results
        if self.scoring is None:
            results = results if counts.all() else results[counts > 0]
            return [-np.ascontiguousarray(results[:, part].T).mean(axis=1)[None] for part in parts]
        if self.one_standard_error:
            raise ValueError("one_standard_error with a scorer needs folds; pass cv.")
        scorer, options = (
            check_scoring(self, self.scoring),
            {} if weights is None else {"sample_weight": weights},
        )
        return [
            np.array(
                [
                    [
                        [scorer(_Predicted(), guess, Y[:, part], **options)]
                        for guess in results[:, part].transpose(2, 0, 1)
                    ]
                ]
            )
            for part in parts
        ]
