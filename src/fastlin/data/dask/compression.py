"""Least squares in one pass: a few rows with the same weight, means and covariance as all of them.

Each chunk gives the triangular factor of its centred [X, y], and factors merge by QR. Every fit,
path and mean squared error on the few rows is that on the data.

A column that is nearly a combination of the others keeps few of its own digits in such a factor.
Then a second pass measures what is left of it, as a column of its own.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from fastlin.arrays import Floats, Indices
from fastlin.data import checks
from fastlin.data.centring import Centred
from fastlin.data.dask.source import Chunk, Source
from fastlin.data.dense import DenseDesign
from fastlin.data.design import Design
from fastlin.data.factor import ENTRY_ROUNDING, stacked_triangle
from fastlin.data.sparse import SparseDesign

MOST_COLUMNS = 2000  # each chunk then returns a factor of 32 MB, and each merge is a QR of two
DEPENDENT_PIVOT = 1e-11  # of unit columns; merging leaves dependent columns a smaller pivot
CLEARLY_DEPENDENT = 1e-14  # a pivot of unit columns that is no more than rounding
CLEARLY_INDEPENDENT = 1e-7  # a pivot that keeps half its digits; smaller ones need a second pass
LONGEST_REACH = 2.0**26  # standard deviations; a row farther out would weigh only a rounding error


class Spread(NamedTuple):
    weight: float
    origin: Floats
    """Near the means, whose difference from it keeps the digits that they would lose."""
    offsets: Floats
    root: Floats
    """root' root is the covariance."""
    left_out: float = 0.0
    """The most that a chunk's factor has left of a unit column that it took to be dependent."""

    @property
    def means(self) -> Floats:
        return self.origin + self.offsets

    def merged(self, other: Spread) -> Spread:
        weight = self.weight + other.weight
        own, theirs = self.weight / weight, other.weight / weight
        shift = (other.origin - self.origin) + (other.offsets - self.offsets)
        parts = (
            math.sqrt(own) * self.root,
            math.sqrt(theirs) * other.root,
            math.sqrt(own * theirs) * shift,
        )
        left_out = max(self.left_out, other.left_out)
        offsets = self.offsets + theirs * shift
        return Spread(weight, self.origin, offsets, stacked_triangle(parts), left_out)

    def pivoted(self, n_columns: int) -> tuple[Floats, Floats, Indices]:
        """The root, turned to be triangular in some order of X's columns; the pivots; the order."""
        root = np.vstack([self.root, np.zeros(len(self.means))])
        norms = np.linalg.norm(root[:, :n_columns], axis=0)
        q, r, order = scipy.linalg.qr(
            root[:, :n_columns] / np.where(norms > 0, norms, 1), pivoting=True
        )
        return q.T @ root, np.abs(r.diagonal()), order

    def without_noise(self, n_columns: int) -> Spread:
        """With exactly dependent columns in place of those that are so up to rounding."""
        root, pivots, _ = self.pivoted(n_columns)
        root[np.count_nonzero(pivots > DEPENDENT_PIVOT) :, :n_columns] = 0
        return self._replace(root=root)

    def rows(self) -> tuple[Floats, Floats]:
        """[X, Y] and the weights.

        Light rows lie so far on both sides of the means that adding those rounds away no digit.
        """
        spreads = np.linalg.norm(self.root, axis=0)
        ratios = np.abs(self.means[spreads > 0]) / spreads[spreads > 0]
        reach = min(ratios.max(initial=2.0), LONGEST_REACH)
        steps = reach * math.sqrt(len(self.root)) * self.root
        table = self.means + np.vstack([0 * self.means, steps, -steps])
        shares = np.append(1 - reach**-2, np.full(2 * len(steps), reach**-2 / (2 * len(steps))))
        return table, self.weight * shares


