"""What the kernel estimators share: their kernel, the Nyström route, and scoring new rows."""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
import sklearn
from sklearn.metrics import pairwise
from sklearn.utils import Tags

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices, MatrixLike
from fastlin.data import checks
from fastlin.data.centring import Centred
from fastlin.data.conversion import as_design
from fastlin.data.dataset import Dataset
from fastlin.data.prediction import linear_scores
from fastlin.estimators.base import Estimator
from fastlin.estimators.inputs import checked_rows, read_features
from fastlin.kernel import expanded, nystrom
from fastlin.kernel.decimals import DecimalModel
from fastlin.kernel.points import (
    Formula,
    FormulaPoints,
    FunctionPoints,
    Points,
    TablePoints,
    refuse_overflow,
)
from fastlin.kernel.polynomial import ExpandedPoints, Expansion, Terms
from fastlin.kernel.stiffness import Stiffness, is_mild

# The kernels that are compiled, and those that only scikit-learn computes.
FORMULAS = "linear", "poly", "polynomial", "rbf", "sigmoid"
OTHERS = "laplacian", "cosine", "chi2", "additive_chi2"
MOST_COMPONENTS = 5000  # rows of a Nyström basis, whose whitening takes time cubic in their number
CONVERTED_ENTRIES = 4_000_000  # of new rows at a time, which bounds their float64 copy at 32 MB
FEWEST_BATCH_ROWS = 64  # however wide X is, as each batch reads the whole basis
VALUES_PER_ENTRY = 16  # kernel values that count as one entry of X, in deciding whether to thread
INDEFINITE = (
    "A negative coef0 makes the kernel indefinite, so that there is no minimum, and the fit has "
    "used its positive part. Centre and scale X, or raise coef0 to 0."
)
UNFINISHED = (
    "Unless it was stopped early, the columns' products are collinear beyond the digits of "
    "float64, and too many for long decimals. Centre and scale X, or lower gamma or degree."
)


