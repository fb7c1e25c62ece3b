"""Dask frames and series as arrays whose rows correspond to each other.

A shuffle, which is also behind `merge`, `sort_values` and `set_index`, leaves the rows of each
partition in an order that changes from run to run. Dask plans each collection on its own, so
columns of one shuffled frame would each get their own run. Here they are planned together and
share one run. Collections that cannot share it are refused.
"""

import functools
import importlib
import re
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import collections_to_expr
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

from fastlin.arrays import AnyArray
from fastlin.data import checks

# The classes of Dask's steps that reorder rows.
SHUFFLE_STEPS = {"SimpleShuffle", "HashJoinP2P", "BroadcastJoin"}
# An array has tasks in place of steps. These names are of the tasks inside each kind of shuffle,
# which `persist` removes.
SHUFFLE_TASKS = re.compile(r"zpartd|shuffle-barrier|(split|group|inter)-\w*(shuffle|broadcastjoin)")
REMEDY = (
    "Take them all from one frame, as frame[columns] and frame[target], or call persist() on "
    "that frame before making arrays from it."
)


class Aligned(NamedTuple):
    values: dict[str, Any]
    """Dask arrays that are cut along their rows alone, and arrays for what was in memory."""
    labels: dict[str, Any]
    """For the arguments that have a pandas index, a hash of each row's label."""


def align(given: Mapping[str, Any]) -> Aligned:
    """The arguments, by name, as arrays. Raises if a shuffle leaves their rows unmatched."""
    frames = {name: values for name, values in given.items() if hasattr(values, "to_dask_array")}
    arrays = {name: _as_array(values) for name, values in given.items() if name not in frames}
    plan, must_be_sorted = _joint_plan(frames, arrays)
    graph, labels = plan.__dask_graph__() if frames else {}, {}
    for place, (name, frame) in enumerate(frames.items()):
        blocks = functools.partial(_blocks, graph, plan[place].__dask_keys__(), frame._meta)
        arrays[name] = blocks(_converter(name, frame, name in must_be_sorted))
        if checks.row_index(frame._meta) is not None:
            labels[name] = blocks(_hashed_labels)
    for name, values in given.items():
        if checks.row_index(values) is not None:
            labels[name] = _hashed_labels(values)
    return Aligned({name: arrays[name] for name in given}, labels if len(labels) > 1 else {})


def _as_array(values: Any) -> Any:
    if not checks.is_dask(values):
        return np.asarray(values)
    if not isinstance(values, da.Array):
        raise ValueError(f"Dask input must be an array or a frame; got a {type(values).__name__}.")
    return values.rechunk({1: -1}) if values.ndim == 2 and values.numblocks[1] > 1 else values


def _joint_plan(frames: dict[str, Any], arrays: dict[str, Any]) -> tuple[Any, set[str]]:
    """A plan for each frame, and the frames whose order is safe only if their index fixes it."""
    of_arrays = {name: _shuffle_tasks(getattr(array, "dask", {})) for name, array in arrays.items()}

    def shuffles_in(plan: Any) -> dict[str, frozenset[str]]:
        return {name: _shuffle_steps(plan[k]) for k, name in enumerate(frames)} | of_arrays

    wanted = collections_to_expr(list(frames.values())) if frames else None
    optimised = wanted.optimize() if wanted else None
    shuffles = shuffles_in(optimised)
    if len(set(shuffles.values())) == 1:
        return optimised, set()
    # The optimiser may have split a shared shuffle, so that each copy moves fewer columns.
    if wanted and len(set(shuffles_in(literal := wanted.lower_completely()).values())) == 1:
        return literal, set()
    shuffled = {name for name, found in shuffles.items() if found}
    if unsorted := [
        name
        for name in shuffles
        if name in shuffled and not (name in frames and frames[name].known_divisions)
    ]:
        other = next(name for name, found in shuffles.items() if found != shuffles[unsorted[0]])
        raise ValueError(
            f"The rows of {unsorted[0]} and {other} cannot be matched: {unsorted[0]} comes from a "
            "Dask shuffle (as in merge, sort_values or set_index), whose order of rows changes "
            f"from run to run, and {other} does not share that run. {REMEDY}"
        )
    return optimised, shuffled


