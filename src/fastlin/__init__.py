"""Fast linear models whose default fit is the certified optimum."""

import copyreg
import functools
import importlib
import sys
from typing import TYPE_CHECKING, Any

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
    from fastlin.persistence.files import load as load
    from fastlin.persistence.files import save as save

# Names load on first use, so that the engine never pays for importing scikit-learn.
_SUBMODULES = ("losses", "penalties")
_NAMES_IN = {
    "data.dataset": ("Dataset",),
    "fitting.solve": ("largest_alpha", "solve", "solve_many", "solve_path"),
    "data.gram": ("Gram",),
    "persistence.files": ("load", "save"),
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


def _blank(name: str, *arguments: Any) -> Any:
    """An instance of a public class, before it gets its state. Pickles call this by its name."""
    kind: Any = functools.reduce(getattr, name.split(".")[1:], sys.modules[__name__])
    return kind.__new__(kind, *arguments)


def _reduce(name: str, instance: object) -> tuple[Any, ...]:
    """The usual recipe for pickling an instance, with its class replaced by its public name."""
    recipe: Any = instance.__reduce_ex__(2)  # the first protocol whose recipes call `__new__`
    _, (_, *arguments), *state = recipe
    return _blank, (name, *arguments), *state


def _pickle_by_public_names() -> None:
    """Make the public classes loaded so far pickle by names that survive a move of their source.

    Changing their `__module__` would do so too, but doctest and `inspect.getsource` need that to
    find the source. `copyreg` matches the exact class, so a user's subclass is left alone.
    """
    for source in (*_NAMES_IN, *_SUBMODULES):
        module = sys.modules.get(f"fastlin.{source}")  # it may be absent, or halfway through import
        home = f"fastlin.{source}" if source in _SUBMODULES else "fastlin"
        for name in _NAMES_IN.get(source) or getattr(module, "__all__", ()):
            kind = getattr(module, name, None)
            if isinstance(kind, type) and not issubclass(kind, Warning):
                copyreg.pickle(kind, functools.partial(_reduce, f"{home}.{name}"))


if not TYPE_CHECKING:
    __all__ = [*_SUBMODULES, *_MODULE_OF]

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("fastlin")
        if name in _SUBMODULES:
            value = importlib.import_module(f"fastlin.{name}")
        elif name in _MODULE_OF:
            value = getattr(importlib.import_module(f"fastlin.{_MODULE_OF[name]}"), name)
        else:
            raise AttributeError(f"module 'fastlin' has no attribute {name!r}")
        _pickle_by_public_names()
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted(__all__)
