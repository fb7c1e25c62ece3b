"""However X is stored, the model is the same, and X is left alone."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from models import ALL, SEARCHES, data_for, each, fitted_scores
from numpy.testing import assert_allclose, assert_array_equal
from problems import LAYOUTS, ODD_LAYOUTS, stored_arrays
from sklearn.base import clone

import fastlin


@each(ALL)
@pytest.mark.parametrize("layout", LAYOUTS | ODD_LAYOUTS)
def test_every_layout_gives_the_same_model_and_is_not_changed(model, layout):
    X, y = data_for(model)
    X[5] = 0
    stored = (LAYOUTS | ODD_LAYOUTS)[layout](X.copy())
    before = [array.copy() for array in stored_arrays(stored)]
    for array in y, *stored_arrays(stored):
        array.flags.writeable = False
    assert_allclose(fitted_scores(model, stored, y), fitted_scores(model, X, y), atol=1e-5)
    for old, new in zip(before, stored_arrays(stored), strict=True):
        assert_array_equal(old, new)


@each(ALL)
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_integer_and_boolean_features(model, dtype, store):
    X, y = data_for(model)
    X = np.round(np.abs(X)).astype(
        np.float32 if store is sp.csr_array and dtype is np.float16 else dtype
    )
    assert_allclose(
        fitted_scores(model, store(X), y), fitted_scores(model, X.astype(float), y), atol=1e-5
    )


@each(ALL)
def test_read_only_memory_map(model, tmp_path):
    X, y = data_for(model)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_allclose(fitted_scores(model, mapped, y), fitted_scores(model, X, y), atol=1e-10)


@each(ALL, lambda model: model not in SEARCHES)
def test_a_very_wide_sparse_matrix_takes_a_few_vectors(model):
    X, y = data_for(model, n=100)
    X = sp.csr_array(X)
    wide = sp.csr_array((X.data, X.indices * 50_000, X.indptr), (100, 300_000))
    n_vectors = 20 + 20 * len(getattr(clone(model).fit(X, y), "coef_path_", ()))
    tracemalloc.start()
    model.fit(wide, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_vectors * 8 * 300_000


def test_more_than_two_to_the_31_entries():
    # Overlapping windows have that many entries in the memory of one column.
    series = np.random.default_rng(0).standard_normal(2**20 + 2**12, np.float32)
    X = np.lib.stride_tricks.sliding_window_view(series, 2048)
    assert X.size > 2**31
    model = fastlin.Lasso(0.5).fit(X, 2.0 * X[:, 2000])
    assert_array_equal(model.coef_.nonzero()[0], [2000])
    # On one column the lasso has a closed form, around which the objective is a parabola.
    variance = X[:, 2000].var(dtype=np.float64)
    excess = variance * (model.coef_[2000] - (2 - 0.5 / variance)) ** 2 / 2
    assert excess <= (model.gap_ + 1e-11) * model.objective_
    assert_allclose(model.predict(X)[-9:], X[-9:] @ model.coef_ + model.intercept_)
