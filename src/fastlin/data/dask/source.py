"""Dask collections as aligned blocks of rows, and passes over them. Dask does the scheduling."""

import copy
import functools
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, cast

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from fastlin.arrays import AnyArray, Floats
from fastlin.data import checks
from fastlin.data.conversion import as_array, as_design
from fastlin.data.dask import alignment
from fastlin.data.design import Design

FAN_IN = 4  # results that one task merges; so few keep a worker's memory small


class Chunk(NamedTuple):
    number: int
    first_row: float
    """NaN if the lengths of the blocks are unknown."""
    design: Design
    y: AnyArray
    weights: Floats
    offset: Floats | None


class Summable(Protocol):
    def sum[T](self, share: Callable[[Chunk], T | None], merge: Callable[..., Any]) -> T: ...


class _Misaligned(ValueError):
    pass


class Source:
    """X with its y, sample weights and offset, which may be in memory or on Dask."""

    def __init__(self, X: Any, y: Any, weights: Any = None, offset: Any = None) -> None:
        self.names = list(X.columns) if hasattr(X, "columns") else None
        if y is None:
            raise ValueError("The fit requires y to be passed, but the target y is None.")
        self._scalar_weight: Any = weights if np.isscalar(weights) else 1.0
        given = {
            "X": X,
            "y": y,
            "sample_weight": None if np.isscalar(weights) else weights,
            "offset": offset,
        }
        self._values, self._labels = alignment.align(
            {name: values for name, values in given.items() if values is not None}
        )
        rows = self._values["X"]
        if rows.ndim != 2 or not rows.shape[1] > 0:
            raise ValueError(
                f"X must be two-dimensional, with known columns; its shape is {rows.shape}."
            )
        self.n_passes = 0
        self.n_chunks: int = rows.numblocks[0]
        self.n_columns: int = rows.shape[1]
        self.y_shape: tuple[int, ...] = self._values["y"].shape[1:]
        # Columns of one frame have the same unknown lengths, which the blocks will confirm.
        if not all(
            _has_unknown_length(array) and array.numblocks[0] == self.n_chunks
            for array in self._values.values()
        ):
            self.measure()

    def measure(self) -> int:
        """Cut everything as X is cut, in a pass if lengths are unknown. Returns the row count."""
        unknown = {name: v for name, v in self._values.items() if _has_unknown_length(v)}
        self.n_passes += "X" in unknown
        counts = dask.compute(*map(_block_lengths, unknown.values()))
        lengths = {name: tuple(found.tolist()) for name, found in zip(unknown, counts, strict=True)}
        cuts = lengths.get("X", self._values["X"].chunks[0])
        for arrays in self._values, self._labels:
            for name, array in arrays.items():
                arrays[name] = _cut(name, array, lengths.get(name), cuts)
        return int(sum(cuts))

    def sum[T](self, share: Callable[[Chunk], T | None], merge: Callable[..., Any]) -> T:
        """One pass: `share` of each block that has weight, merged in order."""
        try:
            total, tally = self._graph(share, merge).compute()
        except _Misaligned:
            self.measure()
            total, tally = self._graph(share, merge).compute()
        alignment.check_tally(list(self._labels), tally)
        self._labels = {}  # one check is enough
        self.n_passes += 1
        if total is None:
            raise ValueError("X has no rows, or none of positive weight.")
        return cast(T, total)

    def _graph[T](self, share: Callable[[Chunk], T | None], merge: Callable[[T, T], T]) -> Any:
        name = f"fastlin-{uuid.uuid4().hex}"
        arrays = [*self._values.values(), *self._labels.values()]
        reader = _Reader(share, list(self._values), self._scalar_weight, self.names)
        job = dask.delayed(reader, name=f"{name}-job", traverse=False)  # sent once a pass
        starts = np.cumsum([0.0, *arrays[0].chunks[0]])[:-1].tolist()
        tasks: dict[Any, Any] = {
            (name, k): (
                _Reader.read,
                job.key,
                k,
                start,
                *((array.name, k, *[0] * (array.ndim - 1)) for array in arrays),
            )
            for k, start in enumerate(starts)
        }
        keys = list(tasks)
        while len(keys) > 1:
            groups, keys = [keys[k : k + FAN_IN] for k in range(0, len(keys), FAN_IN)], []
            for group in groups:
                keys.append((f"{name}-merge", len(tasks)))
                tasks[keys[-1]] = functools.partial(_merged, merge), *group
        return Delayed(
            keys[0], HighLevelGraph.from_collections(name, tasks, [job, *arrays]), layer=name
        )


