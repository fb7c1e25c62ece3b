"""Calling a scikit-learn scorer on held-out rows, and choosing the winner from the scores."""

import copy
import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import check_scoring, d2_brier_score, d2_log_loss_score
from sklearn.utils import _safe_indexing  # public, despite its name

from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.estimators.frames import PACKAGE
from fastlin.estimators.inputs import checked_rows


class Scorer:
    """A scorer with the weights and other metadata that it is to get, for any rows of one X."""

    def __init__(self, scoring: Any, weights: Any, routed: Mapping[str, Any] | None) -> None:
        """`routed` is what the scorer has requested, or None if it has made no requests."""
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be the name of a score, or a scorer; got {scoring!r}.")
        self._scorer = check_scoring(None, scoring)
        # The configuration belongs to a thread, and the folds are scored in other threads.
        self._config = get_config()
        is_weighted = weights is not None and self._takes("sample_weight")
        unasked = {"sample_weight": weights} if is_weighted else {}
        self._metadata = unasked if routed is None else routed
        has_unseen_zeros = weights is not None and not is_weighted and not np.all(weights)
        self._is_counted = np.asarray(weights) > 0 if has_unseen_zeros else None

    def _takes(self, name: str) -> bool:
        metric = getattr(self._scorer, "_score_func", self._scorer)
        parameters = inspect.signature(metric).parameters.values()
        return any(each.name == name or each.kind is each.VAR_KEYWORD for each in parameters)

    def on_rows(self, X: Any, y: Any, rows: Indices | None = None) -> Callable[[Any], float]:
        """The function that gives a model's score on these rows, or on all."""
        metadata = self._metadata
        # A scorer that takes no weights must not be shown the rows of weight zero.
        if self._is_counted is not None:
            rows = (
                np.flatnonzero(self._is_counted) if rows is None else rows[self._is_counted[rows]]
            )
        if rows is not None:
            metadata = {
                name: _take(value, rows) if _has_length(value, len(y)) else value
                for name, value in metadata.items()
            }
            X, y = _take(X, rows), _take(y, rows)

        def score(model: Any) -> float:
            with config_context(**self._config):
                return float(self._scorer(model, X, y, **metadata))

        return score

    def compares_with_base_rates(self) -> bool:
        """Whether it is a D² score. On rows of one class, that divides by a loss of zero."""
        return getattr(self._scorer, "_score_func", None) in (d2_brier_score, d2_log_loss_score)

    def told_of(self, classes: AnyArray) -> Scorer:
        """A copy for rows that lack a class, whose metric still knows each column of scores."""
        other, scorer = copy.copy(self), self._scorer
        is_of_scores = getattr(scorer, "_response_method", "predict") != "predict"
        if is_of_scores and "labels" in inspect.signature(scorer._score_func).parameters:
            other._scorer = copy.copy(scorer)
            other._scorer._kwargs = {"labels": classes} | scorer._kwargs
        return other


def _has_length(value: Any, n_rows: int) -> bool:
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return shape[:1] == (n_rows,)


def _take(values: Any, rows: Indices) -> Any:
    """These rows, in a container that any scorer can read."""
    if isinstance(values, Dataset):
        return checked_rows(values.on_rows(rows))
    return _safe_indexing(values.tocsr() if hasattr(values, "tocsr") else values, rows)


def scored_folds(scores: Floats) -> Floats:
    """`scores[..., fold]` without the folds in which no model has a finite score."""
    is_scored = np.isfinite(scores).reshape(-1, scores.shape[-1]).any(axis=0)
    return scores if is_scored.all() else scores[..., is_scored]


def warn_of_unscored(scores: Floats) -> None:
    n_folds = scores.shape[-1]
    if n_unscored := n_folds - scored_folds(scores).shape[-1]:
        warnings.warn(
            f"{n_unscored} of the {n_folds} folds cannot be scored, as happens where a fold lacks "
            "a class or has too few rows. The others decide.",
            UndefinedMetricWarning,
            skip_file_prefixes=(PACKAGE,),
        )


def choose(scores: Floats, strengths: Floats, one_standard_error: bool) -> tuple[int, int, float]:
    """The place and size of the best mean of `scores[ratio, value, fold]`. Ties go to the first."""
    scores = scored_folds(scores)
    n_folds = scores.shape[2]
    if not n_folds or np.isnan(means := scores.mean(axis=2)).all():
        raise ValueError("The scorer gave NaN or infinity for every value of the grid.")
    ratio, value = np.unravel_index(np.nanargmax(means), means.shape)
    if checks.check_flag("one_standard_error", one_standard_error) and n_folds > 1:
        slack = scores[ratio, value].std(ddof=1) / np.sqrt(n_folds)
        is_good = means[ratio] >= means[ratio, value] - slack
        value = np.where(is_good, strengths[ratio], -np.inf).argmax()
    return int(ratio), int(value), float(means[ratio, value])
