"""Models in the states that a saved file has to carry.

Running this file with a folder as its argument saves them there, beside what they go on to give.
`saved/states_1` was made so by the last release that wrote format 1, which had no state like that
of "svr_polynomial". Never remake a folder: add one for each new format.
"""

import copy
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.model_selection import RepeatedStratifiedKFold

import fastlin

# Each model, with words that describe its data and what is done to it.
STATES = {
    "lasso_frame": (fastlin.Lasso(0.01, warm_start=True, tol=1e-10), "categories"),
    "least_squares_numbered": (fastlin.LinearRegression(), "numbered"),
    "logistic_sparsified": (fastlin.LogisticRegression(warm_start=True), "classes sparsified"),
    "search_with_objects": (
        fastlin.LogisticRegressionCV(
            Cs=2,
            link=fastlin.losses.Gosset(4),
            multi_class="ovo",
            cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        ),
        "classes",
    ),
    "selector_of_frames": (fastlin.L0Regressor(2).set_output(transform="pandas"), "categories"),
    "nested": (fastlin.OutlierRemovalRegressor(fastlin.Ridge()), ""),
    "svc_linear": (fastlin.SVC(kernel="linear"), "classes"),
    "svr_polynomial": (fastlin.SVR(kernel="poly", gamma=1.0, degree=2), "offset"),
    "stream_averaged": (
        fastlin.SGDClassifier("log_loss", average=True, penalty="elasticnet"),
        "classes categories stream",
    ),
    "stream_scheduled": (fastlin.SGDRegressor("huber", learning_rate="invscaling"), "stream"),
    "stream_stopped_early": (
        fastlin.SGDRegressor(early_stopping=True, average=True, warm_start=True),
        "",
    ),
}


def data_of(name, seed=0):
    """The rows come from a formula, as a random generator's may change with NumPy."""
    words, rows = STATES[name][1].split(), np.arange(30) + 30 * seed
    X, sizes = np.sin(np.outer(rows**2, [1, 2, 3])), rows % 3
    y = X @ [1, -2, 0] + np.cos(rows**2) / 2 + ("categories" in words) * sizes
    if "classes" in words:
        y = np.array(["low", "mid", "top"])[y.argsort().argsort() // 10]
    if "categories" in words:
        labels = pd.Categorical.from_codes(sizes, ["small", "medium", "large"])
        return pd.DataFrame(X).add_prefix("x").assign(size=labels), y
    return pd.DataFrame(X) if "numbered" in words else X + 1000 * ("offset" in words), y


def reached(name):
    """The model, brought to its state."""
    model, words, (X, y) = clone(STATES[name][0]), STATES[name][1].split(), data_of(name)
    if "stream" in words:
        return model.partial_fit(X, y, *[np.unique(y)] * is_classifier(model))
    return model.fit(X, y).sparsify() if "sparsified" in words else model.fit(X, y)


def outputs(name, model):
    """The scores on new rows, and for a stream also those after a pass over the new rows."""
    X, y = data_of(name, seed=1)
    method = "decision_function" if is_classifier(model) else "predict"
    models = {"scores": model}
    if "stream" in STATES[name][1]:
        models["continued"] = copy.deepcopy(model).partial_fit(X, y)
    return {key: getattr(each, method)(X[:3]).tolist() for key, each in models.items()}


def rewrite(path, change):
    """Apply `change` to the saved fields, and write them as Python's own dialect of JSON."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["model.json"])
    change(manifest["model"][2])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    models = {name: reached(name) for name in STATES}
    for name, model in models.items():
        fastlin.save(model, folder / f"{name}.fastlin")
    expected = {name: outputs(name, model) for name, model in models.items()}
    (folder / "outputs.json").write_text(json.dumps(expected) + "\n")
