"""Groups, scorers and their metadata, and folds that lack something, in every model with folds."""

import threading

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from models import data_for, each, has
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.callback import ScoringMonitor
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer, log_loss, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    StratifiedGroupKFold,
)

import fastlin
from fastlin import plots

WITH_FOLDS = [
    fastlin.RidgeCV(cv=3),
    fastlin.LassoCV(alphas=[1, 0.1], cv=3),
    fastlin.ElasticNetCV(alphas=[1, 0.1], cv=3),
    fastlin.LogisticRegressionCV(alphas=[10, 1], cv=3),
    fastlin.LinearSVCCV(Cs=[0.1, 1], cv=3),
    fastlin.ForwardSelectionRegressor(2, criterion="cv", cv=3),
    fastlin.ForwardSelectionClassifier(2, criterion="cv", cv=3),
]
SCORED = [*filter(has("scoring"), WITH_FOLDS), fastlin.RidgeCV()]
CLASSIFIERS = list(filter(is_classifier, SCORED))
GROUPS, WEIGHTS = np.arange(80) % 10, np.arange(80) % 4


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def curve(model, X, y, *arguments, settings=None, **metadata):
    fitted = clone(model).set_params(**settings or {}).fit(X, y, *arguments, **metadata)
    return fitted.cv_scores_ if hasattr(fitted, "cv_scores_") else fitted.scores_


def by_groups(model, n_folds):
    return (StratifiedGroupKFold if is_classifier(model) else GroupKFold)(n_folds)


@each(WITH_FOLDS)
@pytest.mark.parametrize(
    ("cv", "groups", "n_folds"),
    [(None, GROUPS, 5), (None, GROUPS % 3, 3), (4, pd.Series(GROUPS).astype(str), 4)],
)
def test_a_number_of_folds_keeps_groups_whole(model, cv, groups, n_folds):
    X, y = data_for(model)
    splits = list(by_groups(model, n_folds).split(X, y, groups))
    expected = curve(model, X, y, settings={"cv": splits})
    for given in cv, splits:
        assert_array_equal(curve(model, X, y, groups=groups, settings={"cv": given}), expected)


@each(WITH_FOLDS)
@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (KFold(3), GROUPS),
        (ShuffleSplit(random_state=0), GROUPS),
        ([(np.arange(40), np.arange(40, 80))], GROUPS),
        (None, np.zeros(80)),
        (3, GROUPS[1:]),
        (3, [None, *"ab" * 39, "c"]),
    ],
)
def test_groups_that_cannot_be_honoured_are_refused(model, cv, groups):
    with pytest.raises(ValueError, match="groups"):
        model.set_params(cv=cv).fit(*data_for(model), groups=groups)


@each(
    [
        fastlin.RidgeCV(store_cv_results=True),
        fastlin.ForwardSelectionRegressor(),
        fastlin.ForwardSelectionClassifier(criterion="test"),
        fastlin.L0Regressor(),
        fastlin.L0Classifier(),
    ]
)
def test_groups_are_refused_where_there_are_no_folds(model):
    with pytest.raises(ValueError, match="groups"):
        model.fit(*data_for(model), groups=GROUPS)


@each(WITH_FOLDS)
def test_a_splitter_gets_what_it_requests(model, routing):
    X, y = data_for(model)
    expected = curve(model, X, y, settings={"cv": list(GroupKFold(3).split(X, y, GROUPS))})
    model.set_params(cv=GroupKFold(3).set_split_request(groups="firm"))
    assert_array_equal(curve(model, X, y, firm=GROUPS), expected)
    with pytest.raises(TypeError, match="frim"):
        model.fit(X, y, frim=GROUPS)


@each(WITH_FOLDS)
@pytest.mark.parametrize("is_requested", [False, True])
def test_groups_reach_inner_folds_through_a_search(model, is_requested, routing):
    X, y = data_for(model)
    expected = curve(model, X, y, groups=GROUPS)
    if is_requested:
        model.set_fit_request(groups=True)
    else:
        model.set_params(cv=by_groups(model, 3))
    best = GridSearchCV(model, {}, cv=GroupKFold(2)).fit(X, y, groups=GROUPS).best_estimator_
    assert_array_equal(best.cv_scores_ if has("scoring")(best) else best.scores_, expected)


@each(WITH_FOLDS)
@pytest.mark.parametrize("name", ["groups", "firm"])
def test_a_callback_and_the_folds_each_get_their_own(model, name, routing):
    X, y = data_for(model)
    expected = curve(model, X, y, groups=GROUPS)
    if name == "firm":
        model.set_params(cv=by_groups(model, 3).set_split_request(groups=name))
    monitor = ScoringMonitor(scoring_val="accuracy" if is_classifier(model) else "r2")
    model.set_callbacks(monitor).fit(X, y, X_val=X[:9], y_val=y[:9], **{name: GROUPS})
    assert_array_equal(model.cv_scores_ if has("scoring")(model) else model.scores_, expected)
    [row] = [row for row in monitor.get_logs().val_scores if row["task_name"] == "fit"]
    assert row["accuracy" if is_classifier(model) else "r2"] == model.score(X[:9], y[:9])


