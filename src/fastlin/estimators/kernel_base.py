"""What the kernel estimators share: their kernel, the Nyström route, and scoring new rows."""

import functools
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import pairwise
from sklearn.utils import Tags

from fastlin import checks, threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices, MatrixLike
from fastlin.centring import Centred
from fastlin.dataset import Dataset
from fastlin.designs import as_design
from fastlin.estimators.base import Estimator
from fastlin.estimators.inputs import checked_rows, read_features
from fastlin.kernel import nystrom
from fastlin.kernel.points import (
    Formula,
    FormulaPoints,
    FunctionPoints,
    Points,
    TablePoints,
    refuse_overflow,
)
from fastlin.prediction import linear_scores

FORMULAS = "linear", "poly", "polynomial", "rbf", "sigmoid"
OTHERS = "laplacian", "cosine", "chi2", "additive_chi2"
MOST_COMPONENTS = 5000
CONVERTED_ENTRIES = 4_000_000  # of new rows at a time


class KernelModel(Estimator):
    """`_basis` holds the rows that have a coefficient, and `support_` their numbers."""

    _KERNELS: ClassVar[tuple[str, ...]] = (*FORMULAS, "precomputed")
    kernel: Any
    gamma: float | str | None
    degree: float
    coef0: float
    n_components: int | None
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _read(self, X: MatrixLike) -> MatrixLike:
        if not callable(self.kernel):
            checks.check_choice("kernel", self.kernel, self._KERNELS)
        if self.n_components is not None:
            checks.check_number(
                "n_components",
                checks.check_count("n_components", self.n_components),
                1,
                MOST_COMPONENTS,
            )
        rows = checked_rows(read_features(self, X, is_fit=True))
        if self.kernel == "precomputed" and rows.shape[0] != rows.shape[1]:
            raise ValueError(
                f"A precomputed kernel must be a square matrix; X has shape {rows.shape}."
            )
        self.__dict__.pop("_linear", None)
        return rows

    def _team(self, X: MatrixLike, n_points: int) -> Any:
        return threads.team(self._n_threads(), X.shape[0] * n_points // 16)

    def _choose_gamma(self, X: MatrixLike, sample_weight: Any) -> None:
        """Rows count by their weights, so that those act as repeats."""
        gamma = 1 / X.shape[1] if self.gamma in (None, "auto") else self.gamma
        if gamma == "scale":
            shares = None
            if sample_weight is not None:
                shares = checks.check_sample_weight(sample_weight, X.shape[0])
                shares = shares / shares.sum()
            data = Centred(as_design(X), shares, True)
            means = data.means if data.shift is None else data.means + data.shift
            variance = float(np.mean(data.scales**2) + np.var(means - means[0]))
            gamma = 1 / (X.shape[1] * variance) if variance > 1e-300 else 1.0
        self._gamma = checks.check_number("gamma, if it is not 'scale' or 'auto',", gamma)

    def _function(self) -> Any:
        """The kernel on two matrices of rows, unless it has a compiled formula."""
        if callable(self.kernel):
            return self.kernel
        if self.kernel in OTHERS or (str(self.kernel).startswith("poly") and self.degree % 1):
            options = {"gamma": self._gamma, "degree": self.degree, "coef0": self.coef0}
            return functools.partial(
                pairwise.pairwise_kernels, metric=self.kernel, filter_params=True, **options
            )
        return None

    def _points(self, X: MatrixLike) -> Points:
        degree = int(checks.check_number("degree", self.degree, high=1000))
        coef0 = checks.check_number("coef0", self.coef0, -np.inf)
        if self.kernel == "precomputed":
            return TablePoints(X)
        if (function := self._function()) is not None:
            return FunctionPoints(function, X)
        if self.kernel == "linear":
            return FormulaPoints.of(Formula("poly", 1.0, 1, 0.0), X)
        name = self.kernel.replace("polynomial", "poly")
        return FormulaPoints.of(Formula(name, self._gamma, degree, coef0), X)

    def _keep(self, X: MatrixLike, rows: Indices) -> None:
        self.support_ = rows.astype(np.int32)
        self._basis = (
            np.empty((0, 0)) if self.kernel == "precomputed" else X[rows].astype(np.float64)
        )

    def _on_nystrom_basis(self, X: MatrixLike, weights: Floats | None) -> tuple[Dataset, Floats]:
        """The features for a linear model, and what turns its coefficients into dual ones."""
        used = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)
        seed = 0 if self.random_state is None else checks.check_seed(self.random_state)
        count = min(self.n_components or len(used), len(used))
        rows, points = (
            np.sort(np.random.default_rng(seed).choice(used, count, False)),
            self._points(X),
        )
        self._keep(X, rows)
        whitening = nystrom.whitening(basis := points.take(rows))
        return Dataset.around(nystrom.features(points, basis, whitening)), whitening

    def _adopt_certificate(self, linear: Any) -> None:
        self.objective_, self.gap_, self.converged_ = (
            linear.objective_,
            linear.gap_,
            linear.converged_,
        )

    def _combine(self, values: Floats) -> Floats:
        """Scores without the intercept, from a tile of kernel values."""
        return np.asarray(values @ self.dual_coef_.T)

    def _scores(self, X: MatrixLike) -> Floats:
        known = vars(self)
        is_plain = type(X) is np.ndarray and "_basis" in known and "coef_names_" not in known
        if is_plain and self.kernel == "rbf" and "dual_coef_" in known and "_linear" not in known:
            values = kernels.few_rbf_values(X, self._basis, self._gamma)
            if values is not None:
                return np.asarray(self._combine(values) + self.intercept_)
        X = self._new_rows(X, "dual_coef_")
        if hasattr(self, "_linear"):
            return linear_scores(X, self._linear, self.intercept_, self._n_threads())
        X, scores = (
            checked_rows(X),
            np.zeros((X.shape[0], *self._combine(np.zeros((1, len(self.support_)))).shape[1:])),
        )
        if len(self.support_):
            with self._team(X, len(self.support_)):
                self._add_expansion(X, scores)
        return np.asarray(refuse_overflow(scores) + self.intercept_)

    def _add_expansion(self, X: MatrixLike, scores: Floats) -> None:
        basis = self._points(self._basis)
        if isinstance(basis, TablePoints):
            basis = TablePoints(X, self.support_.astype(np.intp))
        width = X.shape[1] if isinstance(self._basis, np.ndarray) else 1 + X.size // X.shape[0]
        step = max(CONVERTED_ENTRIES // width, 64)
        for start in range(0, X.shape[0], step):
            out = scores[start : start + step]
            basis.alike(X[start : start + step]).map_tiles(
                basis,
                lambda a, b, values, out=out: np.copyto(out[a:b], self._combine(values)),  # type: ignore[misc]
            )
