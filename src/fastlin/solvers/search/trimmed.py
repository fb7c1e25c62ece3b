"""Least trimmed squares: it minimises the sum of the h smallest squared residuals.

The method is FAST-LTS (Rousseeuw and Van Driessen, 2006). A concentration step refits on the h rows
with the smallest residuals, which never raises their sum of squares. Many starts take two steps on
small groups of rows, and the best go on to ever more rows. It stops when the steps on all rows gain
less than `SETTLED`, at a local minimum.
"""

import math

import numpy as np
import scipy

from fastlin.arrays import Floats
from fastlin.solvers.search.table import Table, best_distinct

N_GROUPS = 5  # disjoint samples for the starts, as in FAST-LTS
GROUP_ROWS = 300  # rows in each of those samples, as in FAST-LTS
ROWS_PER_COEFFICIENT = 12  # at least, in a sample, so that half of it still determines a wide fit
N_STARTS = 500  # in all the samples together, as in FAST-LTS
N_SURVIVORS = 10  # fits that go on from each stage, as in FAST-LTS
MIDDLE_ROWS = 10_000  # rows of one more sample for large data, to thin the survivors cheaply
CHEAP_ROWS = 5000  # up to here all survivors go on with all rows, and beyond only the best two
STEPS_PER_CALL = 8  # concentration steps; Ctrl-C is noticed between calls
SETTLED = 1e-7  # relative gain of one call; on large data, a few rows keep changing for little gain
CUTOFF = 2.2414  # standard deviations; 97.5% of normal residuals lie within it


def _concentrate(table: Table, coefs: Floats, n_steps: int, n_kept: int) -> tuple[Floats, Floats]:
    """The best distinct fits after these steps, and their objectives."""
    values = table.search(
        lambda space, a, b: space.concentrate(coefs[a:b], n_steps), len(coefs), n_steps
    )
    return best_distinct(coefs, values, n_kept)


def candidates(table: Table, random: np.random.Generator) -> Floats:
    """Good fits, the best first, which on large data have seen only a sample."""
    n, q = table.rows.shape
    size, seeds = max(GROUP_ROWS, ROWS_PER_COEFFICIENT * q), random.integers(2**62, size=N_STARTS)
    if n <= 2 * size:
        coefs, _ = _concentrate(table, table.starts(seeds), 2, 5 * N_SURVIVORS)
        return _concentrate(table, coefs, 100, N_SURVIVORS)[0]
    rows = random.choice(n, min(n, N_GROUPS * size), replace=False)
    n_groups, survivors = len(rows) // size, []
    for part, own in zip(
        np.array_split(rows, n_groups), np.array_split(seeds, n_groups), strict=True
    ):
        group = table.sample(part)
        survivors.append(_concentrate(group, group.starts(own), 2, N_SURVIVORS)[0])
    merged = table.sample(rows)
    coefs, _ = _concentrate(merged, np.concatenate(survivors), 2, N_SURVIVORS)
    return _concentrate(merged, coefs, 10, N_SURVIVORS)[0]


def least_trimmed_squares(table: Table, random: np.random.Generator) -> Floats:
    n = len(table.y)
    coefs = candidates(table, random)
    if n > 2 * MIDDLE_ROWS:
        coefs, _ = _concentrate(
            table.sample(random.choice(n, MIDDLE_ROWS, replace=False)), coefs, 3, 4
        )
    coefs, values = _concentrate(table, coefs, 2, N_SURVIVORS if n <= CHEAP_ROWS else 2)
    last = math.inf
    while values[0] < last * (1 - SETTLED):
        last, coefs[0] = values[0], _with_lost_levels(table, coefs[0])
        coefs, values = _concentrate(table, coefs, STEPS_PER_CALL, len(coefs))
    return np.asarray(coefs[0])


def _with_lost_levels(table: Table, coef: Floats) -> Floats:
    """Bring back each category whose rows were all trimmed away, by fitting its median row.

    The kept rows say nothing about such a category's coefficient, so no step would ever move it.
    """
    kept = table.rows[table.best_rows(coef)]
    gram = kept.T @ kept
    scales = np.sqrt(gram.diagonal()) + (gram.diagonal() == 0)
    null_space = scipy.linalg.null_space(gram / np.outer(scales, scales), 1e-12) / scales[:, None]
    if not null_space.size:
        return coef
    effects = table.rows @ null_space
    for _ in range(null_space.shape[1]):
        row = np.abs(effects).sum(axis=1).argmax()
        size = effects[row] @ effects[row]
        if size < 1e-12:
            break
        alike = np.abs(effects - effects[row]).sum(axis=1) < 1e-6 * math.sqrt(size)
        coef = coef + null_space @ effects[row] * np.median(table.residuals(coef)[alike]) / size
        projection = np.eye(effects.shape[1]) - np.outer(effects[row], effects[row]) / size
        effects, null_space = effects @ projection, null_space @ projection
    return coef


def consistency(share: float) -> float:
    """A normal variable's standard deviation, over the root mean square of its central `share`."""
    edge = scipy.special.ndtri((1 + min(share, 1 - 1e-12)) / 2)
    return math.sqrt(share / scipy.special.chdtr(3, edge**2))


def raw_scale(table: Table, coef: Floats) -> float:
    """The spread of the good rows' residuals, from the h smallest, in the table's units."""
    n, q = table.rows.shape
    squares = np.partition(table.residuals(coef) ** 2, table.h - 1)[: table.h]
    # The search overfits few rows. With this factor, simulated normal errors come out within 12%.
    overfit = 1 + 1.7 * q**1.1 / (n - q) ** 0.8 * 2 * (n - table.h) / (n - q)
    return max(math.sqrt(squares.mean()) * consistency(table.h / n) * float(overfit), 1e-10)
