"""A change of variables that gives nearly dependent columns back to the fast solvers, at any size.

Those columns are replaced by uncorrelated combinations of them, which are summed in twice the usual
precision. A rotation keeps a ridge as it is, so under a ridge or none the problem stays the same.

An L1 term on those columns becomes one on their sum with certain signs, and their bounds are
dropped. That can only lower the optimum, so the gap still holds. It closes if the signs are right.

For rows in chunks, the sample gives the combinations, and each chunk is rotated as it is read.
"""

import functools
import operator

import numpy as np
import scipy.linalg

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices, Intercept
from fastlin.data.centring import AFFORDABLE_FILL, Centred
from fastlin.data.design import Design
from fastlin.data.hessian import Hessian
from fastlin.objective import precise_sums
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem


class Rotation:
    """`problem` is `original` in new variables v, where w = `basis` v on the `columns`."""

    def __init__(self, original: Problem, columns: Indices, basis: Floats, weights: Floats) -> None:
        """`weights` are the penalty's on the new columns."""
        self._original, self.columns = original, columns
        self.basis, self._weights = basis, weights
        design, data = original.design, original.data
        sums = _combinations(columns, basis, design)
        self._means = original.weights @ sums[0] * original.fit_intercept
        rotated = _replaced(columns, basis, self._means, design, sums)
        data = Centred(rotated, None if data.is_uniform else data.weights, data.fit_intercept)
        self.problem = original.on_rows(data, np.arange(design.n_rows))
        if original.rows is not None:
            change = functools.partial(_replaced, columns, basis, self._means)
            self.problem.rows = original.rows.transformed(change, self.problem)

    @classmethod
    def of(
        cls, problem: Problem, penalty: kernels.Penalty, columns: Indices, guess: Floats | None
    ) -> Rotation | None:
        """None if some of the columns are dependent in all their digits, or too many to fill in.

        The signs are those of the coefficients `guess`, or else of the weakest direction.
        """
        design, size = problem.design, len(columns)
        if not 0 < design.n_rows * size <= design.n_stored + AFFORDABLE_FILL:
            return None
        strengths = penalty.weighted(1.0)[:: problem.width][columns]
        hessian = Hessian(design.take_columns(columns), problem.weights, problem.fit_intercept)
        factor = hessian.factor(penalty.ridge()[:: problem.width][columns])
        if factor.rank < size:
            return None
        basis = np.empty((size, size))
        basis[factor.kept] = np.triu(scipy.linalg.lapack.dtrtri(factor.triangle)[0])
        basis *= factor.inverse_scales[:, None]

        # Each row of `penalised` is a combination of w that will be a variable with a penalty.
        if not (penalty.strength and strengths.any()):
            return cls(problem, columns, basis, np.zeros(size))
        if penalty.has_kinks:
            table = basis[:, -1:] if guess is None else guess.reshape(-1, problem.width)[columns]
            signs, weight = (
                np.sign(table[:, np.abs(table).sum(axis=0).argmax()]),
                float(strengths.sum()),
            )
            penalised = (strengths * np.where(signs, signs, 1) / weight)[None]
        else:
            penalised, weight = np.diag(np.sqrt(strengths))[strengths > 0], 1.0
        basis, count = basis @ np.linalg.svd(penalised @ basis)[2].T, len(penalised)
        basis[:, :count] /= np.linalg.norm(penalised @ basis[:, :count], axis=0)
        return cls(problem, columns, basis, weight * (np.arange(size) < count))

    def penalty(self, original: kernels.Penalty) -> kernels.Penalty:
        width, weights = self.problem.width, original.weighted(1.0)
        weights.reshape(-1, width)[self.columns] = self._weights[:, None]
        lower = upper = None
        if original.lower is not None and original.upper is not None:
            lower, upper = original.lower.copy(), original.upper.copy()
            for bound, none in (lower, -np.inf), (upper, np.inf):
                bound.reshape(-1, width)[self.columns] = none
        uneven = None if (weights == 1).all() else weights
        return original.rebuilt(original.size, 1.0, uneven, lower, upper)

    def original_coef(self, coef: Floats) -> Floats:
        table = coef.reshape(-1, self.problem.width).copy()
        table[self.columns] = self.basis @ table[self.columns]
        return table.ravel()

    def original_model(self, found: Iterate) -> tuple[Floats, Intercept]:
        table = found.coef.reshape(-1, *np.shape(found.intercept))
        shift = self.problem.intercept_shift(found.coef) - self._means @ table[self.columns]
        return self.original_coef(found.coef), found.intercept + shift

    def undone(self, penalty: kernels.Penalty, found: Iterate) -> Iterate:
        """The same model in the original variables, with its objective and gap there."""
        coef, intercept = self.original_model(found)
        coef, rows = penalty.project(coef), self._original.rows
        if rows is not None:
            measure = functools.partial(precise_sums.loss, np.append(coef, intercept))
            objective = rows.sum(measure, operator.add) + penalty.value(coef)
            gap = min(max(found.gap + objective - found.objective, 0.0), objective)
            return Iterate(coef, intercept, objective, gap, found.kind)
        point = precise_sums.precise_point(self._original, coef, intercept)
        if found.point is not None and not self._original.loss.is_smooth:
            point.slopes = found.point.slopes  # at a kink, only the dual point knows the slope
        excess = point.loss + penalty.value(point.coef) - found.objective
        return Iterate.at(point, penalty, found.gap + excess, found.kind)


def _combinations(columns: Indices, basis: Floats, design: Design) -> Floats:
    """X[:, columns] @ basis in twice the usual precision, as two matrices that add up to it."""
    vectors = np.zeros((len(columns), design.n_columns))
    vectors[:, columns] = basis.T
    return np.stack([design.multiply_precisely(vector) for vector in vectors], axis=2)


def _replaced(
    columns: Indices, basis: Floats, means: Floats, design: Design, sums: Floats | None = None
) -> Design:
    """X with the new columns, less their `means`. `sums` are their `_combinations`, if known."""
    highs, lows = _combinations(columns, basis, design) if sums is None else sums
    # The means come off before the low parts are added, or large means would round those away.
    return design.with_columns(columns, (highs - means) + lows)
