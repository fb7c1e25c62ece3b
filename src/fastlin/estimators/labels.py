"""Class labels, and the weights that they bring."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data import checks
from fastlin.estimators.inputs import read_labels, sum_of_weights

type ClassWeight = Mapping[Any, float] | str | None
type ClassPair = tuple[int, int | None]
"""The codes of a binary problem's positive class and its negative one. None means all others."""


class Labels(NamedTuple):
    classes: AnyArray
    codes: Indices
    """Each row's place in `classes`."""
    weights: Floats | None
    """The sample weights times the class weights."""

    @classmethod
    def read(
        cls, model: Any, y: ArrayLike | None, sample_weight: ArrayLike | None, n_rows: int
    ) -> Labels:
        """Classes whose rows all have weight zero are left out, as those rows are."""
        classes, codes = read_labels(model, y, n_rows)
        weights = _row_weights(model, classes, codes, sample_weight)
        if weights is not None and not (is_kept := np.bincount(codes, weights) > 0).all():
            classes, codes = classes[is_kept], np.maximum(is_kept.cumsum() - 1, 0)[codes]
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class with positive weight ({classes.tolist()}); two are needed."
            )
        return cls(classes, codes, weights)

    def total_weight(self) -> float:
        return sum_of_weights(self.weights, len(self.codes))

    @classmethod
    def among(
        cls,
        classes: AnyArray,
        model: Any,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        n_rows: int,
    ) -> Labels:
        """The labels of one batch of a stream, whose sorted `classes` are known."""
        present, codes = read_labels(model, y, n_rows)
        code_of = {label: code for code, label in enumerate(classes.tolist())}
        if unknown := [label for label in present.tolist() if label not in code_of]:
            raise ValueError(f"y has the labels {unknown}, which are not in classes.")
        if isinstance(model.class_weight, str):
            raise ValueError(
                "class_weight must be a dict for partial_fit, as 'balanced' needs all of y."
            )
        codes = np.array([code_of[label] for label in present.tolist()])[codes]
        return cls(classes, codes, _row_weights(model, classes, codes, sample_weight))

    def signs(self, positive: int, negative: int | None) -> Floats:
        """+1 and -1 for the two sides of a pair, and 0 for the rows that are not in it."""
        is_negative = self.codes != positive if negative is None else self.codes == negative
        return np.asarray(np.subtract(self.codes == positive, is_negative, dtype=np.float64))


def _row_weights(
    model: Any, classes: AnyArray, codes: Indices, sample_weight: ArrayLike | None
) -> Floats | None:
    weights = checks.optional_weights(sample_weight, len(codes))
    if model.class_weight is None:
        return weights
    by_class = class_weights(
        model.class_weight, classes, np.bincount(codes, weights, len(classes))
    )[codes]
    return by_class if weights is None else by_class * weights


def class_weights(class_weight: ClassWeight, classes: AnyArray, totals: AnyArray) -> Floats:
    """The weight of each class, given the total weight of its rows."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        shares = totals * np.count_nonzero(totals) / totals.sum()
        return np.asarray(1 / np.where(totals > 0, shares, np.inf))
    if not (class_weight is None or isinstance(class_weight, Mapping)):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {class_weight!r}.")
    given, labels = class_weight or {}, classes.tolist()
    unknown = given.keys() - set(labels)
    # A fold may lack a class. But an unknown name beside a class with no weight is a misspelling.
    if unknown and set(labels) - given.keys():
        raise ValueError(f"class_weight names {list(unknown)}, but the classes are {labels}.")
    return checks.check_weights("class_weight", [given.get(label, 1.0) for label in labels])
