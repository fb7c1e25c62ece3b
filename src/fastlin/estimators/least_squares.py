"""Least squares: plain, ridge, lasso and the elastic net."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlin import losses, penalties
from fastlin.arrays import Floats, MatrixLike
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.data.dense import DenseDesign
from fastlin.estimators.base import ConvexRegressor, Objective
from fastlin.estimators.coefficients import as_configured_csr
from fastlin.estimators.inputs import sum_of_weights
from fastlin.estimators.parameters import parameters
from fastlin.estimators.paths import enet_path, lasso_path
from fastlin.fitting.driver import Seed
from fastlin.fitting.results import Fit

SQUARED = losses.Squared()


@parameters
class LinearRegression(ConvexRegressor):
    """Ordinary least squares: minimises ``Σ sᵢ (yᵢ - xᵢ·w - b)²``.

    If several w do, it gives the one of least norm.

    Parameters
    ----------
    fit_intercept : bool
    tol : float
        The gap to reach, relative to the objective.
    n_jobs : int, optional
        Threads. By default, the cores that the process may use.
    positive : bool
        Whether to keep the coefficients at or above zero.
    copy_X
        Changes nothing: X is never changed.

    Attributes
    ----------
    coef_ : array of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or array of shape (n_targets,)
    objective_, gap_, converged_
        The objective, a bound on its relative distance from the optimum, and whether that met
        `tol`. For several targets: their sum, their largest, and whether all did.
    rank_, singular_
        The rank and singular values of centred X. Only for dense X without `positive`.

    Examples
    --------
    >>> from fastlin import LinearRegression
    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(6)
    array([7.])
    """

    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False

    _takes_many_targets = True

    def _objectives(self, total_weight: float, n_targets: int) -> Sequence[Objective]:
        return [Objective(SQUARED, None, 2 * total_weight)] * n_targets

    def _describe(self, fits: Sequence[Fit], data: Dataset, weights: Floats | None) -> None:
        for name in "rank_", "_spectrum":
            self.__dict__.pop(name, None)
        if self.positive or not isinstance(data.design, DenseDesign):
            return
        total = sum_of_weights(weights, data.shape[0])
        root = data.centred(None if weights is None else weights / total, self.fit_intercept).root()
        if root is not None:
            self.rank_, self._spectrum = len(root), (root * math.sqrt(total), min(data.shape))

    def _likelihood(self, y: ArrayLike, n_rows: int) -> tuple[losses.Loss, ArrayLike]:
        if self.positive:
            return super()._likelihood(y, n_rows)
        if self.coef_.size > self.coef_.shape[-1]:
            raise ValueError("summary takes one target; fit each on its own.")
        return SQUARED, np.ravel(y)

    @property
    def singular_(self) -> Floats:
        # The fit keeps a factor of X. Its SVD waits until now, as it can take longer than the fit.
        values, count = self._spectrum
        if values.ndim == 2:
            values = np.pad(np.linalg.svdvals(values), (0, max(count - len(values), 0)))
            self._spectrum = values, count
        return values

    def __getstate__(self) -> Any:
        getattr(self, "singular_", None)  # replaces the factor of X by its singular values
        return super().__getstate__()


@parameters
class Ridge(ConvexRegressor):
    """Minimises ``Σ sᵢ (yᵢ - xᵢ·w - b)² + alpha ‖w‖²``.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,)
    fit_intercept, tol, positive, n_jobs
        As in `LinearRegression`.
    max_iter : int, optional
        The most outer iterations.
    random_state : int or generator, optional
        Seeds the order of rows on sparse data. The default is a fixed seed.
    copy_X, solver
        Change nothing.
    verbose : bool
        Whether to show a progress bar, with the gap.

    Attributes
    ----------
    coef_, intercept_, objective_, gap_, converged_
        As in `LinearRegression`.
    n_iter_ : array of shape (n_targets,)
    solver_ : str

    Examples
    --------
    >>> from fastlin import Ridge
    >>> Ridge(alpha=2.0).fit([[-1], [1]], [-3, 3]).coef_.round(6)
    array([1.5])
    """

    alpha: float | ArrayLike = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-6
    solver: str = "auto"
    positive: bool = False
    random_state: Seed | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _takes_many_targets = True

    def _objectives(self, total_weight: float, n_targets: int) -> Sequence[Objective]:
        if np.ndim(self.alpha) == 0:
            alphas = [checks.check_number("alpha", self.alpha)]
        else:
            alphas = checks.check_weights("alpha", self.alpha).tolist()
        if len(alphas) not in (1, n_targets):
            raise ValueError(f"alpha has {len(alphas)} entries, but y has {n_targets} targets.")
        objectives = [
            Objective(SQUARED, penalties.L2(alpha / total_weight), 2 * total_weight)
            for alpha in alphas
        ]
        return objectives * (n_targets // len(alphas))

    def _describe(self, fits: Sequence[Fit], data: Dataset, weights: Floats | None) -> None:
        self.n_iter_, self.solver_ = np.array([fit.n_iter for fit in fits]), fits[0].solver
        if len(fits) == 1:  # scikit-learn flattens a single column of targets here
            self.coef_ = fits[0].coef


@parameters
class ElasticNet(ConvexRegressor):
    """Minimises ``Σ sᵢ (yᵢ - xᵢ·w - b)² / (2 Σ sᵢ) + alpha (r ‖w‖₁ + (1 - r) ‖w‖² / 2)``.

    Parameters
    ----------
    alpha : float
    l1_ratio : float
        r, from 0 to 1.
    fit_intercept, tol, positive, n_jobs
        As in `LinearRegression`.
    max_iter : int
        The most outer iterations.
    warm_start : bool
        Whether to start from the last fit.
    precompute, copy_X, selection, random_state
        Change nothing but, at most, the route to the optimum.
    verbose : bool
        Whether to show a progress bar, with the gap.

    Attributes
    ----------
    coef_, intercept_, objective_, gap_, converged_
        As in `LinearRegression`.
    sparse_coef_ : CSR matrix of shape (n_targets, n_features)
        Or a CSR array, under scikit-learn's ``sparse_interface="sparray"``.
    n_iter_, dual_gap_
        Outer iterations and the absolute gap, for each target if there are several.

    Examples
    --------
    >>> from fastlin import ElasticNet
    >>> ElasticNet(alpha=2.0).fit([[-1], [1]], [-4, 4]).coef_.round(6)
    array([1.5])
    """

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    precompute: Any = False
    max_iter: int = 1000
    copy_X: bool = True
    tol: float = 1e-6
    warm_start: bool = False
    positive: bool = False
    random_state: Seed | None = None
    selection: str = "cyclic"
    n_jobs: int | None = None
    verbose: bool = False

    _takes_many_targets = True
    # `check_input` is an argument of fit, but no metadata to route.
    __metadata_request__fit: ClassVar = {"check_input": "$UNUSED$"}
    path: ClassVar[Any] = staticmethod(enet_path)

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
        **params: Any,
    ) -> Self:
        """Fit the model as `LinearRegression.fit` does. The input is always checked.

        Under metadata routing, `params` go to the callbacks that request them.
        """
        return super().fit(X, y, sample_weight, **params)

    def _objectives(self, total_weight: float, n_targets: int) -> Sequence[Objective]:
        return [Objective(SQUARED, penalties.ElasticNet(self.alpha, self.l1_ratio))] * n_targets

    def _describe(self, fits: Sequence[Fit], data: Dataset, weights: Floats | None) -> None:
        counts, gaps = [fit.n_iter for fit in fits], [fit.gap * fit.objective for fit in fits]
        self.dual_gap_: Any
        if len(fits) == 1:  # scikit-learn flattens a single column of targets here
            self.coef_, self.n_iter_, self.dual_gap_ = fits[0].coef, counts[0], gaps[0]
        else:
            self.n_iter_, self.dual_gap_ = counts, np.array(gaps)

    @property
    def sparse_coef_(self) -> Any:
        return as_configured_csr(np.atleast_2d(self.coef_))


@parameters
class _LassoOrder:
    """scikit-learn's `Lasso`, unlike its `ElasticNet`, has `copy_X` before `max_iter`."""

    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    precompute: Any = False
    copy_X: bool = True


@parameters
class Lasso(ElasticNet, _LassoOrder):
    """Minimises ``Σ sᵢ (yᵢ - xᵢ·w - b)² / (2 Σ sᵢ) + alpha ‖w‖₁``.

    It is `ElasticNet` with ``l1_ratio=1``, and has the same other parameters and attributes.

    Examples
    --------
    >>> from fastlin import Lasso
    >>> Lasso(alpha=1.0).fit([[-1], [1]], [-3, 3]).coef_.round(6)
    array([2.])
    """

    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]

    path = staticmethod(lasso_path)
