"""The data and the loss of one fit: values, gradients and dual points, for any model.

The solvers work in shifted coordinates. X has lost a typical row, and for a loss of the residual, y
has lost its middle and the offset. That keeps the digits of timestamps, and moves only the
intercept. The weights sum to 1.
"""

import copy
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices, Intercept
from fastlin.data.centring import Centred
from fastlin.data.hessian import Hessian
from fastlin.losses import Loss
from fastlin.objective.resolution import ROUNDING_FLOOR, Resolution

if TYPE_CHECKING:
    from fastlin.objective.dask_sums import AllChunks

CANCELLED = 1e-4  # of its terms; a smaller sum has lost four of its digits
SHORT_MOVE = 1e-3  # of a score; over so little, the curvature of a loss hardly changes
STRAIGHT = 1e-8  # of a row's slope; a curvature, or a predicted slope, below this counts as zero
VANISHED = 1e-30  # a slope that not even a row of huge entries could make felt
WORK_PER_LOSS = 20  # dense entries that could be read in the time of one row's loss
SMALL_ENTRIES = 20_000  # up to here, an iteration costs less than the Python around it


class Point:
    """A model with its scores, and each row's weighted slope and curvature of the loss."""

    __slots__ = "coef", "curvatures", "gradient", "intercept", "loss", "scores", "slopes"

    def __init__(
        self, coef: Floats, intercept: Intercept, scores: Floats, has_curvatures: bool = True
    ) -> None:
        self.coef, self.intercept, self.scores = coef, intercept, scores
        self.slopes, self.curvatures = np.empty(len(scores)), np.empty(len(scores) * has_curvatures)
        self.loss = math.nan
        self.gradient: Floats | None = None

    def with_coef(self, coef: Floats) -> Self:
        """The same model, written on other columns."""
        point = copy.copy(self)
        point.coef, point.gradient = coef, None
        return point


