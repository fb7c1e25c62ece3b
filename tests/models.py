"""Every estimator, so that a test of a kind of fault covers them all."""

import numpy as np
import pytest
from problems import features, response
from sklearn.base import clone, is_classifier

import fastlin

KERNEL = [
    fastlin.SVC(),
    fastlin.SVR(),
    fastlin.KernelRidge(kernel="rbf", fit_intercept=True),
    fastlin.KernelLogisticRegression(),
]
# Models with one optimum, which any route must reach.
EXACT = [
    *KERNEL,
    fastlin.LinearRegression(),
    fastlin.LinearRegression(positive=True),
    fastlin.Ridge(),
    fastlin.Lasso(0.05),
    fastlin.ElasticNet(0.05),
    fastlin.LogisticRegression(),
    fastlin.LogisticRegression(l1_ratio=1.0),
    fastlin.LogisticRegression(C=np.inf),
    fastlin.LogisticRegression(link="probit"),
    fastlin.LogisticRegression(link="cloglog", l1_ratio=0.5),
    fastlin.LogisticRegression(link="cauchit"),
    fastlin.NoisyOrClassifier(),
    fastlin.LinearSVC(),
    fastlin.LinearSVC(penalty="l1"),
    fastlin.LinearSVC(loss="hinge"),
    fastlin.LinearSVR(epsilon=0.1, loss="squared_epsilon_insensitive"),
    fastlin.LADRegressor(),
    fastlin.ForwardSelectionRegressor(),
    fastlin.L0Regressor(3),
    fastlin.QuantileRegressor(quantile=0.31, alpha=0.01),
]
SEARCHES = [
    fastlin.LeastTrimmedSquares(),
    fastlin.LeastMedianOfSquares(),
    fastlin.TruncatedSquaresRegressor(),
    fastlin.OutlierRemovalRegressor(),
]
ALL = [
    *EXACT,
    *SEARCHES,
    fastlin.RidgeCV(),
    fastlin.LassoCV(alphas=10),
    fastlin.ElasticNetCV(alphas=10),
    fastlin.LogisticRegressionCV(Cs=3, cv=3),
    fastlin.LinearSVCCV(Cs=3, cv=3),
    fastlin.ForwardSelectionClassifier(),
    fastlin.L0Classifier(),
    fastlin.LinearSVR(),
    fastlin.HuberRegressor(),
    fastlin.SGDRegressor(),
    fastlin.SGDClassifier("log_loss"),
]


def each(models, only=lambda model: True):
    """Parametrise a test by `model`, a fresh copy of each of these."""
    chosen = [model for model in models if only(model)]
    ids = ["".join(repr(model).split()) for model in chosen]
    return pytest.mark.parametrize("model", chosen, ids=ids, indirect=True)


def has(parameter):
    return lambda model: parameter in model.get_params()


def data_for(model, n=80, p=6, seed=0):
    X = features(n, p, seed)
    if model.__sklearn_tags__().input_tags.positive_only:
        X = np.abs(X)
    y = response(X, seed, noise=1.5)
    return X, (y > 0).astype(int) if is_classifier(model) else y


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def fitted_scores(model, X, y, at=None, **options):
    return scores(clone(model).fit(X, y, **options), X if at is None else at)
