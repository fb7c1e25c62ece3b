"""X under a set of sample weights, shifted so that no column is far from zero.

A shift only moves the intercept, but without it a column of timestamps loses its digits in every
sum of squares. What remains of each mean is handled exactly, by eliminating the intercept.
"""

import numpy as np

from fastlin.arrays import Floats
from fastlin.checks import LARGEST_MAGNITUDE
from fastlin.designs import DenseDesign, Design, SparseDesign
from fastlin.factor import Factor
from fastlin.hessian import Hessian

FAR_MEAN_SHARE = 0.99  # of a sparse column's mean square; past it, centring late costs two digits
AFFORDABLE_FILL = 1_000_000  # entries that shifting sparse columns may add in any case


class Centred:
    """`design` is X - `shift`. `means` and `scales` describe its columns under `weights`.

    Without an intercept nothing is shifted, and `scales` are root mean squares.
    """

    def __init__(self, design: Design, weights: Floats | None, fit_intercept: bool) -> None:
        """`weights` must sum to 1. Raises if X has an entry that is not finite."""
        self.fit_intercept, self.is_uniform = fit_intercept, weights is None
        if weights is None:
            weights = np.empty(design.n_rows)
            weights.fill(1 / design.n_rows)
        self.weights = weights
        self.heaviest_row = 0 if self.is_uniform else int(weights.argmax())
        self.design = self.unshifted_design = design
        self.shift: Floats | None = None
        self.hessian: Hessian | None = None  # that of the squared loss, once it has been needed
        self.row_space: tuple[Factor, Centred] | None = None  # see solvers/row_space.py

        if fit_intercept and isinstance(design, DenseDesign):
            # Measuring from one of the rows keeps the digits, and a constant column exactly zero.
            origin = design.array[self.heaviest_row].astype(np.float64)
            means, squares = self._moments(DenseDesign(design.array, origin))
            self.shift = origin + means
            self.design = DenseDesign(design.array, self.shift)
            self.means = (origin - self.shift) + means
        else:
            means, squares = self._moments(design)
            if fit_intercept and isinstance(design, SparseDesign):
                means, squares = self._shift_far_columns(design, means, squares)
            self.means = means if fit_intercept else np.zeros(design.n_columns)
        self.scales = np.sqrt(np.abs(squares - means * means) if fit_intercept else squares)
        self._sums = means
        self.has_tiny_columns = self.scales[self.scales.argmin()] < 1 / LARGEST_MAGNITUDE

    def _moments(self, design: Design) -> tuple[Floats, Floats]:
        moments = design.moments(self.weights)
        squares = moments[1]
        if not squares[squares.argmax()] <= LARGEST_MAGNITUDE**2:
            design.raise_on_faulty_entry()
        return moments[0], squares

    def _shift_far_columns(
        self, design: SparseDesign, means: Floats, squares: Floats
    ) -> tuple[Floats, Floats]:
        far = means * means > FAR_MEAN_SHARE * squares
        if design.n_rows * np.count_nonzero(far) > design.n_stored + AFFORDABLE_FILL:
            far &= 2 * design.T.row_sizes() > design.n_rows  # under very uneven weights
        if not far.any():
            return means, squares
        origin = design.take_rows(np.array([self.heaviest_row])).to_array(0, 1)[0]
        self.shift = np.where(far, origin, 0.0)
        self.design = design.shifted(self.shift)
        return self._moments(self.design)

    def root(self) -> Floats | None:
        """Independent rows with the singular values of weighted X, if a fit has factored it."""
        hessian = self.hessian or (self.row_space and self.row_space[1].hessian)
        return hessian.factor(np.zeros(len(hessian.matrix))).root() if hessian else None

    def underflowing_columns(self) -> Floats:
        """A mask of the columns that vary, but by too little to square."""
        return (self.scales < 1 / LARGEST_MAGNITUDE) & ((self.scales > 0) | (self._sums != 0))
