"""Dask collections as aligned blocks of rows, and passes over them. Dask does the scheduling."""

import copy
import functools
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from fastlin import checks
from fastlin.arrays import AnyArray, Floats
from fastlin.designs import Design, as_array, as_design

FAN_IN = 4  # results that one task merges, in a fixed order


class Block(NamedTuple):
    number: int
    first_row: float
    """NaN if the lengths of the blocks are unknown."""
    design: Design
    y: AnyArray
    weights: Floats
    offset: Floats | None


class Summable(Protocol):
    def sum[T](self, share: Callable[[Block], T | None], merge: Callable[..., Any]) -> T: ...


class _Misaligned(ValueError):
    pass


def as_rows(values: Any) -> Any:
    """A Dask array that is cut along its rows alone."""
    if hasattr(values, "to_dask_array"):
        dtypes = values.dtypes.items() if values.ndim == 2 else ()
        if others := [name for name, dtype in dtypes if dtype.kind not in "biuf"]:
            raise ValueError(f"The columns {others} of a Dask frame must be numeric; encode them.")
        values = (
            values.astype(float)
            if values.ndim == 2
            and not all(isinstance(d, np.dtype) and d.kind != "b" for _, d in values.dtypes.items())
            else values
        ).to_dask_array()
    if not isinstance(values, da.Array):
        raise ValueError(f"Dask input must be an array or a frame; got a {type(values).__name__}.")
    return values.rechunk({1: -1}) if values.ndim == 2 and values.numblocks[1] > 1 else values


class Source:
    """X with its y, sample weights and offset, which may be in memory or on Dask."""

    def __init__(self, X: Any, y: Any, weights: Any = None, offset: Any = None) -> None:
        self.names = list(X.columns) if hasattr(X, "columns") else None
        self.n_passes, self._X = 0, as_rows(X)
        if self._X.ndim != 2 or not self._X.shape[1] > 0:
            raise ValueError(
                f"X must be two-dimensional, with known columns; its shape is {X.shape}."
            )
        if y is None:
            raise ValueError("The fit requires y to be passed, but the target y is None.")
        self.n_blocks: int = self._X.numblocks[0]
        self.n_columns: int = self._X.shape[1]
        self._scalar_weight: Any = weights if np.isscalar(weights) else 1.0
        given = {
            "y": y,
            "sample_weight": None if np.isscalar(weights) else weights,
            "offset": offset,
        }
        self._others: dict[str, Any] = {
            name: as_rows(values) if checks.is_dask(values) else np.asarray(values)
            for name, values in given.items()
            if values is not None
        }
        self.y_shape: tuple[int, ...] = self._others["y"].shape[1:]
        # Columns of one frame have the same unknown lengths, which the blocks will confirm.
        if not all(
            np.isnan([len_of(self._X), len_of(v)]).all() and v.numblocks[0] == self._X.numblocks[0]
            for v in self._others.values()
        ):
            self.measure()

    def measure(self) -> int:
        """Cut everything as X is cut, in a pass if lengths are unknown. Returns the row count."""
        arrays = {"X": self._X, **self._others}
        if unknown := {name: array for name, array in arrays.items() if np.isnan(len_of(array))}:
            self.n_passes += "X" in unknown
            lengths = [
                array.map_blocks(
                    _length,
                    chunks=((1,) * array.numblocks[0],),
                    drop_axis=list(range(1, array.ndim)),
                    meta=np.empty(0, int),
                )
                for array in unknown.values()
            ]
            for (name, array), found in zip(unknown.items(), dask.compute(*lengths), strict=True):
                arrays[name] = da.Array(
                    array.dask,
                    array.name,
                    (tuple(found.tolist()), *array.chunks[1:]),
                    meta=array._meta,
                )
        self._X = X = arrays.pop("X")
        for name, array in arrays.items():
            if array.shape[:1] != X.shape[:1]:
                raise ValueError(f"{name} has shape {array.shape}, but X has {len(X)} rows.")
            chunks = X.chunks[0], *array.shape[1:]
            self._others[name] = (
                array.rechunk(chunks)
                if checks.is_dask(array)
                else da.from_array(array, chunks, name=False)
            )
        return len(X)

    def sum[T](self, share: Callable[[Block], T | None], merge: Callable[..., Any]) -> T:
        """One pass: `share` of each block that has weight, merged in order."""
        try:
            total: T | None = self._graph(share, merge).compute()
        except _Misaligned:
            self.measure()
            total = self._graph(share, merge).compute()
        self.n_passes += 1
        if total is None:
            raise ValueError("X has no rows, or none of positive weight.")
        return total

    def _graph[T](self, share: Callable[[Block], T | None], merge: Callable[[T, T], T]) -> Any:
        name, arrays = f"fastlin-{uuid.uuid4().hex}", [self._X, *self._others.values()]
        read = functools.partial(
            _share_of, share, list(self._others), self._scalar_weight, self.names
        )
        job = dask.delayed(_Job(read), name=f"{name}-job", traverse=False)  # sent once a pass
        starts = np.cumsum([0.0, *self._X.chunks[0]])[:-1].tolist()
        tasks: dict[Any, Any] = {
            (name, k): (
                _call,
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


def len_of(array: Any) -> float:
    return float(array.shape[0]) if array.ndim else 0.0


def _plain(y: Any) -> AnyArray:
    """pandas hands over its nullable numbers as objects."""
    y = np.asarray(y)
    is_numbers = y.dtype == object and all(
        isinstance(value, int | float | np.number | np.bool_) for value in y.flat
    )
    return np.array(y.tolist()) if is_numbers else y


def _length(block: Any) -> AnyArray:
    return np.array(block.shape[:1])


class _Job:
    def __init__(self, read: Callable[..., Any]) -> None:
        self.read = read

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrays arrive at any offset in a message, but the kernels need them aligned."""
        self.read = copy.deepcopy(state["read"])


def _call(job: _Job, *arguments: Any) -> Any:
    return job.read(*arguments)


def _merged[T](merge: Callable[[T, T], T], *parts: T | None) -> T | None:
    present = [part for part in parts if part is not None]
    return functools.reduce(merge, present) if present else None


def _share_of[T](
    share: Callable[[Block], T | None],
    kinds: list[str],
    scalar_weight: float,
    names: list[Any] | None,
    number: int,
    first_row: float,
    X: Any,
    *others: Any,
) -> T | None:
    if any(len(values) != X.shape[0] for values in others):
        raise _Misaligned(f"In block {number}, X and {' or '.join(kinds)} differ in length.")
    if not X.shape[0]:
        return None
    given = dict(zip(kinds, others, strict=True))
    try:
        design, offset = as_design(as_array(X)), given.get("offset")
        design.column_names = names
        weights = checks.check_weights(
            "sample_weight", given.get("sample_weight", np.full(design.n_rows, scalar_weight))
        )
        if offset is not None:
            offset = checks.check_vector("offset", np.ravel(offset)).reshape(np.shape(offset))
        return (
            share(Block(number, first_row, design, _plain(given["y"]), weights, offset))
            if weights.any()
            else None
        )
    except ValueError as error:
        start = "" if np.isnan(first_row) else f", which starts at row {first_row:.0f}"
        raise ValueError(f"In block {number}{start}: {error}") from error
