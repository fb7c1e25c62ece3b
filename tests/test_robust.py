"""Kinked losses at scale, Huber's scale, and the high-breakdown searches."""

import itertools

import cvxpy as cp
import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from models import SEARCHES, each
from numpy.testing import assert_allclose
from problems import PENALTIES, features, problem, response, text
from scipy.optimize import linprog
from sklearn.tree import DecisionTreeRegressor
from statsmodels.datasets import stackloss

import fastlin
from fastlin import losses, penalties

STACKLOSS = stackloss.load_pandas().exog.to_numpy(), stackloss.load_pandas().endog.to_numpy()


def test_stackloss_lad():
    # Brownlee's (1965) data. The digits are those of R's quantreg.
    model = fastlin.LADRegressor().fit(*STACKLOSS)
    expected = [-39.68985507, 0.83188406, 0.57391304, -0.06086957]
    assert_allclose([model.intercept_, *model.coef_], expected, atol=5e-9)


@pytest.mark.parametrize("quantile", [0.01, 0.5, 0.75])
@pytest.mark.parametrize("seed", range(5))
def test_small_fit_with_ties_lands_on_a_vertex(quantile, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 3, (24, 3)).astype(float), rng.integers(0, 4, 24).astype(float)
    model = fastlin.QuantileRegressor(quantile=quantile, alpha=0).fit(X, y)
    tight = np.abs(y - model.predict(X)) < 1e-12
    assert np.linalg.matrix_rank(np.column_stack([X, np.ones(24)])[tight]) == 4
    dual = linprog(
        -y, A_eq=np.vstack([X.T, np.ones(24)]), b_eq=np.zeros(4), bounds=(quantile - 1, quantile)
    )
    assert model.objective_ == pytest.approx(-dual.fun / 24, abs=1e-13)


def awkward(kind, loss, n=20_000):
    rng, X = np.random.default_rng(0), features(n, 6)
    y = response(X)
    if kind == "sorted_heteroscedastic":
        X = np.exp(X[X[:, 0].argsort()])
        y = X[:, 0] * (1 + rng.standard_normal(n)) - 1
    elif kind == "ties":
        X, y = np.round(X), np.round(y)
    elif kind == "rank_deficient_rare":
        X[:, 1], X[:, 5] = X[:, 0], np.arange(n) % 7000 == 5
    return X, y if loss.is_of_residual else np.where(y > 0, 1.0, -1.0)


@pytest.mark.parametrize(
    "loss",
    [losses.Absolute(), losses.Quantile(0.01), losses.EpsilonInsensitive(0.3), losses.Hinge()],
    ids=repr,
)
@pytest.mark.parametrize("kind", ["plain", "sorted_heteroscedastic", "ties", "rank_deficient_rare"])
@pytest.mark.parametrize(
    ("penalty", "store"), [("none", np.asarray), ("l1", sp.csr_array), ("l2", np.asarray)]
)
def test_tall_fit_agrees_with_the_fit_to_merged_rows(loss, kind, penalty, store):
    X, y = awkward(kind, loss, 2000)
    counts = np.random.default_rng(1).integers(5, 16, len(y))
    few = fastlin.solve(X, y, loss, PENALTIES[penalty], sample_weight=counts)
    many = fastlin.solve(
        store(X.repeat(counts, axis=0)), y.repeat(counts), loss, PENALTIES[penalty]
    )
    assert many.objective == pytest.approx(few.objective, rel=many.gap + 1e-9, abs=1e-12)


def test_tall_lad_against_a_linear_program():
    X, y = awkward("sorted_heteroscedastic", losses.Absolute(), 8000)
    dual = linprog(-y, A_eq=np.vstack([X.T, np.ones(len(y))]), b_eq=np.zeros(7), bounds=(-1, 1))
    assert fastlin.LADRegressor().fit(X, y).objective_ == pytest.approx(
        -dual.fun / len(y), rel=1e-6
    )


@pytest.mark.parametrize(
    "loss", [losses.Hinge(), losses.SquaredHinge(), losses.Absolute(), losses.Huber(0.7)], ids=repr
)
@pytest.mark.parametrize(
    "penalty", [penalties.L2(1e-3), penalties.L2(1e-5), penalties.L1(2e-3)], ids=repr
)
def test_sparse_fit_against_cvxpy(loss, penalty):
    X = text(1100, 700, per_row=25)
    y = response(X) if loss.is_of_residual else np.sign(response(X))
    w, b = cp.Variable(700), cp.Variable()
    size = cp.norm1(w) if penalty.l1_ratio else cp.sum_squares(w) / 2
    total = cp.sum(oracle.LOSSES[loss][1](y, X @ w + b)) / len(y) + penalty.alpha * size
    best = oracle.minimum(total)
    fit = fastlin.solve(X, y, loss, penalty)
    assert (
        oracle.objective(X, y, loss, penalty, *fit[:2]) - best <= (fit.gap + 1e-7) * fit.objective
    )


