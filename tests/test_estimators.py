"""The scikit-learn contract, and the meaning of its parameters."""

import dataclasses
import inspect
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.exceptions
import sklearn.kernel_ridge
import sklearn.linear_model
import sklearn.svm
from models import ALL, data_for, each
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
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
        ("LogisticRegression", {"alpha": 3.0, "class_weight": "balanced"}),
        ("LogisticRegression", {"alpha": 0.0}),
        (
            "LogisticRegression",
            {"alpha": 4.0, "l1_ratio": 0.5, "solver": "saga", "max_iter": 100_000},
        ),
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


SHARED = {
    name: getattr(module, name)
    for module in (sklearn.linear_model, sklearn.svm, sklearn.kernel_ridge)
    for name in set(module.__all__ if hasattr(module, "__all__") else dir(module))
    & set(dir(fastlin))
}
SHARED_CLASSES = sorted(name for name, kind in SHARED.items() if isinstance(kind, type))
OWN_DEFAULTS = "tol", "max_iter", "learning_rate", "probability"  # see docs/differences.md


def lacking(ours, theirs):
    """The parameters of `theirs` that `ours` lacks, has elsewhere, or has with another default."""
    own, wanted = (inspect.signature(call).parameters for call in (ours, theirs))
    return [
        name
        for place, (name, parameter) in enumerate(wanted.items())
        if parameter.kind is not parameter.VAR_KEYWORD
        and (
            name not in own
            or (own[name].default != parameter.default and name not in OWN_DEFAULTS)
            or (
                parameter.kind is parameter.POSITIONAL_OR_KEYWORD and list(own).index(name) != place
            )
        )
    ]


@pytest.mark.parametrize("name", sorted(SHARED))
def test_every_parameter_of_scikit_learn_is_there(name):
    assert not lacking(getattr(fastlin, name), SHARED[name])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", SHARED_CLASSES)
def test_every_method_and_fitted_attribute_of_scikit_learn_is_there(name):
    ours, theirs = getattr(fastlin, name)(), SHARED[name]()
    X, y = data_for(ours)
    clone(ours).set_params(**theirs.get_params()).fit(X, y)  # their defaults are all accepted
    for model in ours, theirs:
        model.fit(X, y)
    faults = []
    for key in dir(theirs):
        value = getattr(theirs, key, None)
        is_method = inspect.ismethod(value)
        # scikit-learn's SVC has probA_ and probB_ even with no probabilities, but they are empty.
        is_fitted = key.endswith("_") and value is not None and np.size(value) > 0
        if key.startswith("_") or not (is_method or is_fitted):
            continue
        if not hasattr(ours, key):
            faults.append(key)
        elif is_method:
            faults += [f"{key}({lack}=)" for lack in lacking(getattr(ours, key), value)]
        elif np.ndim(getattr(ours, key)) != np.ndim(value):
            faults.append(f"the shape of {key}")
    assert not faults


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        (fastlin.LogisticRegression(C=0.25), {"alpha": 4}),
        (fastlin.LogisticRegression("l1", C=0.25), {"alpha": 4, "l1_ratio": 1}),
        (fastlin.LogisticRegression(C=np.inf), {"alpha": 0}),
        (fastlin.LogisticRegression(None), {"alpha": 0}),
        (fastlin.LogisticRegressionCV(Cs=3), {"alphas": 3}),
        (fastlin.LogisticRegressionCV(Cs=[0.25, 2]), {"alphas": [4, 0.5]}),
        (fastlin.LogisticRegressionCV(penalty="l1"), {"l1_ratios": [1]}),
        (fastlin.LogisticRegressionCV(penalty="elasticnet"), {"l1_ratios": [0.5]}),
    ],
)
def test_older_spellings_of_the_logistic_penalty(older, newer):
    X, y = data_for(older)
    assert_allclose(clone(older).fit(X, y).coef_, type(older)(**newer).fit(X, y).coef_)


@pytest.mark.parametrize(
    ("unfitted", "message"),
    [
        (fastlin.LogisticRegression(alpha=2, C=2), "not both"),
        (fastlin.LogisticRegression(alpha=-1), "alpha"),
        (fastlin.LogisticRegressionCV(alphas=3, Cs=3), "not both"),
        *((fastlin.LogisticRegressionCV(alphas=bad), "alphas") for bad in (0, [], [-1], [np.inf])),
        *((fastlin.LogisticRegressionCV(Cs=bad), "Cs") for bad in (0.5, [0], [np.nan], [[1]])),
        (fastlin.LinearSVCCV(Cs=[np.inf]), "Cs"),
    ],
)
def test_bad_strengths_are_named(unfitted, message):
    with pytest.raises(ValueError, match=message):
        clone(unfitted).fit(*data_for(unfitted))


def test_summary_takes_an_alpha_of_zero():
    X, y = data_for(fastlin.LogisticRegression())
    tables = [
        fastlin.LogisticRegression(**way).fit(X, y).summary(X, y)
        for way in ({"alpha": 0}, {"C": np.inf})
    ]
    assert_array_equal(tables[0].std_error, tables[1].std_error)


@pytest.mark.parametrize(
    ("interface", "kind"), [("sparray", sp.csr_array), ("spmatrix", sp.csr_matrix)]
)
def test_sparse_results_follow_the_configuration(interface, kind):
    X, y = data_for(fastlin.Lasso())
    lasso, selector = fastlin.Lasso(0.1).fit(X, y), fastlin.L0Regressor(2).fit(X, y)
    with sklearn.config_context(sparse_interface=interface):
        found = (
            lasso.sparse_coef_,
            *(selector.transform(s(X)) for s in (sp.csc_array, sp.csr_matrix)),
        )
    for matrix, expected in zip(
        found, [lasso.coef_[None], *[X[:, selector.support_]] * 2], strict=True
    ):
        assert type(matrix) is kind
        assert_array_equal(matrix.toarray(), expected, strict=True)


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


@each(DEFAULTS)
def test_a_model_is_more_than_its_parameters(model):
    """Dask would rebuild a dataclass from its fields alone, and so drop the fit."""
    assert not dataclasses.is_dataclass(model)
    assert len({model, clone(model)}) == 2
    assert repr(model) == f"{type(model).__name__}()"
    assert vars(model).keys() == inspect.signature(type(model)).parameters.keys()


class HalvedLasso(fastlin.Lasso):
    def __init__(self, alpha=1.0, *, label="half"):
        super().__init__(alpha, fit_intercept=False)
        self.label = label

    def predict(self, X):
        return super().predict(X) / 2


def test_a_subclass_may_write_its_own_constructor():
    model = clone(HalvedLasso(0.1, label="mine"))
    assert model.get_params() == {"alpha": 0.1, "label": "mine"}
    assert repr(model) == "HalvedLasso(alpha=0.1, label='mine')"
    X, y = data_for(model)
    whole = fastlin.Lasso(0.1, fit_intercept=False).fit(X, y).predict(X)
    assert_array_equal(model.fit(X, y).predict(X), whole / 2)
