"""Forward selection and L0 against brute force, and inference against statsmodels."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
import statsmodels.api as sm
from models import data_for, each
from numpy.testing import assert_allclose, assert_array_equal
from problems import features, response
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import fastlin
from fastlin import losses, penalties
from fastlin._core import kernels

SELECTORS = [
    fastlin.ForwardSelectionRegressor(),
    fastlin.ForwardSelectionRegressor(criterion="test", backward=True),
    fastlin.ForwardSelectionClassifier(),
    fastlin.ForwardSelectionClassifier(criterion="test", backward=True),
    fastlin.L0Regressor(),
    fastlin.L0Classifier(),
]


def ols(X, y, columns):
    return sm.OLS(y, sm.add_constant(X[:, list(columns)])).fit()


@pytest.mark.parametrize("p", [12, 400])
def test_each_step_takes_the_best_feature(p):
    X = features(80, p)
    y, order = response(X), []
    model = fastlin.ForwardSelectionRegressor(4, criterion="test").fit(X, y)
    for p_value in model.scores_:
        order.append(min(set(range(p)) - set(order), key=lambda j: ols(X, y, [*order, j]).ssr))
        assert p_value == pytest.approx(ols(X, y, order).pvalues[-1])
    assert model.order_.tolist() == order
    assert_allclose(model.coef_[order], ols(X, y, order).params[1:])


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_it_stops_when_no_feature_improves_the_criterion(criterion):
    X = features(100, 15)
    y = response(X)
    order = fastlin.ForwardSelectionRegressor(criterion=criterion).fit(X, y).order_.tolist()
    values = [getattr(ols(X, y, order[:k]), criterion) for k in range(1, len(order) + 1)]
    assert values == sorted(values, reverse=True)
    assert values[-1] <= min(getattr(ols(X, y, {*order, j}), criterion) for j in range(15)) + 1e-9


BY_FOLDS = [
    kind(criterion="cv", backward=backward)
    for kind in (fastlin.ForwardSelectionRegressor, fastlin.ForwardSelectionClassifier)
    for backward in (False, True)
]


@each(BY_FOLDS, lambda model: not model.backward)
@pytest.mark.parametrize(("p", "store"), [(10, np.asarray), (10, sp.csr_array), (400, np.asarray)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_each_fold_runs_the_whole_search(model, p, store, fit_intercept):
    X, y = data_for(model, 400, p)
    X[:, 1] += 50 * fit_intercept
    weights, splits = np.arange(400) % 3, list(KFold(3).split(X))
    model.set_params(cv=splits, fit_intercept=fit_intercept).fit(store(X), y, weights)

    def held_out_loss(size, train, test):
        plain = type(model)(size, fit_intercept=fit_intercept).fit(
            X[train], y[train], weights[train]
        )
        if is_classifier(model):
            limit, share = np.log(weights[train].sum()), np.average(y[train], 0, weights[train])
            middle = np.log(share / (1 - share)) * fit_intercept
            logits = plain.decision_function(X[test]).clip(middle - limit, middle + limit)
            return np.average(np.logaddexp(0, logits) - y[test] * logits, 0, weights[test])
        return np.average((y[test] - plain.predict(X[test])) ** 2, 0, weights[test]) / 2

    size = len(model.order_)
    curve = [np.mean([held_out_loss(k, *split) for split in splits]) for k in range(1, size + 4)]
    assert_allclose(model.scores_, curve[:size], rtol=1e-5)
    assert np.argmin(curve) + 1 == size
    expected = type(model)(size, fit_intercept=fit_intercept).fit(X, y, weights)
    assert_array_equal(model.order_, expected.order_)


@each(BY_FOLDS)
@pytest.mark.parametrize("n_true", [0, 3])
def test_folds_keep_the_true_features_and_little_noise(model, n_true):
    extras = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((160, 1000))
        y = 2 * X[:, :n_true].sum(axis=1) + rng.standard_normal(160)
        support = model.fit(X, y > 0 if is_classifier(model) else y).support_
        assert support[:n_true].all()
        extras.append(support[n_true:].sum())
    assert np.mean(extras) < 1


@pytest.mark.filterwarnings("ignore:.*separation")
@each(BY_FOLDS)
@pytest.mark.parametrize("seed", range(4))
def test_folds_stop_at_a_perfect_fit(model, seed):
    X = np.random.default_rng(seed).standard_normal((200, 30))
    y = X[:, 4] + X[:, 9]
    model.fit(X, y > 0 if is_classifier(model) else y)
    assert model.get_support(indices=True).tolist() == [4, 9]


def test_folds_choose_nothing_for_a_constant():
    model = fastlin.ForwardSelectionRegressor(criterion="cv").fit(features(), np.full(60, 3.0))
    assert (model.support_.sum(), model.intercept_, model.steps_) == (0, 3, [])


@pytest.mark.parametrize("criterion", ["ebic", "cv"])
def test_backward_step_drops_a_proxy(criterion):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 3))
    X[:, 2] = X[:, 0] + X[:, 1] + X[:, 2] / 2
    noise = ols(X, rng.normal(0, 0.1, 500), range(3)).resid  # the proxy explains none by chance
    model = fastlin.ForwardSelectionRegressor(criterion=criterion, backward=True)
    model.fit(X, X[:, 0] + X[:, 1] + noise)
    assert [step[:2] for step in model.steps_[::3]] == [(2, True), (2, False)]
    assert model.support_.tolist() == [True, True, False]


@each(SELECTORS)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_true_features_among_thousands_whatever_their_units(model, store):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((300, 2000))
    y = X[:, [5, 50, 500]].sum(axis=1) + rng.standard_normal(300)
    X *= 10.0 ** rng.integers(-4, 5, 2000)
    pipeline = make_pipeline(model, fastlin.Ridge()).fit(
        store(X), y > 0 if is_classifier(model) else y
    )
    assert pipeline[0].get_support(indices=True).tolist() == [5, 50, 500]
    assert np.count_nonzero(model.coef_) == pipeline[1].n_features_in_ == 3


def test_exactly_the_number_asked_for_even_if_collinear():
    X = features(40, 3)[:, [0, 1, 2, 0, 1]]
    for kind in fastlin.ForwardSelectionRegressor, fastlin.L0Regressor:
        assert kind(4).fit(X, response(X)).support_.sum() == 4


def hard_problem(seed):
    rng = np.random.default_rng(seed)
    X = (
        rng.standard_normal((40, 12))
        @ np.linalg.cholesky(0.9 ** np.abs(np.subtract.outer(*[range(12)] * 2))).T
    )
    return X, X @ rng.standard_normal(12) + rng.standard_normal(40)


def test_l0_usually_finds_the_best_subset():
    hits = 0
    for seed in range(100):
        X, y = hard_problem(seed)
        design = np.column_stack([X, np.ones(40)])
        best = min(
            np.linalg.lstsq(design[:, [*s, 12]], y)[1][0]
            for s in itertools.combinations(range(12), 4)
        )
        hits += np.sum((y - fastlin.L0Regressor(4).fit(X, y).predict(X)) ** 2) <= best * (1 + 1e-9)
    assert hits >= 97


@pytest.mark.parametrize(
    "loss", [losses.Squared(), losses.Logistic(), losses.SquaredHinge()], ids=repr
)
def test_l0_penalty_against_enumeration(loss):
    X = features(100, 6)
    y = response(X, noise=2) if loss.is_of_residual else np.sign(response(X, noise=2))
    subsets = itertools.chain(*(itertools.combinations(range(6), k) for k in range(1, 7)))
    best = min(fastlin.solve(X[:, s], y, loss).objective + 0.01 * len(s) for s in subsets)
    assert fastlin.solve(X, y, loss, penalties.L0(0.01)).objective == pytest.approx(best)


LINKS = sm.families.links


@pytest.mark.parametrize("link", [None, "logit", "probit", "cloglog", "loglog", "cauchit"])
@pytest.mark.parametrize("sandwich", [False, True])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_summary_against_statsmodels(link, sandwich, store):
    model = fastlin.LogisticRegression(C=np.inf, link=link) if link else fastlin.LinearRegression()
    X, y = data_for(model, 200)
    X, counts, kind = X + 3, np.arange(200) % 3, "HC0" if sandwich else "nonrobust"
    model.fit(store(X), y, counts)
    table = model.summary(store(X), y, counts, sandwich=sandwich, frequency_weights=True)
    arrays = y.repeat(counts), sm.add_constant(X.repeat(counts, axis=0))
    if link:
        names = {
            "logit": "Logit",
            "probit": "Probit",
            "cloglog": "CLogLog",
            "loglog": "LogLog",
            "cauchit": "Cauchy",
        }
        family = sm.families.Binomial(getattr(LINKS, names[link])())
        expected = sm.GLM(*arrays, family).fit(
            table.coef, method="newton", max_start_irls=0, cov_type=kind
        )
    else:
        expected = sm.OLS(*arrays).fit(cov_type=kind, use_t=True)
    assert_allclose(table.std_error, expected.bse, rtol=1e-4)
    assert_allclose(table.p_value, expected.pvalues, rtol=1e-4)
    assert_allclose(table.conf_int, expected.conf_int(), atol=5e-5)
    assert_allclose([table.log_likelihood, table.aic], [expected.llf, expected.aic])


def test_longley_standard_errors():
    # The certified values of the NIST Statistical Reference Datasets.
    certified = [
        890420.383607373, 84.9149257747669, 0.0334910077722432, 0.488399681651699,
        0.214274163161675, 0.22607320006937, 455.478499142212,
    ]  # fmt: skip
    data = sm.datasets.longley.load_pandas()
    table = fastlin.LinearRegression().fit(data.exog, data.endog).summary(data.exog, data.endog)
    assert_allclose(table.std_error, certified, rtol=1e-9)
    assert "GNPDEFL" in str(table)


def test_summary_names_collinear_columns():
    frame = pd.DataFrame(features(50, 3), columns=list("abc"))
    y = response(frame.to_numpy())
    wider = frame.assign(d=2 * frame.b)
    table = fastlin.LinearRegression().fit(wider, y).summary(wider, y)
    assert table.collinear == ["b", "d"]
    assert_allclose(table.std_error[[0, 1, 3]], ols(frame.to_numpy(), y, range(3)).bse[[0, 1, 3]])


@each(
    [
        fastlin.Ridge(),
        fastlin.Lasso(),
        fastlin.LogisticRegression(),
        fastlin.LinearRegression(positive=True),
        fastlin.LassoCV(),
        *SELECTORS,
    ]
)
def test_summary_refuses_penalised_and_selected_fits(model):
    X, y = data_for(model)
    with pytest.raises(ValueError, match=r"refuses.*p-values"):
        clone(model).fit(X, y).summary(X, y)


def test_summary_refuses_other_data():
    X, y = data_for(fastlin.Ridge())
    with pytest.raises(ValueError, match="was fitted on"):
        fastlin.LinearRegression().fit(X, y).summary(X, y[::-1])


def test_diabetes_order_of_entry():
    # Efron, Hastie, Johnstone and Tibshirani (2004): the lasso takes 3, 9, 4 and 7 first, 1 last.
    path = fastlin.LassoCV(alphas=300).fit(*load_diabetes(return_X_y=True)).coef_path_
    order = 1 + (path != 0).argmax(axis=0).argsort()
    assert (order[:4].tolist(), order[-1]) == ([3, 9, 4, 7], 1)


def test_noise_is_not_selected_on_very_few_rows():
    tables = np.random.default_rng(0).standard_normal((20, 20, 2001))
    sizes = [fastlin.L0Regressor().fit(t[:, 1:], t[:, 0]).support_.sum() for t in tables]
    assert np.mean(sizes) < 0.5


@each(SELECTORS[::4])
def test_a_duration_between_timestamps_under_normalised_weights(model):
    start, length = np.random.default_rng(0).uniform(0, 1, (2, 200)) * [[3e7], [600]]
    X = 1.6e9 + np.column_stack([start, start + length])
    assert_allclose(
        model.set_params(n_features_to_select=2).fit(X, length).coef_, [-1, 1], atol=1e-6
    )
    assert (
        model.set_params(n_features_to_select=None).fit(X, start, np.full(200, 0.005)).support_[0]
    )


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_folds_given_as_indices_serve_every_pair_of_classes(multi_class):
    X = features(150, 5)
    y, splitter = np.digitize(response(X), [0, 1]), KFold(3, shuffle=True, random_state=0)
    by_splitter, by_indices = (
        fastlin.ForwardSelectionClassifier(criterion="cv", cv=cv, multi_class=multi_class).fit(X, y)
        for cv in (splitter, list(splitter.split(X)))
    )
    assert by_indices.support_.any()
    assert_array_equal(by_indices.coef_, by_splitter.coef_)


@pytest.mark.parametrize("store", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("size", [None, 12])
def test_no_exchange_among_all_columns_improves_wide_l0(store, size):
    X = features(90, 700)
    y = X[:, ::70].sum(axis=1) + np.random.default_rng(0).standard_normal(90)
    model = fastlin.L0Regressor(size, alpha=None if size else 0.1).fit(store(X), y)
    chosen = set(model.get_support(indices=True))
    reached = np.sum((y - model.predict(X)) ** 2)
    for dropped in chosen:
        basis = np.linalg.qr(sm.add_constant(X[:, list(chosen - {dropped})]))[0]
        left, rest = y - basis @ (basis.T @ y), X - basis @ (basis.T @ X)
        gains = (left @ rest) ** 2 / np.maximum(np.square(rest).sum(axis=0), 1e-9)
        assert left @ left - gains.max() >= reached * (1 - 1e-8)


def test_hard_threshold_sweeps_on_orthogonal_columns():
    coef, pulls = np.array([0.0, 0.0, 0.1]), np.array([3.0, 1.0, 0.0])
    kernels.hard_threshold_sweeps(2 * np.eye(3), coef, pulls, np.arange(3), 0.3)
    assert coef.tolist() == [1.5, 0, 0]  # their gains are 2.25, 0.25 and 0.01


@each(SELECTORS, is_classifier)
@pytest.mark.parametrize("size", [1e3, 1e6, 1e12])
def test_an_extreme_value_does_not_hide_its_column(model, size):
    X = np.random.default_rng(0).standard_normal((2000, 12))
    y = 2 * X[:, 3] + X[:, 7] + np.random.default_rng(1).logistic(size=2000) > 0
    X[y.argmax(), 3] = size
    assert model.fit(X, y).get_support(indices=True).tolist() == [3, 7]


OF_TWO = [type(model)(2) for model in SELECTORS[::2] + SELECTORS[-1:]]


@each(OF_TWO)
@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_with_many_levels_comes_back_as_a_frame(model, output, library):
    rng, streets = np.random.default_rng(0), np.arange(600) % 30
    size = rng.standard_normal(600)
    frame = library.DataFrame({"street": [f"s{k}" for k in streets], "size": size})
    y = size + 5 * (streets == 7) * np.where(np.arange(600) == 7, -1, 1) + rng.normal(0, 0.5, 600)
    y = y > 1.5 if is_classifier(model) else y
    found = model.set_output(transform=output).fit_transform(frame, y)
    assert type(found).__module__.startswith(output)
    assert list(found.columns) == ["street=s7", "size"]
    assert_array_equal(found.to_numpy(), np.column_stack([streets == 7, size]))


@each(OF_TWO)
def test_sparse_rows_come_back_as_a_frame_on_request(model):
    X, y = data_for(model)
    with sklearn.config_context(transform_output="pandas"):
        found = model.fit_transform(sp.csr_array(X), y)
    assert_array_equal(found.to_numpy(), X[:, model.support_])


@each(OF_TWO)
@pytest.mark.parametrize("names", [range(6), [5, 3, 1, 0, 2, 4], list("abcdef")])
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_transform_matches_columns_by_name(model, names, output):
    X, y = data_for(model)
    frame = pd.DataFrame(X, columns=names, index=np.arange(80)[::-1])
    found = model.set_output(transform=output).fit(frame, y).transform(frame.iloc[:, ::-1])
    assert_array_equal(found, X[:, model.support_])
    assert output == "default" or found.index.equals(frame.index)
    with pytest.raises(ValueError, match="lacks the columns"):
        model.transform(frame.iloc[:, 1:])
