"""Losses of the residual y - z."""

import math
from dataclasses import dataclass

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data.checks import check_number
from fastlin.losses.base import TYPICAL_ROWS, Loss


@dataclass(frozen=True)
class Squared(Loss):
    """(y - z)² / 2."""

    is_quadratic = is_of_residual = True

    def kernel(self) -> kernels.Loss:
        return kernels.Squared()

    def best_constant(self, targets: Floats, weights: Floats) -> float:
        return float(targets.dot(weights))


class _Robust(Loss):
    is_of_residual = True

    def best_constant(self, targets: Floats, weights: Floats) -> float:
        rows = slice(None, None, 1 + len(targets) // TYPICAL_ROWS)
        order = targets[rows].argsort()
        totals = weights[rows][order].cumsum()
        level = getattr(self, "quantile", 0.5)
        return float(targets[rows][order[totals.searchsorted(level * totals[-1])]])


@dataclass(frozen=True)
class Absolute(_Robust):
    """|y - z|."""

    is_smooth = False

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-1.0, 1.0, 0.0, 0.0, False)


@dataclass(frozen=True)
class Quantile(_Robust):
    """quantile (y - z) where y is above z, and (1 - quantile) (z - y) where it is below."""

    quantile: float = 0.5
    is_smooth = False

    def __post_init__(self) -> None:
        check_number("quantile", self.quantile, high=1.0, is_open=True)

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-self.quantile, 1 - self.quantile, 0.0, 0.0, False)


@dataclass(frozen=True)
class Huber(_Robust):
    """(y - z)² / 2 up to |y - z| = delta, and a straight line beyond."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        check_number("delta", self.delta, is_open=True)

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-self.delta, self.delta, 0.0, 1.0, False)


@dataclass(frozen=True)
class _Insensitive(_Robust):
    epsilon: float = 0.1

    def __post_init__(self) -> None:
        check_number("epsilon", self.epsilon)


class EpsilonInsensitive(_Insensitive):
    """max(|y - z| - epsilon, 0)."""

    is_smooth, default_tol = False, 1e-4

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-1.0, 1.0, self.epsilon, 0.0, False)


class SquaredEpsilonInsensitive(_Insensitive):
    """max(|y - z| - epsilon, 0)²."""

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-math.inf, math.inf, self.epsilon, 0.5, False)


@dataclass(frozen=True)
class TruncatedSquared(_Robust):
    """min((y - z)², C). It is not convex."""

    C: float = 1.0
    is_convex = is_smooth = False

    def __post_init__(self) -> None:
        check_number("C", self.C, is_open=True)

    def kernel(self) -> kernels.Loss:
        return kernels.TruncatedSquared(self.C)
