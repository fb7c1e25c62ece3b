"""Saving, loading and pickling models, and refusing bad files."""

import inspect
import io
import json
import os
import pickle
import re
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.model_selection
from models import ALL, data_for, each, scores
from numpy.testing import assert_array_equal
from saved_states import reached, rewrite
from sklearn.tree import DecisionTreeRegressor

import fastlin
from fastlin import losses, penalties
from fastlin.persistence.objects import SPLITTERS, STATE


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastlin"


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("model.json").decode()


def assert_names_are_public(pickled):
    names = set(re.findall(rb"fastlin\.([a-z_]+)", pickled))
    assert names <= {b"losses", b"penalties"}
    assert not re.search(rb"fastlin\.(losses|penalties)\.[a-z]", pickled)


@each(ALL)
@pytest.mark.parametrize(
    "store",
    [np.asarray, sp.csr_array, lambda X: pd.DataFrame(X).add_prefix("x").assign(k=["a", "b"] * 40)],
)
def test_round_trips(model, store, path):
    X, y = data_for(model)
    fastlin.save(model.fit(store(X), y), path)
    joblib.dump(model, buffer := io.BytesIO())
    assert_names_are_public(buffer.getvalue())
    assert '"_' not in manifest_of(path)
    for copy in fastlin.load(path), pickle.loads(pickle.dumps(model)), joblib.load(buffer):
        assert vars(copy).keys() == vars(model).keys()
        assert_array_equal(scores(copy, store(X)), scores(model, store(X)))


