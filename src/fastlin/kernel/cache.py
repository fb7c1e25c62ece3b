"""Kernel rows, kept within a budget and shared by all the problems on one X."""

import threading
from collections.abc import Sequence

import numpy as np

from fastlin import threads
from fastlin.arrays import Floats, Indices
from fastlin.kernel.points import FEWEST_TILE_ROWS, Points

CHUNK_ENTRIES = 100_000  # kernel values that one task gathers and combines, which stay in cache
CHEAP_VALUE = 8  # dense entries read; a value that costs less is recomputed as fast as read back


class ClassCache:
    """Kernel values of any point against the points of one class.

    Every one-vs-one problem with that class needs them. Rows are kept until the budget is spent and
    are never evicted, since the first support vectors mostly stay support vectors.
    """

    def __init__(self, points: Points, members: Indices, n_entries: float) -> None:
        self._points, self.size = points, len(members)
        self._basis = points.take(members).as_basis()
        self._store = np.empty((min(int(n_entries / self.size), points.size), self.size))
        self._slot_of = np.full(points.size, -1, np.int32)
        self._n_kept, self._lock = 0, threading.Lock()

    def combine(self, rows: Indices, factors: Floats) -> Floats:
        """factors @ K[rows, members]"""
        step = max(CHUNK_ENTRIES // self.size, FEWEST_TILE_ROWS)
        edges = [*range(0, len(rows), step), len(rows)]
        return threads.sum_blocks(lambda a, b: factors[a:b] @ self._rows(rows[a:b]), edges)

    def _rows(self, rows: Indices) -> Floats:
        slots = self._slot_of[rows]
        is_new = slots < 0
        if not len(new := rows[is_new]):
            return self._store[slots]
        values = self._basis(self._points.take(new))(0, len(new))
        with self._lock:
            first = self._n_kept
            self._n_kept = last = min(first + len(new), len(self._store))
        self._store[first:last] = values[: last - first]
        self._slot_of[new[: last - first]] = np.arange(first, last)
        block = np.empty((len(rows), self.size))
        block[is_new], block[~is_new] = values, self._store[slots[~is_new]]
        return block


class Gram:
    """The kernel matrix of one problem, whose points are those of some classes in turn."""

    def __init__(
        self, points: Points, numbers: Indices | None = None, caches: Sequence[ClassCache] = ()
    ) -> None:
        """`numbers` are the points' rows in the whole X, by which the caches know them."""
        self.points, self._numbers, self._caches = points, numbers, caches

    def block(self, rows: Indices) -> Floats:
        chosen = self.points.take(rows)
        return chosen.matrix(chosen)

    def combine(self, rows: Indices, factors: Floats) -> Floats:
        """factors @ K[rows]"""
        if self._numbers is None or not (self._caches and len(rows)):
            return self.points.multiply(self.points.take(rows), factors)
        return np.concatenate([part.combine(self._numbers[rows], factors) for part in self._caches])


class Cache:
    """A `ClassCache` for each group of rows, with the budget shared in proportion to size."""

    def __init__(self, points: Points, groups: Sequence[Indices], megabytes: float) -> None:
        self._points, self._groups, self._caches = points, groups, []
        if points.work > CHEAP_VALUE:
            per_member = megabytes * 2**20 / 8 / sum(map(len, groups))
            self._caches = [ClassCache(points, rows, per_member * len(rows)) for rows in groups]

    def gram(self, chosen: Sequence[int]) -> tuple[Gram, Indices]:
        """The kernel matrix on these groups, and the numbers of its rows in X."""
        rows = np.concatenate([self._groups[k] for k in chosen])
        caches = [self._caches[k] for k in chosen] if self._caches else ()
        return Gram(self._points.take(rows), rows, caches), rows
