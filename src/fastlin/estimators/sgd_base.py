"""What the two stochastic estimators share: reading their parameters, and training the runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastlin import losses, threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices, MatrixLike
from fastlin.data import checks
from fastlin.data.centring import Centred
from fastlin.data.conversion import as_design
from fastlin.data.dataset import Dataset
from fastlin.estimators import sgd_state
from fastlin.estimators.base import LinearModel
from fastlin.estimators.coefficients import as_dense
from fastlin.estimators.inputs import admit_new_levels, count_coefficients, read_features
from fastlin.estimators.parameters import parameters
from fastlin.fitting import progress
from fastlin.fitting.driver import Seed
from fastlin.fitting.results import Fit
from fastlin.objective.certificate import certify
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem
from fastlin.solvers.stochastic.run import Run
from fastlin.solvers.stochastic.training import SCHEDULES, Schedule, Training

REGRESSION_LOSSES: dict[str, Callable[[float], losses.Loss]] = {
    "squared_error": lambda epsilon: losses.Squared(),
    "huber": losses.Huber,
    "epsilon_insensitive": losses.EpsilonInsensitive,
    "squared_epsilon_insensitive": losses.SquaredEpsilonInsensitive,
}


@parameters
class StochasticModel(LinearModel):
    """Has the parameters that both estimators begin with. `_runs` holds a `Run` for each model."""

    loss: str = "squared_error"
    _: KW_ONLY
    penalty: str | None = "l2"
    alpha: float = 1e-4
    l1_ratio: float | None = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    shuffle: bool = True
    verbose: int = 0
    epsilon: float = 0.1
    n_jobs: int | None = None
    random_state: Seed | None = None
    learning_rate: str = "auto"
    eta0: float = 0.01
    power_t: float = 0.25
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5

    _LOSSES: ClassVar[dict[str, Callable[[float], losses.Loss]]]

    def __getstate__(self) -> dict[str, Any]:
        """Runs become plain fields, so that neither a file nor a pickle names their class."""
        state = dict(super().__getstate__())
        if "_runs" in state:
            state["_runs"] = [sgd_state.fields_of(run) for run in self._runs]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_runs" in state:
            self._runs: list[Run] = [sgd_state.run_from(fields) for fields in state["_runs"]]

    def _merit(self, targets: Floats, scores: Floats, weights: Floats) -> float:
        """The score on held-out rows that early stopping follows."""
        raise NotImplementedError

    def _so_far(self, step: progress.Step) -> dict[str, Any] | None:
        scheme = vars(self).get("_fitted_scheme")
        if step.fit is None or scheme in ("ovr", "ovo"):
            return None
        coef = step.fit.coef if scheme is None else step.fit.coef[None]
        return {"coef_": coef, "intercept_": np.atleast_1d(step.fit.intercept)}

    def _row_weights(self, targets: Floats, weights: Floats) -> Floats:
        return weights

    def _resume(self, X: MatrixLike, n_models: int) -> tuple[MatrixLike, list[Run]]:
        """A batch's features, and runs that go on from `coef_` and `intercept_` as they are now."""
        coef, intercept = vars(self).get("coef_"), vars(self).get("intercept_")
        coef = None if coef is None else as_dense(coef)
        if not hasattr(self, "_runs"):
            X = read_features(self, X, is_fit=True)
            return X, self._start_runs(n_models, coef, intercept, ("coef_", "intercept_"))
        if len(self._runs) != n_models:
            raise ValueError("multi_class has changed since the last call; use fit.")
        runs = [run.copy() for run in self._runs]  # so that a batch that fails changes nothing
        models = self._given_models(n_models, coef, intercept, ("coef_", "intercept_"))
        places = admit_new_levels(self, X)
        for run, model in zip(runs, models, strict=True):
            run.continue_from(*model)
            if places is not None:
                run.widen(places, count_coefficients(self))
        return read_features(self, X, is_fit=False), runs

    def _given_models(
        self, n_models: int, coef: Any, intercept: Any, names: tuple[str, str]
    ) -> list[tuple[Floats, float]]:
        coefs = _shaped(names[0], coef, n_models * count_coefficients(self)).reshape(n_models, -1)
        return list(zip(coefs, _shaped(names[1], intercept, n_models).tolist(), strict=True))

    def _chosen_loss(self) -> losses.Loss:
        if self.loss == "perceptron":
            raise ValueError("loss='perceptron' is not supported; use loss='hinge'.")
        make = self._LOSSES[checks.check_choice("loss", self.loss, self._LOSSES)]
        return make(checks.check_number("epsilon", self.epsilon))

    def _chosen_penalty(self, n_columns: int) -> kernels.Penalty:
        alpha = checks.check_number("alpha", self.alpha) * (self.penalty is not None)
        ratios = {"l2": 0.0, "l1": 1.0, "elasticnet": self.l1_ratio, None: 0.0}
        if self.l1_ratio is not None or self.penalty == "elasticnet":
            checks.check_number("l1_ratio", self.l1_ratio, high=1.0)
        ratio = ratios[checks.check_choice("penalty", self.penalty, ratios)] or 0.0
        return kernels.ElasticNet(n_columns, alpha * ratio, alpha * (1 - ratio))

    def _training(self, seed: Sequence[int], is_partial: bool) -> Training:
        name = checks.check_choice("learning_rate", self.learning_rate, SCHEDULES)
        if name == "optimal":
            checks.check_number("alpha, for learning_rate='optimal',", self.alpha, is_open=True)
        eta0 = checks.check_number("eta0", self.eta0, is_open=name not in ("auto", "optimal"))
        power = checks.check_number("power_t", self.power_t, -math.inf)
        tol = None if self.tol is None else checks.check_number("tol", self.tol)
        average = vars(self)["average"]
        first_averaged = checks.check_number(
            "average", int(average) if isinstance(average, bool | np.bool_) else average
        )
        return Training(
            Schedule(name, eta0, power, self.alpha),
            np.random.default_rng(seed),
            checks.check_flag("shuffle", self.shuffle),
            first_averaged or math.inf,
            None if is_partial else tol,
            checks.check_count("n_iter_no_change", self.n_iter_no_change),
        )

    def _start_runs(
        self,
        n_models: int,
        coef: ArrayLike | None,
        intercept: ArrayLike | None,
        names: tuple[str, str] = ("coef_init", "intercept_init"),
    ) -> list[Run]:
        n_columns = count_coefficients(self)
        fit_intercept = checks.check_flag("fit_intercept", self.fit_intercept)
        if coef is None and self._starts(n_models, n_columns)[0] is not None:
            coef, intercept = self._dense_coef(), self.intercept_
        runs = [
            Run(self._chosen_loss(), self._chosen_penalty(n_columns), fit_intercept)
            for _ in range(n_models)
        ]
        if coef is not None or intercept is not None:
            models = self._given_models(n_models, coef, intercept, names)
            for run, model in zip(runs, models, strict=True):
                run.set_model(*model)
        return runs

    def _train(
        self, X: MatrixLike, runs: list[Run], targets: Callable[[int], Floats],
        weights: Floats | None,
        is_partial: bool, strata: Indices | None = None,
    ) -> str:  # fmt: skip
        """Take the passes, set the fitted attributes, and return any complaint."""
        n_rows, most = X.shape[0], checks.check_count("max_iter", self.max_iter)
        seed = self._chosen_seed()
        if checks.check_flag("early_stopping", self.early_stopping) and is_partial:
            raise ValueError("early_stopping should be False with partial_fit.")
        row_weights = np.ones(n_rows) if weights is None else weights
        used, held_out = self._split(np.flatnonzero(row_weights), strata, seed)
        with self._team(X.size):
            design = X.full_design if isinstance(X, Dataset) else as_design(X)
            shares = None if weights is None else weights / weights.sum()
            data = Centred(design, shares, runs[0].fit_intercept)
            data.columns()  # checks X, and finds the statistics that the threads will share
            validation = design.take_rows(held_out) if len(held_out) else None

            def train(k: int) -> tuple[int, bool, Iterate]:
                run, y = runs[k], targets(k)
                training = self._training([seed, k, run.n_steps], is_partial)
                run.configure(self._chosen_loss(), self._chosen_penalty(design.n_columns))
                own = self._row_weights(y, row_weights)
                rows = run.read(data, y, own, None, self.learning_rate == "auto", is_partial)

                def validate() -> float:
                    assert validation is not None
                    coef, intercept = run.model(averaged=True)
                    return self._merit(
                        y[held_out], validation.multiply(coef) + intercept, own[held_out]
                    )

                passes = training.passes(
                    run, rows, used[own[used] > 0], validate if validation else None
                )
                count, is_stopped = 0, False
                for count, _ in zip(range(1, 2 if is_partial else most + 1), passes, strict=False):
                    if progress.is_watched() and not is_partial:
                        found = _measured(run, data, y, own, False)
                        gap = found.gap / (found.objective or 1.0)
                        fit = Fit(
                            found.coef, found.intercept, found.objective, gap, found.kind,
                            training.has_settled, count, "sgd",
                        )  # fmt: skip
                        step = progress.Step(gap, 0.0, training.is_over, fit)
                        if is_stopped := progress.report(step):
                            break
                is_done = training.has_settled or training.tol is None or is_stopped
                return count, is_done, _measured(run, data, y, own, is_partial)

            counts, are_done, reached = zip(*threads.map_tasks(train, len(runs)), strict=True)
        coefs, intercepts = zip(*(run.model(averaged=True) for run in runs), strict=True)
        self._runs = runs
        self.coef_, self.intercept_ = np.array(coefs), np.array(intercepts)
        self.n_iter_, self.t_ = max(counts), 1.0 + max(run.n_steps for run in runs)
        self.objective_ = sum(found.objective for found in reached)
        self.gap_ = max(found.gap / (found.objective or 1.0) for found in reached)
        self.converged_ = all(are_done)
        if self.converged_:
            return ""
        return (
            f"SGD was still improving when max_iter={most} was reached, "
            f"with a relative gap of {self.gap_:.2e}."
        )

    def _split(self, rows: Indices, strata: Indices | None, seed: int) -> tuple[Indices, Indices]:
        """The rows to train on, and those held out: evenly spaced in a shuffle of each class."""
        share = checks.check_number(
            "validation_fraction", self.validation_fraction, high=1.0, is_open=True
        )
        if not self.early_stopping:
            return rows, rows[:0]
        rows = np.random.default_rng(seed).permutation(rows)
        if strata is not None:
            rows = rows[strata[rows].argsort(kind="stable")]
        is_held = np.diff(np.floor(share * np.arange(len(rows) + 1) + 0.5)) > 0
        if is_held.all() or not is_held.any():
            raise ValueError(
                f"validation_fraction={share} of {len(rows)} rows leaves one part empty."
            )
        return np.sort(rows[~is_held]), np.sort(rows[is_held])


def _shaped(name: str, values: ArrayLike | None, size: int) -> Floats:
    vector = np.zeros(size) if values is None else checks.check_vector(name, np.ravel(values))
    if len(vector) != size:
        raise ValueError(f"{name} has {len(vector)} entries, but the model has {size}.")
    return vector


def _measured(
    run: Run, data: Centred, targets: Floats, weights: Floats, is_partial: bool
) -> Iterate:
    """The objective and gap of the run's model. A stream has neither: its rows are gone."""
    coef, intercept = run.model(averaged=True)
    if is_partial:
        return Iterate(coef, intercept, math.nan, math.nan)
    if not np.array_equal(weights > 0, data.weights > 0):  # a pair of two classes among more
        data = Centred(data.unshifted_design, weights / weights.sum(), data.fit_intercept)
    mean_weight = float(weights[weights > 0].mean())
    problem, penalty = Problem(data, run.loss, targets, None), run.penalty().scaled(1 / mean_weight)
    point = problem.evaluate(coef, intercept - problem.intercept_shift(coef))
    found = Iterate.at(point, penalty, *certify(problem, penalty, point, 0.0, None)[:2])
    return Iterate(coef, intercept, mean_weight * found.objective, mean_weight * found.gap)
