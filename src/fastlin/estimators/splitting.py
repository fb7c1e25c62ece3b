"""From the `cv` parameter and the rows' groups to folds. Groups are honoured or refused."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from fastlin.arrays import AnyArray, Floats, Indices, MatrixLike
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.selection.folds import Fold, usable

DEFAULT_FOLDS = 5  # as in scikit-learn


def read_folds(
    model: Any, X: MatrixLike, y: AnyArray, weights: Floats | None, metadata: Mapping[str, Any]
) -> list[Fold]:
    """The folds of `model.cv` that have weight on both sides. `metadata` is for its `split`."""
    everything, options = np.arange(len(y)), dict(metadata)
    groups = options.pop("groups", None)
    codes = None if groups is None else _group_codes(groups, len(y))
    splitter = _splitter(model, y, codes)
    is_blind = _is_blind_to_groups(splitter)
    rows = everything[:, None] if isinstance(X, Dataset) else X
    splits = splitter.split(rows, y, None if is_blind else groups, **options)
    try:
        folds = [Fold(everything[train], everything[test]) for train, test in splits]
    except IndexError as error:
        raise ValueError(f"cv names rows that X does not have: {error}") from error
    if is_blind and codes is not None and any(fold.parts_a_group(codes) for fold in folds):
        raise ValueError(
            "cv ignores groups, and puts rows of one group on both sides of a fold. Pass a number "
            "of folds, or a splitter such as GroupKFold."
        )
    return usable(folds, weights)


def _group_codes(groups: ArrayLike, n_rows: int) -> Indices:
    checks.refuse_dask("groups", groups)
    labels = np.asarray(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups has shape {labels.shape}, but X has {n_rows} rows.")
    try:
        return np.asarray(np.unique_inverse(labels.ravel()).inverse_indices)
    except TypeError as error:
        raise ValueError(f"groups must be labels of one type, none missing: {error}") from error


def _splitter(model: Any, y: AnyArray, group_codes: Indices | None) -> Any:
    """A number of folds means folds that keep each group whole, and the classes in proportion."""
    cv, has_classes = model.cv, is_classifier(model)
    if cv is None:
        most = DEFAULT_FOLDS if group_codes is None else int(group_codes.max()) + 1
        if has_classes:  # stratifying needs a class with a row for each fold
            most = min(most, int(np.bincount(y).max()))
        cv = int(np.clip(most, 2, DEFAULT_FOLDS))
    if group_codes is None or not isinstance(cv, Integral):
        return check_cv(cv, y, classifier=has_classes)
    if int(cv) > (n_groups := group_codes.max() + 1):
        raise ValueError(f"{cv} folds need as many groups, but groups has {n_groups} label(s).")
    return StratifiedGroupKFold(cv) if has_classes else GroupKFold(cv)


def _is_blind_to_groups(splitter: Any) -> bool:
    """scikit-learn's splitters declare whether they read groups. Others may read them unasked."""
    return (
        type(splitter).__module__.startswith("sklearn.")
        and "groups" not in get_routing_for_object(splitter).split.requests
    )
