"""What every linear estimator shares: scoring rows, and running the engine on a convex model."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import sklearn.exceptions
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, MatrixLike
from fastlin.data import checks
from fastlin.data.centring import Centred
from fastlin.data.dataset import Dataset
from fastlin.data.prediction import linear_scores
from fastlin.estimators.calls import fitting, on_dask, predicting
from fastlin.estimators.coefficients import Coefficients, as_dense
from fastlin.estimators.frames import PACKAGE, against_baselines
from fastlin.estimators.inputs import read_dataset, read_features, read_targets, sum_of_weights
from fastlin.fitting import progress, results
from fastlin.fitting.driver import Driver, StartLike
from fastlin.fitting.many import solve_each
from fastlin.fitting.results import Fit
from fastlin.inference.summary import Summary, summarise
from fastlin.losses import Loss
from fastlin.objective.problem import Problem
from fastlin.penalties import Penalty


class ConvergenceWarning(results.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):  # type: ignore[misc]
    """Caught by a filter on either fastlin's warning or scikit-learn's."""


def warn_of(complaint: str) -> None:
    if complaint:
        warnings.warn(complaint, ConvergenceWarning, skip_file_prefixes=(PACKAGE,))


class Objective(NamedTuple):
    """An estimator's objective is `scale` times the engine's, for this loss and penalty."""

    loss: Loss
    penalty: Penalty | None = None
    scale: float = 1.0


class Certified(Protocol):
    """A solution, with its relative gap."""

    @property
    def objective(self) -> float: ...
    @property
    def gap(self) -> float: ...
    @property
    def converged(self) -> bool: ...


class Estimator(CallbackSupportMixin, AutoRequestMixin, BaseEstimator):  # type: ignore[misc]
    """The base of every model. A subclass declares its parameters with `@parameters`."""

    n_jobs: int | None
    _takes_many_targets = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._takes_many_targets
        return tags

    def _n_threads(self) -> int | None:
        return checks.check_threads("n_jobs", self.n_jobs)

    def _team(self, n_entries: int) -> AbstractContextManager[None]:
        """Threads for the enclosed work, which reads about this many numbers."""
        return threads.team(self._n_threads(), n_entries)

    def _chosen_seed(self) -> int:
        """Without a `random_state` the seed is fixed, so that fits can be repeated."""
        return 0 if self.random_state is None else checks.check_seed(self.random_state)

    def _so_far(self, step: progress.Step) -> dict[str, Any] | None:
        """For callbacks, the fitted attributes at this iteration. None if it is no whole model."""
        return None

    def _certify(self, fits: Sequence[Certified], scales: Sequence[float] | None = None) -> None:
        """Several fits count as one model, whose objective is the sum of theirs times `scales`."""
        scales = scales or [1.0] * len(fits)
        if len(fits) == 1:  # the generators below would slow a small fit
            self.objective_, self.gap_ = fits[0].objective * scales[0], fits[0].gap
            self.converged_ = bool(fits[0].converged)
            return
        self.objective_ = sum(fit.objective * by for fit, by in zip(fits, scales, strict=True))
        self.gap_ = max(fit.gap for fit in fits)
        self.converged_ = all(fit.converged for fit in fits)

    def _new_rows(self, X: MatrixLike, fitted_attribute: str) -> MatrixLike:
        if not hasattr(self, fitted_attribute):
            name = type(self).__name__
            raise sklearn.exceptions.NotFittedError(f"This {name} is not fitted yet; call fit.")
        return read_features(self, X, is_fit=False)


def checked_targets(X: MatrixLike, y: Any, sample_weight: ArrayLike | None) -> Any:
    """y for a score in memory, once it is known to be complete and in the order of X."""
    checks.check_row_order({"X": X, "y": y, "sample_weight": sample_weight})
    return checks.complete_array("y", y)


class _Score:
    """scikit-learn's `score`, with the checks of a fit, and also on Dask."""

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² for a regressor, and the accuracy for a classifier."""
        if checks.is_dask(X):
            return float(on_dask().score(self, X, y, sample_weight))
        y = checked_targets(X, y, sample_weight)
        return float(super().score(X, y, sample_weight))  # type: ignore[misc]


class RegressorScore(_Score, RegressorMixin):  # type: ignore[misc]
    """Marks a regressor."""


class ClassifierScore(_Score, ClassifierMixin):  # type: ignore[misc]
    """Marks a classifier."""


class LinearModel(Estimator):
    """A model whose scores are ``X @ coef_.T + intercept_``."""

    coef_: Any = Coefficients()
    intercept_: Any
    fit_intercept: bool

    def _scores(self, X: MatrixLike) -> Floats:
        if (scores := self._few_scores(X)) is not None and self.__dict__["coef_"].ndim == 1:
            return scores
        return self._scores_of(self._new_rows(X, "coef_"), self._dense_coef())

    def _few_scores(self, X: MatrixLike) -> Floats | None:
        """The scores of one model on a few plain rows, which need none of the usual checks."""
        known = self.__dict__
        coef, intercept = known.get("coef_"), known.get("intercept_")
        if type(X) is not np.ndarray or type(coef) is not np.ndarray or "coef_names_" in known:
            return None
        return kernels.few_scores(X, coef, intercept)

    def _dense_coef(self) -> Floats:
        return as_dense(self.coef_)

    def _scores_of(self, X: MatrixLike, coef: Floats) -> Floats:
        return linear_scores(X, coef, self.intercept_, self._n_threads())

    def _driver(
        self, data: Dataset, y: ArrayLike, objective: Objective, weights: Floats | None
    ) -> Driver:
        """The engine, with those of its options that this estimator has as parameters."""
        given = vars(self)
        is_positive = checks.check_flag("positive", given.get("positive", False))
        return Driver(
            data,
            y,
            objective.loss,
            objective.penalty,
            sample_weight=weights,
            fit_intercept=self.fit_intercept,
            bounds=(0.0, None) if is_positive else None,
            tol=given.get("tol"),
            max_iter=given.get("max_iter"),
            random_state=given.get("random_state"),
        )

    def _starts(self, n_models: int, n_columns: int) -> Sequence[StartLike | None]:
        """The last fit's models, if a warm start is wanted and they still have the right shape."""
        if checks.check_flag("warm_start", vars(self).get("warm_start", False)):
            coefs = np.atleast_2d(self._dense_coef() if hasattr(self, "coef_") else [])
            if coefs.shape == (n_models, n_columns):
                intercepts = np.broadcast_to(getattr(self, "intercept_", 0.0), n_models)
                return list(zip(coefs, intercepts.tolist(), strict=True))
        return [None] * n_models

    def summary(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        sandwich: bool = False,
        frequency_weights: bool = False,
        confidence: float = 0.95,
    ) -> Summary:
        """Standard errors, tests and intervals, for unpenalised least squares and binary links.

        Parameters
        ----------
        X, y, sample_weight
            What the model was fitted on. Weights do not count as rows. Least squares takes them
            as precisions, so their unit does not matter. A binary link takes them as numbers of
            trials, as R's `glm` does. The sandwich takes them as sampling weights.
        sandwich : bool
            Whether to use Huber and White's errors (HC0), which hold under any variance.
        frequency_weights : bool
            Whether each row stands for as many repeats as its weight.
        confidence : float
        """
        checks.check_row_order({"X": X, "y": y, "sample_weight": sample_weight})
        X = self._new_rows(X, "coef_")
        n_rows, levels = X.shape[0], vars(self).get("_levels", {})
        weights = checks.optional_weights(sample_weight, n_rows)
        total = sum_of_weights(weights, n_rows)
        loss, targets = self._likelihood(y, n_rows)
        names = np.array(getattr(self, "coef_names_", [f"x{j}" for j in range(X.shape[1])]))
        with self._team(X.size):
            rows, shares = read_dataset(X), None if weights is None else weights / total
            data = Centred(rows.full_design, shares, self.fit_intercept)
            coef, intercept, kept = against_baselines(
                self._dense_coef().ravel(),
                float(np.ravel(self.intercept_)[0]) if self.fit_intercept else None,
                levels,
                rows.full_design.combine(data.weights) > 0,
            )
            if not kept.any():
                raise ValueError("summary needs a feature, but each column of X has one level.")
            if not kept.all():
                data = Centred(rows.on_columns(kept).full_design, shares, self.fit_intercept)
            return summarise(
                Problem(data, loss, checks.check_vector("y", targets, n_rows, "row"), None),
                coef[kept],
                intercept,
                names[kept].tolist(),
                total,
                are_repeats=checks.check_flag("frequency_weights", frequency_weights),
                sandwich=checks.check_flag("sandwich", sandwich),
                confidence=checks.check_number("confidence", confidence, high=1.0, is_open=True),
            )

    def _likelihood(self, y: ArrayLike, n_rows: int) -> tuple[Loss, ArrayLike]:
        """For `summary`, the fit's loss and targets. Raises unless it maximised a likelihood."""
        raise ValueError(
            f"summary refuses {type(self).__name__}: the errors and p-values of a penalised, "
            "bounded or robust fit would be invalid. Use LinearRegression, or "
            "LogisticRegression(alpha=0)."
        )