def _shuffle_steps(plan: Any) -> frozenset[str]:
    """The shuffles that a frame's rows go through."""
    found: set[str] = set()
    waiting, seen = [plan], set()
    while waiting:
        if (step := waiting.pop())._name in seen:
            continue
        seen.add(step._name)
        if SHUFFLE_STEPS & {kind.__name__ for kind in type(step).__mro__}:
            found.add(step._name)
        if "layer" in step._parameters:  # a frame that was made from an array's tasks
            found |= _shuffle_tasks(step.operand("layer"))
        elif type(step).__name__ == "DelayedsExpr":  # or from delayed partitions
            found |= _shuffle_tasks(step._layer())
        # A table that every partition consults, such as the means, has no say in their order.
        has_lookups = step.npartitions > 1 and hasattr(type(step), "_broadcast_dep")
        waiting += [
            source for source in step.dependencies() if source.npartitions > 1 or not has_lookups
        ]
    return frozenset(found)


def _shuffle_tasks(graph: Any) -> frozenset[str]:
    """The shuffles in an array's graph, where a frame leaves its tasks written out in full."""
    layers = [graph]
    if isinstance(graph, HighLevelGraph):
        layers = [layer for layer in graph.layers.values() if isinstance(layer, MaterializedLayer)]
    names = {key[0] if isinstance(key, tuple) else key for layer in layers for key in layer}
    return frozenset(name for name in map(str, names) if SHUFFLE_TASKS.search(name))


def _blocks(graph: Any, keys: list[Any], example: Any, convert: Callable[[Any], AnyArray]) -> Any:
    """An array with a block for each partition of a frame that is like `example`."""
    name, empty = f"fastlin-{uuid.uuid4().hex}", convert(example)
    tasks = {(name, k, *[0] * (empty.ndim - 1)): (convert, key) for k, key in enumerate(keys)}
    # Arrays from one graph give its layer one name, so that their merged graph holds it once.
    source = f"fastlin-frames-{id(graph)}"
    layers = HighLevelGraph({source: graph, name: tasks}, {source: set(), name: {source}})
    chunks = (np.nan,) * len(keys), *((width,) for width in empty.shape[1:])
    return da.Array(layers, name, chunks, meta=empty)


def _converter(name: str, frame: Any, must_be_sorted: bool) -> Callable[[Any], AnyArray]:
    dtypes = dict(frame.dtypes) if frame.ndim == 2 else {}
    if others := [column for column, dtype in dtypes.items() if dtype.kind not in "biuf"]:
        raise ValueError(f"The columns {others} of a Dask frame must be numeric; encode them.")
    # Beside other numbers, booleans and nullable numbers would become objects.
    is_plain = all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in dtypes.values())
    return functools.partial(_values, name, None if is_plain else float, must_be_sorted)


def _values(name: str, dtype: type | None, must_be_sorted: bool, partition: Any) -> AnyArray:
    if must_be_sorted and not (
        partition.index.is_monotonic_increasing and partition.index.is_unique
    ):
        raise ValueError(
            f"The rows of {name} cannot be matched with those of the other arguments: a Dask "
            f"shuffle leaves rows with the same index label in any order. {REMEDY}"
        )
    return np.asarray((partition if dtype is None else partition.astype(dtype)).to_numpy())


def _hashed_labels(table: Any) -> AnyArray:
    pandas = importlib.import_module("pandas")  # not at the top, as Dask arrays do not need it
    return np.asarray(pandas.util.hash_pandas_object(table.index))


def tally_labels(labels: list[AnyArray]) -> AnyArray:
    """For each argument, the sum of a block's hashes, and how many differ from the first's."""
    return np.array(
        [(hashes.sum(), np.count_nonzero(hashes != labels[0])) for hashes in labels], np.uint64
    )


def check_tally(names: list[str], tally: AnyArray) -> None:
    """Equal sums over all blocks mean the same labels, which must then be in the same order."""
    for name, (total, n_moved) in zip(names, tally, strict=True):
        if n_moved and total == tally[0, 0]:
            raise checks.reordered_index(name, names[0])
