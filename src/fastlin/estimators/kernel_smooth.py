"""Kernel models with smooth losses: ridge and logistic regression."""

import functools
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import pairwise

from fastlin import losses
from fastlin.arrays import AnyArray, Floats, Indices, MatrixLike
from fastlin.data import checks
from fastlin.estimators import multiclass
from fastlin.estimators.base import ClassifierScore, RegressorScore, warn_of
from fastlin.estimators.calls import fitting, predicting
from fastlin.estimators.classifier import ProbabilityMethods
from fastlin.estimators.inputs import read_checked_targets, read_dataset
from fastlin.estimators.kernel_base import OTHERS, KernelModel
from fastlin.estimators.labels import ClassWeight, Labels
from fastlin.estimators.least_squares import Ridge
from fastlin.estimators.logistic import LogisticRegression
from fastlin.estimators.parameters import parameters
from fastlin.fitting.driver import Seed
from fastlin.kernel import ridge
from fastlin.kernel.expanded import Span
from fastlin.kernel.polynomial import Expansion
from fastlin.kernel.triangle import Triangle, refuse_too_large

ILL_CONDITIONED = (
    "The kernel matrix is too ill-conditioned, and leaves a relative gap of {:.2e}. Centre and "
    "scale X, or strengthen the penalty."
)
RIDGE_TOL = 1e-6  # a relative gap; `KernelRidge` has no `tol`, so it takes the default of `Ridge`
JITTER = 1e-12  # of each diagonal entry, added so that a matrix with equal rows can be factored
SMALLEST_GAP = 1e-9  # relative; the jitter and rounding may leave this much, whatever `tol` is


