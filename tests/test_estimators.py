"""The scikit-learn contract, and the meaning of its parameters."""

import warnings

import numpy as np
import pytest
import sklearn.exceptions
import sklearn.linear_model
from models import ALL, data_for, each
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import check_estimator

import fastlin

DEFAULTS = [kind() for kind in dict.fromkeys(map(type, ALL))]
_REPEATS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
WAIVED = {
    fastlin.SGDClassifier: dict.fromkeys(_REPEATS, "the method is random"),
    fastlin.SGDRegressor: dict.fromkeys(_REPEATS, "the method is random"),
    fastlin.LADRegressor: dict.fromkeys(_REPEATS, "the optimum is not unique"),
    fastlin.L0Regressor: dict.fromkeys(_REPEATS, "many subsets fit the check's data exactly"),
    fastlin.HuberRegressor: dict.fromkeys(_REPEATS, "the scale is found to the tolerance only"),
}


def is_failure(result):
    is_refusal = "the noisy OR needs causes" in str(result["exception"])
    return result["status"] == "failed" and not is_refusal


@each(DEFAULTS)
def test_check_estimator(model):
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(
            model, on_fail=None, expected_failed_checks=WAIVED.get(type(model))
        )
    assert not {r["check_name"]: r["exception"] for r in results if is_failure(r)}


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LinearRegression", {}),
        ("LinearRegression", {"positive": True, "fit_intercept": False}),
        ("Ridge", {"alpha": 7.0}),
        ("Lasso", {"alpha": 0.05, "positive": True}),
        ("ElasticNet", {"alpha": 0.1, "l1_ratio": 0.3}),
        ("LogisticRegression", {"C": 0.3, "class_weight": "balanced"}),
        ("LogisticRegression", {"l1_ratio": 0.5, "solver": "saga", "max_iter": 100_000}),
    ],
)
def test_parameters_mean_what_they_do_in_scikit_learn(name, parameters):
    ours = getattr(fastlin, name)(**parameters)
    theirs = getattr(sklearn.linear_model, name)(**parameters, tol=1e-12)
    X, y = data_for(ours)
    for model in ours, theirs:
        model.fit(X, y, sample_weight=1 + np.arange(len(y)) % 3)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    assert not [key for key in vars(theirs) if key[0] != "_" and not hasattr(ours, key)]


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso"])
@pytest.mark.parametrize("n_targets", [1, 3])
def test_shapes_for_two_dimensional_y(name, n_targets):
    ours, theirs = getattr(fastlin, name)(), getattr(sklearn.linear_model, name)()
    X, y = data_for(ours)
    for model in ours, theirs:
        model.fit(X, np.outer(y, 1 + np.arange(n_targets)))
    assert ours.coef_.shape == theirs.coef_.shape
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-2, strict=True)


def test_objectives_are_the_documented_ones():
    X, y = data_for(fastlin.Ridge())
    ridge, lasso = fastlin.Ridge(3.0).fit(X, y), fastlin.Lasso(0.1).fit(X, y)
    errors = [np.sum((y - model.predict(X)) ** 2) for model in (ridge, lasso)]
    assert ridge.objective_ == pytest.approx(errors[0] + 3 * ridge.coef_ @ ridge.coef_)
    assert lasso.objective_ == pytest.approx(errors[1] / 160 + 0.1 * np.abs(lasso.coef_).sum())


@pytest.mark.parametrize(
    "kind", [fastlin.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning]
)
def test_a_missed_tolerance_warns_with_the_gap(kind):
    model = fastlin.LogisticRegression(max_iter=1)
    with pytest.warns(kind, match=r"max_iter was reached.*relative gap of \d"):
        model.fit(*data_for(model))
    assert not model.converged_
    assert model.gap_ > 1e-6
