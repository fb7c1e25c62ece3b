"""Classifiers with C chosen by cross-validation."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import check_scoring

from fastlin import checks, losses, threads
from fastlin.arrays import MatrixLike
from fastlin.driver import Seed
from fastlin.estimators.base import warn_of
from fastlin.estimators.calls import fitting
from fastlin.estimators.classifier import ConvexClassifier, LinearClassifier, Probabilities
from fastlin.estimators.classifier_search import ClassifierSearch
from fastlin.estimators.cross_validated import (
    GROUPS_ON_REQUEST,
    Models,
    read_folds,
)
from fastlin.estimators.inputs import read_features
from fastlin.estimators.labels import ClassWeight, Labels
from fastlin.estimators.logistic import LogisticRegression
from fastlin.estimators.svm import LinearSVC


class _ClassifierCV(LinearClassifier):
    __metadata_request__fit: ClassVar = GROUPS_ON_REQUEST
    Cs: int | ArrayLike
    l1_ratios: ArrayLike | None
    penalty: str
    scoring: Any
    C_: Any
    l1_ratio_: Any

    def _base(self) -> ConvexClassifier:
        """The plain estimator, with the parameters that it shares with this one."""
        raise NotImplementedError

    def _shared(self, plain: ConvexClassifier) -> Any:
        names = plain.get_params().keys() & vars(self).keys() - {"penalty"}
        return plain.set_params(**{name: getattr(self, name) for name in names})

    def _scheme(self, n_classes: int) -> str:
        return self._base()._scheme(n_classes)

    def _ratios(self) -> list[float]:
        named = {"l1": [1.0], "l2": [0.0], "elasticnet": [0.5], "deprecated": [0.0]}
        fixed = named[checks.check_choice("penalty", self.penalty, named)]
        if self.l1_ratios is None:
            return fixed
        ratios: list[float] = checks.check_weights(
            "l1_ratios", np.atleast_1d(self.l1_ratios)
        ).tolist()
        if not ratios or (self.penalty == "l1" and ratios != fixed):
            raise ValueError(f"l1_ratios is {ratios}, which is empty or contradicts the penalty.")
        return ratios

    @fitting
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose by cross-validation, and fit on all rows. `groups` goes to the splitter."""
        X = read_features(self, X, is_fit=True)
        labels, ratios = Labels.read(self, y, sample_weight, X.shape[0]), self._ratios()
        weights = checks.optional_weights(sample_weight, X.shape[0])
        if np.ndim(self.Cs) == 0:
            self.Cs_ = np.logspace(-4, 4, checks.check_count("Cs", self.Cs))
        else:
            self.Cs_ = checks.check_weights("Cs", self.Cs).copy()
        if not (len(self.Cs_) and self.Cs_.all()):
            raise ValueError("Cs must be positive, and not empty.")
        self._adopt_classes(labels.classes)
        grids, folds = (
            np.tile(self.Cs_, (len(ratios), 1)),
            read_folds(self, X, labels.codes, labels.weights, groups),
        )
        with threads.team(self._n_threads(), X.size):
            search = ClassifierSearch(self, X, labels, weights, folds)
            ratio, value = search.run(ratios, grids, -grids, isinstance(self, LogisticRegressionCV))
        self.l1_ratios_, self.l1_ratio_, self.C_ = (
            np.array(ratios),
            ratios[ratio],
            float(self.Cs_[value]),
        )
        self._describe(search.fold_paths)
        warn_of(search.complaint())
        return self

    def _describe(self, paths: Sequence[Models]) -> None:
        """Set the fitted attributes that are particular to this class."""

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The score by `scoring`, which by default is the accuracy."""
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(self, self.scoring or "accuracy")(self, X, y, **options))


class LogisticRegressionCV(Probabilities, _ClassifierCV):
    """`LogisticRegression`, with `C` and `l1_ratio` chosen by cross-validation along the path.

    Parameters
    ----------
    Cs : int or array
        The values of C, or how many to take from 1e-4 to 1e4.
    l1_ratios : list of float, default: [0]
    cv : int, splitter or list of (train, test), default: 5 stratified folds
    scoring : str or scorer, default: the accuracy
    one_standard_error : bool
        Whether to take the least C whose score is within a standard error of the best.
    refit : bool
        If False, the model is the mean of the best model of each fold.
    use_legacy_attributes : bool
        Whether `C_`, `l1_ratio_`, `scores_` and `coefs_paths_` have an entry per class, as in
        scikit-learn 1.9.
    **others
        As in `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_, best_score_, Cs_, l1_ratios_
    cv_scores_ : array of shape (n_ratios, n_Cs, n_folds)
    coef_path_, intercept_path_ : arrays of shape (n_Cs, n_models, n_features) and (n_Cs, n_models)
        The path on all rows, for `l1_ratio_`.
    scores_, coefs_paths_, n_iter_
        For each fold, in scikit-learn's shapes.
    classes_, coef_, intercept_, objective_, gap_, converged_
        As in `LogisticRegression`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastlin import LogisticRegressionCV
    >>> LogisticRegressionCV(Cs=[0.001, 1.0]).fit(*load_iris(return_X_y=True)).C_
    array([1., 1., 1.])
    """

    def __init__(
        self,
        *,
        Cs: int | ArrayLike = 10,
        l1_ratios: ArrayLike | None = None,
        penalty: str = "deprecated",
        link: str | losses.Link = "logit",
        multi_class: str = "auto",
        tol: float = 1e-6,
        cv: Any = None,
        scoring: Any = None,
        one_standard_error: bool = False,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        max_iter: int = 1000,
        random_state: Seed | None = None,
        n_jobs: int | None = None,
        intercept_scaling: float = 1.0,
        verbose: int = 0,
        refit: bool = True,
        use_legacy_attributes: bool = True,
        dual: bool = False,
        solver: str = "lbfgs",
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.penalty = penalty
        self.link = link
        self.multi_class = multi_class
        self.tol = tol
        self.cv = cv
        self.scoring = scoring
        self.one_standard_error = one_standard_error
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.intercept_scaling = intercept_scaling
        self.verbose = verbose
        self.refit = refit
        self.use_legacy_attributes = use_legacy_attributes
        self.dual = dual
        self.solver = solver

    def _base(self) -> LogisticRegression:
        plain: LogisticRegression = self._shared(LogisticRegression())
        return plain

    def _loss(self) -> losses.Link:
        return self._base()._loss()

    def _describe(self, paths: Sequence[Models]) -> None:
        scores = self.cv_scores_.transpose(2, 0, 1)  # by fold, ratio and C
        tables = [
            np.concatenate([path.coefs, path.intercepts[..., None]], axis=2) for path in paths
        ]
        models = np.reshape(tables, (scores.shape[1], len(scores), *tables[0].shape)).swapaxes(0, 1)
        counts = (
            np.reshape([path.n_iter for path in paths], scores.swapaxes(0, 1).shape)
            .swapaxes(0, 1)
            .astype(int)
        )
        if not checks.check_flag("refit", self.refit):
            ratios, values = np.unravel_index(
                scores.reshape(len(scores), -1).argmax(axis=1), scores.shape[1:]
            )
            mean = models[np.arange(len(scores)), ratios, values].mean(axis=0)
            self.coef_, self.intercept_, self.objective_, self.gap_ = (
                mean[:, :-1],
                mean[:, -1],
                np.nan,
                np.nan,
            )
            self.C_, self.l1_ratio_ = self.Cs_[values].mean(), self.l1_ratios_[ratios].mean()
        models = models if self.fit_intercept else models[..., :-1]
        self.scores_: Any = scores
        self.coefs_paths_: Any = models
        self.n_iter_ = counts
        if self.use_legacy_attributes:
            kept = slice(None) if self.l1_ratios is not None else 0
            scores, models, counts = (
                array.swapaxes(1, 2)[:, :, kept] for array in (scores, models, counts)
            )
            names = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
            self.scores_, self.n_iter_ = dict.fromkeys(names, scores), counts[None]
            self.coefs_paths_ = dict(zip(names, np.moveaxis(models, -2, 0), strict=False))
            self.C_, self.l1_ratio_ = (np.full(len(names), v) for v in (self.C_, self.l1_ratio_))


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

    def __init__(
        self,
        *,
        Cs: int | ArrayLike = 10,
        l1_ratios: ArrayLike | None = None,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        multi_class: str = "ovr",
        tol: float | None = None,
        cv: Any = None,
        scoring: Any = None,
        one_standard_error: bool = False,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        max_iter: int = 1000,
        random_state: Seed | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.penalty = penalty
        self.loss = loss
        self.multi_class = multi_class
        self.tol = tol
        self.cv = cv
        self.scoring = scoring
        self.one_standard_error = one_standard_error
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _base(self) -> LinearSVC:
        plain: LinearSVC = self._shared(LinearSVC())
        return plain
