"""The paths of a classifier on training folds, and their scores on the test folds."""

import copy
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlin import losses
from fastlin.arrays import EPSILON, Floats, MatrixLike
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.estimators.classifier import Probabilities
from fastlin.estimators.cross_validated import Models, PathSearch, path_models
from fastlin.estimators.inputs import check_entries, read_dataset, sum_of_weights
from fastlin.estimators.labels import Labels
from fastlin.estimators.logistic import LogisticRegression
from fastlin.estimators.scoring import Scorer
from fastlin.fitting import progress
from fastlin.fitting.driver import Driver
from fastlin.fitting.many import summarise
from fastlin.selection.fold_steps import FoldSteps, is_worthwhile
from fastlin.selection.folds import Fold, FoldGrams

# The score against a class that a training fold lacks. Its probability, exp(-40), is lost in the
# rounding of the others', yet its log-loss is finite.
ABSENT = 40.0


class ClassifierSearch(PathSearch):
    """The search of a classifier. Its grids hold 1 / C, the `alpha` of `LogisticRegression`."""

    def __init__(
        self,
        model: Any,
        X: MatrixLike,
        labels: Labels,
        folds: Sequence[Fold],
        scorer: Scorer,
    ) -> None:
        super().__init__(model, X, labels.classes[labels.codes], labels.weights, folds)
        self._labels, self._data, self._base = labels, read_dataset(X), model._base()
        self._scorer, self._refused_folds = scorer, set[int]()
        self._base.n_features_in_ = X.shape[1]
        self._pairs = self._base._adopt_classes(labels.classes)
        self.n_models = 1 if self._base._fitted_scheme == "multinomial" else len(self._pairs)
        self._grams: FoldGrams | None = None
        self._whole_paths: dict[tuple[float, int], tuple[Models, FoldSteps]] = {}

    def run(
        self, ratios: Sequence[float], grids: Floats, strengths: Floats, keeps_folds: bool = False
    ) -> tuple[int, int]:
        base, weights = self._base, self._labels.weights
        loss, n_paths = base._objective(1.0).loss, len(ratios) * len(self._pairs)
        if (
            base._fitted_scheme in ("binary", "ovr")
            and isinstance(loss, losses.Link)
            and loss.is_convex
            and grids.all()  # `FoldSteps` works on the logarithms of the strengths
            and is_worthwhile(*self._data.shape, n_paths * len(self.folds) * grids.shape[1])
        ):
            has_intercept = checks.check_flag("fit_intercept", base.fit_intercept)
            zeros = np.zeros(len(self.y))
            self._grams = FoldGrams.of(self._data, zeros, weights, has_intercept, self.folds)
            if self._grams is not None and not self._grams.is_well_conditioned():
                self._grams = None
        if self._grams is None:
            check_entries(self._data)
        else:
            progress.expect((len(self.folds) + 1) * n_paths * grids.shape[1])
            for (ratio, grid), k in itertools.product(
                zip(ratios, grids, strict=True), range(len(self._pairs))
            ):
                self._whole_paths[ratio, k] = self._whole_path(self._grams, k, ratio, grid)
        return super().run(ratios, grids, strengths, keeps_folds)

    def _whole_path(
        self, grams: FoldGrams, k: int, ratio: float, grid: Floats
    ) -> tuple[Models, FoldSteps]:
        """The path of binary model k on all rows, and the Newton steps from it to each fold's."""
        data, _ = grams.training_data(None, self._labels.weights)
        rows = self._base._rows_of_pair(data, self._labels, self._pairs[k])
        driver, alphas, scales = self._driver(rows, ratio, grid)
        models = path_models(driver, alphas, scales)
        return models, FoldSteps(driver, alphas, models.coefs, models.intercepts, grams)

    def _driver(
        self, rows: tuple[Dataset, Any, Floats | None], ratio: float, grid: Floats
    ) -> tuple[Driver, Floats, Floats | float]:
        """A driver, the engine's alphas for this grid, and the scales of the model's objective."""
        data, y, weights = rows
        base, total = copy.copy(self._base), sum_of_weights(weights, len(y))
        vars(base).update(C=1.0, l1_ratio=ratio)
        objective = base._objective(total)
        if base._fitted_scheme == "multinomial":
            objective = objective._replace(loss=losses.Multinomial())
        scales = 1.0 if isinstance(base, LogisticRegression) else total / grid
        return base._driver(data, y, objective, weights), grid / total, scales

    def _binary_path(
        self, fold: int | None, labels: Labels, k: int, ratio: float, grid: Floats
    ) -> Models:
        if self._grams is None:
            rows = self._base._rows_of_pair(self._data, labels, self._pairs[k])
            return path_models(*self._driver(rows, ratio, grid))
        whole, steps = self._whole_paths[ratio, k]
        if fold is None:
            return whole
        data, _ = self._grams.training_data(fold, labels.weights)
        rows = self._base._rows_of_pair(data, labels, self._pairs[k])
        driver, alphas, scales = self._driver(rows, ratio, grid)
        return path_models(driver, alphas, scales, functools.partial(steps.start, fold))

    def path(self, fold: int | None, ratio: float, grid: Floats) -> Models:
        labels = self._labels._replace(weights=self.train_weights(fold, self._labels.weights))
        is_present = np.bincount(labels.codes, labels.weights) > 0
        coefs = np.zeros((len(grid), len(self._pairs), self._data.shape[1]))
        intercepts, parts = np.zeros(coefs.shape[:2]), []
        if self._base._fitted_scheme == "multinomial":
            intercepts[:, ~is_present] = -ABSENT
            if is_present.sum() > 1:
                codes = np.maximum(is_present.cumsum() - 1, 0)[labels.codes]
                parts.append(
                    path_models(*self._driver((self._data, codes, labels.weights), ratio, grid))
                )
                coefs[:, is_present], intercepts[:, is_present] = parts[0][:2]
        else:
            for k, (positive, negative) in enumerate(self._pairs):
                has_negative = (
                    np.delete(is_present, positive).any()
                    if negative is None
                    else is_present[negative]
                )
                if is_present[positive] and has_negative:
                    parts.append(self._binary_path(fold, labels, k, ratio, grid))
                    coefs[:, k], intercepts[:, k] = parts[-1][:2]
                else:
                    intercepts[:, k] = ABSENT * (int(is_present[positive]) - int(has_negative))
        objectives, gaps, converged, n_iter = np.reshape(
            [part[2:6] for part in parts], (-1, 4, len(grid))
        ).transpose(1, 0, 2)
        complaint = summarise([part.complaint for part in parts if part.complaint])
        return Models(
            coefs,
            intercepts,
            objectives.sum(0),
            gaps.max(0, initial=0),
            converged.all(0),
            n_iter.max(0, initial=0),
            parts[0].solvers if parts else (),
            complaint,
        )

    def score(self, fold: int, models: Models) -> Floats:
        rows, codes, predictor = self.folds[fold].test, self._labels.codes, copy.copy(self._base)
        weights = None if self.weights is None else self.weights[rows]
        scoring = self.model._scoring()
        if scoring == "accuracy" or (
            scoring == "neg_log_loss" and isinstance(predictor, Probabilities)
        ):
            # The usual scores, without scikit-learn's checks, which take as long as the fits.
            test, scores = self._data.on_rows(rows), []
            for predictor.coef_, predictor.intercept_ in zip(
                models.coefs, models.intercepts, strict=True
            ):
                if scoring == "accuracy":
                    values = predictor.predict(test) == self.y[rows]
                else:
                    logs = predictor._probabilities(test, as_logs=True)
                    values = np.maximum(logs[np.arange(len(rows)), codes[rows]], np.log(EPSILON))
                scores.append(np.average(values, weights=weights))
            return np.array(scores)
        totals = np.bincount(codes[rows], weights, len(self._labels.classes))
        if totals.all():
            return self.scored_by(self._scorer, predictor, fold, models)
        if np.count_nonzero(totals) == 1 and self._scorer.compares_with_base_rates():
            return np.full(len(models.coefs), np.nan)
        try:
            return self.scored_by(self._scorer.told_of(predictor.classes_), predictor, fold, models)
        except ValueError:  # a metric may need every class; then the other folds decide
            self._refused_folds.add(fold)
            if len(self._refused_folds) == len(self.folds):
                raise
            return np.full(len(models.coefs), np.nan)
