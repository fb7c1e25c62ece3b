"""The exact leave-one-out residuals of ridge, r_i / (1 - leverage_i), for many alphas."""

import numpy as np
import scipy.linalg

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.centring import Centred
from fastlin.designs import Design
from fastlin.problem import Problem
from fastlin.solvers.choice import LARGEST_GRAM
from fastlin.solvers.least_squares import LeastSquares
from fastlin.solvers.row_space import RowSpace


class LeaveOneOut:
    """The alphas are the engine's, and positive. Y has a column per target."""

    def __init__(self, data: Centred, Y: Floats, alphas: Floats) -> None:
        self._shift, self._has_intercept = data.shift, data.fit_intercept
        self._y_means = (data.weights @ Y) * data.fit_intercept
        centred = Y - self._y_means
        if data.hessian is None and Y.shape[1] == 1:  # the same pass gives X'y
            hessian = data.gram([centred.ravel()])
            products = hessian.products
        else:
            hessian = data.hessian or data.gram()
            products = data.design.combine_block(
                np.ascontiguousarray(centred * data.weights[:, None])
            ).T
        # One basis makes both the Hessian and the ridge diagonal, whatever the columns' units.
        middle = float(np.sqrt(alphas.min() * alphas.max()))
        scales = 1 / np.sqrt(hessian.matrix.diagonal() + middle)
        scaled = hessian.matrix * scales * scales[:, None]
        shares, basis = scipy.linalg.eigh(
            scaled, scaled + np.diag(np.maximum(middle * scales**2, 1e-14))
        )
        self._basis, shares = np.ascontiguousarray(basis * scales[:, None]), np.clip(shares, 0, 1)
        self._gains = 1 / (shares + (1 - shares) * alphas[:, None] / middle)
        self._centre = hessian.means @ self._basis
        self._models = ((products @ self._basis)[:, None] * self._gains).reshape(-1, len(basis))

    def residuals(self, design: Design, Y: Floats, shares: Floats) -> Floats:
        """Of shape (n_rows, n_targets, n_alphas), for any rows, given their shares of weight."""
        residuals = (Y - self._y_means)[:, :, None].repeat(len(self._gains), axis=2)
        rows = (design if self._shift is None else design.shifted(self._shift)).rows
        formula = self._basis, self._centre, self._models, self._gains
        threads.map_blocks(
            lambda a, b: kernels.left_out_pass(
                rows, a, b, *formula, shares, self._has_intercept, residuals
            ),
            design.edges(threads.count_blocks(design.n_rows * design.n_columns**2 / 4)),
        )
        return residuals


def leave_one_out_residuals(problem: Problem, Y: Floats, alphas: Floats) -> Floats:
    data, (n_rows, n_columns) = problem.data, (problem.design.n_rows, problem.design.n_columns)
    if min(n_rows, n_columns) > LARGEST_GRAM:
        raise ValueError(
            f"Exact leave-one-out takes at most {LARGEST_GRAM} rows or columns, but X has "
            f"{n_rows} and {n_columns}. Pass cv=5 instead."
        )
    if n_columns + 1 < np.count_nonzero(data.weights):
        return LeaveOneOut(data, Y, alphas).residuals(data.unshifted_design, Y, data.weights)
    if n_columns > n_rows:
        data = RowSpace(problem, 0.0, 0, kernels.Penalty(n_columns, 0.0, 1.0), LeastSquares).data
    return _by_dual(data, Y, alphas)


def _by_dual(data: Centred, Y: Floats, alphas: Floats) -> Floats:
    """Where X can fit every row, r_i and 1 - leverage_i would cancel. In the dual neither does."""
    used, roots = data.weights > 0, np.sqrt(data.weights[data.weights > 0, None])
    # Largest first, so that the decomposition keeps the digits of the small columns.
    table = (data.design.to_array(0, len(Y)) - data.means)[:, np.argsort(-data.scales)]
    centred = Y - (data.weights @ Y) * data.fit_intercept
    weighted, first = roots * table[used], int(data.fit_intercept)
    if data.fit_intercept:  # as the first singular vector, which is then dropped
        weighted = np.column_stack([roots * (1 + 2 * np.linalg.norm(weighted)), weighted])
    left, values, right = scipy.linalg.svd(weighted, len(roots) > weighted.shape[1])
    left, values, right = left[:, first:], values[first:], right[first:, first:]
    values = np.append(values, np.zeros(left.shape[1] - len(values)))
    pulls, squares = left.T @ (roots * centred[used]), np.square(left)
    unused = table[~used] @ right.T
    residuals = np.empty((*Y.shape, len(alphas)))
    for k, alpha in enumerate(alphas):
        inverses = 1 / (values[:, None] ** 2 + alpha)
        residuals[used, :, k] = left @ (inverses * pulls) / (roots * (squares @ inverses))
        coef = (values[:, None] * inverses * pulls)[: len(right)]
        residuals[~used, :, k] = centred[~used] - unused @ coef
    return residuals
