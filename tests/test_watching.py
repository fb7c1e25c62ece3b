"""Progress bars, callbacks and plots."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn
from models import ALL, data_for, each, has
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import FitCallback, ScoringMonitor
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import has_fit_parameter

import fastlin
from fastlin import plots

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@each(ALL, has("verbose"))
def test_verbose_shows_a_bar_with_the_gap(model, capsys):
    model.fit(*data_for(model))
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=True).fit(*data_for(model))
    assert re.search(r"100%.*gap=\d", capsys.readouterr().err)


def test_a_bar_on_a_path(capsys):
    fastlin.solve_path(*data_for(fastlin.Lasso()), verbose=True)
    assert "solve_path: 100%" in capsys.readouterr().err


def test_a_callback_of_scikit_learn_stops_the_fit():
    monitor = ScoringMonitor(scoring_train="neg_log_loss")

    class Stop(FitCallback):
        def on_fit_task_end(self, estimator, context):
            return context.task_id == 1

    model = fastlin.LogisticRegression().set_callbacks(Stop(), monitor)
    model.fit(*data_for(model))
    assert (model.n_iter_, model.converged_) == (2, False)
    found = sorted(row["neg_log_loss"] for row in monitor.get_logs().train_scores)
    assert found[0] < found[-1] < 0


@each(ALL, lambda model: has_fit_parameter(model, "sample_weight"))
def test_callbacks_get_weights_and_validation_data(model):
    X, y = data_for(model, 120)
    weights, name = 1.0 + np.arange(120) % 5, "accuracy" if is_classifier(model) else "r2"
    monitor = ScoringMonitor(scoring_train=name, scoring_val=name)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_callbacks(monitor).fit(
            X[:80], y[:80], sample_weight=weights[:80],
            X_val=X[80:], y_val=y[80:], sample_weight_val=weights[80:],
        )  # fmt: skip
    logs = monitor.get_logs()
    for log, rows in (logs.train_scores, slice(80)), (logs.val_scores, slice(80, None)):
        [last] = [row[name] for row in log if row["task_name"] == "fit"]
        assert last == pytest.approx(model.score(X[rows], y[rows], weights[rows]))


@each([fastlin.Ridge(), fastlin.SGDRegressor(), fastlin.SGDClassifier()])
def test_without_routing_callbacks_get_the_weights_at_each_iteration(model):
    (X, y), weights = data_for(model), 1.0 + np.arange(80) % 5
    monitor = ScoringMonitor(scoring_train="r2")
    model.set_callbacks(monitor).fit(X, y, sample_weight=weights)
    steps = [row["r2"] for row in monitor.get_logs().train_scores if row["task_name"] != "fit"]
    assert steps[-1] == pytest.approx(get_scorer("r2")(model, X, y, sample_weight=weights))


def test_callbacks_watch_each_batch():
    model, monitor = fastlin.SGDRegressor(), ScoringMonitor(scoring_val="r2")
    X, y = data_for(model)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_callbacks(monitor).partial_fit(X, y, X_val=X[:9], y_val=y[:9])
        with pytest.raises(TypeError, match="X_other"):
            model.partial_fit(X, y, X_other=X)
    [row] = monitor.get_logs().val_scores
    assert row["r2"] == pytest.approx(model.score(X[:9], y[:9]))


@each(ALL, lambda model: getattr(model, "C", 1) != np.inf)
def test_in_the_meta_estimators_with_routing(model):
    X, y = data_for(model, 200)
    weights = (
        {"sample_weight": 1.0 + np.arange(len(y)) % 2}
        if has_fit_parameter(model, "sample_weight")
        else {}
    )
    expected = clone(model).fit(X, y, **weights).predict(X)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(make_pipeline(model), {}, cv=GroupKFold(2)).fit(
            X, y, groups=np.arange(len(y)) % 5, **weights
        )
        assert_allclose(search.predict(X), expected, atol=1e-8)
        if is_classifier(model):
            assert CalibratedClassifierCV(model, cv=2).fit(X, y, **weights).score(X, y) > 0.5


@each(
    [
        fastlin.ElasticNetCV(l1_ratio=[0.2, 1]),
        fastlin.RidgeCV(),
        fastlin.LogisticRegressionCV(),
        fastlin.LinearSVCCV(),
    ]
)
def test_path_and_curve_keep_names_as_text(model):
    X, y = data_for(model)
    names = ["_hidden", r"$\frac{$", *"cdef"]
    model.fit(pd.DataFrame(X, columns=names), y)
    path, curve = (
        plots.PathDisplay.from_estimator(model),
        plots.CVCurveDisplay.from_estimator(model),
    )
    path.figure_.canvas.draw()
    assert {text.get_text() for text in path.ax_.get_legend().get_texts()} == set(names)
    assert curve.line_.get_ydata().max() == pytest.approx(model.best_score_)


def test_convergence_ends_at_the_gap():
    model = fastlin.SVC()
    display = plots.ConvergenceDisplay.from_estimator(model, *data_for(model))
    assert display.gaps[-1] == model.fit(*data_for(model)).gap_ < display.gaps[0]


def test_residuals_mark_the_outliers():
    X = np.linspace(0, 1, 50)[:, None]
    y = X[:, 0] + np.sin(np.arange(50)) / 10 + 9 * (np.arange(50) < 5)
    display = plots.ResidualsDisplay.from_estimator(fastlin.LeastTrimmedSquares().fit(X, y), X, y)
    assert_array_equal(display.is_outlier.nonzero()[0], range(5))
