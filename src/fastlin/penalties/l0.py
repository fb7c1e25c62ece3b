"""A price for each feature."""

from typing import Self

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.penalties.base import Arrays, Penalty


class L0(Penalty):
    """alpha times the number of non-zero coefficients. It is not convex, and takes no weights."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            raise ValueError("L0 takes no weights.")

    def kernel(self, size: int, alpha: float, arrays: Arrays) -> kernels.Penalty:
        return FeatureCount(size, alpha, *arrays)


class FeatureCount(kernels.Penalty):
    """Only the search over subsets takes it, and that needs no proximal map."""

    def rebuilt(self, size: int, factor: float, *arrays: Floats | None) -> Self:
        return type(self)(size, factor * self.strength, *arrays)

    def value(self, coef: Floats) -> float:
        return self.strength * int(np.count_nonzero(coef))

    def largest_strength(self, gradient: Floats, curvatures: Floats, loss: float) -> float:
        """Past the whole loss, no feature can pay for itself."""
        return loss
