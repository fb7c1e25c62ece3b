"""Fitting a polynomial kernel's model as a linear one, on its expansion's features. It minimises

    Σ sᵢ loss(yᵢ, f(xᵢ) + b) + alpha ‖f‖² / 2

f lies in the span of the basis rows' features. In a graded orthonormal basis of that span, the
columns differ vastly in size but are far from collinear, which suits the linear solvers. They give
the lower bound. The objective is measured again, on the scores that `predict` gives. If that
leaves a gap, the fit is repeated on features that were computed in long decimals.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special

from fastlin import losses, penalties
from fastlin.arrays import AnyArray, Floats, Indices, MatrixLike
from fastlin.data.dataset import Dataset
from fastlin.fitting.driver import Driver
from fastlin.fitting.results import Fit
from fastlin.kernel import decimals, nystrom
from fastlin.kernel.decimals import DecimalFactor, DecimalModel
from fastlin.kernel.polynomial import ExpandedPoints, Expansion, Terms, graded_basis
from fastlin.objective.iterate import Iterate
from fastlin.objective.resolution import Resolution

SAMPLED_PER_FEATURE = 8  # rows; where they outnumber the features, a sample orients the basis
VISIBLE = 1e6  # rounding floors; an objective of this size can be certified to six digits
MOST_MAGNIFICATIONS = 50  # each gains about six digits, and float64 spans 300
MARGIN_SLACK = 1e-10  # clear of the rounding errors in a score, and far within any tolerance


class Solution(NamedTuple):
    """Arrays have a last axis for the scores of a row."""

    coef: Floats
    """Of the expansion's features, and then of its tail at `tail_rows`."""
    tail_rows: Indices
    centred_intercept: Floats
    """Goes with `coef`, as `intercept` goes with `dual_coef`."""
    dual_coef: Floats
    intercept: Floats
    objective: float
    gap: float
    """Relative."""
    converged: bool
    n_iter: int
    in_decimals: DecimalModel | None = None
    """If there is one, it gives the scores, and `coef` and `centred_intercept` are zero."""


class _Problem(NamedTuple):
    y: Floats
    loss: losses.Loss
    weights: Floats
    alpha: float

    def total_loss(self, scores: Floats) -> float:
        return float(self.weights @ self.losses(scores))

    def losses(self, scores: Floats) -> Floats:
        y, z = self.y, scores[:, 0]
        match self.loss:
            case losses.Hinge():
                return np.maximum(1 - y * z, 0)
            case losses.EpsilonInsensitive(epsilon=epsilon):
                return np.maximum(np.abs(y - z) - epsilon, 0)
            case losses.Logistic():
                return np.logaddexp(0, -y * z)
            case losses.Multinomial():
                own = np.take_along_axis(scores, y.astype(np.intp)[:, None], 1)
                return np.asarray(scipy.special.logsumexp(scores - own, axis=1))
        return (y - z) ** 2 / 2

    def handicaps(self, magnification: float) -> Floats | None:
        """Offsets that multiply a tiny logistic loss by at most this much."""
        if isinstance(self.loss, losses.Multinomial):
            return -math.log(magnification) * np.equal.outer(self.y, np.arange(self.y.max() + 1))
        return -math.log(magnification) * self.y if self.loss == losses.Logistic() else None


