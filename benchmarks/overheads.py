"""Small calls and extra memory, beside scikit-learn's defaults: python -m benchmarks.overheads."""

import functools
import multiprocessing
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import all_estimators

import fastlin
from benchmarks.data import SMALL, TALL, TEXT, Setup, curved, dense
from benchmarks.report import duration

THEIRS = dict(all_estimators())
SMALL_MODELS = [
    ("Lasso", {"alpha": 0.05}),
    ("LinearRegression", {}),
    ("Ridge", {}),
    ("LogisticRegression", {}),
    ("LinearSVC", {}),
    ("LinearSVR", {}),
    ("HuberRegressor", {}),
    ("QuantileRegressor", {"alpha": 0.01}),
    ("SGDClassifier", {}),
    ("RidgeCV", {}),
    ("LassoCV", {}),
    ("SVC", {}),
]
LARGE_MODELS = [
    ("Lasso", {"alpha": 0.01}, TALL),
    ("LogisticRegression", {}, TALL),
    ("LADRegressor", {}, dense(1_000_000, 50)),
    ("LogisticRegression", {}, TEXT),
    ("KernelRidge", {"kernel": "rbf"}, curved(dense(10_000, 20))),
    ("SVC", {"n_components": 300}, curved(dense(1_000_000, 20))),
]


def small_calls():
    print("| Class | Fit | Ratio | One row | Ratio | A million rows | Ratio |\n|---|" + "--:|" * 6)
    (X, y), batch = SMALL(Setup()), dense(1_000_000, 10)(Setup())[0]
    for name, options in SMALL_MODELS:
        models, cells = [getattr(fastlin, name)(**options), THEIRS[name](**options)], [f"`{name}`"]
        target = y > 0 if is_classifier(models[0]) else y
        for method, *arguments in ("fit", X, target), ("predict", X[:1]), ("predict", batch):
            calls = [functools.partial(getattr(model, method), *arguments) for model in models]
            ours, theirs = np.min(
                [[timeit.timeit(call, number=2) / 2 for call in calls] for _ in range(7)], axis=0
            )
            cells += [duration(ours), f"{theirs / ours:.1f}×"]
        print(f"| {' | '.join(cells)} |", flush=True)


def resident(field):
    return 1024 * int(Path("/proc/self/status").read_text().split(field)[1].split()[0])


def extra_memory(index, is_ours):
    name, options, make = LARGE_MODELS[index]
    (X, y), model = make(Setup()), (getattr(fastlin, name) if is_ours else THEIRS[name])(**options)
    y, before = y > 0 if is_classifier(model) else y, resident("VmRSS:")
    Path("/proc/self/clear_refs").write_text("5")  # which resets this process's peak
    seconds = timeit.timeit(lambda: model.fit(X, y), number=1)
    size = X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes
    label = ("" if is_ours else "scikit-learn's ") + f"`{''.join(repr(model).split())}`"
    shape, extra = " × ".join(f"{n:,}" for n in X.shape), resident("VmHWM:") - before
    sizes = " | ".join(f"{n_bytes / 1e6:,.0f} MB" for n_bytes in (size, extra))
    return f"| {label} | {shape} | {sizes} | {duration(seconds)} |"


def large_fits():
    print("| Model | Shape | X | Extra memory | First fit |\n|---|---|--:|--:|--:|")
    for index, (name, *_) in enumerate(LARGE_MODELS):
        for is_ours in (True, False) if name == "KernelRidge" else (True,):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(pool.submit(extra_memory, index, is_ours).result(), flush=True)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        small_calls()
    print()
    large_fits()
