"""The scores of fitted linear models on new rows."""

import numpy as np

from fastlin import threads
from fastlin.arrays import Floats, MatrixLike
from fastlin.dataset import Dataset
from fastlin.designs import as_design


def linear_scores(
    X: MatrixLike, coef: Floats, intercept: Floats | float, n_threads: int | None
) -> Floats:
    """X @ coef.T + intercept, for the result of `as_array`. Raises if X is not finite."""
    with threads.team(n_threads, X.size // 256):  # a single pass gains from threads only late
        design = X.full_design if isinstance(X, Dataset) else as_design(X)
        if coef.ndim == 1:
            scores = design.multiply(np.ascontiguousarray(coef, np.float64))
        else:
            scores = design.multiply_block(np.ascontiguousarray(coef.T, np.float64))
        # A faulty entry spoils its score even at a zero of coef, unless its column was skipped.
        skips = getattr(X, "format", None) == "csc"
        if not np.isfinite(X.data if skips else scores).all():
            design.raise_on_faulty_entry()
    scores += intercept
    return scores
