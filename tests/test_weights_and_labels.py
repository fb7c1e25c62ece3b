"""Weights, labels and the state that a fit leaves behind, over every estimator."""

import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.special
from models import ALL, EXACT, data_for, each, fitted_scores, has, scores
from numpy.testing import assert_allclose, assert_array_equal
from problems import PENALTIES, problem
from sklearn.base import clone, is_classifier
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.validation import has_fit_parameter

import fastlin


@each(EXACT)
def test_integer_weights_are_repeated_rows(model):
    X, y = data_for(model)
    if has("class_weight")(model):
        model.set_params(class_weight="balanced")
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = fitted_scores(model, X.repeat(counts, axis=0), y.repeat(counts), at=X)
    assert_allclose(fitted_scores(model, X, y, sample_weight=counts), repeated, atol=1e-5)


def test_weights_over_twelve_orders_of_magnitude():
    X, y = data_for(fastlin.LinearRegression())
    weights = np.geomspace(1, 1e12, len(y))
    roots, design = np.sqrt(weights), np.column_stack([X, np.ones(len(y))])
    expected = np.linalg.lstsq(design * roots[:, None], y * roots)[0]
    assert_allclose(fastlin.LinearRegression().fit(X, y, weights).coef_, expected[:-1], rtol=1e-8)


@pytest.mark.parametrize("loss", oracle.LOSSES, ids=repr)
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_every_loss_under_weights_from_1_to_1e12(loss, penalty):
    X, y = problem(loss, 300, 5)
    arguments, weights = (X, y, loss, PENALTIES[penalty]), np.geomspace(1, 1e12, 300)
    fit = fastlin.solve(*arguments, sample_weight=weights)
    reached = oracle.objective(*arguments, fit.coef, fit.intercept, sample_weight=weights)
    assert reached <= oracle.optimum(*arguments, sample_weight=weights) * (1 + 1e-6)


@each(ALL, lambda model: type(model).__name__.endswith("CV"))
def test_cross_validation_takes_weights_as_repeated_rows(model):
    X, y = data_for(model)
    counts, folds = np.random.default_rng(0).integers(0, 4, len(y)), np.arange(len(y)) % 3
    repeated = clone(model).set_params(cv=PredefinedSplit(folds.repeat(counts)))
    repeated.fit(X.repeat(counts, axis=0), y.repeat(counts))
    model.set_params(cv=PredefinedSplit(folds)).fit(X, y, counts)
    assert_allclose(model.cv_scores_, repeated.cv_scores_)
    assert_allclose(model.coef_path_, repeated.coef_path_, atol=1e-6)


@each(ALL, lambda model: has_fit_parameter(model, "sample_weight"))
def test_what_a_row_of_weight_zero_holds_does_not_matter(model):
    X, y = data_for(model)
    weights = np.arange(len(y)) % 7 > 0
    expected = fitted_scores(model, X, y, sample_weight=weights)
    spoiled = np.where(weights[:, None], X, 1e9), y if is_classifier(model) else y + 1e9 * ~weights
    assert_allclose(
        fitted_scores(model, *spoiled, at=X, sample_weight=weights), expected, atol=1e-5
    )


@each(ALL, lambda model: is_classifier(model) and has("warm_start")(model))
def test_warm_start_after_the_classes_change_is_the_cold_fit(model):
    X, y = data_for(model)
    more = np.where(np.arange(len(y)) % 3, y, 2)
    if not model.__sklearn_tags__().classifier_tags.multi_class:
        pytest.skip("it takes two classes")
    expected = fitted_scores(model, X, more)
    assert_allclose(scores(model.set_params(warm_start=True).fit(X, y).fit(X, more), X), expected)


@each(EXACT, is_classifier)
def test_a_class_of_weight_zero_is_left_out(model):
    X, y = data_for(model)
    y[:9] = -1
    model.fit(X, y, sample_weight=y >= 0)
    assert_array_equal(model.classes_, [0, 1])
    assert_allclose(scores(model, X), fitted_scores(model, X[9:], y[9:], at=X), atol=1e-5)


@each(ALL, has("class_weight"))
@pytest.mark.parametrize(
    "names", [["1", "2"], [False, True], np.array([0, 200], np.uint8), [-3.0, 7.0]], ids=str
)
def test_labels_of_any_type(model, names):
    X, y = data_for(model)
    names = np.asarray(names)
    plain = clone(model).set_params(class_weight={0: 3}).fit(X, y)
    model.set_params(class_weight={names.tolist()[0]: 3}).fit(X, names[y])
    assert_array_equal(scores(model, X), scores(plain, X))
    assert_array_equal(model.predict(X), names[plain.predict(X)], strict=True)


@each(EXACT, has("class_weight"))
def test_class_weight_is_a_sample_weight(model):
    if has("gamma")(model):  # "scale" follows the sample weights alone
        model.set_params(gamma=0.1)
    X, y = data_for(model)
    expected = fitted_scores(model, X, y, sample_weight=np.where(y, 0.5, 3))
    assert_allclose(fitted_scores(model.set_params(class_weight={0: 3, 1: 0.5}), X, y), expected)


@each(ALL, is_classifier)
def test_one_class_is_an_error(model):
    X, y = data_for(model)
    with pytest.raises(ValueError, match="only one class"):
        model.fit(X, np.ones_like(y))


@each(EXACT, has("warm_start"))
def test_warm_start_is_safe(model):
    X, y = data_for(model)
    cold = clone(model)
    earlier = model.set_params(warm_start=True).fit(X[:50], y[:50]).coef_
    copy = earlier.copy()
    for columns in X, X[:, :4], X[:, :4] * 1e6:
        assert_allclose(
            scores(model.fit(columns, y), columns), fitted_scores(cold, columns, y), atol=1e-5
        )
    assert_array_equal(earlier, copy)


@each(ALL, lambda model: hasattr(model, "predict_proba"))
def test_predictions_agree_even_far_into_the_tails(model):
    X, y = data_for(model)
    model.fit(X, y)
    far = np.vstack([X, 900 * X])
    probabilities, logs = model.predict_proba(far), model.predict_log_proba(far)
    assert_array_equal(model.predict(far), probabilities.argmax(axis=1))
    assert_allclose(
        probabilities[:, 1], scipy.special.expit(model.decision_function(far)), atol=1e-300
    )
    assert_allclose(np.exp(logs), probabilities, atol=1e-300)
    assert np.isfinite(logs).all()


@each(ALL)
def test_reordered_columns_are_right_and_missing_ones_named(model):
    X, y = data_for(model)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    assert_allclose(scores(model.fit(frame, y), frame[list("fedcba")]), scores(model, frame))
    with pytest.raises(ValueError, match="'c'"):
        model.predict(frame.drop(columns="c"))


@each(ALL, is_classifier)
@pytest.mark.parametrize("classes", [[False, True], [3, 7]])
def test_labels_held_as_objects(model, classes):
    X, y = data_for(model)
    labels = np.array(classes)[y]
    expected = clone(model).fit(X, labels)
    model.fit(X, labels.astype(object))
    assert_array_equal(model.predict(X), expected.predict(X), strict=True)
    assert model.score(X, labels.astype(object)) == expected.score(X, labels)