@parameters
class KernelRidge(RegressorScore, KernelModel):
    """Minimises ``Σ sᵢ (yᵢ - f(xᵢ) - b)² + alpha ‖f‖²``.

    An exact fit holds about 5 n² bytes, and is refused if they are not free.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,)
    kernel : str or callable
        Those of `SVC`, or "laplacian", "cosine", "chi2" or "additive_chi2". As in scikit-learn, a
        callable takes two single rows, and `kernel_params`.
    gamma : float or "scale", default: ``1 / n_features``
    fit_intercept : bool
        Whether b is free. By default it is 0.
    degree, coef0, n_components, random_state, n_jobs
        As in `SVC`.

    Attributes
    ----------
    X_fit_, support_
        The rows that have a coefficient, and their numbers: all, or the Nyström basis.
    dual_coef_ : array of shape (n_rows,) or (n_rows, n_targets)
    intercept_, objective_, gap_, converged_
        As in `LinearRegression`.

    Examples
    --------
    >>> from fastlin import KernelRidge
    >>> model = KernelRidge(1e-9, kernel="poly", degree=2).fit([[0], [1], [2]], [0, 1, 4])
    >>> model.predict([[3]]).round(4)
    array([9.])
    """

    alpha: float | ArrayLike = 1
    _: KW_ONLY
    kernel: Any = "linear"
    gamma: float | str | None = None
    degree: float = 3
    coef0: float = 1
    kernel_params: Mapping[str, Any] | None = None
    fit_intercept: bool = False
    n_components: int | None = None
    random_state: Seed | None = None
    n_jobs: int | None = None

    _KERNELS = (*KernelModel._KERNELS, *OTHERS)
    _MOST_STIFFNESS = 1e10  # up to here, predictions keep about six digits
    _takes_many_targets = True

    def _function(self) -> Any:
        if callable(self.kernel):
            return functools.partial(
                pairwise.pairwise_kernels, metric=self.kernel, **self.kernel_params or {}
            )
        return super()._function()

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, as `LinearRegression.fit` does."""
        X = self._read(X)
        targets = read_checked_targets(self, y, X.shape[0], many=True)
        Y = targets.reshape(len(targets), -1)
        weights = checks.check_sample_weight(1 if sample_weight is None else sample_weight, len(Y))
        alphas = checks.check_weights("alpha", np.atleast_1d(self.alpha))
        if len(alphas) not in (1, Y.shape[1]):
            raise ValueError(f"alpha has {len(alphas)} entries, but y has {Y.shape[1]} targets.")
        linear = Ridge(
            alphas,
            fit_intercept=checks.check_flag("fit_intercept", self.fit_intercept),
            n_jobs=self.n_jobs,
        )
        alphas, used = np.broadcast_to(alphas, Y.shape[1]), np.flatnonzero(weights)
        total_cost = float(weights.sum()) / float(alphas.min()) if alphas.all() else np.inf
        with self._kernel_team(X, len(Y)):
            self._choose_gamma(X, sample_weight)
            self._keep(X, np.arange(len(Y)))
            if self.kernel == "linear" and alphas.all():
                data = read_dataset(X)
                linear._fit_rows(data, Y, weights)
                self._linear = linear.coef_.reshape(*targets.shape[1:], -1)
                errors = Y - linear._scores_of(data, linear.coef_).reshape(Y.shape)
                coef = weights[:, None] * errors / alphas
                self._adopt_linear(linear)
            elif expansion := self._expansion(X, used, total_cost, self.fit_intercept):
                coef = self._fit_expanded(X, Y, weights, alphas, expansion)
            elif self.n_components is not None:
                features, whitening = self._on_nystrom_basis(X, used)
                coef = whitening @ np.atleast_2d(linear._fit_rows(features, Y, weights).coef_).T
                self._adopt_linear(linear)
            else:
                coef = self._fit_exactly(X, Y, weights, alphas)
        self.dual_coef_ = coef.reshape(-1, *targets.shape[1:])
        self.intercept_ = self.intercept_.reshape(targets.shape[1:])[()]
        return self

    def _fit_expanded(
        self, X: MatrixLike, Y: Floats, weights: Floats, alphas: Floats, expansion: Expansion
    ) -> Floats:
        used, coef = np.flatnonzero(weights), np.zeros(Y.shape)
        basis = None if self.n_components is None else self._draw_basis(X, used)
        span = Span(expansion, X, used, basis, self.fit_intercept, bool(alphas.all()))
        solutions = [
            span.fit(y, losses.Squared(), weights[used], alpha, RIDGE_TOL)
            for y, alpha in zip(Y[used].T.copy(), alphas.tolist(), strict=True)
        ]
        warn_of(self._adopt_expansion(X, expansion, solutions))
        self.objective_ *= 2  # the engine's squared loss has a factor of 1/2
        dual_coef = np.hstack([found.dual_coef for found in solutions])
        if basis is not None:
            return dual_coef
        coef[used] = dual_coef
        return coef

    def _fit_exactly(self, X: MatrixLike, Y: Floats, weights: Floats, alphas: Floats) -> Floats:
        used, coef = np.flatnonzero(weights), np.zeros(Y.shape)
        points = self._points(X).take(used)
        self.intercept_, objectives, gaps = np.zeros((3, Y.shape[1]))
        for alpha in np.unique(alphas):
            own = np.flatnonzero(alphas == alpha)
            found = ridge.solve(
                points, Y[np.ix_(used, own)], weights[used], alpha, self.fit_intercept
            )
            coef[np.ix_(used, own)], self.intercept_[own], objectives[own], gaps[own] = found
        self.objective_, self.gap_ = float(objectives.sum()), float(gaps.max())
        self.converged_ = self.gap_ <= RIDGE_TOL
        if not self.converged_:
            warn_of(ILL_CONDITIONED.format(self.gap_))
        return coef

    @property
    def X_fit_(self) -> MatrixLike:
        return self._public_basis()

    def _combine(self, values: Floats) -> Floats:
        return np.asarray(values @ self.dual_coef_)

    @predicting
    def predict(self, X: MatrixLike) -> Floats:
        """``f(x) + b`` for each row."""
        return self._scores(X)


@parameters
class KernelLogisticRegression(ClassifierScore, KernelModel, ProbabilityMethods):
    """Minimises ``(Σ sᵢ lossᵢ + ‖f‖² / (2 C)) / Σ sᵢ``, for the logistic or multinomial loss.

    An exact fit holds up to 24 n² bytes, and is refused if they are not free.

    Parameters
    ----------
    C, tol, max_iter, fit_intercept, class_weight, n_jobs
        As in `LogisticRegression`.
    kernel, gamma, degree, coef0, n_components, random_state
        As in `SVC`. Of a kernel that is not positive definite, it uses the part that is.
    verbose : bool
        Whether to show a progress bar, with the gap.

    Attributes
    ----------
    support_, dual_coef_ : arrays of shape (n_rows,) and (n_models, n_rows)
        The numbers of the rows that have a coefficient, and the coefficients.
    classes_, intercept_, objective_, gap_, converged_, n_iter_
        As in `LogisticRegression`.

    Examples
    --------
    >>> from fastlin import KernelLogisticRegression
    >>> model = KernelLogisticRegression(C=100).fit([[0], [1], [2]], ["out", "in", "out"])
    >>> model.predict([[1.1], [1.9]]).tolist()
    ['in', 'out']
    """

    _: KW_ONLY
    C: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    tol: float = 1e-6
    max_iter: int = 1000
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    n_components: int | None = None
    random_state: Seed | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _MOST_STIFFNESS = 1e8  # past it, the jitter costs more than the default tolerance

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, as `LogisticRegression.fit` does."""
        X = self._read(X)
        self.classes_, codes, weights = labels = Labels.read(self, y, sample_weight, X.shape[0])
        C = checks.check_number("C", self.C, is_open=True)
        linear = LogisticRegression(
            C=C,
            tol=checks.check_number("tol", self.tol) / 2,  # the other half is for the jitter
            max_iter=self.max_iter,
            fit_intercept=checks.check_flag("fit_intercept", self.fit_intercept),
            n_jobs=self.n_jobs,
        )
        used = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
        shares = np.ones(len(used)) if weights is None else weights[used]
        with self._kernel_team(X, len(codes)):
            self._choose_gamma(X, sample_weight)
            if self.kernel == "linear":
                self._linear = linear._fit_rows(X, labels).coef_
                self._keep(X, used[:0])
                self.dual_coef_ = self._linear[:, :0]
            elif expansion := self._expansion(X, used, C * shares.sum(), self.fit_intercept):
                return self._fit_expanded(X, used, codes[used], shares, expansion)
            elif self.n_components is None and (factor := self._factor(X, used)) is not None:
                self._keep(X, used)
                own = Labels(self.classes_, codes[used], None if weights is None else shares)
                linear._fit_rows(factor.lower(), own)
                self.dual_coef_ = factor.solve_upper(linear.coef_.T).T
                self._recertify(linear, X, codes, weights)
            else:
                if stiffness := self._stiffness(X, used, C * shares.sum()):
                    stiffness.refuse_whitening()
                features, whitening = self._on_nystrom_basis(X, used)
                self.dual_coef_ = linear._fit_rows(features, labels).coef_ @ whitening.T
        self.n_iter_ = linear.n_iter_
        self._adopt_linear(linear)
        return self

    def _fit_expanded(
        self, X: MatrixLike, used: Indices, codes: Indices, weights: Floats, expansion: Expansion
    ) -> Self:
        self._keep(X, used)
        basis = None if self.n_components is None else self._draw_basis(X, used)
        is_binary = len(self.classes_) == 2
        found = Span(expansion, X, used, basis, self.fit_intercept).fit(
            2.0 * codes - 1 if is_binary else 1.0 * codes,
            losses.Logistic() if is_binary else losses.Multinomial(),
            weights,
            1 / self.C,
            self.tol,
            self.max_iter,
        )
        self.dual_coef_, self.n_iter_ = found.dual_coef.T, np.array([found.n_iter])
        warn_of(self._adopt_expansion(X, expansion, [found]))
        self.objective_ /= float(weights.sum())
        return self

    def _recertify(
        self, linear: Any, X: MatrixLike, codes: AnyArray, weights: Floats | None
    ) -> None:
        """Measure the model on the kernel itself. The jitter can only have lowered the bound."""
        rows = self.support_.astype(np.intp)
        points = self._points(X).take(rows)
        values = points.multiply(points, self.dual_coef_.T)
        scores = values + linear.intercept_
        weights = np.ones(len(rows)) if weights is None else weights[rows]
        logs = multiclass.probabilities(scores[:, 0] if scores.shape[1] == 1 else scores, True)
        loss = -weights @ logs[np.arange(len(rows)), codes[rows]]
        norm = np.vdot(values.T, self.dual_coef_)
        bound = linear.objective_ * (1 - linear.gap_)
        linear.objective_ = float((loss + abs(norm) / (2 * self.C)) / weights.sum())
        linear.gap_ = max(1 - bound / linear.objective_, 0.0)
        if linear.converged_ and linear.gap_ > max(self.tol, SMALLEST_GAP):
            linear.converged_ = False
            warn_of(ILL_CONDITIONED.format(linear.gap_))

    def _factor(self, X: MatrixLike, rows: AnyArray) -> Triangle | None:
        """The Cholesky factor of the kernel matrix, whose rows are exact features."""
        refuse_too_large(len(rows), n_matrices=3)
        matrix = Triangle(self._points(X).take(rows), np.ones(len(rows)), 0.0)
        return matrix if matrix.factor(JITTER) else None

    @predicting
    def decision_function(self, X: MatrixLike) -> Floats:
        """A score for each class, or for two classes the log-odds of `classes_[1]`."""
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    @predicting
    def predict(self, X: MatrixLike) -> AnyArray:
        """The most probable class."""
        scores = self.decision_function(X)
        return multiclass.labels(self.classes_, scores)

    def _probabilities(self, X: MatrixLike, as_logs: bool) -> Floats:
        return multiclass.probabilities(self.decision_function(X), as_logs)
