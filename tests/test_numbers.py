"""Awkward scales, shifts and degenerate columns, over every estimator."""

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from models import ALL, EXACT, data_for, each, fitted_scores, has, scores
from numpy.testing import assert_allclose
from problems import PENALTIES, features, problem, response
from sklearn.base import clone, is_regressor

import fastlin
from fastlin import losses, penalties

each_storage = pytest.mark.parametrize("store", [np.asarray, sp.csr_array], ids=["dense", "sparse"])


def is_unpenalised(model):
    parameters = model.get_params()
    return parameters.get("alpha", 0) == 0 and parameters.get("C", np.inf) == np.inf


def is_centred(model):
    return has("fit_intercept")(model) and not model.__sklearn_tags__().input_tags.positive_only


@each(EXACT, is_unpenalised)
@each_storage
def test_rescaling_a_column_changes_no_prediction(model, store):
    X, y = data_for(model)
    rescaled = store(X * [1e5, 1e-2, 1, 1e-9, 1e12, 1])
    assert_allclose(fitted_scores(model, rescaled, y), fitted_scores(model, X, y), atol=1e-5)


@each(EXACT, lambda model: is_centred(model) and not has("gamma")(model))
@each_storage
@pytest.mark.parametrize("shift", [1e3, 1.6e9, 1.6e12])
def test_shifting_a_column_changes_only_the_intercept(model, store, shift):
    X, y = data_for(model)
    shifted = clone(model).fit(store(X + np.eye(6)[2] * shift), y)
    assert_allclose(shifted.coef_, model.fit(X, y).coef_, atol=1e-5)


@each(EXACT, lambda model: is_centred(model) and not has("gamma")(model))
def test_float32_far_from_zero_gives_the_float64_answer(model):
    X, y = data_for(model)
    single = (X + 1e4).astype(np.float32)
    assert_allclose(clone(model).fit(single, y).coef_, model.fit(X, y).coef_, atol=1e-5)


@pytest.mark.parametrize("loss", oracle.LOSSES, ids=repr)
@pytest.mark.parametrize("penalty", PENALTIES)
@each_storage
def test_raw_table_with_a_timestamp(loss, penalty, store):
    X, y = problem(loss, 400, 10)
    X = X * [1e5, 1, 1e-2, 40, 1e10, 1, 1, 1, 1, 1] + [2e5, 0, 0, 0, 1.6e12, 0, 0, 0, 0, 0]
    X[:, 7:] = np.eye(3)[np.arange(400) % 3]
    fit = fastlin.solve(store(X), y, loss, PENALTIES[penalty])
    reached = oracle.objective(X, y, loss, PENALTIES[penalty], fit.coef, fit.intercept)
    assert reached <= oracle.optimum(X, y, loss, PENALTIES[penalty]) * (1 + 1e-6)


@pytest.mark.parametrize("shape", [(60, 8), (40, 300)])
@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_lasso_scales_with_y_and_alpha(shape, factor):
    X = features(*shape)
    y = response(X)
    scaled = fastlin.Lasso(0.05 * factor).fit(X, y * factor)
    assert_allclose(scaled.coef_ / factor, fastlin.Lasso(0.05).fit(X, y).coef_, atol=1e-7)


@each(ALL, lambda model: is_regressor(model) and not has("epsilon")(model))
@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_predictions_scale_with_y(model, factor):
    X, y = data_for(model)
    expected = fitted_scores(model, X, y)
    if getattr(model, "l1_ratio", 0) == 0.5:
        pytest.skip("the two parts of an elastic net scale differently")
    if isinstance(model, fastlin.Lasso):
        model.alpha *= factor
    assert_allclose(fitted_scores(model, X, factor * y) / factor, expected, atol=1e-4)


@each(ALL, is_regressor)
def test_shifting_y_shifts_the_predictions(model):
    X, y = data_for(model)
    assert_allclose(fitted_scores(model, X, y + 1e3) - 1e3, fitted_scores(model, X, y), atol=1e-4)


@pytest.mark.parametrize("loss", oracle.LOSSES, ids=repr)
@pytest.mark.parametrize("shape", [(61, 8), (31, 200)])
def test_huge_penalty_gives_the_null_model(loss, shape):
    X, y = problem(loss, *shape)
    fit = fastlin.solve(X, y, loss, penalties.L1(1e3))
    assert not fit.coef.any()
    assert fit.objective <= oracle.optimum(np.zeros((len(y), 1)), y, loss, None) * (1 + 1e-6)


@each(ALL, is_centred)
@each_storage
def test_duplicate_constant_empty_and_one_hot_columns(model, store):
    X, y = data_for(model, n=120)
    X = np.column_stack(
        [np.full(120, 0.1), np.zeros(120), X, X[:, 0], np.eye(3)[np.arange(120) % 3]]
    )
    model.fit(store(X), y)
    assert np.isfinite(scores(model, X)).all()
    assert not np.atleast_2d(getattr(model, "coef_", 0))[:, :2].any()


