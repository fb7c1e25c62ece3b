"""Proximal gradient for a smooth loss plus any penalty, of which it needs only the proximal map.

With many columns, the steps are taken on working sets. With nearly dependent columns they would be
far too short, so those columns are first replaced by uncorrelated combinations. The penalty is not
separable in the new variables, so its proximal map there is found from that map's dual problem.
"""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.objective.certificate import ASSUMED_CURVATURE
from fastlin.objective.conditioning import examine
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point, Problem
from fastlin.objective.rounding import MOST_EXAMINED
from fastlin.penalties.proximal import SHORT_STEP, violations
from fastlin.solvers.base import Fallback, Solver
from fastlin.solvers.conjugate_gradients import inverse
from fastlin.solvers.first_order.proximal_gradient import ProxGrad
from fastlin.solvers.rotation import Rotation
from fastlin.solvers.screening import FEWEST_NEWCOMERS, ScreeningSolver, Selection

DUAL_STEPS = 5  # for each proximal map; few are enough, as the next map goes on from there
LARGEST_SHARE = 0.5  # of the coefficients; a copy of more columns would save too little
PLAIN_ITERATIONS = 10  # of up to 100 steps; enough for all but the close columns' differences
PLAIN_SHARE = 1e-4  # of the tolerance; a weak penalty's slopes need those two more digits
LARGEST_MISS = 0.01  # of a slope; past it, the loss may pull two close columns far apart
INNER_ITERATIONS = 20  # on a working set that has every violator, before the gap is checked again


