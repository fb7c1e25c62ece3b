"""The folds of cross-validation as weights on one X, and their Gram matrices from one pass."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlin import threads
from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data.centring import Centred
from fastlin.data.dataset import Dataset
from fastlin.data.dense import DenseDesign
from fastlin.data.design import Design
from fastlin.data.factor import SAFE_PIVOT

CANCELLATION = 1e9  # times a sum that its terms may be, which leaves the sum seven digits
COPIED_ENTRIES = 250_000  # entries of X copied at a time, which stay in cache
SHARED_GRAM_COLUMNS = 1000  # the most columns, as each fold keeps a Gram matrix, of 8 MB by then
# Standard deviations from a column's mean; a shift there costs the variance 4 digits.
FAR_SHIFT = 100


class Fold(NamedTuple):
    train: Indices
    test: Indices

    def weights(self, n_rows: int, sample_weight: Floats | None) -> Floats:
        counts = np.bincount(self.train, minlength=n_rows).astype(np.float64)
        return counts if sample_weight is None else counts * sample_weight

    def parts_a_group(self, groups: Indices) -> bool:
        """Whether some group has rows on both sides."""
        return bool(np.isin(groups[self.test], groups[self.train]).any())

    def among(self, is_kept: AnyArray) -> Fold:
        """The fold on a copy of the kept rows."""
        numbers = is_kept.cumsum() - 1
        return Fold(*(numbers[part[is_kept[part]]] for part in self))


def usable(folds: Sequence[Fold], weights: Floats | None) -> list[Fold]:
    """The folds that have weight on both sides."""
    kept = [
        fold
        for fold in folds
        if all(len(part) and (weights is None or weights[part].any()) for part in fold)
    ]
    if not kept:
        raise ValueError("cv gives no fold that has rows of positive weight on both sides.")
    return kept


class FoldGrams:
    """The Gram matrix of [X, 1, y] on each test fold.

    A training fold's Gram matrix is the sum of those of the other test folds. Subtracting its own
    test fold's from the whole would give the same, but with cancellation.
    """

    @classmethod
    def of(
        cls,
        data: Dataset,
        y: Floats,
        weights: Floats | None,
        fit_intercept: bool,
        folds: Sequence[Fold],
    ) -> FoldGrams | None:
        """None unless X is tall and dense, the folds split its rows, and one shift suits all."""
        n_rows, n_columns = data.shape
        if not isinstance(data.design, DenseDesign) or n_columns > min(
            n_rows / 2, SHARED_GRAM_COLUMNS
        ):
            return None
        if len(folds) * n_columns > n_rows:
            return None
        if (
            np.bincount(np.concatenate([fold.test for fold in folds]), minlength=n_rows) != 1
        ).any():
            return None
        if any((np.bincount(np.concatenate(fold), minlength=n_rows) != 1).any() for fold in folds):
            return None
        grams = cls(data, y, np.ones(n_rows) if weights is None else weights, fit_intercept, folds)
        return None if fit_intercept and grams._has_far_shift() else grams

    def __init__(
        self, data: Dataset, y: Floats, weights: Floats, fit_intercept: bool, folds: Sequence[Fold]
    ) -> None:
        self._data, self._whole = data, data.centred(weights / weights.sum(), fit_intercept)
        self.folds, self._y_shift = folds, float(np.average(y, weights=weights)) * fit_intercept
        self._grams = self.per_fold(
            lambda _, part, rows: part.gram(weights[rows], (None, y[rows] - self._y_shift))
        )
        if not np.isfinite(self._grams).all():
            self._whole.columns()  # raises, and names the faulty entry of X

    def _has_far_shift(self) -> bool:
        """Whether a column of some training fold lies far from the shift that all folds share.

        That happens to a 0/1 column if the fold has no row with the column's usual value. Its
        variance in the fold would then be rounding error.
        """
        squares, sums = self._grams.diagonal(axis1=1, axis2=2)[:, :-2], self._grams[:, -2, :-2]
        totals = self._grams[:, -2, -2:-1]
        for left_out in range(len(self.folds)):
            kept = np.arange(len(self.folds)) != left_out
            means = sums[kept].sum(axis=0) / totals[kept].sum()
            variances = squares[kept].sum(axis=0) / totals[kept].sum() - means**2
            if (means**2 > FAR_SHIFT**2 * variances).any():
                return True
        return False

    def is_well_conditioned(self) -> bool:
        """Whether products with Gram matrices keep the digits that a certificate needs."""
        whole = self._centred(None, self._whole.weights)
        assert whole.hessian is not None
        factor = whole.hessian.factor(np.zeros(len(whole.hessian.matrix)))
        return factor.smallest_pivot > SAFE_PIVOT and not len(whole.outlying_rows())

    def _centred(self, left_out: int | None, shares: Floats | None) -> Centred:
        gram = self._grams[np.arange(len(self._grams)) != left_out].sum(axis=0)
        return self._whole.reweighted(shares, gram / gram[-2, -2])

    def per_fold(self, measure: Callable[[int, Design, Indices], Floats]) -> Floats:
        """For each test fold, the sum of `measure(fold, part of X, its rows)`."""
        design = self._whole.design
        step = 1 + COPIED_ENTRIES // design.n_columns

        def on_fold(k: int) -> Any:
            parts = np.split(self.folds[k].test, range(step, len(self.folds[k].test), step))
            return sum(measure(k, design.take_rows(rows), rows) for rows in parts)

        return np.array(threads.map_tasks(on_fold, len(self.folds)))

    def training_data(self, left_out: int | None, weights: Floats | None) -> tuple[Dataset, Floats]:
        """X with the Hessian for these weights in place, and the centred X'y."""
        centred = self._centred(left_out, None if weights is None else weights / weights.sum())
        assert centred.hessian is not None
        return self._data.with_centred(centred), centred.hessian.products[0]

    def squared_errors(self, fold: int, coefs: Floats, intercepts: Floats) -> Floats | None:
        """Each model's mean squared error on this test fold. None if too many digits cancel."""
        shift = 0.0 if self._whole.shift is None else coefs @ self._whole.shift
        models = np.column_stack([coefs, intercepts + shift - self._y_shift, -np.ones(len(coefs))])
        gram = self._grams[fold]
        sums = ((models @ gram) * models).sum(axis=1)
        terms = (np.abs(models) @ np.sqrt(gram.diagonal())) ** 2
        return None if (terms > CANCELLATION * sums).any() else np.asarray(sums / gram[-2, -2])
