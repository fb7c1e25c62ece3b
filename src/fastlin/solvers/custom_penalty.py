"""Proximal gradient for a penalty that is written in Python.

Each proximal step yields a subgradient of the penalty. What that leaves of the loss's gradient
measures the distance from a stationary point.
"""

import numpy as np

from fastlin import checks
from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.certificate import ASSUMED_CURVATURE
from fastlin.layout import Layout
from fastlin.penalties import Separable
from fastlin.problem import Point, Problem
from fastlin.solvers.base import Iterate
from fastlin.solvers.conjugate_gradients import inverse
from fastlin.solvers.frame import Frame
from fastlin.solvers.prox_grad import ProxGrad


class CustomProxGrad(ProxGrad):
    """It reads the strength from the engine's penalty, as `l1`."""

    has_plain_objective = False

    def __init__(
        self, problem: Problem, tol: float, seed: int, custom: Separable, layout: Layout
    ) -> None:
        super().__init__(problem, tol, seed)
        self._custom, self._layout, self._frame = custom, layout, Frame(problem)
        self._subgradient = np.zeros(problem.design.n_columns + 1)

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """Nothing is known of the penalty, so the columns that are in use count as free."""
        weights = (found.coef == 0).astype(np.float64)
        return super().verified(kernels.Penalty(penalty.size, penalty.l1, 0.0, weights), found, tol)

    def _prox(
        self, penalty: kernels.Penalty, position: Floats, gradient: Floats, metric: Floats
    ) -> Floats:
        layout, lengths = self._layout, inverse(metric)
        new = (aim := position - lengths * gradient).copy()
        steps = np.maximum(penalty.l1 * layout.widened(lengths[:-1]), 1e-300)
        found = self._custom.prox(layout.widened(aim[:-1]), steps)
        new[:-1] = layout.narrowed(
            checks.check_vector("The penalty's prox", found, len(steps), "column")
        )
        self._subgradient = (aim - new) * metric
        return new

    def _certified(self, penalty: kernels.Penalty, point: Point) -> Iterate:
        value = float(np.asarray(self._custom.value(self._layout.widened(point.coef))).sum())
        objective = point.loss + penalty.l1 * checks.check_number("The penalty's value", value)
        residual = self._frame.gradient(point) + self._subgradient
        gap = float(residual**2 @ inverse(self._frame.diagonal(point))) / 2 / ASSUMED_CURVATURE
        return Iterate(
            point.coef, point.intercept, objective, min(gap, objective), "gradient", point
        )
