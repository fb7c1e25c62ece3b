"""Least squares in one pass: a few rows with the same weight, means and covariance as all of them.

Each block gives the triangular factor of its centred [X, y], and factors merge by QR. Every fit,
path and mean squared error on the few rows is that on the data.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from fastlin import checks
from fastlin.arrays import Floats
from fastlin.blocks.source import Block, Source
from fastlin.centring import Centred
from fastlin.designs import DenseDesign, Design, SparseDesign

MOST_COLUMNS = 2000
DEPENDENT_PIVOT = 1e-11  # of unit columns; merging leaves exact dependence less exact than this


class Spread(NamedTuple):
    weight: float
    means: Floats
    root: Floats
    """root' root is the covariance."""

    def merged(self, other: Spread) -> Spread:
        weight = self.weight + other.weight
        own, theirs, shift = self.weight / weight, other.weight / weight, other.means - self.means
        parts = (
            math.sqrt(own) * self.root,
            math.sqrt(theirs) * other.root,
            math.sqrt(own * theirs) * shift,
        )
        return Spread(
            weight,
            self.means + theirs * shift,
            np.asarray(np.linalg.qr(np.vstack(parts), mode="r")),
        )

    def rows(self, n_columns: int) -> tuple[Floats, Floats, Floats]:
        """X, Y and the weights."""
        root = np.vstack([self.root, np.zeros(len(self.means))])
        norms = np.linalg.norm(root[:, :n_columns], axis=0)
        q, r, _ = scipy.linalg.qr(
            root[:, :n_columns] / np.where(norms > 0, norms, 1), pivoting=True
        )
        root = q.T @ root
        root[np.count_nonzero(np.abs(r.diagonal()) > DEPENDENT_PIVOT) :, :n_columns] = 0
        table = self.means + math.sqrt(len(root)) * np.vstack([root, -root])
        return (
            table[:, :n_columns].copy(),
            table[:, n_columns:].copy(),
            np.full(len(table), self.weight / len(table)),
        )


def targets_of(block: Block) -> Floats:
    """With a column per target, less the offset."""
    Y = np.column_stack([checks.check_vector("y", y) for y in np.atleast_2d(block.y.T)])
    return Y if block.offset is None else Y - block.offset[:, None]


def _spreads(edges: Sequence[float], block: Block) -> dict[int, Spread]:
    design, Y, found = block.design, targets_of(block), {}
    joined: Design
    if isinstance(design, DenseDesign):
        joined = DenseDesign.checked(np.hstack([design.array, Y]))
    else:
        assert isinstance(design, SparseDesign)
        joined = SparseDesign.from_scipy(
            scipy.sparse.hstack([design.to_scipy(), scipy.sparse.csr_array(Y)], format="csr")
        )
    joined.column_names = design.column_names
    cuts = [0, *np.clip(np.subtract(edges, block.first_row), 0, len(Y)).astype(int), len(Y)]
    for fold in np.flatnonzero(np.diff(cuts)).tolist():
        weights = np.zeros(len(Y))
        weights[cuts[fold] : cuts[fold + 1]] = block.weights[cuts[fold] : cuts[fold + 1]]
        if total := float(weights.sum()):
            data = Centred(joined, weights / total, True)
            root = data.gram().factor(np.zeros(joined.n_columns)).root()
            found[fold] = Spread(
                total, data.means if data.shift is None else data.means + data.shift, root
            )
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
    spreads = source.sum(functools.partial(_spreads, edges), _merge)
    parts = [spread.rows(source.n_columns) for spread in spreads.values()]
    X, Y, weights = map(np.concatenate, zip(*parts, strict=True))
    return (
        X,
        Y.reshape(-1, *source.y_shape),
        weights,
        np.repeat(list(spreads), [len(part[0]) for part in parts]),
    )
