"""Kernel rows, kept within a budget and shared by all the problems on one X."""

import threading
from collections.abc import Sequence

import numpy as np

from fastlin import threads
from fastlin.arrays import Floats, Indices
from fastlin.kernel.points import Points

CHUNK_ENTRIES = 100_000
CHEAP_VALUE = 8  # of work; such a value is computed as fast as it is read back


class Segment:
    """The values of any point against one class's points, which every pair with that class needs.

    Rows are kept until the budget is spent, as the earliest support vectors are mostly the last.
    """

    def __init__(self, points: Points, members: Indices, n_entries: float) -> None:
        self._points, self.size = points, len(members)
        self._basis = points.take(members).as_basis()
        self._store = np.empty((min(int(n_entries / self.size), points.size), self.size))
        self._slot_of = np.full(points.size, -1, np.int32)
        self._n_kept, self._lock = 0, threading.Lock()

    def combine(self, rows: Indices, factors: Floats) -> Floats:
        """factors @ K[rows, members]"""
        step = max(CHUNK_ENTRIES // self.size, 32)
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
    """The kernel matrix of one problem, whose points are those of some segments in turn."""

    def __init__(
        self, points: Points, numbers: Indices | None = None, segments: Sequence[Segment] = ()
    ) -> None:
        """`numbers` are the places of the points among those that the segments know."""
        self.points, self._numbers, self._segments = points, numbers, segments

    def block(self, rows: Indices) -> Floats:
        chosen = self.points.take(rows)
        return chosen.matrix(chosen)

    def combine(self, rows: Indices, factors: Floats) -> Floats:
        """factors @ K[rows]"""
        if self._numbers is None or not (self._segments and len(rows)):
            return self.points.multiply(self.points.take(rows), factors)
        return np.concatenate(
            [part.combine(self._numbers[rows], factors) for part in self._segments]
        )


class Cache:
    def __init__(self, points: Points, groups: Sequence[Indices], megabytes: float) -> None:
        self._points, self._groups, self._segments = points, groups, []
        if points.work > CHEAP_VALUE:
            per_member = megabytes * 2**20 / 8 / sum(map(len, groups))
            self._segments = [Segment(points, rows, per_member * len(rows)) for rows in groups]

    def gram(self, chosen: Sequence[int]) -> tuple[Gram, Indices]:
        """The matrix on these groups, and its rows."""
        rows = np.concatenate([self._groups[k] for k in chosen])
        segments = [self._segments[k] for k in chosen] if self._segments else ()
        return Gram(self._points.take(rows), rows, segments), rows
