import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.linear_model
from models import data_for, each, scores
from numpy.testing import assert_allclose, assert_array_equal
from problems import PENALTIES, features, problem, response, text
from sklearn.base import clone, is_classifier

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
    assert fit.objective / best - 1 <= 0.025  # SGD stops while its steps are still noisy
    assert 1 - best / fit.objective <= fit.gap + 1e-9


@pytest.mark.parametrize("loss", ["squared_error", "huber", "epsilon_insensitive"])
def test_default_regressor_needs_no_scaling(loss):
    X, y = raw_table()
    score = fastlin.SGDRegressor(loss, penalty=None).fit(X, y).score(X, y)
    # SGD is noisy, and the robust losses do not aim at the best R².
    assert score >= fastlin.LinearRegression().fit(X, y).score(X, y) - 0.02


@pytest.mark.parametrize("loss", ["hinge", "log_loss", "modified_huber", "squared_hinge"])
def test_default_classifier_needs_no_scaling(loss):
    X, y = raw_table()
    y = y > np.median(y)
    exact = fastlin.LogisticRegression(C=1e4 / len(y)).fit(X, y)
    # SGD is noisy, and each loss draws a slightly different boundary.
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
    expected = np.linalg.solve(np.cov(X.T, ddof=0) + 30 * np.eye(8), (y - y.mean()) @ X / 2000)
    # The average of five noisy passes is good to a few percent of the largest coefficient.
    assert_allclose(model.fit(X, y).coef_, expected, atol=0.02 * np.abs(expected).max())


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
    # One noisy pass over the rows comes only near the optimum.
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


STREAMS = [
    fastlin.SGDRegressor(),
    fastlin.SGDClassifier(),
    fastlin.SGDClassifier(multi_class="ovo"),
]


def stream_data(model):
    X, y = data_for(fastlin.Ridge(), 300, 4)
    if is_classifier(model):
        return X, np.digitize(y, [-1, 1]), {"classes": [0, 1, 2]}
    return X, y, {}


@each(STREAMS)
@pytest.mark.parametrize("learning_rate", ["auto", "constant"])
@pytest.mark.parametrize("average", [False, True])
def test_a_late_level_is_a_column_that_was_zero_so_far(model, learning_rate, average):
    X, y, options = stream_data(model.set_params(learning_rate=learning_rate, average=average))
    towns = np.array(["hull"] * 100 + ["hull", "york"] * 50 + ["bath", "york"] * 50)
    frame = pd.DataFrame({"a": X[:, 0], "town": towns, "b": X[:, 1]})
    encoded, plain = np.c_[X[:, 0], towns[:, None] == np.unique(towns), X[:, 1]], clone(model)
    for rows in np.arange(300).reshape(3, -1):
        model.partial_fit(frame.iloc[rows], y[rows], **options)
        plain.partial_fit(encoded[rows], y[rows], **options)
    assert model.coef_names_.tolist() == ["a", "town=bath", "town=hull", "town=york", "b"]
    assert_allclose(scores(model, frame), scores(plain, encoded), atol=1e-9)


@each(STREAMS)
@pytest.mark.parametrize("options", [{}, {"average": True}, {"penalty": "l1"}], ids=str)
@pytest.mark.parametrize("way", ["assigned", "in place", "before any batch"])
def test_partial_fit_goes_on_from_the_attributes(model, options, way):
    X, y, classes = stream_data(model.set_params(learning_rate="constant", eta0=1e-10, **options))
    trained = clone(model).partial_fit(X, y, **classes)
    coef, intercept = np.full_like(trained.coef_, 3.0), np.full_like(trained.intercept_, -2.0)
    model = model if way == "before any batch" else trained
    if way == "in place":
        model.coef_[:], model.intercept_[:] = coef, intercept
    else:
        model.coef_, model.intercept_ = coef.copy(), intercept.copy()
    model.partial_fit(X, y, **classes)
    assert_allclose(model.coef_, coef, atol=1e-5)
    assert_allclose(model.intercept_, intercept, atol=1e-5)


def test_assigned_coefficients_outlast_columns_that_have_not_varied():
    X = np.c_[features(50, 1), np.zeros(50), np.full(50, 4.0)]
    model = fastlin.SGDRegressor(penalty=None).partial_fit(X, X @ [1, 2, 3] + 5)
    model.coef_, model.intercept_ = np.array([1.0, 2, 3]), np.array([5.0])
    assert_allclose(model.partial_fit(X, X @ [1, 2, 3] + 5).coef_, [1, 2, 3])


def test_assigned_coefficients_of_another_size_are_refused():
    model = fastlin.SGDRegressor().partial_fit([[0], [1]], [0, 1])
    model.coef_ = np.ones(2)
    with pytest.raises(ValueError, match="coef_ has 2 entries"):
        model.partial_fit([[0], [1]], [0, 1])


@each(STREAMS)
def test_a_batch_that_fails_leaves_no_trace(model):
    X, y, options = stream_data(model.set_params(learning_rate="constant", loss="squared_error"))
    frame = pd.DataFrame({"a": X[:, 0], "town": "bath"})
    calm = clone(model).partial_fit(frame, y, **options).partial_fit(frame, y)
    model.partial_fit(frame, y, **options)
    with pytest.raises(ValueError, match="diverged"):
        model.partial_fit(frame.assign(a=1e3 * frame.a, town="york"), y)
    assert_array_equal(model.partial_fit(frame, y).coef_, calm.coef_)


@pytest.mark.parametrize("loss", ["hinge", "modified_huber", "squared_hinge"])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [1, 1, 1, 0]),
        ([[1], [2], [3], [4], [5]], [0, 0, 0, 0, 1]),
        (np.indices((2, 2, 2)).reshape(3, -1).T, [0] * 7 + [1]),
        ([[0, 0], [1, 0], [0, 1]], [0, 1, 2]),
        (np.arange(20)[:, None], np.arange(20) > 15),
    ],
)
def test_a_few_separable_points_are_separated(loss, X, y):
    for seed in range(5):
        assert fastlin.SGDClassifier(loss, random_state=seed).fit(X, y).score(X, y) == 1


def test_a_few_points_that_cannot_be_separated_end_the_fit():
    model = fastlin.SGDClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert model.converged_
    assert model.n_iter_ < 300


@each(STREAMS)
@pytest.mark.parametrize(
    ("interface", "kind"), [("sparray", sp.csr_array), ("spmatrix", sp.csr_matrix)]
)
def test_sparse_coefficients(model, interface, kind):
    X, y, _ = stream_data(model)
    coef, expected = model.fit(X, y).coef_, scores(model, X)
    with sklearn.config_context(sparse_interface=interface):
        assert type(model.sparsify().coef_) is kind
        assert type(fastlin.GlobalLocalFeatures().fit_transform(X, groups=y)) is kind
    assert_allclose(scores(model, X), expected, strict=True)
    assert_array_equal(model.densify().coef_, coef, strict=True)
    assert_array_equal(
        model.sparsify().partial_fit(X, y).coef_, clone(model).fit(X, y).partial_fit(X, y).coef_
    )
