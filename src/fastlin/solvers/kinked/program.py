"""A piecewise loss and a penalty as one sum of kinks, for the interior point method.

In theta = (w, b), with the residuals r = A theta - targets, the objective is

    sum_k max{u r_k - smoothing_k u² / 2 : low_k <= u <= high_k} + ridge . theta² / 2

The rows of A are, in order:

- one for each row of X, or two for an ε-insensitive loss, which has two kinks;
- one that stands for all the rows of X that were left out, if any were;
- the penalty's terms: one for each L1 term and each bound. A bound is a kink so steep (a wall)
  that no optimum passes it.
"""

import math

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.objective.problem import Problem

STORED_ENTRIES = 10_000  # of A; up to here, plain products cost less than the calls to the design
# Typical residuals; a bound further off gets no row, which would unbalance the rest.
OUT_OF_REACH = 1e8
DRAG = 1e-10  # of a typical row's weight; it stops a runaway at about 1e5 typical residuals


class Program:
    def __init__(
        self,
        problem: Problem,
        penalty: kernels.Penalty,
        rows: Indices,
        ceiling: float,
        others: tuple[Floats, float] | None = None,
    ) -> None:
        """The program on these `rows` of X. `ceiling` is an upper bound on the optimum.

        The loss of the rows that are left out is at least others[0] . theta - others[1].
        """
        kernel = problem.kernel
        assert isinstance(kernel, kernels.Piecewise)
        is_whole = len(rows) == problem.design.n_rows
        self.design = problem.design if is_whole else problem.design.take_rows(rows)
        self.scales = np.append(problem.data.scales, problem.fit_intercept)
        self.is_live = self.scales > 0
        self.ridge = np.append(penalty.ridge(), 0.0)
        self.is_linear = not (penalty.has_ridge or kernel.smoothing)
        self.drag = np.zeros(len(self.ridge))
        """A proximal term: a cost on the square of each step, which does not move the optimum."""
        if kernel.is_of_margin:  # the optima may be unbounded along the free columns
            is_free = np.append(penalty.is_free(), False)
            self.drag = DRAG * self.scales**2 * is_free
        targets, weights = problem.targets[rows], problem.weights[rows]
        signs = targets if kernel.is_of_margin else 1.0
        steepest = max(-kernel.lower, kernel.upper)
        limits: Floats | float = steepest
        # The method needs finite limits. No row's loss, nor their mean, can pass the ceiling, and
        # that bounds the slopes of a squared hinge.
        if steepest == math.inf:
            steepest = 2 * math.sqrt(2 * ceiling / kernel.smoothing)
            limits = steepest / np.sqrt(weights)
        slopes = np.maximum(kernel.lower, -limits), np.minimum(kernel.upper, limits)
        low, high = np.sort([slope * signs * weights for slope in slopes], axis=0)
        targets = targets if problem.offset is None else targets - problem.offset[rows]
        blocks = [(targets, low, high)]
        if kernel.epsilon:
            blocks = [
                (targets - kernel.epsilon, low, 0 * low),
                (targets + kernel.epsilon, 0 * low, high),
            ]
        self._n_copies, self.n_data = len(blocks), len(blocks) * len(rows)

        self._summary = np.empty((0, penalty.size + 1)) if others is None else others[0][None]
        # The rows left out are a hinge on their linear sum, since their loss cannot be negative.
        if others is not None:
            blocks.append((np.array([others[1]]), np.zeros(1), np.ones(1)))
        self.first_term = self.n_data + len(self._summary)
        self.term_columns, terms = self._penalty_rows(problem, penalty, steepest)
        self.targets, self.low, self.high = map(np.concatenate, zip(*blocks, *terms, strict=True))
        self.shares = np.full(len(self.targets), weights.mean())
        self.shares[: self.n_data] = np.tile(weights, self._n_copies)
        self.smoothing = np.where(
            np.arange(len(self.shares)) < self.n_data, kernel.smoothing / self.shares, 0.0
        )
        self.array = self.to_array() if len(self.shares) * penalty.size <= STORED_ENTRIES else None

    def _penalty_rows(
        self, problem: Problem, penalty: kernels.Penalty, steepest: float
    ) -> tuple[Indices, list[tuple[Floats, Floats, Floats]]]:
        """The column of each of the penalty's terms, and their targets and limits, by kind."""
        l1, zeros = penalty.thresholds(), np.zeros(penalty.size)
        kinds = [(l1 > 0, zeros, -l1, l1)]
        if penalty.lower is not None and penalty.upper is not None:
            # A wall steeper than anything that can push against it is as good as a bound.
            rest = np.abs(penalty.project(zeros))
            wall = 2 * (steepest * problem.data.scales + l1 + self.ridge[:-1] * rest)
            typical = problem.null_point.loss / steepest if problem.loss.is_of_residual else 1.0
            reach = rest + OUT_OF_REACH * typical / np.maximum(problem.data.scales, 1e-100)
            kinds.append((penalty.lower > -reach, penalty.lower, -wall, zeros))
            kinds.append((penalty.upper < reach, penalty.upper, zeros, wall))
        chosen = [np.flatnonzero(kind[0] & self.is_live[:-1]) for kind in kinds]
        terms = [(a[j], b[j], c[j]) for (_, a, b, c), j in zip(kinds, chosen, strict=True)]
        return np.concatenate(chosen), terms

    def apply(self, theta: Floats) -> Floats:
        """A theta."""
        if self.array is not None:
            return np.asarray(self.array.dot(theta))
        return self.stacked(self.design.multiply(theta[:-1]) + theta[-1], theta)

    def stacked(self, scores: Floats, theta: Floats) -> Floats:
        """A theta, given the scores of the rows of X."""
        return np.concatenate(
            [scores] * self._n_copies + [self._summary @ theta, theta[self.term_columns]]
        )

    def per_row(self, values: Floats) -> Floats:
        """The sum of the values that belong to each row of X."""
        return (
            values[: self.n_data]
            if self._n_copies == 1
            else np.add(*np.split(values[: self.n_data], 2))
        )

    def per_column(self, values: Floats) -> Floats:
        """The sum of the values of the penalty's terms, for each coefficient."""
        sums = np.bincount(self.term_columns, values[self.first_term :], len(self.ridge))
        return sums.astype(np.float64, copy=False)

    def adjoint(self, dual: Floats) -> Floats:
        """A' dual."""
        if self.array is not None:
            return np.asarray(dual.dot(self.array))
        on_rows = self.per_row(dual)
        result = np.append(self.design.combine(on_rows), on_rows.sum()) + self.per_column(dual)
        result += dual[self.n_data : self.first_term] @ self._summary
        return result * self.is_live

    def value(self, theta: Floats, residuals: Floats) -> float:
        best = np.clip(residuals / np.maximum(self.smoothing, 1e-200), self.low, self.high)
        return float(best @ (residuals - self.smoothing * best / 2) + self.ridge @ theta**2 / 2)

    def value_at(self, theta: Floats) -> float:
        return self.value(theta, self.apply(theta) - self.targets)

    def gram(self, weights: Floats) -> Floats:
        """A' diag(weights) A, less the rows of the penalty's terms."""
        matrix = self.design.gram(self.per_row(weights), (None,))
        if len(self._summary):
            matrix += weights[self.n_data] * self._summary.T * self._summary
        matrix[~self.is_live] = matrix[:, ~self.is_live] = 0
        return matrix

    def to_array(self) -> Floats:
        n_rows = self.design.n_rows
        block = np.column_stack([self.design.to_array(0, n_rows), np.ones(n_rows)])
        terms = self.term_columns[:, None] == np.arange(len(self.ridge))
        return np.asarray(
            np.vstack([block] * self._n_copies + [self._summary, terms]) * self.is_live
        )
