"""How nearly some columns of X depend on one another, under given weights of the rows."""

from collections.abc import Iterator

import numpy as np

from fastlin.arrays import Floats, Indices
from fastlin.data.factor import ENTRY_ROUNDING, NULL_RESIDUAL, WEAK_PIVOT
from fastlin.data.hessian import Hessian
from fastlin.objective.problem import Problem

SAMPLE_ROWS = 2000  # for a first look; they show every column but the rare ones
SAMPLE_ROWS_PER_COLUMN = 4  # more for each column, as a nearly square sample is ill-conditioned
NOTABLE = 1e-3  # of the largest part of a direction, for unit columns
SLIGHT = 1e-7  # of that part too; a column with so small a part stands for the difference of others
DOMINATED = 1e3  # a column's spread over its spread on the rows that count; ordinary ones have 1
MOST_TRACED = 100  # null vectors, each of which takes a few passes


class Conditioning:
    """That of the `columns` of a problem, from their Hessian on some or all of the rows."""

    def __init__(
        self,
        problem: Problem,
        columns: Indices,
        hessian: Hessian,
        ridge: Floats,
        weights: Floats | None,
    ) -> None:
        """`weights` are those of all the rows, or None if the problem has only a sample of them."""
        self._problem, self.columns, self._weights = problem, columns, weights
        self._hessian, self._factor = hessian, hessian.factor(ridge)
        self._scales = problem.data.scales[columns]

    def least_singular_value(self) -> float:
        """Roughly, for unit columns. Exact dependence does not count."""
        factor, scales = self._factor, self._scales
        probe, residual = factor.null_probe, factor.null_residual
        is_unseen = (factor.inverse_scales == 0) & (scales > 0)  # constant on the Hessian's rows
        if probe is not None or is_unseen.any():
            if self._weights is None:
                return 0.0
            probe = np.zeros(len(scales)) if probe is None else probe.copy()
            probe[is_unseen] = np.linspace(1, 2, is_unseen.sum()) / scales[is_unseen]
            if is_unseen.any() or self._hessian.design.n_rows < len(self._weights):
                residual = self._residual_on_all_rows(probe, self._weights)
            if not self._is_rounding(probe, residual):
                return 0.0
        shrinkage = max(float((factor.inverse_scales * scales).max()), 1e-100)
        return float(factor.smallest_pivot / shrinkage)

    def cost_of_dependence(self, costs: Floats, savings: Floats, has_bounds: bool) -> float:
        """What rounding may hide along exact dependence, where no score changes.

        Each column has the cost of an error in its gradient alone, and the most that its penalty
        has to save. Of a null vector's main columns, the most firmly held one limits the move.
        """
        if self._factor.null_probe is None:
            return 0.0
        parts = np.abs(self._factor.null_space().T) * self._scales
        parts /= parts.max(axis=1, keepdims=True)
        if has_bounds and ((parts > 0) & (parts < SLIGHT)).any():
            return np.inf  # a long move could then take the place of a column that a bound holds
        limits = np.where(parts > NOTABLE, costs[self.columns] / np.maximum(parts, NOTABLE), np.inf)
        possible = np.where(parts > 0, savings[self.columns], 0.0).sum(axis=1)
        return float(np.minimum(parts.sum(axis=1) * limits.min(axis=1), possible).max())

    def _residual_on_all_rows(self, vector: Floats, weights: Floats) -> float:
        design = self._problem.design
        scores = design.multiply(np.bincount(self.columns, vector, design.n_columns))
        for _ in range(2 * self._problem.fit_intercept):  # the first mean leaves its own rounding
            scores -= weights @ scores / weights.sum()
        return float(np.sqrt(weights @ scores**2))

    def _is_rounding(self, vector: Floats, residual: float) -> bool:
        """Whether the rounding of the entries of X explains what they leave of this vector."""
        hessian, shift = self._hessian, self._problem.data.shift
        share = 1.0 if self._weights is None else float(self._weights.sum()) / hessian.total
        means = np.abs(hessian.means) + (0.0 if shift is None else np.abs(shift[self.columns]))
        spread = np.sqrt(share * vector**2 @ hessian.matrix.diagonal())
        size = spread + np.sqrt(share * hessian.total) * np.linalg.norm(vector * means)
        return bool(residual <= min(ENTRY_ROUNDING * size, NULL_RESIDUAL * spread))

    def suspects(self) -> Indices:
        """The columns that are dependent to many digits, but not exactly.

        The rows' own weights have the last word. If few rows have curvature, any columns look close
        in this Hessian, and huge codes make columns close in rows that have none.
        """
        problem, hessian, found = self._problem, self._hessian, self._nearly_dependent()
        if hessian.curvatures is problem.weights:
            return found
        if not len(found):
            spreads = np.sqrt(np.abs(hessian.matrix.diagonal()) / hessian.total)
            found = self.columns[self._scales > DOMINATED * spreads]
        if len(found) < 2:
            return found[:0]
        whole = Hessian(problem.design.take_columns(found), problem.weights, problem.fit_intercept)
        return Conditioning(problem, found, whole, np.zeros(len(found)), None)._nearly_dependent()

    def _nearly_dependent(self) -> Indices:
        factor, hessian = self._factor, self._hessian
        directions = [self._main_parts(vector) for vector in factor.weak_directions()]
        for vector in factor.null_space().T[:MOST_TRACED].copy():
            main = self._main_parts(factor.refined(hessian, vector)[0])
            residual, size = hessian.residual(main)[0], np.linalg.norm(main * self._scales)
            is_close = residual < WEAK_PIVOT * size * np.sqrt(hessian.total)
            if is_close and not self._is_rounding(main, residual):
                directions.append(main)
        return self.columns[np.any(directions, axis=0)] if directions else self.columns[:0]

    def _main_parts(self, direction: Floats) -> Floats:
        parts = np.abs(direction) * self._scales
        return np.where(parts > NOTABLE * parts.max(), direction, 0.0)


def examine(
    problem: Problem, columns: Indices, ridge: Floats, weights: Floats, is_sample: bool
) -> Iterator[Conditioning]:
    """A cheap look, and then one at all rows. More rows can only raise a singular value."""
    design, known = problem.design, problem.data.hessian
    all_weights = None if is_sample else weights
    # Taking in the other columns too saves copying most of X.
    if 2 * len(columns) > design.n_columns <= design.n_rows:
        columns = np.arange(design.n_columns)
    is_whole = len(columns) == design.n_columns
    if problem.loss.is_quadratic and known is not None and is_whole:
        yield Conditioning(problem, columns, known, ridge, all_weights)
        return
    counted = np.flatnonzero(weights)
    stride = len(counted) // (SAMPLE_ROWS + SAMPLE_ROWS_PER_COLUMN * len(columns))
    for rows in [counted[::stride], None] if stride > 1 else [None]:
        part = design if rows is None else design.take_rows(rows)
        part = part if is_whole else part.take_columns(columns)
        hessian = Hessian(part, weights if rows is None else weights[rows], problem.fit_intercept)
        yield Conditioning(problem, columns, hessian, ridge[columns], all_weights)
