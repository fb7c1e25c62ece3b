"""`Design`: the operations that solvers use on the design matrix X, whatever its storage.

Each is a sum or a concatenation over blocks of rows, which threads share. "Multiply" means X @ v,
and "combine" means v @ X, a linear combination of the rows. Work is counted in dense entries read,
as in `threads`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.checks import describe_fault

type Order = Literal["C", "F"]

PRODUCTS_PER_READ = 10  # multiply-adds of a Gram matrix, in the time of reading an entry of X
# Columns; up to here each block sums its own Gram matrix, of at most 2 MB. Past it, the threads
# share one.
PRIVATE_GRAM_SIZE = 512
COMPENSATED_WORK = 5  # dense entries read, for one product in twice the precision
# Entries that a block reads for each one it returns; it bounds their memory.
ENTRIES_PER_RESULT = 32
VECTORS_PER_PASS = 4  # further vectors in a product that cost as much as one more pass over X


class Design(ABC):
    n_rows: int
    n_columns: int
    n_stored: int
    pass_work: float
    """The cost of reading X once, in dense entries."""
    column_names: Sequence[Any] | None = None
    is_stored = True
    """False if the entries are computed when needed. Such a design offers only whole passes."""

    @property
    @abstractmethod
    def rows(self) -> kernels.Matrix:
        """The kernels on X. Sparse columns are converted to rows on first use."""

    @property
    @abstractmethod
    def T(self) -> Self:
        """The transpose, which shares its storage with X."""

    @property
    @abstractmethod
    def splits_by_rows(self) -> bool:
        """Whether blocks of rows are an efficient way to read X, with no conversion."""

    @abstractmethod
    def edges(self, n_blocks: int) -> Sequence[int]:
        """Where to cut the rows into blocks of equal work."""

    @abstractmethod
    def by_rows(self) -> kernels.Matrix:
        """The kernels on a copy of X that is stored row by row, unless X already is."""

    @abstractmethod
    def take_rows(self, rows: Indices) -> Self: ...

    @abstractmethod
    def take_columns(self, columns: Indices) -> Self: ...

    @abstractmethod
    def shifted(self, shift: Floats) -> Self:
        """X minus this row."""

    @abstractmethod
    def some_entries(self, count: int) -> tuple[Indices, Floats]:
        """The columns and the values of about so many stored entries, evenly spaced."""

    @abstractmethod
    def with_columns(self, columns: Indices, values: Floats) -> Self:
        """A copy that has these values in these columns."""

    @abstractmethod
    def with_ones(self) -> Self:
        """A copy with a last column of ones."""

    @abstractmethod
    def negative_columns(self) -> Indices: ...

    @abstractmethod
    def to_array(self, start: int, stop: int) -> Floats:
        """A new dense array of these rows."""

    @abstractmethod
    def raise_on_faulty_entry(self) -> None:
        """Say where X has a NaN, an infinity or too large a value, if it has one."""

    @abstractmethod
    def gram_work(self) -> float:
        """The cost of `gram`, in dense entries read."""

    def _fault_at(self, row: Any, column: Any, value: float) -> ValueError:
        names = self.column_names
        name = int(column) if names is None or column >= len(names) else names[column]
        return ValueError(f"X contains {describe_fault(value)} at row {row}, column {name!r}.")

    def _gram_kernel(self) -> tuple[Callable[..., Floats], bool]:
        """The kernel for `gram`, and whether it leaves some products in the upper triangle."""
        return kernels.add_packed_gram, False

    def _blocks(self, result_size: int = 0, work: float = 0) -> Sequence[int]:
        """The edges of the blocks for a pass in which each returns `result_size` numbers."""
        work = work or self.pass_work
        if work < threads.THREADED_WORK:
            return 0, self.n_rows
        most = min(threads.MOST_BLOCKS, self.n_stored / (ENTRIES_PER_RESULT * result_size + 1))
        return self.edges(threads.count_blocks(work, most))

    def multiply(self, vector: Floats, squared: bool = False) -> Floats:
        """X @ vector, with the entries of X squared on request."""
        if not self.splits_by_rows:
            return self.T.combine_rows(vector, squared)
        out, rows = np.empty(self.n_rows), self.rows
        threads.map_blocks(lambda a, b: rows.multiply(a, b, vector, out, squared), self._blocks())
        return out

    def multiply_precisely(self, vector: Floats, constant: float = 0.0) -> Floats:
        """X @ vector + constant in twice the usual precision, as two rows that add up to it."""
        sums, rows = np.zeros((2, self.n_rows)), self.rows
        sums[0] = constant
        threads.map_blocks(
            lambda a, b: kernels.add_compensated(rows, a, b, vector, *sums),
            self.edges(min(threads.count_blocks(COMPENSATED_WORK * self.pass_work), self.n_rows)),
        )
        return sums

    def combine(self, vector: Floats, squared: bool = False) -> Floats:
        """vector @ X, with the entries of X squared on request."""
        if self.T.splits_by_rows:
            return self.T.multiply(vector, squared)
        return self.combine_rows(vector, squared)

    def combine_rows(self, vector: Floats, squared: bool = False) -> Floats:
        """`combine` as a sum of rows, where sparse storage skips those with a factor of 0."""
        rows = self.rows
        return threads.sum_blocks(
            lambda a, b: rows.combine(a, b, vector, squared), self._blocks(self.n_columns)
        )

    def multiply_many(self, vectors: Floats) -> Floats:
        """X @ vectors, for a C-ordered matrix."""
        if not self.splits_by_rows:
            return self.T.combine_many(vectors)
        out, rows = np.empty((self.n_rows, vectors.shape[1])), self.rows
        edges = self._blocks(work=self._block_work(vectors.shape[1]))
        threads.map_blocks(lambda a, b: rows.multiply_many(a, b, vectors, out), edges)
        return out

    def combine_many(self, vectors: Floats, order: Order = "C") -> Floats:
        """X.T @ vectors, in memory order `order`. `vectors` must be in C order."""
        if not self.splits_by_rows:
            return np.asarray(self.T.multiply_many(vectors), order=order)
        rows = self.rows
        edges = self._blocks(self.n_columns * vectors.shape[1], self._block_work(vectors.shape[1]))
        total = threads.sum_blocks(lambda a, b: rows.combine_many(a, b, vectors), edges)
        return np.asarray(total, order=order)

    def _block_work(self, width: int) -> float:
        return float(self.pass_work * (1 + (width - 1) / VECTORS_PER_PASS))

    def moments(self, weights: Floats) -> Floats:
        """Two rows: the weighted sums of the columns, and of their squares."""
        if not self.splits_by_rows:
            return np.array([self.combine(weights), self.combine(weights, squared=True)])
        return np.ascontiguousarray(self.sum_pass(type(self.rows).moments, weights))

    def sum_pass(self, kernel: Callable[..., Floats], *arguments: object, width: int = 1) -> Floats:
        """The sum over blocks of `kernel(X, start, stop, *arguments)`, on `width` vectors."""
        rows, edges = self.rows, self._blocks(self.n_columns * width, self._block_work(width))
        return threads.sum_blocks(lambda a, b: kernel(rows, a, b, *arguments), edges)

    def gram(self, weights: Floats, extras: Sequence[Floats | None] = ()) -> Floats:
        """A' diag(weights) A, where A is X followed by the extra columns. None stands for ones."""
        rows, size, work = self.rows, self.n_columns + len(extras), self.gram_work()
        kernel, uses_both_triangles = self._gram_kernel()
        if size <= PRIVATE_GRAM_SIZE:
            gram = threads.sum_blocks(
                lambda a, b: kernel(rows, a, b, weights, extras, np.zeros((size, size)), 0, 1),
                self._blocks(size * size, work),
            )
        else:
            # Reading untouched pages of np.zeros before writing to them would fault twice.
            gram, n_parts = np.full((size, size), 0.0), threads.team_size()
            edges = self.edges(1 + int(work / threads.LONGEST_BLOCK_WORK))

            def add_rows(start: int, stop: int) -> None:
                threads.map_blocks(
                    lambda part, _: kernel(rows, start, stop, weights, extras, gram, part, n_parts),
                    range(n_parts + 1),
                )

            for block in range(len(edges) - 1):
                add_rows(edges[block], edges[block + 1])
        kernels.symmetrise(gram, uses_both_triangles)
        return gram


def packed_gram_work(n_rows: int, n_columns: int) -> float:
    """The cost of a dense Gram matrix: one pass, and the products of one triangle."""
    return n_rows * n_columns * (1 + n_columns / (2 * PRODUCTS_PER_READ))
