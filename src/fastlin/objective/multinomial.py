"""The multinomial problem, in the form of any other: its arrays are flat, classes side by side."""

import copy
from typing import Self

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import AnyArray, Floats, Indices, Intercept
from fastlin.data.centring import Centred
from fastlin.losses import Loss
from fastlin.objective.problem import SMALL_ENTRIES, Point, Problem
from fastlin.objective.resolution import Resolution

WORK_PER_SCORE = 20  # dense entries that could be read in the time of one exponential
BLOCK_ENTRIES = 500_000  # of X, in one block of the exact Hessian's sum, whose copy takes 4 MB


class MultinomialProblem(Problem):
    def __init__(
        self, data: Centred, loss: Loss, targets: Floats, offset: Floats | None, width: int = 0
    ) -> None:
        """`width` is the number of classes. It need be given only if some may have no rows."""
        self.data, self.design, self.weights = data, data.design, data.weights
        self.loss, self.kernel, self.fit_intercept = loss, loss.kernel(), data.fit_intercept
        self.targets = self.unshifted_targets = targets
        self.offset, self.target_shift = offset, 0.0
        self.null_intercept = (
            np.zeros(width) if width else loss.best_constant(targets, self.weights)
        )
        self.null_intercept = self.null_intercept * self.fit_intercept
        self.width = len(self.null_intercept)
        self.is_small = self.design.n_stored * self.width <= SMALL_ENTRIES
        self._scales: Floats | None = None
        self.null_point = self.evaluate(
            np.zeros(self.design.n_columns * self.width), self.null_intercept
        )
        self.resolution = Resolution.of_smooth_loss(self.null_point.loss, 1.0)

    @property
    def scales(self) -> Floats:
        if self._scales is None:
            self._scales = self.data.scales.repeat(self.width)
        return self._scales

    def table(self, flat: Floats) -> Floats:
        return flat.reshape(-1, self.width)

    def on_columns(self, coefficients: Indices) -> tuple[Self, Indices]:
        part, columns = copy.copy(self), np.unique(coefficients // self.width)
        part.data = self.data.on_columns(columns)
        part.design, part._scales = part.data.design, None
        part.null_point = self.null_point.with_coef(np.zeros(len(columns) * self.width))
        return part, (columns[:, None] * self.width + np.arange(self.width)).ravel()

    def on_rows(self, data: Centred, rows: Indices) -> Self:
        offset = None if self.offset is None else self.table(self.offset)[rows].ravel()
        return type(self)(data, self.loss, self.targets[rows], offset, self.width)

    def _edges(self) -> list[int]:
        n_rows = len(self.targets)
        return threads.even_edges(
            n_rows, threads.count_blocks(WORK_PER_SCORE * n_rows * self.width)
        )

    def point(self, coef: Floats, intercept: Intercept, scores: Floats) -> Point:
        point = Point(coef, intercept, scores, has_curvatures=False)
        rows = self.width, self.targets, scores, self.weights, point.slopes
        point.loss = sum(
            threads.map_blocks(lambda a, b: kernels.softmax_loss(a, b, *rows), self._edges())
        )
        return point

    def evaluate(self, coef: Floats, intercept: Intercept) -> Point:
        if coef.any():
            scores = (self.design.multiply_many(self.table(coef)) + intercept).ravel()
        else:
            scores = np.tile(intercept, len(self.targets))
        return self.point(coef, intercept, scores if self.offset is None else scores + self.offset)

    def evaluate_with_gradient(self, coef: Floats, intercept: Intercept) -> Point:
        point = Point(
            coef, intercept, np.empty(len(self.targets) * self.width), has_curvatures=False
        )
        sums = self._pass(self.offset, coef, intercept, point.scores, point.slopes)
        point.gradient, point.loss = sums[: len(coef)], float(sums[-1])
        return point

    def curve(self, point: Point, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """The Hessian at `point` times a change in the coefficients and the intercepts."""
        sums = self._pass(None, coef, intercept, None, point.slopes)
        return sums[: len(coef)], sums[len(coef) : -1] * self.fit_intercept

    def _pass(self, *arguments: Floats | None) -> Floats:
        return self.design.sum_pass(
            kernels.softmax_pass, self.targets, self.weights, *arguments, width=self.width
        )

    def slope_change(self, point: Point, coef: Floats, intercept: Floats) -> Floats:
        change = np.tile(intercept, len(self.targets))
        if coef.any():
            change += self.design.multiply_many(self.table(coef)).ravel()
        kernels.softmax_change(self.width, self.targets, self.weights, point.slopes, change)
        return change

    def _is_label(self, rows: slice = slice(None)) -> AnyArray:
        return np.asarray(self.targets[rows, None] == np.arange(self.width))

    def predicted_dual(self, point: Point, change: Floats) -> Floats:
        kernels.softmax_change(self.width, self.targets, self.weights, point.slopes, change)
        dual, is_label = self.table(point.slopes + change), self._is_label()
        dual = np.where(is_label, 0.0, np.maximum(dual, 0))
        dual[is_label] = -dual.sum(axis=1)
        return dual.ravel()

    def curvature_roots(self, point: Point, rows: slice) -> Floats:
        weights, is_label = self.weights[rows, None], self._is_label(rows)
        # Keeping the label's chance above 0 keeps Newton steps finite on badly fitted rows.
        errors = (1 - 1e-10) * self.table(point.slopes)[rows] / np.maximum(weights, 1e-300)
        roots = np.sqrt(weights * np.maximum(errors + is_label, 0))
        # Each class's indicator less the chances, in a form that keeps the digits of small errors.
        deviations = (np.eye(self.width) - is_label[:, None]) - errors[:, None]
        return np.asarray(roots[:, :, None] * deviations)

    def dual_moves(self, room: Floats, rows: slice) -> Floats:
        """Some chance can pass between each wrong class and the label."""
        return np.asarray(room[:, :, None] * (np.eye(self.width) - self._is_label(rows)[:, None]))

    def chances(self, point: Point) -> Floats:
        """Each row's probabilities, times its weight."""
        chances = self.table(point.slopes).copy()
        chances[np.arange(len(chances)), self.targets.astype(np.intp)] += self.weights
        return np.maximum(chances, 0, out=chances)

    def class_curvature(self, point: Point) -> Floats:
        """The Hessian in the intercepts."""
        chances = self.chances(point)
        matrix = -(chances.T @ (chances / np.maximum(self.weights, 1e-300)[:, None]))
        np.fill_diagonal(matrix, 0)
        np.fill_diagonal(matrix, -matrix.sum(axis=1))
        return np.asarray(matrix)

    def combine(self, dual: Floats) -> Floats:
        return self.design.combine_many(self.table(dual)).ravel()

    def slope_sum(self, point: Point) -> Intercept:
        return np.einsum("ik->k", self.table(point.slopes)) * self.fit_intercept

    def total_curvature(self, point: Point) -> float:
        return max(min(point.loss, 1 - 1 / self.width), 1e-300) / self.width

    def balanced_slopes(self, point: Point, slopes: Floats | None = None) -> Floats:
        slopes = point.slopes if slopes is None else slopes
        if not self.fit_intercept:
            return slopes
        excess = np.einsum("ik->k", self.table(slopes))
        step = np.linalg.lstsq(self.class_curvature(point), -excess, 1e-14)[0]
        return slopes + self.slope_change(point, point.coef[:0], step)

    def loss_gap(self, point: Point, dual: Floats, scale: float) -> float:
        rows = self.width, self.targets, point.scores, self.weights, dual, scale
        return max(
            sum(threads.map_blocks(lambda a, b: kernels.softmax_gap(a, b, *rows), self._edges())),
            0.0,
        )

    def intercept_shift(self, coef: Floats) -> Intercept:
        if (shift := self.data.shift) is None:
            return 0.0
        by_class = np.ascontiguousarray(self.table(coef).T)
        return -np.array([kernels.compensated_dot(shift, own) for own in by_class])


def exact_hessian(problem: MultinomialProblem, point: Point, chosen: Indices) -> Floats:
    """On these places of the centred model, which must be sorted by class."""
    chances = problem.chances(point)
    columns, classes = np.divmod(chosen, problem.width)
    used, places = np.unique(columns, return_inverse=True)
    used = used[used < problem.design.n_columns]
    design = (
        problem.design
        if len(used) == problem.design.n_columns
        else problem.design.take_columns(used)
    )
    design.rows  # noqa: B018  (convert sparse columns before the threads need them)
    roots = np.sqrt(np.maximum(problem.weights, 1e-300))[:, None]
    ends = classes.searchsorted(np.arange(problem.width + 1))

    def share(first: int, last: int) -> Floats:
        total, step = np.zeros((len(chosen),) * 2), max(BLOCK_ENTRIES // len(chosen), 256)
        for start in range(first, last, step):
            threads.checkpoint()
            rows = slice(start, min(start + step, last))
            block = design.to_array(rows.start, rows.stop) - problem.data.means[used]
            block = np.column_stack([block, np.ones(len(block))])[:, places]
            weighted = block * (chances[rows] / roots[rows])[:, classes]
            products = -(weighted.T @ weighted)
            for k in range(problem.width):  # these blocks directly, as their terms would cancel
                own, chance = slice(ends[k], ends[k + 1]), chances[rows, k : k + 1]
                curvatures = chance * np.maximum(1 - chance / roots[rows] ** 2, 0) + 1e-10 * np.abs(
                    problem.table(point.slopes)[rows, k : k + 1]
                )
                products[own, own] = block[:, own].T @ (block[:, own] * curvatures)
            total += products
        return total

    work = design.n_rows * len(chosen) * (10 + len(chosen) / 20)
    return threads.sum_blocks(
        share, threads.even_edges(design.n_rows, min(threads.count_blocks(work), 2))
    )
