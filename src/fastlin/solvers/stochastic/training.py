"""Passes of stochastic gradient descent: their order, their schedule, and when to stop."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fastlin.arrays import Floats, Indices
from fastlin.solvers.shuffling import shuffled
from fastlin.solvers.stochastic.run import OFFSET, SCORE, TARGET, WEIGHT, Rows, Run

DIVERGED = 1e3  # times the loss at coefficients of zero; no run that is converging gets so far
SMALLEST_ADAPTIVE_RATE = 1e-6  # the rate at which "adaptive" stops, as in scikit-learn
ADAPTIVE_DIVISOR = 5  # of the rate, each time that "adaptive" stalls, as in scikit-learn
FEW_ROWS = 100  # a pass over fewer rows gains so little that several in a row can stall by chance
LONG_PATIENCE = 100  # passes without a gain, for a handful of rows that are not yet separated
SCHEDULES = "auto", "constant", "optimal", "invscaling", "adaptive"


@dataclass
class Schedule:
    """A learning rate by its scikit-learn name, as a function of the step's number t."""

    name: str = "auto"
    eta0: float = 0.0
    power_t: float = 0.0
    alpha: float = 0.0

    def __call__(self, t: Floats) -> Floats:
        if self.name == "optimal":  # Bottou's, whose first rate suits coefficients of typical size
            return np.asarray(1 / (self.alpha**0.25 + self.alpha * (t - 1)))
        return self.eta0 / t ** (self.power_t if self.name == "invscaling" else 0.0)


@dataclass
class Training:
    schedule: Schedule
    random: np.random.Generator
    shuffle: bool = True
    average_from: float = math.inf
    tol: float | None = 1e-3
    patience: int = 5
    has_settled: bool = False
    """Whether `patience` passes in a row have gained too little, at any time so far."""
    is_over: bool = False

    def passes(
        self, run: Run, rows: Rows, used: Indices, validate: Callable[[], float] | None = None
    ) -> Iterator[None]:
        """Yield after each pass over the `used` rows, until `patience` in a row gain under `tol`.

        The gain is in the score that `validate` gives, or else is the objective's relative fall.
        Under the default rule, a classifier of few rows goes on for longer while it gets some
        wrong.
        """
        best, n_idle = -math.inf, 0
        schedule = None if self.schedule.name == "auto" else self.schedule
        is_small = not run.loss.is_of_residual and 0 < len(used) < FEW_ROWS
        persists = is_small and schedule is None and validate is None
        while True:
            order = used.take(shuffled(self.random, len(used))) if self.shuffle else used
            run.steps(rows, order, schedule, self.average_from)
            if schedule is not None and len(used):
                self._refuse_divergence(run, rows, used)
            if self.tol is not None:
                merit = validate() if validate else -math.log(_objective(run, rows, used) + 1e-300)
                best, n_idle = max(best, merit), 0 if merit > best + self.tol else n_idle + 1
            self.has_settled |= n_idle >= self.patience
            if self.has_settled and self.schedule.name == "adaptive":
                self.has_settled, n_idle = self.schedule.eta0 <= SMALLEST_ADAPTIVE_RATE, 0
                self.schedule.eta0 /= ADAPTIVE_DIVISOR
            self.is_over = self.has_settled
            if self.is_over and persists:
                long = min(self.patience * (FEW_ROWS / len(used)) ** 2, LONG_PATIENCE)
                self.is_over = n_idle >= long or _separates(run, rows, used)
            yield
            if self.is_over:
                return

    def _refuse_divergence(self, run: Run, rows: Rows, used: Indices) -> None:
        late = rows.table[used]
        reached = _mean_loss(run, late, SCORE)
        if not reached <= DIVERGED * max(_mean_loss(run, late, OFFSET), 1.0):
            raise ValueError(
                f"SGD diverged under learning_rate={self.schedule.name!r}: its mean loss reached "
                f"{reached:.3g}. Use learning_rate='auto', which needs no scaling, or a lower rate."
            )


def _separates(run: Run, rows: Rows, used: Indices) -> bool:
    coef, intercept = run.model(averaged=True)
    scores = rows.design.multiply(coef) + intercept + rows.table[:, OFFSET]
    return bool((rows.table[:, TARGET] * scores)[used].min() > 0)


def _mean_loss(run: Run, table: Floats, column: int) -> float:
    own, spare = table.T.copy(), np.empty((2, len(table)))
    total = run.loss.kernel().evaluate(own[TARGET], own[column], own[WEIGHT], spare[0], spare[1])
    return total / len(table)


def _objective(run: Run, rows: Rows, used: Indices) -> float:
    table = rows.table if len(used) == len(rows.table) else rows.table[used]
    return _mean_loss(run, table, SCORE) + run.penalty().value(run.model()[0])
