"""What the estimators that choose features share: the search, and the fit on what it chose."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from fastlin import losses, threads
from fastlin.arrays import AnyArray, Floats, Indices, MatrixLike
from fastlin.data import checks, outliers
from fastlin.data.dataset import Dataset
from fastlin.estimators.base import LinearRegressor, warn_of
from fastlin.estimators.classifier import Probabilities
from fastlin.estimators.coefficients import as_configured_csr
from fastlin.estimators.inputs import (
    check_entries,
    checked_rows,
    in_fitted_order,
    read_checked_targets,
    read_dataset,
)
from fastlin.estimators.labels import Labels
from fastlin.estimators.parameters import parameters
from fastlin.estimators.routing import CrossValidating, Router
from fastlin.estimators.splitting import read_folds
from fastlin.fitting.driver import Bounds, Driver
from fastlin.fitting.many import summarise
from fastlin.selection.folds import Fold, usable
from fastlin.selection.forward import Step, forward
from fastlin.selection.forward_cv import FoldSearch, cross_validated_forward
from fastlin.solvers.routing import automatic
from fastlin.solvers.search import l0
from fastlin.solvers.search.criteria import Criterion, Information, Significance
from fastlin.solvers.search.subsets import Chosen, Subset, Subsets

INFORMATION = "ebic", "bic", "aic"
SWAMPING = 100  # times a column's typical entry; a larger entry dominates the column's score test


class Sample(NamedTuple):
    """The rows of one model."""

    data: Dataset
    y: Floats
    weights: Floats | None
    folds: Sequence[Fold]

    def total(self) -> float:
        """Weights count as repeats, but never as fewer rows than there are."""
        if self.weights is None:
            return len(self.y)
        return float(max(self.weights.sum(), np.count_nonzero(self.weights)))

    def has_both_classes(self, rows: Indices) -> bool:
        """Among these rows, with positive weight."""
        signs = self.y[rows] if self.weights is None else self.y[rows][self.weights[rows] > 0]
        return bool((signs > 0).any() and (signs < 0).any())


class Choice(NamedTuple):
    columns: Indices
    steps: list[Step]
    coef: Floats
    intercept: float
    complaint: str


class Selecting(SelectorMixin, CrossValidating):  # type: ignore[misc]
    n_features_to_select: int | None
    alpha: float | None
    criterion: str

    def _search(
        self, subsets: Subsets, sample: Sample, size: int | None
    ) -> tuple[Subset | Chosen, list[Step]]:
        raise NotImplementedError

    def _has_folds(self) -> bool:
        return self.criterion == "cv" and hasattr(self, "cv")

    def _requesting(self, parameter: str) -> Any:
        return super()._requesting(parameter) if self._has_folds() else None

    def _folds(
        self, X: MatrixLike, y: AnyArray, weights: Floats | None, metadata: Mapping[str, Any]
    ) -> list[Fold]:
        if self._has_folds():
            return read_folds(self, X, y, weights, metadata)
        if "groups" in metadata:
            raise ValueError(
                f"criterion={self.criterion!r} takes the rows as independent, and so cannot "
                "honour groups. Forward selection with criterion='cv' can."
            )
        return []

    def _describe(self, choices: Sequence[Choice]) -> None:
        """Set the fitted attributes that are particular to this search."""

    def _per_feature(self, subsets: Subsets, sample: Sample) -> Criterion:
        name = checks.check_choice("criterion", self.criterion, INFORMATION)
        if self.alpha is None:
            return Information(name, subsets, sample.total())
        return Criterion(checks.check_number("alpha", self.alpha))

    def _choose(self, sample: Sample, loss: losses.Loss) -> Choice:
        data, size = sample.data, self.n_features_to_select
        if size is not None and checks.check_count("n_features_to_select", size) > data.shape[1]:
            raise ValueError(
                f"n_features_to_select is {size}, but X has {data.shape[1]} feature(s)."
            )
        if size is not None and self.alpha is not None:
            raise ValueError("Give n_features_to_select or alpha, but not both.")
        subsets = self._subsets(sample, loss)
        choice, value = self._refitted(sample, loss, *self._search(subsets, sample, size))
        if loss.is_quadratic:
            return choice
        problem = subsets.problem
        outlying = outliers.exceptional_rows(
            problem.design, problem.scales, problem.weights, SWAMPING
        )
        if not len(outlying):
            return choice
        # A huge entry swamps its column's score test. So search again without such rows, and keep
        # whichever subset does better on all rows.
        weights = np.ones(len(sample.y)) if sample.weights is None else sample.weights.copy()
        weights[outlying] = 0
        rest = sample._replace(weights=weights)
        has_folds = all(weights[rows].any() for fold in sample.folds for rows in fold)
        training = [fold.train for fold in sample.folds] or [np.arange(len(weights))]
        if not (has_folds and any(map(rest.has_both_classes, training))):
            return choice
        second, second_value = self._refitted(
            sample, loss, *self._search(self._subsets(rest, loss), rest, size)
        )
        name = self.criterion if self.criterion in INFORMATION else "ebic"
        cost = self.alpha or Information(name, subsets, sample.total()).cost / (2 * sample.total())
        is_better = second_value + cost * (len(second.columns) - len(choice.columns)) < value
        return second if is_better else choice

    def _subsets(self, sample: Sample, loss: losses.Loss) -> Subsets:
        problem = self._driver_on(sample.data, sample, loss).problem
        if len(problem.data.underflowing_columns()):
            raise ValueError("A column of X is too small to square safely; rescale it.")
        return Subsets(problem, automatic)

    def _driver_on(
        self, data: Dataset, sample: Sample, loss: losses.Loss, bounds: Bounds | None = None
    ) -> Driver:
        return Driver(data, sample.y, loss, None, sample.weights, None, self.fit_intercept, bounds)

    def _refitted(
        self, sample: Sample, loss: losses.Loss, subset: Subset | Chosen, steps: list[Step]
    ) -> tuple[Choice, float]:
        """The certified fit on these columns, and its loss."""
        data, size = sample.data, self.n_features_to_select
        numbers = np.arange(data.shape[1]) if data.kept_columns is None else data.kept_columns
        columns, coef = numbers[list(subset.columns)], np.zeros(data.shape[1])
        # The engine needs a column. An empty subset gets one whose coefficient is held at 0.
        used, bounds = (columns, None) if len(columns) else (np.zeros(1, np.intp), (0.0, 0.0))
        driver = self._driver_on(data.on_columns(used), sample, loss, bounds)
        fit = driver.solve()
        coef[used] = fit.coef
        if size is not None and len(columns) < size:  # no other column helps, so fill up with any
            columns = np.append(columns, np.setdiff1d(np.arange(data.shape[1]), columns))[:size]
        steps = [step._replace(column=int(numbers[step.column])) for step in steps]
        return Choice(columns, steps, coef, fit.intercept, driver.complaint), fit.objective

    def _adopt(self, choices: Sequence[Choice]) -> str:
        self.support_ = np.zeros(len(choices[0].coef), bool)
        self.support_[np.concatenate([choice.columns for choice in choices])] = True
        self._describe(choices)
        return summarise([choice.complaint for choice in choices if choice.complaint])

    def _get_support_mask(self) -> AnyArray:
        check_is_fitted(self, "support_")
        return self.support_

    def transform(self, X: MatrixLike) -> MatrixLike:
        """The chosen columns. Those of a frame with categorical columns are the encoded ones."""
        checks.refuse_dask("X", X)
        output = vars(self).get("_sklearn_output_config", {})
        wants_frame = output.get("transform", get_config()["transform_output"]) != "default"
        if "_levels" in vars(self) or (wants_frame and scipy.sparse.issparse(X)):
            chosen = checked_rows(self._new_rows(X, "coef_"))[:, self.support_]
        else:  # scikit-learn's way keeps the columns' types
            chosen = super().transform(in_fitted_order(self, X))
        if not scipy.sparse.issparse(chosen):
            return chosen
        matrix = as_configured_csr(chosen)
        return matrix.toarray() if wants_frame else matrix

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> AnyArray:
        """The names of the chosen columns."""
        if "_levels" in vars(self):
            return np.asarray(self.coef_names_[self.support_])
        return np.asarray(super().get_feature_names_out(input_features))

    def summary(self, *arguments: object, **options: object) -> Any:
        """Refuses, as the p-values would be invalid."""
        raise ValueError(
            "summary refuses a selected fit: its features were chosen for looking significant, so "
            "their p-values would be far too small. Refit them without selection on other rows."
        )


class SubsetRegressor(LinearRegressor, Selecting):
    def _choose_and_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, route: Router
    ) -> None:
        targets = read_checked_targets(self, y, X.shape[0])
        weights = checks.optional_weights(sample_weight, len(targets))
        routed = route(weights)
        folds = self._folds(X, targets, weights, routed.splitter)
        with self._team(X.size):
            sample = Sample(read_dataset(X), targets, weights, folds)
            choice = self._choose(sample, losses.Squared())
        self.coef_, self.intercept_ = choice.coef, choice.intercept
        warn_of(self._adopt([choice]))


class SubsetClassifier(Probabilities, Selecting):
    def _loss(self) -> losses.Link:
        return losses.Logistic()

    def _choose_and_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, route: Router
    ) -> None:
        labels = Labels.read(self, y, sample_weight, X.shape[0])
        routed = route(sample_weight)
        folds = self._folds(X, labels.codes, labels.weights, routed.splitter)
        pairs = self._adopt_classes(labels.classes)

        def choose(k: int) -> Choice:
            rows, signs, weights = self._rows_of_pair(data, labels, pairs[k])
            is_in = labels.signs(*pairs[k]) != 0
            own = usable([fold.among(is_in) for fold in folds], weights) if folds else []
            return self._choose(Sample(rows, signs, weights, own), self._loss())

        with self._team(X.size):
            data = read_dataset(X)
            check_entries(data)
            choices = threads.map_tasks(choose, len(pairs))
        self.coef_ = np.array([choice.coef for choice in choices])
        self.intercept_ = np.array([choice.intercept for choice in choices])
        warn_of(self._adopt(choices))


@parameters
class Forward(Selecting):
    """The parameters and the search of forward selection."""

    n_features_to_select: int | None = None
    _: KW_ONLY
    criterion: str = "ebic"
    alpha: float | None = None
    level: float = 0.05
    cv: Any = None
    backward: bool = False
    fit_intercept: bool = True
    n_jobs: int | None = None

    def _search(
        self, subsets: Subsets, sample: Sample, size: int | None
    ) -> tuple[Subset | Chosen, list[Step]]:
        name = checks.check_choice("criterion", self.criterion, (*INFORMATION, "cv", "test"))
        level = checks.check_number("level", self.level, high=1.0)
        if name not in INFORMATION and self.alpha is not None:
            raise ValueError(f"alpha cannot be combined with criterion={name!r}.")
        backward = checks.check_flag("backward", self.backward)
        if name == "cv":
            folds = self._fold_searches(sample, subsets.problem.loss)
            return cross_validated_forward(subsets, folds, size, backward)
        if name == "test":
            return forward(subsets, Significance(level, subsets, sample.total()), size, backward)
        return forward(subsets, self._per_feature(subsets, sample), size, backward)

    def _fold_searches(self, sample: Sample, loss: losses.Loss) -> list[FoldSearch]:
        weights = np.ones(len(sample.y)) if sample.weights is None else sample.weights
        # No feature can be learnt from a training fold that has one class.
        folds = [f for f in sample.folds if loss.is_quadratic or sample.has_both_classes(f.train)]
        if not folds:
            raise ValueError("cv gives no fold that has both classes among its training rows.")

        def start(k: int) -> FoldSearch:
            training = sample._replace(weights=folds[k].weights(len(weights), weights))
            subsets, test = self._subsets(training, loss), folds[k].test
            return FoldSearch(subsets, self.backward, test, weights[test], training.total())

        return threads.map_tasks(start, len(folds))

    def _describe(self, choices: Sequence[Choice]) -> None:
        reports = []
        for choice in choices:
            entries = {step.column: step.score for step in choice.steps if step.is_entry}
            scores = np.array([entries.get(column, np.nan) for column in choice.columns.tolist()])
            reports.append((choice.columns, scores, [tuple(step) for step in choice.steps]))
        found: Any = reports[0] if len(reports) == 1 else map(list, zip(*reports, strict=True))
        self.order_, self.scores_, self.steps_ = found


@parameters
class BestSubset(Selecting):
    """The parameters and the search of the L0 models."""

    n_features_to_select: int | None = None
    _: KW_ONLY
    alpha: float | None = None
    criterion: str = "ebic"
    fit_intercept: bool = True
    n_jobs: int | None = None

    def _search(
        self, subsets: Subsets, sample: Sample, size: int | None
    ) -> tuple[Subset, list[Step]]:
        criterion = self._per_feature(subsets, sample)
        if size is not None:
            return l0.best_of_size(subsets, size), []
        largest = (
            subsets.largest
            if self.alpha is not None
            else min(subsets.largest, int(sample.total() / 2))
        )
        return l0.best(subsets, criterion, largest), []
