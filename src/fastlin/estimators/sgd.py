"""Linear models trained by stochastic gradient descent, in memory or on a stream."""

from dataclasses import KW_ONLY
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from fastlin import losses
from fastlin.arrays import Floats, MatrixLike
from fastlin.data import checks
from fastlin.estimators.base import LinearRegressor, warn_of
from fastlin.estimators.calls import fitting
from fastlin.estimators.classifier import LinearClassifier, ProbabilityMethods
from fastlin.estimators.coefficients import Sparsifiable
from fastlin.estimators.inputs import read_checked_targets, read_features
from fastlin.estimators.labels import ClassWeight, Labels
from fastlin.estimators.parameters import parameters
from fastlin.estimators.sgd_base import REGRESSION_LOSSES, StochasticModel
from fastlin.solvers.stochastic.run import Run


@parameters
class SGDRegressor(LinearRegressor, StochasticModel, Sparsifiable):
    """Descends ``Σ sᵢ loss(yᵢ, xᵢ·w + b) / n + alpha (r ‖w‖₁ + (1 - r) ‖w‖² / 2)``, row by row.

    Parameters
    ----------
    loss : {"squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"}
    penalty : {"l2", "l1", "elasticnet", None}
        Sets r to 0, 1 or `l1_ratio`, or leaves the penalty out.
    alpha, l1_ratio : float
    epsilon : float
        Where Huber's loss turns straight, or up to where the insensitive losses are zero.
    learning_rate : {"auto", "constant", "optimal", "invscaling", "adaptive"}
        "auto" needs no scaling of X or y. The others are scikit-learn's schedules, with `eta0` and
        `power_t`, and raise a ValueError if they diverge.
    max_iter : int
        The most passes.
    tol : float or None
        The fit stops once `n_iter_no_change` passes in a row improve the objective by less than
        this share of it. With `early_stopping` it follows the score on `validation_fraction` of
        the rows instead.
    average : bool or int
        Whether to return the mean of the models along the way, or from which step.
    shuffle, fit_intercept, warm_start : bool
    random_state : int or generator, optional
        The default is a fixed seed.
    n_jobs : int, optional
    verbose : bool
        Whether to show a progress bar, with the gap.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (n_features,) and (1,)
    n_iter_, t_
        The passes of the last call, and one more than the steps so far.
    objective_, gap_
        The objective, and a bound on its relative distance from the optimum, which is often loose.
        Both are NaN after `partial_fit`.
    converged_ : bool
        False if `max_iter` cut the fit short.

    Examples
    --------
    >>> from fastlin import SGDRegressor
    >>> X = [[1000.0 * k] for k in range(200)]
    >>> SGDRegressor().fit(X, range(200)).predict([[50_000.0]]).round(1)
    array([50.])
    """

    _: KW_ONLY
    warm_start: bool = False
    average: bool | int = False

    _LOSSES = REGRESSION_LOSSES

    @fitting
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the model, from zero or from the given start."""
        X = read_features(self, X, is_fit=True)
        runs = self._start_runs(1, coef_init, intercept_init)
        warn_of(self._learn(X, y, sample_weight, runs, is_partial=False))
        return self

    @fitting
    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take one pass over these rows, and keep none of them.

        It goes on from `coef_` and `intercept_`, also if they were assigned or edited. A category
        that is new in this batch gets a coefficient.
        """
        X, runs = self._resume(X, 1)
        self._learn(X, y, sample_weight, runs, is_partial=True)
        return self

    def _dense_coef(self) -> Floats:
        return super()._dense_coef().ravel()  # a sparse matrix has two dimensions

    def _learn(
        self,
        X: MatrixLike,
        y: ArrayLike,
        weights: ArrayLike | None,
        runs: list[Run],
        is_partial: bool,
    ) -> str:
        targets = read_checked_targets(self, y, X.shape[0])
        checked = checks.optional_weights(weights, X.shape[0])
        complaint = self._train(X, runs, lambda _: targets, checked, is_partial)
        self.coef_ = self.coef_[0]
        return complaint

    def _merit(self, targets: Floats, scores: Floats, weights: Floats) -> float:
        spread = weights @ (targets - np.average(targets, weights=weights)) ** 2
        return float(1 - weights @ (targets - scores) ** 2 / (spread or 1.0))