def custom_solver(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    """The solver for this penalty, in new variables if some columns are nearly dependent."""
    whole = ProxGrad(problem, tol, seed)
    if not problem.design.is_stored:
        return whole
    # The map's dual is solved only roughly, which would leave coefficients outside their bounds.
    if penalty.lower is None and (rotation := _rotation_of_close_columns(problem)):
        return _Rotated(problem, tol, seed, rotation)
    if LARGEST_SHARE * penalty.size < 2 * FEWEST_NEWCOMERS:
        return whole
    return Fallback(_OnWorkingSets(problem, tol, seed), lambda: whole)


def _rotation_of_close_columns(problem: Problem) -> Rotation | None:
    n_rows, n_columns = problem.design.n_rows, problem.design.n_columns
    # Among as many columns as there are rows, some combination is nearly dependent by chance.
    count = min(MOST_EXAMINED, n_columns if n_columns < n_rows else n_rows // 2 + 1)
    columns = np.sort(np.argsort(-problem.data.scales, kind="stable")[:count])
    look = next(examine(problem, columns, np.zeros(n_columns), problem.weights, False))
    free = kernels.ElasticNet(n_columns * problem.width, 0.0, 0.0)
    return Rotation.of(problem, free, look.suspects(), None)


class _OnWorkingSets(ScreeningSolver):
    name = ProxGrad.name

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        # Under a penalty that jumps at zero every model is stationary, so step before asking.
        point = self.starting_point(penalty, start)
        gradient = self.problem.combine(self.problem.balanced_slopes(point))
        columns, _ = self._choose(penalty, point.coef, gradient, 0.0)
        chosen = Selection(columns, False, gradient, math.inf, math.inf)
        point = self._improve(penalty, point, chosen) or point
        return super().iterate(penalty, Iterate.at(point, penalty, math.inf))

    def _improve(self, penalty: kernels.Penalty, point: Point, chosen: Selection) -> Point | None:
        if len(chosen.columns) > LARGEST_SHARE * penalty.size:
            return None
        reduced, columns = self.problem.on_columns(np.union1d(chosen.columns, point.coef.nonzero()))
        local = penalty.take(columns)
        start = Iterate.at(point.with_coef(point.coef[columns]), local, math.inf)
        found = ProxGrad(reduced, self.tol / 2, self.seed).run(
            local, start, INNER_ITERATIONS if chosen.is_complete else 1
        )
        assert found.point is not None
        return found.point.with_coef(np.bincount(columns, found.coef, penalty.size))


class _InNewVariables(kernels.Penalty):
    """A penalty on the original coefficients, as a function of a rotation's variables."""

    def __init__(self, original: kernels.Penalty, rotation: Rotation, slopes: Floats) -> None:
        """`slopes` are the penalty's on the rotated columns. Each proximal map updates them."""
        super().__init__(original.size, original.strength, original.weights)
        self._mapped = np.empty(0)  # the original map's last result, at which `slopes` hold
        self._original, self._rotation, self._slopes = original, rotation, slopes

    def with_free(self, count: int, lower: float = -math.inf) -> Self:
        return type(self)(self._original.with_free(count, lower), self._rotation, self._slopes)

    def value(self, coef: Floats) -> float:
        return self._original.value(self._rotation.original_coef(coef))

    def prox(self, coef: Floats, gradient: Floats, curvatures: Floats) -> Floats:
        """A few warm-started steps on the map's dual, whose variables are the penalty's slopes."""
        columns, basis, slopes = self._rotation.columns, self._rotation.basis, self._slopes
        lengths = inverse(curvatures).reshape(-1, slopes.shape[1])
        aim = coef.reshape(lengths.shape) - lengths * gradient.reshape(lengths.shape)
        point, steps = aim.copy(), lengths.copy()
        steps[columns] = len(columns) * basis**2 @ lengths[columns]
        for _ in range(DUAL_STEPS):
            moved = aim[columns] - lengths[columns] * (basis.T @ slopes)
            point[columns] = basis @ moved + steps[columns] * slopes
            new = self._original.prox(point.ravel(), np.zeros(self.size), inverse(steps.ravel()))
            slopes[:] = (point - new.reshape(aim.shape))[columns] / steps[columns]
        self._mapped = new.copy()
        new.reshape(aim.shape)[columns] = aim[columns] - lengths[columns] * (basis.T @ slopes)
        return new

    def gaps(
        self,
        coef: Floats,
        gradient: Floats,
        column_scales: Floats,
        dual_norm: float,
        curvature: float,
    ) -> tuple[float, float, float, float]:
        probe = _InNewVariables(self._original, self._rotation, self._slopes.copy())
        misses = violations(probe, coef, gradient, column_scales, curvature / SHORT_STEP)
        # The slopes may not have caught up with the model. What they leave out of the penalty
        # counts in full, so it is scaled by what the certificate will divide by.
        reached, columns = self._rotation.original_coef(coef), self._rotation.columns
        lag = (reached - probe._mapped).reshape(-1, probe._slopes.shape[1])[columns]
        missed = self.value(coef) - self._original.value(probe._mapped)
        missed = abs(missed - float(np.sum(probe._slopes * lag)))
        distance = float(misses @ misses) + 2 * curvature * ASSUMED_CURVATURE * missed
        return math.inf, 1.0, math.inf, distance

    def as_elastic_net(self, coef: Floats) -> kernels.Penalty:
        return self._original.as_elastic_net(coef)


class _Rotated(Solver):
    """Solves in a rotation's variables, and reports its iterates in the original ones.

    A plain fit comes first. It finds the penalty's slopes along the close columns' sum, which the
    map's dual finds only slowly. It is also the answer, if the penalty outweighs their differences.
    """

    name = ProxGrad.name

    def __init__(self, problem: Problem, tol: float, seed: int, rotation: Rotation) -> None:
        super().__init__(problem, tol, seed)
        self._rotation, self._inner = rotation, ProxGrad(rotation.problem, tol, seed)
        self._last: tuple[kernels.Penalty, Iterate] | None = None

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        if self._last is None:
            return found
        checked = self._inner.verified(*self._last, tol)
        return found._replace(gap=checked.gap, suspects=checked.suspects)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        self._last, (plain, slopes) = None, self._plain_fit(penalty, start)
        yield plain
        rotated = _InNewVariables(penalty, self._rotation, slopes)
        first = None
        if slopes.any():
            coef = plain.coef.copy()
            table, columns = coef.reshape(-1, self.problem.width), self._rotation.columns
            table[columns] = np.linalg.solve(self._rotation.basis, table[columns])
            first = plain._replace(coef=coef, point=None)
            shift = self._rotation.original_model(first)[1] - plain.intercept
            first = first._replace(intercept=plain.intercept - shift)
        for found in self._inner.iterate(rotated, first):
            self._last, (coef, intercept) = (rotated, found), self._rotation.original_model(found)
            yield found._replace(coef=coef, intercept=intercept, point=None)

    def _plain_fit(self, penalty: kernels.Penalty, start: Iterate | None) -> tuple[Iterate, Floats]:
        """With a gap that allows for the close columns, and the penalty's slopes on those."""
        problem = self.problem
        found = ProxGrad(problem, PLAIN_SHARE * self.tol, self.seed).run(
            penalty, start, PLAIN_ITERATIONS
        )
        assert found.point is not None
        gradient = problem.combine(problem.balanced_slopes(found.point))
        curvature = problem.total_curvature(found.point) / SHORT_STEP
        misses = problem.scales * violations(
            penalty, found.coef, gradient, problem.scales, curvature
        )
        misses, slopes = (
            values.reshape(-1, problem.width)[self._rotation.columns]
            for values in (misses, -gradient - misses)
        )
        # As in a duality gap, slopes that miss by a share cost that share of the penalty.
        share = float(np.max(np.abs(misses) / np.maximum(np.abs(slopes), 1e-100)))
        hidden = share * penalty.value(found.coef) if share < LARGEST_MISS else math.inf
        if hidden == math.inf:
            slopes = np.zeros(slopes.shape)  # they may be nothing but rounding errors
        return found._replace(gap=min(found.gap + hidden, found.objective)), slopes
