"""Cross-validation along a path, written once for every model that has a strength to choose."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv

from fastlin import checks, progress, threads
from fastlin.arrays import AnyArray, Floats, Indices, MatrixLike
from fastlin.dataset import Dataset
from fastlin.driver import Driver
from fastlin.estimators.base import LinearModel
from fastlin.many import summarise
from fastlin.path import Starts, fit_path
from fastlin.selection.folds import Fold, usable

GROUPS_ON_REQUEST = {"groups": False}  # so that an outer splitter can have groups to itself


class Models(NamedTuple):
    """Along a grid. The other arrays have an entry per value, too."""

    coefs: Floats
    intercepts: Floats
    objectives: Floats
    gaps: Floats
    converged: AnyArray
    n_iter: AnyArray
    complaint: str


def read_folds(
    model: Any, X: MatrixLike, y: AnyArray, weights: Floats | None, groups: ArrayLike | None
) -> list[Fold]:
    """The splitter's folds, but for those with no weight on one side."""
    cv, everything = model.cv, np.arange(len(y))
    if cv is None and is_classifier(model):  # stratifying needs a class with a row for each fold
        cv = int(np.clip(np.unique(y, return_counts=True)[1].max(), 2, 5))
    splitter = check_cv(cv, y, classifier=is_classifier(model))
    splits = splitter.split(everything[:, None] if isinstance(X, Dataset) else X, y, groups)
    try:
        folds = [Fold(everything[train], everything[test]) for train, test in splits]
    except IndexError as error:
        raise ValueError(f"cv names rows that X does not have: {error}") from error
    return usable(folds, weights)


def rows_of(X: MatrixLike, rows: Indices) -> MatrixLike:
    if isinstance(X, Dataset):
        return X.on_rows(rows)
    return X[rows] if isinstance(X, np.ndarray) else X.tocsr()[rows]


def weights_for(scorer: Any, weights: Floats | None) -> dict[str, Floats]:
    """The scorer's keyword, unless it has asked for no weights through metadata routing."""
    if weights is None:
        return {}
    if get_config()["enable_metadata_routing"]:
        request = getattr(getattr(scorer, "_metadata_request", None), "score", None)
        if request is not None and request.requests.get("sample_weight") is False:
            return {}
    return {"sample_weight": weights}


def choose(scores: Floats, strengths: Floats, one_standard_error: bool) -> tuple[int, int]:
    """Where the mean of `scores[ratio, value, fold]` is best. Ties go to the first."""
    means = scores.mean(axis=2)
    if np.isnan(means).all():
        raise ValueError("The scorer gave NaN for every value of the grid.")
    ratio, value = np.unravel_index(np.nanargmax(means), means.shape)
    n_folds = scores.shape[2]
    if not (checks.check_flag("one_standard_error", one_standard_error) and n_folds > 1):
        return int(ratio), int(value)
    slack = scores[ratio, value].std(ddof=1) / np.sqrt(n_folds)
    is_good = means[ratio] >= means[ratio, value] - slack
    return int(ratio), int(np.where(is_good, strengths[ratio], -np.inf).argmax())


class PathSearch:
    """One call of fit. A subclass says how to fit a path on some weights, and how to score it."""

    n_models = 1

    def __init__(
        self, model: Any, X: MatrixLike, y: AnyArray, weights: Floats | None, folds: Sequence[Fold]
    ) -> None:
        self.model, self.X, self.y, self.weights, self.folds = model, X, y, weights, folds
        self.complaints: list[str] = []

    def path(self, fold: int | None, ratio: float, grid: Floats) -> Models:
        """The fits on a training fold, or on all rows."""
        raise NotImplementedError

    def score(self, fold: int, models: Models) -> Floats:
        raise NotImplementedError

    def scored_by(
        self,
        scoring: Any,
        predictor: LinearModel,
        rows: Indices,
        weights: Floats | None,
        models: Models,
    ) -> Floats:
        """Each model's score by a scikit-learn scorer, with `predictor` standing in for it."""
        scorer, X, y = check_scoring(predictor, scoring), rows_of(self.X, rows), self.y[rows]
        options, scores = weights_for(scorer, weights), []
        for predictor.coef_, predictor.intercept_ in zip(
            models.coefs, models.intercepts, strict=True
        ):
            scores.append(scorer(predictor, X, y, **options))
        return np.array(scores)

    def run(
        self, ratios: Sequence[float], grids: Floats, strengths: Floats, keeps_folds: bool = False
    ) -> tuple[int, int]:
        """Set the model's curve, path and fit, and return the place of the winner."""
        n_folds, model = len(self.folds), self.model

        def on_fold(task: int) -> tuple[Floats | None, Models | None]:
            ratio, fold = divmod(task, n_folds)
            if ratio == len(ratios):  # with one ratio, the path on all rows need not wait
                return None, self._checked_path(None, ratios[0], grids[0])
            models = self._checked_path(fold, ratios[ratio], grids[ratio])
            return self.score(fold, models), models if keeps_folds else None

        n_tasks = len(ratios) * n_folds
        progress.expect((n_tasks + 1) * grids.shape[1] * self.n_models)
        scores, paths = zip(*threads.map_tasks(on_fold, n_tasks + (len(ratios) == 1)), strict=True)
        self.fold_paths = paths[:n_tasks]
        model.cv_scores_ = np.reshape(scores[:n_tasks], (len(ratios), n_folds, -1)).transpose(
            0, 2, 1
        )
        ratio, value = choose(model.cv_scores_, strengths, model.one_standard_error)
        whole = (
            paths[-1] if len(ratios) == 1 else self._checked_path(None, ratios[ratio], grids[ratio])
        )
        model.coef_path_, model.intercept_path_ = whole.coefs, whole.intercepts
        model.coef_, model.intercept_ = whole.coefs[value].copy(), whole.intercepts[value].copy()
        model.objective_, model.gap_ = float(whole.objectives[value]), float(whole.gaps[value])
        model.converged_, model.n_iter_ = bool(whole.converged[value]), int(whole.n_iter[value])
        model.best_score_ = float(model.cv_scores_[ratio, value].mean())
        return ratio, value

    def _checked_path(self, fold: int | None, ratio: float, grid: Floats) -> Models:
        models = self.path(fold, ratio, grid)
        if models.complaint:
            self.complaints.append(("" if fold is None else f"In fold {fold}: ") + models.complaint)
        return models

    def complaint(self) -> str:
        return summarise(sorted(self.complaints))

    def train_weights(self, fold: int | None, weights: Floats | None) -> Floats | None:
        return weights if fold is None else self.folds[fold].weights(len(self.y), weights)


def path_models(
    driver: Driver, alphas: Floats, scales: Floats | float = 1.0, starts: Starts | None = None
) -> Models:
    driver.problem.is_one_of_many = True
    path, complaint = fit_path(driver, alphas, None, starts)
    return Models(
        path.coefs,
        path.intercepts,
        scales * path.objectives,
        path.gaps,
        path.converged,
        path.n_iter,
        complaint,
    )
