"""The files in `saved/`, which every later release must open."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from models import ALL, data_for, scores
from numpy.testing import assert_allclose, assert_array_equal
from saved_states import STATES, data_of, outputs, reached, rewrite
from sklearn.base import clone

import fastlin

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastlin"


@pytest.mark.parametrize("name", sorted({type(model).__name__ for model in ALL}))
def test_format_1_still_opens(name):
    expected = json.loads((SAVED / "format_1.json").read_text())
    model = fastlin.load(SAVED / "format_1" / f"{name}.fastlin")
    assert_allclose(scores(model, np.array(expected["X"])), expected[name], atol=1e-10)
    assert repr(model).startswith(name)


@pytest.mark.parametrize("file", sorted((SAVED / "format_1").iterdir()), ids=lambda file: file.stem)
def test_format_1_has_what_a_new_fit_has_and_refits(file):
    model = fastlin.load(file)
    X, y = data_for(model, p=model.n_features_in_)
    fresh = clone(model).fit(X, y)
    assert repr(fresh) == repr(model)
    assert not [name for name in vars(fresh) if name[0] != "_" and not hasattr(model, name)]
    assert_array_equal(scores(model.fit(X, y), X), scores(fresh, X))


@pytest.mark.parametrize(
    ("folder", "name"),
    [("states_1", name) for name in STATES if name != "svr_polynomial"]
    + [("states_2", name) for name in STATES],
)
def test_old_files_predict_and_go_on_as_they_did(folder, name, path):
    folder = SAVED / folder
    expected = json.loads((folder / "outputs.json").read_text())[name]
    fastlin.save(model := fastlin.load(folder / f"{name}.fastlin"), path)
    for copy in model, fastlin.load(path):
        assert vars(copy).keys() >= vars(reached(name)).keys()
        found = outputs(name, copy)
        for key, values in expected.items():
            assert_allclose(found[key], values, rtol=1e-9, atol=1e-10, err_msg=key)


@pytest.mark.parametrize("name", ["lasso_frame", "stream_stopped_early", "logistic_sparsified"])
def test_a_warm_start_from_format_1_is_as_if_never_saved(name):
    loaded = fastlin.load(SAVED / "states_1" / f"{name}.fastlin")
    X, y = data_of(name, seed=1)
    kept = clone(loaded).fit(*data_of(name))
    coef = loaded.coef_.toarray() if sp.issparse(loaded.coef_) else loaded.coef_
    if hasattr(loaded, "coef_names_"):  # format 1 sorted the levels, whatever the dtype's order
        kept = clone(loaded).fit(X.astype({"size": str}), y)
    kept.coef_, kept.intercept_ = coef.copy(), loaded.intercept_
    assert_array_equal(loaded.fit(X, y).coef_, kept.fit(X, y).coef_)
    assert_array_equal(loaded.n_iter_, kept.n_iter_)


def test_a_warm_start_from_format_1_gives_each_level_its_own_coefficient():
    model = fastlin.load(SAVED / "states_1" / "lasso_frame.fastlin")
    X, y = data_of("lasso_frame")
    before = scores(model, X)
    model.set_params(tol=0.5, max_iter=1).fit(X, y)
    assert model.coef_names_[-3:].tolist() == ["size=large", "size=medium", "size=small"]
    assert_allclose(scores(model, X), before, atol=1e-6)


@pytest.mark.parametrize("C", [0.05, np.inf])
def test_a_file_from_before_alpha_keeps_its_strength(C, path):
    path.write_bytes((SAVED / "format_1" / "LogisticRegression.fastlin").read_bytes())
    rewrite(path, lambda state: state.update(C=C))  # infinity was written as a bare word
    X, y = data_for(model := fastlin.load(path))
    expected = fastlin.LogisticRegression(alpha=1 / C).fit(X, y)
    assert_allclose(model.fit(X, y).coef_, expected.coef_)


def test_a_search_from_before_alphas_reports_them():
    model = fastlin.load(SAVED / "format_1" / "LogisticRegressionCV.fastlin")
    assert_allclose(model.alphas_, [1e4, 1, 1e-4])
    assert_allclose(model.alpha_ * model.C_, [1.0], strict=True)
