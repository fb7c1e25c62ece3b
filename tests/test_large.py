"""Inputs large enough for threads, samples, working sets and iterative solvers."""

import functools
import tracemalloc

import numpy as np
import oracle
import pytest
import scipy.optimize
import scipy.sparse as sp
from problems import LAYOUTS, features, response, text

import fastlin
from fastlin import losses, penalties

DATA = {
    "tall": lambda: features(60_000, 25),
    "square": lambda: features(1500, 400),
    "wide": lambda: features(200, 6000),
    "text": lambda: text(15_000, 8000),
}


@functools.cache
def data(kind):
    X = DATA[kind]()
    return X, response(X)


def targets(loss, y):
    return y if loss.is_of_residual else np.where(y > 0, 1.0, -1.0)


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic()], ids=repr)
@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_fit_meets_an_independent_gap(loss, kind, l1_ratio, is_transposed):
    X, y = data(kind)
    X = LAYOUTS[("C", "F", "csr", "csc")[2 * sp.issparse(X) + is_transposed]](X)
    y = targets(loss, y)
    alpha = 0.02 * np.abs((y - y.mean()) @ X).max() / len(y) if l1_ratio else 1 / len(y)
    penalty = penalties.ElasticNet(alpha, l1_ratio)
    fit = fastlin.solve(X, y, loss, penalty)
    tight = fastlin.solve(
        X, y, loss, penalty, tol=0, start=fit, solver="cd" if l1_ratio else "auto"
    )
    bound = oracle.lower_bound(X, y, loss, penalty, tight.coef, tight.intercept)
    reached = oracle.objective(X, y, loss, penalty, fit.coef, fit.intercept)
    assert fit.converged
    assert reached - bound <= (fit.gap + 1e-8) * reached


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("penalty", [penalties.L1(2e-3), penalties.L2(1e-3)], ids=["l1", "l2"])
@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic()], ids=repr)
def test_threads_change_no_bit(kind, penalty, loss):
    X, y = data(kind)
    one, three = (fastlin.solve(X, targets(loss, y), loss, penalty, n_threads=n) for n in (1, 3))
    np.testing.assert_array_equal(one.coef, three.coef)


def test_rare_class_and_rare_dummy_survive_sampling():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100_000, 6))
    X[:, 5] = np.arange(len(X)) % 9000 == 7
    y = -np.ones(len(X))
    y[np.argsort(X[:, 0] + rng.standard_normal(len(X)))[-13:]] = y[7] = 1
    fit = fastlin.solve(X, y, losses.Logistic())
    best = oracle.smooth_optimum(X, y, losses.Logistic())
    assert oracle.objective(X, y, losses.Logistic(), None, *fit[:2]) <= best * (1 + 1e-6)


def peak_memory(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic()], ids=repr)
def test_tall_dense_input_is_not_copied(layout, loss):
    X = LAYOUTS[layout](features(100_000, 100).astype(np.float32))
    y = targets(loss, response(X))
    assert peak_memory(lambda: fastlin.solve(X, y, loss, penalties.L1(1e-3))) < X.nbytes / 2


def test_memory_follows_the_non_zeros_of_a_very_wide_matrix():
    rng, width = np.random.default_rng(0), 2_000_000
    X = sp.csr_array(
        (rng.random(600), rng.integers(width, size=600), range(0, 601, 3)), (200, width)
    )
    y = rng.standard_normal(200)
    assert peak_memory(lambda: fastlin.solve(X, y, penalty=penalties.L1(1e-3))) < 3 * 8 * width


def test_weak_l1_quantile_on_wide_raw_sparse_data():
    rng = np.random.default_rng(0)
    X = sp.random_array((300, 5000), density=0.01, rng=rng) * 10 ** rng.uniform(-1, 2, 5000)
    y, penalty = rng.standard_normal(300), penalties.L1(5e-4)
    fit = fastlin.solve(X.tocsc(), y, losses.Quantile(0.3), penalty)
    identity = sp.eye_array(300)
    program = scipy.optimize.linprog(
        np.repeat([5e-4, 0.3 / 300, 0.7 / 300, 0], [10_000, 300, 300, 2]),
        A_eq=sp.hstack([X, -X, identity, -identity, np.tile([1, -1], (300, 1))]),
        b_eq=y,
    )
    assert fit.objective == pytest.approx(program.fun)


