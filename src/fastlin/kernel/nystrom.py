"""The features whose dot products give a kernel on the span of a basis (Nyström's method)."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.dense import DenseDesign
from fastlin.data.design import Design, Order, packed_gram_work
from fastlin.kernel.points import Points, refuse_overflow

SMALLEST_EIGENVALUE = 1e-12  # of the largest; a direction with a smaller one is rounding error
STORED_ENTRIES = 50_000_000  # 400 MB of features; more are computed afresh in each pass
BLOCK_ENTRIES = 1_000_000  # kernel values that a thread holds at a time, which is 8 MB


def whitening(basis: Points) -> Floats:
    """W with W' K W = I on the basis. It leaves out the directions where K is not positive."""
    values, vectors = np.linalg.eigh(refuse_overflow(basis.matrix(basis)))
    is_kept = values > SMALLEST_EIGENVALUE * np.abs(values).max()
    if not is_kept.any():
        return np.zeros((basis.size, 1))
    return np.ascontiguousarray(vectors[:, is_kept] / np.sqrt(values[is_kept]))


def features(points: Points, basis: Points, weights: Floats) -> Design:
    """K(points, basis) @ weights, as an array if that is small enough."""
    if points.size * weights.shape[1] <= STORED_ENTRIES:
        return DenseDesign(points.multiply(basis, weights))
    return Features(points, basis, weights)


class Features(Design):
    """A tall design K(points, basis) @ weights, which is never stored.

    A product with a vector applies `weights` to the vector, which costs far less than applying it
    to the kernel values.
    """

    is_stored = False

    def __init__(self, points: Points, basis: Points, weights: Floats) -> None:
        self._points, self._basis, self._weights = points, basis, weights
        self._tiles = basis.as_basis()(points)
        self.n_rows, self.n_columns = points.size, weights.shape[1]
        self.n_stored = self.n_rows * self.n_columns
        self.pass_work = self.n_rows * basis.size * points.work

    def _unstored(self, *_: object) -> NoReturn:
        raise ValueError("This problem needs stored features; lower n_components.")

    rows: Any = None
    T: Any = property(_unstored)
    by_rows = with_ones = negative_columns = _unstored
    shifted: Any = _unstored
    with_columns: Any = _unstored
    some_entries: Any = _unstored
    splits_by_rows = True

    def edges(self, n_blocks: int) -> Sequence[int]:
        return threads.even_edges(self.n_rows, n_blocks)

    def _sum(self, share: Callable[[int, int], Floats], entries: int = BLOCK_ENTRIES) -> Floats:
        """The sum of `share(start, stop)` over blocks of about `entries` kernel values."""
        step = 1 + entries // self._basis.size

        def on_range(first: int, last: int) -> Floats:
            total = share(first, min(first + step, last))
            for start in range(first + step, last, step):
                threads.checkpoint()
                total += share(start, min(start + step, last))
            return total

        return threads.sum_blocks(on_range, self.edges(min(16, self.n_rows)))

    def take_rows(self, rows: Indices) -> Any:
        return features(self._points.take(rows), self._basis, self._weights)

    def take_columns(self, columns: Indices) -> Self:
        part = copy.copy(self)
        part._weights, part.n_columns = self._weights[:, columns], len(columns)
        return part

    def to_array(self, start: int, stop: int) -> Floats:
        return np.asarray(self._tiles(start, stop) @ self._weights)

    def raise_on_faulty_entry(self) -> None:
        refuse_overflow(np.array(np.nan))

    def gram_work(self) -> float:
        return 3 * packed_gram_work(self.n_rows, self.n_columns)

    def multiply(self, vector: Floats, squared: bool = False) -> Floats:
        if not squared:
            return self.multiply_many(vector)
        edges = self.edges(1 + self.n_stored // BLOCK_ENTRIES)
        return np.concatenate(
            threads.map_blocks(lambda a, b: self.to_array(a, b) ** 2 @ vector, edges)
        )

    def multiply_many(self, vectors: Floats) -> Floats:
        return self._points.multiply(self._basis, self._weights @ vectors)

    def combine(self, vector: Floats, squared: bool = False) -> Floats:
        return np.asarray(self.moments(vector)[1]) if squared else self.combine_many(vector)

    def combine_many(self, vectors: Floats, order: Order = "C") -> Floats:
        sums = self._sum(lambda a, b: self._tiles(a, b).T @ vectors[a:b], BLOCK_ENTRIES // 16)
        return np.asarray(self._weights.T @ sums, order=order)

    def moments(self, weights: Floats) -> Floats:
        return self.sum_pass(kernels.Dense.moments, weights)

    def sum_pass(self, kernel: Callable[..., Floats], *arguments: object, width: int = 1) -> Floats:
        return self._sum(
            lambda a, b: kernel(
                kernels.Dense(self.to_array(a, b), None, False, a), a, b, *arguments
            )
        )

    def gram(self, weights: Floats, extras: Sequence[Floats | None] = ()) -> Floats:
        def share(start: int, stop: int) -> Floats:
            own = [extra if extra is None else extra[start:stop] for extra in extras]
            return DenseDesign(self.to_array(start, stop)).gram(weights[start:stop], own)

        return self._sum(share, 4 * BLOCK_ENTRIES)
