"""The state of stochastic gradient descent as named fields, for saved files and pickles.

The names are part of the saved format. If `Run` changes, convert here, and keep the names.
"""

from typing import Any

import numpy as np

from fastlin.solvers.stochastic.run import Run
from fastlin.solvers.stochastic.stream import Moments

# The attribute that holds each field.
IN_RUN = {
    "loss": "loss",
    "fit_intercept": "fit_intercept",
    "n_steps": "n_steps",
    "n_rows": "_n_seen",
    "dual_average": "_state",
    "mass": "_mass",
    "rate": "_rate",
    "secant": "_secant",
    "centres": "_centre",
    "mean_squares": "_squares",
    "model_sums": "_sums",
}
IN_MOMENTS = {"total_weight": "total", "means": "means", "variances": "variances"}


def fields_of(run: Run) -> dict[str, Any]:
    l1, l2, _ = run._strengths  # the estimators' penalties have no weights
    return (
        {field: getattr(run, name) for field, name in IN_RUN.items()}
        | {field: getattr(run._moments, name) for field, name in IN_MOMENTS.items()}
        | {"l1": l1, "l2": l2}
    )


def run_from(fields: dict[str, Any]) -> Run:
    """Undo `fields_of`. The arrays' shapes are checked, as the compiled steps trust them."""
    n_columns = len(fields["centres"])
    shapes = dict.fromkeys(("centres", "mean_squares", "means", "variances"), (n_columns,))
    others = {"dual_average": (n_columns + 1, 2), "model_sums": (n_columns + 2,), "secant": (2,)}
    for field, shape in (shapes | others).items():
        if (found := np.shape(fields[field])) != shape:
            raise ValueError(f"the {field} of a run has the shape {found}, and not {shape}")
    run, moments = object.__new__(Run), object.__new__(Moments)
    vars(moments).update({name: fields[field] for field, name in IN_MOMENTS.items()})
    vars(run).update({name: fields[field] for field, name in IN_RUN.items()})
    run._moments, run._strengths = moments, (fields["l1"], fields["l2"], None)
    return run
