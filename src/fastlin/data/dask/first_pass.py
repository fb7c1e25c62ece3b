"""The first pass of an iterative fit: checks, classes, the columns' moments and a sample.

Each row draws a random key, and the sample is the rows with the smallest keys. So two samples merge
into a sample of their union, and one pass is enough (weighted reservoir sampling).
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data import checks
from fastlin.data.centring import Centred
from fastlin.data.dask.source import Chunk, Summable
from fastlin.data.dense import DenseDesign
from fastlin.data.sparse import SparseDesign

SAMPLE_ROWS = 20_000  # at most, so that the fit on the sample costs little beside a pass
SAMPLE_ENTRIES = 1_000_000  # at most, as samples travel between workers; 8 MB if dense
MOST_CLASSES = 1000  # each adds a row to every sample, so a continuous y must be stopped early


class Overview(NamedTuple):
    """What is known of some rows, and a sample of them in `X`, `y` and `offset`."""

    weight: float
    """That of all the rows."""
    lightest: float
    """The least weight above 0."""
    means: Floats
    variances: Floats
    totals: dict[Any, float]
    """The weight of each class, or under the key None, of all rows."""
    keys: Floats
    """Random, and smaller for heavier rows. The sample is the rows with the smallest."""
    X: Any
    y: AnyArray
    offset: Floats | None

    @property
    def has_classes(self) -> bool:
        return None not in self.totals

    def sample_weights(self) -> Floats:
        """Weights that give the sample the whole weight of each class."""
        if not self.has_classes:
            return np.full(len(self.y), self.weight / len(self.y))
        classes, codes, counts = np.unique(self.y, return_inverse=True, return_counts=True)
        totals = np.array([self.totals[label] for label in classes.tolist()])
        return np.asarray(totals / counts)[codes]


def _chosen(
    keys: Floats, y: AnyArray, has_classes: bool, row_size: float, share: float = 1
) -> Indices:
    """The rows with the smallest keys, and one of each class that those lack."""
    size = int(min(1 + share * min(SAMPLE_ROWS, SAMPLE_ENTRIES / row_size), len(keys)))
    is_chosen = (keys <= np.partition(keys, size - 1)[size - 1]) & (keys < np.inf)
    if has_classes:
        lacking = np.flatnonzero(~np.isin(y, np.unique(y[is_chosen])) & (keys < np.inf))
        is_chosen[lacking[np.unique(y[lacking], return_index=True)[1]]] = True
    return np.flatnonzero(is_chosen)


def _of_chunk(has_classes: bool, share: float, chunk: Chunk) -> Overview:
    design, weights, y = chunk.design, chunk.weights, chunk.y
    total = float(weights.sum())
    data = Centred(design, weights / total, True)
    means = data.means if data.shift is None else data.means + data.shift
    if y.dtype.kind == "f" or not has_classes:
        y = checks.check_vector("y", y)
    totals = {None: total}
    if has_classes:
        if y.dtype.kind == "O" and len({type(label) for label in y}) > 1:
            raise ValueError("y has missing values, or labels of several types.")
        codes = (classes := np.unique(y)).searchsorted(y)
        pairs = zip(classes.tolist(), np.bincount(codes, weights), strict=True)
        totals = {label: weight for label, weight in pairs if weight}
    draws = np.random.default_rng(chunk.number).exponential(size=len(y))
    keys = np.divide(draws, weights, out=np.full(len(y), np.inf), where=weights > 0)
    rows = _chosen(keys, y, has_classes, 1 + design.n_stored / len(y), share)
    X = design.take_rows(rows)
    assert isinstance(X, DenseDesign | SparseDesign)
    stored = X.array if isinstance(X, DenseDesign) else X.to_scipy()
    sample = keys[rows], stored, y[rows], None if chunk.offset is None else chunk.offset[rows]
    lightest = float(weights[weights > 0].min())
    return Overview(total, lightest, means, data.scales**2, _checked(totals), *sample)


def _checked(totals: dict[Any, float]) -> dict[Any, float]:
    if len(totals) > MOST_CLASSES:
        raise ValueError(f"y has more than {MOST_CLASSES} classes, which is the limit on Dask.")
    return totals


def _merge(a: Overview, b: Overview) -> Overview:
    weight, shift = a.weight + b.weight, b.means - a.means
    own, theirs = a.weight / weight, b.weight / weight
    means = a.means + theirs * shift
    variances = own * a.variances + theirs * b.variances + own * theirs * shift**2
    totals = a.totals | {label: w + a.totals.get(label, 0) for label, w in b.totals.items()}

    if isinstance(a.X, np.ndarray) and isinstance(b.X, np.ndarray):
        X: Any = np.vstack([a.X, b.X])
    else:
        X = scipy.sparse.vstack([scipy.sparse.csr_array(v.X) for v in (a, b)], format="csr")
    keys, y = np.append(a.keys, b.keys), np.append(a.y, b.y)
    rows = _chosen(keys, y, a.has_classes, 1 + X.size / len(y))
    offset = None if a.offset is None or b.offset is None else np.r_[a.offset, b.offset][rows]
    sample = keys[rows], X[rows], y[rows], offset
    lightest = min(a.lightest, b.lightest)
    return Overview(weight, lightest, means, variances, _checked(totals), *sample)


def overview_of(source: Summable, has_classes: bool, share: float) -> Overview:
    """Each chunk offers this `share` of a whole sample."""
    return source.sum(functools.partial(_of_chunk, has_classes, share), _merge)
