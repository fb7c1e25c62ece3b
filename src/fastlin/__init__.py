"""Fast linear models whose default fit is the certified optimum."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastlin import losses as losses
    from fastlin import penalties as penalties
    from fastlin.data.dataset import Dataset as Dataset
    from fastlin.data.gram import Gram as Gram
    from fastlin.estimators.classifier_cv import LinearSVCCV as LinearSVCCV
    from fastlin.estimators.classifier_cv import LogisticRegressionCV as LogisticRegressionCV
    from fastlin.estimators.global_local import GlobalLocalFeatures as GlobalLocalFeatures
    from fastlin.estimators.high_breakdown import LeastMedianOfSquares as LeastMedianOfSquares
    from fastlin.estimators.high_breakdown import LeastTrimmedSquares as LeastTrimmedSquares
    from fastlin.estimators.high_breakdown import OutlierRemovalRegressor as OutlierRemovalRegressor
    from fastlin.estimators.high_breakdown import (
        TruncatedSquaresRegressor as TruncatedSquaresRegressor,
    )
    from fastlin.estimators.kernel_smooth import (
        KernelLogisticRegression as KernelLogisticRegression,
    )
    from fastlin.estimators.kernel_smooth import KernelRidge as KernelRidge
    from fastlin.estimators.kernel_svm import SVC as SVC
    from fastlin.estimators.kernel_svm import SVR as SVR
    from fastlin.estimators.least_squares import ElasticNet as ElasticNet
    from fastlin.estimators.least_squares import Lasso as Lasso
    from fastlin.estimators.least_squares import LinearRegression as LinearRegression
    from fastlin.estimators.least_squares import Ridge as Ridge
    from fastlin.estimators.least_squares_cv import ElasticNetCV as ElasticNetCV
    from fastlin.estimators.least_squares_cv import LassoCV as LassoCV
    from fastlin.estimators.logistic import LogisticRegression as LogisticRegression
    from fastlin.estimators.logistic import NoisyOrClassifier as NoisyOrClassifier
    from fastlin.estimators.paths import enet_path as enet_path
    from fastlin.estimators.paths import lasso_path as lasso_path
    from fastlin.estimators.ridge_cv import RidgeCV as RidgeCV
    from fastlin.estimators.robust import HuberRegressor as HuberRegressor
    from fastlin.estimators.robust import LADRegressor as LADRegressor
    from fastlin.estimators.robust import QuantileRegressor as QuantileRegressor
    from fastlin.estimators.sgd import SGDClassifier as SGDClassifier
    from fastlin.estimators.sgd import SGDRegressor as SGDRegressor
    from fastlin.estimators.subset import ForwardSelectionClassifier as ForwardSelectionClassifier
    from fastlin.estimators.subset import ForwardSelectionRegressor as ForwardSelectionRegressor
    from fastlin.estimators.subset import L0Classifier as L0Classifier
    from fastlin.estimators.subset import L0Regressor as L0Regressor
    from fastlin.estimators.svm import LinearSVC as LinearSVC
    from fastlin.estimators.svm import LinearSVR as LinearSVR
    from fastlin.fitting.results import ConvergenceWarning as ConvergenceWarning
    from fastlin.fitting.results import Fit as Fit
    from fastlin.fitting.results import Path as Path
    from fastlin.fitting.solve import largest_alpha as largest_alpha
    from fastlin.fitting.solve import solve as solve
    from fastlin.fitting.solve import solve_many as solve_many
    from fastlin.fitting.solve import solve_path as solve_path
    from fastlin.persistence import load as load
    from fastlin.persistence import save as save

# Names load on first use, so that the engine never pays for importing scikit-learn.
_SUBMODULES = ("losses", "penalties")
_NAMES_IN = {
    "data.dataset": ("Dataset",),
    "fitting.solve": ("largest_alpha", "solve", "solve_many", "solve_path"),
    "data.gram": ("Gram",),
    "persistence": ("load", "save"),
    "fitting.results": ("ConvergenceWarning", "Fit", "Path"),
    "estimators.least_squares": ("ElasticNet", "Lasso", "LinearRegression", "Ridge"),
    "estimators.logistic": ("LogisticRegression", "NoisyOrClassifier"),
    "estimators.global_local": ("GlobalLocalFeatures",),
    "estimators.robust": ("HuberRegressor", "LADRegressor", "QuantileRegressor"),
    "estimators.high_breakdown": (
        "LeastMedianOfSquares",
        "LeastTrimmedSquares",
        "OutlierRemovalRegressor",
        "TruncatedSquaresRegressor",
    ),
    "estimators.least_squares_cv": ("ElasticNetCV", "LassoCV"),
    "estimators.ridge_cv": ("RidgeCV",),
    "estimators.kernel_svm": ("SVC", "SVR"),
    "estimators.kernel_smooth": ("KernelLogisticRegression", "KernelRidge"),
    "estimators.classifier_cv": ("LinearSVCCV", "LogisticRegressionCV"),
    "estimators.subset": (
        "ForwardSelectionClassifier",
        "ForwardSelectionRegressor",
        "L0Classifier",
        "L0Regressor",
    ),
    "estimators.sgd": ("SGDClassifier", "SGDRegressor"),
    "estimators.svm": ("LinearSVC", "LinearSVR"),
    "estimators.paths": ("enet_path", "lasso_path"),
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names}

if not TYPE_CHECKING:
    __all__ = [*_SUBMODULES, *_MODULE_OF]

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("fastlin")
        if name in _SUBMODULES:
            return importlib.import_module(f"fastlin.{name}")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'fastlin' has no attribute {name!r}")
        value = getattr(importlib.import_module(f"fastlin.{_MODULE_OF[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted(__all__)
