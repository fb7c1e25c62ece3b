"""Kernel models against libsvm, cvxpy and closed forms."""

import pkgutil
import warnings

import cvxpy as cp
import numpy as np
import oracle
import pytest
import scipy.sparse as sp
import sklearn.kernel_ridge
import sklearn.svm
from models import KERNEL, data_for, each, fitted_scores, scores
from numpy.testing import assert_allclose, assert_array_equal
from problems import features, response
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.metrics.pairwise import rbf_kernel

import fastlin
from fastlin.kernel import decomposition, nystrom

STORES = pytest.mark.parametrize("store", [np.asarray, sp.csr_matrix])


def curved(n=150, p=4, n_classes=0):
    X = features(n, p) * (np.random.default_rng(0).random((n, p)) < np.geomspace(1, 0.05, p))
    y = response(X) + np.sin(3 * X[:, 0])
    return X, np.digitize(
        y, np.quantile(y, np.arange(1, n_classes) / n_classes)
    ) if n_classes else y


@STORES
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_machines_against_libsvm(store, kernel, n_classes):
    X, y = curved(n_classes=n_classes)
    name, options = ("SVC", {"decision_function_shape": "ovo"}) if n_classes else ("SVR", {})
    options |= {"kernel": kernel, "C": 2.0, "gamma": 0.4, "coef0": 1.0}
    weights = 1.0 + np.arange(len(y)) % 3
    ours = getattr(fastlin, name)(**options).fit(store(X), y, weights)
    theirs = getattr(sklearn.svm, name)(**options, tol=1e-9).fit(X, y, weights)
    # libsvm keeps its kernel values in float32, which limits the agreement.
    assert_allclose(scores(ours, store(X[::2] + 0.1)), scores(theirs, X[::2] + 0.1), atol=1e-4)
    assert_allclose(scores(ours, X), scores(ours, sp.csc_array(X)), atol=1e-10)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)


def test_dual_coefficients_have_the_layout_of_libsvm():
    X, y = features(100, 8), np.arange(100) % 4
    ours, theirs = fastlin.SVC().fit(X, y), sklearn.svm.SVC(tol=1e-9).fit(X, y)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-4)
    assert not [key for key in vars(theirs) if key[0] != "_" == key[-1] and not hasattr(ours, key)]


@pytest.mark.parametrize("shrinking", [True, False])
@pytest.mark.parametrize("p", [5, 70])
@pytest.mark.parametrize("n_classes", [0, 2])
def test_gap_bounds_the_distance_to_libsvm_on_many_rows(shrinking, p, n_classes):
    X, y = curved(2500, p, n_classes)
    name = "SVC" if n_classes else "SVR"
    ours = getattr(fastlin, name)(C=5, shrinking=shrinking, cache_size=10).fit(X, y)

    def objective(model):
        coef, z = model.dual_coef_[0], scores(model, X)
        loss = 1 - (2 * y - 1) * z if n_classes else np.abs(y - z) - 0.1
        return 5 * np.maximum(loss, 0).sum() + coef @ (z[model.support_] - model.intercept_) / 2

    best = objective(getattr(sklearn.svm, name)(C=5, tol=1e-5).fit(X, y))
    assert ours.objective_ == pytest.approx(objective(ours))
    assert ours.objective_ * (1 - ours.gap_) <= best
    assert ours.gap_ <= 1e-4


def test_threads_and_cache_never_change_a_bit():
    X, y = load_digits(return_X_y=True)
    first, second = (
        fastlin.SVC(n_jobs=n, cache_size=size).fit(X, y) for n, size in ((1, 0.5), (2, 200))
    )
    assert_array_equal(first.dual_coef_, second.dual_coef_)


@pytest.mark.parametrize(
    "options", [{"C": 1e6}, {"kernel": "poly", "C": 1e3}, {"kernel": "linear"}]
)
def test_ill_conditioned_problems_converge(options):
    assert fastlin.SVC(**options).fit(*load_breast_cancer(return_X_y=True)).gap_ <= 1e-4


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "laplacian"])
@pytest.mark.parametrize("n", [100, 900])
def test_ridge_against_scikit_learn(kernel, n):
    X, y = curved(n)
    Y, weights = np.column_stack([y, y**2]), np.arange(n) % 3
    ours, theirs = (
        module.KernelRidge(np.array([0.3, 2.0]), kernel=kernel).fit(X, Y, weights)
        for module in (fastlin, sklearn.kernel_ridge)
    )
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-6)
    assert_allclose(ours.predict(X + 0.1), theirs.predict(X + 0.1), atol=1e-6)


