"""Least median of squares (Rousseeuw, 1984): it minimises the h-th smallest squared residual.

That is the narrowest band around a hyperplane that holds h rows. With q coefficients, the optimum
is the minimax fit of some q + 1 rows (Stromberg, 1993), so where those subsets are few, all are
tried. Otherwise the starts are exact fits through q rows, and fits of least trimmed squares. Each
start gets its best intercept. The best few are then polished by minimax fits to the rows in their
band, until a round gains almost nothing. Only the exhaustive search promises the global optimum.
"""

import itertools
import math

import numpy as np
import scipy

from fastlin import threads
from fastlin.arrays import Floats, Indices
from fastlin.solvers.search.table import Table, best_distinct
from fastlin.solvers.search.trimmed import candidates, least_trimmed_squares

MOST_SUBSETS = 60_000  # in an exhaustive search; each needs a small pseudo-inverse
# Subsets times rows in an exhaustive search; each fit sorts all its residuals.
MOST_RESIDUALS = 10_000_000
N_STARTS = 3000  # random exact fits; many, so that some are likely to be free of outliers
SAMPLE_ROWS = 1000  # rows on which the starts are ranked, so that their cost does not grow with X
N_POLISHED = 3  # fits that are polished; few, as each needs linear programs
MOST_POLISHES = 10  # rounds of polishing; a limit on the cost of slow progress
SETTLED = 1e-6  # relative gain of a round, below which the band has stopped narrowing


def _ranked(table: Table, coefs: Floats, n_kept: int) -> tuple[Floats, Floats]:
    """The best distinct fits, once each has its best intercept, and their objectives."""
    values = table.search(
        lambda space, a, b: space.centre(coefs[a:b], table.fit_intercept), len(coefs), 2
    )
    return best_distinct(coefs, values, n_kept)


def _all_subsets(n: int, size: int) -> Indices | None:
    if math.comb(n, size) > min(MOST_SUBSETS, MOST_RESIDUALS / n):
        return None
    return np.array(list(itertools.combinations(range(n), size)))


def _minimax_of_subsets(table: Table, subsets: Indices) -> Floats:
    """The minimax fit of each subset of q or q + 1 rows."""
    rows, targets = table.rows[subsets], table.y[subsets]
    inverses = np.linalg.pinv(rows)
    errors = targets - np.einsum("kij,kj->ki", rows, np.einsum("kji,ki->kj", inverses, targets))
    level = np.square(errors).sum(axis=1) / np.maximum(np.abs(errors).sum(axis=1), 1e-300)
    return np.ascontiguousarray(
        np.einsum("kji,ki->kj", inverses, targets - level[:, None] * np.sign(errors))
    )


def least_median_of_squares(table: Table, random: np.random.Generator) -> Floats:
    n, q = table.rows.shape
    is_line = q == 2 and table.fit_intercept  # the best line is parallel to one through two rows
    subsets = _all_subsets(n, q if is_line else q + 1)
    sample = (
        table
        if n <= 2 * SAMPLE_ROWS
        else table.sample(random.choice(n, max(SAMPLE_ROWS, 10 * q), replace=False))
    )
    if subsets is None:
        subsets = _all_subsets(n, q)
    # Odd seeds ask for exact fits through random rows.
    fits = (
        sample.starts(2 * random.integers(2**61, size=N_STARTS) + 1)
        if subsets is None
        else _minimax_of_subsets(table, subsets)
    )
    coefs = [
        _ranked(sample, fits, 10)[0],
        candidates(table, random),
        least_trimmed_squares(table, random)[None],
    ]
    best, values = _ranked(table, np.concatenate(coefs), N_POLISHED)
    for _ in range(MOST_POLISHES):
        polished = [_minimax(table, coef) for coef in best]
        last, (best, values) = values[0], _ranked(table, np.vstack([best, polished]), N_POLISHED)
        if values[0] > last * (1 - SETTLED):
            break
    return np.asarray(best[0])


def _minimax(table: Table, coef: Floats) -> Floats:
    """The minimax fit of the rows in the band of `coef`.

    A linear program runs on a few rows, and the worst violators join it until there are none.
    """
    band, q = table.sample(table.best_rows(coef)), len(coef)
    residuals = band.residuals(coef)
    width, active, step = np.abs(residuals).max(), np.empty(0, np.intp), np.zeros(q + 1)
    while width > 1e-12:
        threads.checkpoint()
        excess = np.abs(residuals / width - band.rows @ step[:-1]) - step[-1]
        # Up to 10 q rows join at a time. A violation under 1e-7 is within the program's tolerance.
        worst = np.setdiff1d(
            np.argsort(-excess)[: min(10 * q, np.count_nonzero(excess > 1e-7))], active
        )
        if not len(worst):
            break
        active = np.union1d(active, worst)
        rows, errors = band.rows[active], residuals[active] / width
        sides = np.column_stack([np.vstack([rows, -rows]), -np.ones(2 * len(rows))])
        found = scipy.optimize.linprog(
            np.eye(q + 1)[-1], sides, np.append(errors, -errors), bounds=(None, None)
        )
        if not found.success:
            return coef
        step = np.asarray(found.x)
    return np.asarray(coef + width * step[:-1])
