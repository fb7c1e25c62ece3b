"""dask-ml's side of `out_of_core`. The peers' Python runs it, so it must not import fastlin."""

import sys
import time
import warnings

import dask.array as da
import numpy as np

from benchmarks.task import l2


def timer(X, y):
    """A function that fits a logistic model on blocks in memory, and gives (seconds, objective)."""
    task = l2("logistic")(X, 2 * y - 1)
    blocks = [da.from_array(a, (100_000, *a.shape[1:])).persist() for a in (X, y)]

    def run(model):
        start = time.perf_counter()
        model.fit(*blocks)
        return time.perf_counter() - start, task.objective((model.coef_.T, model.intercept_))[0]

    return run


def chase(X, y, seconds, best):
    """Tighten each solver's tolerance until it reaches fastlin's objective."""
    from dask_ml.linear_model import LogisticRegression

    run = timer(X, y)
    for solver in "lbfgs", "newton":  # its default, ADMM, takes minutes
        for tol in 10.0 ** np.arange(4, -7, -1):
            with warnings.catch_warnings(action="ignore"):
                taken, reached = run(LogisticRegression(solver=solver, tol=tol))
            if reached <= best * (1 + 1e-6) or taken > 15:
                break
        print(
            f"dask-ml {solver}: {taken:.2f} s, {taken / seconds:.1f}×, {reached / best - 1:.0e} "
            "above"
        )


if __name__ == "__main__":
    with np.load(sys.argv[1]) as arrays:
        chase(**arrays)
