"""X under a set of sample weights, shifted so that no column is far from zero.

A shift only moves the intercept, but without it a column of timestamps loses its digits in every
sum of squares. What remains of each mean is handled exactly, by eliminating the intercept.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlin.arrays import Floats, Indices
from fastlin.data import outliers
from fastlin.data.checks import LARGEST_MAGNITUDE
from fastlin.data.dense import DenseDesign
from fastlin.data.design import Design
from fastlin.data.factor import Factor
from fastlin.data.hessian import Hessian
from fastlin.data.sparse import SparseDesign

# Standard deviations from zero. Centring after the sums of squares would cost a sparse column with
# a larger mean over two digits, so such a column is shifted first.
FAR_MEAN = 10
AFFORDABLE_FILL = 1_000_000  # entries that shifting sparse columns may add to any X; about 12 MB
# Rows whose median is the shift; it lands within a deviation or two of the mean.
SHIFT_SAMPLE_ROWS = 9
NO_COLUMNS = np.empty(0, np.intp)


class _Columns(NamedTuple):
    means: Floats
    scales: Floats
    sums: Floats
    """The weighted sums. They are the true means, even where `means` is zero."""


class Centred:
    """X with its weights, its column statistics and, once formed, its Gram matrix.

    `design` is X - `shift`. `means` and `scales` are the weighted means and standard deviations of
    its columns. Without an intercept nothing is shifted, `means` is zero and `scales` are root mean
    squares. The statistics are measured on first use, which also checks that X is finite. If the
    Gram matrix is formed first, they come from that, with no pass of their own.
    """

    def __init__(
        self, design: Design, weights: Floats | None, fit_intercept: bool, is_shifted: bool = False
    ) -> None:
        """`weights` must sum to 1. With `is_shifted`, `design` gets no further shift."""
        self.fit_intercept, self.is_uniform = fit_intercept, weights is None
        if weights is None:
            weights = np.empty(design.n_rows)
            weights.fill(1 / design.n_rows)
        self.weights = weights
        self.heaviest_row = 0 if self.is_uniform else int(weights.argmax())
        self.design = self.unshifted_design = design
        self.shift: Floats | None = None
        self.hessian: Hessian | None = None  # that of the squared loss, once it has been needed
        self.row_space: tuple[Factor, Centred] | None = None  # see solvers.newton.row_space
        self._columns: _Columns | None = None
        self._row_norms: Floats | None = None
        self._outlying_rows: Indices | None = None

        if is_shifted or not fit_intercept:
            return
        if isinstance(design, DenseDesign):
            self.shift = self._typical_row(design)
            self.design = design.shifted(self.shift)
        elif isinstance(design, SparseDesign):
            self._shift_far_columns(design)

    def _typical_row(self, design: DenseDesign) -> Floats:
        """The median of a few rows. Unlike a mean, it leaves a constant column exactly zero."""
        if self.is_uniform:
            step = max(design.n_rows // SHIFT_SAMPLE_ROWS, 1)
            rows = design.array[step // 2 :: step].astype(np.float64)
        else:
            places = self.weights.cumsum().searchsorted(
                (np.arange(SHIFT_SAMPLE_ROWS) + 0.5) / SHIFT_SAMPLE_ROWS
            )
            rows = design.array[places].astype(np.float64)
        rows.sort(axis=0)
        return np.array(rows[len(rows) // 2])

    @property
    def means(self) -> Floats:
        return self.columns().means

    @property
    def scales(self) -> Floats:
        return self.columns().scales

    @property
    def row_norms(self) -> Floats:
        """The squared norm of each row of `design`."""
        if self._row_norms is None:
            self._row_norms = self.design.multiply(np.ones(self.design.n_columns), squared=True)
        return self._row_norms

    def outlying_rows(self) -> Indices:
        """The few rows whose entries dwarf the rest of their columns, if there are such."""
        if not self.design.is_stored:
            return NO_COLUMNS
        if self._outlying_rows is None:
            self._outlying_rows = outliers.exceptional_rows(self.design, self.scales, self.weights)
        return self._outlying_rows

    def columns(self) -> _Columns:
        """The column statistics. Raises if X has an entry that is not finite."""
        return self._columns or self._adopt(self.design.moments(self.weights))

    def _adopt(self, moments: Floats) -> _Columns:
        sums, squares = moments[0], moments[1]
        if not squares[squares.argmax()] <= LARGEST_MAGNITUDE**2:
            self.unshifted_design.raise_on_faulty_entry()
        means = sums if self.fit_intercept else np.zeros(len(sums))
        self._columns = _Columns(means, np.sqrt(np.abs(squares - means * means)), sums)
        return self._columns

    def on_columns(self, columns: Indices) -> Centred:
        """A copy of these columns as they are shifted, with their statistics."""
        part = copy.copy(self)
        part.design = part.unshifted_design = self.design.take_columns(columns)
        part.shift = part.hessian = part.row_space = part._row_norms = part._outlying_rows = None
        part._columns = _Columns(*(values[columns] for values in self.columns()))
        return part

    def restricted(self, columns: Indices, unshifted: Design) -> Centred:
        """For `unshifted`, a copy of these columns: their shift, statistics and Gram matrix."""
        shift = None if self.shift is None else self.shift[columns]
        design = unshifted if shift is None else unshifted.shifted(shift)
        part = Centred(design, None if self.is_uniform else self.weights, self.fit_intercept, True)
        part.shift, part.unshifted_design = shift, unshifted
        part._columns = _Columns(*(values[columns] for values in self.columns()))
        part.hessian = self.hessian and self.hessian.on_columns(columns, design)
        return part

    def described_as(self, means: Floats, variances: Floats) -> Centred:
        """A copy that reports the moments of other data, of which these rows are a sample."""
        other, sums = copy.copy(self), means if self.shift is None else means - self.shift
        other._adopt(np.array([sums, variances + sums**2]))
        return other

    def reweighted(self, weights: Floats | None, gram: Floats) -> Centred:
        """With the same shift under other weights, for which the Gram matrix is known."""
        other = Centred(self.design, weights, self.fit_intercept, is_shifted=True)
        other.shift, other.unshifted_design = self.shift, self.unshifted_design
        other.gram(known=gram)
        return other

    def gram(self, vectors: Sequence[Floats] = (), known: Floats | None = None) -> Hessian:
        """Form and keep the Hessian of the squared loss, and its products with `vectors`."""
        hessian = Hessian(self.design, self.weights, self.fit_intercept, vectors, known)
        if self._columns is None:
            self._adopt(hessian.moments)
        self.hessian = hessian
        return hessian

    def _shift_far_columns(self, design: SparseDesign) -> None:
        """Shift only the columns whose means dwarf their spreads, as a shift fills in zeros.

        Such columns are nearly full already, unless the weights are very uneven.
        """
        means, scales, _ = self.columns()
        far = np.abs(means) > FAR_MEAN * scales
        if design.n_rows * np.count_nonzero(far) > design.n_stored + AFFORDABLE_FILL:
            far &= 2 * design.T.row_sizes() > design.n_rows  # keep those that are over half full
        if far.any():
            origin = design.take_rows(np.array([self.heaviest_row])).to_array(0, 1)[0]
            self.shift = np.where(far, origin, 0.0)
            self.design, self._columns = design.shifted(self.shift), None

    def root(self) -> Floats | None:
        """R with R' R the Gram matrix, so with the singular values of X, if a fit formed that."""
        hessian = self.hessian or (self.row_space and self.row_space[1].hessian)
        return hessian.factor(np.zeros(len(hessian.matrix))).root() if hessian else None

    def underflowing_columns(self) -> Indices:
        """The columns that vary, but by too little to square."""
        _, scales, sums = self.columns()
        if scales[scales.argmin()] >= 1 / LARGEST_MAGNITUDE:
            return NO_COLUMNS
        return np.flatnonzero((scales < 1 / LARGEST_MAGNITUDE) & ((scales > 0) | (sums != 0)))
