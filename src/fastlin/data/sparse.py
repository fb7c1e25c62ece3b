"""Sparse X, in compressed rows or columns. The other form is built once, if a solver needs it."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data.checks import find_fault, real_array
from fastlin.data.dense import readable_dtype
from fastlin.data.design import ENTRIES_PER_RESULT, Design, packed_gram_work

# The golden ratio's fractional part, whose multiples spread evenly over [0, 1).
GOLDEN = (5**0.5 - 1) / 2
MOST_SAMPLED = 50_000  # entries in a sample; each costs a cache miss
CACHED_GRAM_SIZE = 400  # columns; a larger Gram matrix outgrows the cache, and updates slow down
MOST_CACHE_SLOWDOWN = 4.0  # the limit of that slowdown, by when nearly every update is a miss
WORK_PER_STORED = 4  # a non-zero takes as long as this many dense entries


class Compressed(NamedTuple):
    """The arrays of a CSR matrix, and the kernels on them."""

    values: AnyArray
    indices: AnyArray
    pointers: AnyArray
    matrix: kernels.Sparse

    @classmethod
    def of(cls, values: AnyArray, indices: AnyArray, pointers: AnyArray, width: int) -> Self:
        return cls(values, indices, pointers, kernels.Sparse(values, indices, pointers, width))

    def to_scipy(self) -> Any:
        """A view for SciPy's indexing. Never call a method of it that sorts in place."""
        view = scipy.sparse.csr_array((self.matrix.n_rows, self.matrix.n_columns))
        view.data, view.indices, view.indptr = self[:3]
        return view

    def edges(self, n_blocks: int) -> list[int]:
        """Where to cut the rows into blocks with equal numbers of entries."""
        shares = np.array(threads.even_edges(len(self.values), n_blocks), self.pointers.dtype)
        return [0, *self.pointers.searchsorted(shares[1:-1]).tolist(), self.matrix.n_rows]

    def blocks(self) -> list[int]:
        """Edges for a pass in which each block needs a vector as long as a row, so they are few."""
        most = min(16, len(self.values) / (ENTRIES_PER_RESULT * self.matrix.n_columns))
        return self.edges(threads.count_blocks(WORK_PER_STORED * len(self.values), most))

    def on_columns(self, columns: Indices) -> Compressed:
        places = np.full(self.matrix.n_columns, -1, np.int32)
        places[columns] = np.arange(len(columns))
        edges = self.edges(threads.count_blocks(WORK_PER_STORED * len(self.values)))
        counts = threads.map_blocks(lambda a, b: self.matrix.count_kept(a, b, places), edges)
        ends = [0, *itertools.accumulate(counts)]
        values, indices = (np.empty(ends[-1], a.dtype) for a in (self.values, self.indices))
        result = Compressed.of(values, indices, np.full_like(self.pointers, ends[-1]), len(columns))
        threads.map_tasks(
            lambda k: self.matrix.copy_kept(
                edges[k], edges[k + 1], places, result.matrix, ends[k], ends[k + 1]
            ),
            len(counts),
        )
        return result

    def transposed(self) -> Compressed:
        edges = self.blocks()
        counts = np.array(threads.map_blocks(self.matrix.column_counts, edges))
        pointers = np.zeros(self.matrix.n_columns + 1, self.pointers.dtype)
        np.cumsum(counts.sum(axis=0), out=pointers[1:])
        cursors = dict(zip(edges, counts.cumsum(axis=0) - counts + pointers[:-1], strict=False))
        values, indices = np.empty_like(self.values), np.empty_like(self.indices)
        result = Compressed.of(values, indices, pointers, self.matrix.n_rows)
        threads.map_blocks(lambda a, b: self.matrix.scatter(a, b, cursors[a], result.matrix), edges)
        return result


