"""The exact leave-one-out residuals of ridge, r_i / (1 - leverage_i), for many alphas."""

import numpy as np
import scipy.linalg

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.problem import Problem
from fastlin.solvers.choice import LARGEST_GRAM
from fastlin.solvers.least_squares import LeastSquares
from fastlin.solvers.row_space import RowSpace

BLOCK_ENTRIES = 200_000


def leave_one_out_residuals(problem: Problem, Y: Floats, alphas: Floats) -> Floats:
    """Of shape (n_rows, n_targets, n_alphas). The alphas are the engine's, and positive."""
    data, (n_rows, n_columns) = problem.data, (problem.design.n_rows, problem.design.n_columns)
    if min(n_rows, n_columns) > LARGEST_GRAM:
        raise ValueError(
            f"Exact leave-one-out takes at most {LARGEST_GRAM} rows or columns, but X has "
            f"{n_rows} and {n_columns}. Pass cv=5 instead."
        )
    if n_columns > n_rows:
        data = RowSpace(problem, 0.0, 0, kernels.Penalty(n_columns, 0.0, 1.0), LeastSquares).data
    hessian, design, weights = data.hessian or data.gram(), data.design, data.weights
    # One basis makes the Hessian and the ridge both diagonal, and is blind to the columns' units.
    middle = float(np.sqrt(alphas.min() * alphas.max()))
    scales = 1 / np.sqrt(hessian.matrix.diagonal() + middle)
    scaled = hessian.matrix * scales * scales[:, None]
    shares, basis = scipy.linalg.eigh(
        scaled, scaled + np.diag(np.maximum(middle * scales**2, 1e-14))
    )
    basis, shares = basis * scales[:, None], np.clip(shares, 0, 1)[:, None]
    gains = 1 / (shares + (1 - shares) * alphas / middle)
    Y = Y - (weights @ Y) * problem.fit_intercept
    pulls = basis.T @ design.combine_block(np.ascontiguousarray(Y * weights[:, None]))
    models = (pulls[:, :, None] * gains[:, None, :]).reshape(len(basis), -1)
    residuals, _ = np.empty((n_rows, Y.shape[1], len(alphas))), design.rows

    def fill(start: int, stop: int) -> None:
        rotated = (design.to_array(start, stop) - hessian.means) @ basis
        leverages = weights[start:stop, None] * (np.square(rotated) @ gains + problem.fit_intercept)
        errors = Y[start:stop, :, None] - (rotated @ models).reshape(stop - start, -1, len(alphas))
        residuals[start:stop] = errors / np.maximum(1 - leverages, 1e-16)[:, None]

    threads.map_blocks(fill, [*range(0, n_rows, max(BLOCK_ENTRIES // len(basis), 256)), n_rows])
    return residuals
