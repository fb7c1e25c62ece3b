"""The exact leave-one-out residuals of ridge, r_i / (1 - leverage_i), for many alphas.

One eigendecomposition serves every alpha. It is of the columns' Gram matrix where X is tall (the
primal form), and of the rows' Gram matrix where X can fit every row (the dual form).
"""

from typing import cast

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.centring import Centred
from fastlin.data.dense import DenseDesign
from fastlin.data.design import Design
from fastlin.data.factor import CHOLESKY_PIVOT, NULL_ENTRY, QR_PIVOT, cholesky
from fastlin.data.hessian import Hessian
from fastlin.objective.problem import Problem
from fastlin.solvers.costs import LARGEST_GRAM
from fastlin.solvers.newton.least_squares import LeastSquares
from fastlin.solvers.newton.row_space import RowSpace

# The least eigenvalue over the largest, or 1 - leverage, that still leaves seven digits.
WELL_CONDITIONED = 1e-8
FEW_ALPHAS = 10  # up to here, a factor and its inverse for each alpha cost less than eigenvectors


class LeaveOneOut:
    """The primal form. The alphas are the engine's, and positive. Y has a column per target."""

    def __init__(self, data: Centred, Y: Floats, alphas: Floats) -> None:
        self._shift, self._has_intercept = data.shift, data.fit_intercept
        self._y_means = (data.weights @ Y) * data.fit_intercept
        centred = Y - self._y_means
        if data.hessian is None and Y.shape[1] == 1:  # the same pass gives X'y
            hessian = data.gram([centred.ravel()])
            products = hessian.products
        else:
            hessian = data.hessian or data.gram()
            products = data.design.combine_many(
                np.ascontiguousarray(centred * data.weights[:, None])
            ).T
        middle = float(np.sqrt(alphas.min() * alphas.max()))
        shares, basis = _common_basis(hessian, middle)
        self._basis = np.ascontiguousarray(basis)
        self._gains = 1 / (shares + (1 - shares) * alphas[:, None] / middle)
        self._centre = hessian.means @ self._basis
        self._models = ((products @ self._basis)[:, None] * self._gains).reshape(-1, len(basis))

    def residuals(self, design: Design, Y: Floats, shares: Floats) -> tuple[Floats, Indices]:
        """The residuals of any rows, of shape (n_rows, n_targets, n_alphas).

        `shares` are the rows' weights in the fit. Also returns the rows whose leverage is so near 1
        that their residuals have lost their digits.
        """
        residuals = (Y - self._y_means)[:, :, None].repeat(len(self._gains), axis=2)
        rows = (design if self._shift is None else design.shifted(self._shift)).rows
        rooms = np.ones(len(Y))
        formula = self._basis, self._centre, self._models, self._gains
        threads.map_blocks(
            lambda a, b: kernels.left_out_pass(
                rows, a, b, *formula, shares, self._has_intercept, residuals, rooms
            ),
            design.edges(threads.count_blocks(design.n_rows * design.n_columns**2 / 4)),
        )
        return residuals, np.flatnonzero(rooms < WELL_CONDITIONED)


def _common_basis(hessian: Hessian, ridge: float) -> tuple[Floats, Floats]:
    """The generalised eigenvalues and vectors of the Hessian H against H + ridge I.

    In that basis H + ridge I is the identity, and H is diagonal with these shares, from 0 to 1. So
    H + alpha I is diagonal for every alpha, whatever the units of the columns.
    """
    scales = 1 / np.sqrt(hessian.matrix.diagonal() + ridge)
    ridges, size = ridge * scales**2, len(scales)
    factor = hessian.factor(np.zeros(size)) if ridges.min() < WELL_CONDITIONED else None
    if factor is None or factor.smallest_pivot >= CHOLESKY_PIVOT:
        scaled = hessian.matrix * scales * scales[:, None]
        shares, basis = scipy.linalg.eigh(scaled, scaled + np.diag(np.maximum(ridges, 1e-14)))
    else:  # squaring has lost the differences of close columns, but a root from QR keeps them
        own = np.diag(np.maximum(np.sqrt(ridges), QR_PIVOT))
        q, triangle = np.linalg.qr(np.vstack([factor.root() * scales, own]))
        shares, turn = np.linalg.eigh(q[:-size].T @ q[:-size])
        basis = scipy.linalg.solve_triangular(triangle, turn)
    return np.clip(shares, 0, 1), basis * scales[:, None]


def leave_one_out_residuals(problem: Problem, Y: Floats, alphas: Floats) -> Floats:
    data, (n_rows, n_columns) = problem.data, (problem.design.n_rows, problem.design.n_columns)
    if min(n_rows, n_columns) > LARGEST_GRAM:
        raise ValueError(
            f"Exact leave-one-out takes at most {LARGEST_GRAM} rows or columns, but X has "
            f"{n_rows} and {n_columns}. Pass cv=5 instead."
        )
    if n_columns + 1 < np.count_nonzero(data.weights):
        return _by_primal(data, Y, alphas)
    if n_columns > n_rows:
        data = RowSpace(problem, 0.0, 0, kernels.ElasticNet(n_columns, 0.0, 1.0), LeastSquares).data
    return _by_dual(data, Y, alphas)


