"""Support vector machines with kernels."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlin import losses
from fastlin.arrays import AnyArray, Floats, MatrixLike
from fastlin.data import checks
from fastlin.estimators import multiclass
from fastlin.estimators.base import ClassifierScore, RegressorScore, warn_of
from fastlin.estimators.calls import fitting, predicting
from fastlin.estimators.inputs import read_checked_targets
from fastlin.estimators.kernel_machine import Machine
from fastlin.estimators.labels import ClassWeight, Labels, class_weights
from fastlin.estimators.parameters import parameters
from fastlin.fitting.driver import Seed


@parameters
class SVC(ClassifierScore, Machine):
    """Minimises ``C Σ sᵢ max(0, 1 - yᵢ (f(xᵢ) + b)) + ‖f‖² / 2``, for each pair of classes.

    Parameters
    ----------
    C : float
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable
        A callable takes two matrices of rows.
    degree, coef0
        As in ``(gamma x·z + coef0)^degree`` and ``tanh(gamma x·z + coef0)``.
    gamma : float, "scale" or "auto"
        "scale" is ``1 / (n_features * X.var())``, and "auto" is ``1 / n_features``.
    tol : float
        The duality gap to reach, relative to the objective.
    shrinking : bool
        Whether to set aside, for a while, the rows that are clear of the margin.
    cache_size : float
        Megabytes for kernel rows.
    class_weight : dict or "balanced", optional
    max_iter : int
        The most steps on pairs of rows, or -1 for no limit.
    decision_function_shape : {"ovr", "ovo"}
    n_components : int, optional
        Restricts f to the span of this many random rows, and fits it with the linear engine.
    random_state : int or generator, optional
        Picks those rows. The default is a fixed seed.
    n_jobs : int, optional
    probability
        True is refused; use `CalibratedClassifierCV` or `KernelLogisticRegression`.
    verbose : bool
        Whether to show a progress bar, with the gap.
    break_ties
        Changes nothing: summed scores always break ties.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in scikit-learn. With `n_components`, the support is the basis, and `dual_coef_` has a
        row for each pair of classes.
        The coefficients are dense arrays, also for sparse X.
    objective_, gap_, converged_, n_iter_, fit_status_, shape_fit_
    probA_, probB_
        Empty, as scikit-learn's are without `probability`.

    Examples
    --------
    >>> from fastlin import SVC
    >>> SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], list("aabb")).predict([[0.1, 0.9]]).tolist()
    ['b']
    """

    _: KW_ONLY
    C: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    probability: bool | str = "deprecated"
    tol: float = 1e-4
    cache_size: float = 200
    class_weight: ClassWeight = None
    verbose: bool = False
    max_iter: int = -1
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    n_components: int | None = None
    random_state: Seed | None = None
    n_jobs: int | None = None

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, as `LogisticRegression.fit` does."""
        if self.probability not in (False, "deprecated"):
            raise ValueError(
                "probability=True is not supported; use CalibratedClassifierCV(SVC()), or "
                "KernelLogisticRegression."
            )
        checks.check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        X = self._read(X)
        labels = Labels.read(self, y, sample_weight, X.shape[0])
        self.classes_, codes = labels.classes, labels.codes
        is_used = True if labels.weights is None else labels.weights > 0
        groups = [np.flatnonzero((codes == k) & is_used) for k in range(len(self.classes_))]
        counts = np.bincount(codes, checks.optional_weights(sample_weight, len(codes)))
        self.class_weight_ = class_weights(self.class_weight, self.classes_, counts)
        # As in scikit-learn, a positive score favours the first class, unless there are only two.
        pairs = multiclass.pairs(len(groups))
        signs = [np.where(codes == k, 1.0, -1.0) for k in range(len(groups))]
        problems = [(pair, signs[pair[len(pairs) == 1]]) for pair in pairs]
        with self._kernel_team(X, X.shape[0]):
            self._choose_gamma(X, sample_weight)
            found, complaint = self._solve(X, labels.weights, groups, problems, losses.Hinge())
        if found:
            support = np.unique(np.concatenate([rows for rows, _ in found]))
            self._keep(X, support[codes[support].argsort(kind="stable")])
            places = np.zeros(len(codes), np.intp)
            places[self.support_] = np.arange(len(support))
            # LIBSVM's layout: a support vector has a coefficient against each class but its own.
            self.dual_coef_ = np.zeros((len(groups) - 1, len(support)))
            for (first, second), (rows, coef) in zip(pairs, found, strict=True):
                other = np.where(codes[rows] == first, second - 1, first)
                self.dual_coef_[other, places[rows]] = coef
        self.n_support_ = np.bincount(codes[self.support_], minlength=len(groups)).astype(np.int32)
        warn_of(complaint)
        return self

    @property
    def probA_(self) -> Floats:
        return self.intercept_[:0].copy()  # like any fitted attribute, it is absent before a fit

    probB_ = probA_

    def _combine(self, values: Floats) -> Floats:
        if len(self.dual_coef_) == len(self.intercept_):  # there is a row for each pair
            return super()._combine(values)
        n_classes, ends = len(self.classes_), [0, *self.n_support_.cumsum().tolist()]
        # What the support vectors of each class add to its score against each other class.
        shares = np.empty((n_classes, n_classes - 1, len(values)))
        for k in range(n_classes):
            own = slice(ends[k], ends[k + 1])
            np.matmul(self.dual_coef_[:, own], values[:, own].T, out=shares[k])
        first, second = np.triu_indices(n_classes, 1)
        return np.asarray(shares[first, second - 1] + shares[second, first]).T

    @predicting
    def decision_function(self, X: MatrixLike) -> Floats:
        """The score of `classes_[1]`. For more classes, their votes, or with "ovo" each pair's."""
        scores = self._scores(X)
        if len(self.classes_) == 2:
            return scores[:, 0]
        return (
            scores
            if self.decision_function_shape == "ovo"
            else multiclass.votes(-scores, len(self.classes_))
        )

    @predicting
    def predict(self, X: MatrixLike) -> AnyArray:
        """The class with the most votes."""
        scores = self._scores(X)
        n_classes = len(self.classes_)
        tally = scores[:, 0] if n_classes == 2 else multiclass.votes(-scores, n_classes)
        return multiclass.labels(self.classes_, tally)


