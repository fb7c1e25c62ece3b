"""Bad input gets a ValueError that names its cause."""

import numpy as np
import pytest
import scipy.sparse as sp
from models import ALL, data_for, each
from problems import LAYOUTS, problem

import fastlin
from fastlin import losses, penalties

X, y = problem(losses.Squared())


@each(ALL)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_faulty_entry_is_located(model, layout, value, name):
    X, y = data_for(model)
    faulty = X.copy()
    faulty[17, 3] = value
    with pytest.raises(ValueError, match=f"{name} at row 17, column 3"):
        model.fit(LAYOUTS[layout](faulty), y)
    with pytest.raises(ValueError, match=f"{name} at row 17, column 3"):
        model.fit(X, y).predict(LAYOUTS[layout](faulty))


@pytest.mark.parametrize("shape", [(60, 8), (20, 400), (30_000, 40)])
@pytest.mark.parametrize("penalty", [None, penalties.L1(0.1), penalties.L2(0.1)])
@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic()], ids=repr)
@pytest.mark.parametrize("row", [0, 1, 10])
def test_faulty_entry_is_found_on_every_route(shape, penalty, loss, row):
    X, y = problem(loss, *shape)
    X[row, 3] = np.inf
    with pytest.raises(ValueError, match=f"infinity at row {row}, column 3"):
        fastlin.solve(X, y, loss, penalty, sample_weight=np.arange(len(y)) != 1)


@each(ALL)
@pytest.mark.parametrize(
    ("array", "value", "message"),
    [("indices", 6, "out of range"), ("indices", -1, "out of range"), ("indptr", 10**6, "indptr")],
)
def test_malformed_sparse_structure(model, array, value, message):
    X, y = data_for(model)
    broken = sp.csr_array(X)
    getattr(broken, array)[7] = value
    with pytest.raises(ValueError, match=message):
        model.fit(broken, y)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y).predict(broken)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": X[:0], "y": y[:0]}, "no rows"),
        ({"X": X[:, :0]}, "no columns"),
        ({"X": X[:, 0]}, "two-dimensional"),
        ({"X": X + 1j}, "real numbers"),
        ({"X": np.ma.masked_less(X, 0)}, "masked"),
        ({"y": y[1:]}, "y has 59 entries, but X has 60 rows"),
        ({"y": np.where(np.arange(60) == 4, np.nan, y)}, "y contains NaN at position 4"),
        ({"loss": losses.Logistic()}, "Labels in y"),
        ({"loss": losses.Logistic(), "y": np.ones(60)}, "only one class"),
        ({"loss": "squared"}, "loss must be"),
        ({"penalty": 0.1}, "penalty must be"),
        ({"penalty": penalties.L1(weights=[1, 2])}, "has 2 entries, but X has 8 columns"),
        ({"sample_weight": -np.ones(60)}, "must not be negative"),
        ({"sample_weight": np.zeros(60)}, "zero for every row"),
        ({"offset": np.full(60, np.inf)}, "offset contains infinity"),
        ({"bounds": (1, 0)}, "bounds leave no usable value"),
        ({"start": np.zeros(3)}, "start has 3 entries"),
        ({"tol": -1}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"n_threads": 0}, "n_threads must be"),
        ({"fit_intercept": "no"}, "fit_intercept must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"solver": "simplex"}, "Unknown solver"),
        ({"solver": "dual_cd"}, r"needs a positive L2 penalty.*\['auto', 'cd', 'newton'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_engine_arguments(changes, message):
    with pytest.raises(ValueError, match=message):
        fastlin.solve(**{"X": X, "y": y} | changes)


BAD_PARAMETERS = {
    "alpha": np.nan, "C": 0, "l1_ratio": 1.5, "tol": -1, "max_iter": 0.5, "n_jobs": 0,
    "fit_intercept": "yes", "positive": 2, "class_weight": "even", "penalty": "l3",
}  # fmt: skip


@each(ALL)
def test_estimator_parameters(model):
    X, y = data_for(model)
    valid = model.get_params()
    for name in valid.keys() & BAD_PARAMETERS.keys():
        with pytest.raises(ValueError, match=name):
            model.set_params(**valid | {name: BAD_PARAMETERS[name]}).fit(X, y)