class KernelModel(Estimator):
    """A model whose scores are sums of kernel values, with `dual_coef_` as their weights.

    `_basis` holds the rows that have a coefficient, and `support_` their numbers. Where those sums
    would cancel too many digits, predictions come from an equivalent form: the coefficients
    `_linear` of a linear kernel, or the features of a polynomial one, which `_expanded` describes.
    """

    _KERNELS: ClassVar[tuple[str, ...]] = (*FORMULAS, "precomputed")
    _MOST_STIFFNESS: ClassVar[float]
    """The largest `Stiffness` of a polynomial kernel at which its matrix has enough digits."""
    kernel: Any
    gamma: float | str | None
    degree: float
    coef0: float
    n_components: int | None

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
        for name in "_linear", "_expanded":
            self.__dict__.pop(name, None)
        return rows

    def _kernel_team(self, X: MatrixLike, n_points: int) -> AbstractContextManager[None]:
        """Threads for the kernel values between the rows of X and this many points."""
        return self._team(X.shape[0] * n_points // VALUES_PER_ENTRY)

    def _choose_gamma(self, X: MatrixLike, sample_weight: Any) -> None:
        """Set `_gamma`. In the variance for "scale", weights act as repeated rows."""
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

    def _formula(self) -> Formula | None:
        degree = int(checks.check_number("degree", self.degree, high=1000))
        coef0 = checks.check_number("coef0", self.coef0, -np.inf)
        if self.kernel == "precomputed" or self._function() is not None:
            return None
        if self.kernel == "linear":
            return Formula("poly", 1.0, 1, 0.0)
        return Formula(self.kernel.replace("polynomial", "poly"), self._gamma, degree, coef0)

    def _points(self, X: MatrixLike) -> Points:
        if (formula := self._formula()) is not None:
            return FormulaPoints.of(formula, X)
        if self.kernel == "precomputed":
            return TablePoints(X)
        return FunctionPoints(self._function(), X)

    def _stiffness(self, X: MatrixLike, rows: Indices, total_cost: float) -> Stiffness | None:
        formula = self._formula()
        if formula is None or formula.name != "poly" or is_mild(formula, X, len(rows), total_cost):
            return None
        return Stiffness(formula, X, rows, total_cost)

    def _expansion(
        self, X: MatrixLike, rows: Indices, total_cost: float, has_intercept: bool
    ) -> Expansion | None:
        """The form in which to fit a polynomial kernel whose matrix has too few digits."""
        if (stiffness := self._stiffness(X, rows, total_cost)) is None:
            return None
        expansion = stiffness.expansion(self.n_components, has_intercept, self._MOST_STIFFNESS)
        if expansion is None and self.n_components is not None:
            stiffness.refuse_whitening()
        return expansion

    def _adopt_expansion(
        self, X: MatrixLike, expansion: Expansion, solutions: Sequence[expanded.Solution]
    ) -> str:
        """Keep the models and their certificate. Returns the complaint, if there is one."""
        tail_rows = np.unique(np.concatenate([found.tail_rows for found in solutions]))
        n_features, columns = len(expansion.feature_signs()), []
        for found in solutions:
            places = np.r_[:n_features, n_features + tail_rows.searchsorted(found.tail_rows)]
            columns.append(np.zeros((n_features + len(tail_rows), found.coef.shape[1])))
            columns[-1][places] = found.coef
        self._expanded = {
            "expansion": expansion._asdict(),
            "tail": X[tail_rows],
            "coef": np.hstack(columns),
            "intercept": np.concatenate([found.centred_intercept for found in solutions]),
            "in_decimals": [each.in_decimals and each.in_decimals._asdict() for each in solutions],
        }
        self.intercept_ = np.concatenate([found.intercept for found in solutions])
        self._certify(solutions)
        if self.converged_:
            return ""
        cause = INDEFINITE if expansion.coef0 < 0 else UNFINISHED
        return f"The fit did not converge, and leaves a relative gap of {self.gap_:.2e}. {cause}"

    def _keep(self, X: MatrixLike, rows: Indices) -> None:
        """Note these rows as the ones that have a coefficient."""
        self.support_ = rows.astype(np.int32)
        self._basis = (
            np.empty((0, 0)) if self.kernel == "precomputed" else X[rows].astype(np.float64)
        )

    def _public_basis(self) -> MatrixLike:
        """`_basis`, if it is sparse, in the interface that scikit-learn is configured to give."""
        wants_matrix = sklearn.get_config()["sparse_interface"] == "spmatrix"
        basis: MatrixLike = self._basis
        if wants_matrix and not isinstance(basis, np.ndarray):
            return scipy.sparse.csr_matrix(basis)
        return basis

    def _draw_basis(self, X: MatrixLike, used: Indices) -> Indices:
        """Keep a Nyström basis from among these rows."""
        seed = self._chosen_seed()
        count = min(self.n_components or len(used), len(used))
        rows = np.sort(np.random.default_rng(seed).choice(used, count, False))
        self._keep(X, rows)
        return rows

    def _on_nystrom_basis(self, X: MatrixLike, used: Indices) -> tuple[Dataset, Floats]:
        """The features for a linear model, and what turns its coefficients into dual ones."""
        rows, points = self._draw_basis(X, used), self._points(X)
        whitening = nystrom.whitening(basis := points.take(rows))
        return Dataset.around(nystrom.features(points, basis, whitening)), whitening

    def _adopt_linear(self, linear: Any) -> None:
        """Take the intercept and the certificate of a linear model on features."""
        self.intercept_ = linear.intercept_
        self.objective_, self.gap_ = linear.objective_, linear.gap_
        self.converged_ = linear.converged_

    def _combine(self, values: Floats) -> Floats:
        """Scores without the intercept, from a tile of kernel values."""
        return np.asarray(values @ self.dual_coef_.T)

    def _scores(self, X: MatrixLike) -> Floats:
        known = vars(self)
        is_plain = type(X) is np.ndarray and "_basis" in known and "coef_names_" not in known
        is_dual = "_linear" not in known and "_expanded" not in known
        if is_plain and self.kernel == "rbf" and "dual_coef_" in known and is_dual:
            values = kernels.few_rbf_values(X, self._basis, self._gamma)
            if values is not None:
                return np.asarray(self._combine(values) + self.intercept_)
        X = self._new_rows(X, "dual_coef_")
        if hasattr(self, "_linear"):
            return linear_scores(X, self._linear, self.intercept_, self._n_threads())
        if hasattr(self, "_expanded"):
            return self._expanded_scores(checked_rows(X))
        X, example = checked_rows(X), self._combine(np.zeros((1, len(self.support_))))
        scores = np.zeros((X.shape[0], *example.shape[1:]))
        if len(self.support_):
            with self._kernel_team(X, len(self.support_)):
                self._add_dual_scores(X, scores)
        return np.asarray(refuse_overflow(scores) + self.intercept_)

    def _add_dual_scores(self, X: MatrixLike, scores: Floats) -> None:
        basis = self._points(self._basis)
        if isinstance(basis, TablePoints):
            basis = TablePoints(X, self.support_.astype(np.intp))
        for rows in _batches(X, isinstance(self._basis, np.ndarray)):
            out = scores[rows]
            basis.alike(X[rows]).map_tiles(
                basis,
                lambda a, b, values, out=out: np.copyto(out[a:b], self._combine(values)),  # type: ignore[misc]
            )

    def _expanded_scores(self, X: MatrixLike) -> Floats:
        model = self._expanded
        tail = ExpandedPoints.of(Expansion(**model["expansion"]), model["tail"])
        terms = Terms(tail)
        with self._kernel_team(X, terms.size), np.errstate(over="ignore", invalid="ignore"):
            parts = [
                tail.alike(X[rows]).multiply(terms, model["coef"]) for rows in _batches(X, False)
            ]
        scores = np.concatenate(parts) + model["intercept"]
        blocks = np.hsplit(scores, len(model["in_decimals"]))
        for block, stored in zip(blocks, model["in_decimals"], strict=True):
            if stored is not None:
                block[:] = DecimalModel(**stored).scores(tail.expansion.formula, X)
        return np.asarray(refuse_overflow(scores).reshape(-1, *np.shape(self.intercept_)))


def _batches(X: MatrixLike, is_densified: bool) -> list[slice]:
    width = X.shape[1] if is_densified else 1 + X.size // X.shape[0]
    step = max(CONVERTED_ENTRIES // width, FEWEST_BATCH_ROWS)
    return [slice(start, start + step) for start in range(0, X.shape[0], step)]
