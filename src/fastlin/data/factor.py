"""A rank-revealing triangular factor of a Hessian plus a ridge.

Columns are scaled to unit length first, so their units never decide the rank. A pivot is then the
length of the part of a column that the earlier columns do not explain.

Cholesky on the Gram matrix is tried first, with pivoting unless the matrix is well clear of
singular. Squaring hides the difference between a dependent column and a nearly dependent one. So
the columns that pivoting drops are tested on X itself, and if they are not truly dependent, a QR
factorisation of X takes over.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import EPSILON, AnyArray, Floats

if TYPE_CHECKING:
    from fastlin.data.hessian import Hessian

# The least pivot that Cholesky is trusted with; above it, each round of iterative refinement still
# gains four digits or more.
# The least pivot that Cholesky is trusted with; above it, each round of iterative refinement still
# gains four digits or more.
CHOLESKY_PIVOT = 1e-5
SAFE_PIVOT = 10 * CHOLESKY_PIVOT  # well clear of that, even if it is only an estimate
WEAK_PIVOT = 1e-4  # a smaller pivot keeps under half its digits in a Gram matrix
QR_PIVOT = 1e-13  # a smaller pivot means a combination of the other columns, plus rounding
NULL_RESIDUAL = 1e-12  # the largest norm of X v for which a unit vector v counts as a null vector
ENTRY_ROUNDING = 4 * EPSILON  # relative; the error of a column that was computed from others
NULL_REFINEMENTS = 3  # rounds of refinement of a null vector; each gains five digits or more
NULL_ENTRY = 1e-11  # smaller entries of a null vector are rounding, which units would magnify
TILE = 128  # columns of a Cholesky factor finished at a time, while threads share the rows below
PIVOTING_COLUMNS = 64  # with more columns, it pays to try the faster Cholesky without pivots first
QR_BLOCK_ENTRIES = 100_000  # entries of X in one block of the QR, which stays in cache
QR_BLOCKS_AT_ONCE = 8  # blocks factored side by side, whose factors wait in memory to be merged


def cholesky(matrix: Floats) -> Floats | None:
    """R with R' R = `matrix`, in its place and in Fortran order. None if it is not definite."""
    size = len(matrix)
    width = size if size <= 4 * TILE else TILE  # a few tiles would not keep threads busy
    for start in range(0, size, width):
        stop = min(start + width, size)
        if not kernels.cholesky_tile(matrix, start, stop, start, stop):
            return None
        if stop < size:
            below = functools.partial(kernels.cholesky_tile, matrix, start=start, stop=stop)
            threads.map_blocks(below, [*range(stop, size, 2 * TILE), size])
    return matrix.T


def stacked_triangle(parts: Sequence[Floats]) -> Floats:
    """The R of a QR factorisation of these matrices, stacked one above the other."""
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))


