"""However X is stored, the model is the same, and X is left alone."""

import numpy as np
import pytest
import scipy.sparse as sp
from models import ALL, EXACT, data_for, each, fitted_scores
from numpy.testing import assert_allclose, assert_array_equal
from problems import LAYOUTS, ODD_LAYOUTS, stored_arrays


@each(EXACT)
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


@each(EXACT)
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