class Span:
    """The functions that a model on `rows` may take: those of the `basis` rows, or else of all."""

    def __init__(
        self,
        expansion: Expansion,
        X: MatrixLike,
        rows: Indices,
        basis: Indices | None,
        fit_intercept: bool,
        is_penalised: bool = True,
    ) -> None:
        self._is_exact, self._fit_intercept = basis is None, fit_intercept
        self._X, self._rows, self._basis_rows = X, rows, basis
        self._points = ExpandedPoints.of(expansion, X[rows])
        self._shaken = ExpandedPoints.of(expansion, X[rows], is_shaken=True)
        self._signs = expansion.feature_signs()
        n_features, basis = len(self._signs), rows if basis is None else basis
        self._basis = ExpandedPoints.of(expansion, X[basis])
        step = len(basis) // (SAMPLED_PER_FEATURE * n_features)
        if step > 1 and self._is_exact and is_penalised and not expansion.has_tail:
            basis = basis[::step]  # its directions span every feature, whatever its rank
        else:
            basis = basis[_distinct_rows(X[basis])]
        self._tail_rows = basis if expansion.has_tail else basis[:0]
        tail = ExpandedPoints.of(expansion, X[self._tail_rows])
        self._terms = Terms(tail)
        self._whitening = nystrom.whitening(tail) if tail.size else np.empty((0, 0))
        self._signs = np.append(self._signs, np.ones(self._whitening.shape[1]))
        self._constants = np.pad(expansion.constants, (0, len(self._signs)))[: len(self._signs)]
        self._vectors = self._features(ExpandedPoints.of(expansion, X[basis])).T
        self._drops_dependent = not (self._is_exact and is_penalised)

    def _features(self, points: ExpandedPoints) -> Floats:
        """The tail's features, after the expansion's own, are those of Nyström's method."""
        explicit, tail = np.hsplit(points.matrix(self._terms), [self._n_explicit])
        return np.hstack([explicit, tail @ self._whitening])

    @property
    def _n_explicit(self) -> int:
        return self._terms.size - len(self._tail_rows)

    def _as_terms(self, coef: Floats) -> Floats:
        explicit, tail = np.split(coef, [self._n_explicit])
        return np.vstack([explicit, self._whitening @ tail])

    def _directions(self, is_kept: AnyArray) -> tuple[Floats, float]:
        """The `graded_basis` of the span, among the features that are kept."""
        vectors, last = self._vectors[is_kept], None
        if self._fit_intercept:
            # The optimum combines differences of rows, but a Nyström basis needs its whole span.
            last = None if self._is_exact else vectors[:, 0] + self._constants[is_kept]
            vectors = vectors[:, 1:] - vectors[:, :1]
        found, hidden = graded_basis(vectors, self._drops_dependent, last)
        directions = np.zeros((len(is_kept), max(found.shape[1], 1)))
        directions[is_kept, : found.shape[1]] = found
        # Of degree 1 there are no products, whose cancellation alone can hide a direction.
        return directions, hidden * (self._terms.expansion.degree > 1)

    def fit(
        self,
        y: Floats,
        loss: losses.Loss,
        weights: Floats,
        alpha: float,
        tol: float,
        max_iter: int | None = None,
    ) -> Solution:
        """Labels are ±1, or for the multinomial loss count from 0."""
        problem, expansion = _Problem(y, loss, weights, alpha), self._terms.expansion
        if self._is_exact and alpha and loss == losses.Squared() and self._signs.min() < 0:
            return self._fit_indefinite(problem, tol)
        found = self._fit_in_floats(problem, tol, max_iter)
        if found.converged or expansion.coef0 < 0 or found.n_iter == max_iter:
            return found
        if not decimals.is_affordable(
            expansion.degree, (len(y), self._X.shape[1]), self._basis.size
        ):
            return found
        return self._fit_in_decimals(problem, tol, max_iter, found)

    def _fit_in_floats(self, problem: _Problem, tol: float, max_iter: int | None) -> Solution:
        total, alpha = float(problem.weights.sum()), problem.alpha
        directions, hidden = self._directions(self._signs > 0)
        design = nystrom.features(self._points, self._terms, self._as_terms(directions))
        fit, dual, bound, resolution = _solve(
            Dataset.around(design), problem, self._fit_intercept, tol / 2, max_iter
        )
        coef, intercept = directions @ np.atleast_2d(fit.coef).T, np.atleast_1d(fit.intercept)
        bound = total * bound - self._neglected(dual, alpha, hidden)
        return self._report(problem, coef, intercept, dual, bound, resolution, tol, fit.n_iter)

    @functools.cached_property
    def _decimal_factor(self) -> DecimalFactor:
        rows = self._rows if self._basis_rows is None else np.append(self._basis_rows, self._rows)
        formula, n_basis = self._terms.expansion.formula, self._basis.size
        return DecimalFactor(
            formula, self._X[rows], n_basis, self._fit_intercept, not self._is_exact
        )

    def _fit_in_decimals(
        self, problem: _Problem, tol: float, max_iter: int | None, failed: Solution
    ) -> Solution:
        factor, total = self._decimal_factor, float(problem.weights.sum())
        data = Dataset.deferred(factor.features()[-len(self._rows) :])
        fit, dual, bound, resolution = _solve(data, problem, self._fit_intercept, tol / 2, max_iter)
        coef = np.atleast_2d(fit.coef).T
        model, places = factor.model(coef, np.atleast_1d(fit.intercept))
        scores = model.scores(self._terms.expansion.formula, self._X[self._rows])
        objective = problem.total_loss(scores) + problem.alpha * float(np.square(coef).sum()) / 2
        rounded = np.array(model.coef, object).astype(np.float64)
        on_basis = np.zeros((self._basis.size, coef.shape[1]))
        on_basis[places] = rounded[:-1]
        return Solution(
            np.zeros_like(failed.coef),
            self._tail_rows,
            np.zeros_like(failed.intercept),
            dual / problem.alpha if self._is_exact and problem.alpha else on_basis,
            rounded[-1],
            objective,
            *_verdict(objective, abs(objective - total * bound), resolution, tol),
            failed.n_iter + fit.n_iter,
            model,
        )

    def _neglected(self, dual: Floats, alpha: float, hidden: float) -> float:
        """The dual objective's share in the directions that were left out: those that rounding
        hid among the features or in the tail, and those in which the kernel is negative.
        """
        eigenvalue = hidden**2
        if self._whitening.shape[1] < len(self._tail_rows) and self._whitening.any():
            largest = 1 / np.square(self._whitening).sum(axis=0).min()
            is_definite = self._terms.expansion.coef0 >= 0
            eigenvalue += largest * (nystrom.SMALLEST_EIGENVALUE if is_definite else 1.0)
        squares = eigenvalue * float(np.square(dual).sum())
        if (negative := np.flatnonzero(self._signs < 0)).size:
            picks = 1.0 * np.equal.outer(np.arange(self._terms.size), negative)
            pulls = nystrom.features(self._points, self._terms, picks).combine_many(dual)
            squares += float(np.square(pulls).sum())
        return squares and (squares / (2 * alpha) if alpha else math.inf)

    def _fit_indefinite(self, problem: _Problem, tol: float) -> Solution:
        """Kernel ridge's linear system has a solution even where its objective has no minimum.

        With features F and directions Q, the kernel matrix is F Q J Q' F', for J = Q' signs Q. So
        this is ridge regression on F Q, with the inverse of J in the penalty.
        """
        y, _, weights, alpha = problem
        directions, features = self._directions(self._signs != 0)[0], self._features(self._points)
        signed = self._signs[:, None] * directions
        metric = np.linalg.inv(directions.T @ signed)
        means, shift = (np.average(a, 0, weights) * self._fit_intercept for a in (features, y))
        columns, y = (features - means) @ directions, y - shift
        scales = np.sqrt(weights @ columns**2 + alpha)
        system = (columns.T * weights @ columns + alpha * metric) / np.outer(scales, scales)
        found = np.linalg.solve(system, weights * y @ columns / scales) / scales
        coef, errors = signed @ (metric @ found)[:, None], y - columns @ found
        value = (weights @ errors**2 + alpha * found @ metric @ found) / 2
        dual, square = (weights * errors)[:, None], float(weights @ y**2)
        resolution = Resolution.of_smooth_loss(square / 2, square)
        return self._report(problem, coef, shift - means @ coef, dual, value, resolution, tol, 1)

    def _report(
        self,
        problem: _Problem,
        coef: Floats,
        intercept: Floats,
        dual: Floats,
        bound: float,
        resolution: Resolution,
        tol: float,
        n_iter: int,
    ) -> Solution:
        """Measure the model. What changes when the rows' last bits are shaken counts as gap."""
        terms = self._as_terms(coef)
        scores, shaken = (
            points.multiply(self._terms, terms) + intercept
            for points in (self._points, self._shaken)
        )
        penalty = problem.alpha * float(self._signs @ np.square(coef).sum(axis=1)) / 2
        objective = problem.total_loss(scores) + penalty
        gap = abs(objective - bound) + float(
            problem.weights @ np.abs(problem.losses(shaken) - problem.losses(scores))
        )
        is_stationary = self._is_exact and problem.alpha
        return Solution(
            terms,
            self._tail_rows,
            intercept,
            dual / problem.alpha if is_stationary else self._on_basis_rows(coef),
            intercept - self._constants @ coef,
            objective,
            *_verdict(objective, gap, resolution, tol),
            n_iter,
        )

    def _on_basis_rows(self, coef: Floats) -> Floats:
        """The coefficients of the basis rows whose features add up to `coef`."""
        vectors = self._features(self._basis).T + self._constants[:, None]
        sizes = np.abs(vectors).max(axis=1, keepdims=True)
        sizes[sizes == 0] = np.inf
        return np.asarray(np.linalg.lstsq(vectors / sizes, coef / sizes)[0])