@each(WITH_FOLDS)
def test_metadata_needs_routing(model):
    X, y = data_for(model)
    with pytest.raises(ValueError, match=r"firm.*enable_metadata_routing"):
        model.fit(X, y, firm=GROUPS)
    if is_regressor(model) and has("scoring")(model):
        with pytest.raises(ValueError, match=r"firm.*enable_metadata_routing"):
            model.fit(da.from_array(X), da.from_array(y), firm=GROUPS)


def mean_error(y_true, y_pred, sample_weight=None):
    return -np.average(np.abs(y_true - y_pred), weights=sample_weight)


def largest_error(y_true, y_pred):
    return -np.abs(y_true - y_pred).max()


@each(SCORED)
def test_a_scorer_gets_what_it_requests(model, routing):
    X, y = data_for(model)

    def scored(metric, requests, **metadata):
        scorer = make_scorer(metric).set_score_request(**requests)
        return curve(model, X, y, WEIGHTS + 1, settings={"scoring": scorer}, **metadata)

    def priced(y_true, y_pred, price, unit):
        return unit * mean_error(y_true, y_pred, price)

    weighted = curve(model, X, y, WEIGHTS + 1, settings={"scoring": make_scorer(mean_error)})
    plain = scored(mean_error, {"sample_weight": False})
    assert not np.allclose(plain, weighted)
    assert_allclose(scored(mean_error, {"sample_weight": True}), weighted)
    assert_allclose(scored(mean_error, {"sample_weight": "cost"}, cost=np.ones(80)), plain)
    found = scored(priced, {"price": "cost", "unit": True}, cost=list(WEIGHTS + 1), unit=2)
    assert_allclose(found, 2 * weighted)


@each(CLASSIFIERS)
def test_score_routes_too(model, routing):
    X, y = data_for(model)
    scorer = make_scorer(mean_error).set_score_request(sample_weight="cost")
    model.set_params(scoring=scorer).fit(X, y)
    assert model.score(X, y, cost=WEIGHTS) == mean_error(y, model.predict(X), WEIGHTS)


@each(CLASSIFIERS)
def test_score_never_pairs_rows_of_different_orders(model):
    X, y = data_for(model)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    lazy = dd.from_pandas(frame, npartitions=4).shuffle("x0")
    rows, lazy_rows = frame.drop(columns="y"), lazy.drop(columns="y")
    assert model.fit(rows, y).score(lazy_rows, lazy.y) == pytest.approx(model.score(rows, y))
    for model.scoring in None, "roc_auc":
        with pytest.raises(ValueError, match="index"):
            model.score(rows, frame.y.sort_values())
    with pytest.raises(ValueError, match="Dask"):
        model.score(lazy_rows, lazy.y)


@each(SCORED, lambda model: model.cv is not None)
def test_the_configuration_reaches_every_thread(model):
    found, two_threads = {}, threading.Event()

    def scorer(fitted, X, y):
        found[threading.get_ident()] = sklearn.get_config()["working_memory"]
        if len(found) == 2:
            two_threads.set()
        assert two_threads.wait(60)
        return 0.0

    with sklearn.config_context(working_memory=77):
        model.set_params(scoring=scorer, n_jobs=2).fit(*data_for(model, 1000))
    assert list(found.values()) == [77, 77]


@each(SCORED)
@pytest.mark.parametrize("has_routing", [False, True])
@pytest.mark.parametrize(
    "scoring",
    [
        "neg_max_error",
        get_scorer("neg_max_error"),
        make_scorer(largest_error),
        lambda model, X, y: largest_error(y, model.predict(X)),
    ],
)
def test_a_scorer_without_weights_gets_the_rows_that_have_some(model, has_routing, scoring):
    X, y = data_for(model)
    y[WEIGHTS == 0] *= 1 if is_classifier(model) else 100

    def weighted(y_true, y_pred, sample_weight):
        return largest_error(y_true[sample_weight > 0], y_pred[sample_weight > 0])

    expected = curve(model, X, y, WEIGHTS, settings={"scoring": make_scorer(weighted)})
    with sklearn.config_context(enable_metadata_routing=has_routing):
        assert_allclose(curve(model, X, y, WEIGHTS, settings={"scoring": scoring}), expected)
        if is_classifier(model):
            found = model.set_params(scoring=scoring).fit(X, y).score(X, y, WEIGHTS)
            assert found == weighted(y, model.predict(X), WEIGHTS)


def with_a_rare_class(model):
    """The class 2 is in the first two of four folds."""
    X, y = data_for(model)
    y[[0, 1, 20, 21]] = 2
    model.set_params(cv=KFold(4))
    return X, y


