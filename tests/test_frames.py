"""pandas and polars frames, over every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from models import ALL, data_for, each, fitted_scores, scores
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.utils.validation import has_fit_parameter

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
    with pytest.warns(UserWarning, match=r"'k'.*never saw.*: 8"):
        assert_allclose(model.predict(new), [6, 1, 3])
    assert_allclose(model.predict(pl.DataFrame({"k": [7]})), [2])


def test_many_levels_are_sparse():
    frame = frames.as_frame(pl.DataFrame({"user": [f"u{k // 2}" for k in range(200_000)]}))
    matrix = frames.encode(frame, frames.find_levels(frame))
    assert sp.issparse(matrix)
    assert (matrix.shape, matrix.nnz) == ((200_000, 100_000), 200_000)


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
    model = fastlin.Ridge().fit(pd.DataFrame({"k": pd.Categorical(["0", "1"])}), [1, 2])
    with pytest.raises(ValueError, match="'k'"):
        model.predict(pd.DataFrame({"k": [0, 1]}))
    with pytest.raises(ValueError, match="'k'"):
        fastlin.solve(pd.DataFrame({"k": ["0", "1"]}), [1, 2])


@each(ALL)
def test_columns_with_numbers_for_names_are_matched_too(model):
    X, y = data_for(model, p=3)
    model.fit(pd.DataFrame(X), y)
    assert_allclose(scores(model, pd.DataFrame(X)[[2, 0, 1]]), scores(model, X))


def test_local_features_match_columns_by_name():
    frame = pd.DataFrame([[1.0, 7, 2], [3, 8, 4]])
    features = fastlin.GlobalLocalFeatures(1).fit(frame)
    expected = [[1, 2, 1, 2, 0, 0], [3, 4, 0, 0, 3, 4]]
    assert_array_equal(features.transform(frame[[2, 0, 1]]).toarray(), expected)


@each(ALL)
@LIBRARIES
def test_an_unseen_category_warns_the_caller(model, make):
    columns, _, y = table(model)
    model.fit(make(columns), y)
    with pytest.warns(UserWarning, match=r"'town'.*'York'") as caught:
        model.predict(make(columns | {"town": ["York", *columns["town"][1:]]}))
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "texts",
    [
        ["1.5", "2", "n/a", "-3e2"],
        ["7", "7", "", " "],
        ["$1,200", "$90", "15 %", "?"],
        list("1234"),
    ],
)
def test_numbers_as_text_are_refused(make, texts):
    with pytest.raises(ValueError, match=r"'price'.*numbers as text"):
        fastlin.Ridge().fit(make({"price": texts}), range(4))


def test_numbers_among_objects_with_one_word_are_refused():
    with pytest.raises(ValueError, match=r"'price'.*apart from 'none'"):
        fastlin.Ridge().fit(pd.DataFrame({"price": [1.5, 2, "none"]}), range(3))


@pytest.mark.parametrize(
    "labels", [pd.Categorical(list("1234")), ["1", "2", "few", "many"], ["Nan", "Inf", "1_2", "3"]]
)
def test_codes_and_words_are_levels(labels):
    assert len(fastlin.Ridge().fit(pd.DataFrame({"k": labels}), range(4)).coef_) == 4


SIZES, ORDER = ["high", "low", "mid", "low"], ["low", "unused", "mid", "high"]


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (pd.DataFrame({"k": pd.Categorical(SIZES, ORDER)}), "low mid high"),
        (pd.DataFrame({"k": pd.Categorical(SIZES, ORDER, ordered=True)}), "low mid high"),
        (pa.table({"k": pd.Categorical(SIZES, ORDER)}), "low mid high"),
        (pl.DataFrame({"k": pl.Series(SIZES, dtype=pl.Enum(ORDER))}), "low mid high"),
        (pl.DataFrame({"k": pl.Series(SIZES, dtype=pl.Categorical)}), "high low mid"),
        (pd.DataFrame({"k": SIZES}), "high low mid"),
    ],
)
def test_levels_keep_the_order_of_their_dtype(frame, expected):
    model = fastlin.LinearRegression().fit(frame, [3, 1, 2, 1])
    assert model.coef_names_.tolist() == [f"k={label}" for label in expected.split()]
    assert_allclose(model.predict(pd.DataFrame({"k": ["mid", "high"]})), [2, 3])


def test_intervals_keep_their_order():
    bands = pd.DataFrame({"age": pd.cut([3, 50, 7], [0, 5, 10, 100])})
    names = fastlin.Ridge().fit(bands, range(3)).coef_names_
    assert names.tolist() == ["age=(0, 5]", "age=(5, 10]", "age=(10, 100]"]


@each(ALL)
def test_a_series_in_another_order_is_refused(model):
    X, y = data_for(model)
    frame, y = pd.DataFrame(X), pd.Series(y)
    turned = pd.Series(1 + np.arange(80) % 4)[::-1]
    model.fit(frame, y)
    for method in "fit", "score", "partial_fit":
        if hasattr(model, method):
            with pytest.raises(ValueError, match="index of y"):
                getattr(model, method)(frame, y[::-1])
    for name in "sample_weight", "groups":
        if has_fit_parameter(model, name):
            with pytest.raises(ValueError, match=f"index of {name}"):
                model.fit(X, y, **{name: turned})
    with pytest.raises(ValueError, match="index of sample_weight"):
        model.score(frame, y, turned)


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
@pytest.mark.parametrize("call", [fastlin.solve, fastlin.solve_path, fastlin.largest_alpha])
def test_the_engine_refuses_another_order(call, name):
    frame = pd.DataFrame({"x": [1.0, 2, 4]}, index=list("aab"))
    with pytest.raises(ValueError, match=f"index of {name}"):
        call(frame, **{"y": frame.x, name: frame.x[::-1]})


def test_other_calls_refuse_another_order():
    frame = pd.DataFrame({"x": [1.0, 2, 4], "y": [1.0, 3, 4]})
    X, turned = frame[["x"]], frame[::-1]
    for call in (
        lambda: fastlin.LinearRegression().fit(X, frame.y).summary(X, turned.y),
        lambda: fastlin.Lasso().fit(X, frame.y, turned.y),
        lambda: fastlin.lasso_path(X, turned.y),
        lambda: fastlin.solve_many(X, turned),
        lambda: fastlin.GlobalLocalFeatures().fit(X, groups=turned.y),
    ):
        with pytest.raises(ValueError, match="index"):
            call()


def test_other_index_labels_go_by_position():
    X = pd.DataFrame({"x": [1.0, 2, 4]}, index=[9, 1, 0])
    assert_allclose(fastlin.LinearRegression().fit(X, pd.Series([2, 4, 8])).coef_, [2])


@each(ALL)
def test_sparse_columns_of_mixed_types(model):
    X, y = data_for(model, p=3)
    columns = np.maximum(X[:, 0], 0), X[:, 1] > 0.5, np.round(X[:, 2]).astype(int)
    frame = pd.DataFrame(
        {
            k: pd.arrays.SparseArray(c, fill_value=c.dtype.type(0))
            for k, c in zip("abc", columns, strict=True)
        }
    )
    matrix = frames.encode(frames.as_frame(frame), {})
    assert_array_equal(matrix.toarray(), np.column_stack(columns))
    assert_allclose(fitted_scores(model, frame, y), fitted_scores(model, matrix, y))


def test_a_column_may_be_named_sparse():
    model = fastlin.LinearRegression().fit(pd.DataFrame({"sparse": [0.0, 1]}), [0, 2])
    assert_allclose(model.coef_, [2])


@each(
    [
        fastlin.Lasso(0.05),
        fastlin.RidgeCV(),
        fastlin.SGDRegressor(),
        fastlin.OutlierRemovalRegressor(),
        fastlin.LogisticRegression(),
        fastlin.SVR(kernel="linear"),
    ]
)
@LIBRARIES
def test_a_categorical_column_is_one_feature_to_the_selectors(model, make):
    columns, encoded, _ = table(model)
    y = 3 * encoded[:, 2] + 2 * encoded[:, 4] + np.sin(np.arange(120)) / 10
    y = np.digitize(y, [0, 2]) if hasattr(model, "predict_proba") else y
    for selector in (
        SelectFromModel(model, max_features=2, threshold=-np.inf),
        RFE(model, n_features_to_select=2),
    ):
        assert selector.fit(make(columns), y).get_feature_names_out().tolist() == ["town", "b"]
        assert selector.estimator_.coef_.shape[-1] == len(selector.estimator_.coef_names_)
    assert RFECV(model, cv=2).fit(make(columns), y).support_[1:3].all()


def test_two_levels_are_as_important_as_their_dummy():
    X, y = data_for(fastlin.Ridge(), p=2)
    selector = SelectFromModel(fastlin.LinearRegression())
    as_text, as_dummy = (
        clone(selector).fit(pd.DataFrame({"k": k, "x": X[:, 1]}), y).threshold_
        for k in (np.where(X[:, 0] > 0, "yes", "no"), X[:, 0] > 0)
    )
    assert as_text == pytest.approx(as_dummy)