def _verdict(
    objective: float, gap: float, resolution: Resolution, tol: float
) -> tuple[float, bool]:
    """The relative gap, and whether it is small enough."""
    size = abs(objective)
    return resolution.relative(gap, size), bool(gap <= resolution.target(tol, size))


def _solve(
    data: Dataset, problem: _Problem, fit_intercept: bool, tol: float, max_iter: int | None
) -> tuple[Fit, Floats, float, Resolution]:
    """The linear fit, and minus its weighted slopes; then a bound on the optimum of the mean
    loss, and the resolution of the total loss.

    Huge features are hardly penalised. Where they fit every row, the optimum is too near zero for a
    solver to tell which of the perfect fits it is. The penalty is then magnified until it can. That
    leaves the optimum where it was, and dividing the bound by the same factor keeps it a bound.
    """
    y, loss, weights, alpha = problem
    total = float(weights.sum())

    def fit_with(
        magnification: float, tol: float, start: Fit | None
    ) -> tuple[Driver, Fit, Iterate]:
        offset = None if start is None else problem.handicaps(magnification)
        penalty = penalties.L2(magnification * alpha / total)
        driver = Driver(
            data, y, loss, penalty, weights, offset, fit_intercept, tol=tol, max_iter=max_iter
        )
        # Handicaps saturate the null model, which leaves Newton's method no curvature to start on.
        first = None if offset is None else driver.starting_iterate(start, driver.alpha)
        return driver, *driver.fit(driver.alpha, first)

    (driver, fit, found), magnification = fit_with(1.0, tol, None), 1.0
    resolution = driver.problem.resolution.times(total)
    # Past half the lightest weight, it would pay to let a row into the margin.
    visible = min(VISIBLE * driver.problem.floor, weights.min() / total / 2)
    for _ in range(MOST_MAGNIFICATIONS if alpha and loss != losses.Squared() else 0):
        if not 0 < fit.objective < visible / 10:
            break
        magnification *= visible / fit.objective
        driver, fit, found = fit_with(magnification, 0.0, fit)
    point = found.point or driver.problem.evaluate(found.coef, found.intercept)
    dual = -total / magnification * point.slopes.reshape(len(y), -1)
    if magnification > 1 and loss == losses.Hinge():
        # The least slip into the margin would outweigh the rest of the objective.
        margin = float((y * (data.full_design.multiply(fit.coef) + fit.intercept)).min())
        stretch = (1 + MARGIN_SLACK) / margin if margin > 0.5 else 1.0
        fit = fit._replace(coef=stretch * fit.coef, intercept=stretch * fit.intercept)
    return fit, dual, max(fit.objective - found.gap, 0.0) / magnification, resolution


def _distinct_rows(X: MatrixLike) -> Indices:
    if isinstance(X, np.ndarray):
        return np.sort(np.unique(X, axis=0, return_index=True)[1])
    parts = (np.split(array, X.indptr[1:-1]) for array in (X.indices, X.data))
    keys = [(columns.tobytes(), entries.tobytes()) for columns, entries in zip(*parts, strict=True)]
    return np.sort(list({key: row for row, key in enumerate(keys)}.values()))