@parameters
class SVR(RegressorScore, Machine):
    """Minimises ``C Σ sᵢ max(0, |yᵢ - f(xᵢ) - b| - epsilon) + ‖f‖² / 2``.

    Its other parameters and its attributes are those of `SVC`.

    Examples
    --------
    >>> from fastlin import SVR
    >>> SVR(C=100).fit([[0], [1], [2]], [1000, 1001, 1000]).predict([[1]]).round(6)
    array([1000.9])
    """

    _: KW_ONLY
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    tol: float = 1e-4
    C: float = 1.0
    epsilon: float = 0.1
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool = False
    max_iter: int = -1
    n_components: int | None = None
    random_state: Seed | None = None
    n_jobs: int | None = None

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, as `LinearRegression.fit` does."""
        X = self._read(X)
        targets = read_checked_targets(self, y, X.shape[0])
        weights = checks.optional_weights(sample_weight, len(targets))
        used = np.arange(len(targets)) if weights is None else np.flatnonzero(weights)
        with self._kernel_team(X, X.shape[0]):
            self._choose_gamma(X, weights)
            found, complaint = self._solve(
                X, weights, [used], [((0,), targets)], losses.EpsilonInsensitive(self.epsilon)
            )
        for rows, coef in found:
            self._keep(X, rows)
            self.dual_coef_ = coef[None]
        self.n_support_ = np.array([len(self.support_)], np.int32)
        self.n_iter_ = int(self.n_iter_[0])
        warn_of(complaint)
        return self

    @predicting
    def predict(self, X: MatrixLike) -> Floats:
        """``f(x) + b`` for each row."""
        return self._scores(X)[:, 0]
