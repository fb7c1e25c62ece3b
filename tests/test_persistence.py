"""Saved models, including those in `saved/`, which every later release must open."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from models import ALL, data_for, each, scores
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import RepeatedKFold
from sklearn.tree import DecisionTreeRegressor

import fastlin

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastlin"


@each(ALL)
@pytest.mark.parametrize(
    "store",
    [np.asarray, sp.csr_array, lambda X: pd.DataFrame(X).add_prefix("x").assign(k=["a", "b"] * 40)],
)
def test_round_trips(model, store, path):
    X, y = data_for(model)
    fastlin.save(model.fit(store(X), y), path)
    joblib.dump(model, buffer := io.BytesIO())
    assert b"fastlin._core" not in buffer.getvalue()
    for copy in fastlin.load(path), pickle.loads(pickle.dumps(model)), joblib.load(buffer):
        assert vars(copy).keys() == vars(model).keys()
        assert_array_equal(scores(copy, store(X)), scores(model, store(X)))


@pytest.mark.parametrize("seed", [np.random.RandomState(1), np.random.default_rng(1)])
def test_a_stream_carries_on(seed, path):
    model = fastlin.SGDClassifier(random_state=seed, class_weight={0: 2.0})
    X, y = data_for(model)
    fastlin.save(model.partial_fit(X, y, [0, 1]), path)
    assert_array_equal(fastlin.load(path).partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


def test_parameters_that_are_objects(path):
    model = fastlin.LogisticRegressionCV(Cs=2, cv=RepeatedKFold(), link=fastlin.losses.Gosset(4))
    fastlin.save(model, path)
    assert repr(fastlin.load(path)) == repr(model)


@pytest.mark.parametrize(
    "model", [fastlin.SVC(kernel=np.dot), fastlin.OutlierRemovalRegressor(DecisionTreeRegressor())]
)
def test_a_failed_save_leaves_the_old_file(model, path):
    path.write_text("old")
    with pytest.raises(ValueError, match=r"Cannot save \w+\.(kernel|estimator)"):
        fastlin.save(model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_truncated_or_flipped_bytes(path):
    fastlin.save(fastlin.Ridge().fit([[0], [1]], [0, 3]), path)
    whole = path.read_bytes()
    for damaged in [
        *(whole[:end] for end in range(0, len(whole), 37)),
        whole.replace(b"alpha", b"alphb"),
        pickle.dumps(1),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated or damaged"):
            fastlin.load(path)


@pytest.mark.parametrize(
    ("manifest", "options", "message"),
    [
        ({"fastlin": 2}, {}, "upgrade"),
        ({"fastlin": 1, "model": ["object", "Popen", {}]}, {}, "unknown"),
        ({"fastlin": 1, "model": ["array", "0", "<f8", [10**12], "C"]}, {}, "damaged"),
        ({"fastlin": 1, "model": ["array", "0", "|O", [1], "C"]}, {}, "unknown"),
        ({"fastlin": 1}, {"compression": zipfile.ZIP_DEFLATED}, "compressed"),
        ({"fastlin": 1, "padding": " " * 2000}, {}, "max_bytes"),
    ],
)
def test_foreign_files(manifest, options, message, path):
    with zipfile.ZipFile(path, "w", **options) as archive:
        archive.writestr("0", bytes(8))
        archive.writestr("model.json", json.dumps(manifest))
    with pytest.raises(ValueError, match=message):
        fastlin.load(path, max_bytes=1000)


@pytest.mark.parametrize("name", sorted({type(model).__name__ for model in ALL}))
def test_format_1_still_opens(name):
    expected = json.loads((SAVED / "format_1.json").read_text())
    model = fastlin.load(SAVED / "format_1" / f"{name}.fastlin")
    assert_allclose(scores(model, np.array(expected["X"])), expected[name], atol=1e-10)
    assert repr(model).startswith(name)