class SparseDesign(Design):
    def __init__(self, forms: dict[int, Compressed], axis: int = 0) -> None:
        """`forms[axis]` stores X by rows and `forms[1 - axis]` by columns. One may be missing."""
        self._forms, self._axis = forms, axis
        known_axis, known = next(iter(forms.items()))
        shape = known.matrix.n_rows, known.matrix.n_columns
        self.n_rows, self.n_columns = shape if known_axis == axis else shape[::-1]
        self.n_stored = len(known.values)
        self.pass_work = WORK_PER_STORED * self.n_stored + self.n_rows

    @classmethod
    def checked(cls, X: Any) -> Self:
        """Check the structure of a SciPy matrix before any unchecked loop reads it."""
        if X.format not in ("csr", "csc"):
            if X.format == "coo":  # rebuilding it checks its indices, which conversion trusts
                X = scipy.sparse.coo_array((X.data, X.coords), X.shape)
            elif X.format == "bsr":
                X = X.copy()
                X.check_format()
            X = X.tocsr()
        form = _checked_form(X)
        in_range, increasing = np.all(
            threads.map_blocks(form.matrix.inspect, form.blocks()), axis=0
        )
        if not in_range:
            place = np.flatnonzero((form.indices < 0) | (form.indices >= form.matrix.n_columns))[0]
            raise ValueError(
                f"X has a sparse index out of range: indices[{place}] is {form.indices[place]}, "
                f"but its shape is {X.shape}."
            )
        if not increasing and any(threads.map_blocks(form.matrix.has_duplicates, form.blocks())):
            merged = form.to_scipy().astype(np.float64, copy=True)
            merged.sum_duplicates()
            form = _checked_form(merged)
        return cls({int(X.format == "csc"): form})

    @classmethod
    def from_scipy(cls, X: Any) -> Self:
        """Wrap a CSR or CSC matrix of our own making."""
        return cls({int(X.format == "csc"): _checked_form(X)})

    def to_scipy(self) -> Any:
        if self.splits_by_rows:
            return self._form().to_scipy()
        return self.T.to_scipy().T

    def _form(self) -> Compressed:
        if self._axis not in self._forms:
            self._forms[self._axis] = self._forms[1 - self._axis].transposed()
        return self._forms[self._axis]

    @property
    def rows(self) -> kernels.Sparse:
        return self._form().matrix

    @property
    def T(self) -> Self:
        return type(self)(self._forms, 1 - self._axis)

    @property
    def splits_by_rows(self) -> bool:
        return self._axis in self._forms

    def edges(self, n_blocks: int) -> Sequence[int]:
        return self._form().edges(n_blocks)

    def by_rows(self) -> kernels.Sparse:
        return self.rows

    def pointers(self) -> AnyArray:
        return self._form().pointers

    def row_sizes(self) -> AnyArray:
        """How many entries each row stores."""
        if self.splits_by_rows:
            return np.diff(self._form().pointers)
        return self.T.rows.column_counts(0, self.n_columns)

    def take_rows(self, rows: Indices) -> Self:
        return self.from_scipy(self.to_scipy()[rows])

    def take_columns(self, columns: Indices) -> Self:
        if self.splits_by_rows:
            return type(self)({0: self._form().on_columns(columns)})
        return self.T.take_rows(columns).T

    def some_entries(self, count: int) -> tuple[Indices, Floats]:
        values, indices, pointers, _ = (self if self.splits_by_rows else self.T)._form()
        if len(values) <= min(count, MOST_SAMPLED):
            lines = np.arange(len(pointers) - 1)
            columns = indices if self.splits_by_rows else lines.repeat(np.diff(pointers))
            return columns.astype(np.intp), values.astype(np.float64)
        # A fixed stride could fall in step with the rows, and miss most columns.
        places = (np.arange(min(count, MOST_SAMPLED)) * GOLDEN % 1 * len(values)).astype(np.intp)
        places.sort()
        columns = (
            indices[places] if self.splits_by_rows else pointers.searchsorted(places, "right") - 1
        )
        return columns.astype(np.intp), values[places].astype(np.float64)

    def with_columns(self, columns: Indices, values: Floats) -> Self:
        order = np.arange(self.n_columns)
        order[columns] = self.n_columns + np.arange(len(columns))
        both = scipy.sparse.hstack([self.to_scipy(), scipy.sparse.csr_array(values)], format="csc")
        return self.from_scipy(both[:, order].tocsr())

    def with_ones(self) -> Self:
        ones = scipy.sparse.csr_array(np.ones((self.n_rows, 1)))
        return self.from_scipy(scipy.sparse.hstack([self._form().to_scipy(), ones], format="csr"))

    def negative_columns(self) -> Indices:
        values, columns, _, _ = self._form()
        return np.unique(columns[values < 0]).astype(np.intp)

    def to_array(self, start: int, stop: int) -> Floats:
        return np.asarray(self._form().to_scipy()[start:stop].toarray(), np.float64)

    def without_empty_columns(self) -> tuple[Self, Indices]:
        """X on the columns that store something (one at least), and those columns."""
        if self.splits_by_rows:
            values, indices, pointers, _ = self._form()
            kept = np.union1d(indices, [0])
            indices = kept.searchsorted(indices).astype(pointers.dtype)
            return type(self)({0: Compressed.of(values, indices, pointers, len(kept))}), kept
        kept = np.union1d(np.flatnonzero(self.T.row_sizes()), [0])
        return self.take_columns(kept), kept

    def shifted(self, shift: Floats) -> Self:
        """A copy with `shift` subtracted, which fills in the columns where it is not zero."""
        ones = scipy.sparse.csr_array(np.ones((self.n_rows, 1)))
        return self.from_scipy(self.to_scipy() - ones @ scipy.sparse.csr_array(shift[None]))

    def raise_on_faulty_entry(self) -> None:
        by_rows = self.splits_by_rows
        values, indices, pointers, _ = (self if by_rows else self.T)._form()
        if fault := find_fault(values):
            position = pointers.searchsorted(fault[0], "right") - 1, indices[fault]
            row, column = position if by_rows else position[::-1]
            raise self._fault_at(row, column, values[fault])

    def _pairs_work(self) -> float:
        """The cost of a Gram matrix from pairs of non-zeros, counting the columns of ones and y."""
        sizes = self.row_sizes() + 2.0
        return WORK_PER_STORED * float(sizes @ sizes) / 2

    def gram_work(self) -> float:
        misses = min(max(self.n_columns / CACHED_GRAM_SIZE, 1.0), MOST_CACHE_SLOWDOWN)
        return min(misses * self._pairs_work(), packed_gram_work(self.n_rows, self.n_columns))

    def _gram_kernel(self) -> tuple[Callable[..., Floats], bool]:
        if self._pairs_work() < packed_gram_work(self.n_rows, self.n_columns):
            return kernels.add_sparse_gram, True
        return super()._gram_kernel()


