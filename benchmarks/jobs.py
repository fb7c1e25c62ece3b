"""The rows of the race. fastlin comes first in each, and then its peers, the likeliest first."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.data import (
    SMALL,
    TALL,
    TEXT,
    WIDE,
    classes,
    contaminated,
    curved,
    dense,
    heavy_tailed,
    labels,
    real,
    text,
)
from benchmarks.entrants import (
    ADELIE,
    MANY,
    REHLINE,
    SKGLM_FISTA,
    STATSMODELS,
    TOLERANCES,
    Entrant,
    by_alpha,
    by_C,
    by_total_alpha,
    cyanure,
    engine,
    estimator,
    kernel_model,
    liblinear,
    ours,
    path_function,
    r_package,
    snapml,
)
from benchmarks.task import EPSILON, KernelTask, fixed, l1, l2

REAL_DATA = "riboflavin", "adult", "usps", "news20", "diamonds"


class Job(NamedTuple):
    name: str
    data: Callable
    task: Callable
    entrants: list[Entrant]
    accuracy: float = 1e-6
    is_search: bool = False
    """The peer runs as it is, and sets the target for fastlin."""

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
FIVE_PASSES = {"max_iter": 5, "tol": None, "random_state": 0}
HINGE, SVR = by_C(loss="hinge"), by_C(epsilon=EPSILON)
LAD = ours("LADRegressor", lambda task: {})
QUANTREG = r_package("quantreg", 'rq.fit(cbind(1, X), y, method="pfn")$coefficients')


def sgd(loss):
    parameters = by_alpha(loss=loss, **FIVE_PASSES)
    return [ours("SGDClassifier", parameters), sklearn("SGDClassifier", parameters, **EXACT)]


def with_alpha(model):
    return model.coef_, model.intercept_, {"alpha": model.alpha_}


def lasso_cv(**options):
    return [
        ours("LassoCV", lambda task: options, with_alpha),
        sklearn(
            "LassoCV", lambda task: {"max_iter": MANY, **options}, read=with_alpha, threads="n_jobs"
        ),
    ]


def logistic_cv():
    def read(model):
        return model.coef_.T, model.intercept_, {"C": np.ravel(model.C_)[0]}

    options = {"scoring": "neg_log_loss", "Cs": np.geomspace(1e-4, 1, 10)}
    return [
        ours("LogisticRegressionCV", lambda task: options, read),
        *(
            sklearn(
                "LogisticRegressionCV",
                lambda task, s=solver: {"max_iter": MANY, "solver": s, **options},
                solver,
                read=read,
                threads="n_jobs",
            )
            for solver in ("lbfgs", "newton-cholesky")
        ),
    ]


def machines(kind, predicts=False):
    return [
        kernel_model("fastlin", f"fastlin.{kind}", predicts, (None,)),
        kernel_model("scikit-learn-intelex", f"sklearnex.svm.{kind}", predicts),
        kernel_model("scikit-learn", f"sklearn.svm.{kind}", predicts),
    ]


CURVED = curved(dense(20_000, 20))
# fmt: off
JOBS = [
    Job("Least squares, tall", TALL, fixed("squared"), [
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
        engine("auto"), SKLEARN_LASSO,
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
    Job("SGD, text", labels(TEXT), fixed("hinge", 1e-5), sgd("hinge"), 0.01, is_search=True),
    Job("SGD, tall", labels(TALL), fixed("logistic", 1e-4), sgd("log_loss"), 0.01, is_search=True),
    Job("Proximal gradient, lasso", dense(20_000, 500), l1("squared", 0.01, False), [
        engine("prox_grad"), cyanure("square", "cyanure FISTA", solver="fista"), SKGLM_FISTA,
    ]),
    Job("Proximal gradient, L1 logistic", labels(text(10_000, 10_000)),
        l1("logistic", 0.05, False), [
        engine("prox_grad"), cyanure("logistic", "cyanure FISTA", solver="fista"), SKGLM_FISTA,
    ]),
    Job("Probit, tall", labels(TALL), l2("probit"), [
        ours("LogisticRegression", by_C(link="probit")), ADELIE,
    ]),
    Job("Multinomial, tall", classes(dense(200_000, 60), 8), l2("multinomial"), [
        LOGISTIC, INTELEX_LOGISTIC, sklearn_logistic("lbfgs"),
    ]),
    Job("Multinomial, usps", real("usps"), l2("multinomial"), [
        LOGISTIC, sklearn_logistic("newton-cg"), cyanure("multiclass-logistic"), INTELEX_LOGISTIC,
    ]),
    Job("Multinomial, news20", real("news20"), l2("multinomial"), [
        LOGISTIC, sklearn_logistic("sag"), sklearn_logistic("newton-cg"),
    ]),
    Job("L1 multinomial", classes(dense(10_000, 500), 5), l1("multinomial", 0.03), [
        L1_LOGISTIC,
        sklearn("LogisticRegression", by_C(solver="saga", l1_ratio=1.0, max_iter=MANY), "saga"),
        ADELIE,
    ]),
    Job("One-vs-rest, news20", real("news20"), l2("ovr_squared_hinge", intercept=False), [
        ours("LinearSVC", by_C()), liblinear(1), liblinear(2),
    ]),
    Job("Hinge SVM, text", labels(TEXT), l2("hinge", intercept=False), [
        ours("LinearSVC", HINGE), snapml("SupportVectorMachine"), liblinear(3),
    ], 1e-4),
    Job("Squared hinge, text", labels(TEXT), l2("squared_hinge", intercept=False), [
        ours("LinearSVC", by_C()), liblinear(1),
        snapml("SupportVectorMachine", loss="squared_hinge"), liblinear(2),
    ]),
    Job("Hinge SVM, tall", labels(dense(200_000, 50)), l2("hinge", 0.1, False), [
        ours("LinearSVC", HINGE), REHLINE, liblinear(3),
    ], 1e-4),
    Job("Linear SVR, tall", dense(200_000, 50), l2("epsilon_insensitive", 0.1, False), [
        ours("LinearSVR", SVR), REHLINE, liblinear(13),
    ], 1e-4),
    Job("LAD, tall", heavy_tailed(dense(200_000, 50)), fixed("absolute"), [
        LAD, QUANTREG, STATSMODELS,
    ]),
    Job("LAD, raw diamonds", real("diamonds"), fixed("absolute"), [LAD, STATSMODELS, QUANTREG]),
    Job("Least trimmed squares", contaminated(dense(50_000, 15)), fixed("trimmed"), [
        ours("LeastTrimmedSquares", lambda task: {"reweight": False}),
        r_package("robustbase", "ltsReg(X, y, mcd=FALSE)$raw.coefficients"),
    ], 0.01, is_search=True),
    Job("LassoCV, tall", TALL, l1("squared", 1.0), lasso_cv()),
    Job("LassoCV, wide", dense(500, 5000, 50), l1("squared", 1.0), lasso_cv(eps=0.01)),
    Job("LogisticRegressionCV, tall", labels(dense(100_000, 50)), l2("logistic"), logistic_cv()),
    Job("RidgeCV, tall", dense(100_000, 100), l2("squared"), [
        ours("RidgeCV", lambda task: {}), sklearn("RidgeCV", lambda task: {}, **EXACT),
    ], 1e-4),
    Job("Forward selection, wide", WIDE, fixed("squared"), [
        ours("ForwardSelectionRegressor", lambda task: {"n_features_to_select": 50}),
        sklearn("OrthogonalMatchingPursuit", lambda task: {"n_nonzero_coefs": 50}, "OMP", **EXACT),
    ], 0.01, is_search=True),
    Job("L0, wide", WIDE, fixed("squared"), [
        ours("L0Regressor", lambda task: {"n_features_to_select": 50}),
        estimator("abess", "abess.LinearRegression", lambda task: {"support_size": [50]},
                  (None,), "thread"),
    ], 1e-9, is_search=True),
    Job("RBF SVC", labels(CURVED), KernelTask, machines("SVC"), 1e-4),
    Job("RBF SVC, predict", labels(CURVED), KernelTask, machines("SVC", True), 1e-4),
    Job("RBF SVC, usps", real("usps"), KernelTask, machines("SVC"), 1e-4),
    Job("RBF SVC, usps, predict", real("usps"), KernelTask, machines("SVC", True), 1e-4),
    Job("RBF SVR", CURVED, KernelTask, machines("SVR"), 1e-4),
    Job("Kernel ridge", curved(dense(10_000, 20)), KernelTask, [
        kernel_model(name, f"{module}.KernelRidge", kernel="rbf", **EXACT)
        for name, module in (("fastlin", "fastlin"), ("scikit-learn", "sklearn.kernel_ridge"))
    ]),
]
# fmt: on
