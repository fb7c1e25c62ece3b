"""Least median of squares (Rousseeuw, 1984): the narrowest band that holds h rows.

Elemental fits get their best intercept, and the best are polished by minimax fits to the rows in
their band. The optimum is the minimax fit of some q + 1 rows (Stromberg, 1993), so where those
subsets are few, all are tried.
"""

import itertools
import math

import numpy as np
import scipy

from fastlin import threads
from fastlin.arrays import Floats, Indices
from fastlin.solvers.search.table import Table
from fastlin.solvers.search.trimmed import candidates, least_trimmed_squares

MOST_SUBSETS, MOST_RESIDUALS = 60_000, 10_000_000  # of an exhaustive search
N_STARTS, SAMPLE_ROWS = 3000, 1000
N_POLISHED, MOST_POLISHES = 3, 10


def _ranked(table: Table, coefs: Floats, n_kept: int) -> tuple[Floats, Floats]:
    values = table.search(
        lambda space, a, b: space.centre(coefs[a:b], table.fit_intercept), len(coefs), 2
    )
    values, places = np.unique(np.where(np.isnan(values), np.inf, values), return_index=True)
    return coefs[places[:n_kept]], values[:n_kept]


def _all_subsets(n: int, size: int) -> Indices | None:
    if math.comb(n, size) > min(MOST_SUBSETS, MOST_RESIDUALS / n):
        return None
    return np.array(list(itertools.combinations(range(n), size)))


def _through(table: Table, subsets: Indices) -> Floats:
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
    is_line = q == 2 and table.fit_intercept  # whose optimum is parallel to a pair of rows
    subsets = _all_subsets(n, q if is_line else q + 1)
    sample = (
        table
        if n <= 2 * SAMPLE_ROWS
        else table.sample(random.choice(n, max(SAMPLE_ROWS, 10 * q), replace=False))
    )
    if subsets is None:
        subsets = _all_subsets(n, q)
    fits = (
        sample.starts(2 * random.integers(2**61, size=N_STARTS) + 1)
        if subsets is None
        else _through(table, subsets)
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
        if values[0] > last * (1 - 1e-6):
            break
    return np.asarray(best[0])


def _minimax(table: Table, coef: Floats) -> Floats:
    """The minimax fit of the rows in the band, by a linear program on those that bind."""
    band, q = table.sample(table.best_rows(coef)), len(coef)
    residuals = band.residuals(coef)
    width, active, step = np.abs(residuals).max(), np.empty(0, np.intp), np.zeros(q + 1)
    while width > 1e-12:
        threads.checkpoint()
        excess = np.abs(residuals / width - band.rows @ step[:-1]) - step[-1]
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
