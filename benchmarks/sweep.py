"""Look for cliffs: every estimator on sampled shapes, layouts and options.

Each fit is timed beside scikit-learn's default, and beside fastlin's own named solvers. A round
has each model at each size, and three rounds have each shape too.
"""

import argparse
import itertools
import multiprocessing
import statistics
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import kernel_ridge, linear_model, svm
from sklearn.model_selection import GridSearchCV

import fastlin
import fastlin.fitting.driver
from benchmarks.data import correlated, response

DENSE = (  # by size, the tall, square and wide shapes
    ((100, 10), (100, 80), (100, 1000)),
    ((5000, 30), (400, 400), (80, 2000)),
    ((100_000, 60), (2000, 1500), (400, 10_000)),
)
SPARSE = (
    DENSE[0],
    ((10_000, 300), (3000, 3000), (500, 20_000)),
    ((100_000, 2000), (30_000, 30_000), (5000, 100_000)),
)
KERNEL_ROWS, SEARCH_COLUMNS = 4000, 40
SOLVERS = "cd", "newton", "dual_cd", "interior_point", "quasi_newton"
CLIFF = 1.5  # times our best solver


class Model(NamedTuple):
    name: str
    n_classes: int = 0
    options: Any = lambda C, alpha, n: {}
    """From a C and an alpha that are both weak or both strong, and the number of rows."""
    peer: Any = None
    """From those options, where scikit-learn has no class of this name."""


def by_c(**more):
    return lambda C, alpha, n: {"C": C, **more}


def by_alpha(C, alpha, n):
    return {"alpha": alpha}


def by_l1(**more):
    return lambda C, alpha, n: {"C": 1 / (alpha * n), **more}


def always(**options):
    return lambda C, alpha, n: options


def by_grid_search(Cs, **options):
    return GridSearchCV(svm.LinearSVC(**options), {"C": Cs})


GRID, PATH = always(Cs=[1e-3, 0.02, 0.5, 10]), always(alphas=20, eps=0.02)
ONE_FIT = [
    Model("LinearRegression"),
    Model("Ridge", 0, lambda C, alpha, n: {"alpha": 1 / C}),
    Model("Lasso", 0, by_alpha),
    Model("ElasticNet", 0, by_alpha),
    Model("LogisticRegression", 2, by_c()),
    Model("LogisticRegression", 5, by_c()),
    Model("LogisticRegression", 2, by_l1(l1_ratio=1, solver="liblinear")),
    Model("NoisyOrClassifier", 2, by_alpha),
    Model("LinearSVC", 2, by_c()),
    Model("LinearSVC", 2, by_c(loss="hinge")),
    Model("LinearSVC", 2, by_l1(penalty="l1")),
    Model("LinearSVR", 0, by_c()),
    Model("HuberRegressor"),
    Model("QuantileRegressor", 0, by_alpha),
    Model(
        "LADRegressor",
        0,
        by_alpha,
        lambda alpha, **o: linear_model.QuantileRegressor(alpha=alpha / 2, **o),
    ),
]
KERNELS = [
    Model("SVC", 2, by_c()),
    Model("SVC", 5),
    Model("SVR", 0, by_c()),
    Model("KernelRidge", 0, always(kernel="rbf")),
    Model("KernelLogisticRegression", 2, by_c()),
]
SEARCHES = [
    Model("LeastTrimmedSquares"),
    Model("LeastMedianOfSquares"),
    Model("OutlierRemovalRegressor"),
    Model("TruncatedSquaresRegressor"),
]
MODELS = [
    *ONE_FIT,
    *KERNELS,
    *SEARCHES,
    Model("SGDClassifier", 2),
    Model("SGDRegressor"),
    Model("LassoCV", 0, PATH),
    Model("ElasticNetCV", 0, PATH),
    Model("RidgeCV"),
    Model("LogisticRegressionCV", 2, GRID),
    Model("LinearSVCCV", 2, GRID, by_grid_search),
    Model("ForwardSelectionRegressor"),
    Model("ForwardSelectionClassifier", 2),
    Model("L0Regressor"),
    Model("L0Classifier", 2),
]


class Case(NamedTuple):
    label: str
    ours: Any
    theirs: Any
    X: Any
    y: Any
    weights: dict


