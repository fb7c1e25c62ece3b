"""The first pass for an iterative fit: the checks, the classes, the columns' moments, and a sample.

The sample stands in for the data in everything but the passes: it has every class, with the class's
whole weight, so that estimators read their penalties and class weights from it as usual.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from fastlin import checks
from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.blocks.source import Block, Source, Summable
from fastlin.centring import Centred
from fastlin.dataset import Dataset
from fastlin.designs import DenseDesign, SparseDesign, as_design
from fastlin.results import Fit
from fastlin.robust import huber

SAMPLE_ROWS, SAMPLE_ENTRIES = 20_000, 1_000_000
MOST_CLASSES = 1000


class Survey(NamedTuple):
    weight: float
    lightest: float
    means: Floats
    variances: Floats
    totals: dict[Any, float]
    """The weight of each class, or under the key None, of all rows."""
    keys: Floats
    """Random, and smaller for heavier rows. The sample is the rows with the smallest."""
    X: Any
    y: AnyArray
    offset: Floats | None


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


def _of_block(has_classes: bool, share: float, block: Block) -> Survey:
    design, weights, y = block.design, block.weights, block.y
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
        totals = {
            label: w
            for label, w in zip(classes.tolist(), np.bincount(codes, weights), strict=True)
            if w
        }
    draws = np.random.default_rng(block.number).exponential(size=len(y))
    keys = np.divide(draws, weights, out=np.full(len(y), np.inf), where=weights > 0)
    rows = _chosen(keys, y, has_classes, 1 + design.n_stored / len(y), share)
    X = design.take_rows(rows)
    assert isinstance(X, DenseDesign | SparseDesign)
    return _checked(
        Survey(
            total,
            float(weights[weights > 0].min()),
            means,
            data.scales**2,
            totals,
            keys[rows],
            X.array if isinstance(X, DenseDesign) else X.to_scipy(),
            y[rows],
            None if block.offset is None else block.offset[rows],
        )
    )


def _checked(survey: Survey) -> Survey:
    if len(survey.totals) > MOST_CLASSES:
        raise ValueError(f"y has more than {MOST_CLASSES} classes, which is the limit on Dask.")
    return survey


def _merge(a: Survey, b: Survey) -> Survey:
    weight, shift = a.weight + b.weight, b.means - a.means
    own, theirs = a.weight / weight, b.weight / weight
    is_dense = isinstance(a.X, np.ndarray) and isinstance(b.X, np.ndarray)
    X = (
        np.vstack([a.X, b.X])
        if is_dense
        else scipy.sparse.vstack([scipy.sparse.csr_array(v.X) for v in (a, b)], format="csr")
    )
    keys, y = np.append(a.keys, b.keys), np.append(a.y, b.y)
    rows = _chosen(keys, y, None not in a.totals, 1 + X.size / len(y))
    return _checked(
        Survey(
            weight,
            min(a.lightest, b.lightest),
            a.means + theirs * shift,
            own * a.variances + theirs * b.variances + own * theirs * shift**2,
            a.totals | {label: w + a.totals.get(label, 0) for label, w in b.totals.items()},
            keys[rows],
            X[rows],
            y[rows],
            None
            if a.offset is None or b.offset is None
            else np.concatenate([a.offset, b.offset])[rows],
        )
    )


def survey_of(source: Summable, has_classes: bool, share: float) -> Survey:
    """Each block offers this `share` of a whole sample."""
    return source.sum(functools.partial(_of_block, has_classes, share), _merge)


def _clipped_sums(fit: Fit, limit: float, block: Block) -> Floats:
    residuals = block.y - block.design.multiply(fit.coef) - fit.intercept
    return huber.clipped_sums(residuals, block.weights, limit)


class Sample(Dataset):
    """Rows that stand in for `source`, with their `y` and `weights`."""

    keeps_empty_columns = True
    source: Source
    survey: Survey
    y: AnyArray
    weights: Floats

    @classmethod
    def of(cls, source: Source, has_classes: bool) -> Sample:
        if source.y_shape:
            raise ValueError(
                "On Dask, y must be one-dimensional, but for least squares on few columns."
            )
        share = min(1.5 / source.n_blocks, 1)  # a sample that favours small blocks is start enough
        survey = survey_of(source, has_classes, share)
        weights = np.full(len(survey.y), survey.weight / len(survey.y))
        if has_classes:
            classes, codes, counts = np.unique(survey.y, return_inverse=True, return_counts=True)
            weights = (np.array([survey.totals[label] for label in classes.tolist()]) / counts)[
                codes
            ]
        sample = cls.around(as_design(survey.X), source.names)
        sample.source, sample.survey, sample.y, sample.weights = source, survey, survey.y, weights
        return sample

    def on_rows(self, rows: Indices) -> Sample:
        """The rows must be whole classes."""
        part = self.around(self.design.take_rows(rows), self.column_names)
        part.source, part.survey, part.y, part.weights = (
            self.source,
            self.survey,
            self.y[rows],
            self.weights[rows],
        )
        return part

    def clipped_sums(self, fit: Fit, limit: float) -> Floats:
        """Those of `huber`, over all the blocks."""
        return np.asarray(
            self.source.sum(functools.partial(_clipped_sums, fit, limit), np.add)
            / self.survey.weight
        )

    @property
    def driver(self) -> Any:
        from fastlin.blocks.driver import BlockDriver

        return BlockDriver