def tall_triangle(
    rows: Callable[[int, int], Floats], n_rows: int, n_columns: int, n_copies: int = 1
) -> Floats:
    """The R of a QR factorisation of a tall matrix, which `rows(start, stop)` gives in blocks.

    A block may hold up to `n_copies` rows for each row in its range.
    """
    # A block must be several times taller than wide, or its factor would be no smaller than it.
    step = max(QR_BLOCK_ENTRIES // n_columns, 4 * n_columns) // n_copies + 1
    edges, triangle = [*range(0, n_rows, step), n_rows], np.zeros((1, n_columns))
    for first in range(0, len(edges) - 1, QR_BLOCKS_AT_ONCE):
        parts = threads.map_blocks(
            lambda start, stop: stacked_triangle([rows(start, stop)]),
            edges[first : first + QR_BLOCKS_AT_ONCE + 1],
        )
        triangle = stacked_triangle([*parts, triangle])
    return triangle


class Factor:
    """`triangle' triangle` is the scaled matrix on its independent columns, which `kept` lists."""

    def __init__(self, hessian: Hessian, ridge: Floats) -> None:
        self.ridge = ridge
        scales = np.sqrt(hessian.matrix.diagonal() + ridge)
        n_live = np.count_nonzero(scales)
        if n_live < len(scales):
            scales[scales == 0] = np.inf
        self.inverse_scales = 1 / scales
        if n_live == len(ridge) > PIVOTING_COLUMNS and self._factor_plainly(hessian):
            return
        scaled = self._scaled(hessian)
        packed, pivots, rank, _ = lapack.dpstrf(scaled.T, tol=CHOLESKY_PIVOT**2, overwrite_a=True)
        self._adopt(packed, pivots - 1, rank)
        if rank < n_live:
            self._find_null_space(hessian)
            self._probe_null_space(hessian)
            if self.null_residual > NULL_RESIDUAL:
                self._factor_by_qr(hessian)
                self._probe_null_space(hessian)

    def _scaled(self, hessian: Hessian) -> Floats:
        scaled = hessian.matrix * self.inverse_scales
        scaled *= self.inverse_scales[:, None]
        scaled.flat[:: len(scaled) + 1] = self.inverse_scales > 0  # the diagonal
        return np.asarray(scaled)

    def _factor_plainly(self, hessian: Hessian) -> bool:
        """Without pivoting, which is faster. False unless the matrix is well clear of singular."""
        if (triangle := cholesky(self._scaled(hessian))) is None:
            return False
        self._adopt(triangle, np.arange(len(triangle)), len(triangle))
        # No pivot, in any order, is below the root of the least eigenvalue. Two steps of inverse
        # iteration estimate that root.
        probe: Floats = np.random.default_rng(0).standard_normal(len(triangle))
        for _ in range(2):
            probe = lapack.dpotrs(triangle, probe / np.linalg.norm(probe))[0]
        self.smallest_pivot = float(np.linalg.norm(probe)) ** -0.5
        return bool(self.smallest_pivot > SAFE_PIVOT)

    def _adopt(self, packed: AnyArray, order: AnyArray, rank: int) -> None:
        self.rank = rank
        self.kept, self._dropped = order[:rank], order[rank:]
        self.triangle = np.asfortranarray(packed[:rank, :rank])  # only the upper half is meant
        self._border = packed[:rank, rank:]
        self.smallest_pivot = abs(float(packed[rank - 1, rank - 1])) if rank else 1.0
        self._null_space: Floats | None = None
        self._null_coordinates: Floats | None = None
        self.null_probe: Floats | None = None
        """A random vector of the null space, of about unit length for unit columns."""
        self.null_residual = 0.0
        """The weighted norm of X @ `null_probe`, which is rounding for a true null vector."""

    def _find_null_space(self, hessian: Hessian | None) -> None:
        """Write each dropped column as a combination of those kept."""
        live = self.inverse_scales[self._dropped] > 0
        combinations: Floats = scipy.linalg.solve_triangular(self.triangle, self._border[:, live])
        if hessian is not None and self.ridge.any():  # undo the ridge's pull on the combinations
            pull = (self.ridge * self.inverse_scales**2)[self.kept, None] * combinations
            combinations += lapack.dpotrs(self.triangle, pull)[0]
        combinations[np.abs(combinations) < NULL_ENTRY] = 0
        basis = np.zeros((len(self.ridge), combinations.shape[1]))
        basis[self.kept] = -combinations
        basis[self._dropped[live], np.arange(basis.shape[1])] = 1
        self._null_space = basis * self.inverse_scales[:, None] if basis.size else None

    def _probe_null_space(self, hessian: Hessian) -> None:
        if self._null_space is not None:
            mixture = np.random.default_rng(0).uniform(1, 2, self._null_space.shape[1])
            probe = self._null_space @ (mixture / np.linalg.norm(mixture))
            self.null_probe, self.null_residual = self.refined(hessian, probe)

    def refined(self, hessian: Hessian, vector: Floats) -> tuple[Floats, float]:
        """This null vector after iterative refinement on X itself, and the norm of its scores."""
        rounding = ENTRY_ROUNDING * np.sqrt(vector**2 @ hessian.matrix.diagonal())
        for count in range(NULL_REFINEMENTS + 1):
            residual, weighted = hessian.residual(vector)
            if residual <= rounding or count == NULL_REFINEMENTS:
                break
            vector = vector - self.solve(hessian.design.combine(weighted))
        return vector, residual

    def _factor_by_qr(self, hessian: Hessian) -> None:
        """Householder QR, a block of rows at a time, then once more with pivoting."""
        design, p = hessian.design, len(self.ridge)
        n_ones = int(hessian.fit_intercept)  # a first column, which takes up the means' rounding
        design.rows  # noqa: B018  (convert sparse columns before the threads need them)

        def weighted_rows(start: int, stop: int) -> Floats:
            block = np.ones((stop - start, p + n_ones))
            block[:, n_ones:] = (design.to_array(start, stop) - hessian.means) * self.inverse_scales
            return np.asarray(block * np.sqrt(hessian.curvatures[start:stop, None]))

        ridge = np.diag(np.append(np.zeros(n_ones), np.sqrt(self.ridge) * self.inverse_scales))
        stack = stacked_triangle([tall_triangle(weighted_rows, design.n_rows, p + n_ones), ridge])
        packed, order = scipy.linalg.qr(stack[n_ones:, n_ones:], mode="r", pivoting=True)
        self._adopt(packed, order, int(np.count_nonzero(np.abs(packed.diagonal()) > QR_PIVOT)))
        self._find_null_space(None)

    @property
    def has_null_space(self) -> bool:
        return self._null_space is not None

    def null_space(self) -> Floats:
        """A basis, as columns. It leaves out the columns of X that are zero."""
        return np.empty((len(self.ridge), 0)) if self._null_space is None else self._null_space

    def weak_directions(self) -> Floats:
        """For each nearly dependent column, a row v for which X v is its unexplained part."""
        weak = np.flatnonzero(np.abs(self.triangle.diagonal()) < WEAK_PIVOT)
        directions = np.zeros((len(weak), len(self.ridge)))
        if len(weak):
            units = np.eye(self.rank)[:, weak]
            directions[:, self.kept] = scipy.linalg.solve_triangular(self.triangle, units).T
        return np.asarray(directions * self.inverse_scales)

    def root(self) -> Floats:
        """The `rank` rows R, in the original units and order, for which R' R is the matrix."""
        root = np.zeros((self.rank, len(self.ridge)))
        root[:, self.kept], root[:, self._dropped] = np.triu(self.triangle), self._border
        return root / np.where(self.inverse_scales > 0, self.inverse_scales, np.inf)

    def solve(self, vector: Floats) -> Floats:
        """A solution that is zero on the dropped columns."""
        solution = np.zeros(len(vector))
        if self.rank:
            scaled = (vector * self.inverse_scales)[self.kept]
            solution[self.kept] = lapack.dpotrs(self.triangle, scaled)[0]
        solution *= self.inverse_scales
        return solution

    def shortest(self, coef: Floats) -> Floats:
        """The coefficients with the same scores and the least ridge penalty, or else least norm."""
        coef = np.where(self.inverse_scales > 0, coef, 0.0) if self.rank < len(coef) else coef
        if self._null_space is None:
            return coef
        if self._null_coordinates is None:
            largest = self.ridge.max()
            metric = np.sqrt(self.ridge / largest + 1e-16) if largest else np.ones(len(coef))
            q, r = np.linalg.qr(self._null_space * metric[:, None])
            self._null_coordinates = scipy.linalg.solve_triangular(r, q.T * metric)
        return np.asarray(coef - self._null_space @ (self._null_coordinates @ coef))