@pytest.mark.parametrize("n", [300, 700])
def test_ridge_by_a_tiled_factor_has_its_closed_form(n):
    X = np.random.default_rng(0).standard_normal((2 * n, n))
    expected = np.linalg.solve(X.T @ X + 1e-3 * np.eye(n), X.T @ np.sin(X[:, 0]))
    data = fastlin.Dataset(X)
    data.centred(None, False).gram()  # which makes the factor the cheapest route
    model = fastlin.Ridge(1e-3, fit_intercept=False).fit(data, np.sin(X[:, 0]))
    np.testing.assert_allclose(model.coef_, expected, atol=1e-10)


@pytest.mark.parametrize(
    "loss", [losses.Absolute(), losses.Hinge(), losses.SquaredHinge()], ids=repr
)
@pytest.mark.parametrize("penalty", [penalties.L1(1e-4), penalties.L2(1e-3)], ids=["l1", "l2"])
@pytest.mark.parametrize("bounds", [None, (0, np.inf)])
def test_weak_piecewise_fits_on_wide_data_with_repeated_rows(loss, penalty, bounds):
    X = features(50, 500)
    y = targets(loss, response(X))
    X[-5:] = X[:5]
    fit = fastlin.solve(X, y, loss, penalty, bounds=bounds)
    best = oracle.optimum(X, y, loss, penalty, bounds=bounds)
    assert fit.converged
    assert fit.objective == pytest.approx(best, rel=fit.gap + 1e-7)


def test_a_strong_hinge_moves_its_intercept_far():
    X, y = data("text")
    fit = fastlin.solve(
        X,
        y > np.quantile(y, 0.495),
        losses.Hinge(),
        penalties.L2(1.0),
        solver="dual_cd",
        max_iter=8,
    )
    assert fit.converged
    assert fit.intercept > 0.9


def test_a_path_whose_support_outgrows_its_gram_matrix():
    rng = np.random.default_rng(0)
    X = sp.random_array((6000, 3000), density=0.002, rng=rng, format="csc")
    y = X @ rng.standard_normal(3000) + rng.standard_normal(6000)
    path = fastlin.solve_path(X, y, penalty=penalties.L1(), alphas=15, eps=0.05)
    penalty, model = penalties.L1(path.alphas[-1]), (path.coefs[-1], path.intercepts[-1])
    bound = oracle.lower_bound(X, y, losses.Squared(), penalty, *model)
    assert bound == pytest.approx(path.objectives[-1], rel=2e-6)


@pytest.mark.parametrize("shape", [(330, 320), (400, 150)])
def test_squared_hinge_on_raw_classes_that_barely_separate(shape):
    X, loss, penalty = features(*shape), losses.SquaredHinge(), penalties.L2(1e-4)
    X, y = (X + 1) * np.geomspace(0.1, 100, shape[1]), targets(loss, response(X))
    fit = fastlin.solve(X, y, loss, penalty)
    assert fit.n_iter < 60
    assert fit.objective == pytest.approx(oracle.optimum(X, y, loss, penalty), rel=2e-6, abs=1e-9)


def test_interior_point_without_a_factor(monkeypatch):
    monkeypatch.setattr("fastlin.solvers.kinked.systems.LARGEST_FACTOR", 10)
    X, loss, penalty = features(400, 40), losses.Absolute(), penalties.L2(0.01)
    y = response(X)
    fit = fastlin.solve(X, y, loss, penalty, solver="interior_point")
    assert fit.objective == pytest.approx(oracle.optimum(X, y, loss, penalty))


@pytest.mark.parametrize("seed", range(8))
def test_uneven_weights_keep_the_zeros_of_a_wide_fit(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.standard_normal((30, 90)), 10 ** rng.uniform(0, 4, 30)
    fit = fastlin.solve(
        X, response(X), losses.Absolute(), penalties.ElasticNet(1e-3), sample_weight=weights
    )
    assert np.count_nonzero(fit.coef) < 60


@pytest.mark.parametrize("seed", range(4))
def test_noisy_or_keeps_a_cause_for_every_positive_row(seed):
    rng = np.random.default_rng(seed)
    X = sp.random_array((2000, 30_000), density=0.002, rng=rng, format="csc")
    y, weights = rng.random(2000) < 0.5, rng.exponential(size=2000)
    model = fastlin.NoisyOrClassifier(2e-5).fit(X, y, weights)
    assert model.converged_
    assert model.predict_proba(X)[y, 1].min() > 0
