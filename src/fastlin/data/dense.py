"""Dense X, in any order, with a shift that is subtracted as it is read."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data.checks import find_fault
from fastlin.data.design import Design, Order, packed_gram_work

BAND_COLUMNS = 600  # columns of a wide X at a time, so that their partial sums stay in cache
FEW_ROWS = 64  # rows or columns; with fewer, blocks along the short side are too small to share
TALL_RATIO = 16  # rows per column; a taller X is split by rows, in whichever order it is stored
WORK_PER_GATHERED = 8  # dense entries read, as each gathered entry may load its own cache line


def readable_dtype(dtype: np.dtype[np.generic]) -> type[np.float32 | np.float64]:
    """The smaller of the two types that the kernels read, if it holds these values exactly."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


class DenseDesign(Design):
    """`array - shift`. The shift has an entry per column, or per row in a transpose."""

    def __init__(self, array: AnyArray, shift: Floats | None = None, per_row: bool = False) -> None:
        self.array, self.shift, self._per_row = array, shift, per_row
        self.n_rows, self.n_columns = array.shape
        self.pass_work = self.n_stored = array.size
        self._rows = kernels.Dense(array, shift, per_row)
        self._transpose: Self | None = None

    @classmethod
    def checked(cls, array: AnyArray) -> Self:
        """Wrap the array, after a copy if the kernels cannot read its type or its strides."""
        if array.dtype != np.float64:
            array = array.astype(readable_dtype(array.dtype), copy=False)
        has_contiguous_axis = array.flags.forc or any(
            stride == array.itemsize and length > 1
            for stride, length in zip(array.strides, array.shape, strict=True)
        )
        return cls(array if has_contiguous_axis and array.flags.aligned else array.copy("K"))

    @property
    def rows(self) -> kernels.Dense:
        return self._rows

    @property
    def T(self) -> Self:
        if self._transpose is None:
            self._transpose = type(self)(self.array.T, self.shift, not self._per_row)
        return self._transpose

    @property
    def splits_by_rows(self) -> bool:
        if min(self.n_rows, self.n_columns) < FEW_ROWS or self.n_rows > TALL_RATIO * self.n_columns:
            return self.n_rows >= self.n_columns
        return self._rows.by_rows

    def combine(self, vector: Floats, squared: bool = False) -> Floats:
        if self.splits_by_rows:
            return self.combine_rows(vector, squared)
        return super().combine(vector, squared)

    def combine_many(self, vectors: Floats, order: Order = "C") -> Floats:
        if self.n_columns <= 2 * BAND_COLUMNS or self._per_row or not self._rows.by_rows:
            return super().combine_many(vectors, order)
        out = np.empty((self.n_columns, vectors.shape[1]), order=order)

        def on_band(start: int, stop: int) -> None:
            shift = None if self.shift is None else self.shift[start:stop]
            band = kernels.Dense(self.array[:, start:stop], shift, False)
            out[start:stop] = band.combine_many(0, self.n_rows, vectors)

        threads.map_blocks(
            on_band, threads.even_edges(self.n_columns, self.n_columns // BAND_COLUMNS)
        )
        return out

    def edges(self, n_blocks: int) -> Sequence[int]:
        return threads.even_edges(self.n_rows, n_blocks)

    def by_rows(self) -> kernels.Dense:
        if self._rows.by_rows:
            return self._rows
        return kernels.Dense(np.ascontiguousarray(self.array), self.shift, self._per_row)

    def take_rows(self, rows: Indices) -> Self:
        return type(self)(self.array[rows], self.shift)

    def take_columns(self, columns: Indices) -> Self:
        gathered = np.empty((len(columns), self.n_rows))
        self.gather(columns, gathered, np.arange(len(columns)))
        return type(self)(gathered.T)

    def shifted(self, shift: Floats) -> Self:
        return type(self)(self.array, shift)

    def some_entries(self, count: int) -> tuple[Indices, Floats]:
        rows = self.array[:: max(self.n_stored // count, 1)]
        values = np.subtract(rows, 0.0 if self.shift is None else self.shift, dtype=np.float64)
        return np.arange(values.size) % self.n_columns, values.ravel()

    def with_columns(self, columns: Indices, values: Floats) -> Self:
        array = self.to_array(0, self.n_rows)
        array[:, columns] = values
        return type(self)(array)

    def with_ones(self) -> Self:
        return type(self)(np.column_stack([self.array, np.ones(self.n_rows, self.array.dtype)]))

    def negative_columns(self) -> Indices:
        return np.flatnonzero(self.array.min(axis=0) < 0)

    def gather(self, columns: Indices, out: Floats, places: Indices) -> None:
        """Copy these columns, shifted, to the rows `places` of `out`."""
        threads.map_blocks(
            lambda a, b: self._rows.gather(a, b, columns, out, places),
            self._blocks(work=WORK_PER_GATHERED * len(columns) * self.n_rows),
        )

    def to_array(self, start: int, stop: int) -> Floats:
        block = self.array[start:stop].astype(np.float64)
        if self.shift is not None:
            block -= self.shift[start:stop, None] if self._per_row else self.shift
        return block

    def raise_on_faulty_entry(self) -> None:
        step = 1 + threads.BLOCK_WORK // self.n_columns
        for start in range(0, self.n_rows, step):
            if fault := find_fault(self.array[start : start + step]):
                row, column = start + fault[0], fault[1]
                raise self._fault_at(row, column, self.array[row, column])

    def gram_work(self) -> float:
        return packed_gram_work(self.n_rows, self.n_columns)
