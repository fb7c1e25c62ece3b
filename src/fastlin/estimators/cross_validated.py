"""Cross-validation along a path, written once for every model that has a strength to choose."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlin import threads
from fastlin.arrays import AnyArray, Floats, MatrixLike
from fastlin.estimators.base import LinearModel, warn_of
from fastlin.estimators.scoring import Scorer, choose, warn_of_unscored
from fastlin.fitting import progress
from fastlin.fitting.driver import Driver
from fastlin.fitting.many import summarise
from fastlin.fitting.path import Starts, fit_path
from fastlin.selection.folds import Fold


class Models(NamedTuple):
    """The fits along a grid. Each field but `complaint` has an entry for each of its values."""

    coefs: Floats
    intercepts: Floats
    objectives: Floats
    gaps: Floats
    converged: AnyArray
    n_iter: AnyArray
    solvers: Sequence[str]
    complaint: str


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
        """Each model's score on a test fold. Higher is better."""
        raise NotImplementedError

    def scored_by(
        self, scorer: Scorer, predictor: LinearModel, fold: int, models: Models
    ) -> Floats:
        """Each model's score on a test fold, with `predictor` standing in for the model."""
        score, scores = scorer.on_rows(self.X, self.y, self.folds[fold].test), []
        for predictor.coef_, predictor.intercept_ in zip(
            models.coefs, models.intercepts, strict=True
        ):
            scores.append(score(predictor))
        return np.array(scores)

    def run(
        self, ratios: Sequence[float], grids: Floats, strengths: Floats, keeps_folds: bool = False
    ) -> tuple[int, int]:
        """Set the model's scores, path and fit. Returns the winner's place in `grids`."""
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
        model.cv_scores_ = np.reshape(scores[:n_tasks], (len(ratios), n_folds, -1)).swapaxes(1, 2)
        ratio, value, model.best_score_ = choose(
            model.cv_scores_, strengths, model.one_standard_error
        )
        whole = (
            paths[-1] if len(ratios) == 1 else self._checked_path(None, ratios[ratio], grids[ratio])
        )
        model.coef_path_, model.intercept_path_ = whole.coefs, whole.intercepts
        model.coef_, model.intercept_ = whole.coefs[value].copy(), whole.intercepts[value].copy()
        model.objective_, model.gap_ = float(whole.objectives[value]), float(whole.gaps[value])
        model.converged_, model.n_iter_ = bool(whole.converged[value]), int(whole.n_iter[value])
        self.solver = whole.solvers[value]
        return ratio, value

    def _checked_path(self, fold: int | None, ratio: float, grid: Floats) -> Models:
        models = self.path(fold, ratio, grid)
        if models.complaint:
            self.complaints.append(("" if fold is None else f"In fold {fold}: ") + models.complaint)
        return models

    def warn(self) -> None:
        """Warn of the fits that did not converge, and the folds that could not be scored."""
        warn_of(summarise(sorted(self.complaints)))
        warn_of_unscored(self.model.cv_scores_)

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
        [fit.solver for fit in path],
        complaint,
    )
