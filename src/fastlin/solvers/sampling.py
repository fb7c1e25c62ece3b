"""A weighted sample of the rows of tall data.

Its Hessian stands in for the full one, and its optimum is a cheap start for the full problem.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.centring import Centred
from fastlin.data.design import Design
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Solver

ROWS_PER_COLUMN = 150  # each Newton step then cuts the gap about a hundredfold
FEWEST_ROWS_PER_COLUMN = 40  # with fewer, the Hessian is too noisy, and all rows are used
FEWEST_ROWS = 4000  # a smaller sample saves nothing more, and is noisier
LARGEST_SHARE = 0.16  # of the rows; it bounds the memory of the copy
MOST_DRAWS = 2  # one at the start and one nearer the optimum; after those, all rows are used
PILOT_ROWS = 2000  # evenly spaced, which show cheaply whether a few rows dominate any column
PILOT_ERROR = 0.25  # of a column's mean square; a pilot that is further off has missed such rows
SAMPLE_TOL = 1e-2  # relative; the sample's own optimum is about this far from the true one
SAMPLE_STEPS = 12  # iterations at most on the sample, whose optimum is only a start


class Sample(NamedTuple):
    rows: Indices
    multipliers: Floats
    """How many rows each one stands for."""
    design: Design

    def problem[AnyProblem: Problem](self, full: AnyProblem) -> AnyProblem:
        weights = full.weights[self.rows] * self.multipliers
        data = Centred(self.design, weights / weights.sum(), full.fit_intercept, is_shifted=True)
        return full.on_rows(data, self.rows)


class Sampler:
    """Draws rows in proportion to their pull and their leverage.

    That keeps the rows of rare classes and of rare dummies, which a uniform sample would miss.
    """

    def __init__(self, problem: Problem, seed: int, n_outputs: int = 1) -> None:
        self._problem, self._seed = problem, seed
        n, p = problem.design.n_rows, problem.design.n_columns
        self._size = min(
            max(ROWS_PER_COLUMN * p, FEWEST_ROWS) * max(n_outputs / 3, 1), LARGEST_SHARE * n
        )
        self._is_worthwhile = self._size >= max(FEWEST_ROWS_PER_COLUMN * p, FEWEST_ROWS)
        self._n_draws = 0
        self._leverages: Floats | float | None = None

    def draw(self, point: Point) -> Sample | None:
        """A sample that suits `point`, or None if all rows should be used from now on."""
        problem = self._problem
        if not self._is_worthwhile or self._n_draws == MOST_DRAWS:
            return None
        self._n_draws += 1
        pulls = np.abs(point.slopes)
        if len(pulls) > len(problem.weights):
            pulls = np.einsum("ik->i", pulls.reshape(len(problem.weights), -1))
        elif problem.loss.is_smooth:
            pulls += point.curvatures
        expected = (
            pulls + 0.05 * pulls.sum() * problem.weights + 1e-200 * problem.weights
        ) * self.leverages()
        expected *= self._size / expected.sum()
        rows = np.flatnonzero(np.random.default_rng(self._seed).random(len(expected)) < expected)
        return Sample(rows, 1 / np.minimum(expected[rows], 1), problem.design.take_rows(rows))

    def better_start(
        self, sample: Sample, make: Callable[..., Solver], penalty: kernels.Penalty, null: Point
    ) -> Point:
        """The sample's rough optimum, by a solver from `make`, or `null` if that is better."""
        if np.ptp(self._problem.targets[sample.rows]) == 0:
            return null
        reduced = sample.problem(self._problem)
        found = make(reduced, SAMPLE_TOL, self._seed).run(penalty, None, SAMPLE_STEPS)
        intercept = found.intercept + reduced.intercept_shift(found.coef)
        point = self._problem.evaluate_with_gradient(found.coef, intercept)
        return min(point, null, key=lambda option: option.loss + penalty.value(option.coef))

    def leverages(self) -> Floats | float:
        """A number in proportion to each row's leverage, if the columns were uncorrelated."""
        if self._leverages is None:
            self._leverages = self._find_leverages()
        return self._leverages

    def _find_leverages(self) -> Floats | float:
        """They take a pass, which is saved if evenly spaced rows already represent each column."""
        design, data = self._problem.design, self._problem.data
        squares = data.scales**2 + data.means**2
        pilot = design.take_rows(np.arange(0, design.n_rows, design.n_rows // PILOT_ROWS))
        seen = pilot.moments(np.full(pilot.n_rows, 1 / pilot.n_rows))[1]
        if (np.abs(seen - squares) <= PILOT_ERROR * squares).all():
            return 1.0
        precisions = 1 / np.where(squares > 1e-300, squares, np.inf)
        return np.minimum(design.multiply(precisions, squared=True), 1e100) + design.n_columns / 2
