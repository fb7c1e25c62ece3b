"""Newton's method on rows that are read a chunk at a time, for any smooth loss.

It is the loop that runs in memory, with the same stopping rule, on one of the summed `models`. An
iteration is usually one pass. To save passes, it starts from the optimum of a sample of the rows.
"""

import copy
from collections.abc import Iterator

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.objective import rounding
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Chooser
from fastlin.solvers.dask.models import (
    SummedHessianModel,
    SummedLbfgsModel,
    SummedModel,
    SummedPoint,
)
from fastlin.solvers.newton.loop import NewtonLoop
from fastlin.solvers.sampling import SAMPLE_STEPS

LARGEST_HESSIAN = 3000  # coefficients; each chunk then returns a Hessian of 72 MB
SAMPLE_TOL = 1e-3  # relative; finer than in memory, as the sample is cheap beside a pass
FEWEST_SAMPLE_ROWS = 5  # for each coefficient; the optimum of fewer is mostly noise
# Times the null model's loss; a worse start is dropped. It is above 1, as the null model's loss is
# known only on the sample.
WORST_START = 1.1


class DaskNewton(NewtonLoop):
    _model: SummedModel

    def __init__(
        self, sample: Problem, tol: float, seed: int, choose: Chooser, meets_walls: bool = False
    ) -> None:
        """It solves on `sample.rows`. `choose` gives the solver for the sample alone."""
        rows, whole = sample.rows, copy.copy(sample)
        assert rows is not None
        whole.data = sample.data.described_as(rows.overview.means, rows.overview.variances)
        if len(sample.null_point.coef) <= LARGEST_HESSIAN:
            super().__init__(SummedHessianModel(whole, rows, meets_walls), tol, seed)
        else:
            super().__init__(SummedLbfgsModel(whole, rows, seed), tol, seed)
            self.name = "quasi_newton"
        self.problem, self._choose = sample, choose

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """The sample is enough, as more rows can only make columns easier to tell apart."""
        return rounding.verified(self._model.problem, penalty, found, tol, is_sample=True)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        # Whoever is handed a point reads its scores, and a summed point has none.
        return (found._replace(point=None) for found in super().iterate(penalty, start))

    def gradient(self, penalty: kernels.Penalty, found: Iterate) -> Floats:
        return self._summed_point(found).sums.gradient[: penalty.size]

    def _summed_point(self, found: Iterate | Point) -> SummedPoint:
        """This model with its sums. That takes a pass, unless the last fit ended there."""
        last = self._model.point
        if last and last.coef is found.coef and last.intercept is found.intercept:
            return last
        return self._model.measure(found.coef, found.intercept)

    def _first_point(self, penalty: kernels.Penalty, start: Iterate | None) -> Point:
        sample, null = self.problem, self.starting_point(penalty, None)
        if start is None and len(sample.weights) >= FEWEST_SAMPLE_ROWS * len(null.coef):
            solver = self._choose(sample.with_rows(None), penalty, SAMPLE_TOL, self.seed)
            start = solver.run(penalty, None, SAMPLE_STEPS)
        point = self._summed_point(start or null)
        ceiling = WORST_START * null.loss + penalty.value(null.coef)
        if start and not point.loss + penalty.value(point.coef) <= ceiling:
            point = self._summed_point(null)
        return self._model.start(penalty, point, False)