class Problem:
    width = 1
    """The scores of each row."""
    _shift_parts = 0.0, 0.0
    is_one_of_many = False
    """Other fits keep the threads busy, so its solver should not spend work to use them."""
    rows: AllChunks | None = None
    """All the rows, if `design` holds only a sample of them."""

    def __init__(self, data: Centred, loss: Loss, targets: Floats, offset: Floats | None) -> None:
        self.data, self.design, self.weights = data, data.design, data.weights
        self.loss, self.kernel = loss, loss.kernel()
        self.fit_intercept = data.fit_intercept
        self.is_small = self.design.n_stored <= SMALL_ENTRIES

        if loss.is_of_residual and offset is not None:
            targets, offset = targets - offset, None
        self.unshifted_targets = targets
        self.target_shift = 0.0
        self.null_intercept: Intercept = 0.0
        if self.fit_intercept and loss.is_of_residual:
            # Measuring from one row keeps a constant exact. A median does, and is no outlier.
            origin = float(targets[data.heaviest_row]) if loss.is_quadratic else 0.0
            targets = targets - origin
            middle = loss.best_constant(targets, self.weights)
            targets -= middle
            self.target_shift, self._shift_parts = origin + middle, (origin, middle)
        elif self.fit_intercept:
            self.null_intercept = loss.best_constant(targets, self.weights)
            if offset is not None:
                self.null_intercept -= float(self.weights @ offset)
        self.offset = offset
        self.set_targets(targets)
        self.correlations: Floats | None = None

    @property
    def scales(self) -> Floats:
        """The spread of the column that each coefficient multiplies."""
        return self.data.scales

    @property
    def floor(self) -> float:
        """A gain in the objective that is too small to measure."""
        return self.resolution.floor

    def on_columns(self, coefficients: Indices) -> tuple[Self, Indices]:
        """The problem on a copy of the columns that these need, and which coefficients it has."""
        part = copy.copy(self)
        part.data = self.data.on_columns(coefficients)
        part.design, part.correlations = part.data.design, None
        part.null_point = self.null_point.with_coef(np.zeros(len(coefficients)))
        return part, coefficients

    def on_rows(self, data: Centred, rows: Indices) -> Self:
        """The problem on `data`, which holds these rows."""
        offset = None if self.offset is None else self.offset[rows]
        return type(self)(data, self.loss, self.targets[rows], offset)

    def lightest_weight(self) -> float:
        """A lower bound on the weight of every row that has any, in the chunks too."""
        lightest = float(self.weights[self.weights > 0].min())
        return lightest if self.rows is None else min(lightest, self.rows.lightest)

    def with_rows(self, rows: AllChunks | None) -> Self:
        """The same sample, standing for these rows. With None, it stands only for itself."""
        other = copy.copy(self)
        other.rows = rows
        return other

    def set_targets(self, targets: Floats) -> None:
        """Take these shifted targets, and measure the null model on them."""
        self.targets = targets
        self.null_point = self._constant_point()
        self.resolution = self._resolution(self.null_point.loss)

    def _resolution(self, null_loss: float) -> Resolution:
        loss, targets = self.loss, self.targets
        is_uncentred = loss.is_of_residual and not self.fit_intercept and null_loss > 0
        if not (loss.is_smooth or is_uncentred):
            return Resolution.of_kinked_loss(null_loss)
        if not loss.is_of_residual:
            if loss.is_of_labels:
                return Resolution.of_smooth_loss(null_loss, 1.0)
            floor = ROUNDING_FLOOR * null_loss  # its formula may cancel, as a deviance does
            return Resolution.of(floor, floor)
        square = 2 * null_loss if loss.is_quadratic else float(self.weights @ targets**2)
        if loss.is_smooth:
            resolution, power = Resolution.of_smooth_loss(null_loss, square), 1.0
        else:
            resolution, power = Resolution.of_kinked_loss(null_loss), 0.5
        if not is_uncentred:
            return resolution
        variance_share = 1 - float(self.weights.dot(targets)) ** 2 / max(square, 1e-300)
        return resolution.for_spread(max(variance_share, 0.0) ** power)

    def _constant_point(self) -> Point:
        scores = np.zeros(len(self.targets)) if self.offset is None else self.offset.copy()
        if self.null_intercept:
            scores += self.null_intercept
        return self.point(np.zeros(self.design.n_columns), self.null_intercept, scores)

    def point(self, coef: Floats, intercept: Intercept, scores: Floats) -> Point:
        """Evaluate the loss at scores that are already known."""
        point = Point(coef, intercept, scores)
        rows = self.targets, scores, self.weights, point.slopes, point.curvatures
        point.loss = self._sum_over_rows(self.kernel.evaluate, rows)
        return point

    def _sum_over_rows(
        self, kernel: Callable[..., float], rows: tuple[Floats, ...], *more: float
    ) -> float:
        n_blocks = 1 if self.is_small else threads.count_blocks(WORK_PER_LOSS * len(self.targets))
        if n_blocks == 1:
            total = kernel(*rows, *more)
        else:
            edges = threads.even_edges(len(self.targets), n_blocks)
            total = sum(
                threads.map_blocks(lambda a, b: kernel(*(v[a:b] for v in rows), *more), edges)
            )
        if isinstance(self.kernel, kernels.CallbackLoss) and self.kernel.failure is not None:
            raise self.kernel.failure
        return total

    def loss_gap(self, point: Point, dual: Floats, scale: float) -> float:
        """The loss's share of the duality gap, at `scale` times `dual`."""
        return self._sum_over_rows(
            self.kernel.gap, (self.targets, point.scores, self.weights, dual), scale
        )

    def evaluate(self, coef: Floats, intercept: Intercept) -> Point:
        """The point at this model, without its gradient."""
        scores = self.design.multiply(coef) if coef.any() else np.zeros(len(self.targets))
        scores += intercept if self.offset is None else intercept + self.offset
        return self.point(coef, intercept, scores)

    def evaluate_with_gradient(self, coef: Floats, intercept: Intercept) -> Point:
        """The point and its gradient, in one pass over X."""
        # A loss in Python wants long runs of rows, and unstored X is read fastest by products.
        if isinstance(self.kernel, kernels.CallbackLoss) or not self.design.is_stored:
            return self.evaluate(coef, intercept)
        point = Point(coef, intercept, np.empty(len(self.targets)))
        model = coef, intercept, point.scores, point.slopes, point.curvatures
        sums = self.design.sum_pass(
            kernels.loss_pass, self.kernel, self.targets, self.weights, self.offset, *model
        )
        point.gradient, point.loss = sums[:-1], float(sums[-1])
        return point

    def nears_a_pole(self, start: Point, end: Point) -> bool:
        """Whether this step goes so near an infinite loss that Newton's method could not return."""
        return False

    def gradient(self, point: Point) -> Floats:
        if point.gradient is None:
            point.gradient = self.combine(point.slopes)
        return point.gradient

    def combine(self, dual: Floats) -> Floats:
        return self.design.combine(dual)

    def slope_change(self, point: Point, coef: Floats, intercept: Intercept) -> Floats:
        """What a change in the model does to the slopes, to first order."""
        return np.asarray(point.curvatures * (self.design.multiply(coef) + intercept))

    def predicted_dual(self, point: Point, change: Floats) -> Floats:
        """The slopes after this change in the scores, to first order, and made feasible."""
        change = point.curvatures * change
        if isinstance(self.kernel, kernels.Piecewise):
            # On a straight piece, the little curvature that the kernel reports is not real.
            change[point.curvatures * self.kernel.smoothing < self.weights / 2] = 0
            return self.kernel.confine(self.targets, self.weights, point.slopes + change)
        sizes = np.abs(point.slopes)
        if self.loss.is_of_margin:
            change[point.curvatures < STRAIGHT * sizes] = 0  # the slope is at its limit
        dual = point.slopes + change
        if self.loss.is_of_margin:  # a row that is on its way to infinity ends with no slope
            dual[-dual * self.targets < STRAIGHT * sizes + VANISHED * self.weights] = 0
        return dual

    def curvature_roots(self, point: Point, rows: slice) -> Floats:
        """For each of these rows, a matrix L for which L' L is the Hessian in its scores."""
        return np.sqrt(point.curvatures[rows, None, None])

    def dual_moves(self, room: Floats, rows: slice) -> Floats:
        """For each of these rows, a matrix of the ways in which its dual values can move."""
        return room[:, None]

    def dual_slack(self, point: Point) -> Floats:
        """For each score, a dual value that is feasible with either sign. It may be 0."""
        if self.loss.is_of_residual:
            size = self.dual_norm(point)
            if isinstance(self.kernel, kernels.Piecewise):
                size = min(size, -self.kernel.lower, self.kernel.upper)
            return size * self.weights
        if self.loss.is_of_labels:
            return np.zeros(len(point.slopes))
        # Of any other loss, that is known only for the rows at the bottom of their own curve.
        slack = SHORT_MOVE * point.curvatures
        return np.where(np.abs(point.slopes) < slack, slack, 0.0)

    def balanced_slopes(self, point: Point) -> Floats:
        """The slopes that a Newton step on the intercept predicts, which sum to zero."""
        if not (self.fit_intercept and self.loss.is_smooth):
            return point.slopes
        return np.asarray(
            point.slopes - self.slope_sum(point) / self.total_curvature(point) * point.curvatures
        )

    def slope_sum(self, point: Point) -> Intercept:
        """The derivative in the intercept, or 0 if there is none."""
        return float(point.slopes.sum()) if self.fit_intercept else 0.0

    def total_curvature(self, point: Point) -> float:
        if self.loss.is_quadratic:
            return 1.0
        if not self.loss.is_smooth:  # it has none, but this is its effect on a large scale
            return 1 / max(self.null_point.loss, 1e-100)
        return float(point.curvatures.sum())

    def dual_norm(self, point: Point) -> float:
        """Roughly the weighted norm of the slopes, which sets the rounding error of a gradient."""
        if isinstance(self.kernel, kernels.Piecewise):
            return math.sqrt(point.slopes @ (point.slopes / np.maximum(self.weights, 1e-300)))
        return math.sqrt(2 * point.loss * self.total_curvature(point))

    def weighted_gram(self) -> Hessian:
        """The Hessian of the squared loss, which every fit on this data shares."""
        return self.data.hessian or self.data.gram()

    def normal_equations(self) -> tuple[Hessian, Floats]:
        """The centred X'X and X'y of a quadratic loss."""
        if self.correlations is None:
            if self.data.hessian is None:
                self.correlations = self.data.gram([self.targets]).products[0]
            else:
                point = self.null_point
                self.correlations = self.slope_sum(point) * self.data.means - self.gradient(point)
        return self.weighted_gram(), self.correlations

    def intercept_for(self, coef: Floats) -> Intercept:
        """The intercept that leaves the mean score as it is in the null model."""
        table = coef.reshape(-1, *np.shape(self.null_intercept))
        return self.null_intercept - self.data.means @ table

    def intercept_shift(self, coef: Floats) -> Intercept:
        """What to add to an intercept in these coordinates, to get the caller's."""
        shift = self.data.shift
        return self.target_shift - (0.0 if shift is None else kernels.compensated_dot(shift, coef))

    def caller_intercept(self, coef: Floats, intercept: float) -> float:
        """Shifts of y and of X that nearly cancel are summed together, to keep their difference."""
        found, shift = intercept + float(self.intercept_shift(coef)), self.data.shift
        if shift is None or abs(found) >= CANCELLED * abs(self.target_shift):
            return found
        terms = np.append(-shift, (*self._shift_parts, intercept))
        return kernels.compensated_dot(terms, np.append(coef, np.ones(3)))
