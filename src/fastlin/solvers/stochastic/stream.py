"""Running moments of the columns of a stream, from which SGD takes its coordinates."""

import numpy as np

from fastlin.arrays import Floats, Indices
from fastlin.data.centring import Centred

# Standard deviations from zero, past which a column is centred. Only a nearly full sparse column
# can have so large a mean, so centring adds few entries.
FAR_MEAN = 4.0


def spread_out(values: Floats, places: Indices, size: int) -> Floats:
    """`size` rows, with these at `places` and zeros elsewhere."""
    wider = np.zeros((size, *values.shape[1:]))
    wider[places] = values
    return wider


class Moments:
    """The total weight, and each column's weighted mean and variance, over all batches so far."""

    def __init__(self, n_columns: int) -> None:
        self.total = 0.0
        self.means, self.variances = np.zeros(n_columns), np.zeros(n_columns)

    def add(self, data: Centred, total: float) -> None:
        """Take in rows of this total weight."""
        _, scales, sums = data.columns()
        variances = scales**2 if data.fit_intercept else np.maximum(scales**2 - sums**2, 0)
        centres = sums if data.shift is None else sums + data.shift
        if not self.total:
            self.total, self.means, self.variances = total, centres.copy(), variances
            return
        distance = centres - self.means
        self.total += total
        share = total / self.total
        self.means = self.means + share * distance
        change = variances - self.variances + (1 - share) * distance**2
        self.variances = self.variances + share * change

    def widen(self, places: Indices, n_columns: int) -> None:
        """Move the columns to `places`, among new ones that were zero in every row so far."""
        self.means = spread_out(self.means, places, n_columns)
        self.variances = spread_out(self.variances, places, n_columns)

    def basis(self, fit_intercept: bool) -> tuple[Floats, Floats]:
        """A centre for the columns that are far from zero, and the mean squares about it."""
        is_far = fit_intercept & (self.means**2 > FAR_MEAN**2 * self.variances)
        is_constant = is_far & (self.variances <= (1e-15 * self.means) ** 2)
        squares = np.where(is_constant, 0.0, self.variances + np.where(is_far, 0.0, self.means**2))
        return np.where(is_far, self.means, 0.0), squares
