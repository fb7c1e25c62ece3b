"""Newton's method with conjugate gradients, for a smooth penalty on many coefficients.

With few columns, the preconditioner is the Kronecker product of the columns' covariance and the
classes' curvature, plus the ridge, which two eigendecompositions invert. With many it is diagonal.
On tall data the start and the Hessian come from a sample of the rows.
"""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.hessian import Hessian
from fastlin.objective.certificate import ASSUMED_CURVATURE, duality_gap
from fastlin.objective.iterate import Iterate
from fastlin.objective.multinomial import MultinomialProblem
from fastlin.objective.problem import Point
from fastlin.solvers.base import Solver
from fastlin.solvers.basis import CentredBasis
from fastlin.solvers.conjugate_gradients import CALL_WORK, conjugate_gradients, inverse
from fastlin.solvers.line_search import backtrack
from fastlin.solvers.sampling import Sampler

KRONECKER_COLUMNS = 1000
DIAGONAL_SHARE = 0.05  # all of it would scatter the many eigenvalues that equal the ridge
FIRST_PRODUCTS = 20  # that any fit is likely to need
MOST_STEPS = 250
SAMPLE_TOL, SAMPLE_ITERATIONS = 1e-2, 12
SLOW_CONTRACTION = 0.3  # of the predicted decrease per step; a sample that does worse is dropped


