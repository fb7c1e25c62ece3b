"""Support vector machines with kernels."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin

from fastlin import checks, losses, penalties, progress, threads
from fastlin.arrays import AnyArray, Floats, Indices, MatrixLike
from fastlin.dataset import Dataset
from fastlin.driver import Driver, Seed
from fastlin.estimators import multiclass
from fastlin.estimators.base import warn_of
from fastlin.estimators.calls import fitting, predicting
from fastlin.estimators.inputs import read_targets
from fastlin.estimators.kernel_base import KernelModel
from fastlin.estimators.labels import ClassWeight, Labels, class_weights
from fastlin.kernel import decomposition
from fastlin.kernel.cache import Cache
from fastlin.kernel.decomposition import Box, Solution

SMALL_PAIR = 4000  # rows
NEGLIGIBLE_DUAL = 1e-6  # of the largest; an interior point leaves no exact zeros


class _Machine(KernelModel):
    C: float
    tol: float
    shrinking: bool
    cache_size: float
    max_iter: int

    def _solve(
        self,
        X: MatrixLike,
        weights: Floats | None,
        groups: Sequence[Indices],
        problems: Sequence[tuple[tuple[int, ...], Floats]],
        loss: losses.Loss,
    ) -> list[tuple[Indices, Floats]]:
        """Fit each problem, on some of the groups of rows and with its y. Returns who has a
        coefficient in each, and those coefficients.
        """
        C, tol = (
            checks.check_number("C", self.C, is_open=True),
            checks.check_number("tol", self.tol),
        )
        most = math.inf if self.max_iter == -1 else checks.check_count("max_iter", self.max_iter)
        megabytes, shrinks = (
            checks.check_number("cache_size", self.cache_size),
            checks.check_flag("shrinking", self.shrinking),
        )
        if checks.check_number("degree", self.degree) % 1:
            raise ValueError(f"degree must be an integer; got {self.degree!r}.")
        costs = np.full(X.shape[0], C) if weights is None else C * weights
        whitening, is_linear = None, self.kernel == "linear"
        if is_linear:
            data, models = Dataset.deferred(X), np.empty((len(problems), X.shape[1]))
        elif self.n_components is not None:
            data, whitening = self._on_nystrom_basis(X, weights)
            models = np.empty((len(problems), data.shape[1]))
        # Many small problems have fewer rows than the linear solvers' set-up is worth.
        is_exact = whitening is None and not (
            is_linear and (len(problems) == 1 or 2 * max(map(len, groups)) > SMALL_PAIR)
        )
        if is_exact:
            cache = Cache(self._points(X), groups, megabytes)

        def by_decomposition(k: int) -> tuple[Indices, Solution]:
            gram, rows = cache.gram(problems[k][0])
            y, limits = problems[k][1][rows], costs[rows]
            box = Box(-limits, limits, getattr(loss, "epsilon", 0.0))
            if not loss.is_of_residual:
                box = Box(-limits * (y < 0), limits * (y > 0), 0.0)
            if not is_linear:
                return rows, decomposition.solve(gram, y, box, tol, shrinks, most)
            solution = decomposition.solve(gram, y, box, tol, shrinks, min(most, 100 * len(rows)))
            models[k] = solution.coef @ X[rows]
            return (rows, solution) if solution.converged else on_features(k)

        def on_features(k: int) -> tuple[Indices, Solution]:
            rows = np.sort(np.concatenate([groups[group] for group in problems[k][0]]))
            total, part = (
                float(costs[rows].sum()),
                data if len(rows) == X.shape[0] else data.on_rows(rows),
            )
            driver = Driver(
                part, problems[k][1][rows], loss, penalties.L2(1 / total), costs[rows], tol=tol,
                max_iter=None if most == math.inf else self.max_iter,
            )  # fmt: skip
            fit, found = driver.fit(driver.alpha, None)
            assert found.point is not None
            dual, models[k] = -total * found.point.slopes, fit.coef
            dual[np.abs(dual) <= NEGLIGIBLE_DUAL * np.abs(dual).max()] = 0
            return rows, Solution(
                dual, fit.intercept, total * fit.objective, fit.gap, fit.converged, fit.n_iter
            )

        progress.expect(len(problems))
        solve = by_decomposition if is_exact else on_features
        if 2 * max(map(len, groups)) <= decomposition.SMALL_POINTS:  # they would queue for the GIL
            found = list(map(solve, range(len(problems))))
        else:
            found = threads.map_tasks(solve, len(problems))
        self._describe([solution for _, solution in found], X.shape)
        if whitening is not None:
            self.dual_coef_ = models @ whitening.T
            return []
        if is_linear:
            self._linear = models
        return [
            (rows[solution.coef != 0], solution.coef[solution.coef != 0])
            for rows, solution in found
        ]

    def _describe(self, solutions: Sequence[Solution], shape: tuple[int, int]) -> None:
        self.intercept_ = np.array([solution.intercept for solution in solutions])
        self.n_iter_: Any = np.array([solution.n_steps for solution in solutions])
        self.objective_ = sum(solution.objective for solution in solutions)
        self.gap_ = max(solution.gap for solution in solutions)
        self.converged_ = all(solution.converged for solution in solutions)
        self.fit_status_, self.shape_fit_ = int(not self.converged_), shape

    def _complaint(self) -> str:
        if self.converged_:
            return ""
        cause = (
            "max_iter was reached"
            if 0 < self.max_iter <= np.max(self.n_iter_)
            else "it stalled or was stopped"
        )
        return (
            f"The fit did not converge: {cause}, with a relative gap of {self.gap_:.2e} "
            f"against tol={self.tol:g}. A polynomial kernel needs centred and scaled columns."
        )

    @property
    def support_vectors_(self) -> MatrixLike:
        return self._basis

    @property
    def coef_(self) -> Floats:
        if not hasattr(self, "_linear"):
            raise AttributeError("coef_ is only available when using a linear kernel.")
        return self._linear


class SVC(ClassifierMixin, _Machine):  # type: ignore[misc]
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
    objective_, gap_, converged_, n_iter_, fit_status_, shape_fit_

    Examples
    --------
    >>> from fastlin import SVC
    >>> SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], list("aabb")).predict([[0.1, 0.9]]).tolist()
    ['b']
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-4,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        n_components: int | None = None,
        random_state: Seed | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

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
        counts = np.bincount(
            codes,
            checks.optional_weights(sample_weight, len(codes)),
        )
        self.class_weight_ = class_weights(self.class_weight, self.classes_, counts)
        # As in scikit-learn, a positive score favours the first class, unless there are only two.
        pairs = multiclass.pairs(len(groups))
        signs = [np.where(codes == k, 1.0, -1.0) for k in range(len(groups))]
        problems = [(pair, signs[pair[len(pairs) == 1]]) for pair in pairs]
        with self._team(X, X.shape[0]):
            self._choose_gamma(X, sample_weight)
            found = self._solve(X, labels.weights, groups, problems, losses.Hinge())
        if found:
            support = np.unique(np.concatenate([rows for rows, _ in found]))
            self._keep(X, support[codes[support].argsort(kind="stable")])
            places = np.zeros(len(codes), np.intp)
            places[self.support_] = np.arange(len(support))
            self.dual_coef_ = np.zeros((len(groups) - 1, len(support)))
            for (first, second), (rows, coef) in zip(pairs, found, strict=True):
                self.dual_coef_[np.where(codes[rows] == first, second - 1, first), places[rows]] = (
                    coef
                )
        self.n_support_ = np.bincount(codes[self.support_], minlength=len(groups)).astype(np.int32)
        warn_of(self._complaint())
        return self

    def _combine(self, values: Floats) -> Floats:
        if len(self.dual_coef_) == len(self.intercept_):
            return super()._combine(values)
        n_classes, ends = len(self.classes_), [0, *self.n_support_.cumsum().tolist()]
        shares = np.empty((n_classes, n_classes - 1, len(values)))  # each class's, against another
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


class SVR(RegressorMixin, _Machine):  # type: ignore[misc]
    """Minimises ``C Σ sᵢ max(0, |yᵢ - f(xᵢ) - b| - epsilon) + ‖f‖² / 2``.

    Its other parameters and its attributes are those of `SVC`.

    Examples
    --------
    >>> from fastlin import SVR
    >>> SVR(C=100).fit([[0], [1], [2]], [1000, 1001, 1000]).predict([[1]]).round(6)
    array([1000.9])
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_components: int | None = None,
        random_state: Seed | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, as `LinearRegression.fit` does."""
        X = self._read(X)
        targets = checks.check_vector("y", read_targets(self, y), X.shape[0], "row")
        weights = checks.optional_weights(sample_weight, len(targets))
        used = np.arange(len(targets)) if weights is None else np.flatnonzero(weights)
        with self._team(X, X.shape[0]):
            self._choose_gamma(X, weights)
            found = self._solve(
                X, weights, [used], [((0,), targets)], losses.EpsilonInsensitive(self.epsilon)
            )
        for rows, coef in found:
            self._keep(X, rows)
            self.dual_coef_ = coef[None]
        self.n_support_, self.n_iter_ = (
            np.array([len(self.support_)], np.int32),
            int(self.n_iter_[0]),
        )
        warn_of(self._complaint())
        return self

    @predicting
    def predict(self, X: MatrixLike) -> Floats:
        """``f(x) + b`` for each row."""
        return self._scores(X)[:, 0]
