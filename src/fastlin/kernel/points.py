"""Rows of X under a kernel, and blocks of kernel values between two sets of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices, MatrixLike
from fastlin.data import checks
from fastlin.data.design import PRODUCTS_PER_READ
from fastlin.data.sparse import SparseDesign

TILE_ENTRIES = 60_000  # kernel values computed at a time, which stay in cache
FEWEST_TILE_ROWS = 32  # with fewer rows, reading the basis takes longer than multiplying by it
DENSE_SHARE = 0.1  # of the rows; a sparse column that is fuller multiplies faster as a dense one
# Gamma |x|²; past it, distances from dot products lose more than 1e-12, so they are summed from
# differences instead.
FAR_EXPONENT = 1e4
WORK_PER_VALUE = 3  # dense entries read, for the kernel's function of one dot product
type Tiles = Callable[[int, int], Floats]
"""The values for a range of the points, with a column for each point of the basis."""


class Points(ABC):
    """Some rows of X under a kernel. Any such set can also serve as the basis of a model."""

    size: int
    work: float
    """The cost of one kernel value, in dense entries read."""

    @abstractmethod
    def take(self, rows: Indices) -> Self: ...

    @abstractmethod
    def alike(self, X: MatrixLike) -> Self:
        """Other rows under the same kernel."""

    @abstractmethod
    def as_basis(self) -> Callable[[Self], Tiles]:
        """Prepare these points once, and return a function from other points to their `Tiles`."""

    def map_tiles(self, basis: Self, use: Callable[[int, int, Floats], object]) -> None:
        """Call `use(start, stop, values)` on all threads, for tiles that cover these points."""
        tiles = basis.as_basis()(self)
        # A multiple of 8 rows, as the kernel holds 4 or 8 rows in registers at a time.
        step = max(TILE_ENTRIES // max(basis.size, 1) // 8 * 8, FEWEST_TILE_ROWS)

        def run(first: int, last: int) -> None:
            for start in range(first * step, min(last * step, self.size), step):
                stop = min(start + step, self.size)
                use(start, stop, tiles(start, stop))

        n_tiles, work = -(-self.size // step), self.size * basis.size * self.work
        n_blocks = max(min(threads.count_blocks(work, most=8), n_tiles), 1)
        threads.map_blocks(run, threads.even_edges(n_tiles, n_blocks))

    def matrix(self, basis: Self) -> Floats:
        out = np.empty((self.size, basis.size))
        self.map_tiles(basis, lambda start, stop, values: np.copyto(out[start:stop], values))
        return out

    def multiply(self, basis: Self, coef: Floats) -> Floats:
        """`matrix(basis) @ coef`, without forming the matrix."""
        out = np.zeros((self.size, *coef.shape[1:]))
        if basis.size:
            self.map_tiles(basis, lambda a, b, values: np.matmul(values, coef, out=out[a:b]))
        return out


class Formula(NamedTuple):
    name: str
    gamma: float
    degree: int
    coef0: float


class _Split(NamedTuple):
    """Which columns are stored dense, and which sparse. If `dense` is None, all are dense.

    With `subtracts`, distances on the dense columns are summed from differences.
    """

    formula: Formula
    subtracts: bool
    dense: Indices | None = None
    sparse: Indices | None = None


class FormulaPoints(Points):
    """For the polynomial, RBF and sigmoid kernels.

    Of sparse X, the fullest columns and those with huge entries are kept as a dense array.
    """

    def __init__(
        self, split: _Split, dense: Floats, sparse: SparseDesign | None, norms: Floats
    ) -> None:
        self._split, self._dense, self._sparse, self._norms = split, dense, sparse, norms
        self.size, self.work = len(norms), WORK_PER_VALUE + dense.shape[1] / PRODUCTS_PER_READ
        if sparse is not None:
            self.work += sparse.pass_work / max(self.size, 1) * DENSE_SHARE / 4

    @classmethod
    def of(cls, formula: Formula, X: MatrixLike) -> Self:
        """X is an array or a canonical CSR array, and is finite."""
        reach = FAR_EXPONENT / formula.gamma if formula.name == "rbf" and formula.gamma else np.inf
        if isinstance(X, np.ndarray):
            points = cls._read(_Split(formula, False), X)
            if points._norms.max(initial=0) <= reach:
                return points
            return cls(_Split(formula, True), points._dense, None, 0 * points._norms)
        used, counts = np.unique(X.indices, return_counts=True)
        far = np.unique(X.indices[np.abs(X.data) > np.sqrt(reach)])
        dense = np.union1d(used[counts > DENSE_SHARE * X.shape[0]], far).astype(np.intp)
        dense_norms = np.square(X[:, dense].data, dtype=float).max(initial=0) * len(dense)
        return cls._read(_Split(formula, dense_norms > reach, dense, np.setdiff1d(used, dense)), X)

    @classmethod
    def _read(cls, split: _Split, X: MatrixLike) -> Self:
        sparse, norms = None, np.zeros(X.shape[0])
        if split.dense is not None:
            X = scipy.sparse.csr_array(X, dtype=np.float64)
            squares = np.square(X.data) * ~np.isin(X.indices, split.dense)
            norms += scipy.sparse.csr_array((squares, X.indices, X.indptr), X.shape).sum(axis=1)
            if split.sparse is not None and len(split.sparse):
                sparse = SparseDesign.from_scipy(X[:, split.sparse])
            X = X[:, split.dense]
        dense = np.require(X if isinstance(X, np.ndarray) else X.toarray(), np.float64, ["C", "A"])
        if not split.subtracts:
            norms += np.einsum("ij,ij->i", dense, dense)
        return cls(split, dense, sparse, norms)

    def alike(self, X: MatrixLike) -> Self:
        return self._read(self._split, X)

    def take(self, rows: Indices) -> Self:
        sparse = self._sparse and self._sparse.take_rows(rows)
        return type(self)(self._split, self._dense.take(rows, axis=0), sparse, self._norms[rows])

    def as_basis(self) -> Callable[[Self], Tiles]:
        width, depth = kernels.KERNEL_STRIP, self._dense.shape[1]
        n_whole, rest = divmod(self.size, width)
        strips = np.empty((n_whole + bool(rest), depth, width))
        strips[:n_whole] = self._dense[: self.size - rest].reshape(n_whole, width, depth).mT
        strips[n_whole:] = 0
        strips[n_whole:, :, :rest] = self._dense[self.size - rest :].T
        transpose = self._sparse.T.rows if self._sparse else None
        basis = kernels.KernelBasis(*self._split[:2], strips, transpose, self._norms)

        def against(points: Self) -> Tiles:
            sparse = points._sparse.rows if points._sparse else None
            return lambda a, b: basis.values(points._dense, sparse, points._norms, a, b)

        return against


class FunctionPoints(Points):
    """For a function of two matrices of rows."""

    work = 100.0  # a guess, high enough that values from Python are cached and threaded early

    def __init__(self, function: Callable[[Any, Any], Any], X: MatrixLike) -> None:
        self._function, self._X, self.size = function, X, X.shape[0]

    def alike(self, X: MatrixLike) -> Self:
        return type(self)(self._function, X)

    def take(self, rows: Indices) -> Self:
        return self.alike(self._X[rows])

    def as_basis(self) -> Callable[[Self], Tiles]:
        def values(rows: MatrixLike) -> Floats:
            found = self._function(rows, self._X)
            found = found.toarray() if hasattr(found, "toarray") else found
            found, shape = checks.real_array("The kernel", found), (rows.shape[0], self.size)
            if found.shape != shape:
                raise ValueError(f"The kernel gave shape {found.shape} where {shape} was due.")
            return np.ascontiguousarray(found, np.float64)

        return lambda points: lambda start, stop: values(points._X[start:stop])


class TablePoints(Points):
    """For a precomputed kernel: rows of the table, which as a basis are its columns."""

    work = 10.0  # a value is one scattered read

    def __init__(self, table: MatrixLike, numbers: Indices | None = None) -> None:
        self._table = table
        self._numbers = np.arange(table.shape[0]) if numbers is None else numbers
        self.size = len(self._numbers)

    def alike(self, X: MatrixLike) -> Self:
        return type(self)(X)

    def take(self, rows: Indices) -> Self:
        return type(self)(self._table, self._numbers[rows])

    def as_basis(self) -> Callable[[Self], Tiles]:
        def values(points: Self, start: int, stop: int) -> Floats:
            rows = points._numbers[start:stop]
            if isinstance(points._table, np.ndarray):
                return np.asarray(points._table[rows[:, None], self._numbers], np.float64)
            return np.asarray(points._table[rows][:, self._numbers].toarray(), np.float64)

        return lambda points: lambda start, stop: values(points, start, stop)


def refuse_overflow(values: Floats) -> Floats:
    if not np.abs(values).max(initial=0) <= checks.LARGEST_MAGNITUDE:
        raise ValueError(
            "The kernel has values that are NaN or too large; rescale X, or lower gamma or degree."
        )
    return values
