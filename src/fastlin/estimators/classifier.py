"""What linear classifiers share: labels, class weights, and predictions from one score."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from fastlin import checks, threads
from fastlin.arrays import AnyArray, Floats, Indices, MatrixLike
from fastlin.estimators.base import LinearModel, Objective, warn_of
from fastlin.estimators.inputs import read_dataset, read_features, read_labels
from fastlin.many import solve_each
from fastlin.penalties import ElasticNet, Penalty
from fastlin.results import Fit

ClassWeight: TypeAlias = Mapping[Any, float] | str | None


class Labels(NamedTuple):
    classes: AnyArray
    codes: Indices
    """Each row's place in `classes`."""
    weights: Floats | None
    """The sample weights times the class weights."""

    @classmethod
    def read(
        cls, model: Any, y: ArrayLike | None, sample_weight: ArrayLike | None, n_rows: int
    ) -> "Labels":
        """Classes whose rows all have weight zero are left out, as those rows are."""
        classes, codes = read_labels(model, y, n_rows)
        weights = None
        if sample_weight is not None:
            weights = checks.check_sample_weight(sample_weight, n_rows)
        if getattr(model, "class_weight", None) is not None:
            totals = np.bincount(codes, weights, len(classes))
            by_class = class_weights(model.class_weight, classes, totals)[codes]
            weights = by_class if weights is None else by_class * weights
        if weights is not None and not (is_kept := np.bincount(codes, weights) > 0).all():
            classes, codes = classes[is_kept], np.maximum(is_kept.cumsum() - 1, 0)[codes]
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class with positive weight ({classes.tolist()}); two are needed."
            )
        return cls(classes, codes, weights)

    def total_weight(self) -> float:
        return float(len(self.codes) if self.weights is None else self.weights.sum())

    def signs(self, positive: int = 1) -> Floats:
        return 2.0 * (self.codes == positive) - 1


def class_weights(class_weight: ClassWeight, classes: AnyArray, totals: AnyArray) -> Floats:
    """The weight of each class, given the total weight of its rows."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        shares = totals * np.count_nonzero(totals) / totals.sum()
        return 1 / np.where(totals > 0, shares, np.inf)
    if not (class_weight is None or isinstance(class_weight, Mapping)):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {class_weight!r}.")
    given, labels = class_weight or {}, classes.tolist()
    unknown = given.keys() - set(labels)
    if unknown and set(labels) - given.keys():  # a fold may lack a class, but this is a misspelling
        raise ValueError(f"class_weight names {list(unknown)}, but the classes are {labels}.")
    return checks.check_weights("class_weight", [given.get(label, 1.0) for label in labels])


def penalty_of(name: str | None, C: float, l1_ratio: float | None, total_weight: float) -> Penalty:
    """The engine's penalty for scikit-learn's `penalty`, `C` and `l1_ratio`."""
    ratio = 0.0 if l1_ratio is None else checks.check_number("l1_ratio", l1_ratio, high=1.0)
    ratios = {"l1": 1.0, "l2": 0.0, "elasticnet": ratio, "deprecated": ratio, None: 0.0}
    ratio = ratios[checks.check_choice("penalty", name, ratios)]
    if C != math.inf and checks.check_number("C", C) == 0:
        raise ValueError("C must be positive; got 0.")
    return ElasticNet(0.0 if name is None else 1 / (C * total_weight), ratio)


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: AnyArray

    def decision_function(self, X: MatrixLike) -> Floats:
        """A score for each class, or for two classes that of `classes_[1]` alone."""
        X, coef = self._new_rows(X, "coef_"), self.coef_
        return self._scores_of(X, coef[0] if len(coef) == 1 else coef)

    def predict(self, X: MatrixLike) -> AnyArray:
        """The class with the largest score."""
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))


class ConvexClassifier(LinearClassifier):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _objective(self, total_weight: float) -> Objective:
        raise NotImplementedError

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
        labels = Labels.read(self, y, sample_weight, X.shape[0])
        if len(labels.classes) > 2:
            raise ValueError("Only binary classification is supported.")
        objective = self._objective(labels.total_weight())
        with threads.team(self._n_threads(), X.size):
            data = read_dataset(self, X)
            fits, complaint = solve_each(
                lambda _: self._driver(data, labels.signs(), objective, labels.weights),
                self._starts(1, X.shape[1]),
            )
        self.classes_ = labels.classes
        self.coef_ = np.array([fit.coef for fit in fits])
        self.intercept_ = np.array([fit.intercept for fit in fits])
        self.n_iter_ = np.array([fit.n_iter for fit in fits])
        self._certify(fits, [objective.scale])
        warn_of(complaint)
        return self
