import numpy as np
import oracle
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose
from problems import LAYOUTS, features, problem, response, text
from sklearn.datasets import load_diabetes

import fastlin
from fastlin import losses, penalties


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic()], ids=repr)
@pytest.mark.parametrize("shape", [(80, 8), (40, 200)])
@pytest.mark.parametrize("layout", ["C", "csr"])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_each_point_is_the_optimum(loss, shape, layout, l1_ratio):
    X, y = problem(loss, *shape)
    path = fastlin.solve_path(LAYOUTS[layout](X), y, loss, penalties.ElasticNet(1, l1_ratio), 13)
    assert path.converged.all()
    for alpha, fit in list(zip(path.alphas, path, strict=True))[::4]:
        penalty = penalties.ElasticNet(alpha, l1_ratio)
        reached = oracle.objective(X, y, loss, penalty, fit.coef, fit.intercept)
        assert reached <= oracle.optimum(X, y, loss, penalty) * (1 + 1e-6)


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic()], ids=repr)
def test_grid_starts_where_the_first_feature_enters(loss):
    X, y = problem(loss)
    weights = np.array([0, *np.linspace(0.5, 2, 7)])
    options = {"sample_weight": np.arange(60) % 4, "offset": X[:, 1] / 3}
    path = fastlin.solve_path(X, y, loss, penalties.L1(weights=weights), 2, eps=0.999, **options)
    assert_allclose(path.coefs[0, 1:], 0, atol=1e-9)
    assert np.abs(path.coefs[1, 1:]).max() > 1e-6


def test_long_sparse_path_matches_single_fits():
    X = text(6000, 3000)
    y = response(X)
    path = fastlin.solve_path(X, y, alphas=40, eps=0.01)
    for index in 10, 39:
        single = fastlin.solve(X, y, penalty=penalties.L1(path.alphas[index]))
        assert path.objectives[index] == pytest.approx(single.objective, rel=1e-6)


def test_diabetes_entry_order():
    # Efron, Hastie, Johnstone and Tibshirani (2004), Least Angle Regression.
    coefs = fastlin.solve_path(*load_diabetes(return_X_y=True), alphas=400).coefs
    order = np.argsort((coefs != 0).argmax(axis=0)) + 1
    assert [*order[:4], order[-1]] == [3, 9, 4, 7, 1]


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
@pytest.mark.parametrize("positive", [False, True])
def test_scikit_learn_signatures(name, positive):
    X = features()
    arguments, options = (X, response(X)), {"alphas": 10, "positive": positive, "tol": 1e-13}
    found = getattr(fastlin, name)(*arguments, **options)
    expected = getattr(sklearn.linear_model, name)(*arguments, **options)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("path", [fastlin.lasso_path, fastlin.enet_path])
def test_ways_to_size_the_grid(path):
    X = features()
    ways = {}, {"alphas": None}, {"n_alphas": 7}, {"alphas": 7, "do_screening": False}
    assert [len(path(X, response(X), **way)[0]) for way in ways] == [100, 100, 7, 7]


def test_callback_ends_the_path():
    X = features()
    path = fastlin.solve_path(X, response(X), callback=lambda fit: np.count_nonzero(fit.coef) > 2)
    assert np.count_nonzero(path.coefs, axis=1)[-2:].tolist() == [2, 3]
