"""Columns that nearly coincide, and optima that are far away: no gap may be false."""

import warnings

import dask.array as da
import hard_tables
import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from problems import PENALTIES, text
from sklearn.base import clone, is_classifier

import fastlin
from fastlin import losses, penalties

STORES = {
    "dense": np.asarray,
    "sparse": sp.csr_array,
    "dask": lambda X: da.from_array(X, (len(X) // 3 + 1, -1)),
}


def solved(case, store):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = fastlin.solve(STORES[store](case.X), case.y, case.loss, case.penalty, **case.options)
    assert all(warning.category is fastlin.ConvergenceWarning for warning in caught)
    return fit, "".join(str(warning.message) for warning in caught)


def assert_gap_holds(case, fit):
    X, y, loss, penalty, options, _ = case
    reached = oracle.objective(X, y, loss, penalty, fit.coef, fit.intercept, **options)
    slack = 2e-7 * reached + 1e-8  # the oracle's own rounding, on scores with terms of 1e11
    assert reached * (1 - fit.gap) <= hard_tables.upper_bound(case) + slack


@pytest.mark.parametrize("seed", range(150))
def test_a_random_hard_table_is_solved_and_its_gap_holds(seed):
    case = hard_tables.random_case(seed)
    store = list(STORES)[seed % 3]
    fit, complaint = solved(case, "dense" if store == "dask" and not case.loss.is_smooth else store)
    if "separation" not in complaint:
        assert_gap_holds(case, fit)
        assert fit.converged != bool(complaint)
        # Where the rows can be fitted to six digits, rounding may leave no proof.
        assert fit.converged or fit.objective < 1e-6


@pytest.mark.parametrize("seed", range(30))
def test_beyond_eleven_digits_the_gap_still_holds(seed):
    case = hard_tables.random_case(seed, digits=(11, 12.5))
    fit, complaint = solved(case, "dense")
    assert fit.converged != bool(complaint)
    if "separation" not in complaint:
        assert_gap_holds(case, fit)


def trips(n_rows=500, n_others=3, digits=10, seed=0):
    """X with a start and an end time, X with the start and the duration, and a response."""
    rng = np.random.default_rng(seed)
    others, duration = rng.standard_normal((n_rows, n_others)), rng.integers(0, 300, n_rows)
    start = 1.7e12 + rng.integers(0, int(300 * 10.0**digits), n_rows)
    trend = (start - start.mean()) / start.std()
    y = others[:, 0] + duration / 50 + trend + rng.standard_normal(n_rows)
    return np.c_[start, start + duration, others], np.c_[start, duration, others], y


def labels(loss, y):
    n_classes = 3 if loss == losses.Multinomial() else 2
    edges = np.quantile(y, np.arange(1, n_classes) / n_classes)
    return y if loss.is_of_residual else np.digitize(y, edges)


def on_durations(penalty, n_columns):
    """A duration's coefficient is that of the end, and minus that of the start: it pays twice."""
    weights = np.r_[0.0, 2.0, np.ones(n_columns - 2)]
    return penalty and penalties.ElasticNet(penalty.alpha, penalty.l1_ratio, weights=weights)


EVERY_LOSS = [*oracle.LOSSES, losses.Multinomial(), losses.Cauchit(), losses.Gosset(4)]


@pytest.mark.parametrize("loss", EVERY_LOSS, ids=repr)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("store", STORES)
def test_a_start_and_an_end_are_as_good_as_a_duration(loss, penalty, store):
    if store == "dask" and not loss.is_smooth:
        pytest.skip("Dask takes only smooth losses")
    X, plain, y = trips()
    fit = fastlin.solve(STORES[store](X), labels(loss, y), loss, PENALTIES[penalty])
    expected = fastlin.solve(plain, labels(loss, y), loss, on_durations(PENALTIES[penalty], 5))
    assert fit.converged
    assert fit.objective == pytest.approx(expected.objective, rel=2 * loss.default_tol)


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic(), losses.Hinge()], ids=repr)
@pytest.mark.parametrize("ball", [penalties.L1Ball, penalties.L2Ball])
def test_close_columns_within_a_ball(loss, ball):
    X, plain, y = trips()
    fit = fastlin.solve(X, labels(loss, y), loss, ball(0.3))
    expected = fastlin.solve(plain, labels(loss, y), loss, ball(0.3, weights=[0, 2, 1, 1, 1]))
    assert fit.objective == pytest.approx(expected.objective, rel=2 * loss.default_tol)


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic()], ids=repr)
@pytest.mark.parametrize("alpha", [0.02, 30.0])
def test_close_columns_under_a_penalty_in_python(loss, alpha):
    class Absolute(penalties.Separable):
        def value(self, coef):
            return np.abs(coef)

        def prox(self, coef, steps):
            return coef - np.clip(coef, -steps, steps)

    X, plain, y = trips()
    fit = fastlin.solve(X, labels(loss, y), loss, Absolute(alpha))
    expected = fastlin.solve(plain, labels(loss, y), loss, on_durations(penalties.L1(alpha), 5))
    assert fit.objective == pytest.approx(expected.objective, rel=2e-6)


