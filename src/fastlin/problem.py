"""The data and the loss of one fit, in the shifted coordinates that the solvers work in."""

import copy
import math
from typing import Self

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.centring import Centred
from fastlin.hessian import Hessian
from fastlin.losses import Loss

ROUNDING_FLOOR = 1e-14  # of the null model's loss; a smaller gap cannot be told from zero
SMALL_ENTRIES = 20_000  # up to here, an iteration costs less than the Python around it


class Point:
    """A model with its scores, and each row's weighted slope and curvature of the loss."""

    __slots__ = "coef", "curvatures", "gradient", "intercept", "loss", "scores", "slopes"

    def __init__(self, coef: Floats, intercept: float, scores: Floats) -> None:
        self.coef, self.intercept, self.scores = coef, intercept, scores
        self.slopes, self.curvatures = np.empty(len(scores)), np.empty(len(scores))
        self.loss = math.nan
        self.gradient: Floats | None = None

    def with_coef(self, coef: Floats) -> Self:
        """The same model, written on other columns."""
        point = copy.copy(self)
        point.coef, point.gradient = coef, None
        return point


class Problem:
    def __init__(self, data: Centred, loss: Loss, targets: Floats, offset: Floats | None) -> None:
        self.data, self.design, self.weights = data, data.design, data.weights
        self.loss, self.kernel = loss, loss.kernel()
        self.fit_intercept = data.fit_intercept
        self.is_small = self.design.n_stored <= SMALL_ENTRIES

        if loss.is_of_residual and offset is not None:
            targets, offset = targets - offset, None
        self.unshifted_targets = targets
        self.target_shift = self.null_intercept = 0.0
        if self.fit_intercept and loss.is_of_residual:
            # As for the columns, measuring from one row keeps a constant exact.
            origin = float(targets[data.heaviest_row])
            targets = targets - origin
            middle = loss.best_constant(targets, self.weights)
            targets -= middle
            self.target_shift = origin + middle
        elif self.fit_intercept:
            self.null_intercept = loss.best_constant(targets, self.weights)
            if offset is not None:
                self.null_intercept -= float(self.weights @ offset)
        self.targets, self.offset = targets, offset

        self.null_point = self._constant_point()
        self.floor = ROUNDING_FLOOR * self.null_point.loss
        self._correlations: Floats | None = None

    @property
    def scales(self) -> Floats:
        """The spread of the column that each coefficient multiplies."""
        return self.data.scales

    def on_columns(self, coefficients: Indices) -> tuple[Self, Indices]:
        """The problem on a copy of the columns that these need, and which coefficients it has."""
        part = copy.copy(self)
        part.data = self.data.on_columns(coefficients)
        part.design, part._correlations = part.data.design, None
        part.null_point = self.null_point.with_coef(np.zeros(len(coefficients)))
        return part, coefficients

    def _constant_point(self) -> Point:
        scores = np.zeros(len(self.targets)) if self.offset is None else self.offset.copy()
        if self.null_intercept:
            scores += self.null_intercept
        return self.point(np.zeros(self.design.n_columns), self.null_intercept, scores)

    def point(self, coef: Floats, intercept: float, scores: Floats) -> Point:
        """Evaluate the loss at scores that are already known."""
        point = Point(coef, intercept, scores)
        point.loss = self.kernel.evaluate(
            self.targets, scores, self.weights, point.slopes, point.curvatures
        )
        return point

    def evaluate(self, coef: Floats, intercept: float) -> Point:
        """The point at this model, without its gradient."""
        scores = self.design.multiply(coef) if coef.any() else np.zeros(len(self.targets))
        scores += intercept if self.offset is None else intercept + self.offset
        return self.point(coef, intercept, scores)

    def evaluate_with_gradient(self, coef: Floats, intercept: float) -> Point:
        """The point and its gradient, in one pass over X."""
        point = Point(coef, intercept, np.empty(len(self.targets)))
        model = coef, intercept, point.scores, point.slopes, point.curvatures
        sums = self.design.sum_pass(
            kernels.loss_pass, self.kernel, self.targets, self.weights, self.offset, *model
        )
        point.gradient, point.loss = sums[:-1], float(sums[-1])
        return point

    def gradient(self, point: Point) -> Floats:
        if point.gradient is None:
            point.gradient = self.design.combine(point.slopes)
        return point.gradient

    def slope_sum(self, point: Point) -> float:
        """The derivative in the intercept, or 0 if there is none."""
        return float(point.slopes.sum()) if self.fit_intercept else 0.0

    def total_curvature(self, point: Point) -> float:
        return 1.0 if self.loss.is_quadratic else float(point.curvatures.sum())

    def dual_norm(self, point: Point) -> float:
        """Roughly the weighted norm of the slopes, which sets the rounding error of a gradient."""
        return math.sqrt(2 * point.loss * self.total_curvature(point))

    def weighted_gram(self) -> Hessian:
        """The Hessian of the squared loss, which every fit on this data shares."""
        return self.data.hessian or self.data.gram()

    def normal_equations(self) -> tuple[Hessian, Floats]:
        """The centred X'X and X'y of a quadratic loss."""
        if self._correlations is None:
            if self.data.hessian is None:
                self._correlations = self.data.gram([self.targets]).products[0]
            else:
                point = self.null_point
                self._correlations = self.slope_sum(point) * self.data.means - self.gradient(point)
        return self.weighted_gram(), self._correlations

    def intercept_shift(self, coef: Floats) -> float:
        """What to add to an intercept in these coordinates, to get the caller's."""
        shift = self.data.shift
        return self.target_shift - (0.0 if shift is None else float(shift.dot(coef)))
