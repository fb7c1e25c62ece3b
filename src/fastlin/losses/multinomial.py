"""The loss of many classes, where a row has a score for each."""

from dataclasses import dataclass

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Intercept
from fastlin.losses.base import Loss


@dataclass(frozen=True)
class Multinomial(Loss):
    """log Σ exp(zₖ) - z_y, with a score per class. The labels are 0, 1, 2 and so on."""

    is_of_labels = is_of_margin = True

    def kernel(self) -> kernels.Loss:
        return kernels.Loss()

    def targets(self, y: Floats) -> Floats:
        if y.min() < 0 or y.max() >= len(y) or (y % 1).any():
            raise ValueError("Labels in y must be 0, 1, 2 and so on, for the multinomial loss.")
        return y

    def best_constant(self, targets: Floats, weights: Floats) -> Intercept:
        shares = np.bincount(targets.astype(np.intp), weights, 2)
        if not shares.all():
            raise ValueError(f"Class {shares.argmin()} has no row with positive weight.")
        return np.log(shares) - np.log(shares).mean()