@each(EXACT, is_regressor)
def test_constant_y(model):
    X, _ = data_for(model)
    # Any prediction within epsilon of y has no loss. Huber's epsilon is no such tube.
    has_tube = has("epsilon")(model) and not isinstance(model, fastlin.HuberRegressor)
    tube = model.epsilon if has_tube else 0
    assert_allclose(fitted_scores(model, X, np.full(len(X), 0.3)), 0.3, atol=tube)


@each(ALL)
@pytest.mark.parametrize("size", [1e-170, 1e120])
def test_extreme_entries_give_a_result_or_a_clear_error(model, size):
    X, y = data_for(model)
    try:
        outcome = np.isfinite(fitted_scores(model, X * size, y)).all()
    except ValueError as error:
        outcome = "to square safely" in str(error)
    assert outcome


def test_lasso_has_no_more_non_zeros_than_rows():
    X = features(60, 3000)
    assert np.count_nonzero(fastlin.Lasso(1e-3).fit(X, response(X)).coef_) < 60


@pytest.mark.parametrize("is_quasi", [False, True])
@pytest.mark.parametrize("n", [80, 40_000])
@each_storage
def test_separation_is_named(is_quasi, n, store):
    X, y = problem(losses.Logistic(), n, 5)
    X[:, 3] = (y > 0) & (np.arange(n) % 7 == 0) if is_quasi else y * (1 + np.abs(X[:, 3]))
    with pytest.warns(fastlin.ConvergenceWarning, match=r"separation by columns \[[^]]*3"):
        fit = fastlin.solve(store(X), y, losses.Logistic())
    assert not fit.converged
    assert fit.n_iter < 100


@pytest.mark.parametrize(
    "loss",
    [losses.Multinomial(), *(loss for loss in oracle.LOSSES if not loss.is_of_residual)],
    ids=repr,
)
@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("size", [1e8, 1e16])
@each_storage
def test_a_huge_row_on_its_own_side_only_dilutes_the_loss(loss, alpha, l1_ratio, size, store):
    X = features(150, 4)
    y = np.digitize(response(X, noise=2), [0, 1] if loss == losses.Multinomial() else [0])
    expected = fastlin.solve(X[1:], y[1:], loss, penalties.ElasticNet(alpha / 149, l1_ratio))
    rates = np.atleast_2d(expected.coef)
    X[0] = size * rates[-1]
    y[0] = (rates @ X[0]).argmax() if len(rates) > 1 else 1
    fit = fastlin.solve(store(X), y, loss, penalties.ElasticNet(alpha / 150, l1_ratio))
    assert fit.objective == pytest.approx(expected.objective * 149 / 150)


@pytest.mark.parametrize(
    "loss", [loss for loss in oracle.LOSSES if not loss.is_of_residual], ids=repr
)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_code_for_missing_values_in_both_classes_silences_its_column(loss, penalty):
    X, y = problem(loss, 300, 5)
    expected = fastlin.solve(X[:, 1:], y, loss, PENALTIES[penalty])
    X[:20, 0] = 999_999_999_999
    dummy = fastlin.solve(np.column_stack([X[:, 0] > 1e9, X[:, 1:]]), y, loss)
    fit = fastlin.solve(X, y, loss, PENALTIES[penalty])
    assert dummy.objective * (1 - 1e-4) <= fit.objective <= expected.objective * (1 + 1e-4)


def test_two_timestamps_that_nearly_agree():
    X, y = problem(losses.Logistic(), 2000, 4)
    weights, plain = np.arange(2000) % 4 > 0, X.copy()
    X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    X[:, 1] += X[:, 0]
    fits = [fastlin.solve(A, y, losses.Logistic(), sample_weight=weights) for A in (X, plain)]
    assert fits[0].objective == pytest.approx(fits[1].objective)


@pytest.mark.parametrize(
    "loss", [losses.Logistic(), losses.SquaredHinge(), losses.Hinge()], ids=repr
)
@pytest.mark.parametrize("seed", range(5))
def test_codes_for_missing_values_in_many_columns(loss, seed):
    rng, penalty = np.random.default_rng(seed), penalties.L2(1 / 300)
    X = rng.standard_normal((300, 20))
    y, is_missing = np.sign(X[:, 0] + rng.logistic(size=300)), rng.random(X.shape) < 0.005
    X[is_missing] = 999_999_999
    fit = fastlin.solve(X, y, loss, penalty)
    best = oracle.optimum_with_huge_entries(X, y, loss, penalty.alpha)
    assert fit.converged
    assert fit.objective == pytest.approx(best, rel=fit.gap + 1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_unpenalised_hinge_on_wide_data_reaches_zero(seed):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.normal(size=(40, 120)), np.arange(40) % 2, rng.choice([0, 1, 5], 40)
    assert fastlin.solve(X, y, losses.Hinge(), sample_weight=weights).objective < 1e-12


def test_a_huge_row_on_the_wrong_side_acts_as_a_constraint():
    loss, penalty = losses.SquaredHinge(), PENALTIES["l1"]
    X, y = problem(loss, 100, 3)
    direction = -y[0] * fastlin.solve(X, y, loss).coef
    X[0] = 1e6 * direction
    expected = oracle.optimum(X, y, loss, penalty)
    X[0] = 1e11 * direction
    assert fastlin.solve(X, y, loss, penalty).objective == pytest.approx(expected, rel=1e-5)