@pytest.mark.parametrize("epsilon", [1.0, 1.35, 3.0])
@pytest.mark.parametrize("alpha", [0.0, 5.0])
@pytest.mark.parametrize("shape", [(60, 8), (14, 8)])
def test_huber_with_its_scale(epsilon, alpha, shape):
    X, y = problem(losses.Squared(), *shape)
    y[:3] += 30
    weights, model = 1 + np.arange(len(y)) % 3, fastlin.HuberRegressor(epsilon=epsilon, alpha=alpha)
    w, b, scale, inner = (
        cp.Variable(8),
        cp.Variable(),
        cp.Variable(nonneg=True),
        cp.Variable(len(y)),
    )
    total = weights.sum() * scale + cp.quad_over_lin(cp.multiply(np.sqrt(weights), inner), scale)
    total += 2 * epsilon * weights @ cp.abs(y - X @ w - b - inner) + alpha * cp.sum_squares(w)
    best = oracle.minimum(total)
    assert model.fit(X, y, weights).objective_ == pytest.approx(best, rel=model.gap_ + 1e-7)


def test_stackloss_trimmed():
    # The subset and the outliers are those of R's robustbase.
    model = fastlin.LeastTrimmedSquares().fit(*STACKLOSS)
    X, y = STACKLOSS
    best = np.argsort(np.abs(y - X @ model.raw_coef_ - model.raw_intercept_))[: model.h_]
    assert sorted(best + 1) == [5, 6, 7, 8, 9, 10, 11, 12, 15, 16, 17, 18, 19]
    assert_allclose(
        [model.intercept_, *model.coef_], [-37.6525, 0.7977, 0.5773, -0.0671], atol=5e-5
    )


@pytest.mark.parametrize("p", [1, 2])
def test_small_searches_match_enumeration(p):
    X, y = problem(losses.Squared(), 11, p, density=1)
    design, h = np.column_stack([X, np.ones(11)]), (11 + p + 2) // 2
    subsets = [list(rows) for rows in itertools.combinations(range(11), h)]
    trimmed = min(np.linalg.lstsq(design[rows], y[rows])[1][0] for rows in subsets)

    def half_width(rows):
        sides = np.column_stack([np.vstack([design[rows], -design[rows]]), -np.ones(2 * h)])
        return linprog(
            np.eye(p + 2)[-1], sides, np.append(y[rows], -y[rows]), bounds=(None, None)
        ).fun

    assert fastlin.LeastTrimmedSquares().fit(X, y).objective_ == pytest.approx(trimmed)
    assert fastlin.LeastMedianOfSquares().fit(X, y).objective_ == pytest.approx(
        min(map(half_width, subsets)) ** 2
    )


@each(SEARCHES)
@pytest.mark.parametrize(("n", "p"), [(100, 1), (400, 5), (4000, 15)])
def test_forty_percent_of_bad_leverage_points(model, n, p):
    rng = np.random.default_rng(0)
    X, is_bad = rng.standard_normal((n, p)), np.arange(n) < 0.4 * n
    y = X.sum(axis=1) + 2 + 0.1 * rng.standard_normal(n)
    X[is_bad, 0] += 10
    model.fit(X, y)
    standard_error = 0.1 / np.sqrt(0.6 * n)  # of least squares on the good rows
    assert_allclose([*model.coef_, model.intercept_ - 1], 1, atol=4 * standard_error)
    assert not model.inlier_mask_[is_bad].any()
    assert model.scale_ == pytest.approx(0.1, rel=0.15)  # an estimate, from as few as 60 rows


@each(SEARCHES)
@pytest.mark.parametrize("n", [300, 6000])
def test_dummies_with_rare_levels(model, n):
    rng = np.random.default_rng(0)
    levels = np.where(np.arange(n) < 15, np.arange(n) % 3, rng.integers(3, 8, n))
    X, truth = np.column_stack([np.eye(8)[levels], rng.standard_normal(n)]), np.arange(9.0) * 5
    y = X @ truth + 0.1 * rng.standard_normal(n) + 500 * (np.arange(n) > 0.8 * n)
    standard_error = 0.1 / np.sqrt(5)  # of the mean of a rare level
    assert_allclose(model.fit(X, y).predict(X), X @ truth, atol=3 * standard_error)


