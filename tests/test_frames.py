"""pandas and polars frames, over every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import statsmodels.formula.api as smf
from models import ALL, data_for, each, fitted_scores, scores
from numpy.testing import assert_allclose

import fastlin
from fastlin.estimators import frames

LIBRARIES = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


def table(model):
    X, y = data_for(model, 120, 3)
    towns = np.array(["york", "bath", "hull"])[np.arange(120) % 3]
    columns = {"a": X[:, 0], "town": towns.tolist(), "b": X[:, 1], "flag": X[:, 2] > 0.5}
    encoded = np.column_stack([X[:, 0], towns[:, None] == np.unique(towns), X[:, 1], X[:, 2] > 0.5])
    return columns, encoded, y


@each(ALL)
@LIBRARIES
def test_strings_are_one_hot_encoded(model, make):
    columns, encoded, y = table(model)
    assert_allclose(
        scores(model.fit(make(columns), y), make(columns)),
        fitted_scores(model, encoded, y),
        atol=1e-6,
    )
    assert model.coef_names_.tolist() == ["a", "town=bath", "town=hull", "town=york", "b", "flag"]
    assert model.n_features_in_ == 4


@each(ALL)
@LIBRARIES
@pytest.mark.parametrize(("name", "missing"), [("town", None), ("b", None), ("b", np.nan)])
def test_a_missing_value_names_its_column(model, make, name, missing):
    columns, _, y = table(model)
    holed = make(columns | {name: [*np.array(columns[name][:-1]).tolist(), missing]})
    with pytest.raises(ValueError, match=f"row 119, column '{name}'"):
        model.fit(holed, y)
    with pytest.raises(ValueError, match=f"row 119, column '{name}'"):
        model.fit(make(columns), y).predict(holed)


def test_categories_go_by_label_and_an_unseen_one_adds_nothing():
    model = fastlin.LinearRegression().fit(
        pd.DataFrame({"k": pd.Categorical([5, 7, 9])}), [1, 2, 6]
    )
    new = pd.DataFrame({"k": pd.Categorical([9, 5, 8], categories=[9, 8, 5])})
    assert_allclose(model.predict(new), [6, 1, 3])
    assert_allclose(model.predict(pl.DataFrame({"k": [7]})), [2])


def test_many_levels_are_sparse():
    frame = frames.as_frame(pl.DataFrame({"user": [f"u{k // 2}" for k in range(200_000)]}))
    matrix = frames.encode(frame, frames.find_levels(frame))
    assert sp.issparse(matrix)
    assert (matrix.shape, matrix.nnz) == ((200_000, 100_000), 200_000)


def test_summary_measures_levels_against_the_first():
    columns, _, y = table(fastlin.Ridge())
    frame = pd.DataFrame(columns)[["town", "a"]]
    found, expected = (
        fastlin.LinearRegression().fit(frame, y).summary(frame, y),
        smf.ols("y ~ town + a", frame.assign(y=y)).fit(),
    )
    assert found.names == ["intercept", "town=hull", "town=york", "a"]
    assert_allclose([found.coef, found.std_error], [expected.params, expected.bse])


def test_a_selector_gives_the_encoded_columns():
    columns, encoded, _ = table(fastlin.Ridge())
    model = fastlin.L0Regressor(1).fit(pd.DataFrame(columns), encoded[:, 2])
    assert model.get_feature_names_out().tolist() == ["town=hull"]
    assert_allclose(model.transform(pd.DataFrame(columns)), encoded[:, [2]])


@pytest.mark.parametrize(
    "values", [pd.date_range("2020", periods=3), [1j, 2, 3], pd.array([1, None, 3])]
)
def test_an_unusable_column_is_named(values):
    with pytest.raises(ValueError, match="'odd'"):
        fastlin.Ridge().fit(pd.DataFrame({"a": [1, 2, 4], "odd": values}), [1, 2, 3])


def test_labels_that_change_their_type_are_refused():
    model = fastlin.Ridge().fit(pd.DataFrame({"k": ["0", "1"]}), [1, 2])
    with pytest.raises(ValueError, match="'k'"):
        model.predict(pd.DataFrame({"k": [0, 1]}))
    with pytest.raises(ValueError, match="'k'"):
        fastlin.solve(pd.DataFrame({"k": ["0", "1"]}), [1, 2])


def test_columns_with_numbers_for_names_are_matched_too():
    X, y = data_for(fastlin.Ridge(), p=3)
    model = fastlin.Ridge().fit(pd.DataFrame(X), y)
    assert_allclose(model.predict(pd.DataFrame(X)[[2, 0, 1]]), model.predict(X))
