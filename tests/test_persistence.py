"""Saved models, including those in `saved/`, which every later release must open."""

import io
import json
import os
import pickle
import stat
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from models import ALL, data_for, each, scores
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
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


@pytest.mark.parametrize("file", sorted((SAVED / "format_1").iterdir()), ids=lambda file: file.stem)
def test_format_1_has_what_a_new_fit_has_and_refits(file):
    model = fastlin.load(file)
    X, y = data_for(model, p=model.n_features_in_)
    fresh = clone(model).fit(X, y)
    assert repr(fresh) == repr(model)
    assert not [name for name in vars(fresh) if name[0] != "_" and not hasattr(model, name)]
    assert_array_equal(scores(model.fit(X, y), X), scores(fresh, X))


def rewrite(path, change):
    """Apply `change` to the saved attributes, and write them as Python's own dialect of JSON."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["model.json"])
    change(manifest["model"][2])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


@each(ALL)
def test_a_parameter_that_the_file_lacks_gets_its_default(model, path):
    fastlin.save(model, path)
    rewrite(path, lambda state: state.pop("n_jobs"))
    assert fastlin.load(path).get_params() == model.get_params()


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


def test_numbers_that_json_lacks(path):
    model = fastlin.LogisticRegression(C=np.inf, class_weight={-np.inf: np.nan})
    fastlin.save(model, path)
    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("model.json"), parse_constant=pytest.fail)
    assert repr(fastlin.load(path)) == repr(model)


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot sync a folder")
def test_the_file_is_synced_before_the_renaming_and_its_folder_after(path, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((stat.S_ISDIR(os.fstat(fd).st_mode), path.exists()))
    )
    fastlin.save(fastlin.Ridge(), path)
    assert synced == [(False, False), (True, True)]
