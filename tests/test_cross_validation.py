"""Every CV score equals that of a plain loop over the folds."""

import itertools

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
import sklearn.linear_model
from numpy.testing import assert_allclose
from problems import features, response
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import fastlin
from fastlin import losses, penalties

SPLITTERS = [KFold(4, shuffle=True, random_state=0), ShuffleSplit(3, random_state=0), GroupKFold(3)]
GRID = np.array([3.0, 0.3, 0.03])


def plain_loop(make, X, y, weights, splits, scoring):
    scorer = get_scorer(scoring)
    return [
        [
            scorer(make(value).fit(X[a], y[a], weights[a]), X[b], y[b], sample_weight=weights[b])
            for a, b in splits
        ]
        for value in GRID
    ]


@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
@pytest.mark.parametrize(
    ("shape", "store"), [((150, 8), np.asarray), ((150, 8), sp.csc_array), ((60, 200), np.asarray)]
)
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "Ridge"])
def test_regressors(cv, shape, store, scoring, name):
    X = features(*shape)
    y, weights, groups = response(X) + 1e3, np.arange(len(X)) % 4, np.arange(len(X)) % 7
    X[:, 2] += 1e6
    groups = groups if isinstance(cv, GroupKFold) else None
    model = getattr(fastlin, name + "CV")(alphas=GRID, cv=cv, scoring=scoring).fit(
        store(X), y, weights, groups
    )
    default, make = "r2" if name == "Ridge" else "neg_mean_squared_error", getattr(fastlin, name)
    expected = plain_loop(make, X, y, weights, list(cv.split(X, y, groups)), scoring or default)
    assert_allclose(model.cv_scores_[0], expected, rtol=1e-6)
    assert model.alpha_ == GRID[np.mean(expected, axis=1).argmax()]
    assert_allclose(model.coef_, make(model.alpha_).fit(X, y, weights).coef_, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "options", "scoring"),
    [
        ("LogisticRegression", {}, "neg_log_loss"),
        ("LogisticRegression", {"link": "probit", "multi_class": "ovo"}, None),
        ("LinearSVC", {"penalty": "l1"}, "balanced_accuracy"),
        ("LinearSVC", {"loss": "hinge"}, None),
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifiers(name, options, scoring, n_classes):
    X = features(200, 6)
    y, weights = np.digitize(response(X), [0.5, 1.5][: n_classes - 1]), 1.0 + np.arange(200) % 3
    model = getattr(fastlin, name + "CV")(Cs=GRID, cv=SPLITTERS[0], scoring=scoring, **options).fit(
        X, y, weights
    )

    def make(C):
        return getattr(fastlin, name)(C=C, **options)

    expected = plain_loop(make, X, y, weights, list(SPLITTERS[0].split(X)), scoring or "accuracy")
    assert_allclose(model.cv_scores_[0], expected, rtol=1e-5)
    final = make(np.ravel(model.C_)[0]).fit(X, y, weights)
    assert model.objective_ == pytest.approx(final.objective_)
    assert_allclose(model.decision_function(X), final.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("multi_class", ["multinomial", "ovr", "ovo"])
def test_a_class_missing_from_a_fold(multi_class):
    X = features(60, 4)
    model = fastlin.LogisticRegressionCV(
        Cs=3, cv=KFold(3), scoring="neg_log_loss", multi_class=multi_class
    )
    assert np.isfinite(model.fit(X, np.arange(60) // 20).cv_scores_).all()


@pytest.mark.parametrize("shape", [(30, 5), (20, 90)])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_is_exact_on_raw_columns(shape, store, fit_intercept):
    X = features(*shape)
    y, weights = response(X), np.arange(len(X)) % 3
    X[:, 0] = 1e8 * X[:, 0] + 1e9
    model = fastlin.RidgeCV(GRID, fit_intercept=fit_intercept, store_cv_results=True).fit(
        store(X), y, weights
    )
    for row, column in np.ndindex(len(X), len(GRID)):
        plain = fastlin.Ridge(GRID[column], fit_intercept=fit_intercept).fit(
            X, y, weights * (np.arange(len(X)) != row)
        )
        error = weights[row] * (y[row] - plain.predict(X)[row]) ** 2
        assert model.cv_results_[row, column] == pytest.approx(error, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("shape", [(15, 40), (15, 14), (15, 15)])
@pytest.mark.parametrize("unit", [1, 1e7])
@pytest.mark.parametrize("n_alphas", [1, 20])
def test_leave_one_out_where_every_row_can_be_fitted(shape, unit, n_alphas):
    X = features(*shape)
    X, y, weights = unit * X, response(X), np.arange(15) % 5
    model = fastlin.RidgeCV(np.geomspace(1, 10, n_alphas), scoring="r2", store_cv_results=True).fit(
        X, y, weights
    )
    expected = [
        fastlin.Ridge().fit(X, y, weights * (np.arange(15) != row)).predict(X)[row]
        for row in range(15)
    ]
    assert_allclose(model.cv_results_[:, 0], expected, rtol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_of_a_repeated_row_does_not_depend_on_large_units(fit_intercept):
    X = features(8, 20)
    X[1], y = X[0], response(X)
    model = fastlin.RidgeCV([1.0], fit_intercept=fit_intercept, store_cv_results=True)
    expected = model.fit(1e3 * X, y).cv_results_
    assert_allclose(model.fit(1e8 * X, y).cv_results_, expected, rtol=1e-4)


def test_leave_one_out_of_the_only_row_that_uses_a_column():
    X, y = 1e9 * np.eye(30, 1), np.cos(np.arange(30))
    errors = fastlin.RidgeCV([0.01, 1], store_cv_results=True).fit(X, y).cv_results_
    assert_allclose(errors[0], (y[0] - y[1:].mean()) ** 2)


def test_one_standard_error_rule():
    X = features(100, 20)
    best, simple = (
        fastlin.LassoCV(one_standard_error=rule).fit(X, response(X)) for rule in (False, True)
    )
    means, place = best.mse_path_.mean(axis=1), best.mse_path_.mean(axis=1).argmin()
    limit = means[place] + best.mse_path_[place].std(ddof=1) / np.sqrt(5)
    assert best.alpha_ < simple.alpha_ == best.alphas_[means <= limit].max()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("ElasticNetCV", {"l1_ratio": [0.3, 0.9], "alphas": 7}),
        ("RidgeCV", {"store_cv_results": True}),
        ("RidgeCV", {"scoring": "r2", "alpha_per_target": True, "store_cv_results": True}),
        *(
            ("LogisticRegressionCV", {"scoring": "neg_log_loss", **options})
            for options in [
                {"alphas": 4},
                {"alphas": [0.0, 30.0, 3.0]},
                {"alphas": 4, "refit": False},
                {"alphas": 4, "class_weight": {0: 3, 1: 1}},
                {"alphas": 4, "class_weight": "balanced", "scoring": "accuracy"},
                {"Cs": 4},
                {"Cs": [0.1, np.inf, 1.0], "use_legacy_attributes": False},
                {"Cs": 4, "refit": False},
                {"Cs": 4, "use_legacy_attributes": True},
            ]
        ),
    ],
)
def test_attributes_are_those_of_scikit_learn(name, options):
    X = features(120, 6)
    y = np.digitize(response(X), [0, 1]) if "Logistic" in name else response(X)
    y = np.column_stack([y, response(X, 5, 4.0)]) if "alpha_per_target" in options else y
    precise = {} if name == "RidgeCV" else {"tol": 1e-10, "max_iter": 10_000}
    ours, theirs = (
        getattr(module, name)(**options, **precise).fit(X, y)
        for module in (fastlin, sklearn.linear_model)
    )
    older = {key: getattr(theirs, key) for key in ("C_", "Cs_") if hasattr(theirs, key)}
    for key, expected in (vars(theirs) | older).items():
        if key[0] != "_" and key.endswith("_") and key not in ("n_iter_", "solver_"):
            found = getattr(ours, key)
            if isinstance(expected, dict):
                found, expected = list(found.values()), list(expected.values())
            assert np.shape(found) == np.shape(expected), key
            assert_allclose(found, np.array(expected, float), atol=1e-4, err_msg=key)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LogisticRegression", {}),
        ("LogisticRegression", {"penalty": "l1", "class_weight": {0: 3, 1: 1}}),
        ("LogisticRegression", {"link": "probit", "fit_intercept": False}),
        ("LogisticRegression", {"multi_class": "ovr"}),
        ("LinearSVC", {}),
    ],
)
@pytest.mark.parametrize("n_rows", [600, 30_000])
def test_every_fold_of_tall_raw_data_reaches_its_optimum(name, options, n_rows):
    X = features(n_rows, 6)
    y = np.digitize(response(X, noise=2), [0.5, 1.5][: 1 + ("multi_class" in options)])
    X[:, 1], X[:, 2], X[:, 3] = 1e3 * X[:, 1] + 1e4, np.arange(n_rows) < 9, X[:, 0]
    weights, kind = np.arange(n_rows) % 3, getattr(fastlin, name)
    splits = list(SPLITTERS[0].split(X))

    def record(model, X_test, y_test, sample_weight):
        found.append((model.coef_.copy(), model.intercept_.copy()))
        return 0.0

    found = []
    search = getattr(fastlin, name + "CV")(Cs=GRID, cv=splits, scoring=record, n_jobs=1)
    search.set_params(**options).fit(X, y, weights)
    loss = losses.Probit() if "link" in options else losses.Logistic()
    loss = losses.SquaredHinge() if name == "LinearSVC" else loss
    penalty_kind = penalties.L1 if "penalty" in options else penalties.L2
    weighed = weights * np.where(y == 0, options.get("class_weight", {0: 1})[0], 1)
    for ((train, _), C), (coefs, intercepts) in zip(
        itertools.product(splits, GRID), found, strict=True
    ):
        plain = kind(C=C, tol=1e-10, **options).fit(X[train], y[train], weights[train])
        penalty = penalty_kind(1 / (C * weighed[train].sum()))
        models = np.column_stack([coefs, np.broadcast_to(intercepts, len(coefs))])
        optima = np.column_stack([plain.coef_, np.broadcast_to(plain.intercept_, len(coefs))])
        for label, *pair in zip(np.unique(y)[-len(coefs) :], models, optima, strict=True):
            task = X[train], np.where(y[train] == label, 1, -1), loss, penalty
            reached, best = (oracle.objective(*task, w[:-1], w[-1], weighed[train]) for w in pair)
            assert reached == pytest.approx(best, rel=1e-6)
