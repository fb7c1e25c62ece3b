"""Kernels on columns far from zero, against kernel matrices held in 200 digits."""

import cvxpy as cp
import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.special
from models import KERNEL, each, scores
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import fastlin
from fastlin.kernel import decimals, nystrom, polynomial

N_NEW = 8
MODELS = [*KERNEL, fastlin.KernelRidge()]
long = np.frompyfunc(mpmath.mpf, 1, 1)


@pytest.fixture(autouse=True)
def _many_digits():
    with mpmath.workdps(200):
        yield


def outlying_rows(model, centre, n=48, noise=1.0):
    """Rows to fit, their y and weights, and new rows."""
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((n + N_NEW, len(centre)))
    y = (Z[:, 0] ** 2 + Z[:, -1] - 1 + noise * rng.standard_normal(len(Z)))[:n]
    X = Z + centre
    return X[:n], 1 * (y > 0) if is_classifier(model) else y, 1.0 + np.arange(n) % 3, X[n:]


def long_kernel(model, A, B):
    products = long(A) @ long(B).T
    if model.kernel == "linear":
        return products
    return (products * model.gamma + model.coef0) ** model.degree


def cholesky(table, candidates):
    """Features of all rows for the span of the candidates, the largest first."""
    rest, columns, least = table.diagonal().copy(), [], 1e-80
    while rest[pivot := max(candidates, key=rest.__getitem__)] > least:
        column = table[pivot] - sum(other * other[pivot] for other in columns)
        columns.append(column / mpmath.sqrt(rest[pivot]))
        rest -= columns[-1] ** 2
    return np.column_stack(columns)


def exact_features(model, X, new):
    """Rounded only once they are far from collinear, with each other and with the intercept."""
    rows = np.vstack([X, new])
    table = long_kernel(model, rows, rows)
    if model.n_components:
        features = cholesky(table, model.support_)
        table = features @ features.T
    if getattr(model, "fit_intercept", True):
        table = table - table[0] - table[:, :1] + table[0, 0]
    return cholesky(table, range(len(X))).astype(float)


def row_losses(model, y, z, xp):
    if isinstance(model, fastlin.SVC):
        return xp.maximum(1 - xp.multiply(2 * y - 1, z), 0)
    if isinstance(model, fastlin.SVR):
        return xp.maximum(xp.abs(y - z) - model.epsilon, 0)
    if isinstance(model, fastlin.KernelRidge):
        return xp.square(y - z) / 2
    margins = xp.multiply(2 * y - 1, z)
    return cp.logistic(-margins) if xp is cp else np.logaddexp(0, -margins)


def optimum(model, X, y, weights, new):
    """The documented objective at C = alpha = 1, and the scores of the new rows."""
    features = exact_features(model, X, new)
    sizes = np.maximum(np.abs(features).max(axis=0), 1)
    coef, intercept = cp.Variable(len(sizes)), cp.Variable()
    z = features / sizes @ coef + intercept * float(getattr(model, "fit_intercept", True))
    total = weights @ row_losses(model, y, z[: len(y)], cp) + cp.sum_squares(coef / sizes) / 2
    cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    factor = {fastlin.KernelRidge: 2, fastlin.KernelLogisticRegression: 1 / weights.sum()}
    return factor.get(type(model), 1) * total.value, z.value[len(y) :]


def assert_optimal(model, X, y, weights, new, store=np.asarray):
    model.fit(store(X), y, weights)
    best, expected = optimum(model, X, y, weights, new)
    assert model.converged_
    assert model.objective_ == pytest.approx(best, rel=1e-6)
    assert model.objective_ * (1 - model.gap_) <= best * (1 + 1e-8)
    assert_allclose(scores(model, store(new)), expected, rtol=5e-5, atol=5e-5)


@each(MODELS)
@pytest.mark.parametrize("n_components", [None, 5])
@pytest.mark.parametrize(
    ("centre", "degree", "gamma", "coef0"),
    [
        ([100, 100], 3, 0.5, 0),
        ([2020, 0], 4, 1.0, 1),
        ([2020], 5, 1.0, 1),
        ([1e4, -3e4, 5], 2, 0.01, 50),
        ([1e6, 1e6], 5, 2.0, 0),
        ([1.7e9, 2020], 2, 1.0, 1),
    ],
)
def test_polynomial_kernel_reaches_the_optimum(model, centre, degree, gamma, coef0, n_components):
    model.set_params(kernel="poly", degree=degree, gamma=gamma, coef0=coef0)
    assert_optimal(
        model.set_params(n_components=n_components), *outlying_rows(model, centre, noise=3)
    )


@each(MODELS)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_components", [None, 9])
def test_whole_years_beside_dummies(model, store, n_components):
    X, y, weights, new = outlying_rows(model, [2020, 0, 0], n=60, noise=3)
    X, new = (np.c_[rows[:, 0].round(), rows[:, 1:] > 0.5] for rows in (X, new))
    model.set_params(kernel="poly", degree=3, gamma=0.3, coef0=1, n_components=n_components)
    assert_optimal(model, X, y, weights, new, store)