class LinearRegressor(RegressorScore, LinearModel):
    @predicting
    def predict(self, X: MatrixLike) -> Floats:
        """``X @ coef_.T + intercept_``."""
        return self._scores(X)


class ConvexRegressor(LinearRegressor):
    """A regressor that is a convex loss plus a penalty. A subclass gives `_objectives`."""

    def _objectives(self, total_weight: float, n_targets: int) -> Sequence[Objective]:
        """What the parameters mean: the objective of each target."""
        raise NotImplementedError

    def _so_far(self, step: progress.Step) -> dict[str, Any] | None:
        return step.fit and {"coef_": step.fit.coef, "intercept_": step.fit.intercept}

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_samples, n_features)
        y : array of shape (n_samples,), or (n_samples, n_targets) for least squares
        sample_weight : array of shape (n_samples,), optional
            Integer weights act as repeated rows.
        """
        X = read_features(self, X, is_fit=True)
        targets = read_targets(self, y, many=self._takes_many_targets)
        weights = checks.optional_weights(sample_weight, X.shape[0])
        return self._fit_rows(X, targets, weights)

    def _fit_rows(self, X: MatrixLike, targets: Floats, weights: Floats | None) -> Self:
        """The fit itself, on arguments that have been read. Kernel models call it on features."""
        columns = targets.T if targets.ndim == 2 else targets[None]
        objectives = self._objectives(sum_of_weights(weights, X.shape[0]), len(columns))
        with self._team(X.size):
            data = read_dataset(X)
            fits, complaint = solve_each(
                lambda k: self._driver(data, columns[k], objectives[k], weights),
                self._starts(len(columns), X.shape[1]),
            )
            if targets.ndim == 1:
                self.coef_, self.intercept_ = fits[0].coef, np.float64(fits[0].intercept)
            else:
                self.coef_ = np.array([fit.coef for fit in fits])
                self.intercept_ = np.array([fit.intercept for fit in fits])
            self._certify(fits, [objective.scale for objective in objectives])
            self._describe(fits, data, weights)
        warn_of(complaint)
        return self

    def _describe(self, fits: Sequence[Fit], data: Dataset, weights: Floats | None) -> None:
        """Set the fitted attributes that are particular to this class."""
        self.n_iter_: Any = max(fit.n_iter for fit in fits)