def _checked_form(X: Any) -> Compressed:
    """The arrays of a CSR or CSC matrix in types that the kernels read, with `indptr` checked."""
    n_lines, width = X.shape if X.format == "csr" else X.shape[::-1]
    values, indices, pointers = real_array("X", X.data), X.indices, X.indptr
    if indices.dtype.kind not in "iu" or pointers.dtype.kind not in "iu":
        raise ValueError("X has a malformed sparse structure: indices and indptr must be integers.")
    if (
        pointers.shape != (n_lines + 1,)
        or pointers[0] != 0
        or (pointers[1:] < pointers[:-1]).any()
        or (values.ndim, indices.ndim) != (1, 1)
        or pointers[-1] > min(len(values), len(indices))
    ):
        raise ValueError(
            f"X has a malformed sparse structure: indptr must have {n_lines + 1} entries that rise "
            f"from 0 to the length of data ({values.size}) and of indices ({indices.size})."
        )
    narrow = np.can_cast(np.result_type(indices, pointers), np.int32) and max(X.shape) < 2**31
    index_dtype = np.int32 if narrow else np.int64
    return Compressed.of(
        np.require(values[: pointers[-1]], readable_dtype(values.dtype), ["C", "A"]),
        np.require(indices[: pointers[-1]], index_dtype, ["C", "A"]),
        np.require(pointers, index_dtype, ["C", "A"]),
        width,
    )
