"""What linear classifiers share: many classes from binary models, and one score for all."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

from fastlin import losses
from fastlin.arrays import AnyArray, Floats, MatrixLike
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.estimators import multiclass
from fastlin.estimators.base import ClassifierScore, LinearModel, Objective, warn_of
from fastlin.estimators.calls import fitting, predicting
from fastlin.estimators.coefficients import Sparsifiable
from fastlin.estimators.inputs import check_entries, read_dataset, read_features, sum_of_weights
from fastlin.estimators.labels import ClassPair, Labels
from fastlin.fitting import progress
from fastlin.fitting.driver import Driver
from fastlin.fitting.many import solve_each
from fastlin.fitting.results import Fit
from fastlin.penalties import ElasticNet, Penalty


def penalty_of(name: str | None, C: float, l1_ratio: float | None, total_weight: float) -> Penalty:
    """The engine's penalty for scikit-learn's `penalty`, `C` and `l1_ratio`."""
    ratio = 0.0 if l1_ratio is None else checks.check_number("l1_ratio", l1_ratio, high=1.0)
    ratios = {"l1": 1.0, "l2": 0.0, "elasticnet": ratio, "deprecated": ratio, None: 0.0}
    ratio = ratios[checks.check_choice("penalty", name, ratios)]
    if C != math.inf:  # noqa: SIM300
        checks.check_number("C", C, is_open=True)
    return ElasticNet(0.0 if name is None else 1 / (C * total_weight), ratio)


class LinearClassifier(ClassifierScore, LinearModel, Sparsifiable):
    multi_class: str

    def _scheme(self, n_classes: int) -> str:
        """How three or more classes are fitted: "ovr", "ovo" or "multinomial"."""
        if self.multi_class == "crammer_singer":
            raise ValueError("multi_class='crammer_singer' is not supported; use 'ovr' or 'ovo'.")
        return checks.check_choice("multi_class", self.multi_class, ("ovr", "ovo"))

    def _adopt_classes(self, classes: AnyArray) -> list[ClassPair]:
        """Note the classes, and return the binary problems that they pose."""
        scheme = self._scheme(len(classes))
        self.classes_, self._fitted_scheme = classes, "binary" if len(classes) == 2 else scheme
        if self._fitted_scheme in ("binary", "ovo"):
            return [(second, first) for first, second in multiclass.pairs(len(classes))]
        return [(code, None) for code in range(len(classes))]

    def _rows_of_pair(
        self, data: Dataset, labels: Labels, pair: ClassPair
    ) -> tuple[Dataset, Floats, Floats | None]:
        """The rows of one binary problem, with their signs and weights."""
        signs, weights = labels.signs(*pair), labels.weights
        if self._fitted_scheme != "ovo":
            return data, signs, weights
        kept = np.flatnonzero(signs)
        return data.on_rows(kept), signs[kept], None if weights is None else weights[kept]

    def _log_odds(self, scores: Floats) -> Floats:
        return scores

    def _model_scores(self, X: MatrixLike) -> Floats:
        if (scores := self._few_scores(X)) is not None:
            return scores
        X = self._new_rows(X, "coef_")
        coef = self._dense_coef()
        return self._scores_of(X, coef[0] if len(coef) == 1 else coef)

    def _decide(self, scores: Floats) -> Floats:
        if getattr(self, "_fitted_scheme", None) == "ovo":
            return multiclass.votes(scores, len(self.classes_))
        return scores

    @predicting
    def decision_function(self, X: MatrixLike) -> Floats:
        """A score for each class, or for two classes that of `classes_[1]` alone."""
        return self._decide(self._model_scores(X))

    @predicting
    def predict(self, X: MatrixLike) -> AnyArray:
        """The class with the largest score."""
        scores = self.decision_function(X)
        return multiclass.labels(self.classes_, scores)

    def _probabilities(self, X: MatrixLike, as_logs: bool) -> Floats:
        scores = self._model_scores(X)
        logits, scheme = self._log_odds(scores), getattr(self, "_fitted_scheme", "multinomial")
        if scheme == "ovo":
            logits = multiclass.coupled_log_probabilities(logits, self._decide(scores))
        elif scheme == "ovr":
            logits = scipy.special.log_expit(logits)
        return multiclass.probabilities(logits, as_logs, self._decide(scores))


class ProbabilityMethods:
    """The public methods of a classifier that has `_probabilities(X, as_logs)`."""

    _probabilities: Callable[..., Floats]

    @predicting
    def predict_proba(self, X: MatrixLike) -> Floats:
        """The probability of each class in `classes_`."""
        return self._probabilities(X, as_logs=False)

    @predicting
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """The logarithm of `predict_proba`, which stays finite where that underflows."""
        return self._probabilities(X, as_logs=True)


class Probabilities(LinearClassifier, ProbabilityMethods):
    """A classifier whose loss is a link. Its decision function gives the log-odds."""

    def _loss(self) -> losses.Link:
        raise NotImplementedError

    def _model_scores(self, X: MatrixLike) -> Floats:
        return self._loss().log_odds(super()._model_scores(X))


class ConvexClassifier(LinearClassifier):
    """A classifier that is a convex loss plus a penalty. A subclass gives `_objective`."""

    def _objective(self, total_weight: float) -> Objective:
        """What the parameters mean: the objective of one binary problem."""
        raise NotImplementedError

    def _so_far(self, step: progress.Step) -> dict[str, Any] | None:
        if step.fit is None or self._fitted_scheme in ("ovr", "ovo"):
            return None
        return {
            "coef_": np.atleast_2d(step.fit.coef),
            "intercept_": np.atleast_1d(step.fit.intercept),
        }

    def _count(self, n_iter: int) -> Any:
        """`n_iter_`, in the shape that scikit-learn's class of the same name gives it."""
        return np.array([n_iter])

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            Labels of any type.
        sample_weight : array of shape (n_samples,), optional
            Integer weights act as repeated rows.
        """
        X = read_features(self, X, is_fit=True)
        return self._fit_rows(X, Labels.read(self, y, sample_weight, X.shape[0]))

    def _fit_rows(self, X: MatrixLike, labels: Labels) -> Self:
        """The fit itself, on arguments that have been read. Kernel models call it on features."""
        pairs = self._adopt_classes(labels.classes)
        with self._team(X.size):
            data = read_dataset(X)
            fit = self._fit_together if self._fitted_scheme == "multinomial" else self._fit_apart
            fits, complaint = fit(data, labels, pairs)
        # Stored by columns, which is how prediction reads several models.
        self.coef_ = np.column_stack([fit.coef.T for fit in fits]).T
        self.intercept_ = np.hstack([fit.intercept for fit in fits])
        self.n_iter_ = self._count(max(fit.n_iter for fit in fits))
        warn_of(complaint)
        return self

    def _fit_together(
        self, data: Dataset, labels: Labels, pairs: list[ClassPair]
    ) -> tuple[list[Fit], str]:
        objective = self._objective(labels.total_weight())._replace(loss=losses.Multinomial())
        driver = self._driver(data, labels.codes, objective, labels.weights)
        is_warm = self._starts(len(pairs), data.shape[1])[0] is not None
        fit = driver.solve((self._dense_coef(), self.intercept_) if is_warm else None)
        self._certify([fit], [objective.scale])
        return [fit], driver.complaint

    def _fit_apart(
        self, data: Dataset, labels: Labels, pairs: list[ClassPair]
    ) -> tuple[list[Fit], str]:
        scales = [1.0] * len(pairs)
        if self._fitted_scheme == "ovo":
            check_entries(data)

        def driver(k: int) -> Driver:
            rows, signs, weights = self._rows_of_pair(data, labels, pairs[k])
            objective = self._objective(sum_of_weights(weights, len(signs)))
            scales[k] = objective.scale
            return self._driver(rows, signs, objective, weights)

        fits, complaint = solve_each(driver, self._starts(len(pairs), data.shape[1]))
        self._certify(fits, scales)
        return fits, complaint
