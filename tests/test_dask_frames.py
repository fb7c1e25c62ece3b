"""The rows and columns of Dask frames are matched, or refused."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from lazy_tables import COLUMNS, SHUFFLES, SLOPES, lazy_table, table
from models import data_for, each
from numpy.testing import assert_allclose
from sklearn.base import clone

import fastlin


@pytest.mark.parametrize("how", SHUFFLES)
def test_columns_of_a_shuffled_frame_stay_together(how):
    frame, plain = SHUFFLES[how](lazy_table()), table()
    found, expected = (
        fastlin.solve(t[COLUMNS], t.noisy, sample_weight=t.weight**2, offset=t.y / 2)
        for t in (frame, plain)
    )
    assert found.objective == pytest.approx(expected.objective)
    model = fastlin.LinearRegression().fit(plain[COLUMNS], plain.y)
    assert model.score(frame[COLUMNS[::-1]], frame.y) == pytest.approx(1)


@each([fastlin.LassoCV(alphas=[1e-3]), fastlin.RidgeCV(), fastlin.LogisticRegression()])
def test_fits_of_several_passes_on_a_shuffled_frame(model):
    frame, plain = (t[t.a > -1] for t in (SHUFFLES["merge"](lazy_table()), table()))
    found, expected = (
        clone(model).fit(t[COLUMNS], t.noisy > 0, t.weight).objective_ for t in (frame, plain)
    )
    assert found == pytest.approx(expected)


def test_a_shuffle_that_the_optimiser_would_split():
    frame = SHUFFLES["merge"](lazy_table())
    X, y = frame[COLUMNS][frame.id >= 0], frame.y[frame.id > -1]
    assert_allclose(fastlin.solve(X, y).coef, SLOPES)


@pytest.mark.parametrize("how", SHUFFLES)
def test_rows_that_do_not_share_a_shuffle_are_refused(how):
    frame = SHUFFLES[how](lazy_table())
    X, y = frame[COLUMNS], frame.y
    for pair in (
        (X.values, y.values),
        (X, y.values),
        (X, np.ones(600)),
        (X, lazy_table().y),
        (dd.from_dask_array(X.values, COLUMNS), dd.from_dask_array(y.values)),
    ):
        with pytest.raises(ValueError, match=r"cannot be matched.*persist"):
            fastlin.solve(*pair)


@pytest.mark.parametrize("how", SHUFFLES)
def test_arrays_from_one_run_of_a_shuffle(how):
    frame = SHUFFLES[how](lazy_table())
    both, kept = frame[[*COLUMNS, "y"]].to_dask_array(lengths=True), frame.persist()
    assert_allclose(fastlin.solve(both[:, :2], both[:, 2]).coef, SLOPES)
    assert_allclose(fastlin.solve(kept[COLUMNS].values, kept.y.values).coef, SLOPES)
    assert_allclose(fastlin.solve(kept[COLUMNS].values, kept.y.compute()).coef, SLOPES)


def test_a_sorted_index_of_unique_labels_matches_two_frames():
    X, y = (lazy_table()[[*names, "id"]].set_index("id") for names in (COLUMNS, ["y"]))
    assert_allclose(fastlin.solve(X, y.y).coef, SLOPES)


def test_a_shuffled_lookup_table_moves_no_rows():
    frame = lazy_table()
    weights = frame.key.map(
        frame.key.value_counts(split_out=2).repartition(npartitions=1), meta=("key", int)
    )
    assert_allclose(fastlin.solve(frame[COLUMNS], frame.y, sample_weight=weights).coef, SLOPES)


@pytest.mark.parametrize("store", [lambda y: y, lambda y: dd.from_pandas(y, 3, sort=False)])
def test_an_index_in_another_order_is_refused(store):
    with pytest.raises(ValueError, match="index of y"):
        fastlin.Ridge().fit(lazy_table()[COLUMNS], store(table().y[::-1]))


@pytest.mark.parametrize("store", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 2)])
def test_columns_with_numbers_for_names_are_matched(store):
    X, y = data_for(fastlin.Ridge(), p=3)
    model, turned = fastlin.Ridge().fit(store(pd.DataFrame(X)), y), pd.DataFrame(X)[[2, 0, 1]]
    assert_allclose(model.predict(dd.from_pandas(turned, 2)).compute(), model.predict(X))
    assert_allclose(model.predict(turned), model.predict(X))
    assert model.score(dd.from_pandas(turned, 2), y) == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_labels_in_a_series(dtype):
    plain = table().assign(label=lambda t: np.where(t.noisy > 0, "up", "down"))
    frame = dd.from_pandas(plain.astype({"label": dtype}), 2)
    model = fastlin.LogisticRegression().fit(frame[COLUMNS], frame.label)
    assert model.objective_ == pytest.approx(
        clone(model).fit(plain[COLUMNS], plain.label).objective_
    )
    with pytest.raises(ValueError, match=r"block 1.*missing value at row 5"):
        model.fit(frame[COLUMNS], frame.label.where(frame.id != plain.id[305]))


@pytest.mark.parametrize("how", SHUFFLES)
def test_columns_that_were_persisted_together(how):
    frame = SHUFFLES[how](lazy_table())
    assert_allclose(fastlin.solve(*dask.persist(frame[COLUMNS], frame.y)).coef, SLOPES)


def through_delayed(frame):
    return dd.from_delayed(frame.to_delayed(), frame._meta)


def test_frames_of_delayed_partitions():
    merged = SHUFFLES["merge"](lazy_table())
    for frame in through_delayed(lazy_table()), through_delayed(merged):
        assert_allclose(fastlin.solve(frame[COLUMNS], frame.y).coef, SLOPES)
    with pytest.raises(ValueError, match="cannot be matched"):
        fastlin.solve(through_delayed(merged[COLUMNS]), through_delayed(merged.y))
