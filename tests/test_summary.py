"""Weights and categorical columns in `summary`, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
import statsmodels.formula.api as smf
from models import data_for, each
from numpy.testing import assert_allclose

import fastlin

MODELS = [fastlin.LinearRegression(), fastlin.LogisticRegression(C=np.inf, tol=1e-12)]
SANDWICH = pytest.mark.parametrize("sandwich", [False, True])
WEIGHTS = 500 * np.random.default_rng(0).uniform(1, 9, 200) * (np.arange(200) % 10 > 0)
USED = WEIGHTS > 0


def summary(model, X, y, weights=None, **options):
    return model.fit(X, y, weights).summary(X, y, weights, **options)


def columns(table):
    return np.column_stack([table.coef, table.std_error, table.p_value, table.conf_int])


@SANDWICH
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
def test_least_squares_takes_weights_as_precisions(sandwich, store, unit):
    X, y = data_for(MODELS[0], 200)
    table = summary(fastlin.LinearRegression(), store(X), y, unit * WEIGHTS, sandwich=sandwich)
    expected = sm.WLS(y[USED], sm.add_constant(X[USED]), WEIGHTS[USED]).fit(
        cov_type="HC0" if sandwich else "nonrobust", use_t=True
    )
    assert_allclose(
        columns(table), np.c_[expected.params, expected.bse, expected.pvalues, expected.conf_int()]
    )
    assert_allclose(
        [table.log_likelihood, table.aic, table.bic], [expected.llf, expected.aic, expected.bic]
    )


@SANDWICH
@pytest.mark.parametrize("link", ["Logit", "Probit"])
def test_a_binary_link_takes_weights_as_trials(sandwich, link):
    model = fastlin.LogisticRegression(C=np.inf, link=link.lower(), tol=1e-12)
    X, y = data_for(model, 200)
    table = summary(model, X, y, WEIGHTS, sandwich=sandwich)
    family = sm.families.Binomial(getattr(sm.families.links, link)())
    expected = sm.GLM(y[USED], sm.add_constant(X[USED]), family, var_weights=WEIGHTS[USED]).fit(
        table.coef, method="newton", max_start_irls=0, cov_type="HC0" if sandwich else "nonrobust"
    )
    assert_allclose([table.coef, table.std_error], [expected.params, expected.bse], rtol=1e-5)
    assert_allclose([table.log_likelihood, table.bic], [expected.llf, expected.bic_llf])


@each(MODELS)
def test_the_sandwich_ignores_the_unit_of_the_weights(model):
    X, y = data_for(model, 200)
    small, large = (summary(model, X, y, unit * WEIGHTS, sandwich=True) for unit in (1e-6, 1))
    assert_allclose(small.std_error, large.std_error)


@each(MODELS)
@SANDWICH
def test_frequency_weights_are_repeats(model, sandwich):
    (X, y), counts = data_for(model, 200), np.arange(200) % 4
    found = summary(model, X, y, counts, sandwich=sandwich, frequency_weights=True)
    expected = summary(model, X.repeat(counts, 0), y.repeat(counts), sandwich=sandwich)
    assert_allclose(columns(found), columns(expected), atol=1e-8)
    assert_allclose([found.aic, found.bic], [expected.aic, expected.bic])


def test_heavy_weights_do_not_make_up_for_rows():
    with pytest.raises(ValueError, match="more rows than the 2 coefficients; it has 2"):
        summary(fastlin.LinearRegression(), [[0], [1]], [1, 3], [50, 50])


def towns(model):
    X, y = data_for(model, 200, 2)
    return pd.DataFrame({"town": ["york", "bath", "hull", "ely"] * 50, "x": X[:, 0]}), y


@pytest.mark.parametrize("order", [None, ["york", "hull", "bath", "ely"]])
def test_levels_are_measured_against_the_first(order):
    frame, y = towns(MODELS[0])
    frame["town"] = pd.Categorical(frame.town, order) if order else frame.town
    found = summary(fastlin.LinearRegression(), frame, y)
    expected = smf.ols("y ~ town + x", frame.assign(y=y)).fit()
    others = (order or ["bath", "ely", "hull", "york"])[1:]
    assert found.names == ["intercept", *(f"town={name}" for name in others), "x"]
    assert_allclose([found.coef, found.std_error], [expected.params, expected.bse])


@each(MODELS)
@SANDWICH
@pytest.mark.parametrize("absent", ["bath", "hull"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_level_of_weight_zero_is_left_out(model, sandwich, absent, fit_intercept):
    frame, y = towns(model.set_params(fit_intercept=fit_intercept))
    kept = (frame.town != absent).to_numpy()
    found = summary(model, frame, y, kept, sandwich=sandwich)
    expected = summary(model, frame[kept], y[kept], sandwich=sandwich)
    assert found.names == expected.names
    assert_allclose(columns(found), columns(expected), atol=1e-8)


@SANDWICH
@pytest.mark.parametrize("value", [0.0, 0.1, -1e9])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_constant_y_makes_no_feature_significant(sandwich, value, weights):
    X, _ = data_for(MODELS[0], 200)
    table = summary(fastlin.LinearRegression(), X, np.full(200, value), weights, sandwich=sandwich)
    assert_allclose(table.coef, [value, *[0] * 6], atol=1e-15)
    assert table.std_error.max() <= 1e-15 * abs(value)
    assert not (table.p_value[1:] < 0.5).any()
    assert not table.collinear
    assert "intercept" in str(table)
