"""Linear support vector machines, with a free intercept."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

import numpy as np

from fastlin import losses
from fastlin.arrays import Floats
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.estimators.base import ConvexRegressor, Objective
from fastlin.estimators.classifier import ConvexClassifier, penalty_of
from fastlin.estimators.labels import ClassWeight
from fastlin.estimators.parameters import parameters
from fastlin.fitting.driver import Seed
from fastlin.fitting.results import Fit


def _objective(
    loss: losses.Loss, penalty: str, C: float, l1_ratio: float | None, total_weight: float
) -> Objective:
    checks.check_number("C", C, is_open=True)
    checks.check_choice("penalty", penalty, ("l1", "l2", "elasticnet"))
    if l1_ratio is not None and penalty == "l1" and l1_ratio != 1:
        raise ValueError(f"penalty='l1' contradicts l1_ratio={l1_ratio!r}.")
    name, ratio = (penalty, 0.5) if l1_ratio is None else ("elasticnet", l1_ratio)
    return Objective(loss, penalty_of(name, C, ratio, total_weight), C * total_weight)


@parameters
class LinearSVC(ConvexClassifier):
    """Minimises ``C Σ sᵢ loss(yᵢ (xᵢ·w + b)) + r ‖w‖₁ + (1 - r) ‖w‖² / 2``.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"}
        Sets r to 0, 1 or 0.5, unless `l1_ratio` gives it.
    loss : {"squared_hinge", "hinge"}
    C : float
    l1_ratio : float, optional
    multi_class : {"ovr", "ovo"}
    tol : float, optional
        The relative gap to reach. By default 1e-6, or 1e-4 for the hinge.
    fit_intercept, class_weight, max_iter, warm_start, random_state, n_jobs
        As in `LogisticRegression`.
    verbose : bool
        Whether to show a progress bar, with the gap.
    dual, intercept_scaling
        Change nothing.

    Attributes
    ----------
    classes_, coef_, intercept_, objective_, gap_, converged_, n_iter_
        As in `LogisticRegression`.

    Examples
    --------
    >>> from fastlin import LinearSVC
    >>> model = LinearSVC(loss="hinge").fit([[19], [23]], [0, 1])
    >>> model.coef_.round(4), model.intercept_.round(4)
    (array([[0.5]]), array([-10.5]))
    """

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    dual: bool | str = "auto"
    tol: float | None = None
    C: float = 1.0
    l1_ratio: float | None = None
    multi_class: str = "ovr"
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: ClassWeight = None
    verbose: int = 0
    random_state: Seed | None = None
    max_iter: int = 1000
    warm_start: bool = False
    n_jobs: int | None = None

    def _objective(self, total_weight: float) -> Objective:
        kinds = {"hinge": losses.Hinge, "squared_hinge": losses.SquaredHinge}
        loss = kinds[checks.check_choice("loss", self.loss, kinds)]()
        return _objective(loss, self.penalty, self.C, self.l1_ratio, total_weight)

    def _count(self, n_iter: int) -> int:
        return n_iter


@parameters
class LinearSVR(ConvexRegressor):
    """Minimises ``C Σ sᵢ loss(yᵢ - xᵢ·w - b) + r ‖w‖₁ + (1 - r) ‖w‖² / 2``.

    Parameters
    ----------
    epsilon : float
        Residuals up to this size cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}
    l1_ratio : float
        r, from 0 to 1.
    tol : float, optional
        The relative gap to reach. By default 1e-4, or 1e-6 for the squared loss.
    C, fit_intercept, max_iter, warm_start, random_state, n_jobs
        As in `LinearSVC`.
    verbose : bool
        Whether to show a progress bar, with the gap.
    dual, intercept_scaling
        Change nothing.

    Attributes
    ----------
    coef_, intercept_, objective_, gap_, converged_, n_iter_
        As in `LinearRegression`, but `intercept_` has shape (1,).

    Examples
    --------
    >>> from fastlin import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2]], [1000, 1001, 1002]).predict([[3]]).round(4)
    array([1003.])
    """

    _: KW_ONLY
    epsilon: float = 0.0
    tol: float | None = None
    C: float = 1.0
    l1_ratio: float = 0.0
    loss: str = "epsilon_insensitive"
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    dual: bool | str = "auto"
    verbose: int = 0
    random_state: Seed | None = None
    max_iter: int = 1000
    warm_start: bool = False
    n_jobs: int | None = None

    def _objectives(self, total_weight: float, n_targets: int) -> Sequence[Objective]:
        kinds = {
            "epsilon_insensitive": losses.EpsilonInsensitive,
            "squared_epsilon_insensitive": losses.SquaredEpsilonInsensitive,
        }
        loss = kinds[checks.check_choice("loss", self.loss, kinds)](self.epsilon)
        return [_objective(loss, "elasticnet", self.C, self.l1_ratio, total_weight)]

    def _describe(self, fits: Sequence[Fit], data: Dataset, weights: Floats | None) -> None:
        self.n_iter_, self.intercept_ = fits[0].n_iter, np.array([fits[0].intercept])