@each(SEARCHES)
def test_too_many_features_are_refused_with_an_alternative(model):
    with pytest.raises(ValueError, match=r"at most 100 features.*LADRegressor"):
        model.fit(features(500, 101), np.zeros(500))


def test_truncated_squares_is_the_penalised_fit_of_its_inliers():
    X, y = problem(losses.Squared(), 200)
    y[:40] += 50
    model = fastlin.TruncatedSquaresRegressor(C=16.0, alpha=0.1).fit(X, y)
    kept = model.inlier_mask_
    assert_allclose(
        model.coef_, fastlin.Lasso(0.05 / kept.mean()).fit(X[kept], y[kept]).coef_, atol=1e-8
    )
    direct = fastlin.solve(X, y, losses.TruncatedSquared(16.0), penalties.L1(0.1))
    assert direct.objective == pytest.approx(model.objective_)


def test_outlier_removal_wraps_any_regressor():
    X, y = problem(losses.Squared(), 200)
    y[:40] += 50
    model = fastlin.OutlierRemovalRegressor(DecisionTreeRegressor(max_depth=2, random_state=0)).fit(
        X, y
    )
    assert not model.inlier_mask_[:40].any()
    assert model.predict(X).max() < 10


@each([fastlin.LADRegressor(), fastlin.HuberRegressor(), fastlin.LinearSVR()])
@pytest.mark.parametrize("n", [200, 20_000])
def test_the_size_of_an_outlier_does_not_matter(model, n):
    X, y = problem(losses.Squared(), n)
    model.set_params(tol=1e-9)  # a gap pins the coefficients only to about its square root
    coefs = [model.fit(X, np.where(np.arange(n) < 3, size, y)).coef_ for size in (100, 1e15)]
    assert_allclose(*coefs, atol=1e-4)


def test_far_targets_that_the_model_reaches_are_not_clipped():
    X = np.append(np.linspace(0, 1, 50), 1e7)[:, None]
    assert_allclose(fastlin.LADRegressor().fit(X, 3 * X[:, 0]).coef_, 3)


@pytest.mark.parametrize("loss", [losses.Hinge(), losses.EpsilonInsensitive()], ids=repr)
@pytest.mark.parametrize(("size", "shift"), [(100, 0), (1e10, 1.6e12)])
def test_dual_cd_beside_one_huge_column(loss, size, shift):
    X, penalty = text(1500, 1200), penalties.L2(1 / 1500)
    y = np.sign(response(X))
    wider = sp.hstack([X, shift + size * np.random.default_rng(0).random((1500, 1))], format="csr")
    fit = fastlin.solve(wider, y, loss, penalty, solver="dual_cd")
    exact = fastlin.solve(wider, y, loss, penalty, solver="interior_point", tol=1e-7)
    assert fit.objective == pytest.approx(exact.objective, rel=fit.gap + 1e-7)


@each(SEARCHES)
def test_noise_free_data(model):
    X = features(300, 4)
    assert_allclose(model.fit(X, X.sum(axis=1)).coef_, 1)


@pytest.mark.parametrize("shape", [(30, 200), (40, 25)])
@pytest.mark.parametrize("alpha", [1e-4, 30.0])
def test_huber_where_rows_can_be_fitted_exactly(shape, alpha):
    X = features(*shape)
    y, (coef, inner), (intercept, scale) = (
        response(X),
        map(cp.Variable, shape[::-1]),
        cp.Variable(2),
    )
    outer = 2.7 * cp.norm1(y - X @ coef - intercept - inner)
    total = len(y) * scale + cp.quad_over_lin(inner, scale) + outer + alpha * cp.sum_squares(coef)
    model = fastlin.HuberRegressor(alpha=alpha).fit(X, y)
    assert model.objective_ == pytest.approx(oracle.minimum(total), rel=2e-6, abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_huber_is_certified_where_it_interpolates(seed):
    X = features(80, 2000, seed)
    model = fastlin.HuberRegressor(fit_intercept=False).fit(X, response(X))
    assert model.gap_ <= 1e-6
    assert_allclose(model.coef_, np.linalg.lstsq(X, response(X))[0], atol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_an_exact_fit_under_a_faint_penalty_is_certified_and_sparse(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((5, 70)) * 10 ** rng.uniform(-3, 3, 70), rng.standard_normal(5)
    model = fastlin.QuantileRegressor(quantile=0.2, alpha=1e-3).fit(X, y)
    assert model.gap_ <= 1e-6
    assert np.count_nonzero(model.coef_) <= 5
