"""Proximal gradient for a smooth loss plus a penalty that is written in Python.

Only the penalty's value and proximal map are known, so there is no duality gap. But each proximal
step yields a subgradient of the penalty, and its sum with the loss's gradient is zero only at a
stationary point. The solver stops on an estimate of the gap from the size of that sum.

Steps on nearly dependent columns would be far too short, so those columns are first replaced by
uncorrelated combinations. The penalty is not separable in the new variables, so its proximal map
there is found by a few steps on that map's dual problem.
"""

from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data import checks
from fastlin.objective.certificate import ASSUMED_CURVATURE
from fastlin.objective.conditioning import examine
from fastlin.objective.iterate import Iterate
from fastlin.objective.layout import Layout
from fastlin.objective.problem import Point, Problem
from fastlin.objective.rounding import MOST_EXAMINED
from fastlin.penalties import Separable
from fastlin.solvers.base import Solver
from fastlin.solvers.basis import CentredBasis
from fastlin.solvers.conjugate_gradients import inverse
from fastlin.solvers.first_order.proximal_gradient import ProxGrad
from fastlin.solvers.rotation import Rotation

DUAL_STEPS = 5  # for each proximal map; few are enough, as the next map goes on from there


class CustomProxGrad(ProxGrad):
    """The engine's penalty only carries the strength, as its `l1`."""

    has_plain_objective = False

    def __init__(
        self, problem: Problem, tol: float, seed: int, custom: Separable, layout: Layout
    ) -> None:
        super().__init__(problem, tol, seed)
        self._custom, self._layout, self._basis = custom, layout, CentredBasis(problem)
        self._subgradient = np.zeros(problem.design.n_columns + 1)

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """Nothing is known of the penalty, so the columns that are in use count as free."""
        weights = (found.coef == 0).astype(np.float64)
        return super().verified(kernels.Penalty(penalty.size, penalty.l1, 0.0, weights), found, tol)

    def _own_prox(self, strength: float, aim: Floats, lengths: Floats) -> Floats:
        """The user's proximal map at `aim`, with a step length for each coefficient."""
        steps = np.maximum(strength * self._layout.widened(lengths), 1e-300)
        found = self._custom.prox(self._layout.widened(aim), steps)
        return self._layout.narrowed(
            checks.check_vector("The penalty's prox", found, len(steps), "column")
        )

    def _prox(
        self, penalty: kernels.Penalty, position: Floats, gradient: Floats, metric: Floats
    ) -> Floats:
        lengths = inverse(metric)
        new = (aim := position - lengths * gradient).copy()
        new[:-1] = self._own_prox(penalty.l1, aim[:-1], lengths[:-1])
        self._subgradient = (aim - new) * metric
        return new

    def _value(self, coef: Floats) -> float:
        value = float(np.asarray(self._custom.value(self._layout.widened(coef))).sum())
        return checks.check_number("The penalty's value", value)

    def _certified(self, penalty: kernels.Penalty, point: Point) -> Iterate:
        objective = point.loss + penalty.l1 * self._value(point.coef)
        residual = self._basis.gradient(point) + self._subgradient
        gap = float(residual**2 @ inverse(self._basis.diagonal(point))) / 2 / ASSUMED_CURVATURE
        return Iterate(
            point.coef, point.intercept, objective, min(gap, objective), "gradient", point
        )


class _InNewVariables(CustomProxGrad):
    """Solves the rotated problem, with the penalty still on the original coefficients."""

    def __init__(
        self, rotation: Rotation, tol: float, seed: int, custom: Separable, layout: Layout
    ) -> None:
        super().__init__(rotation.problem, tol, seed, custom, layout)
        self._rotation, self._slopes = rotation, np.zeros(len(rotation.columns))

    def _own_prox(self, strength: float, aim: Floats, lengths: Floats) -> Floats:
        """A few warm-started steps on the map's dual, whose variables are the penalty's slopes."""
        columns, basis = self._rotation.columns, self._rotation.basis
        moves, point, steps = lengths[columns, None] * basis.T, aim.copy(), lengths.copy()
        steps[columns] = len(columns) * np.einsum("jk,kj->j", basis, moves)
        for _ in range(DUAL_STEPS):
            point[columns] = basis @ (aim[columns] - moves @ self._slopes)
            point[columns] += steps[columns] * self._slopes
            new = super()._own_prox(strength, point, steps)
            self._slopes = (point[columns] - new[columns]) / steps[columns]
        new[columns] = aim[columns] - moves @ self._slopes
        return new

    def _value(self, coef: Floats) -> float:
        return super()._value(self._rotation.original_coef(coef))


class _Rotated(Solver):
    """Runs `_InNewVariables`, and reports its iterates in the original variables."""

    name, has_plain_objective = ProxGrad.name, False

    def __init__(self, problem: Problem, rotation: Rotation, inner: Solver) -> None:
        super().__init__(problem, inner.tol, inner.seed)
        self._rotation, self._inner = rotation, inner

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        checked = self._inner.verified(penalty, self._last, tol)
        return found._replace(gap=checked.gap, suspects=checked.suspects)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        for found in self._inner.iterate(penalty, None):
            self._last, (coef, intercept) = found, self._rotation.original_model(found)
            yield found._replace(coef=coef, intercept=intercept, point=None)


def custom_solver(
    problem: Problem, tol: float, seed: int, custom: Separable, layout: Layout
) -> Solver:
    """The solver for this penalty, in new variables if some columns are nearly dependent."""
    n_columns, rotation = problem.design.n_columns, None
    columns = np.sort(np.argsort(-problem.scales, kind="stable")[:MOST_EXAMINED])
    if problem.design.is_stored:
        looks = examine(problem, columns, np.zeros(n_columns), problem.weights, False)
        free = kernels.Penalty(n_columns, 0.0, 0.0)
        rotation = Rotation.of(problem, free, next(looks).suspects(), None)
    if rotation is None:
        return CustomProxGrad(problem, tol, seed, custom, layout)
    return _Rotated(problem, rotation, _InNewVariables(rotation, tol, seed, custom, layout))
