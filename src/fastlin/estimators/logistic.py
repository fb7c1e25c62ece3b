"""Models of the probability of each class: logistic regression, other links, and the noisy OR."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from fastlin import losses, penalties
from fastlin.arrays import Floats, MatrixLike
from fastlin.data import checks
from fastlin.estimators.base import Objective
from fastlin.estimators.classifier import ConvexClassifier, Probabilities, penalty_of
from fastlin.estimators.conventions import is_given
from fastlin.estimators.inputs import read_dataset
from fastlin.estimators.labels import ClassWeight, Labels
from fastlin.estimators.parameters import parameters
from fastlin.fitting.driver import Seed
from fastlin.objective.rates import refuse_negative

LINKS: dict[str, losses.Link] = {
    "logit": losses.Logistic(),
    "probit": losses.Probit(),
    "cloglog": losses.CLogLog(),
    "loglog": losses.LogLog(),
    "cauchit": losses.Cauchit(),
}


def read_link(link: str | losses.Link) -> losses.Link:
    """The loss that the parameter `link` means."""
    if isinstance(link, losses.Link):
        return link
    return LINKS[checks.check_choice("link", link, LINKS)]


@parameters
class LogisticRegression(Probabilities, ConvexClassifier):
    """Minimises ``(Σ sᵢ lossᵢ + alpha (r ‖w‖₁ + (1 - r) ‖w‖² / 2)) / Σ sᵢ``.

    The loss is minus the logarithm of the probability that the model gives to the row's class.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        Overrides `l1_ratio`, or with None, the strength.
    alpha : float
        The strength of the penalty. 0 means none.
    C : float, optional
        ``1 / alpha``, to give in place of `alpha`. It may be ``np.inf``.
    l1_ratio : float
        r, from 0 to 1.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"} or fastlin.losses.Link
        How a score becomes the probability of `classes_[1]`. "cloglog" suits data where that class
        is the majority, and "loglog" data where it is rare. "cauchit" and `losses.Gosset` are not
        convex: they start from the logit fit, and reach a stationary point.
    multi_class : {"auto", "multinomial", "ovr", "ovo"}
        For three classes or more. "auto" is "multinomial" for the logit link, and else "ovr".
    class_weight : dict or "balanced", optional
        Multiplies the sample weights sᵢ.
    fit_intercept, tol, max_iter, warm_start, random_state, n_jobs
        As in `ElasticNet`.
    verbose : bool
        Whether to show a progress bar, with the gap.
    dual, intercept_scaling, solver
        Change nothing.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    coef_, intercept_ : arrays of shape (n_models, n_features) and (n_models,)
        One model for two classes, one per pair of classes for "ovo", and else one per class.
    objective_, gap_, converged_, n_iter_
        As in `LinearRegression`.
    solver_ : str
        The solver of fastlin's that finished the fit, or the first of several fits.

    Examples
    --------
    >>> from fastlin import LogisticRegression
    >>> model = LogisticRegression(alpha=0).fit([[0]] * 4 + [[1]] * 4, list("aaabbbba"))
    >>> model.predict_proba([[1]]).round(6)
    array([[0.25, 0.75]])
    """

    penalty: str | None = "deprecated"
    _: KW_ONLY
    alpha: float = 1.0
    C: float | str = "deprecated"
    l1_ratio: float | None = 0.0
    link: str | losses.Link = "logit"
    multi_class: str = "auto"
    dual: bool | str = "deprecated"
    tol: float = 1e-6
    fit_intercept: bool = True
    intercept_scaling: float | str = "deprecated"
    class_weight: ClassWeight = None
    random_state: Seed | None = None
    solver: str = "auto"
    max_iter: int = 1000
    verbose: int = 0
    warm_start: bool = False
    n_jobs: int | None = None

    def _loss(self) -> losses.Link:
        return read_link(self.link)

    def _scheme(self, n_classes: int) -> str:
        name = checks.check_choice(
            "multi_class", self.multi_class, ("auto", "multinomial", "ovr", "ovo")
        )
        is_logit = self._loss() == losses.Logistic()
        if name == "multinomial" and n_classes > 2 and not is_logit:
            raise ValueError("multi_class='multinomial' needs link='logit'; use 'ovr' or 'ovo'.")
        return name if name != "auto" else "multinomial" if is_logit else "ovr"

    def _inverse_strength(self) -> Any:
        """C, from whichever of `alpha` and `C` is given."""
        alpha = checks.check_number("alpha", self.alpha)
        if not is_given(self.C):
            return 1 / alpha if alpha else math.inf
        if alpha != 1:
            raise ValueError(f"Give alpha or C, but not both; got alpha={alpha} and C={self.C!r}.")
        return self.C

    def _objective(self, total_weight: float) -> Objective:
        penalty = penalty_of(self.penalty, self._inverse_strength(), self.l1_ratio, total_weight)
        return Objective(self._loss(), penalty)

    def _certify(self, fits: Sequence[Any], scales: Sequence[float] | None = None) -> None:
        super()._certify(fits, scales)
        self.solver_ = fits[0].solver

    def _likelihood(self, y: ArrayLike, n_rows: int) -> tuple[losses.Loss, ArrayLike]:
        is_penalised = self.penalty is not None and self._inverse_strength() < math.inf
        if is_penalised or self._loss().is_of_rate:
            return super()._likelihood(y, n_rows)
        if len(self.classes_) > 2 or self.class_weight is not None:
            raise ValueError("summary takes two classes, with no class_weight.")
        if not self.converged_:
            raise ValueError("summary refuses a fit that did not converge, as under separation.")
        return self._loss(), Labels.among(self.classes_, self, y, None, n_rows).signs(1, 0)


@parameters
class NoisyOrClassifier(Probabilities, ConvexClassifier):
    """Each cause that is present makes the outcome happen with its own, independent probability.

    ``P(y = classes_[1]) = 1 - (1 - leak) Π (1 - pⱼ)^xⱼ = 1 - exp(-x·w - b)``, with X, w, b ≥ 0.
    It minimises the mean of minus the log-likelihood, plus the penalty of `ElasticNet`.

    Parameters
    ----------
    alpha, l1_ratio : float
    fit_intercept : bool
        Whether there is a leak: a chance of the outcome when no cause is present.
    multi_class : {"ovr", "ovo"}
    class_weight, tol, max_iter, warm_start, n_jobs
        As in `LogisticRegression`.
    verbose : bool
        Whether to show a progress bar, with the gap.

    Attributes
    ----------
    cause_probabilities_ : array of shape (n_features,)
        pⱼ, the chance that one unit of cause j is enough. With several models, a row for each.
    leak_ : float, or an array if there are several models
    classes_, coef_, intercept_, objective_, gap_, converged_, n_iter_
        As in `LogisticRegression`.

    Examples
    --------
    >>> from fastlin import NoisyOrClassifier
    >>> model = NoisyOrClassifier().fit([[0]] * 4 + [[1]] * 4, [0, 0, 1, 1, 0, 1, 1, 1])
    >>> model.cause_probabilities_.round(6), round(model.leak_, 6)
    (array([0.5]), 0.5)
    """

    alpha: float = 0.0
    _: KW_ONLY
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    multi_class: str = "ovr"
    class_weight: ClassWeight = None
    tol: float = 1e-6
    max_iter: int = 1000
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.classifier_tags.poor_score = True
        return tags

    def _loss(self) -> losses.Link:
        return losses.NoisyOr()

    def _objective(self, total_weight: float) -> Objective:
        return Objective(self._loss(), penalties.ElasticNet(self.alpha, self.l1_ratio))

    def _few_scores(self, X: MatrixLike) -> None:
        """There is no shortcut, as `_scores_of` must refuse negative entries."""

    def _scores_of(self, X: MatrixLike, coef: Floats) -> Floats:
        scores = super()._scores_of(X, coef)
        refuse_negative(read_dataset(X))
        return scores

    @property
    def cause_probabilities_(self) -> Floats:
        chances: Floats = -np.expm1(-self.coef_)
        return chances[0] if len(chances) == 1 else chances

    @property
    def leak_(self) -> Floats | float:
        chances: Floats = -np.expm1(-self.intercept_)
        return float(chances[0]) if len(chances) == 1 else chances