@each(MODELS)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_components", [None, 12])
def test_too_many_monomials_to_write_out(model, store, n_components, monkeypatch, tmp_path):
    monkeypatch.setattr(polynomial, "FEW_MONOMIALS", 0)
    X, y, weights, new = outlying_rows(model, [1e6] * 3 + [0] * 12, n=40)
    X[-1] = X[0]
    model.set_params(kernel="poly", degree=2, gamma=0.05, coef0=1, n_components=n_components)
    assert_optimal(model, X, y, weights, new, store)
    fastlin.save(model, tmp_path / "model")
    assert_array_equal(scores(fastlin.load(tmp_path / "model"), new), scores(model, new))


def long_ridge(model, X, y, new):
    """Predictions from the bordered system."""
    system = np.pad(long_kernel(model, X, X) + model.alpha * np.eye(len(X)), (0, 1))
    system[-1, :-1] = system[:-1, -1] = mpmath.mpf(model.fit_intercept)
    system[-1, -1] = mpmath.mpf(not model.fit_intercept)
    *coef, intercept = mpmath.lu_solve(system.tolist(), [*y, 0])
    return (long_kernel(model, new, X) @ coef + intercept).astype(float), np.array(coef, float)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("coef0", [0, 1, -2])
@pytest.mark.parametrize(("p", "degree"), [(1, 5), (2, 3), (4, 5), (30, 4)])
def test_ridge_solves_its_system(p, degree, coef0, fit_intercept):
    model = fastlin.KernelRidge(
        0.5, kernel="poly", degree=degree, gamma=0.25, coef0=coef0, fit_intercept=fit_intercept
    )
    X, y, _, new = outlying_rows(model, 1e4 * np.arange(1, p + 1), n=35)
    expected, coef = long_ridge(model, X, y, new)
    assert model.fit(X, np.c_[y, -y]).converged_
    assert_allclose(model.predict(new), np.c_[expected, -expected], rtol=1e-8, atol=1e-8)
    assert_allclose(model.dual_coef_[:, 0], coef, atol=1e-8)


@pytest.mark.parametrize(("kernel", "degree"), [("linear", 1), ("poly", 3)])
def test_unpenalised_ridge_is_least_squares(kernel, degree):
    model = fastlin.KernelRidge(0, kernel=kernel, degree=degree, fit_intercept=True)
    X, y, _, new = outlying_rows(model, [1e7])
    expected = np.polynomial.Polynomial.fit(X[:, 0] - 1e7, y, degree)(new[:, 0] - 1e7)
    assert_allclose(model.fit(X, y).predict(new), expected, atol=1e-7)


def test_separable_classes_get_the_widest_margin():
    model = fastlin.SVC(kernel="poly", degree=5, gamma=1.0, coef0=1)
    X, y, _, new = outlying_rows(model, [1e5, 1e5], noise=0)
    features, norm = exact_features(model.fit(X, y), X, new), np.sqrt(2 * model.objective_)
    sizes = np.maximum(np.abs(features).max(axis=0), 1 / norm)
    coef = cp.Variable(len(sizes))
    z = features / sizes @ coef + cp.Variable()
    margins = cp.multiply(2 * y - 1, z[: len(y)])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(coef / (sizes * norm))), [margins >= 1])
    assert problem.solve(cp.CLARABEL) == pytest.approx(1, rel=1e-6)
    assert_allclose(model.decision_function(new), z.value[len(y) :], rtol=1e-5, atol=1e-5)


def test_separable_classes_get_the_logistic_optimum():
    model = fastlin.KernelLogisticRegression(kernel="poly", degree=5, gamma=1.0, coef0=1, tol=1e-11)
    X, y, _, _ = outlying_rows(model, [1e5, 1e5], noise=0)
    signs, z = 2 * y - 1, model.fit(X, y).decision_function(X)
    pulls = signs * scipy.special.expit(-signs * z)
    # At the optimum the gradient vanishes along the model itself: pulls·z = ‖f‖².
    norm = 2 * (len(y) * model.objective_ - np.logaddexp(0, -signs * z).sum())
    assert pulls @ z == pytest.approx(norm, rel=1e-4, abs=0)
    assert (signs * z).min() > 40


@pytest.mark.parametrize("kind", [fastlin.SVC, fastlin.KernelLogisticRegression])
@pytest.mark.parametrize("n_components", [None, 6])
def test_many_classes_match_the_kernel_matrix_where_it_has_digits(kind, n_components, monkeypatch):
    X, y, weights, new = outlying_rows(fastlin.SVR(), [8, 9], n=90, noise=2)
    labels, weights = np.digitize(y, [-1, 1]), weights - 1
    model = kind(kernel="poly", degree=2, gamma=0.2, coef0=1, n_components=n_components)
    fits = []
    for limit in np.inf, 0:
        for name in "NYSTROM_STIFFNESS", "CHEAP_STIFFNESS":
            monkeypatch.setattr(f"fastlin.kernel.stiffness.{name}", limit)
        fits.append(clone(model).fit(X, labels, weights))
    plain, expanded = fits
    assert "_expanded" in vars(expanded).keys() - vars(plain).keys()
    assert expanded.objective_ == pytest.approx(plain.objective_)
    assert_array_equal(expanded.support_, plain.support_)
    assert_allclose(scores(expanded, new), scores(plain, new), atol=1e-5)
    del expanded._expanded  # its public attributes are the same model
    assert_allclose(scores(expanded, new), scores(plain, new), atol=1e-5)


