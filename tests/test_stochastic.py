import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from problems import PENALTIES, features, problem, response, text

import fastlin
from fastlin import losses


def raw_table(n=6000):
    """Natural units, a rare dummy and a timestamp, with the rows sorted by y."""
    X = features(n, 7)
    y = response(X)
    X = X * [1e5, 1, 1e-3, 100, 1e9, 1, 1] + [2e5, 40, 0, 0, 1.6e12, 0, 0]
    X[:, 6] = np.arange(n) % 1000 == 0
    return X[y.argsort()], 1e4 * np.sort(y) + 1e6


@pytest.mark.parametrize("loss", oracle.LOSSES, ids=repr)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_every_loss_and_penalty_gets_close_with_a_true_gap(loss, penalty):
    X, y = problem(loss, 3000)
    best = fastlin.solve(X, y, loss, PENALTIES[penalty]).objective
    fit = fastlin.solve(X, y, loss, PENALTIES[penalty], solver="sgd")
    assert fit.objective / best - 1 <= 0.025
    assert 1 - best / fit.objective <= fit.gap + 1e-9


@pytest.mark.parametrize("loss", ["squared_error", "huber", "epsilon_insensitive"])
def test_default_regressor_needs_no_scaling(loss):
    X, y = raw_table()
    score = fastlin.SGDRegressor(loss, penalty=None).fit(X, y).score(X, y)
    assert score >= fastlin.LinearRegression().fit(X, y).score(X, y) - 0.02


@pytest.mark.parametrize("loss", ["hinge", "log_loss", "modified_huber", "squared_hinge"])
def test_default_classifier_needs_no_scaling(loss):
    X, y = raw_table()
    y = y > np.median(y)
    exact = fastlin.LogisticRegression(C=1e4 / len(y)).fit(X, y)
    assert fastlin.SGDClassifier(loss).fit(X, y).score(X, y) >= exact.score(X, y) - 0.02


@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet", None])
@pytest.mark.parametrize("average", [False, True, 500])
@pytest.mark.parametrize("learning_rate", ["auto", "invscaling"])
def test_dense_and_sparse_give_the_same_model(penalty, average, learning_rate):
    X = features(300, 70, density=0.2)
    X[:, 0] += 5
    y = response(X)
    options = {"penalty": penalty, "alpha": 0.01, "average": average, "max_iter": 4, "tol": None}
    dense, sparse = (
        fastlin.SGDRegressor(learning_rate=learning_rate, **options).fit(store(X), y)
        for store in (np.asfortranarray, sp.csc_array)
    )
    assert_allclose(dense.coef_, sparse.coef_, atol=1e-9)


@pytest.mark.parametrize("learning_rate", ["constant", "invscaling", "adaptive"])
@pytest.mark.parametrize("average", [False, True])
def test_named_schedules_take_the_textbook_steps(learning_rate, average):
    X, y = problem(losses.Squared())
    options = {"learning_rate": learning_rate, "average": average, "penalty": None}
    options |= {"shuffle": False, "max_iter": 3, "tol": None}
    expected = sklearn.linear_model.SGDRegressor(**options).fit(X, y)
    assert_allclose(fastlin.SGDRegressor(**options).fit(X, y).predict(X), expected.predict(X))


def test_strong_ridge_at_a_constant_rate_does_not_overflow():
    X, y = problem(losses.Squared(), 2000)
    model = fastlin.SGDRegressor(
        alpha=30, learning_rate="constant", max_iter=5, tol=None, average=True
    )
    assert_allclose(model.fit(X, y).coef_, fastlin.Ridge(30 * 2000).fit(X, y).coef_, atol=0.01)


def test_l1_gives_exact_zeros():
    X = text(5000, 2000)
    coef = fastlin.SGDRegressor(penalty="l1", alpha=1e-3).fit(X, response(X)).coef_
    assert 5 <= np.count_nonzero(coef) < 200


def test_a_chosen_schedule_that_diverges_says_so():
    X, y = problem(losses.Squared())
    with pytest.raises(ValueError, match="diverged"):
        fastlin.SGDRegressor(learning_rate="constant").fit(100 * X, y)


@pytest.mark.parametrize("batch", [1, 50, 2000])
def test_stream_learns_in_constant_memory(batch):
    X, y = raw_table(2000)
    y, model, sizes = y > np.median(y), fastlin.SGDClassifier("log_loss"), set()
    for rows in np.random.default_rng(0).permutation(2000).reshape(-1, batch):
        model.partial_fit(X[rows], y[rows], classes=[False, True])
        sizes.add(len(pickle.dumps(model)) // 100)
    assert len(sizes) <= 2
    assert model.score(X, y) >= fastlin.LogisticRegression(C=5).fit(X, y).score(X, y) - 0.03


def test_early_stopping_and_threads():
    X, y = problem(losses.Hinge(), 50_000)
    one, two = (fastlin.SGDClassifier(early_stopping=True, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.coef_, two.coef_)
    assert one.t_ == 1 + 45_000 * one.n_iter_


def test_global_and_local_features():
    frame = pd.DataFrame({"a": [1.0, 2, 0], "user": ["ann", "bo", "ann"], "b": [0.0, 3, 4]})
    transformer = fastlin.GlobalLocalFeatures("user", local_scale=0.5)
    expected = [[1, 0, 0.5, 0, 0, 0], [2, 3, 0, 0, 1, 1.5], [0, 4, 0, 2, 0, 0]]
    assert_array_equal(transformer.fit_transform(frame).toarray(), expected)
    assert transformer.get_feature_names_out()[[1, 3]].tolist() == ["b", "b[ann]"]
    assert_array_equal(transformer.transform(frame.assign(user="new")).toarray()[:, 2:], 0)


def test_only_pairs_that_occur_get_a_column():
    X = text(100_000, 50_000, per_row=3)
    out = fastlin.GlobalLocalFeatures().fit_transform(X, groups=np.arange(100_000))
    assert (out.nnz, out.shape[1]) == (2 * X.nnz, 50_000 + X.nnz)
