"""Estimators on Dask input.

An estimator's usual `fit` runs on a small dataset that stands for the Dask one. For least squares,
that is a few rows with the same optimum. Otherwise it is a `Sample`, through which solvers reach
all the rows. Predictions and scores are made block by block.
"""

import copy
import functools
import inspect
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, PredefinedSplit

from fastlin.arrays import AnyArray, Floats
from fastlin.data import checks
from fastlin.data.conversion import as_array
from fastlin.data.dask import alignment, compression
from fastlin.data.dask.compression import Spread
from fastlin.data.dask.sample import Sample
from fastlin.data.dask.source import Chunk, Source
from fastlin.data.dataset import Dataset
from fastlin.estimators.base import ConvexRegressor
from fastlin.estimators.classifier import ConvexClassifier
from fastlin.estimators.inputs import in_fitted_order, note_names
from fastlin.estimators.least_squares_cv import ElasticNetCV
from fastlin.estimators.ridge_cv import RidgeCV
from fastlin.estimators.robust import HuberRegressor
from fastlin.estimators.splitting import DEFAULT_FOLDS
from fastlin.losses import Huber, Loss, Squared
from fastlin.selection.leave_one_out import LeaveOneOut
from fastlin.solvers.routing import check_chunked

MOST_FOLDS = 100  # each fold is compressed to rows of its own, and all are held in memory
# The values of `scoring` that compressed rows can give, as these need only sums of squares.
SQUARED_SCORES = None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error"


class Compressed(Dataset):
    """A few rows that pose the same least-squares problem as all the rows of `source`."""

    source: Source

    def mean_squares(self, formula: LeaveOneOut, total: float) -> Floats:
        """The weighted mean squared leave-one-out residual of each target and alpha, in a pass."""
        sums = self.source.sum(functools.partial(_squares_left_out, formula, total), np.add)
        return np.asarray(sums[:-1] / sums[-1])


def _squares_left_out(formula: LeaveOneOut, total: float, block: Chunk) -> Floats:
    residuals, _ = formula.residuals(
        block.design, compression.targets_of(block), block.weights / total
    )
    count = np.full(residuals.shape[2], np.count_nonzero(block.weights))
    return np.vstack([np.tensordot(block.weights, residuals**2, 1), count])


def _loss_of(model: Any, n_targets: int) -> Loss:
    if isinstance(model, ElasticNetCV | RidgeCV):
        return Squared()
    if isinstance(model, HuberRegressor):
        return Huber()
    if isinstance(model, ConvexRegressor):
        return model._objectives(1.0, n_targets)[0].loss
    if isinstance(model, ConvexClassifier):
        return model._objective(1.0).loss
    raise ValueError(
        f"{type(model).__name__} does not take Dask input. Call .compute() first if the data fit "
        "in memory."
    )


def _count_folds(model: Any, source: Source) -> int:
    cv = model.cv.n_splits if type(model.cv) is KFold and not model.cv.shuffle else model.cv
    is_left_out = cv is None and isinstance(model, RidgeCV)
    if is_left_out and (model.scoring or model.store_cv_results or model.one_standard_error):
        raise ValueError(
            "On Dask, leave-one-out takes no scoring, store_cv_results or one_standard_error; "
            "pass cv=5."
        )
    if (
        not (cv is None or isinstance(cv, int))
        or model.scoring not in SQUARED_SCORES
        or source.n_columns > compression.MOST_COLUMNS
    ):
        raise ValueError(
            f"On Dask, cv must be a number of folds, scoring one of {list(SQUARED_SCORES)}, and X "
            f"at most {compression.MOST_COLUMNS} columns wide."
        )
    if is_left_out:
        return 1
    return int(checks.check_number("cv", DEFAULT_FOLDS if cv is None else cv, 2, MOST_FOLDS))


def fit(
    plain_fit: Callable[..., Any], model: Any, X: Any, y: Any, *more: Any, **options: Any
) -> Any:
    loss = _loss_of(model, int(np.prod(getattr(y, "shape", ())[1:])))
    check_chunked("auto", loss, None)
    given = inspect.signature(plain_fit).bind(model, X, y, *more, **options).arguments
    if given.get("groups") is not None:
        raise ValueError("On Dask, folds are runs of rows, and take no groups.")
    source, has_folds = Source(X, y, given.get("sample_weight")), hasattr(model, "cv")
    n_folds = _count_folds(model, source) if has_folds else 1
    if loss.is_quadratic and source.n_columns <= compression.MOST_COLUMNS:
        rows, targets, weights, folds = compression.compress(source, n_folds)
        data, cv = Compressed(rows), getattr(model, "cv", None)
        data.source = source
        try:
            vars(model).update({"cv": PredefinedSplit(folds)} if n_folds > 1 else {})
            plain_fit(model, data, targets, weights, **given.get("params", {}))
        finally:
            vars(model).update({"cv": cv} if has_folds else {})
    else:
        sample = Sample.of(source, is_classifier(model))
        plain_fit(model, sample, sample.y, sample.weights)
        vars(model).pop("outliers_", None)  # this mask would describe the sample's rows alone
    if source.names is not None:
        note_names(model, source.names)
        model.coef_names_ = np.array([str(name) for name in source.names], object)
    model.n_passes_ = source.n_passes
    return model


def _frozen(model: Any, X: Any) -> tuple[Any, Any]:
    """A copy for the workers, which a later fit cannot change, and X in its order of columns."""
    if "_levels" in vars(model):
        raise ValueError("A model with categorical columns does not take Dask input.")
    return copy.copy(model).set_params(n_jobs=1), in_fitted_order(model, X)


def predict(method: Callable[..., AnyArray], model: Any, X: Any) -> Any:
    model, X = _frozen(model, X)
    rows = alignment.align({"X": X}).values["X"]
    example = method(model, Dataset(np.zeros((1, *rows.shape[1:]))))
    empty = example.reshape(1, -1)[:0]

    def on_block(block: Any, block_id: tuple[int, ...]) -> AnyArray:
        if not block.shape[0]:
            return empty
        try:
            return method(model, Dataset.deferred(as_array(block))).reshape(block.shape[0], -1)
        except ValueError as error:
            raise ValueError(f"In block {block_id[0]}: {error}") from error

    chunks, name = (rows.chunks[0], example.size), f"fastlin-{uuid.uuid4().hex}"
    table = rows.map_blocks(on_block, chunks=chunks, meta=empty, name=name)
    return table if example.ndim == 2 else table[:, 0]


def score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """The accuracy, or the mean R² of the targets."""
    model, X = _frozen(model, X)
    total = Source(X, y, sample_weight).sum(functools.partial(_outcomes, model), Spread.merged)
    if is_classifier(model):
        return float(total.means[0])
    spreads, errors = np.split(np.square(total.root).sum(axis=0), 2)
    errors += np.split(total.means, 2)[1] ** 2
    return float(
        np.mean(np.where(spreads > 0, 1 - errors / np.where(spreads > 0, spreads, 1), errors == 0))
    )


def _outcomes(model: Any, block: Chunk) -> Spread:
    """A block's means and spreads: of the correct labels, or of the targets and the errors."""
    guesses = model.predict(Dataset.around(block.design)).reshape(len(block.y), -1)
    if is_classifier(model):
        table = 1.0 * (guesses == block.y[:, None])
    else:
        table = np.hstack([Y := compression.targets_of(block), Y - guesses])
    means = table[0] + np.average(table - table[0], 0, block.weights)
    spreads = np.sqrt(np.average((table - means) ** 2, 0, block.weights))
    return Spread(float(block.weights.sum()), 0 * means, means, spreads[None])