@pytest.mark.parametrize(
    "penalty", [penalties.L2(1e-4), penalties.ElasticNet(1e-4, 0.01)], ids=repr
)
@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic()], ids=repr)
def test_close_columns_among_too_many_to_factor(loss, penalty):
    times, durations, y = trips(3000, 1, digits=8)
    X, plain = (sp.hstack([part, text(3000, 12_000)], "csr") for part in (times, durations))
    fit = fastlin.solve(X, labels(loss, y), loss, penalty)
    expected = fastlin.solve(plain, labels(loss, y), loss, on_durations(penalty, X.shape[1]))
    assert np.count_nonzero(fit.coef) > 3000
    assert fit.objective == pytest.approx(expected.objective, rel=2e-6)


def test_a_lasso_that_could_fit_every_row_without_the_duration():
    X, plain, y = trips(100, 600, digits=8)
    fit = fastlin.solve(X, y, penalty=penalties.L1(1e-3))
    expected = fastlin.solve(plain, y, penalty=on_durations(penalties.L1(1e-3), 602))
    assert fit.objective == pytest.approx(expected.objective, rel=2e-6)


@pytest.mark.parametrize("store", STORES)
def test_start_end_and_duration_together_have_modest_coefficients(store):
    X, plain, y = trips(digits=6)
    fit = fastlin.solve(STORES[store](np.c_[X, plain[:, 1]]), y)
    assert fit.objective == pytest.approx(fastlin.solve(plain, y).objective)
    assert np.abs(fit.coef).max() < 2


@pytest.mark.parametrize(
    "model",
    [
        fastlin.RidgeCV([1e8, 1e5, 1e-3]),
        fastlin.RidgeCV([1e8, 1e5, 1e-3], cv=3),
        fastlin.LassoCV(alphas=[10, 1, 1e-5]),
        fastlin.LogisticRegressionCV(alphas=[1e3, 1e-6], cv=3),
        fastlin.HuberRegressor(alpha=0),
        fastlin.TruncatedSquaresRegressor(),
        fastlin.L0Regressor(),
        fastlin.L0Classifier(),
        fastlin.ForwardSelectionRegressor(),
        fastlin.ForwardSelectionRegressor(criterion="cv"),
        fastlin.ForwardSelectionClassifier(),
    ],
    ids=repr,
)
def test_searches_see_the_duration_too(model):
    X, plain, y = trips()
    y = y > np.median(y) if is_classifier(model) else y
    method = "decision_function" if is_classifier(model) else "predict"
    got, expected = (getattr(clone(model).fit(A, y), method)(A) for A in (X, plain))
    assert_allclose(got, expected, atol=0.02)


def test_leave_one_out_scores_on_close_columns():
    X, plain, y = trips()
    got, expected = (fastlin.RidgeCV([1e-3, 1e-2]).fit(A, y).best_score_ for A in (X, plain))
    assert got == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("store", STORES)
