"""How each library is called. An entrant takes a task, a tolerance and a number of threads."""

import importlib
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from benchmarks.task import EPSILON

TOLERANCES = tuple(10.0**-k for k in range(1, 15))
MANY = 100_000  # iterations


class Entrant(NamedTuple):
    name: str
    needs: str
    """A module, or Rscript."""
    run: Callable[..., Any]
    tolerances: tuple = TOLERANCES
    threads: tuple = (2,)


class SelfTimed(NamedTuple):
    model: Any
    seconds: float


def linear_model(model):
    return model.coef_.T, getattr(model, "intercept_", 0.0)


def estimator(name, path, parameters, tolerances=TOLERANCES, threads=None, read=linear_model):
    """A class with scikit-learn's API. `threads` names its parameter for them, if it has one."""
    module, _, kind = path.rpartition(".")

    def run(task, tol, n_threads):
        options = parameters(task) | ({} if tol is None else {"tol": tol})
        options |= {threads: n_threads} if threads else {}
        model = getattr(importlib.import_module(module), kind)(**options)
        model.fit(task.X, task.y)
        return read(model)

    return Entrant(name, module.split(".")[0], run, tolerances, (2, 1) if threads else (2,))


def ours(kind, parameters, read=linear_model):
    return estimator("fastlin", f"fastlin.{kind}", parameters, (None,), read=read)


def kernel_model(name, path, predicts=False, tolerances=TOLERANCES, **fixed):
    """If it `predicts`, the time is that of predicting the training rows."""
    fit = estimator(
        name,
        path,
        lambda task: {"gamma": task.gamma, **fixed},
        tolerances,
        read=lambda model: model,
    )

    def predict(task, tol, n_threads):
        model, seconds = fit.run(task, tol, n_threads), []
        for _ in range(3):
            start = time.perf_counter()
            model.predict(task.X)
            seconds.append(time.perf_counter() - start)
        return SelfTimed(model, min(seconds))

    return fit._replace(run=predict) if predicts else fit


def by_alpha(**fixed):
    return lambda task: {"alpha": task.alpha, "fit_intercept": task.intercept, **fixed}


def by_total_alpha(**fixed):
    return lambda task: {"alpha": 1 / task.C, "fit_intercept": task.intercept, **fixed}


def by_C(**fixed):
    return lambda task: {"C": task.C, "fit_intercept": task.intercept, **fixed}


def path_function(name, module, tolerances=TOLERANCES, **fixed):
    def run(task, tol, n_threads):
        options = fixed | ({} if tol is None else {"tol": tol})
        lasso_path = importlib.import_module(module).lasso_path
        return lasso_path(task.X, task.y, alphas=task.alpha, **options)[1], 0.0

    return Entrant(name, module.split(".")[0], run, tolerances)


class Ungrouped(np.ndarray):
    """adelie multiplies groups by the number of classes to tie them, which a lasso must not."""

    def __mul__(self, other):
        return np.asarray(self)


def run_adelie(task, tol, n_threads):
    import adelie

    X, y, is_path = task.X, task.y, np.ndim(task.alpha) == 1
    options = {"lmda_path": np.atleast_1d(task.alpha)}
    if sp.issparse(X):
        X = adelie.matrix.sparse(X.tocsc(), n_threads=n_threads)
    else:
        X = adelie.matrix.dense(np.asfortranarray(X), n_threads=n_threads)
    if task.loss == "squared":
        family = adelie.glm.gaussian(y)
    elif task.loss == "multinomial":
        family = adelie.glm.multinomial(np.equal.outer(y, np.unique(y)).astype(float))
        count = len(np.unique(y))  # it divides this loss by the number of classes
        options = {
            "groups": np.arange(task.X.shape[1] * count).view(Ungrouped),
            "lmda_path": [task.alpha / count],
        }
    else:
        family = adelie.glm.binomial((y + 1) / 2, link=task.loss.replace("logistic", "logit"))
    state = adelie.grpnet(
        X, family, alpha=float(task.l1), **options, tol=tol,
        irls_tol=tol, intercept=task.intercept, early_exit=False, progress_bar=False,
        n_threads=n_threads,
    )  # fmt: skip
    kept = slice(None) if is_path else slice(-1, None)
    return state.betas[kept].toarray().T, state.intercepts[kept]


ADELIE = Entrant("adelie", "adelie", run_adelie, TOLERANCES[4:], (2, 1))