@each(MODELS)
def test_unstored_features_of_an_expansion(model, monkeypatch):
    X, y, _, _ = outlying_rows(model, [2020, 100, 0], n=6000)
    model.set_params(kernel="poly", gamma=1.0, n_components=8)
    stored = clone(model).fit(X, y)
    monkeypatch.setattr(nystrom, "STORED_ENTRIES", 40_000)
    assert model.fit(X, y).objective_ == pytest.approx(stored.objective_, rel=1e-4)


def huge_beside_a_dummy(model):
    X, y, weights, new = outlying_rows(model, [1e9, 0, 0], n=120, noise=3)
    for rows in X, new:
        rows[:, 1] = rows[:, 1] > 0  # its powers are all alike, yet huge
    model.set_params(kernel="poly", degree=4, gamma=1.0, coef0=1)
    return X, y, weights, new


@each(MODELS)
@pytest.mark.parametrize(("n_components", "store"), [(None, np.asarray), (15, sp.csr_array)])
def test_products_that_are_collinear_beyond_float64(model, n_components, store, tmp_path):
    X, y, weights, new = huge_beside_a_dummy(model.set_params(n_components=n_components))
    assert_optimal(model, X, y, weights, new, store)
    fastlin.save(model, tmp_path / "model")
    assert_array_equal(scores(fastlin.load(tmp_path / "model"), new), scores(model, new))


@pytest.mark.parametrize("kind", [fastlin.SVC, fastlin.KernelLogisticRegression])
@pytest.mark.parametrize("n_components", [None, 6])
def test_many_classes_in_decimals_match_the_expansion(kind, n_components, monkeypatch):
    X, y, weights, new = outlying_rows(fastlin.SVR(), [2020, 100], n=90, noise=2)
    labels = np.digitize(y, [-1, 1])
    model = kind(kernel="poly", degree=3, gamma=1.0, coef0=1, n_components=n_components)
    expanded = clone(model).fit(X, labels, weights - 1)
    monkeypatch.setattr("fastlin.kernel.expanded.Span._neglected", lambda *_: np.inf)
    assert all(model.fit(X, labels, weights - 1)._expanded["in_decimals"])
    assert model.objective_ == pytest.approx(expanded.objective_, rel=1e-5)
    assert_allclose(model.intercept_, expanded.intercept_, rtol=1e-4)
    # A constant that is added to every class's score changes no probability.
    assert_allclose(np.diff(scores(model, new)), np.diff(scores(expanded, new)), atol=1e-5)


@each(MODELS)
def test_too_much_for_long_decimals_is_not_certified(model, monkeypatch):
    monkeypatch.setattr(decimals, "MOST_PRODUCTS", 0)
    X, y, _, _ = huge_beside_a_dummy(model)
    with pytest.warns(fastlin.ConvergenceWarning, match="float64"):
        model.fit(X, y)
    assert not model.converged_


@each(KERNEL)
def test_a_degree_too_high_to_expand_is_refused_on_a_nystrom_basis(model):
    X, y, _, _ = outlying_rows(model, [20, 20])
    with pytest.raises(ValueError, match="Centre"):
        model.set_params(kernel="poly", degree=31, gamma=0.01, n_components=5).fit(X, y)


@each(KERNEL, lambda model: not isinstance(model, fastlin.KernelRidge))
def test_an_indefinite_kernel_is_not_certified(model):
    X, y, _, _ = outlying_rows(model, [2020, 2020], n=200)
    with pytest.warns(fastlin.ConvergenceWarning, match="indefinite"):
        model.set_params(kernel="poly", degree=5, gamma=1.0, coef0=-1).fit(X, y)
    assert not model.converged_


@each(KERNEL)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("options", [{"kernel": "linear"}, {}, {"n_components": 10}])
@pytest.mark.parametrize("shift", [1e4, 1.7e9])
def test_a_shift_changes_neither_linear_nor_rbf_models(model, store, options, shift):
    X, y, weights, new = outlying_rows(fastlin.SVR(), [shift, shift], n=90)
    y = np.digitize(y, [-1, 1]) if is_classifier(model) else y
    near = clone(model.set_params(gamma="scale", **options)).fit(X - shift, y, weights)
    model.set_params(gamma=near._gamma).fit(store(X), y, weights)
    assert model.objective_ == pytest.approx(near.objective_)
    assert_allclose(scores(model, store(new)), scores(near, new - shift), atol=1e-4)
    assert_allclose(scores(model, new[:1]), scores(near, new[:1] - shift), atol=1e-4)