def features(rng, shape, is_sparse):
    n, p = shape
    if not is_sparse:
        return correlated(rng, n, p)
    per_row = min(80 if p > 2 * n else 20, p // 3)
    columns = (p * rng.random(n * per_row) ** 2).astype(np.int32)
    values = rng.exponential(size=len(columns)) / per_row**0.5
    X = sp.csr_matrix((values, columns, np.arange(n + 1) * per_row), shape)
    X.sum_duplicates()
    return X


def draw(round_number, size, index):
    rng, model = np.random.default_rng([round_number, size, index]), MODELS[index]
    layout, dtype = rng.choice(["C", "F", "csr", "csc"]), rng.choice(["float32", "float64"])
    is_raw, is_weak, has_weights, has_intercept = rng.random(4) < 0.5
    is_sparse = layout.startswith("cs")
    shapes = (SPARSE if is_sparse else DENSE)[size]
    n, p = shapes[(round_number + size + index) % 3]
    if model in SEARCHES:
        n, p, has_weights = shapes[0][0], min(shapes[0][1], SEARCH_COLUMNS), False
    if model.name == "RidgeCV" and min(n, p) > 5000:  # past its limit
        n, p = shapes[0]
    n = min(n, KERNEL_ROWS) if model in KERNELS else n
    X = features(rng, (n, p), is_sparse)
    y = response(X, rng, 10 if model.name[:2] in ("Fo", "L0") else max(p // 20, 10))
    if is_raw:
        units = 10 ** rng.uniform(-1, 2, p)
        X = X @ sp.diags(units) if is_sparse else (X + rng.normal(size=p)) * units
    X = abs(X) if model.name == "NoisyOrClassifier" else X
    X = (X.asformat(layout) if is_sparse else np.asarray(X, order=layout)).astype(dtype)
    alpha = float(np.abs(X.T @ (y - y.mean())).max()) / n * (0.005 if is_weak else 0.1)
    options = dict(model.options(10.0 if is_weak else 0.01, alpha, n))
    if model not in KERNELS and model.name not in ("OutlierRemovalRegressor", "NoisyOrClassifier"):
        options["fit_intercept"] = bool(has_intercept)
    if model.n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, model.n_classes) / model.n_classes))
    twins = (getattr(module, model.name, None) for module in (linear_model, svm, kernel_ridge))
    peer = model.peer or next(filter(None, twins), None)
    words = [f"{model.n_classes} classes"] * (model.n_classes > 2) + ["raw"] * int(is_raw)
    words += ["weights"] * int(has_weights)
    ours = getattr(fastlin, model.name)(**options)
    label = " ".join(
        [f"{round_number}.{size}.{index}", *repr(ours).split(), f"{n} × {p}", layout, dtype, *words]
    )
    weights = {"sample_weight": rng.exponential(size=n)} if has_weights else {}
    return Case(label, ours, peer and peer(**options), X, y, weights)


class Timing(NamedTuple):
    fit: float
    outcome: str
    predict: float = np.nan


def best_time(call):
    times = []
    while len(times) < 2 or sum(times) < 0.06:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        yield min(times)
        if times[-1] > 0.3:
            return


def measure(estimator, case, solver, pipe):
    fastlin.Ridge().fit(np.eye(70), np.arange(70.0))  # which wakes BLAS
    if solver:
        choose = fastlin.fitting.driver.choose_solver
        fastlin.fitting.driver.choose_solver = lambda _, *arguments: choose(solver, *arguments)
    time.sleep(0.13 * (case.X.size > 4000))  # BLAS's new threads spin for so long after a fork
    pipe.send(None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", FutureWarning)
        try:
            for seconds in best_time(lambda: estimator.fit(case.X, case.y, **case.weights)):
                pipe.send(Timing(seconds, "warns" if caught else ""))
        except ValueError:
            return pipe.send(Timing(np.inf, "refuses"))
        if not solver:
            predict = min(best_time(lambda: estimator.predict(case.X)))
            pipe.send(Timing(seconds, "warns" if caught else "", predict))


def timed(estimator, case, limit, solver=None):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=measure, args=(estimator, case, solver, sender))
    process.start()
    sender.close()
    timing = receiver.recv() or Timing(limit, "stopped")
    try:
        while receiver.poll(limit if timing.outcome == "stopped" else limit + 1):
            timing = receiver.recv()
    except EOFError:
        pass
    process.kill()
    process.join()
    return timing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", type=int, nargs="+", help="each is also a seed")
    parser.add_argument("--limit", type=float, default=6.0, help="seconds for one fit")
    arguments, ratios, n_cliffs = parser.parse_args(), [], 0
    for round_number, size, index in itertools.product(
        arguments.rounds, range(3), range(len(MODELS))
    ):
        case, notes = draw(round_number, size, index), []
        ours = timed(case.ours, case, arguments.limit)
        if case.theirs is not None:
            theirs = timed(case.theirs, case, min(2 * ours.fit + 0.06, arguments.limit))
            ratios.append(theirs.fit / ours.fit)
            if theirs.fit < ours.fit:
                notes.append(f"scikit-learn {1e3 * theirs.fit:.1f} {theirs.outcome}")
            if theirs.predict < ours.predict:
                notes.append(f"predict {1e3 * ours.predict:.2f} against {1e3 * theirs.predict:.2f}")
        for solver in SOLVERS if MODELS[index] in ONE_FIT else ():
            own = timed(case.ours, case, min(ours.fit / CLIFF + 0.02, 2), solver)
            if not own.outcome and CLIFF * own.fit < ours.fit:
                notes.append(f"{solver} {1e3 * own.fit:.1f}")
                n_cliffs += 1
                break
        if notes or ours.outcome:
            print(
                f"{case.label}: {1e3 * ours.fit:.1f} ms {ours.outcome} | {'; '.join(notes)}",
                flush=True,
            )
    n_losses = sum(ratio < 1 for ratio in ratios)
    print(
        f"scikit-learn's default was sooner in {n_losses} of {len(ratios)} fits, and its median "
        f"time at least {statistics.median(ratios):.1f} times ours. A named solver was over "
        f"{CLIFF} times sooner in {n_cliffs} of {3 * len(arguments.rounds) * len(ONE_FIT)}."
    )


if __name__ == "__main__":
    main()
