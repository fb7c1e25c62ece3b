"""A penalty that is written in Python, as the solvers see it.

Everything follows from its value and its proximal map. A short proximal step measures how far each
coefficient is from optimal, which ranks the columns for a working set and estimates the gap. If the
penalty also has a conjugate, the gap is a bound.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data import checks

if TYPE_CHECKING:
    from fastlin.penalties.base import Separable

SHORT_STEP = 1e-3  # of a Newton step on one coefficient; a non-convex prox may jump on a long one
ENDLESS_STEP = 1e12  # for a column that the loss does not depend on, so that r alone decides
SHRINKAGES = 1 - np.logspace(-13, -1, 13)  # of a dual point, to bring it into a conjugate's domain
CONJUGATE_ROUNDING = 1e-9  # of the terms of a gap; one that is more negative shows a wrong formula
STRONGEST = 1e3  # times the largest gradient; a path starts here if no strength zeroes the model
BISECTIONS = 60  # of the logarithm of a strength, which leave no digit of it in doubt


class Proximal(kernels.Penalty):
    """The user's functions always see a whole row of coefficients, in the caller's own order.

    So `_places` records where each coefficient lies in the table of all columns and classes. The
    intercepts, which `with_free` appends, have no place.
    """

    def __init__(
        self,
        own: Separable,
        size: int,
        strength: float,
        weights: Floats | None,
        lower: Floats | None,
        upper: Floats | None,
    ) -> None:
        super().__init__(size, strength, weights, lower, upper)
        self._own, self._shape, self._places = own, (size, 1), np.arange(size)

    def rebuilt(
        self,
        size: int,
        factor: float,
        weights: Floats | None,
        lower: Floats | None,
        upper: Floats | None,
    ) -> Self:
        other = type(self)(self._own, size, factor * self.strength, weights, lower, upper)
        other._shape, other._places = self._shape, self._places
        return other

    def take(self, columns: Indices) -> Self:
        part = super().take(columns)
        part._places = self._places[columns]
        return part

    def repeated(self, count: int) -> Self:
        whole = super().repeated(count)
        whole._shape = self._shape[0], count
        whole._places = (count * self._places[:, None] + np.arange(count)).ravel()
        return whole

    def _rows(self, values: Floats) -> Floats:
        """A row for each class, with an entry for each of the caller's columns."""
        table = np.zeros(self._shape)
        table.ravel()[self._places] = values[: len(self._places)]
        return np.ascontiguousarray(table.T)

    def _weighted_sum(self, function: Callable[[Floats], ArrayLike], values: Floats) -> float:
        """One of the user's functions at these values, summed under the penalty's weights."""
        rows = np.array([function(row) for row in self._rows(values)], np.float64)
        weights = self.weighted(self.strength)[: len(self._places)]
        if rows.shape == self._shape[::-1]:
            return float(rows.T.ravel()[self._places[weights > 0]] @ weights[weights > 0])
        if rows.ndim != 1 or len(np.unique(weights)) > 1:
            name = function.__name__
            raise ValueError(f"The penalty's {name} must have an entry for each coefficient.")
        # It gave a sum, which also counts a zero for each coefficient that has no place here.
        total, n_columns = float(rows.sum()), self._shape[0]
        if n_others := math.prod(self._shape) - len(weights):
            total -= n_others * np.asarray(function(np.zeros(n_columns))).item() / n_columns
        return total * float(weights.max(initial=0))

    def value(self, coef: Floats) -> float:
        total = self._weighted_sum(self._own.value, coef)  # infinite outside the domain of r
        return total if total == math.inf else checks.check_number("The penalty's value", total)

    def at_rest(self) -> Floats:
        return self.prox(*np.zeros((3, self.size)))

    def prox(self, coef: Floats, gradient: Floats, curvatures: Floats) -> Floats:
        lengths = np.divide(1, curvatures, out=np.zeros(self.size), where=curvatures > 0)
        aim, weights = coef - lengths * gradient, self.weighted(self.strength)
        steps = np.where(curvatures > 0, lengths * weights, ENDLESS_STEP * (weights > 0))
        rows = [
            checks.check_vector("The penalty's prox", self._own.prox(*row), len(row[0]), "column")
            for row in zip(self._rows(aim), self._rows(steps).clip(1e-300), strict=True)
        ]
        new = aim.copy()
        own, is_penalised = new[: len(self._places)], steps[: len(self._places)] > 0
        own[is_penalised] = np.transpose(rows).ravel()[self._places[is_penalised]]
        return new if self.lower is None else self._within_bounds(new, aim, steps)

    def _within_bounds(self, new: Floats, aim: Floats, steps: Floats) -> Floats:
        """For a convex r, clipping is enough. Otherwise zero may be better than the bound."""
        clipped, zero = self.project(new), self.project(np.zeros(self.size))
        moved = np.flatnonzero((clipped != new)[: len(self._places)])
        if not len(moved):
            return clipped
        costs = []
        for choice in clipped, zero:
            rows = np.array([self._own.value(row) for row in self._rows(choice)], np.float64)
            if rows.shape != self._shape[::-1]:  # a sum says nothing of single coefficients
                return clipped
            values = np.where(steps[moved] > 0, rows.T.ravel()[self._places[moved]], 0.0)
            costs.append((choice - aim)[moved] ** 2 / 2 + steps[moved] * values)
        clipped[moved] = np.where(costs[1] < costs[0], zero[moved], clipped[moved])
        return clipped

    def gaps(
        self,
        coef: Floats,
        gradient: Floats,
        column_scales: Floats,
        dual_norm: float,
        curvature: float,
    ) -> tuple[float, float, float, float]:
        misses = violations(self, coef, gradient, column_scales, curvature / SHORT_STEP)
        distance, plain = float(misses @ misses), self._fenchel_gap(coef, -gradient)
        if plain == math.inf and self._fenchel_gap(coef, -SHRINKAGES[-1] * gradient) < math.inf:
            for factor in SHRINKAGES:
                if (shrunken := self._fenchel_gap(coef, -factor * gradient)) < math.inf:
                    return plain, float(factor), shrunken, distance
        return plain, 1.0, plain, distance

    def _fenchel_gap(self, coef: Floats, pulls: Floats) -> float:
        """penalty(coef) + conjugate(pulls) - coef . pulls, or infinity if that is not known."""
        if self._own.conjugate is None or self.lower is not None or not self.holds_all:
            return math.inf
        value = self.value(coef)
        conjugate = self._weighted_sum(self._own.conjugate, pulls / self.weighted(self.strength))
        gap = value + conjugate - float(coef @ pulls)
        if not gap >= -CONJUGATE_ROUNDING * (value + abs(conjugate)):
            raise ValueError("The penalty's conjugate is below s w - r(w), so it is not that of r.")
        return max(gap, 0.0)

    def candidates(
        self, coef: Floats, gradient: Floats, column_scales: Floats, margin: float
    ) -> tuple[Indices, Floats]:
        priorities = np.abs(violations(self, coef, gradient, column_scales, 1.0))
        priorities[(coef != 0) | ((column_scales == 0) & (self.at_rest() != 0))] = np.inf
        columns = np.flatnonzero(priorities)
        return columns, priorities[columns]

    def largest_strength(self, gradient: Floats, curvatures: Floats, loss: float) -> float:
        weights, rest = self.weighted(self.strength), self.at_rest()
        is_penalised = weights > 0

        def stays(strength: float) -> bool:
            moved = self.scaled(strength).prox(rest, gradient, curvatures) != rest
            return not moved[is_penalised].any()

        ratios = np.abs(gradient[is_penalised]) / weights[is_penalised]
        high = STRONGEST * float(ratios.max(initial=0))
        low = high / STRONGEST**6
        for _ in range(BISECTIONS if stays(high) else 0):
            middle = math.sqrt(low) * math.sqrt(high)
            low, high = (low, middle) if stays(middle) else (middle, high)
        return high

    def as_elastic_net(self, coef: Floats) -> kernels.Penalty:
        """A convex r grows at least as fast as its secant, which holds a coefficient as L1 would.

        Without a conjugate nothing is known of r, so the coefficients in use count as free.
        """
        weights, secant = self.weighted(1.0), 0.0
        if self._own.conjugate is not None and (size := self.strength * weights @ np.abs(coef)):
            secant = self.value(coef) / size
        weights = weights * np.where(coef == 0, 1, secant)
        return kernels.ElasticNet(self.size, self.strength, 0.0, weights, self.lower, self.upper)


def violations(
    penalty: kernels.Penalty, coef: Floats, gradient: Floats, scales: Floats, curvature: float
) -> Floats:
    """What a proximal step shows of each gradient's distance from optimal, for unit columns."""
    return curvature * scales * (penalty.prox(coef, gradient, curvature * scales**2) - coef)
