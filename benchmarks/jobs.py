"""The rows of the race. fastlin comes first in each, and then its peers, the likeliest first."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.data import SMALL, TALL, TEXT, WIDE, labels, real
from benchmarks.entrants import (
    ADELIE,
    MANY,
    TOLERANCES,
    Entrant,
    by_alpha,
    by_C,
    by_total_alpha,
    cyanure,
    estimator,
    liblinear,
    ours,
    path_function,
    r_package,
    snapml,
)
from benchmarks.task import Task, l1, l2

REAL_DATA = "riboflavin", "adult", "usps", "news20", "diamonds"


class Job(NamedTuple):
    name: str
    data: Callable
    task: Callable
    entrants: list[Entrant]
    accuracy: float = 1e-6

    @property
    def is_generated(self):
        return not any(name in self.name for name in REAL_DATA)


def sklearn(kind, parameters, variant="", **options):
    path = f"sklearn.{kind}" if "." in kind else f"sklearn.linear_model.{kind}"
    return estimator(f"scikit-learn {variant}".strip(), path, parameters, **options)


def intelex(path, parameters, **options):
    return estimator("scikit-learn-intelex", f"sklearnex.{path}", parameters, **options)


def sklearn_logistic(solver):
    return sklearn("LogisticRegression", by_C(solver=solver, max_iter=MANY), solver)


def run_solve(task, tol, n_threads):
    import fastlin

    fit = fastlin.solve(task.X, task.y, penalty=fastlin.penalties.L1(task.alpha))
    return fit.coef, fit.intercept


EXACT = {"tolerances": (None,)}
PATH = np.geomspace(1, 0.01, 100)
LASSO = ours("Lasso", by_alpha())
LASSO_PATH = path_function("fastlin", "fastlin", (None,))
LOGISTIC, L1_LOGISTIC = (ours("LogisticRegression", by_C(l1_ratio=r)) for r in (0.0, 1.0))
SKLEARN_LASSO = sklearn("Lasso", by_alpha(max_iter=MANY))
SKLEARN_PATH = path_function("scikit-learn", "sklearn.linear_model", max_iter=MANY)
CELER = estimator("celer", "celer.Lasso", by_alpha())
SKGLM = estimator("skglm", "skglm.Lasso", by_alpha())
INTELEX_LOGISTIC = intelex("linear_model.LogisticRegression", by_C(max_iter=MANY))
GLMNET = r_package(
    "glmnet",
    "coef(glmnet(X, y, lambda=alpha, thresh=tol, standardize=FALSE, intercept=FALSE, maxit=1e8))",
    TOLERANCES[5:],
)

# fmt: off
JOBS = [
    Job("Least squares, tall", TALL, lambda X, y: Task(X, y, "squared"), [
        ours("LinearRegression", lambda task: {}),
        intelex("linear_model.LinearRegression", lambda task: {}, **EXACT),
        sklearn("Ridge", by_alpha(solver="cholesky"), "cholesky", **EXACT),
    ]),
    Job("Ridge, text", TEXT, l2("squared"), [
        ours("Ridge", by_total_alpha()),
        sklearn("Ridge", by_total_alpha(solver="lsqr"), "lsqr"),
        sklearn("Ridge", by_total_alpha(solver="sparse_cg"), "sparse_cg"),
    ]),
    Job("Lasso, tall", TALL, l1("squared", 0.01), [
        LASSO, sklearn("Lasso", by_alpha(precompute=True), "precompute"), ADELIE,
    ]),
    Job("Lasso, wide", WIDE, l1("squared", 0.01), [LASSO, CELER, ADELIE, SKGLM]),
    Job("Lasso, text", TEXT, l1("squared", 0.01), [LASSO, SKGLM, ADELIE]),
    Job("Lasso, 100 × 10", SMALL, l1("squared", 0.1), [LASSO, SKLEARN_LASSO]),
    Job("Lasso, 100 × 10, solve", SMALL, l1("squared", 0.1), [
        Entrant("fastlin", "fastlin", run_solve, (None,)), SKLEARN_LASSO,
    ]),
    Job("Path of 100, wide", WIDE, l1("squared", PATH, False), [LASSO_PATH, ADELIE]),
    Job("Path of 100, text", TEXT, l1("squared", PATH, False), [LASSO_PATH, ADELIE]),
    Job("Path of 100, riboflavin", real("riboflavin"), lambda X, y: l1("squared", PATH, False)(
        (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    ), [LASSO_PATH, GLMNET, ADELIE, SKLEARN_PATH]),
    Job("L2 logistic, tall", labels(TALL), l2("logistic"), [
        LOGISTIC, INTELEX_LOGISTIC, sklearn_logistic("lbfgs"), sklearn_logistic("newton-cholesky"),
    ]),
    Job("L2 logistic, raw adult", labels(real("adult")), l2("logistic"), [
        LOGISTIC, sklearn_logistic("newton-cholesky"),
    ]),
    Job("L2 logistic, text", labels(TEXT), l2("logistic", intercept=False), [
        LOGISTIC, snapml("LogisticRegression"), liblinear(7), liblinear(0), cyanure("logistic"),
    ]),
    Job("L1 logistic, text", labels(TEXT), l1("logistic", 0.01, False), [
        L1_LOGISTIC, liblinear(6), ADELIE,
    ]),
    Job("L1 logistic, wide", labels(WIDE), l1("logistic", 0.01, False), [
        L1_LOGISTIC, ADELIE, liblinear(6),
    ]),
]
# fmt: on