class KroneckerNewton(Solver):
    name = "newton"
    problem: MultinomialProblem

    def __init__(
        self,
        problem: MultinomialProblem,
        tol: float,
        seed: int,
        most_products: float = math.inf,
        is_rough: bool = False,
    ) -> None:
        """It gives up after `most_products`. If it `is_rough`, it stops on the Newton decrement."""
        super().__init__(problem, tol, seed)
        self._products_left, self._is_rough = most_products, is_rough
        self._kronecker: Callable[[Floats], Floats] | None = None
        self._work_since = 0.0

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, basis = self.problem, CentredBasis(self.problem)
        point, sampler = (
            self.starting_point(penalty, start),
            Sampler(problem, self.seed, problem.width),
        )
        self._kronecker = None
        ridge = np.append(penalty.ridge(), np.zeros(problem.width))
        sample = None if self._is_rough else sampler.draw(point)
        if sample is not None and start is None:
            reduced = sample.problem(problem)
            found = KroneckerNewton(reduced, SAMPLE_TOL, self.seed, is_rough=True).run(
                penalty, None, SAMPLE_ITERATIONS
            )
            trial = problem.evaluate_with_gradient(
                found.coef, found.intercept + reduced.intercept_shift(found.coef)
            )
            point = min(trial, point, key=lambda option: option.loss + penalty.value(option.coef))
            del reduced, sample
            sample = sampler.draw(point)
        curved = problem if sample is None else sample.problem(problem)
        last_decrease = math.inf
        while self._products_left > 0:
            objective = point.loss + penalty.value(point.coef)
            at = point if curved is problem else curved.evaluate(point.coef, point.intercept)
            position, gradient = basis.position(point), basis.gradient(point)
            step, residual, decrease = self._solve(
                curved, at, basis, ridge, -(gradient + ridge * position), objective
            )
            gap = decrease if self._is_rough else math.inf
            if decrease <= self.target(objective) * (1 if sample else 30) and not self._is_rough:
                change = curved.slope_change(at, *basis.model(step))
                gap = self._gap(
                    penalty,
                    point,
                    change,
                    None if sample is None else sample.rows,
                    -(residual + ridge * (position + step)),
                )
                if gap <= self.target(objective):
                    yield Iterate.at(point, penalty, gap)
            end = problem.evaluate_with_gradient(*basis.model(position + step))
            point = backtrack(problem, penalty, point, end)
            if sample is not None and (
                point is not end or decrease > SLOW_CONTRACTION * last_decrease
            ):
                sample, curved = None, problem
            last_decrease = decrease
            gained = 0.0 if self._is_rough else objective - point.loss - penalty.value(point.coef)
            if gap == math.inf and decrease <= problem.floor:
                yield Iterate.at(point, penalty, decrease, "decrement")
            else:
                yield Iterate.at(point, penalty, gap - gained)

    def _gap(
        self,
        penalty: kernels.Penalty,
        point: Point,
        change: Floats,
        rows: Indices | None,
        gradient: Floats,
    ) -> float:
        """The gap for the slopes that the step predicts, whose gradient in the basis is known."""
        problem, dual = self.problem, point.slopes.copy()
        problem.table(dual)[slice(None) if rows is None else rows] += problem.table(change)
        if not problem.fit_intercept:
            return duality_gap(problem, penalty, point, dual, gradient[: -problem.width])[0]
        dual = problem.balanced_slopes(point, dual)
        return duality_gap(problem, penalty, point, dual, problem.combine(dual))[0]

    def _solve(
        self,
        curved: MultinomialProblem,
        at: Point,
        basis: CentredBasis,
        ridge: Floats,
        right: Floats,
        objective: float,
    ) -> tuple[Floats, Floats, float]:
        product_work = curved.design.pass_work * (2 + curved.width / 2) + CALL_WORK

        def multiply(direction: Floats) -> Floats:
            self._products_left -= 1 if curved is self.problem else 0.2
            self._work_since += product_work
            product = basis.centre(*curved.curve(at, *basis.model(direction)))
            product += ridge * direction
            return product

        target = self.target(objective)
        gap_weights = inverse(np.maximum(ridge, ASSUMED_CURVATURE**2 * basis.diagonal(at)))
        gap_weights[-curved.width :] = 0
        # Eigenvectors are found, or renewed, once the products since have cost about as much.
        n_columns = curved.design.n_columns
        cost = n_columns**3 if n_columns <= KRONECKER_COLUMNS else math.inf
        if self._kronecker is None:
            cost -= FIRST_PRODUCTS * product_work
        if self._work_since >= cost:
            self._kronecker, self._work_since = self._preconditioner(curved, at, ridge, True), 0.0
        precondition = self._kronecker or self._preconditioner(curved, at, ridge, False)
        steps = conjugate_gradients(multiply, precondition, right)
        for step, residual, decrease, shrinkage in itertools.islice(steps, MOST_STEPS):  # noqa: B007
            if shrinkage == 1:
                continue
            if decrease <= target * (30 if curved is self.problem else 1) and not self._is_rough:
                # This step is for the certificate, so its residual has to close the gap.
                if shrinkage <= 1e-22 or (
                    shrinkage <= 0.1 and residual @ (residual * gap_weights) <= target / 2
                ):
                    break
            elif shrinkage <= min(max(decrease / objective, 0.003), 0.05):
                break
        return step, residual, decrease

    def _preconditioner(
        self, curved: MultinomialProblem, at: Point, ridge: Floats, is_kronecker: bool
    ) -> Callable[[Floats], Floats]:
        width, classes = curved.width, curved.class_curvature(at)
        # Adding a constant to every score changes nothing, so that direction is left alone.
        values, vectors = np.linalg.eigh(classes + np.trace(classes) / width)
        values, vectors = np.maximum(values[:-1], 1e-12 * values[-1] + 1e-300), vectors[:, :-1]
        uncertainty = np.abs(
            curved.table(at.slopes)[np.arange(len(curved.targets)), curved.targets.astype(np.intp)]
        )
        uncertainty = (
            uncertainty * (1.1 - uncertainty / np.maximum(curved.weights, 1e-300)) + 1e-300
        )
        uncertainty /= uncertainty.sum()
        means, column_ridge = self.problem.data.means, np.append(ridge[:-width:width], 0.0)
        if not is_kronecker:
            sums, squares = curved.design.moments(uncertainty)
            variances = np.append(
                np.maximum(squares - means * (2 * sums - means), 0), curved.fit_intercept
            )
            scales = inverse(DIAGONAL_SHARE * variances * values.mean() + column_ridge)[:, None]
            scales[-1] = curved.fit_intercept / values.mean()
            return lambda vector: (curved.table(vector) * scales).ravel()

        hessian = Hessian(curved.design, uncertainty, True)
        offsets = np.append(hessian.means - means, curved.fit_intercept)
        covariance = np.pad(hessian.matrix, (0, 1)) + np.outer(offsets, offsets)
        spreads = np.append(self.problem.data.scales**2, curved.fit_intercept)
        covariance[np.diag_indices_from(covariance)] += 1e-10 * spreads
        # In these coordinates the covariance and the ridge are both diagonal.
        total = covariance + np.diag(column_ridge / values.mean())
        scales = np.sqrt(inverse(total.diagonal())) * (spreads > 0)
        live = np.flatnonzero(scales)
        scaled = [
            (matrix * scales * scales[:, None])[np.ix_(live, live)]
            for matrix in (covariance, total)
        ]
        shares, live_basis = scipy.linalg.eigh(
            scaled[0], scaled[1] + 1e-12 * np.eye(len(live)), check_finite=False
        )
        basis = np.zeros((len(scales), len(live)))
        basis[live] = live_basis * scales[live, None]
        shares = np.clip(shares, 1e-12, 1)[:, None]
        gains = 1 / (shares * values + (1 - shares) * values.mean())
        return lambda vector: (
            basis @ ((basis.T @ (curved.table(vector) @ vectors)) * gains) @ vectors.T
        ).ravel()
