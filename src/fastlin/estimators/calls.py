"""What happens around the public methods: rollback, progress, callbacks, and Dask input."""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.callback import with_callbacks
from sklearn.utils.metadata_routing import get_routing_for_object

from fastlin.data.checks import check_row_order, is_dask
from fastlin.fitting import progress


def on_dask() -> Any:
    """The module `on_dask`, imported on first use, as Dask is optional."""
    return importlib.import_module("fastlin.estimators.on_dask")


def all_or_nothing[Method: Callable[..., Any]](fit: Method) -> Method:
    """If the method raises or is interrupted, the model keeps the attributes that it had.

    The values are not copied, so a fit must replace an attribute, and never change it in place.
    """

    @functools.wraps(fit)
    def guarded(model: Any, *arguments: Any, **options: Any) -> Any:
        before = vars(model).copy()
        try:
            return fit(model, *arguments, **options)
        except BaseException:
            model.__dict__ = before
            raise

    return guarded  # type: ignore[return-value]


def fitting[Method: Callable[..., Any]](fit: Method) -> Method:
    """Gives `fit` or `partial_fit` rollback, a check of row order, Dask, callbacks and a bar."""
    names = list(inspect.signature(fit).parameters)[3:]
    routes_itself = "params" in names  # such a method hands metadata to its splitter and scorer
    has_bar = fit.__name__ == "fit"  # partial_fit would print a bar for each batch

    @all_or_nothing
    @functools.wraps(fit)
    def watched(model: Any, X: Any, y: Any, *more: Any, **options: Any) -> Any:
        given, run = vars(model), fit
        # Only two arguments with an index can disagree, and looking for them slows a small fit.
        if len(more) + len(options) + (type(X) is not np.ndarray) + (type(y) is not np.ndarray) > 1:
            check_row_order({"X": X, "y": y} | dict(zip(names, more, strict=False)) | options)
        if type(X) is not np.ndarray and is_dask(X):
            run = functools.partial(on_dask().fit, fit)  # type: ignore[assignment]
        if "_skl_callbacks" in given:
            metadata = dict(zip(names, more, strict=False)) | options
            if get_config()["enable_metadata_routing"] and not routes_itself:
                # Options that the method does not name are for the callbacks alone.
                options = {name: value for name, value in options.items() if name in names}
            run = with_callbacks(functools.partial(_with_hooks, run, fit.__name__, metadata))
        if not (has_bar and given.get("verbose")):
            return run(model, X, y, *more, **options)
        with progress.bar(type(model).__name__, True):
            return run(model, X, y, *more, **options)

    return watched  # type: ignore[return-value]


def _with_hooks(
    fit: Callable[..., Any],
    method: str,
    metadata: dict[str, Any],
    model: Any,
    X: Any,
    y: Any,
    /,
    *more: Any,
    **options: Any,
) -> Any:
    """Run `fit` as a task of scikit-learn's callbacks, with a subtask for each iteration."""
    root = model._init_callback_context(task_name=method, max_subtasks=None)
    routed = _route_to_hooks(model, method, metadata)
    begin, end = (
        {"estimator": model, "X": X, "y": y, "metadata": routed[hook]}
        for hook in ("on_fit_task_begin", "on_fit_task_end")
    )

    # The configuration belongs to a thread, and any of the fit's threads may report a step.
    config = get_config()

    def on_step(step: progress.Step) -> bool:
        def so_far() -> Any:
            return model._so_far(step) if np.ndim(y) == 1 else None

        with config_context(**config):
            task = root.subcontext(task_name="iteration").call_on_fit_task_begin(**begin)
            return bool(task.call_on_fit_task_end(**end, reconstruction_attributes=so_far))

    root.call_on_fit_task_begin(**begin)
    with progress.watching(on_step):
        fit(model, X, y, *more, **options)
    root.call_on_fit_task_end(**end, reconstruction_attributes={})
    return model


def _route_to_hooks(model: Any, method: str, metadata: dict[str, Any]) -> Any:
    """The metadata that each hook has requested. Without routing, hooks get only the weights."""
    if not get_config()["enable_metadata_routing"]:
        return model._get_manual_callback_params(metadata.get("sample_weight"))
    given = {name: value for name, value in metadata.items() if value is not None}
    router = get_routing_for_object(model)
    # The method takes its own arguments, such as groups, whether or not anything requests them.
    others = given.keys() - inspect.signature(getattr(model, method)).parameters.keys()
    router.validate_metadata(method=method, params=dict.fromkeys(others))
    return router.route_params(caller=method, params=given)["callback"]


def predicting[Method: Callable[..., Any]](predict: Method) -> Method:
    """On Dask input the result is a lazy Dask array."""

    @functools.wraps(predict)
    def lazy_on_dask(model: Any, X: Any) -> Any:
        if type(X) is np.ndarray or not is_dask(X):
            return predict(model, X)
        return on_dask().predict(predict, model, X)

    return lazy_on_dask  # type: ignore[return-value]
