"""Opening format 1, which holds each object's attributes under the names that Python had for them.

The private names here are those in old files. They stay as they are when the classes change.
"""

from typing import Any

import fastlin
from fastlin.persistence import objects
from fastlin.persistence.values import Reader

# The attribute that held each field of an estimator's "state". It repeats `objects.STATE` on
# purpose: that table follows the code's renames, and this one must stay as the old files are.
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
# The field that each attribute of a `Run` or its `Moments` has become, unless its name is the same.
RUN_FIELDS = {
    "_n_seen": "n_rows",
    "_state": "dual_average",
    "_mass": "mass",
    "_rate": "rate",
    "_secant": "secant",
    "_centre": "centres",
    "_squares": "mean_squares",
    "_sums": "model_sums",
    "total": "total_weight",
}


class Format1Reader(Reader):
    """Turns each object into the fields of format 2, and builds it from those."""

    def read(self, node: Any) -> Any:
        match node:
            case ["class", name] if name in objects.SPLITTERS:
                return _class_named(name)[1]  # a repeated splitter held the class that it repeats
            case _:
                return super().read(node)

    def read_object(self, name: str, nodes: dict[str, Any]) -> Any:
        values = {key: self.read(node) for key, node in nodes.items()}
        if name == "Moments":
            return values
        if name == "Run":
            values |= values.pop("_moments")
            values["l1"], values["l2"], _ = values.pop("_strengths")
            return {RUN_FIELDS.get(key, key): value for key, value in values.items()}
        public_name, kind = _class_named(name)
        if kind in (fastlin.LogisticRegression, fastlin.LogisticRegressionCV):
            _add_logistic_attributes(values)
        return objects.build(public_name, objects.sort_into_fields(kind, values, STATE))


def _class_named(name: str) -> tuple[str, type]:
    """Format 1 gave a class's name without its module. It held no penalties, whose names clash."""
    for module in "fastlin", "fastlin.losses", "sklearn.model_selection":
        if kind := objects.classes().get(f"{module}.{name}"):
            return f"{module}.{name}", kind
    raise ValueError(f"it holds the unknown class {name!r}")


def _add_logistic_attributes(values: dict[str, Any]) -> None:
    """Supply the fitted attributes that the earliest files lack."""
    if "coef_" in values:
        values.setdefault("solver_", "unknown")
    if "C_" in values and "alpha_" not in values:
        values.update(alpha_=1 / values["C_"], alphas_=1 / values["Cs_"])
