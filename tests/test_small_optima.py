"""Optima that are tiny beside the null model's loss, which a fit must not take for zero."""

import numpy as np
import pytest
import scipy.sparse as sp
from catalogue import L1InPython
from numpy.testing import assert_allclose

import fastlin
from fastlin import losses, penalties


def arrivals(n_rows, n_others, digits, is_sparse=False):
    """X with a start time, the duration, and y as the end time."""
    rng = np.random.default_rng(0)
    others = rng.standard_normal((n_rows, n_others))
    duration = np.round(100 * others[:, 0] + 50 * others[:, 1] + 30 * rng.standard_normal(n_rows))
    start = 1.7e12 + rng.integers(0, int(300 * 10.0**digits), n_rows)
    if is_sparse:
        others[:, 2:] *= rng.random((n_rows, n_others - 2)) < 0.02
    X = np.c_[start, others]
    return sp.csr_array(X) if is_sparse else X, duration, start + duration


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [
        (losses.Squared(), penalties.L2(0.01)),
        (losses.Squared(), penalties.L1(1.0)),
        (losses.Huber(20), penalties.L2(0.01)),
        (losses.Absolute(), penalties.L1(0.05)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("shape", [(300, 5, False), (60, 150, False), (800, 400, True)])
@pytest.mark.parametrize("digits", [7, 9])
def test_an_end_time_is_as_easy_to_predict_as_a_duration(loss, penalty, shape, digits):
    X, duration, end = arrivals(*shape[:2], digits, shape[2])
    fit = fastlin.solve(X, end, loss, penalty)
    # The start's coefficient is 1 to seven digits, so its penalty is a constant.
    weights = np.r_[0.0, np.ones(shape[1])]
    rest = penalties.ElasticNet(penalty.alpha, penalty.l1_ratio, weights=weights)
    optimum = fastlin.solve(X, duration, loss, rest, tol=1e-9).objective
    optimum += penalty.alpha * (1 + penalty.l1_ratio) / 2
    assert fit.converged
    assert fit.gap < (1e-6 if loss.is_smooth else 1e-4)
    assert fit.objective == pytest.approx(optimum, rel=fit.gap + 1e-6)


@pytest.mark.parametrize(
    "model",
    [
        fastlin.ForwardSelectionRegressor(),
        fastlin.ForwardSelectionRegressor(criterion="cv"),
        fastlin.L0Regressor(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("digits", [5, 7, 9])
def test_searches_go_on_after_the_start_time(model, digits):
    X, _, end = arrivals(400, 6, digits)
    assert_allclose(model.fit(X, end).coef_[:3], [1, 100, 50], rtol=0.1)  # 4 standard errors


@pytest.mark.parametrize("loss", [losses.Hinge(), losses.SquaredHinge()], ids=repr)
@pytest.mark.parametrize("penalty", [penalties.L2(0.01), penalties.L1(0.01)], ids=repr)
@pytest.mark.parametrize("scale", [1e8, 1e12, 1e30])
def test_huge_separable_columns_give_the_widest_margin(loss, penalty, scale):
    X = np.array([[3.0, 1.0], [1.0, 0.0], [1.0, -7.0], [-1.0, 0.0], [-1.0, 2.0], [-9.0, -4.0]])
    fit = fastlin.solve(X * scale, [1, 1, 1, -1, -1, -1], loss, penalty)
    assert fit.converged
    assert_allclose(fit.coef * scale, [1, 0], atol=1e-3)


@pytest.mark.parametrize("penalty", [penalties.L2(0.01), penalties.L1(0.01)], ids=repr)
def test_wide_counts_have_the_same_plane_in_any_unit(penalty):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((40, 100)), np.arange(40) % 2
    small, large = (
        fastlin.solve(X * scale, y, losses.SquaredHinge(), penalty, tol=1e-7).coef * scale
        for scale in (1e6, 1e13)
    )
    assert_allclose(large, small, atol=1e-3 * np.abs(small).max())  # the root of the gap


@pytest.mark.parametrize(
    "penalty",
    [None, penalties.L1(0.01), penalties.L2(0.01), penalties.L0(0.01), L1InPython(0.01)],
    ids=repr,
)
@pytest.mark.parametrize("span", [3e9, 3e11])
def test_a_gram_matrix_that_lost_a_duration_warns(penalty, span):
    rng = np.random.default_rng(0)
    start, duration = rng.integers(0, int(span), 500), rng.integers(0, 300, 500)
    X = np.c_[start, start + duration, rng.standard_normal((500, 3))]
    X, y = X - X.mean(axis=0), (duration - duration.mean()) / 50 + rng.standard_normal(500)
    with pytest.warns(fastlin.ConvergenceWarning, match=r"Columns \[0, 1\] are combinations"):
        fit = fastlin.solve(fastlin.Gram(X.T @ X, 500), X.T @ y, None, penalty, fit_intercept=False)
    assert not fit.converged


@pytest.mark.parametrize("scale", [1e5, 1e9])
def test_the_support_vectors_of_huge_columns_add_up_to_the_plane(scale):
    X = np.array([[3.0, 1.0], [1.0, 0.0], [2.0, -7.0], [-1.0, 0.0], [-2.0, 2.0]]) * scale
    model = fastlin.SVC(kernel="linear").fit(X, [1, 1, 1, 0, 0])
    assert sorted(model.support_) == [1, 3]
    assert_allclose(model.dual_coef_ @ model.support_vectors_ * scale, [[1, 0]], atol=1e-4)


def test_close_columns_have_the_support_vectors_of_their_difference():
    rng = np.random.default_rng(0)
    start, duration = 1.7e12 + rng.integers(0, 3 * 10**10, 80), rng.uniform(0, 300, 80).round(1)
    y = duration + 30 * rng.standard_normal(80) > 150
    found, expected = (
        fastlin.SVC(kernel="linear").fit(np.c_[start, second], y)
        for second in (start + duration, duration * 0.5**0.5)
    )
    assert sorted(found.support_) == sorted(expected.support_)
    assert_allclose(np.abs(found.dual_coef_).sum(), np.abs(expected.dual_coef_).sum(), rtol=1e-3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_huber_converges_without_noise(seed, alpha):
    X = np.random.default_rng(seed).standard_normal((200, 5))
    model = fastlin.HuberRegressor(alpha=alpha).fit(X, X @ np.arange(5) + 1)
    assert_allclose(model.coef_, np.arange(5), atol=1e-6)


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Absolute()], ids=repr)
@pytest.mark.parametrize(("shape", "alpha"), [((60, 150), 0.01), ((300, 6), 0.01), ((300, 6), 0)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_noise_in_the_thirteenth_digit_of_y_is_no_exact_fit(loss, shape, alpha, fit_intercept):
    rng = np.random.default_rng(0)
    others, start = rng.standard_normal(shape), 1.7e12 + rng.integers(0, 3 * 10**10, shape[0])
    end = start + others[:, 0] + others[:, 1] / 2 + 0.3 * rng.standard_normal(shape[0])
    penalty = penalties.L1(alpha, weights=np.r_[0, np.ones(shape[1])])
    found, expected = (
        fastlin.solve(np.c_[start, others], y, loss, penalty, fit_intercept=fit_intercept)
        for y in (end, end - start)
    )
    # A float64 near 1.7e12 is good to 2e-4, and the least penalty is 0.03.
    assert found.objective == pytest.approx(expected.objective, rel=0.02)
    assert found.objective * (1 - found.gap) <= expected.objective * (1 + 1e-4)


def test_the_intercept_keeps_its_digits_when_the_shifts_of_x_and_y_cancel():
    start = 1.7e12 + 1024.0 * np.arange(50)
    fit = fastlin.solve(start[:, None], start + 0.25, losses.Absolute())
    exact = np.longdouble(fit.coef[0]) * start + fit.intercept
    assert np.abs(exact - (start + 0.25)).max() < 1e-5


@pytest.mark.parametrize("options", [{"bounds": (-1, 1)}, {"offset": np.zeros(100)}])
def test_idle_options_leave_the_margin_as_wide(options):
    X = np.random.default_rng(0).standard_normal((100, 5))
    arguments = 1e7 * X, X[:, :3].sum(axis=1) > 0, losses.Hinge(), penalties.L2(0.01)
    found, expected = fastlin.solve(*arguments, **options), fastlin.solve(*arguments)
    assert found.objective == pytest.approx(expected.objective, rel=2e-4, abs=0)


@pytest.mark.parametrize("scale", [3e3, 1e4, 3e4, 1e5])
def test_the_hinge_is_certified_at_every_scale_of_separable_columns(scale):
    X = np.random.default_rng(0).standard_normal((2000, 10))
    assert fastlin.LinearSVC(loss="hinge").fit(scale * X, X[:, :3].sum(axis=1) > 0).gap_ <= 1e-4


def test_few_curved_rows_do_not_make_ordinary_columns_look_close():
    rng = np.random.default_rng(1)
    X = sp.random_array((600, 800), density=0.05, rng=rng).tocsr()
    y = X @ rng.standard_normal(800) + rng.standard_t(2, 600)
    fit = fastlin.solve(X, y, losses.Huber(1.0), penalties.L1(2e-3), tol=1e-11)
    assert fit.converged
    assert fit.solver != "precise"