def _has_probabilities(model: SGDClassifier) -> bool:
    return model.loss in ("log_loss", "modified_huber")


@parameters
class SGDClassifier(LinearClassifier, StochasticModel):
    """`SGDRegressor` for classes, one against the rest if there are more than two.

    Parameters
    ----------
    loss : {"hinge", "log_loss", "modified_huber", "squared_hinge"}, or one for regression
    class_weight : dict or "balanced", optional
        Multiplies the sample weights.
    multi_class : {"ovr", "ovo"}
    **others
        As in `SGDRegressor`. Early stopping follows the accuracy. Under "auto", a fit on under 100
        rows waits up to 100 passes for a gain while it misclassifies some.

    Attributes
    ----------
    classes_, coef_, intercept_
        As in `LogisticRegression`.
    n_iter_, t_, objective_, gap_, converged_
        As in `SGDRegressor`.

    Examples
    --------
    >>> from fastlin import SGDClassifier
    >>> model = SGDClassifier()
    >>> for _ in range(20):
    ...     _ = model.partial_fit([[1990], [2020]], ["old", "new"], classes=["old", "new"])
    >>> model.predict([[1980], [2030]]).tolist()
    ['old', 'new']
    """

    loss: str = "hinge"
    _: KW_ONLY
    power_t: float = 0.5
    class_weight: ClassWeight = None
    multi_class: str = "ovr"
    warm_start: bool = False
    average: bool | int = False

    _LOSSES: ClassVar = {
        "hinge": lambda epsilon: losses.Hinge(),
        "log_loss": lambda epsilon: losses.Logistic(),
        "modified_huber": lambda epsilon: losses.ModifiedHuber(),
        "squared_hinge": lambda epsilon: losses.SquaredHinge(),
        **REGRESSION_LOSSES,
    }

    @fitting
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the model, from zero or from the given start."""
        X = read_features(self, X, is_fit=True)
        labels = Labels.read(self, y, sample_weight, X.shape[0])
        pairs = self._adopt_classes(labels.classes)
        runs = self._start_runs(len(pairs), coef_init, intercept_init)
        complaint = self._train(
            X,
            runs,
            lambda k: labels.signs(*pairs[k]),
            labels.weights,
            is_partial=False,
            strata=labels.codes,
        )
        warn_of(complaint)
        return self

    @fitting
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Take one pass over these rows, and keep none. The first call must list `classes`."""
        is_first = not hasattr(self, "classes_")
        if is_first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        given = self.classes_ if classes is None else checks.complete_array("classes", classes)
        known = np.unique(given)
        if not (is_first or np.array_equal(known, self.classes_)):
            raise ValueError(
                f"classes is {known.tolist()}, but was {np.asarray(self.classes_).tolist()} before."
            )
        if len(known) < 2:
            raise ValueError(f"classes has only one class ({known.tolist()}); two are needed.")
        pairs = self._adopt_classes(known)
        X, runs = self._resume(X, len(pairs))
        labels = Labels.among(known, self, y, sample_weight, X.shape[0])
        self._train(X, runs, lambda k: labels.signs(*pairs[k]), labels.weights, is_partial=True)
        return self

    def _row_weights(self, targets: Floats, weights: Floats) -> Floats:
        """A one-vs-one model gives no weight to the rows of other classes, whose target is 0."""
        return np.asarray(weights * (targets != 0))

    def _merit(self, targets: Floats, scores: Floats, weights: Floats) -> float:
        return float(weights @ (targets * scores > 0) / (weights.sum() or 1.0))

    predict_proba = available_if(_has_probabilities)(ProbabilityMethods.predict_proba)
    predict_log_proba = available_if(_has_probabilities)(ProbabilityMethods.predict_log_proba)

    def _log_odds(self, scores: Floats) -> Floats:
        if self.loss == "log_loss":
            return scores
        # The modified Huber loss has P(+1) = (1 + z) / 2. The clip keeps its log-odds finite.
        return 2 * np.arctanh(np.clip(scores, -1 + 1e-16, 1 - 1e-16))
