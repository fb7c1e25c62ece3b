"""The objects that a file may hold, and their fields.

A file names a class by its public name, which is only ever looked up in `classes()`. So loading
imports nothing, and calls no constructor but those of the classes listed there.
"""

import functools
import inspect
from typing import Any

import sklearn.model_selection
from sklearn.base import BaseEstimator

import fastlin
from fastlin import losses, penalties

SPLITTERS = (
    "GroupKFold", "GroupShuffleSplit", "KFold", "LeaveOneGroupOut", "LeaveOneOut",
    "LeavePGroupsOut", "LeavePOut", "PredefinedSplit", "ShuffleSplit", "StratifiedGroupKFold",
    "StratifiedKFold", "StratifiedShuffleSplit", "TimeSeriesSplit", "RepeatedKFold",
    "RepeatedStratifiedKFold",
)  # fmt: skip
# The private attribute that holds each field of an estimator's "state". The fields' names are part
# of the format, and the attributes' names are not.
STATE = {
    "levels": "_levels",
    "column_names": "_other_names",
    "scheme": "_fitted_scheme",
    "spectrum": "_spectrum",
    "gamma": "_gamma",
    "basis": "_basis",
    "linear_coef": "_linear",
    "polynomial": "_expanded",
    "runs": "_runs",
    "output": "_sklearn_output_config",
}
TRANSIENT = "_skl_callbacks", "_metadata_request"  # these belong to a program, not to a model
type Fields = dict[str, dict[str, Any]]
"""An object's "parameters", and for an estimator also its "attributes" and its "state"."""


@functools.cache
def classes() -> dict[str, type]:
    """Every class that can be saved, by its public name."""
    estimators = [name for name in dir(fastlin) if hasattr(getattr(fastlin, name), "get_params")]
    sources = [
        (fastlin, estimators),
        (losses, losses.__all__),
        (penalties, penalties.__all__),
        (sklearn.model_selection, SPLITTERS),
    ]
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module, names in sources
        for name in names
    }


def public_name(value: object) -> str | None:
    """The name of the value's class, or None if it cannot be saved, as a subclass cannot."""
    return next((name for name, kind in classes().items() if kind is type(value)), None)


def sort_into_fields(kind: type, values: dict[str, Any], state_names: dict[str, str]) -> Fields:
    """Share an object's attributes out among the groups of fields."""
    rest = {name: value for name, value in values.items() if name not in TRANSIENT}
    # A repeated splitter keeps the parameters of the splitter that it repeats in `cvargs`.
    given = rest | rest.get("cvargs", {})
    names = [name for name in inspect.signature(kind).parameters if name in given]
    parameters = {name: given[name] for name in names}
    if not issubclass(kind, BaseEstimator):
        return {"parameters": parameters}
    state = {field: rest.pop(name) for field, name in state_names.items() if name in rest}
    attributes = {name: value for name, value in rest.items() if name not in parameters}
    return {"parameters": parameters, "attributes": attributes, "state": state}


def fields_of(value: Any) -> Fields:
    fields = sort_into_fields(type(value), value.__getstate__() or {}, STATE)
    type(value)(**fields["parameters"])  # so that what `build` would refuse is never written
    return fields


def build(name: str, fields: Fields) -> Any:
    """Undo `fields_of`.

    A parameter that the file lacks gets its default. So the default of a new parameter must mean
    what the class did without it.
    """
    if (kind := classes().get(name)) is None:
        raise ValueError(f"it holds the unknown class {name!r}")
    parameters = fields["parameters"]
    attributes, state = fields.get("attributes", {}), fields.get("state", {})
    is_estimator = issubclass(kind, BaseEstimator)
    unknown = [
        *fields.keys() - {"parameters", *(("attributes", "state") if is_estimator else ())},
        *parameters.keys() - inspect.signature(kind).parameters.keys(),
        *state.keys() - STATE.keys(),
        *(key for key in attributes if key in TRANSIENT or callable(getattr(kind, key, None))),
    ]
    if unknown:
        raise ValueError(f"its {name} has the unknown fields {sorted(unknown)}")
    built = kind(**parameters)
    if is_estimator:
        built.__setstate__(attributes | {STATE[field]: value for field, value in state.items()})
    return built
