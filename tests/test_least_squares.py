"""Accuracy of least squares: published values, exact arithmetic, and least norm."""

import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from problems import LAYOUTS, features, response
from statsmodels.datasets import longley

import fastlin


def digits(model, expected):
    found = np.append(model.intercept_, model.coef_)
    return -np.log10(np.max(np.abs(found / np.asarray(expected, float) - 1)) + 1e-17)


def test_longley():
    # The certified values of the NIST Statistical Reference Datasets.
    certified = [
        -3482258.63459582, 15.0618722713733, -0.035819179292591, -2.02022980381683,
        -1.03322686717359, -0.0511041056535807, 1829.15146461355,
    ]  # fmt: skip
    table = longley.load_pandas()
    assert digits(fastlin.LinearRegression().fit(table.exog, table.endog), certified) >= 13


@pytest.mark.parametrize("ratio", [1.0, 0.1])
def test_wampler_polynomials(ratio):
    X, coef = np.vander(np.arange(21.0), 6, increasing=True), ratio ** np.arange(6)
    assert digits(fastlin.LinearRegression().fit(X[:, 1:], X @ coef), coef) >= 11


@pytest.mark.parametrize("repeats", [1, 400])
def test_polynomial_of_degree_ten_matches_exact_arithmetic(repeats):
    x = np.linspace(-8.8, -3.1, 82)
    X, y = np.vander(x, 11, increasing=True), np.tanh(x + 6) + np.cos(40 * x) / 100
    with mpmath.workdps(80):
        exact = list(mpmath.qr_solve(mpmath.matrix(X), mpmath.matrix(y))[0])
    model = fastlin.LinearRegression().fit(np.tile(X[:, 1:], (repeats, 1)), np.tile(y, repeats))
    assert digits(model, exact) >= 6


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(50, 8), (20, 70), (3000, 12), (150, 2000)])
def test_rank_deficient_fit_has_least_norm(shape, layout):
    X = features(*shape)
    X[:, 1], X[:, 2], X[:, 3] = 3 * X[:, 0], 7.0, X[:, 4] - X[:, 5]
    y, centred = response(X), X - X.mean(axis=0)
    model = fastlin.LinearRegression().fit(LAYOUTS[layout](X), y)
    assert_allclose(model.coef_, np.linalg.pinv(centred, 1e-11) @ y, atol=1e-8)
    if layout in "CF":
        assert model.rank_ == np.linalg.matrix_rank(centred)
        assert_allclose(model.singular_, np.linalg.svdvals(centred), atol=1e-6)


@pytest.mark.parametrize("shape", [(300, 20), (40, 500)])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_ridge_on_many_targets_has_its_closed_form(shape, layout):
    X, alphas = features(*shape), np.geomspace(0.1, 100, 40)
    Y, centred = np.stack([response(X, seed) for seed in range(40)], axis=1), X - X.mean(axis=0)
    u, s, vt = np.linalg.svd(centred, full_matrices=False)
    expected = (Y.T @ u * s / (s**2 + alphas[:, None])) @ vt
    model = fastlin.Ridge(alphas).fit(layout(X), Y)
    assert_allclose(model.coef_, expected, atol=1e-8)
    assert_allclose(model.predict(layout(X)), centred @ expected.T + Y.mean(axis=0), atol=1e-7)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array, sp.csc_array])
def test_full_one_hot_columns_on_many_rows(store):
    rng = np.random.default_rng(0)
    X = np.hstack(
        [rng.normal(size=(50_000, 1)), *(np.eye(k)[rng.integers(0, k, 50_000)] for k in (20, 3))]
    )
    y = X[:, 0] + rng.normal(size=len(X))
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), 1e-9)[0]
    assert_allclose(fastlin.solve(store(X), y).coef, expected, atol=1e-9)
