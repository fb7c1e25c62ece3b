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

BLOCK_ENTRIES = 200_000


class LeaveOneOut:
    """The alphas are the engine's, and positive. Y has a column per target."""

    def __init__(self, data: Centred, Y: Floats, alphas: Floats) -> None:
        hessian, self._shift, self._has_intercept = (
            data.hessian or data.gram(),
            data.shift,
            data.fit_intercept,
        )
        # One basis makes both the Hessian and the ridge diagonal, whatever the columns' units.
        middle = float(np.sqrt(alphas.min() * alphas.max()))
        scales = 1 / np.sqrt(hessian.matrix.diagonal() + middle)
        scaled = hessian.matrix * scales * scales[:, None]
        shares, basis = scipy.linalg.eigh(
            scaled, scaled + np.diag(np.maximum(middle * scales**2, 1e-14))
        )
        self._basis, shares = basis * scales[:, None], np.clip(shares, 0, 1)[:, None]
        self._gains = 1 / (shares + (1 - shares) * alphas / middle)
        self._means, self._y_means = hessian.means, (data.weights @ Y) * data.fit_intercept
        weighted = np.ascontiguousarray((Y - self._y_means) * data.weights[:, None])
        pulls = self._basis.T @ data.design.combine_block(weighted)
        self._models = (pulls[:, :, None] * self._gains[:, None, :]).reshape(len(basis), -1)

    def residuals(self, design: Design, Y: Floats, shares: Floats) -> Floats:
        """Of shape (n_rows, n_targets, n_alphas), for any rows, given their shares of weight."""
        residuals, _ = np.empty((*Y.shape, self._gains.shape[1])), design.rows

        def fill(start: int, stop: int) -> None:
            block, rows = design.to_array(start, stop), slice(start, stop)
            if self._shift is not None:
                block -= self._shift
            rotated = np.subtract(block, self._means, out=block) @ self._basis
            leverages = shares[rows, None] * (
                np.square(rotated) @ self._gains + self._has_intercept
            )
            fitted = (rotated @ self._models).reshape(residuals[rows].shape)
            errors = (Y[rows] - self._y_means)[:, :, None] - fitted
            residuals[rows] = errors / np.maximum(1 - leverages, 1e-16)[:, None]

        step = max(BLOCK_ENTRIES // len(self._basis), 256)
        threads.map_blocks(fill, [*range(0, len(Y), step), len(Y)])
        return residuals


def leave_one_out_residuals(problem: Problem, Y: Floats, alphas: Floats) -> Floats:
    data, (n_rows, n_columns) = problem.data, (problem.design.n_rows, problem.design.n_columns)
    if min(n_rows, n_columns) > LARGEST_GRAM:
        raise ValueError(
            f"Exact leave-one-out takes at most {LARGEST_GRAM} rows or columns, but X has "
            f"{n_rows} and {n_columns}. Pass cv=5 instead."
        )
    if n_columns > n_rows:
        data = RowSpace(problem, 0.0, 0, kernels.Penalty(n_columns, 0.0, 1.0), LeastSquares).data
    return LeaveOneOut(data, Y, alphas).residuals(data.unshifted_design, Y, data.weights)