def liblinear(solver):
    def run(task, tol, n_threads):
        from liblinear.liblinearutil import train

        model = train(
            task.y, task.X, f"-s {solver} -c {task.C} -p {EPSILON} -e {tol} -m {n_threads} -q"
        )
        labels = np.array(model.get_labels())
        shape = task.X.shape[1], 1 if len(labels) == 2 else len(labels)
        coef = np.ctypeslib.as_array(model.w, shape)
        return (coef * labels[0] if len(labels) == 2 else coef[:, labels.argsort()]), 0.0

    threads = (1,) if solver in (7, 12, 13) else (2,)
    return Entrant(f"LIBLINEAR -s {solver}", "liblinear", run, (1.0, *TOLERANCES), threads)


def snapml(kind, **fixed):
    def parameters(task):
        return {"regularizer": 1 / task.C, "max_iter": MANY, **fixed}

    def read(model):
        return model.coef_.T, 0.0

    return estimator("Snap ML", f"snapml.{kind}", parameters, threads="n_jobs", read=read)


def cyanure(loss, name="cyanure", **fixed):
    def parameters(task):
        penalty = "l1" if task.l1 else "l2"
        named = {} if loss == "square" else {"loss": loss}
        return {**named, "penalty": penalty, "lambda_1": task.alpha, "max_iter": MANY} | {
            "fit_intercept": task.intercept, "verbose": False, **fixed,
        }  # fmt: skip

    def read(model):
        return model.coef_, model.intercept_ if model.fit_intercept else 0.0

    kind = "Regression" if loss == "square" else "Classifier"
    return estimator(name, f"cyanure.estimators.{kind}", parameters, threads="n_threads", read=read)


def r_package(name, call, tolerances=(None,)):
    """`call` is R code on X, y, alpha and tol, that gives the intercepts above the coefficients."""

    def run(task, tol, n_threads):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "numbers")
            np.concatenate([task.X.ravel("F"), task.y, np.ravel(task.alpha)]).tofile(file)
            n, p = task.X.shape
            script = f"""
                library({name}); file <- file("{file}", "rb"); tol <- {tol or 0}
                X <- matrix(readBin(file, "double", {n * p}), {n})
                y <- readBin(file, "double", {n})
                alpha <- readBin(file, "double", {np.size(task.alpha)}); close(file)
                seconds <- Inf
                for (k in 1:2) {{
                    start <- Sys.time(); fit <- {call}
                    seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
                }}
                writeBin(c(seconds, as.vector(as.matrix(fit))), "{file}")"""
            subprocess.run(
                ["Rscript", "-"], input=script, text=True, check=True, capture_output=True
            )
            numbers = np.fromfile(file)
        table = numbers[1:].reshape(p + 1, -1, order="F")
        return SelfTimed((table[1:], table[0]), numbers[0])

    return Entrant(f"R {name}", "Rscript", run, tolerances)


def run_rehline(task, tol, n_threads):
    from rehline import plqERM_Ridge

    loss = {"name": "svm"} if task.loss == "hinge" else {"name": "SVR", "epsilon": EPSILON}
    model = plqERM_Ridge(loss, C=task.C, tol=tol, max_iter=MANY)
    model.fit(task.X, task.y)
    return model.coef_, 0.0


def run_statsmodels(task, tol, n_threads):
    from statsmodels.regression.quantile_regression import QuantReg

    design = np.column_stack([np.ones(len(task.y)), task.X])
    found = QuantReg(task.y, design).fit(p_tol=tol, max_iter=MANY).params
    return found[1:], found[0]


def run_skglm_fista(task, tol, n_threads):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    datafit = datafits.Quadratic() if task.loss == "squared" else datafits.Logistic()
    solver = solvers.FISTA(max_iter=MANY, tol=tol)
    return GeneralizedLinearEstimator(datafit, penalties.L1(task.alpha), solver).fit(
        task.X, task.y
    ).coef_, 0.0


def engine(solver):
    def run(task, tol, n_threads):
        from fastlin import losses, penalties, solve

        loss = losses.Squared() if task.loss == "squared" else losses.Logistic()
        options = {"fit_intercept": task.intercept, "solver": solver}
        fit = solve(task.X, task.y, loss, penalties.L1(task.alpha), **options)
        return fit.coef, fit.intercept

    return Entrant("fastlin", "fastlin", run, (None,))


REHLINE = Entrant("ReHLine", "rehline", run_rehline, (10.0, 1.0, *TOLERANCES))
STATSMODELS = Entrant(
    "statsmodels", "statsmodels", run_statsmodels, (100.0, 10.0, 1.0, *TOLERANCES)
)
SKGLM_FISTA = Entrant("skglm FISTA", "skglm", run_skglm_fista, TOLERANCES[1:])
