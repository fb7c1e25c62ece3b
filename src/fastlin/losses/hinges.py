"""Losses of two classes that vanish beyond a margin."""

import math
from dataclasses import dataclass

from fastlin._core import kernels
from fastlin.losses.base import Binary


@dataclass(frozen=True)
class Hinge(Binary):
    """max(1 - y z, 0)."""

    is_smooth, default_tol = False, 1e-4

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-1.0, 0.0, 0.0, 0.0, True)


@dataclass(frozen=True)
class SquaredHinge(Binary):
    """max(1 - y z, 0)²."""

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-math.inf, 0.0, 0.0, 0.5, True)


@dataclass(frozen=True)
class ModifiedHuber(Binary):
    """max(1 - y z, 0)² down to y z = -1, and -4 y z beyond."""

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-4.0, 0.0, 0.0, 0.5, True)
