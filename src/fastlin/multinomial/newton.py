"""Proximal Newton with the exact Hessian of the coefficients in play, while those are few.

The Hessian is a Gram matrix per class, less the Gram matrix of the rows x_i ⊗ p_i. The slopes that
a step predicts are a feasible dual point, as for one score.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.certificate import duality_gap
from fastlin.iterate import Iterate
from fastlin.multinomial.problem import MultinomialProblem
from fastlin.problem import Point
from fastlin.solvers.base import Solver
from fastlin.solvers.frame import Frame
from fastlin.solvers.line_search import backtrack

BLOCK_ENTRIES = 500_000
FEWEST_NEWCOMERS = 300


class ExactNewton(Solver):
    name = "newton"
    problem: MultinomialProblem

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, frame = self.problem, Frame(self.problem)
        point, extended = self.starting_point(penalty, start), penalty.with_free(problem.width)
        while True:
            objective = point.loss + penalty.value(point.coef)
            position, gradient = frame.position(point), frame.gradient(point)
            chosen = self._choose(penalty, point, gradient)
            local, slopes = position[chosen], gradient[chosen]
            hessian = kernels.GramQuadratic(
                exact_hessian(problem, point, chosen), threads.checkpoint
            )
            hessian.minimise(
                extended.take(chosen), local, slopes, problem.dual_norm(point) / 100, 0.0
            )
            new = position.copy()
            new[chosen] = local
            change = float((gradient[chosen] + slopes) @ (new - position)[chosen]) / 2
            decrease = max(objective - point.loss - extended.value(new) - change, 0.0)

            gap = math.inf
            if decrease <= objective / 10:
                dual = point.slopes + problem.slope_change(point, *frame.model(new - position))
                gap = duality_gap(problem, penalty, point, dual, problem.combine(dual))[0]
            point = backtrack(
                problem, penalty, point, problem.evaluate_with_gradient(*frame.model(new))
            )
            if gap == math.inf and decrease <= problem.floor:
                yield Iterate.at(point, penalty, decrease, "decrement")
            else:
                yield Iterate.at(point, penalty, gap)

    def _choose(self, penalty: kernels.Penalty, point: Point, gradient: Floats) -> Indices:
        """The places in the frame of the coefficients in play, and of any intercepts."""
        problem = self.problem
        chosen = np.flatnonzero(problem.scales)
        if not penalty.is_smooth:
            chosen, priorities = penalty.candidates(point.coef, gradient, problem.scales, 0.2)
            size = 2 * np.count_nonzero(point.coef) + FEWEST_NEWCOMERS
            chosen = chosen[np.argsort(-priorities, kind="stable")[:size]]
        chosen = np.append(
            chosen, len(point.coef) + np.arange(problem.width * problem.fit_intercept)
        )
        return (
            chosen[np.argsort(chosen % problem.width, kind="stable")]
            if len(chosen)
            else np.zeros(1, np.intp)
        )


def exact_hessian(problem: MultinomialProblem, point: Point, chosen: Indices) -> Floats:
    """On these places in the frame, which are sorted by class."""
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