@pytest.mark.parametrize("n", [60, 3000])
def test_ridge_with_an_intercept_solves_its_bordered_system(n):
    X, y = curved(n, 3)
    system = np.pad(rbf_kernel(X, gamma=0.1) + np.eye(n), (0, 1), constant_values=1)
    system[-1, -1] = 0
    model = fastlin.KernelRidge(kernel="rbf", gamma=0.1, fit_intercept=True).fit(X, y + 1000)
    expected = np.linalg.solve(system, np.append(y + 1000, 0))
    assert_allclose(np.append(model.dual_coef_, model.intercept_), expected, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_against_cvxpy(n_classes):
    X, y = curved(60, n_classes=n_classes)
    model = fastlin.KernelLogisticRegression(C=3, gamma=0.5).fit(X, y)
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.5))
    coef, intercept = cp.Variable(model.dual_coef_.T.shape), cp.Variable((1, len(model.intercept_)))
    z = (vectors * np.sqrt(np.maximum(values, 0))) @ coef + np.ones((60, 1)) @ intercept
    logits = cp.hstack([np.zeros((60, 1)), z]) if n_classes == 2 else z
    loss = cp.sum(cp.log_sum_exp(logits, axis=1)) - cp.sum(logits[np.arange(60), y])
    best = oracle.minimum(loss + cp.sum_squares(coef) / 6, tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    assert model.objective_ == pytest.approx(best / 60, rel=1e-7)  # cvxpy gets no closer
    assert_allclose(
        model.predict_log_proba(X),
        logits.value - cp.log_sum_exp(logits, axis=1, keepdims=True).value,
        atol=1e-4,  # about the square root of cvxpy's error in the objective
    )


@each(KERNEL)
def test_precomputed_and_callable_kernels(model):
    X, y = data_for(model, 40)
    new, expected = X[:9] + 0.2, fitted_scores(model.set_params(gamma=0.3), X, y, X[:9] + 0.2)
    table = clone(model).set_params(kernel="precomputed").fit(rbf_kernel(X, gamma=0.3), y)
    assert_allclose(scores(table, rbf_kernel(new, X, gamma=0.3)), expected, atol=1e-7)
    model.set_params(
        kernel=lambda A, B: np.exp(-0.3 * cdist(np.atleast_2d(A), np.atleast_2d(B)) ** 2)[
            (0, 0) if A.ndim == 1 else ...
        ]
    )
    assert_allclose(fitted_scores(model, X, y, new), expected, atol=1e-7)


@each(KERNEL)
@STORES
def test_distances_stay_accurate_far_from_zero(model, store):
    X, y = data_for(model)
    X, far = np.round(X * 1024) / 1024, np.zeros(X.shape)
    far[::2, 0] = 1
    near = fitted_scores(model.set_params(gamma=0.3), X + 50 * far, y)
    assert_allclose(
        fitted_scores(model, store(X + 1e9 * far + [0, 1e9, 0, 0, 0, 0]), y), near, atol=1e-6
    )


def test_support_indexes_the_callers_rows():
    X, y = curved(n_classes=3)
    kept = np.flatnonzero((np.arange(len(y)) % 4 > 0) & (y != 1))
    model = fastlin.SVC().fit(X, y, np.isin(np.arange(len(y)), kept))
    assert_array_equal(model.support_, kept[fastlin.SVC().fit(X[kept], y[kept]).support_])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_no_support_vectors(kernel):
    X, y = curved()
    model = fastlin.SVR(kernel=kernel, epsilon=100).fit(X, y)
    assert model.support_.size == model.objective_ == 0
    assert np.abs(model.predict(X) - y).max() <= 100


@each(KERNEL)
def test_an_indefinite_kernel_terminates(model):
    X, y = data_for(model, 500)
    with warnings.catch_warnings(action="ignore"):
        assert np.isfinite(
            fitted_scores(model.set_params(kernel="sigmoid", gamma=2.0, coef0=-1), X, y)
        ).all()


@each(KERNEL)
def test_a_full_nystrom_basis_is_exact(model):
    X, y = data_for(model)
    assert_allclose(
        fitted_scores(model, X, y),
        fitted_scores(model.set_params(n_components=500), X, y),
        atol=1e-4,
    )


@each(KERNEL)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_unstored_features_give_the_same_optimum(model, n_classes, monkeypatch):
    X, y = curved(30_000, n_classes=n_classes)
    stored = clone(model.set_params(n_components=30)).fit(X, y)
    monkeypatch.setattr(nystrom, "STORED_ENTRIES", 500_000)
    assert model.fit(X, y).objective_ == pytest.approx(stored.objective_, rel=1e-4)
    # Within their gaps, the two fits may put a few of the 30,000 rows in different classes.
    assert model.score(X, y) == pytest.approx(stored.score(X, y), abs=10 / 30_000)


@each(KERNEL, lambda model: not hasattr(model, "cache_size"))
def test_too_large_an_exact_fit_names_the_way_out(model):
    with pytest.raises(ValueError, match="n_components"):
        model.fit(np.arange(3e6)[:, None], np.arange(3_000_000) % 2)


@each(KERNEL)
def test_overflow_is_an_error(model):
    X, y = data_for(model)
    with pytest.raises(ValueError, match="too large"):
        model.set_params(kernel="poly", degree=40, gamma=1e9).fit(X, y)


@each(KERNEL)
def test_a_precomputed_kernel_that_has_lost_its_digits_is_not_certified(model):
    X = np.random.default_rng(0).normal(size=(500, 2))
    table = ((X + 1000) @ (X + 1000).T / 2) ** 3
    with pytest.warns(fastlin.ConvergenceWarning, match="scale"):
        model.set_params(kernel="precomputed").fit(table, np.square(X).sum(axis=1) > 1.4)
    assert not model.converged_


@pytest.mark.filterwarnings("ignore:Attribute `prob:FutureWarning")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", ["svm.SVC", "svm.SVR", "kernel_ridge.KernelRidge"])
def test_parameters_and_attributes_of_scikit_learn(name, kernel):
    theirs = pkgutil.resolve_name(f"sklearn.{name}")(kernel=kernel)
    ours = getattr(fastlin, type(theirs).__name__)(kernel=kernel)
    defaults = theirs.get_params()
    defaults.pop("tol", None)  # ours is a duality gap
    assert defaults.items() <= ours.get_params().items()
    X, y = curved(40, n_classes=3)
    theirs.fit(X, y)
    ours.fit(X, y)
    fitted = [key for key in dir(theirs) if key.endswith("_") and not key.startswith("_")]
    for key in fitted:
        if hasattr(theirs, key):
            assert np.ndim(getattr(ours, key)) == np.ndim(getattr(theirs, key)), key


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
@pytest.mark.parametrize("store", [sp.csr_matrix, sp.csc_array])
def test_sparse_attributes_follow_the_configured_interface(interface, store):
    X, y = curved(40, n_classes=2)
    with sklearn.config_context(sparse_interface=interface):
        machines = [kind().fit(store(X), y) for kind in (fastlin.SVC, fastlin.SVR)]
        found = [model.support_vectors_ for model in machines]
        found.append(fastlin.KernelRidge().fit(store(X), y).X_fit_)
    assert {type(rows) for rows in found} == {
        sp.csr_matrix if interface == "spmatrix" else sp.csr_array
    }
    assert_array_equal(found[0].toarray(), X[machines[0].support_])


@each(KERNEL)
def test_a_few_rows_score_as_they_do_among_many(model):
    X, y = data_for(model)
    model.fit(X, y)
    assert_allclose(scores(model, X[:2]), scores(model, X)[:2], atol=1e-12)
    with pytest.raises(ValueError, match="NaN at row 0, column 5"):
        model.predict(X[:1] * [1, 1, 1, 1, 1, np.nan])


def test_more_free_coefficients_than_a_working_set_holds(monkeypatch):
    X = features(900, 20)
    expected = sklearn.svm.SVR(C=100, tol=1e-7).fit(X, response(X))
    for name, size in ("MOST_WORKING", 400), ("MOST_NEWCOMERS", 128), ("SAMPLED_FREE", 200):
        monkeypatch.setattr(decomposition, name, size)
    model = fastlin.SVR(C=100, tol=1e-7).fit(X, response(X))
    assert_allclose(model.predict(X + 0.1), expected.predict(X + 0.1), atol=1e-4)
