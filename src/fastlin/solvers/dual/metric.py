"""Keeping dual coordinate ascent quick beside a few columns that dwarf the others.

A step is inversely proportional to its row's squared norm, so one dominant column would shrink
every step to nothing. Such a column is treated as the intercept is: within a sweep it has a larger
ridge, which is centred on its coefficient at the sweep's start. The extra ridge vanishes as the
coefficient settles, so the optimum is unchanged (the proximal point method).
"""

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data.hessian import Hessian
from fastlin.objective.problem import Point, Problem

MOST_DOMINANT = 50  # columns that are tested against the rest; each dominant one joins a Hessian
# A dominant column's part in a row's squared norm under the larger ridge, over that of all the
# ordinary columns. It is the same as the intercept's.
DOMINANT_SHARE = 0.1


class DualMetric:
    """The coefficients are `inverse_ridge` times the solver's model, which is about -X' dual."""

    def __init__(self, problem: Problem, penalty: kernels.Penalty) -> None:
        self._problem = problem
        ridge = penalty.ridge()[:: np.size(problem.null_intercept)]
        sizes = (problem.data.scales**2 + problem.data.means**2) / ridge
        self.dominant = np.empty(0, np.intp)
        if len(sizes) > 4 * MOST_DOMINANT:
            largest = np.argpartition(sizes, -MOST_DOMINANT)
            rest = float(sizes[largest[:-MOST_DOMINANT]].sum())
            if rest > 0:
                self.dominant = np.flatnonzero(sizes > rest)
        self._own = ridge[self.dominant]
        self._extra, self._anchor = np.zeros((2, len(self.dominant)))
        if len(self.dominant):
            self._extra = self._own * (sizes[self.dominant] / (DOMINANT_SHARE * rest) - 1)
            ridge[self.dominant] += self._extra
        self.inverse_ridge = 1 / ridge

    def recentre(self, model: Floats) -> None:
        """Centre the extra ridge on the present coefficients, by changing `model` in place."""
        coef = model[self.dominant] * self.inverse_ridge[self.dominant]
        model[self.dominant] += self._extra * (coef - self._anchor)
        self._anchor = coef

    def projected(self, point: Point, dual: Floats) -> Floats:
        """The dual point, moved until it meets the dominant columns' optimality conditions.

        Otherwise their large entries would magnify its error in the gap. Each row moves in
        proportion to its curvature, or for a piecewise loss to its distance from its limits.
        """
        problem, room = self._problem, point.curvatures
        if isinstance(problem.kernel, kernels.Piecewise):
            reach = 10 * np.abs(dual).max()
            high, low = (
                problem.kernel.confine(problem.targets, problem.weights, dual + by)
                for by in (reach, -reach)
            )
            room = np.maximum(np.minimum(high - dual, dual - low), 0)
            room = np.minimum(room, np.abs(dual)) + 1e-12 * room.mean() + 1e-100
        design = problem.design.take_columns(self.dominant)
        hessian = Hessian(design, room, problem.fit_intercept)
        # The second round removes the rounding errors of the first.
        for _ in range(2):
            dual = dual - dual.sum() / hessian.total * room * problem.fit_intercept
            excess = design.combine(dual) + self._own * point.coef[self.dominant]
            dual -= room * hessian.scores(hessian.factor(0 * excess).solve(excess))
        return dual