class _Remainders(NamedTuple):
    """A change of variables that takes from each `weak` column what the others explain of it."""

    weak: Indices
    parts: Floats
    """For each weak column, a row of coefficients on all columns, which are 0 on the weak ones."""
    centres: Floats
    """The means that are taken from what remains."""
    floors: Floats
    """The spreads below which what remains is rounding."""

    @classmethod
    def needed_by(cls, spread: Spread, n_columns: int) -> _Remainders | None:
        root, pivots, order = spread.pivoted(n_columns)
        rank = int(np.count_nonzero(pivots > CLEARLY_INDEPENDENT))
        if rank == n_columns or pivots[rank:].max(initial=spread.left_out) <= CLEARLY_DEPENDENT:
            return None
        kept, weak = order[:rank], order[rank:]
        parts = np.zeros((len(weak), n_columns))
        parts[:, kept] = scipy.linalg.solve_triangular(root[:rank, kept], root[:rank, weak]).T
        means, spreads = spread.means[:n_columns], np.linalg.norm(root[:, :n_columns], axis=0)
        floors = ENTRY_ROUNDING * (spreads[weak] + np.abs(parts) @ spreads)
        return cls(weak, parts, means[weak] - parts @ means, floors)

    def of(self, design: Design) -> Floats:
        remainders = np.empty((design.n_rows, len(self.weak)))
        for k, column in enumerate(self.weak):
            vector = -self.parts[k]
            vector[column] = 1
            remainders[:, k] = design.multiply_precisely(vector, -self.centres[k]).sum(axis=0)
        return remainders

    def undone(self, spread: Spread) -> Spread:
        """The spread of [X, Y], from that of [X, remainders, Y]."""
        n_weak, n_columns = self.parts.shape
        own = slice(n_columns, n_columns + n_weak)
        root = spread.root.copy()
        root[:, self.weak] = 0
        root = spread._replace(root=root).without_noise(n_columns).root
        rank = np.count_nonzero(root[:, :n_columns].any(axis=1))
        root[rank:, own] *= np.linalg.norm(root[rank:, own], axis=0) > self.floors
        root[:, self.weak] = root[:, :n_columns] @ self.parts.T + root[:, own]
        origin, offsets = np.delete([spread.origin, spread.offsets], own, axis=1)
        return Spread(spread.weight, origin, offsets, np.delete(root, own, axis=1))


def targets_of(chunk: Chunk) -> Floats:
    """With a column per target, less the offset."""
    Y = np.column_stack([checks.check_vector("y", y) for y in np.atleast_2d(chunk.y.T)])
    return Y if chunk.offset is None else Y - chunk.offset[:, None]


def _spreads(
    edges: Sequence[float], remainders: _Remainders | None, chunk: Chunk
) -> dict[int, Spread]:
    design, Y, found = chunk.design, targets_of(chunk), {}
    if remainders is not None:
        Y = np.hstack([remainders.of(design), Y])
    joined: Design
    if isinstance(design, DenseDesign):
        joined = DenseDesign.checked(np.hstack([design.array, Y]))
    else:
        assert isinstance(design, SparseDesign)
        joined = SparseDesign.from_scipy(
            scipy.sparse.hstack([design.to_scipy(), scipy.sparse.csr_array(Y)], format="csr")
        )
    joined.column_names = design.column_names
    cuts = [0, *np.clip(np.subtract(edges, chunk.first_row), 0, len(Y)).astype(int), len(Y)]
    for fold in np.flatnonzero(np.diff(cuts)).tolist():
        weights = np.zeros(len(Y))
        weights[cuts[fold] : cuts[fold + 1]] = chunk.weights[cuts[fold] : cuts[fold + 1]]
        if total := float(weights.sum()):
            data = Centred(joined, weights / total, True)
            factor = data.gram().factor(np.zeros(joined.n_columns))
            origin = 0 * data.means if data.shift is None else data.shift
            found[fold] = Spread(total, origin, data.means, factor.root(), factor.null_residual)
    return found


def _merge(first: dict[int, Spread], second: dict[int, Spread]) -> dict[int, Spread]:
    return first | {
        fold: first[fold].merged(part) if fold in first else part for fold, part in second.items()
    }


def compress(source: Source, n_folds: int = 1) -> tuple[Floats, Floats, Floats, Floats]:
    """X, y, the weights and each row's fold. The folds are runs of rows, as in `KFold`."""
    edges: list[float] = []
    if n_folds > 1:
        size, n_larger = divmod(source.measure(), n_folds)
        edges = [k * size + min(k, n_larger) for k in range(1, n_folds)]
    n_columns = source.n_columns
    spreads = source.sum(functools.partial(_spreads, edges, None), _merge)
    whole = functools.reduce(Spread.merged, spreads.values())
    if (remainders := _Remainders.needed_by(whole, n_columns)) is None:
        parts = [spread.without_noise(n_columns).rows() for spread in spreads.values()]
    else:
        spreads = source.sum(functools.partial(_spreads, edges, remainders), _merge)
        parts = [remainders.undone(spread).rows() for spread in spreads.values()]
    table, weights = map(np.concatenate, zip(*parts, strict=True))
    return (
        table[:, :n_columns].copy(),
        table[:, n_columns:].reshape(-1, *source.y_shape).copy(),
        weights,
        np.repeat(list(spreads), [len(part[0]) for part in parts]),
    )
