"""The solver for truncated squares: it minimises the mean of min(r², cap) plus the penalty.

Each round fits least squares to the rows whose residuals r are within the cap, which never raises
the objective. The start is least trimmed squares. It stops when those rows stay the same, at a
local minimum.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.data.centring import Centred
from fastlin.losses import Squared
from fastlin.objective.iterate import Iterate
from fastlin.objective.precise_sums import precise_point
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Chooser, Solver
from fastlin.solvers.safeguard import Safeguard
from fastlin.solvers.search.table import Table
from fastlin.solvers.search.trimmed import least_trimmed_squares

MOST_INNER_ITERATIONS = 200  # per fit of least squares; a guard, as that fit's gap is passed on


class Concentration(Solver):
    name, has_plain_objective = "concentration", False

    def __init__(self, problem: Problem, tol: float, seed: int, choose: Chooser) -> None:
        super().__init__(problem, tol, seed)
        self._choose = choose

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """The fit on the rows within the cap has been verified."""
        return found

    def _trimmed_start(self, penalty: kernels.Penalty) -> Point:
        problem, rows = self.problem, np.flatnonzero(self.problem.weights)
        problem.data.columns()  # which checks X
        table = Table(problem.design.take_rows(rows), problem.targets[rows], problem.fit_intercept)
        coef, intercept = table.model(
            least_trimmed_squares(table, np.random.default_rng(self.seed))
        )
        return problem.evaluate(coef, intercept)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem = self.problem
        point = (
            self._trimmed_start(penalty) if start is None else self.starting_point(penalty, start)
        )
        while True:
            weights = point.curvatures  # twice the sample weights within the cap, and 0 beyond
            if not (total := float(weights.sum())):  # a flat loss, so minimise the penalty alone
                rest = problem.evaluate(
                    penalty.project(point.coef * (penalty.is_free())),
                    point.intercept,
                )
                yield Iterate.at(rest, penalty, 0.0, "decrement")
                return
            data = Centred(problem.data.unshifted_design, weights / total, problem.fit_intercept)
            inliers = Problem(data, Squared(), problem.targets, None)
            scaled = penalty.scaled(1 / total)
            solver = Safeguard(self._choose(inliers, scaled, self.tol, self.seed), self._choose)
            found = solver.run(scaled, None, MOST_INNER_ITERATIONS)
            gap = 0.0 if found.gap <= inliers.floor else total * found.gap
            intercept = found.intercept + inliers.intercept_shift(found.coef)
            intercept += problem.target_shift - problem.intercept_shift(found.coef)
            point = precise_point(problem, found.coef, intercept)
            is_settled = np.array_equal(point.curvatures, weights)
            yield Iterate.at(point, penalty, gap if is_settled else math.inf, "decrement")
