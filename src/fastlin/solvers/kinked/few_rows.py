"""Row generation, for a piecewise loss plus the penalty on tall data.

Only the rows near the loss's kink decide the optimum, and the method has two stages to find them.
First, Newton steps run on the loss with its kink smoothed over a shrinking band, and need the
Hessian of that band's rows alone. After a few steps, most rows are on their final side of the kink,
where their loss is linear.

Second, those rows are folded into one, as by Portnoy and Koenker (1997), and the interior point
method solves exactly on the rest, the near rows. Rows that turn out to be on the wrong side join
the next round. It stops on the duality gap over all rows, and gives up once the near rows would be
half of X.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.hessian import Hessian
from fastlin.objective.certificate import certify
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Solver
from fastlin.solvers.kinked import interior_point
from fastlin.solvers.kinked.program import Program
from fastlin.solvers.line_search import backtrack
from fastlin.solvers.sampling import Sampler

# Shares of the rows in the first bands, which run on a sample if there is one. They narrow slowly,
# so that each Newton step starts near its band's optimum.
SAMPLE_BANDS = 1.0, 0.6, 0.4, 0.3, 0.2, 0.15
BAND_PER_COLUMN = 60  # rows per column in the last band, so that its Hessian is still reliable
HESSIAN_PER_COLUMN = 100  # rows per column that give a good enough Hessian; wider bands are sampled
NEAR_PER_COLUMN = 25  # near rows per column; an optimum has about one per column on the kink itself
FEWEST_NEAR = 1000  # near rows; fewer would save little, and more rows would cross the kink
MOST_SMOOTH_STEPS = 12  # each costs a pass over X, and the second stage corrects what they leave
QUANTILE_ROWS = 20_000  # rows sampled to find the width of a band, which need only be rough
# Of a column's curvature if it varied in the band as in all rows. It keeps the step finite for a
# column that the band misses, such as a rare 0/1 column.
LEAST_CURVATURE = 0.03
ROWS_PER_NEAR = 6  # at least; on shorter data, the interior point method takes all rows at once


def is_tall_enough(problem: Problem) -> bool:
    return problem.design.n_rows >= ROWS_PER_NEAR * _n_near(problem)


def _n_near(problem: Problem) -> int:
    """How many near rows the first exact solve gets."""
    n, p = problem.design.n_rows, problem.design.n_columns + 1
    return int(max(NEAR_PER_COLUMN * p, FEWEST_NEAR, np.sqrt(n * p) / 2))


def _distances(problem: Problem, scores: Floats, rows: slice = slice(None)) -> Floats:
    """From each score to the nearest kink."""
    assert isinstance(problem.kernel, kernels.Piecewise)
    distances = np.abs(scores[rows] - problem.targets[rows])
    return np.abs(distances - problem.kernel.epsilon) if problem.kernel.epsilon else distances


class _Band:
    """The problem with its loss smoothed over a band at the kink, holding `share` of the rows."""

    def __init__(self, problem: Problem, scores: Floats, share: float) -> None:
        sample = _distances(problem, scores, slice(None, None, 1 + len(scores) // QUANTILE_ROWS))
        place = int(share * (len(sample) - 1))
        # Just wide enough to include the row at that quantile, and never zero.
        self.reach = max(
            1.001 * float(np.partition(sample, place)[place]), 1e-9 * float(sample.mean()), 1e-100
        )
        assert isinstance(problem.kernel, kernels.Piecewise)
        self.problem = copy.copy(problem)
        self.problem.kernel = self._kernel = problem.kernel.smoothed(self.reach)

    def step(self, penalty: kernels.Penalty, point: Point) -> tuple[Floats, float]:
        """The model after a Newton step from a point that was evaluated on this band."""
        problem, n_columns = self.problem, self.problem.design.n_columns + 1
        # Rows outside the band have only the loss's floor as their curvature, which is far smaller.
        inside = np.flatnonzero(point.curvatures > 1e-5 * problem.weights / self._kernel.smoothing)
        if not len(inside):
            return point.coef, point.intercept
        rows = inside[:: 1 + len(inside) // (HESSIAN_PER_COLUMN * n_columns + 2000)]
        curvatures = point.curvatures[rows] * (len(inside) / len(rows))
        hessian = Hessian(problem.design.take_rows(rows), curvatures, problem.fit_intercept)
        floor = LEAST_CURVATURE * hessian.total * problem.data.scales**2
        diagonal = hessian.matrix.diagonal()
        np.fill_diagonal(hessian.matrix, np.maximum(diagonal * (1 + 1e-8), floor))
        slope_sum = problem.slope_sum(point)
        coef, gradient = point.coef.copy(), problem.gradient(point) - slope_sum * hessian.means
        hessian.quadratic().minimise(penalty, coef, gradient, 0.0, 0.0)
        intercept = (
            point.intercept - slope_sum / hessian.total - hessian.means @ (coef - point.coef)
        )
        return coef, intercept


class RowGeneration(Solver):
    name = "interior_point"

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, size = self.problem, _n_near(self.problem)
        point = self.starting_point(penalty, start)
        sampler = Sampler(problem, self.seed)
        if (
            start is None
            and (sample := sampler.draw(point)) is not None
            and np.ptp(problem.targets[sample.rows])
        ):
            reduced = sample.problem(problem)
            found, _ = _approach(
                reduced,
                penalty,
                reduced.evaluate(point.coef, reduced.null_intercept),
                SAMPLE_BANDS,
                0,
            )
            point = problem.evaluate(
                found.coef, found.intercept + reduced.intercept_shift(found.coef)
            )
            bands = [SAMPLE_BANDS[-1]]
        else:
            bands = list(SAMPLE_BANDS)
        last = min(
            max(BAND_PER_COLUMN * problem.design.n_columns, 2 * size) / len(problem.weights),
            bands[-1],
        )
        while len(bands) < MOST_SMOOTH_STEPS:
            bands.append(max(bands[-1] / 2, last))
        point, drift = _approach(problem, penalty, point, bands, size / len(problem.weights))

        # Rows that were still moving, or that have high leverage, are the least sure of their side.
        doubt = np.sqrt(sampler.leverages()) * (drift + 3 * drift.mean() + 1e-300)
        near = np.empty(0, np.intp)
        while 2 * (size + len(near)) < np.count_nonzero(problem.weights):
            distances = np.where(
                problem.weights > 0, _distances(problem, point.scores) / doubt, np.inf
            )
            near = np.union1d(near, np.argpartition(distances, size)[:size])
            point = problem.point(point.coef, point.intercept, point.scores)
            solved, crossed = self._solve_near(penalty, point, near)
            yield Iterate.at(solved, penalty, *certify(problem, penalty, solved, 0.0, None)[:2])
            # If very many rows crossed, or none did and the gap is still open, try more near rows.
            if len(crossed) > size or not len(crossed):
                size *= 3
            else:
                point, near, size = solved, np.union1d(near, crossed), size // 2 + len(crossed)

    def _solve_near(
        self, penalty: kernels.Penalty, point: Point, near: Indices
    ) -> tuple[Point, Indices]:
        """The optimum if all other rows stay on their sides of the kink, and those that crossed."""
        problem, dual = self.problem, point.slopes.copy()
        dual[near] = 0
        theta = np.append(point.coef, point.intercept)
        slope = np.append(problem.design.combine(dual), dual.sum() * problem.fit_intercept)
        arrays = [array[near] for array in (problem.targets, point.scores, problem.weights)]
        far_loss = point.loss - problem.kernel.evaluate(*arrays, *np.empty((2, len(near))))
        program = Program(problem, penalty, near, np.inf, (slope, float(slope @ theta) - far_loss))
        typical_loss = max(
            (point.loss - far_loss) / arrays[2].sum(), 1e-6 * problem.null_point.loss, 1e-100
        )
        tol, floor = (goal / interior_point.TOL_DIVISOR for goal in (self.tol, problem.floor))
        theta, duals = interior_point.minimise(program, theta, typical_loss, tol, floor)
        dual *= duals[program.n_data]
        dual[near] = program.per_row(duals)
        solved = interior_point.point_with_dual(problem, penalty, theta, dual)
        has_crossed = (
            problem.point(solved.coef, solved.intercept, solved.scores).slopes != point.slopes
        )
        has_crossed[near] = False
        return solved, np.flatnonzero(has_crossed)


def _approach(
    problem: Problem,
    penalty: kernels.Penalty,
    point: Point,
    bands: Sequence[float],
    near_share: float,
) -> tuple[Point, Floats]:
    """Take a Newton step on each band in turn. Returns the point, and each score's last move.

    It stops early once the scores move by less than half the width of a band that would hold
    `near_share` of the rows.
    """
    band = _Band(problem, point.scores, bands[0])
    point = band.problem.point(point.coef, point.intercept, point.scores)
    for share, next_share in itertools.pairwise([*bands, bands[-1]]):
        model, last = band.step(penalty, point), point
        # The pass at the new model gives its gradient on the next band, which usually is kept.
        next_band = _Band(problem, point.scores, next_share)
        point = next_band.problem.evaluate_with_gradient(*model)
        end = band.problem.point(*model, point.scores)
        if (shorter := backtrack(band.problem, penalty, last, end)) is not end or share == 1:
            next_band = _Band(problem, shorter.scores, next_share)
            point = next_band.problem.point(shorter.coef, shorter.intercept, shorter.scores)
        drift = np.abs(point.scores - last.scores)
        if shorter is end and drift.mean() < 0.5 * band.reach * near_share / share:
            break
        band = next_band
    return point, drift