def _has_unknown_length(array: Any) -> bool:
    return bool(array.ndim and np.isnan(array.shape[0]))


def _block_lengths(array: Any) -> Any:
    return array.map_blocks(
        _length,
        chunks=((1,) * array.numblocks[0],),
        drop_axis=list(range(1, array.ndim)),
        meta=np.empty(0, int),
    )


def _length(block: Any) -> AnyArray:
    return np.array(block.shape[:1])


def _cut(name: str, array: Any, lengths: tuple[int, ...] | None, cuts: tuple[int, ...]) -> Any:
    """The array in blocks of `cuts` rows. `lengths` are its present ones, if it lacks them."""
    if lengths is not None:
        array = da.Array(array.dask, array.name, (lengths, *array.chunks[1:]), meta=array._meta)
    if array.shape[:1] != (sum(cuts),):
        raise ValueError(f"{name} has shape {array.shape}, but X has {sum(cuts)} rows.")
    chunks = cuts, *array.shape[1:]
    if checks.is_dask(array):
        return array.rechunk(chunks)
    return da.from_array(array, chunks, name=False)


class _Reader[T]:
    """What a worker does with each block in one pass."""

    def __init__(
        self,
        share: Callable[[Chunk], T | None],
        arguments: list[str],
        scalar_weight: float,
        column_names: list[Any] | None,
    ) -> None:
        self.share, self.arguments = share, arguments
        self.scalar_weight, self.column_names = scalar_weight, column_names

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrays arrive at any offset in a message, but the kernels need them aligned."""
        vars(self).update(copy.deepcopy(state))

    def read(self, number: int, first_row: float, *arrays: Any) -> tuple[T | None, AnyArray]:
        """The block's share, and the tally of the index labels that follow the arguments."""
        if len({array.shape[0] for array in arrays}) > 1:
            raise _Misaligned(f"In block {number}, {self.arguments} differ in length.")
        given = dict(zip(self.arguments, arrays, strict=False))
        tally = alignment.tally_labels(list(arrays[len(given) :]))
        try:
            return self._share_of(number, first_row, given), tally
        except ValueError as error:
            start = "" if np.isnan(first_row) else f", which starts at row {first_row:.0f}"
            raise ValueError(f"In block {number}{start}: {error}") from error

    def _share_of(self, number: int, first_row: float, given: dict[str, Any]) -> T | None:
        if not given["X"].shape[0]:
            return None
        design, offset = as_design(as_array(given["X"])), given.get("offset")
        design.column_names = self.column_names
        weights = checks.check_weights(
            "sample_weight", given.get("sample_weight", np.full(design.n_rows, self.scalar_weight))
        )
        if offset is not None:
            offset = checks.check_vector("offset", np.ravel(offset)).reshape(np.shape(offset))
        if not weights.any():
            return None
        y = checks.complete_array("y", given["y"])
        return self.share(Chunk(number, first_row, design, y, weights, offset))


def _merged[T](
    merge: Callable[[T, T], T], *parts: tuple[T | None, AnyArray]
) -> tuple[T | None, AnyArray]:
    shares = [share for share, _ in parts if share is not None]
    tally = np.sum([tally for _, tally in parts], axis=0)
    return functools.reduce(merge, shares) if shares else None, tally