def _by_primal(data: Centred, Y: Floats, alphas: Floats) -> Floats:
    design = data.unshifted_design
    residuals, lost = LeaveOneOut(data, Y, alphas).residuals(design, Y, data.weights)
    # Refit without each such row. Leverages sum to the rank, so these rows are few.
    for row in lost:
        weights = np.where(np.arange(len(Y)) == row, 0.0, data.weights)
        rest = Centred(design, weights / weights.sum(), data.fit_intercept)
        formula = LeaveOneOut(rest, Y, alphas / weights.sum())
        own, _ = formula.residuals(design.take_rows(row[None]), Y[row, None], np.zeros(1))
        residuals[row] = own
    return residuals


def _by_dual(data: Centred, Y: Floats, alphas: Floats) -> Floats:
    """Where X can fit every row, r_i and 1 - leverage_i would cancel. In the dual neither does."""
    used, roots = data.weights > 0, np.sqrt(data.weights[data.weights > 0, None])
    table = data.design.to_array(0, len(Y)) - data.means
    centred = Y - (data.weights @ Y) * data.fit_intercept
    rows, constant = roots * table[used], roots if data.fit_intercept else roots[:, :0]
    residuals = np.empty((*Y.shape, len(alphas)))
    inverses = _inverses(rows, constant, roots * centred[used], alphas, data.scales)
    for k, (dual, diagonal) in enumerate(inverses):
        residuals[used, :, k] = dual / (roots * diagonal[:, None])
        residuals[~used, :, k] = centred[~used] - table[~used] @ (rows.T @ dual)
    return residuals


def _inverses(
    rows: Floats, constant: Floats, right: Floats, alphas: Floats, scales: Floats
) -> list[tuple[Floats, Floats]]:
    """For each alpha, G `right` and G's diagonal, where G inverts rows rows' + alpha.

    G leaves out the direction of `constant`, which has a column or none.
    """
    gram = DenseDesign(rows.T).gram(np.ones(rows.shape[1]))
    size = float(gram.trace()) or 1.0
    gram += size * constant @ constant.T
    if len(alphas) <= FEW_ALPHAS:
        found = [_by_cholesky(gram, size, constant, right, alpha) for alpha in alphas]
        if all(pair is not None for pair in found):
            return cast("list[tuple[Floats, Floats]]", found)
    # Give the constant direction the only negative eigenvalue, so that it sorts first.
    gram -= (size + size / len(gram)) * constant @ constant.T
    values, vectors = scipy.linalg.eigh(gram, driver="evd", overwrite_a=True)
    values, vectors = np.maximum(values[constant.shape[1] :], 0), vectors[:, constant.shape[1] :]
    if values.min() + alphas.min() < WELL_CONDITIONED * values.max():
        values, vectors = _by_singular_values(rows[:, np.argsort(-scales)], constant)
    projections, squares = vectors.T @ right, np.square(vectors)
    gains = 1 / (values + alphas[:, None])
    return [(vectors @ (gain[:, None] * projections), squares @ gain) for gain in gains]


def _by_cholesky(
    gram: Floats, size: float, constant: Floats, right: Floats, alpha: float
) -> tuple[Floats, Floats] | None:
    """One alpha's part of `_inverses`, or None if a Cholesky factor would lose too many digits."""
    matrix = gram.copy()
    matrix.ravel()[:: len(matrix) + 1] += alpha
    if (triangle := cholesky(matrix)) is None:
        return None
    root = np.triu(lapack.dtrtri(triangle, overwrite_c=True)[0])
    diagonal = np.einsum("ij,ij->i", root, root) - np.square(constant).sum(axis=1) / (size + alpha)
    is_accurate = size * diagonal.max() < 1 / WELL_CONDITIONED
    return (root @ (root.T @ right), diagonal) if is_accurate else None


def _by_singular_values(rows: Floats, constant: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and vectors of rows rows' from an SVD, which is slower but more accurate.

    The largest columns of `rows` must come first.
    """
    stack = np.column_stack([2 * np.linalg.norm(rows) * constant, rows])
    vectors, roots, _ = scipy.linalg.svd(stack, len(stack) > stack.shape[1])
    values = np.append(roots**2, np.zeros(len(stack) - len(roots)))
    # A repeated row gives a null vector, whose rounding would swamp the duals of all other rows.
    vectors[(np.abs(vectors) < NULL_ENTRY) & (values < (QR_PIVOT * roots[0]) ** 2)] = 0
    return values[constant.shape[1] :], vectors[:, constant.shape[1] :]