@pytest.mark.parametrize("seed", [np.random.RandomState(1), np.random.default_rng(1)])
def test_a_stream_carries_on(seed, path):
    model = fastlin.SGDClassifier(random_state=seed, class_weight={0: 2.0})
    X, y = data_for(model)
    fastlin.save(model.partial_fit(X, y, [0, 1]), path)
    assert_array_equal(fastlin.load(path).partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


def splitter(name):
    kind = getattr(sklearn.model_selection, name)
    options = {"n_splits": 3, "n_repeats": 2, "n_groups": 2, "p": 2, "test_fold": [0, 1, -1]}
    options |= {"shuffle": True, "random_state": 7, "test_size": 2}
    return kind(
        **{key: options[key] for key in inspect.signature(kind).parameters & options.keys()}
    )


OBJECTS = [
    losses.Gosset(4), losses.Cauchit(), losses.LogLog(), losses.Huber(2.0), losses.Multinomial(),
    penalties.L1(0.5, weights=[1, 0]), penalties.ElasticNet(2.0, 0.25), penalties.L2Ball(3.0),
]  # fmt: skip


@pytest.mark.parametrize("value", OBJECTS + [splitter(name) for name in SPLITTERS], ids=repr)
def test_parameters_that_are_objects(value, path):
    fastlin.save(fastlin.LogisticRegressionCV(cv=value), path)
    loaded = fastlin.load(path).cv
    assert type(loaded) is type(value)
    np.testing.assert_equal(vars(loaded), vars(value))


def test_attributes_of_the_user_are_kept(path):
    model = fastlin.Ridge()
    model.note, model._trial = "first", 3
    fastlin.save(model, path)
    assert vars(fastlin.load(path)) == vars(model)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_classes_pickle_under_their_public_names(protocol):
    X, y = np.eye(3), [1, 2, 4]
    others = fastlin.solve(X, y), fastlin.solve_path(X, y, penalty=penalties.L1())
    for value in *OBJECTS, *others, fastlin.Lasso(2.0):
        assert_names_are_public(pickled := pickle.dumps(value, protocol))
        assert type(pickle.loads(pickled)) is type(value)
    np.testing.assert_equal(pickle.loads(pickle.dumps(others[0], protocol)), others[0])


def test_a_pickle_opens_in_a_new_process_without_scikit_learn():
    program = (
        "import pickle, sys; fit, loss = pickle.load(sys.stdin.buffer); "
        "print(fit.coef.round(6), loss, 'sklearn' in sys.modules, "
        "b'fastlin.Fit' in pickle.dumps(fit))"
    )
    pickled = pickle.dumps((fastlin.solve([[0], [1]], [0, 2]), losses.Huber(2.0)))
    printed = subprocess.check_output([sys.executable, "-c", program], input=pickled)
    assert printed.decode().strip() == "[2.] Huber(delta=2.0) False True"


class OwnLasso(fastlin.Lasso):
    pass


def test_a_subclass_pickles_as_itself_and_is_not_saved_as_its_base(path):
    assert type(pickle.loads(pickle.dumps(OwnLasso()))) is OwnLasso
    with pytest.raises(ValueError, match="Cannot save OwnLasso"):
        fastlin.save(OwnLasso(), path)


def test_public_classes_keep_their_source():
    for kind in fastlin.Lasso, fastlin.Fit, losses.Huber:
        assert f"class {kind.__name__}(" in inspect.getsource(kind)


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


def holding(name, **fields):
    return {"fastlin": 2, "model": ["object", name, {"parameters": {}} | fields]}


@pytest.mark.parametrize(
    ("manifest", "options", "message"),
    [
        ({"fastlin": 3}, {}, "upgrade"),
        ({"fastlin": "2"}, {}, "gives its format as '2'"),
        ({"fastlin": 2, "model": 1.5}, {}, "not an estimator"),
        (holding("subprocess.Popen"), {}, "unknown class 'subprocess.Popen'"),
        (holding("fastlin.Dataset"), {}, "unknown class"),
        (holding("fastlin.estimators.least_squares.Ridge"), {}, "unknown class"),
        (holding("fastlin.Ridge", parameters={"beta": 1}), {}, r"unknown fields \['beta'\]"),
        (holding("fastlin.Ridge", attributes={"predict": 1}), {}, r"fields \['predict'\]"),
        (holding("fastlin.Ridge", state={"mood": 1}), {}, r"unknown fields \['mood'\]"),
        (holding("fastlin.Ridge", extras={}), {}, r"unknown fields \['extras'\]"),
        (holding("fastlin.losses.Gosset", parameters={"df": -1}), {}, "df must"),
        (holding("fastlin.Ridge", parameters={"alpha": ["class", "KFold"]}), {}, "unknown"),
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


def test_a_run_comes_back_whole(path):
    model = reached("stream_averaged")
    fastlin.save(model, path)
    for run, twin in zip(model._runs, fastlin.load(path)._runs, strict=True):
        first, second = (vars(each) | {"_moments": vars(each._moments)} for each in (run, twin))
        np.testing.assert_equal(first, second)


def test_a_run_whose_arrays_disagree_is_refused(path):
    def swap_two_arrays(fields):
        _, names, values = fields["state"]["runs"][1][0]
        first, second = names.index("secant"), names.index("dual_average")
        values[first], values[second] = values[second], values[first]

    fastlin.save(reached("stream_averaged"), path)
    rewrite(path, swap_two_arrays)
    with pytest.raises(ValueError, match="dual_average of a run has the shape"):
        fastlin.load(path)


def test_the_docs_give_every_field(path):
    page = (Path(__file__).parents[1] / "docs" / "format.md").read_text(encoding="utf-8")
    for name in "stream_averaged", "svr_polynomial":
        fastlin.save(reached(name), path)
        state = json.loads(manifest_of(path))["model"][2]["state"]
        keys = set(STATE) | set(dict_keys(list(state.values())))
        assert not [key for key in keys if isinstance(key, str) and f"`{key}`" not in page]


def dict_keys(node):
    """The keys of every dict in a saved tree."""
    if isinstance(node, list):
        yield from node[1] if node[:1] == ["dict"] else ()
        for item in node:
            yield from dict_keys(item)


@each(ALL)
def test_a_parameter_that_the_file_lacks_gets_its_default(model, path):
    fastlin.save(model, path)
    rewrite(path, lambda fields: fields["parameters"].pop("n_jobs"))
    assert fastlin.load(path).get_params() == model.get_params()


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
