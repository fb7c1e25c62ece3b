"""Approximate inverses of the multinomial Hessian plus a ridge, in the centred basis.

If every row had the same chances, the Hessian would be the Kronecker product of the columns'
covariance and the classes' curvature. `kronecker` inverts that product plus the ridge, by two
eigendecompositions. `diagonal` keeps only the columns' variances, and so suits many columns.

In both, `data` describes the columns on all rows, `curved` has the rows of the Hessian, `at` is the
current point on those rows, and `ridge` has an entry for each column and then 0 for the intercept.
"""

import numpy as np
import scipy.linalg

from fastlin.arrays import Floats
from fastlin.data.centring import Centred
from fastlin.data.hessian import Hessian
from fastlin.objective.multinomial import MultinomialProblem
from fastlin.objective.problem import Point
from fastlin.solvers.conjugate_gradients import LinearMap, inverse

DIAGONAL_SHARE = 0.05  # of a variance; all would scatter the many eigenvalues that equal the ridge


def diagonal(data: Centred, curved: MultinomialProblem, at: Point, ridge: Floats) -> LinearMap:
    curvature = _class_spectrum(curved, at)[0].mean()
    sums, squares = curved.design.moments(_row_shares(curved, at))
    variances = np.maximum(squares - data.means * (2 * sums - data.means), 0)
    scales = inverse(DIAGONAL_SHARE * variances * curvature + ridge[:-1])
    scales = np.append(scales, curved.fit_intercept / curvature)[:, None]
    return lambda vector: (curved.table(vector) * scales).ravel()


def kronecker(data: Centred, curved: MultinomialProblem, at: Point, ridge: Floats) -> LinearMap:
    values, vectors = _class_spectrum(curved, at)
    hessian = Hessian(curved.design, _row_shares(curved, at), True)
    offsets = np.append(hessian.means - data.means, curved.fit_intercept)
    covariance = np.pad(hessian.matrix, (0, 1)) + np.outer(offsets, offsets)
    spreads = np.append(data.scales**2, curved.fit_intercept)
    covariance[np.diag_indices_from(covariance)] += 1e-10 * spreads
    # Generalised eigenvectors are a basis in which the covariance and the ridge are both diagonal.
    total = covariance + np.diag(ridge / values.mean())
    scales = np.sqrt(inverse(total.diagonal())) * (spreads > 0)
    live = np.flatnonzero(scales)
    scaled = [
        (matrix * scales * scales[:, None])[np.ix_(live, live)] for matrix in (covariance, total)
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


def _class_spectrum(curved: MultinomialProblem, at: Point) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of the classes' curvature."""
    # Adding a constant to every score changes nothing. That direction is given the largest
    # eigenvalue, so that it comes last and can be left out.
    classes = curved.class_curvature(at)
    values, vectors = np.linalg.eigh(classes + np.trace(classes) / curved.width)
    return np.maximum(values[:-1], 1e-12 * values[-1] + 1e-300), vectors[:, :-1]


def _row_shares(curved: MultinomialProblem, at: Point) -> Floats:
    """Each row's rough share of the curvature, which is largest where its label is in doubt."""
    labels = curved.targets.astype(np.intp)
    errors = np.abs(curved.table(at.slopes)[np.arange(len(labels)), labels])
    doubts = errors * (1.1 - errors / np.maximum(curved.weights, 1e-300)) + 1e-300
    return np.asarray(doubts / doubts.sum())
