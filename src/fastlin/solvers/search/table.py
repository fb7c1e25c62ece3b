"""The data of a high-breakdown search: a dense copy, in units of each column's robust spread."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.checks import check_count
from fastlin.data.design import Design

# A random start is rarely free of outliers beyond this, and a step costs q² a row.
MOST_FEATURES = 100
SPREAD_ROWS = 2000  # rows sampled for each column's median and spread, which need only be rough
WORK_PER_ENTRY = 10  # dense entries read, for one step of a search over one entry of the table


def refuse_too_wide(n_features: int) -> None:
    if n_features > MOST_FEATURES:
        raise ValueError(
            f"A high-breakdown search takes at most {MOST_FEATURES} features, but X has "
            f"{n_features}. Use LADRegressor or HuberRegressor, or select features first."
        )


class Table:
    """X and y, standardised. An objective counts the `h` rows that fit best.

    `rows` has a column for each of the q coefficients, ending with ones if there is an intercept.
    The default h, just over half of the rows, resists the most outliers.
    """

    def __init__(
        self, design: Design, y: Floats, fit_intercept: bool, h: int | None = None
    ) -> None:
        refuse_too_wide(design.n_columns)
        self.fit_intercept, n, q = fit_intercept, design.n_rows, design.n_columns + fit_intercept
        if n <= q:
            raise ValueError(
                f"The search needs more rows than its {q} coefficients; X has {n} sample(s)."
            )
        self.h = (n + q + 1) // 2 if h is None else check_count("h", h)
        if not q < self.h <= n:
            raise ValueError(
                f"h must be above the {q} coefficients and at most the {n} rows; got {h}."
            )
        self.rows = np.ones((n, q))
        self.rows[:, : design.n_columns] = design.to_array(0, n)
        self._centres, self._spreads = _standardise(self.rows[:, : design.n_columns], fit_intercept)
        self.y = y.copy()
        self._y_centre, self.y_spread = _standardise(self.y, fit_intercept)

    def sample(self, rows: Indices) -> Self:
        """A table of these rows, whose h is the same share of them."""
        part = copy.copy(self)
        part.rows, part.y = self.rows[rows], self.y[rows]
        part.h = -(-self.h * len(rows) // len(self.y))
        return part

    def search(
        self, method: Callable[[kernels.SubsetSearch, int, int], Floats], count: int, cost: float
    ) -> Floats:
        """Join `method(workspace, start, stop)` over `count` items, each of `cost` passes."""
        n_blocks = min(threads.count_blocks(WORK_PER_ENTRY * cost * count * self.rows.size), count)
        parts = threads.map_blocks(
            lambda a, b: method(kernels.SubsetSearch(self.rows, self.y, self.h), a, b),
            threads.even_edges(count, n_blocks),
        )
        return np.concatenate(parts)

    def starts(self, seeds: Indices) -> Floats:
        """A first fit for each seed, as `kernels.SubsetSearch.start` describes."""
        norms = np.linalg.norm(self.rows, axis=1, keepdims=True)
        rank = int(np.linalg.matrix_rank(self.rows / np.where(norms > 0, norms, 1)))
        return self.search(lambda space, a, b: space.start(seeds[a:b], rank), len(seeds), 1)

    def residuals(self, coef: Floats) -> Floats:
        return np.asarray(self.y - self.rows @ coef)

    def best_rows(self, coef: Floats) -> Indices:
        return np.argpartition(np.abs(self.residuals(coef)), self.h - 1)[: self.h]

    def model(self, coef: Floats) -> tuple[Floats, float]:
        """The coefficients and the intercept, in the units of X and y."""
        slopes = coef[: len(self._spreads)] * self.y_spread / self._spreads
        intercept = self._y_centre + self.y_spread * coef[-1] - self._centres @ slopes
        return slopes, float(intercept) if self.fit_intercept else 0.0


def best_distinct(coefs: Floats, values: Floats, n_kept: int) -> tuple[Floats, Floats]:
    """The fits with the least objectives, and those objectives. Equal ones count as one fit."""
    values, places = np.unique(np.where(np.isnan(values), np.inf, values), return_index=True)
    return coefs[places[:n_kept]], values[:n_kept]


def _standardise(values: Floats, centres: bool) -> tuple[Floats, Floats]:
    """Centre by the median and scale by the median absolute deviation, in place.

    A column that is mostly zero is scaled by the mean size of its non-zeros instead, so a 0/1
    column stays as it is. Returns the centres and the scales.
    """
    sample = values[:: 1 + len(values) // SPREAD_ROWS]
    centre = np.quantile(sample, 0.5, axis=0, method="lower") * centres
    values -= centre
    spread = np.median(np.abs(sample), axis=0)
    if not spread.all():
        typical = np.abs(values).sum(axis=0) / np.maximum(np.count_nonzero(values, axis=0), 1)
        spread = np.where(spread > 0, spread, np.where(typical > 0, typical, 1.0))
    values /= spread
    np.clip(values, -1e50, 1e50, out=values)  # so that no square overflows
    return centre, spread
