"""Classifiers with the strength of the penalty chosen by cross-validation."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastlin import losses
from fastlin.arrays import AnyArray, Floats, MatrixLike
from fastlin.data import checks
from fastlin.estimators.base import checked_targets
from fastlin.estimators.classifier import ConvexClassifier, LinearClassifier, Probabilities
from fastlin.estimators.classifier_search import ClassifierSearch
from fastlin.estimators.conventions import is_given
from fastlin.estimators.labels import ClassWeight, Labels
from fastlin.estimators.logistic import LogisticRegression, read_link
from fastlin.estimators.parameters import parameters
from fastlin.estimators.routing import CrossValidating, Router
from fastlin.estimators.scoring import Scorer
from fastlin.estimators.splitting import read_folds
from fastlin.estimators.svm import LinearSVC
from fastlin.fitting.driver import Seed

N_STRENGTHS = 10  # values in an automatic grid, as in scikit-learn
STRONGEST = 1e4  # the alpha at which that grid starts; it ends at the inverse, as in scikit-learn
PURE_L2 = (0.0,)  # the default `l1_ratios`, which gives way to `penalty`


def _read_grid(name: str, values: Any, first: float) -> Floats:
    """The given values or, given a count, a geometric grid from `first` to its inverse."""
    if np.ndim(values) == 0:
        power = np.log10(first)
        return np.logspace(power, -power, checks.check_count(name, values))
    grid = checks.real_array(name, values).astype(np.float64)
    if grid.ndim != 1 or not len(grid) or not (grid >= 0).all():
        raise ValueError(f"{name} must be a list of numbers, none negative; got {values!r}.")
    return grid


def _inverse(values: Any) -> Any:
    """C from alpha, or alpha from C."""
    with np.errstate(divide="ignore"):
        return np.divide(1.0, values)


class _ClassifierCV(LinearClassifier, CrossValidating):
    _scoring_methods: ClassVar = "fit", "score"
    _PLAIN: ClassVar[type[ConvexClassifier]]
    Cs: int | ArrayLike
    l1_ratios: ArrayLike | None
    penalty: str
    scoring: Any
    C_: Any
    l1_ratio_: Any

    def _base(self) -> ConvexClassifier:
        """The plain estimator, with the parameters that it shares with this one."""
        plain = self._PLAIN()
        # `penalty` only sets this model's ratios, which the search hands over as `l1_ratio`.
        names = plain.get_params().keys() & vars(self).keys() - {"penalty"}
        plain.set_params(**{name: getattr(self, name) for name in names})
        return plain

    def _scheme(self, n_classes: int) -> str:
        return self._base()._scheme(n_classes)

    def _scoring(self) -> Any:
        return self.scoring if self.scoring is not None and is_given(self.scoring) else "accuracy"

    def _grids(self) -> tuple[Floats, Floats]:
        """The values of C to try, and their inverses."""
        Cs = _read_grid("Cs", self.Cs, 1 / STRONGEST)
        if not Cs.all():
            raise ValueError(f"Cs must be positive; got {self.Cs!r}.")
        return Cs, _inverse(Cs)

    def _ratios(self) -> list[float]:
        named = {"l1": [1.0], "l2": [0.0], "elasticnet": [0.5], "deprecated": [0.0]}
        fixed = named[checks.check_choice("penalty", self.penalty, named)]
        is_default = isinstance(self.l1_ratios, tuple) and self.l1_ratios == PURE_L2
        if self.l1_ratios is None or is_default:
            return fixed
        ratios: list[float] = checks.check_weights(
            "l1_ratios", np.atleast_1d(self.l1_ratios)
        ).tolist()
        if not ratios or (self.penalty == "l1" and ratios != fixed):
            raise ValueError(f"l1_ratios is {ratios}, which is empty or contradicts the penalty.")
        return ratios

    def _choose_and_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, route: Router
    ) -> None:
        labels, ratios = Labels.read(self, y, sample_weight, X.shape[0]), self._ratios()
        routed = route(labels.weights)
        scorer = Scorer(self._scoring(), labels.weights, routed.scorer)
        folds = read_folds(self, X, labels.codes, labels.weights, routed.splitter)
        self.Cs_, alphas = self._grids()
        self._adopt_classes(labels.classes)
        grids = np.tile(alphas, (len(ratios), 1))
        with self._team(X.size):
            search = ClassifierSearch(self, X, labels, folds, scorer)
            ratio, value = search.run(ratios, grids, grids, isinstance(self, LogisticRegressionCV))
        self.l1_ratios_, self.l1_ratio_ = np.array(ratios), ratios[ratio]
        self.C_ = float(self.Cs_[value])
        self._describe(search, alphas, value)
        search.warn()

    def _describe(self, search: ClassifierSearch, alphas: Floats, best: int) -> None:
        """Set the fitted attributes that are particular to this class."""

    def score(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **score_params: Any,
    ) -> float:
        """The score by `scoring`, which under metadata routing may request `score_params`."""
        routed = self._route("score", sample_weight, None, score_params)
        if self._scoring() == "accuracy":  # the inherited method also takes Dask input
            return super().score(X, y, sample_weight)
        if checks.is_dask(X):
            raise ValueError("On Dask, score gives only the accuracy. Call .compute() first.")
        labels = checked_targets(X, y, sample_weight)
        return Scorer(self._scoring(), sample_weight, routed.scorer).on_rows(X, labels)(self)


@parameters
class LogisticRegressionCV(Probabilities, _ClassifierCV):
    """`LogisticRegression`, with `alpha` and `l1_ratio` chosen by cross-validation along the path.

    Parameters
    ----------
    alphas : int or array
        The values of alpha, or how many to take from 1e4 down to 1e-4.
    Cs : int or array, optional
        The same for ``C = 1 / alpha``, to give in place of `alphas`.
    l1_ratios : list of float, default: [0]
    cv : int, splitter or list of (train, test), default: 5 stratified folds
    scoring : str or scorer, default: the accuracy
    one_standard_error : bool
        Whether to take the largest alpha whose score is within a standard error of the best.
    refit : bool
        If False, the model is the mean of the best model of each fold.
    use_legacy_attributes : bool, default: False
        Whether `alpha_`, `C_`, `l1_ratio_`, `scores_` and `coefs_paths_` have an entry per class.
        With ``l1_ratios=None`` too, the last two and `n_iter_` have no axis for the ratios.
    **others
        As in `LogisticRegression`.

    Attributes
    ----------
    alpha_, C_, l1_ratio_, best_score_ : float
    alphas_, Cs_, l1_ratios_ : arrays
    cv_scores_ : array of shape (n_ratios, n_alphas, n_folds)
    coef_path_ : array of shape (n_alphas, n_models, n_features)
    intercept_path_ : array of shape (n_alphas, n_models)
        The path on all rows, for `l1_ratio_`.
    scores_, coefs_paths_, n_iter_
        For each fold, in scikit-learn's shapes.
    classes_, coef_, intercept_, objective_, gap_, converged_, solver_
        As in `LogisticRegression`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastlin import LogisticRegressionCV
    >>> LogisticRegressionCV(alphas=[1000, 1]).fit(*load_iris(return_X_y=True)).alpha_
    1.0
    """

    _: KW_ONLY
    alphas: int | ArrayLike = N_STRENGTHS
    Cs: int | ArrayLike = "deprecated"
    l1_ratios: ArrayLike | None = PURE_L2
    penalty: str = "deprecated"
    link: str | losses.Link = "logit"
    multi_class: str = "auto"
    tol: float = 1e-6
    cv: Any = None
    scoring: Any = "warn"
    one_standard_error: bool = False
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    max_iter: int = 1000
    random_state: Seed | None = None
    n_jobs: int | None = None
    intercept_scaling: float | str = "deprecated"
    verbose: int = 0
    refit: bool = True
    use_legacy_attributes: bool | str = "deprecated"
    dual: bool | str = "deprecated"
    solver: str = "auto"

    _PLAIN = LogisticRegression

    def _loss(self) -> losses.Link:
        return read_link(self.link)

    def _grids(self) -> tuple[Floats, Floats]:
        if is_given(self.Cs):
            if not np.array_equal(self.alphas, N_STRENGTHS):
                raise ValueError("Give alphas or Cs, but not both.")
            return super()._grids()
        alphas = checks.check_weights("alphas", _read_grid("alphas", self.alphas, STRONGEST))
        return _inverse(alphas), alphas

    def _describe(self, search: ClassifierSearch, alphas: Floats, best: int) -> None:
        self.alphas_, self.solver_ = alphas, search.solver
        self.alpha_: Any = float(alphas[best])
        paths, (n_ratios, _, n_folds) = search.fold_paths, self.cv_scores_.shape

        def by_fold(arrays: Sequence[AnyArray]) -> AnyArray:
            return np.reshape(arrays, (n_ratios, n_folds, *arrays[0].shape)).swapaxes(0, 1)

        models = by_fold([np.dstack([path.coefs, path.intercepts]) for path in paths])
        self.scores_: Any = self.cv_scores_.transpose(2, 0, 1)
        self.coefs_paths_: Any = models if self.fit_intercept else models[..., :-1]
        self.n_iter_ = by_fold([path.n_iter for path in paths]).astype(int)
        if not checks.check_flag("refit", self.refit):
            self._average_winners(models)
        is_legacy = self.use_legacy_attributes
        if is_given(is_legacy) and checks.check_flag("use_legacy_attributes", is_legacy):
            self._repeat_per_class()

    def _average_winners(self, models: Floats) -> None:
        """Adopt the mean of the best model of each fold that could be scored."""
        table = self.scores_.reshape(len(models), -1)
        folds = np.flatnonzero(np.isfinite(table).any(axis=1))
        ratios, values = np.unravel_index(np.nanargmax(table[folds], 1), self.scores_.shape[1:])
        mean = models[folds, ratios, values].mean(axis=0)
        self.coef_, self.intercept_ = mean[:, :-1], mean[:, -1]
        self.objective_ = self.gap_ = np.nan
        self.l1_ratio_ = float(self.l1_ratios_[ratios].mean())
        if is_given(self.Cs):  # the mean is of the parameter that the caller gave
            self.C_ = float(self.Cs_[values].mean())
            self.alpha_ = float(_inverse(self.C_))
        else:
            self.alpha_ = float(self.alphas_[values].mean())
            self.C_ = float(_inverse(self.alpha_))

    def _repeat_per_class(self) -> None:
        """Give the attributes the shapes that `use_legacy_attributes` asks for."""
        kept = slice(None) if self.l1_ratios is not None else 0
        scores, models, counts = (
            array.swapaxes(1, 2)[:, :, kept]
            for array in (self.scores_, self.coefs_paths_, self.n_iter_)
        )
        names = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        self.scores_, self.n_iter_ = dict.fromkeys(names, scores), counts[None]
        self.coefs_paths_ = dict(zip(names, np.moveaxis(models, -2, 0), strict=False))
        self.alpha_, self.C_, self.l1_ratio_ = (
            np.full(len(names), value) for value in (self.alpha_, self.C_, self.l1_ratio_)
        )


@parameters
class LinearSVCCV(_ClassifierCV):
    """`LinearSVC`, with `C` and `l1_ratio` chosen by cross-validation along the path.

    `Cs`, `l1_ratios`, `cv`, `scoring` and `one_standard_error` are as in `LogisticRegressionCV`,
    and the other parameters as in `LinearSVC`. It has the attributes of `LinearSVC`, and `C_`,
    `l1_ratio_`, `best_score_`, `Cs_`, `cv_scores_`, `coef_path_` and `intercept_path_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastlin import LinearSVCCV
    >>> LinearSVCCV(Cs=[0.001, 1.0]).fit(*load_iris(return_X_y=True)).C_
    1.0
    """

    _: KW_ONLY
    Cs: int | ArrayLike = N_STRENGTHS
    l1_ratios: ArrayLike | None = None
    penalty: str = "l2"
    loss: str = "squared_hinge"
    multi_class: str = "ovr"
    tol: float | None = None
    cv: Any = None
    scoring: Any = None
    one_standard_error: bool = False
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    max_iter: int = 1000
    random_state: Seed | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _PLAIN = LinearSVC

    def _grids(self) -> tuple[Floats, Floats]:
        Cs, alphas = super()._grids()
        return checks.check_vector("Cs", Cs), alphas  # an SVM has no C of infinity
