"""Losses, as functions of a target y and a score z."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats

__all__ = ["Logistic", "Loss", "Squared"]


class Loss(ABC):
    """What the solvers know of a loss. Its values and derivatives are in its kernel."""

    is_quadratic: ClassVar[bool] = False
    """Its curvature is always 1, so one Hessian serves every iteration."""
    is_of_residual: ClassVar[bool] = False
    """It depends on y - z alone, so offsets and the mean can be moved into y."""
    is_of_margin: ClassVar[bool] = False
    """It falls for ever as y z grows, so separable classes leave it with no minimum."""

    @abstractmethod
    def kernel(self) -> kernels.Loss: ...

    def targets(self, y: Floats) -> Floats:
        """`y` as the kernel reads it. Raises if the loss is not defined on it."""
        return y

    @abstractmethod
    def best_constant(self, targets: Floats, weights: Floats) -> float:
        """The score that minimises the loss, under weights that sum to 1."""


@dataclass(frozen=True)
class Squared(Loss):
    """(y - z)² / 2."""

    is_quadratic = is_of_residual = True

    def kernel(self) -> kernels.Loss:
        return kernels.Squared()

    def best_constant(self, targets: Floats, weights: Floats) -> float:
        return float(targets.dot(weights))


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + exp(-y z)), for labels -1 and +1. Labels 0 and 1 are read as -1 and +1."""

    is_of_margin = True

    def kernel(self) -> kernels.Loss:
        return kernels.Logistic()

    def targets(self, y: Floats) -> Floats:
        if (np.abs(y) == 1).all():
            return y
        if ((y == 0) | (y == 1)).all():
            return 2 * y - 1
        raise ValueError(
            f"Labels in y must be -1 and +1, or 0 and 1; found {np.unique(y)[:5].tolist()}."
        )

    def best_constant(self, targets: Floats, weights: Floats) -> float:
        positive, negative = weights.dot(targets > 0), weights.dot(targets < 0)
        if not (positive and negative):
            raise ValueError("y has only one class with positive weight; two are needed.")
        return math.log(positive) - math.log(negative)
