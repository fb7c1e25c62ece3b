"""What happens around the public methods: progress, scikit-learn's callbacks, and Dask input."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.callback import with_callbacks

from fastlin import progress
from fastlin.checks import is_dask


def on_dask() -> Any:
    """That module, imported on first use, as Dask is optional."""
    return importlib.import_module("fastlin.estimators.on_dask")


def fitting[Method: Callable[..., Any]](fit: Method) -> Method:
    @functools.wraps(fit)
    def watched(model: Any, X: Any, y: Any, *more: Any, **options: Any) -> Any:
        given, run = vars(model), fit
        if type(X) is not np.ndarray and is_dask(X):
            run = functools.partial(on_dask().fit, fit)  # type: ignore[assignment]
        if "_skl_callbacks" in given:
            run = with_callbacks(functools.partial(_with_hooks, run))
        if not given.get("verbose"):
            return run(model, X, y, *more, **options)
        with progress.bar(type(model).__name__, True):
            return run(model, X, y, *more, **options)

    return watched  # type: ignore[return-value]


def _with_hooks(
    fit: Callable[..., Any], model: Any, X: Any, y: Any, *more: Any, **options: Any
) -> Any:
    root, call = (
        model._init_callback_context(max_subtasks=None),
        {"estimator": model, "X": X, "y": y},
    )

    def on_step(step: progress.Step) -> bool:
        task = root.subcontext(task_name="iteration").call_on_fit_task_begin(**call)
        return bool(
            task.call_on_fit_task_end(
                **call,
                reconstruction_attributes=lambda: model._so_far(step) if np.ndim(y) == 1 else None,
            )
        )

    root.call_on_fit_task_begin(**call)
    with progress.watching(on_step):
        fit(model, X, y, *more, **options)
    root.call_on_fit_task_end(**call, reconstruction_attributes={})
    return model


def predicting[Method: Callable[..., Any]](predict: Method) -> Method:
    """On Dask input the result is a lazy Dask array."""

    @functools.wraps(predict)
    def lazy_on_dask(model: Any, X: Any) -> Any:
        if type(X) is np.ndarray or not is_dask(X):
            return predict(model, X)
        return on_dask().predict(predict, model, X)

    return lazy_on_dask  # type: ignore[return-value]
