"""The lasso and the elastic net, with the strength chosen by cross-validation."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastlin import losses, penalties
from fastlin.arrays import Floats, MatrixLike
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.estimators.base import LinearRegressor, Objective
from fastlin.estimators.cross_validated import Models, PathSearch, path_models
from fastlin.estimators.inputs import (
    read_checked_targets,
    read_dataset,
    sum_of_weights,
)
from fastlin.estimators.least_squares import LinearRegression
from fastlin.estimators.parameters import parameters
from fastlin.estimators.paths import enet_path, lasso_path
from fastlin.estimators.routing import CrossValidating, Router
from fastlin.estimators.scoring import Scorer
from fastlin.estimators.splitting import read_folds
from fastlin.fitting.driver import Driver, Seed
from fastlin.fitting.path import alpha_grid
from fastlin.selection.folds import Fold, FoldGrams


class LeastSquaresSearch(PathSearch):
    """The search of a least-squares model.

    With `is_total`, the grids' alphas go with the sum of squared errors, as in `Ridge`, and
    otherwise with their mean. Without a `scorer`, the score is minus the mean squared error.
    """

    def __init__(
        self,
        model: Any,
        X: MatrixLike,
        data: Dataset,
        y: Floats,
        weights: Floats | None,
        folds: Sequence[Fold],
        scorer: Scorer | None,
        is_total: bool,
    ) -> None:
        super().__init__(model, X, y, weights, folds)
        self._data, self._scorer, self._is_total = data, scorer, is_total
        self._grams = FoldGrams.of(
            data, y, weights, checks.check_flag("fit_intercept", model.fit_intercept), folds
        )

    def driver(self, fold: int | None, ratio: float) -> tuple[Driver, float]:
        data, weights, correlations = self._data, self.train_weights(fold, self.weights), None
        if self._grams is not None:
            data, correlations = self._grams.training_data(fold, weights)
        objective = Objective(losses.Squared(), penalties.ElasticNet(1.0, ratio))
        driver = self.model._driver(data, self.y, objective, weights)
        driver.problem.correlations = correlations
        return driver, sum_of_weights(weights, len(self.y))

    def path(self, fold: int | None, ratio: float, grid: Floats) -> Models:
        driver, total = self.driver(fold, ratio)
        return (
            path_models(driver, grid / total, 2 * total)
            if self._is_total
            else path_models(driver, grid)
        )

    def squared_errors(self, fold: int, models: Models) -> Floats:
        if self._grams is not None:
            means = self._grams.squared_errors(fold, models.coefs, models.intercepts)
            if means is not None:
                return means
        rows = self.folds[fold].test
        errors = self._data.full_design.take_rows(rows).multiply_many(
            np.ascontiguousarray(models.coefs.T)
        )
        errors += models.intercepts - self.y[rows, None]
        return np.asarray(
            np.average(errors**2, 0, None if self.weights is None else self.weights[rows])
        )

    def score(self, fold: int, models: Models) -> Floats:
        if self._scorer is None:
            return -self.squared_errors(fold, models)
        predictor = LinearRegression()
        predictor.n_features_in_ = self._data.shape[1]
        return self.scored_by(self._scorer, predictor, fold, models)


@parameters
class ElasticNetCV(LinearRegressor, CrossValidating):
    """`ElasticNet`, with `alpha` and `l1_ratio` chosen by cross-validation along the path.

    Parameters
    ----------
    l1_ratio : float or list of float
    alphas : int or array
        The alphas, or how many to take from the largest useful one down to `eps` times it.
    eps : float
    cv : int, splitter or list of (train, test), default: 5 folds
    scoring : str or scorer, default: minus the mean squared error
    one_standard_error : bool
        Whether to take the strongest penalty whose score is within a standard error of the best.
    **others
        As in `ElasticNet`.

    Attributes
    ----------
    alpha_, l1_ratio_, best_score_ : float
    alphas_ : array of shape (n_alphas,), or (n_ratios, n_alphas) for several automatic grids
    cv_scores_ : array of shape (n_ratios, n_alphas, n_folds)
    mse_path_ : array
        Minus `cv_scores_`, without axes of length 1. Only with the default `scoring`.
    coef_path_, intercept_path_ : arrays of shape (n_alphas, n_features) and (n_alphas,)
        The path on all rows, for `l1_ratio_`.
    coef_, intercept_, objective_, gap_, dual_gap_, converged_, n_iter_
        As in `ElasticNet`.

    Examples
    --------
    >>> from fastlin import ElasticNetCV
    >>> X = [[k, k % 3] for k in range(20)]
    >>> ElasticNetCV(l1_ratio=[0.5, 1.0], alphas=[0.1, 10]).fit(X, range(20)).alpha_
    0.1
    """

    _: KW_ONLY
    l1_ratio: float | ArrayLike = 0.5
    eps: float = 1e-3
    alphas: int | ArrayLike = 100
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-6
    cv: Any = None
    scoring: Any = None
    one_standard_error: bool = False
    copy_X: bool = True
    verbose: int = 0
    n_jobs: int | None = None
    positive: bool = False
    random_state: Seed | None = None
    selection: str = "cyclic"

    path: ClassVar[Any] = staticmethod(enet_path)

    def _choose_and_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, route: Router
    ) -> None:
        targets = read_checked_targets(self, y, X.shape[0])
        weights = checks.optional_weights(sample_weight, X.shape[0])
        ratios = checks.check_weights("l1_ratio", np.atleast_1d(self.l1_ratio)).tolist()
        if not ratios:
            raise ValueError("l1_ratio is empty.")
        routed, scorer = route(weights), None
        folds = read_folds(self, X, targets, weights, routed.splitter)
        if self.scoring is not None:
            scorer = Scorer(self.scoring, weights, routed.scorer)
        with self._team(X.size):
            search = LeastSquaresSearch(
                self, X, read_dataset(X), targets, weights, folds, scorer, False
            )
            grids = -np.sort(
                [-alpha_grid(search.driver(None, r)[0], self.alphas, self.eps) for r in ratios]
            )
            ratio, value = search.run(ratios, grids, grids)
        self.l1_ratio_, self.alpha_ = ratios[ratio], float(grids[ratio, value])
        self.alphas_ = grids if len(ratios) > 1 and np.ndim(self.alphas) == 0 else grids[0]
        self.dual_gap_ = self.gap_ * self.objective_
        search.warn()

    @property
    def mse_path_(self) -> Floats:
        if self.scoring is not None:
            raise AttributeError("mse_path_ needs the default scoring; see cv_scores_.")
        return np.asarray(-np.squeeze(self.cv_scores_))


@parameters
class LassoCV(ElasticNetCV):
    """`ElasticNetCV` with ``l1_ratio=1``.

    Examples
    --------
    >>> from fastlin import LassoCV
    >>> X = [[k, k % 3] for k in range(20)]
    >>> LassoCV().fit(X, range(20)).coef_.round(2)
    array([1., 0.])
    """

    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]

    path = staticmethod(lasso_path)