@each(CLASSIFIERS)
@pytest.mark.parametrize("store", [np.asarray, pd.DataFrame])
def test_a_scorer_gets_the_rows_of_its_fold_and_no_others(model, store):
    X, y = with_a_rare_class(model)
    model.set_params(scoring=lambda fitted, rows, labels: rows[:, 0] @ labels + len(labels))
    expected = (X[:, 0] * y).reshape(4, -1).sum(axis=1) + 20
    assert_allclose(model.fit(store(X), y).cv_scores_[0], [expected] * 2)


@pytest.mark.parametrize("name", ["neg_log_loss", "neg_brier_score"])
def test_scores_of_probabilities_know_the_class_that_a_fold_lacks(name):
    model = fastlin.LogisticRegressionCV(alphas=[1], scoring=get_scorer(name))
    X, y = with_a_rare_class(model)
    chances = fastlin.LogisticRegression().fit(X[:60], y[:60]).predict_proba(X[60:])
    truth = np.eye(3)[y[60:]]
    losses = -truth * np.log(chances) if "log" in name else (truth - chances) ** 2
    assert model.fit(X, y).cv_scores_[0, 0, 3] == pytest.approx(-losses.sum(axis=1).mean())


def test_a_metric_that_refuses_such_a_fold_leaves_it_to_the_others():
    def own(y_true, chances):
        return -log_loss(y_true, chances)

    model = fastlin.LogisticRegressionCV(scoring=make_scorer(own, response_method="predict_proba"))
    X, y = with_a_rare_class(model)
    with pytest.warns(UndefinedMetricWarning, match="2 of the 4 folds"):
        assert model.fit(X, y).best_score_ == model.cv_scores_[0, :, :2].mean(axis=1).max()
    with pytest.raises(ValueError, match="classes"):
        model.set_params(cv=[(np.arange(40), np.arange(40, 80))]).fit(X, y)


@pytest.mark.filterwarnings("ignore:Only one class", "ignore:R.2 score is not")
@each([*SCORED[:-1], fastlin.LogisticRegressionCV(refit=False)])
@pytest.mark.parametrize("one_standard_error", [False, True])
def test_the_folds_that_can_be_scored_decide(model, one_standard_error):
    X, y = data_for(model)
    model.set_params(scoring="roc_auc" if is_classifier(model) else "r2")
    model.set_params(one_standard_error=one_standard_error)
    good, lone = list(KFold(3).split(X)), (np.arange(1, 80), np.array([0]))
    expected = clone(model).set_params(cv=good).fit(X, y)
    with pytest.warns(UndefinedMetricWarning, match="1 of the 4 folds"):
        model.set_params(cv=[lone, *good]).fit(X, y)
    assert model.best_score_ == pytest.approx(expected.best_score_)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert np.isfinite(plots.CVCurveDisplay.from_estimator(model).scores).all()
    plots.plt.close("all")
    with pytest.raises(ValueError, match="NaN"):
        model.set_params(cv=[lone]).fit(X, y)


@pytest.mark.parametrize("scoring", ["d2_log_loss_score", "d2_brier_score"])
def test_a_fold_of_one_class_has_no_share_of_loss_explained(scoring):
    model = fastlin.LogisticRegressionCV(alphas=3, scoring=scoring)
    X, y = data_for(model)
    good, pure = list(KFold(3).split(X)), (np.arange(80), np.flatnonzero(y == 0))
    expected = model.set_params(cv=good).fit(X, y).best_score_
    with pytest.warns(UndefinedMetricWarning, match="1 of the 4 folds"):
        assert model.set_params(cv=[pure, *good]).fit(X, y).best_score_ == pytest.approx(expected)


@each(CLASSIFIERS)
@pytest.mark.parametrize("weights", [[1, 1, 0], [1, 3, 9]])
@pytest.mark.parametrize("scoring", [None, make_scorer(mean_error)])
def test_class_weights_weigh_the_scores(model, weights, scoring):
    X, y = with_a_rare_class(model.set_params(scoring=scoring))
    found = curve(model, X, y, settings={"class_weight": dict(enumerate(weights))})
    assert_allclose(found, curve(model, X, y, np.take(weights, y)))


@each(
    [
        fastlin.RidgeCV([1, 0]),
        fastlin.LassoCV(alphas=[0.1, 0]),
        fastlin.ElasticNetCV(alphas=[0.1, 1e-9]),
        fastlin.LogisticRegressionCV(alphas=[1, 1e-6], scoring="neg_log_loss"),
        fastlin.LogisticRegressionCV(alphas=[1, 1e-6], l1_ratios=[1], scoring="neg_log_loss"),
    ]
)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_a_column_that_is_constant_in_a_training_fold_adds_nothing_there(model, store, seed):
    X, y = data_for(model, 600, 2, seed)
    is_usual = np.arange(600) < 400
    weights = np.random.default_rng(seed).integers(1, 30, 600)
    model.set_params(
        cv=[(np.flatnonzero(side), np.flatnonzero(~side)) for side in (~is_usual, is_usual)]
    )
    found = curve(model, store(np.column_stack([X, 0.1 + is_usual])), y, weights)
    assert_allclose(found, curve(model, X, y, weights), rtol=1e-6 if is_regressor(model) else 1e-4)