def test_past_the_digits_of_a_double_the_warning_names_the_columns(store):
    X, _, y = trips(digits=13.3)
    with pytest.warns(fastlin.ConvergenceWarning, match=r"Columns \[0, 1\] are combinations"):
        assert not fastlin.solve(STORES[store](X), y, penalty=penalties.L1(0.01)).converged


@pytest.mark.parametrize("loss", [losses.Hinge(), losses.SquaredHinge()], ids=repr)
@pytest.mark.parametrize("n_rows", [12, 30_000])
def test_a_free_dummy_of_one_class_costs_its_rows_nothing(loss, n_rows):
    groups, y = np.arange(n_rows) % 3, np.where(np.arange(n_rows) % 2, 1, -1)
    y[groups == 0] = 1
    fit = fastlin.solve(np.eye(3)[groups], y, loss)
    assert fit.objective == pytest.approx(2 / 3, rel=1e-4)  # the other rows are half of each class
    assert np.abs(fit.coef).max() < 1e6


@pytest.mark.parametrize("seed", range(5))
def test_large_offsets_hide_no_separation(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((40, 12))
    with pytest.warns(fastlin.ConvergenceWarning, match="separation"):
        fit = fastlin.solve(X, X[:, 0] > 0, losses.Logistic(), offset=rng.normal(0, 50, 40))
    assert fit.objective < 1e-3


@pytest.mark.parametrize("loss", [losses.Hinge(), losses.Absolute(), losses.Logistic()], ids=repr)
@pytest.mark.parametrize("limit", [1e6, 1e12, 1e20, 1e300])
@pytest.mark.parametrize("n_rows", [60, 8000])
def test_distant_bounds_change_nothing(loss, limit, n_rows):
    _, plain, y = trips(n_rows)
    arguments = plain[:, 1:], labels(loss, y), loss, penalties.L1(0.01)
    fit = fastlin.solve(*arguments, bounds=(-limit, limit))
    assert fit.objective == pytest.approx(fastlin.solve(*arguments).objective, rel=2e-4)


@pytest.mark.parametrize("loss", oracle.LOSSES, ids=repr)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_ordinary_data_stay_with_the_fast_solvers(loss, penalty):
    _, plain, y = trips(2000)
    X = np.c_[plain[:, 1:], np.eye(4)[np.arange(2000) % 4]]
    assert fastlin.solve(X, labels(loss, y), loss, PENALTIES[penalty]).solver != "precise"


class Poisson(losses.Custom):
    def derivatives(self, y, z):
        mean = np.exp(z)
        return mean - y + y * (np.log(np.maximum(y, 1)) - z), mean - y, mean


@pytest.mark.parametrize("seed", range(6))
def test_close_columns_under_a_loss_in_python(seed):
    X, plain, y = trips(2000, seed=seed)
    counts, penalty = np.random.default_rng(seed).poisson(np.exp(y / 4)), penalties.L1(1e-3)
    fit = fastlin.solve(X, counts, Poisson(), penalty)
    expected = fastlin.solve(plain, counts, Poisson(), on_durations(penalty, 5))
    assert fit.objective == pytest.approx(expected.objective, rel=2e-6)


def test_huge_codes_among_many_columns_need_no_factor_of_them_all():
    rng = np.random.default_rng(0)
    coded = rng.standard_normal((3000, 3))
    y = coded[:, 0] + rng.standard_normal(3000) > 0
    coded[:5], y[:5] = 999_999_999, [True, True, True, True, False]
    X = sp.hstack([coded, text(3000, 4000)], "csr")
    fit = fastlin.solve(X, y, losses.Logistic(), penalties.L2(1e-3))
    assert fit.converged
    assert fit.solver != "precise"


def test_a_dataset_remembers_the_order_of_its_frame():
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((20, 3)), columns=list("aby"))
    data = fastlin.Dataset(frame[["a", "b"]])
    for fit in fastlin.solve, fastlin.Ridge().fit:
        for part in data, data.on_columns([0]):
            with pytest.raises(ValueError, match="another order"):
                fit(part, frame["y"].sort_values())
