"""How each library is called. An entrant takes a task, a tolerance and a number of threads."""

import importlib
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

TOLERANCES = tuple(10.0**-k for k in range(1, 15))
MANY = 100_000  # iterations


class Entrant(NamedTuple):
    name: str
    needs: str
    """A module, or Rscript."""
    run: Callable[..., Any]
    tolerances: tuple = TOLERANCES
    threads: tuple = (2,)

    @property
    def is_installed(self):
        return bool(shutil.which(self.needs) if self.needs == "Rscript" else find_spec(self.needs))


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


def run_adelie(task, tol, n_threads):
    import adelie

    X, y, is_path = task.X, task.y, np.ndim(task.alpha) == 1
    if sp.issparse(X):
        X = adelie.matrix.sparse(X.tocsc(), n_threads=n_threads)
    else:
        X = adelie.matrix.dense(np.asfortranarray(X), n_threads=n_threads)
    if task.loss == "squared":
        family = adelie.glm.gaussian(y)
    elif task.loss == "multinomial":
        family = adelie.glm.multinomial(np.equal.outer(y, np.unique(y)).astype(float))
    else:
        family = adelie.glm.binomial((y + 1) / 2, link=task.loss.replace("logistic", "logit"))
    groups = {"groups": "ungrouped"} if task.loss == "multinomial" else {}
    state = adelie.grpnet(
        X, family, alpha=float(task.l1), lmda_path=np.atleast_1d(task.alpha), tol=tol,
        irls_tol=tol, intercept=task.intercept, early_exit=False, progress_bar=False,
        n_threads=n_threads, **groups,
    )  # fmt: skip
    kept = slice(None) if is_path else slice(-1, None)
    return state.betas[kept].toarray().T, state.intercepts[kept]


ADELIE = Entrant("adelie", "adelie", run_adelie, TOLERANCES[4:], (2, 1))


def liblinear(solver):
    def run(task, tol, n_threads):
        from liblinear.liblinearutil import train

        model = train(task.y, task.X, f"-s {solver} -c {task.C} -e {tol} -m {n_threads} -q")
        labels = np.array(model.get_labels())
        shape = task.X.shape[1], 1 if len(labels) == 2 else len(labels)
        coef = np.ctypeslib.as_array(model.w, shape)
        return (coef * labels[0] if len(labels) == 2 else coef[:, labels.argsort()]), 0.0

    threads = (1,) if solver == 7 else (2,)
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
        return {"loss": loss, "penalty": penalty, "lambda_1": task.alpha, "max_iter": MANY} | {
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
                X <- matrix(readBin(file, "double", {n * p}), {n}); y <- readBin(file, "double", {n})
                alpha <- readBin(file, "double", {np.size(task.alpha)}); close(file)
                seconds <- Inf
                for (k in 1:2) {{
                    start <- Sys.time(); fit <- {call}
                    seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
                }}
                writeBin(c(seconds, as.vector(as.matrix(fit))), "{file}")"""
            subprocess.run(["Rscript", "-"], input=script, text=True, check=True, capture_output=True)
            numbers = np.fromfile(file)
        table = numbers[1:].reshape(p + 1, -1, order="F")
        return SelfTimed((table[1:], table[0]), numbers[0])

    return Entrant(f"R {name}", "Rscript", run, tolerances)
