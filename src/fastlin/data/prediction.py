"""The scores of fitted linear models on new rows."""

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, MatrixLike
from fastlin.data.conversion import as_design
from fastlin.data.dataset import Dataset

# Times more entries than a fit needs, before a team of threads is set up; prediction has only one
# pass over X in which to repay that.
SINGLE_PASS_DISCOUNT = 256


def linear_scores(
    X: MatrixLike, coef: Floats, intercept: Floats | float, n_threads: int | None
) -> Floats:
    """X @ coef.T + intercept, for the result of `as_array`. Raises if X is not finite."""
    with threads.team(n_threads, X.size // SINGLE_PASS_DISCOUNT):
        design = X.full_design if isinstance(X, Dataset) else as_design(X)
        table = np.require(coef.T, np.float64, ["C", "A"])
        # A NaN or infinity spoils its row's score even where coef is zero, so the scores check X
        # for free. Only CSC skips the columns with a zero coefficient, and has its data checked.
        if table.ndim == 1 and design.splits_by_rows:
            scores, rows, shift = np.empty(design.n_rows), design.rows, float(np.sum(intercept))
            is_finite = all(
                threads.map_blocks(
                    lambda a, b: kernels.scores_pass(rows, a, b, table, shift, scores),
                    design.edges(threads.count_blocks(design.pass_work)),
                )
            )
        else:
            scores = design.multiply(table) if table.ndim == 1 else design.multiply_many(table)
            skips = getattr(X, "format", None) == "csc"
            is_finite = bool(np.isfinite(X.data if skips else scores).all())
            scores += intercept
        if not is_finite:
            design.raise_on_faulty_entry()
    return scores
